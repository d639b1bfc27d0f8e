//! How a BMC reads an image.

use std::time::Duration;

use axum::http::{StatusCode, header};
use url::Url;

use super::certificate;
use crate::net;

pub fn client() -> anyhow::Result<reqwest::Client> {
    let tls = rustls::ClientConfig::builder_with_provider(certificate::crypto().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(rustls::RootCertStore::empty())
        .with_no_client_auth();
    Ok(reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .pool_max_idle_per_host(0)
        .timeout(Duration::from_secs(10))
        .build()?)
}

pub fn is_plainly_named(image: &str) -> bool {
    let is_plain = |stem: &str| stem.chars().all(|c| c.is_ascii_alphanumeric() || c == '/');
    Url::parse(image).is_ok_and(|url| url.query().is_none() && url.path().strip_suffix(".iso").is_some_and(is_plain))
}

/// Checks that the image can be streamed.
pub async fn probe(client: &reqwest::Client, image: &str) -> Result<(), String> {
    if !image.starts_with("http://") || net::require_loopback(image).is_err() {
        return Err("the lab's BMC reads only http:// on loopback".into());
    }
    let reply = client.head(image).send().await.map_err(|_| "its server does not answer")?;
    if !reply.status().is_success() {
        return Err(format!("HEAD gave {}", reply.status()));
    }
    let text = |name| reply.headers().get(name).and_then(|value| value.to_str().ok());
    if text(header::CONTENT_LENGTH).is_none_or(|length| length == "0") {
        return Err("HEAD gave no Content-Length".into());
    }
    if text(header::ACCEPT_RANGES) != Some("bytes") {
        return Err("HEAD gave no Accept-Ranges: bytes".into());
    }
    Ok(())
}

/// Only for an image that has passed [`probe`].
pub async fn read_range(client: &reqwest::Client, image: &str) -> Result<(), String> {
    let reply = client.get(image).header(header::RANGE, "bytes=1-2").send().await;
    match reply.map_err(|_| "its server does not answer")?.status() {
        StatusCode::PARTIAL_CONTENT => Ok(()),
        other => Err(format!("a Range request gave {other}")),
    }
}
