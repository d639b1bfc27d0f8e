//! The image as served: resumed where a connection broke, and checked against its checksum as it ends.

use std::io::{self, Read};
use std::time::Duration;

use machineops_install_protocol::{ImageSource, Task};
use reqwest::blocking::{Client, Response};
use reqwest::header::{AUTHORIZATION, LOCATION, RANGE};
use reqwest::redirect::Policy;
use reqwest::{Certificate, NoProxy, Proxy, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use crate::error::{Error, with_causes};
use crate::operator::Operator;
use crate::retry::{Failure, retry};

/// For each read, not for the whole body.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(5 * 60);
/// In a row, with not one new byte between them.
const MAX_FRUITLESS_RESUMES: u32 = 5;

/// Its read errors hold an [`Error`].
pub struct Download<'a> {
    server: Server<'a>,
    body: Response,
    hash: Sha256,
    received_bytes: u64,
    fruitless_resumes: u32,
}

struct Server<'a> {
    client: Client,
    source: &'a ImageSource,
    authorization: Option<SecretString>,
    operator: &'a Operator<'a>,
}

impl<'a> Download<'a> {
    pub fn start(source: &'a ImageSource, operator: &'a Operator<'a>) -> Result<Self, Error> {
        let client = client(source).map_err(|error| Error::Download(with_causes(&error)))?;
        let mut server = Server { client, source, authorization: source.authorization.clone(), operator };
        let body = server.get(0)?;
        Ok(Self { server, body, hash: Sha256::new(), received_bytes: 0, fruitless_resumes: 0 })
    }

    fn verify(&self) -> Result<(), Error> {
        let (found, expected) = (hex::encode(self.hash.clone().finalize()), &self.server.source.checksum);
        match format!("sha256:{found}") {
            found if found.eq_ignore_ascii_case(expected) => Ok(()),
            found => Err(Error::Checksum { found, expected: expected.clone() }),
        }
    }

    fn resume(&mut self, mut cause: io::Error) -> Result<(), Error> {
        let offset = self.received_bytes;
        while self.fruitless_resumes < MAX_FRUITLESS_RESUMES {
            self.fruitless_resumes += 1;
            self.server.operator.console.log(format!("the download broke off, and goes on from byte {offset}"));
            self.body = self.server.get(offset)?;
            let known = if self.body.status() == StatusCode::PARTIAL_CONTENT { 0 } else { offset };
            match io::copy(&mut self.body.by_ref().take(known), &mut io::sink()) {
                Ok(_) => return Ok(()),
                Err(error) => cause = error,
            }
        }
        Err(Error::Download(format!("it keeps breaking off at byte {offset}: {}", cause.kind())))
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.server.operator.consent().map_err(io::Error::other)?;
            match self.body.read(buffer) {
                Ok(0) if !buffer.is_empty() => return self.verify().map(|()| 0).map_err(io::Error::other),
                Ok(count) => {
                    self.hash.update(&buffer[..count]);
                    (self.received_bytes, self.fruitless_resumes) = (self.received_bytes + count as u64, 0);
                    return Ok(count);
                }
                Err(cause) => self.resume(cause).map_err(io::Error::other)?,
            }
        }
    }
}

fn client(source: &ImageSource) -> reqwest::Result<Client> {
    let roots = Certificate::from_pem_bundle(source.ca_bundle.as_bytes())?;
    let builder = Client::builder().no_proxy().redirect(Policy::none()).timeout(STALL_TIMEOUT).tls_certs_merge(roots);
    match &source.proxy {
        Some(proxy) => builder.proxy(Proxy::all(proxy)?.no_proxy(NoProxy::from_string(&source.no_proxy))).build(),
        None => builder.build(),
    }
}

impl Server<'_> {
    /// Follows redirects itself, because from the second one on reqwest could send the login to another server.
    fn send(&self, offset: u64) -> reqwest::Result<Response> {
        let mut url = self.client.get(&self.source.url).build()?.url().clone();
        let (home, mut redirects) = (url.origin(), 0);
        loop {
            let mut request = self.client.get(url.clone());
            if offset > 0 {
                request = request.header(RANGE, format!("bytes={offset}-"));
            }
            if let Some(authorization) = self.authorization.as_ref().filter(|_| url.origin() == home) {
                request = request.header(AUTHORIZATION, authorization.expose_secret());
            }
            let reply = request.send()?;
            let location = reply.headers().get(LOCATION).filter(|_| reply.status().is_redirection());
            match location.and_then(|it| url.join(it.to_str().ok()?).ok()) {
                Some(next) if redirects < ImageSource::MOST_REDIRECTS => (url, redirects) = (next, redirects + 1),
                _ => return Ok(reply),
            }
        }
    }

    /// Errors leave the URL out, as it may be signed.
    fn get(&mut self, offset: u64) -> Result<Response, Error> {
        let mut may_renew = self.authorization.is_some();
        retry(self.operator.console, PATIENCE, || {
            let (transient, cause) = match self.send(offset) {
                Ok(reply) if reply.status().is_success() => return Ok(reply),
                Ok(reply) if reply.status() == StatusCode::UNAUTHORIZED && std::mem::take(&mut may_renew) => {
                    if let Task::Install(install) = self.operator.order().map_err(Failure::Final)?.task {
                        self.authorization = install.image.authorization;
                    }
                    (true, "its token has run out".to_owned())
                }
                Ok(reply) => {
                    let status = reply.status();
                    let busy = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
                    (busy, format!("its server answered {status}"))
                }
                Err(error) => (!error.is_builder(), with_causes(&error.without_url())),
            };
            let error = Error::Download(cause);
            Err(if transient { Failure::Transient(error) } else { Failure::Final(error) })
        })
    }
}
