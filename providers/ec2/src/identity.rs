//! The keys that requests are signed with. The instance metadata service is never asked: a Node's role is not ours.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use machineops_provider_sdk::web::{self, CA_KEY};
use machineops_provider_sdk::{ProviderError, Settings, reason};
use reqwest::Client;
use reqwest::header::AUTHORIZATION;
use serde::Deserialize;
use tokio::sync::Mutex;
use url::Url;

use crate::Result;
use crate::api::{Parameters, endpoint, post, read_reply};

pub const KEYS: &[&str] = &[
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_EC2",
    "AWS_ENDPOINT_URL_STS",
    "AWS_ROLE_ARN",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    CA_KEY,
];
const RENEW_BEFORE: Duration = Duration::from_secs(300);

pub struct Identity {
    /// Only the operator's own may name files. A Secret that did could have any of them sent anywhere.
    is_own: bool,
    temporary: Mutex<Option<Credentials>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Temporary {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "Token")]
    session_token: String,
    expiration: String,
}

#[derive(Deserialize)]
struct Assumed {
    #[serde(rename = "AssumeRoleWithWebIdentityResult")]
    result: AssumedRole,
}

#[derive(Deserialize)]
struct AssumedRole {
    #[serde(rename = "Credentials")]
    credentials: Temporary,
}

impl Identity {
    pub fn new(is_own: bool) -> Self {
        Self { is_own, temporary: Mutex::default() }
    }

    pub async fn keys(&self, http: &Client, settings: &Settings, region: &str) -> Result<Credentials> {
        if !self.is_own || settings.get("AWS_ACCESS_KEY_ID").is_some() {
            let (id, secret) = (settings.require("AWS_ACCESS_KEY_ID")?, settings.require("AWS_SECRET_ACCESS_KEY")?);
            return Ok(Credentials::new(
                id,
                secret,
                settings.get("AWS_SESSION_TOKEN").map(Into::into),
                None,
                "settings",
            ));
        }
        let mut cached = self.temporary.lock().await;
        if let Some(keys) = cached.as_ref().filter(|it| it.expiry() > Some(SystemTime::now() + RENEW_BEFORE)) {
            return Ok(keys.clone());
        }
        let fresh = fetch(http, settings, region).await.map_err(ProviderError::of_a_read)?;
        let expiry = humantime::parse_rfc3339_weak(&fresh.expiration).ok();
        let keys =
            Credentials::new(fresh.access_key_id, fresh.secret_access_key, Some(fresh.session_token), expiry, "role");
        Ok(cached.insert(keys).clone())
    }
}

async fn fetch(http: &Client, settings: &Settings, region: &str) -> Result<Temporary> {
    let token = async |key| {
        let text = tokio::fs::read_to_string(settings.require(key)?).await;
        text.map(|it| it.trim().to_owned())
            .map_err(|error| settings.fault(&format!("has an unreadable {key}: {error}")))
    };
    if let Some(role) = settings.get("AWS_ROLE_ARN") {
        let mut parameters = Parameters::default();
        parameters.set("RoleArn", role).set("RoleSessionName", "machineops");
        parameters.set("WebIdentityToken", token("AWS_WEB_IDENTITY_TOKEN_FILE").await?);
        let (action, url) = ("AssumeRoleWithWebIdentity", endpoint(settings, "sts", region)?);
        let reply = web::send("STS", post(http, &url, parameters.body(action, "2011-06-15"))).await?;
        return Ok(read_reply::<Assumed>(action, &reply)?.result.credentials);
    }
    let Some(agent) = settings.get("AWS_CONTAINER_CREDENTIALS_FULL_URI").and_then(|it| Url::parse(it).ok()) else {
        return Err(settings.fault("names no AWS identity: give its service account a role, or use a Secret"));
    };
    let request = http.get(agent).header(AUTHORIZATION, token("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").await?);
    match web::send("the Pod Identity agent", request).await? {
        reply if reply.status.is_success() => reply.json("the Pod Identity agent"),
        reply => {
            Err(ProviderError::retry(reason::AUTH_FAILED, format!("the Pod Identity agent answered {}", reply.status)))
        }
    }
}
