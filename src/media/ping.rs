//! Shows that the media and report URLs lead to this installation.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client};
use url::Url;

use super::Installer;
use super::image_source::CONNECT_TIMEOUT;
use crate::config_map;
use crate::engine::Context;
use crate::engine::key::SharedKey;

const PATH: &str = "/ping";

pub fn routes() -> Router<Arc<Context>> {
    Router::new().route(PATH, get(async |State(ctx): State<Arc<Context>>| ctx.key().map(name).unwrap_or_default()))
}

/// The same on every replica, and no secret.
fn name(key: &SharedKey) -> String {
    config_map::hash(&key.ca_certificate)
}

impl Installer {
    pub async fn ping(&self, key: &SharedKey) -> (Result<String>, Result<String>) {
        tokio::join!(
            ping(key, &self.media_url, "--media-url (the chart's media.url)"),
            ping(key, &self.report_url, "--report-url (the chart's reports.url), with nothing between that ends TLS")
        )
    }
}

async fn ping(key: &SharedKey, url: &Url, setting: &str) -> Result<String> {
    let base = url.as_str().trim_end_matches('/');
    let ask = async {
        let client = Client::builder().no_proxy().redirect(Policy::none()).timeout(CONNECT_TIMEOUT);
        let client = client.tls_certs_merge([Certificate::from_pem(key.ca_certificate.as_bytes())?]).build()?;
        let mut reply = client.get(format!("{base}{PATH}")).send().await?;
        let is_short = reply.content_length() == Some(name(key).len() as u64);
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await?.filter(|_| is_short) {
            body.extend(chunk);
        }
        ensure!(body == name(key).as_bytes(), "something else answers there");
        Ok(format!("{base} leads to the operator"))
    };
    let cause = |error: anyhow::Error| anyhow::anyhow!("{}. Check its Service, and {setting}", error.root_cause());
    ask.await.map_err(cause).with_context(|| format!("{base} does not lead to the operator"))
}
