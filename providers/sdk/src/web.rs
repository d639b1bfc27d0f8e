//! What the providers for web APIs share. A program must install a rustls provider first.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Certificate, Client, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::{Host, Url};

use crate::locks::lock;
use crate::{Advice, Credentials, ProviderError, Settings, reason};

/// The key of a Secret with certificates to trust beside the system's.
pub const CA_KEY: &str = "ca.crt";
/// The tags that mark what was made for an allocation, by which step, and by which installation.
pub const ALLOCATION_TAG: &str = "machineops-allocation-id";
pub const STEP_TAG: &str = "machineops-step-id";
pub const INSTALLATION_TAG: &str = "machineops-installation";
const MOST_REPLY_BYTES: usize = 64 << 20;
/// Well within the engine's deadline, so that a provider learns of its own lost request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Options {
    /// The operator's variables, which name its own identity.
    pub environment: BTreeMap<String, String>,
    /// How long the service may take to show what was made in it. "Not found" proves nothing before that.
    pub lag: Duration,
}

impl Options {
    pub fn has_lag_passed(&self, since: SystemTime) -> bool {
        since.elapsed().is_ok_and(|elapsed| elapsed >= self.lag)
    }
}

/// One client for each Secret, made anew when its values change.
pub struct Clients<T>(Mutex<HashMap<String, (Settings, Arc<T>)>>);

impl<T> Default for Clients<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Clients<T> {
    pub fn get(
        &self,
        credentials: &Credentials,
        settings: Settings,
        make: impl FnOnce(Settings) -> Result<T, ProviderError>,
    ) -> Result<Arc<T>, ProviderError> {
        let mut all = lock(&self.0);
        if let Some((_, client)) = all.get(&credentials.source).filter(|(known, _)| *known == settings) {
            return Ok(client.clone());
        }
        let client = Arc::new(make(settings.clone())?);
        all.insert(credentials.source.clone(), (settings, client.clone()));
        Ok(client)
    }
}

/// It follows no redirect, which would take a credential elsewhere.
pub fn client(settings: &Settings) -> Result<Client, ProviderError> {
    let invalid = || settings.fault(&format!("needs PEM certificates under {CA_KEY}"));
    let read =
        |pem: &str| Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|it| !it.is_empty()).ok_or_else(invalid);
    let builder = Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(REQUEST_TIMEOUT);
    let builder =
        builder.connect_timeout(REQUEST_TIMEOUT / 3).user_agent(concat!("machineops/", env!("CARGO_PKG_VERSION")));
    let roots = settings.get(CA_KEY).map(read).transpose()?.unwrap_or_default();
    builder
        .tls_certs_merge(roots)
        .build()
        .map_err(|error| settings.fault(&format!("gives no client: {}", root_cause(&error))))
}

/// A service's address. Credentials go there, so plain HTTP is for loopback only.
pub fn address(settings: &Settings, key: &str) -> Result<Option<Url>, ProviderError> {
    let is_loopback = |url: &Url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    let is_safe = |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
    let parse = |text| {
        Url::parse(text)
            .ok()
            .filter(is_safe)
            .ok_or_else(|| settings.fault(&format!("needs an https:// URL under {key}")))
    };
    settings.get(key).map(parse).transpose()
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Errors name the `service`, and never the URL.
pub async fn send(service: &str, request: RequestBuilder) -> Result<Reply, ProviderError> {
    let lost = |error: reqwest::Error| {
        let advice =
            if error.is_connect() || error.is_builder() { Advice::Retry { after: None } } else { Advice::Verify };
        let message = format!("no answer from {service}: {}", root_cause(&error.without_url()));
        ProviderError::new(advice, reason::UNREACHABLE, message)
    };
    let mut response = request.send().await.map_err(lost)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(lost)? {
        body.extend_from_slice(&chunk);
        if body.len() > MOST_REPLY_BYTES {
            return Err(ProviderError::verify(reason::BAD_REPLY, format!("{service} sent over 64 MiB")));
        }
    }
    Ok(Reply { status: response.status(), headers: response.headers().clone(), body })
}

pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

/// It may be given in seconds, or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
    text.parse().map(Duration::from_secs).or_else(|_| httpdate::parse_http_date(text).map(until)).ok()
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        retry_after(&self.headers)
    }

    pub fn json<T: DeserializeOwned>(&self, service: &str) -> Result<T, ProviderError> {
        serde_json::from_slice(&self.body).map_err(|error| {
            ProviderError::verify(reason::BAD_REPLY, format!("{service} sent what its API does not describe: {error}"))
        })
    }

    /// The error that its status alone calls for.
    pub fn refusal(&self, message: String) -> ProviderError {
        match self.status.as_u16() {
            401 | 403 => ProviderError::give_up(reason::AUTH_FAILED, message),
            429 => ProviderError::new(Advice::Retry { after: self.retry_after() }, reason::BUSY, message),
            408 | 500.. => ProviderError::verify(reason::UNREACHABLE, message),
            _ => ProviderError::give_up(reason::REFUSED, message),
        }
    }
}

/// In base64. If it is over `limit` bytes, it is first compressed, which cloud-init undoes.
pub fn fit_user_data(user_data: &SecretString, limit: usize, service: &str) -> Result<SecretString, ProviderError> {
    let plain = user_data.expose_secret().as_bytes();
    if plain.len() <= limit {
        return Ok(BASE64_STANDARD.encode(plain).into());
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    let packed = encoder.write_all(plain).and_then(|()| encoder.finish());
    let packed = packed.map_err(|error| ProviderError::retry(reason::BUSY, error.to_string()))?;
    if packed.len() > limit {
        let message = format!(
            "the user data is {} bytes, and {} compressed, but {service} takes {limit}: have the host download the large files",
            plain.len(),
            packed.len()
        );
        return Err(ProviderError::invalid(message));
    }
    Ok(BASE64_STANDARD.encode(packed).into())
}
