//! Posts CloudEvents 1.0 in their structured JSON form, signed as Standard Webhooks describes.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use k8s_openapi::jiff::Timestamp;
use machineops_provider_sdk::{Advice, ProviderError, Settings, reason, web};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, StatusCode};
use secrecy::ExposeSecret;
use serde_json::json;
use sha2::Sha256;

use crate::credential;
use crate::engine::providers::cluster_error;
use crate::engine::{Context, conditions};

const LEAST_KEY_BYTES: usize = 24;
const QUOTED_BYTES: usize = 200;

pub struct Event {
    /// The same at each try.
    pub id: String,
    pub type_: String,
    pub subject: String,
    pub time: Timestamp,
    pub data: BTreeMap<String, String>,
}

pub struct Receiver<'a> {
    url: &'a str,
    source: String,
    client: Arc<Client>,
    mac: Hmac<Sha256>,
}

impl<'a> Receiver<'a> {
    pub async fn new(ctx: &Context, url: &'a str, secret: &str) -> Result<Self, ProviderError> {
        let secret = credential::secret(ctx, secret).await.map_err(cluster_error)?;
        let mac = read_key(secret.require("key")?.expose_secret()).ok_or_else(|| {
            let fix =
                format!("needs {LEAST_KEY_BYTES} or more bytes in base64: make them with `openssl rand -base64 32`");
            ProviderError::give_up(reason::AUTH_INVALID, format!("the key in {} {fix}", secret.source))
        })?;
        let settings = Settings::of_credentials(&secret, &BTreeMap::new(), &[web::CA_KEY])?;
        let client = ctx.receivers.get(&secret, settings, |settings| web::client(&settings))?;
        let source = format!("urn:machineops:{}", ctx.key().map_err(cluster_error)?.installation());
        Ok(Self { url, source, client, mac })
    }

    /// Returns a status from 200 to 299. An error's advice says whether another try could go differently.
    pub async fn send(&self, event: &Event) -> Result<StatusCode, ProviderError> {
        let body = json!({
            "specversion": "1.0",
            "id": event.id,
            "source": self.source,
            "type": format!("dev.machineops.{}", event.type_),
            "subject": event.subject,
            "time": event.time.to_string(),
            "datacontenttype": "application/json",
            "data": event.data,
        });
        let (body, now) = (body.to_string(), Timestamp::now().as_second());
        let request = self
            .client
            .post(self.url)
            .header(CONTENT_TYPE, "application/cloudevents+json; charset=utf-8")
            .header("webhook-id", &event.id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", sign(&self.mac, &event.id, now, &body));
        let reply = web::send("the webhook", request.body(body)).await?;
        if reply.status.is_success() {
            return Ok(reply.status);
        }
        let said = String::from_utf8_lossy(&reply.body).replace(char::is_control, " ");
        let error = reply.refusal(format!(
            "the webhook answered {} {}",
            reply.status,
            conditions::cut(said.trim(), QUOTED_BYTES)
        ));
        Err(if error.advice == Advice::Verify { ProviderError::retry(error.reason, error.message) } else { error })
    }
}

fn read_key(text: &str) -> Option<Hmac<Sha256>> {
    let key = BASE64_STANDARD.decode(text.trim().trim_start_matches("whsec_")).ok()?;
    Hmac::new_from_slice(&key).ok().filter(|_| key.len() >= LEAST_KEY_BYTES)
}

fn sign(mac: &Hmac<Sha256>, id: &str, timestamp: i64, body: &str) -> String {
    let tag = mac.clone().chain_update(format!("{id}.{timestamp}.{body}")).finalize().into_bytes();
    format!("v1,{}", BASE64_STANDARD.encode(tag))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_is_the_one_that_standard_webhooks_publishes_for_its_example() {
        let mac = read_key("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw\n").unwrap();
        let signature = sign(&mac, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, r#"{"test": 2432232314}"#);
        assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
        assert!(read_key("c2hvcnQ=").is_none() && read_key("not base64, but long enough to be a key").is_none());
    }
}
