//! HTTP to one BMC, bounded in time and size.

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use machineops_provider_sdk::web::root_cause;
use machineops_provider_sdk::{ExposeSecret, ProviderError, SecretString, Trust, reason};
use reqwest::header::{ACCEPT, HeaderValue, IF_MATCH, LOCATION};
use reqwest::{Client, Method, Proxy, RequestBuilder, Response, redirect};
use serde_json::Value;
use url::Url;

use crate::origin::Origin;
use crate::reply::Reply;
use crate::tls::{self, Verifier};
use crate::{Result, lock};

pub const TOKEN_HEADER: &str = "x-auth-token";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(20);
const WRITE_TIMEOUT: Duration = Duration::from_secs(40);
/// Short, because BMCs close idle connections early and because there may be thousands of them.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_REDIRECTS: usize = 3;

pub struct Request<'a> {
    pub method: Method,
    pub link: &'a str,
    pub body: Option<&'a Value>,
    pub if_match: Option<&'a str>,
}

impl<'a> Request<'a> {
    pub fn new(method: Method, link: &'a str, body: Option<&'a Value>) -> Self {
        Self { method, link, body, if_match: None }
    }
}

#[derive(Clone)]
pub enum Authorization {
    None,
    /// Marked as sensitive, so it is never printed.
    Token(HeaderValue),
    Basic {
        username: SecretString,
        password: SecretString,
    },
}

pub struct Transport {
    pub origin: Origin,
    pub trust: Trust,
    pub verifier: Arc<Verifier>,
    proxy: Option<Proxy>,
    /// For reads. It keeps a connection for a moment.
    reader: Mutex<Option<Client>>,
}

/// Only `http://`: the TLS settings of a client are those of its BMC, and would be applied to the proxy too.
pub fn proxy(text: &str) -> Result<Proxy> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "http");
    url.and_then(|url| Proxy::all(url).ok()).ok_or_else(|| {
        let message = "the BMC proxy must be of the form http://[USER:PASSWORD@]HOST:PORT";
        ProviderError::invalid(message)
    })
}

impl Transport {
    pub fn new(origin: Origin, trust: &Trust, proxy: Option<&Proxy>) -> Result<Self> {
        let verifier = Verifier::new(origin.clone(), trust)?;
        Ok(Self { origin, trust: trust.clone(), verifier, proxy: proxy.cloned(), reader: Mutex::default() })
    }

    pub fn has_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    fn reader(&self) -> Result<Client> {
        let mut kept = lock(&self.reader);
        let reader = kept.take().map_or_else(|| self.new_connection(), Ok)?;
        Ok(kept.insert(reader).clone())
    }

    /// A client takes 4 KiB, and its connection ten times that.
    pub fn hang_up(&self) {
        lock(&self.reader).take();
    }

    /// A BMC may close a kept connection just as it is used. A write could then not tell whether it had arrived.
    fn new_connection(&self) -> Result<Client> {
        client(&self.origin, &self.verifier, self.proxy.as_ref())
    }

    /// A reply that may never end, on a connection of its own. It follows no redirect.
    pub async fn open_stream(&self, link: &str, auth: &Authorization) -> Result<Response> {
        let (request, url) = (Request::new(Method::GET, link, None), self.origin.resolve(link)?);
        let opening = prepare(&self.new_connection()?, &url, &request, auth).header(ACCEPT, "text/event-stream").send();
        let late = || ProviderError::retry(reason::UNREACHABLE, format!("BMC {} opens no event stream", self.origin));
        let opened = tokio::time::timeout(READ_TIMEOUT, opening).await.map_err(|_| late())?;
        opened.map_err(|error| self.explain(&Failure::Http(error), &request, &url))
    }

    /// Any HTTP status is a reply. A write is never repeated, except to follow a redirect.
    pub async fn send(&self, request: &Request<'_>, auth: &Authorization) -> Result<Reply> {
        let is_read = request.method == Method::GET;
        let mut url = self.origin.resolve(request.link)?;
        for _ in 0..=MAX_REDIRECTS {
            let kept = match is_read {
                true => Some(exchange(&self.reader()?, &url, request, auth).await),
                false => None,
            };
            let outcome = match kept.filter(|outcome| !outcome.as_ref().is_err_and(Failure::is_hang_up)) {
                Some(outcome) => outcome,
                None => exchange(&self.new_connection()?, &url, request, auth).await,
            };
            let reply = outcome.map_err(|failure| self.explain(&failure, request, &url))?;
            // After a write, 302 and 303 point at its result: it must not be sent there again.
            let moved = match reply.status.as_u16() {
                301 | 307 | 308 => true,
                302 | 303 => is_read,
                _ => false,
            };
            match reply.header(LOCATION.as_str()).and_then(|location| url.join(location).ok()) {
                Some(next) if moved => url = self.origin.resolve(next.as_str())?,
                _ => return Ok(reply),
            }
        }
        let message = format!("BMC {} redirects {:.200} over {MAX_REDIRECTS} times", self.origin, request.link);
        Err(ProviderError::give_up(reason::BAD_REPLY, message))
    }

    fn explain(&self, failure: &Failure, request: &Request<'_>, url: &Url) -> ProviderError {
        let (bmc, what) = (&self.origin, format!("{} {:.200}", request.method, url.path()));
        let (reason, message) = match failure {
            Failure::Http(error) if error.is_connect() => {
                let incompatibility = || tls::incompatibility(bmc, tls_error(error)?);
                return self.verifier.take_rejection().or_else(incompatibility).unwrap_or_else(|| {
                    let message = format!(
                        "cannot connect to BMC {bmc}: {}: check spec.redfish.url and the network",
                        root_cause(error)
                    );
                    ProviderError::retry(reason::UNREACHABLE, message)
                });
            }
            Failure::Http(error) => {
                (reason::UNREACHABLE, format!("BMC {bmc} did not answer {what}: {}", root_cause(error)))
            }
            Failure::TooLarge => {
                (reason::BAD_REPLY, format!("BMC {bmc} answered {what} with over {} MiB", MAX_REPLY_BYTES >> 20))
            }
            Failure::TooDeep => (reason::BAD_REPLY, format!("BMC {bmc} answered {what} with JSON nested too deeply")),
        };
        if request.method == Method::GET {
            ProviderError::retry(reason, message)
        } else {
            ProviderError::verify(reason, message)
        }
    }
}

fn client(origin: &Origin, verifier: &Arc<Verifier>, proxy: Option<&Proxy>) -> Result<Client> {
    let mut builder = Client::builder()
        .tls_backend_preconfigured(verifier.client_config()?)
        .user_agent(concat!("machineops/", env!("CARGO_PKG_VERSION")))
        // Some BMCs match header names by case.
        .http1_title_case_headers()
        // Compression changes ETags. Another crate of the build may have switched it on.
        .no_gzip()
        .no_brotli()
        .no_deflate()
        .no_zstd()
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_max_idle_per_host(1)
        .no_proxy();
    if let Some(proxy) = proxy {
        builder = builder.proxy(proxy.clone());
    }
    builder.build().map_err(|error| {
        let message = format!("cannot set up a client for {origin}: {}", root_cause(&error));
        ProviderError::invalid(message)
    })
}

fn prepare(client: &Client, url: &Url, request: &Request<'_>, auth: &Authorization) -> RequestBuilder {
    let mut builder = client.request(request.method.clone(), url.clone()).header("odata-version", "4.0");
    builder = match auth {
        Authorization::None => builder,
        Authorization::Token(token) => builder.header(TOKEN_HEADER, token),
        Authorization::Basic { username, password } => {
            builder.basic_auth(username.expose_secret(), Some(password.expose_secret()))
        }
    };
    if let Some(body) = request.body {
        builder = builder.json(body);
    }
    if let Some(etag) = request.if_match {
        builder = builder.header(IF_MATCH, etag);
    }
    builder
}

async fn exchange(client: &Client, url: &Url, request: &Request<'_>, auth: &Authorization) -> Result<Reply, Failure> {
    let timeout = if request.body.is_some() { WRITE_TIMEOUT } else { READ_TIMEOUT };
    let builder = prepare(client, url, request, auth).timeout(timeout).header(ACCEPT, "application/json");
    let mut response = builder.send().await.map_err(Failure::Http)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Failure::Http)? {
        if body.len() + chunk.len() > MAX_REPLY_BYTES {
            return Err(Failure::TooLarge);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Reply {
        method: request.method.clone(),
        path: url.path().to_owned(),
        status: response.status(),
        headers: std::mem::take(response.headers_mut()),
        peer: response.remote_addr(),
        body: parse_body(&body).ok_or(Failure::TooDeep)?,
    })
}

/// Null unless it is JSON. `None` at 128 levels, where the parser stops.
pub fn parse_body(body: &[u8]) -> Option<Value> {
    // One stray byte in a drive's name must not cost the whole resource.
    match serde_json::from_str(String::from_utf8_lossy(body).trim_start_matches('\u{feff}')) {
        Err(error) if error.to_string().starts_with("recursion limit") => None,
        parsed => Some(parsed.unwrap_or_default()),
    }
}

enum Failure {
    Http(reqwest::Error),
    TooLarge,
    TooDeep,
}

impl Failure {
    fn is_hang_up(&self) -> bool {
        matches!(self, Self::Http(error) if !error.is_connect() && !error.is_timeout())
    }
}

/// An `io::Error` does not give what it wraps as its source.
fn tls_error<'a>(mut error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    loop {
        if let Some(found) = error.downcast_ref() {
            return Some(found);
        }
        error = match error.downcast_ref().and_then(std::io::Error::get_ref) {
            Some(wrapped) => wrapped,
            None => error.source()?,
        };
    }
}
