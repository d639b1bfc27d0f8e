//! HTTP to one BMC, bounded in time and size.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use machineops_provider_sdk::{ExposeSecret, ProviderError, SecretString, Trust, reason};
use reqwest::header::{ACCEPT, HeaderValue, IF_MATCH, LOCATION};
use reqwest::{Client, Method, Proxy, redirect};
use serde_json::Value;
use url::Url;

use crate::Result;
use crate::origin::Origin;
use crate::reply::Reply;
use crate::tls::Verifier;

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
    client: Client,
}

/// Only `http://`: the TLS settings of a client are those of its BMC, and would be applied to the proxy too.
pub fn proxy(text: &str) -> Result<Proxy> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "http");
    url.and_then(|url| Proxy::all(url).ok()).ok_or_else(|| {
        let message = "the BMC proxy must be of the form http://[USER:PASSWORD@]HOST:PORT";
        ProviderError::give_up(reason::INVALID_SPEC, message)
    })
}

impl Transport {
    pub fn new(origin: Origin, trust: &Trust, proxy: Option<&Proxy>) -> Result<Self> {
        let verifier = Verifier::new(origin.clone(), trust)?;
        let mut builder = Client::builder()
            .tls_backend_preconfigured(verifier.client_config()?)
            .user_agent(concat!("machineops/", env!("CARGO_PKG_VERSION")))
            // Some BMCs match header names by case.
            .http1_title_case_headers()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(1)
            .no_proxy();
        if let Some(proxy) = proxy {
            builder = builder.proxy(proxy.clone());
        }
        let client = builder.build().map_err(|error| {
            let message = format!("cannot set up a client for {origin}: {}", root_cause(&error));
            ProviderError::give_up(reason::INVALID_SPEC, message)
        })?;
        Ok(Self { origin, trust: trust.clone(), verifier, client })
    }

    /// Any HTTP status is a reply. A write is never repeated, except to follow a redirect.
    pub async fn send(&self, request: &Request<'_>, auth: &Authorization) -> Result<Reply> {
        let is_read = request.method == Method::GET;
        let mut url = self.origin.resolve(request.link)?;
        for _ in 0..=MAX_REDIRECTS {
            let mut outcome = self.exchange(&url, request, auth).await;
            // The BMC may have closed a kept-alive connection just as we used it.
            if is_read && outcome.as_ref().is_err_and(Failure::is_hang_up) {
                outcome = self.exchange(&url, request, auth).await;
            }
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
        let message = format!("BMC {} redirects {:.200} in a loop", self.origin, request.link);
        Err(ProviderError::give_up(reason::BAD_REPLY, message))
    }

    async fn exchange(&self, url: &Url, request: &Request<'_>, auth: &Authorization) -> Result<Reply, Failure> {
        let mut builder = self
            .client
            .request(request.method.clone(), url.clone())
            .timeout(if request.body.is_some() { WRITE_TIMEOUT } else { READ_TIMEOUT })
            .header(ACCEPT, "application/json")
            .header("odata-version", "4.0");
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
            body: serde_json::from_slice(&body).unwrap_or_default(),
        })
    }

    fn explain(&self, failure: &Failure, request: &Request<'_>, url: &Url) -> ProviderError {
        let (bmc, what) = (&self.origin, format!("{} {:.200}", request.method, url.path()));
        let (reason, message) = match failure {
            Failure::Http(error) if error.is_connect() => {
                return self.verifier.take_rejection().unwrap_or_else(|| {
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
        };
        if request.method == Method::GET {
            ProviderError::retry(reason, message)
        } else {
            ProviderError::verify(reason, message)
        }
    }
}

enum Failure {
    Http(reqwest::Error),
    TooLarge,
}

impl Failure {
    fn is_hang_up(&self) -> bool {
        matches!(self, Self::Http(error) if !error.is_connect() && !error.is_timeout())
    }
}

fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
