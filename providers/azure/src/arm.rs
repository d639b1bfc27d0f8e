//! Resource Manager: tokens, requests, errors and long-running operations.

use std::sync::Arc;
use std::time::Duration;

use azure_core::cloud::{CloudConfiguration, CustomConfiguration};
use azure_core::credentials::TokenCredential;
use azure_core::error::ErrorKind;
use azure_core::http::{ClientOptions, RetryOptions, Transport};
use azure_identity::{
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions,
    WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use machineops_provider_sdk::web::{self, CA_KEY, Reply};
use machineops_provider_sdk::{Advice, ProviderError, Settings, reason};
use reqwest::{Client, Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Position, Url};

use crate::Result;
use crate::model::text;

pub const KEYS: &[&str] = &[
    "AZURE_TENANT_ID",
    "AZURE_CLIENT_ID",
    "AZURE_CLIENT_SECRET",
    "AZURE_FEDERATED_TOKEN_FILE",
    "AZURE_AUTHORITY_HOST",
    "AZURE_RESOURCE_MANAGER_URL",
    CA_KEY,
];
const SERVICE: &str = "Azure";
const MOST_PAGES: usize = 200;
/// Refusals that another look, a little later, gets past.
const PASSING: [&str; 7] = [
    "AnotherOperationInProgress",
    "Conflict",
    "NicInUse",
    "NicReservedForAnotherVm",
    "OperationPreempted",
    "ResourceNotFound",
    "RetryableError",
];

pub struct Arm {
    http: Client,
    base: Url,
    identity: Arc<dyn TokenCredential>,
}

/// A long-running operation. Its address is without the host, which is always the credential's.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    path: String,
    /// It came in `Location`, and tells its state by its status code.
    is_location: bool,
    #[serde(skip)]
    pub poll_after: Option<Duration>,
}

pub enum Outcome {
    Running(Option<Duration>),
    Succeeded,
    Failed(ProviderError),
    /// Azure no longer knows it, so only the resource can tell.
    Forgotten,
}

fn identity(settings: &Settings, http: &Client, is_own: bool) -> Result<Arc<dyn TokenCredential>> {
    let mut cloud = CustomConfiguration::default();
    let authority = web::address(settings, "AZURE_AUTHORITY_HOST")?;
    cloud.authority_host = authority.map_or("https://login.microsoftonline.com".to_owned(), String::from);
    let client_options = ClientOptions {
        retry: RetryOptions::none(),
        transport: Some(Transport::new(Arc::new(http.clone()))),
        cloud: Some(Arc::new(CloudConfiguration::Custom(cloud))),
        ..ClientOptions::default()
    };
    let (tenant, client) = (settings.require("AZURE_TENANT_ID")?, settings.require("AZURE_CLIENT_ID")?.to_owned());
    let unusable = |error| settings.fault(&format!("is no Azure identity: {error}"));
    // A Secret that could name a file could have any of the operator's sent anywhere.
    Ok(match settings.get("AZURE_FEDERATED_TOKEN_FILE").filter(|_| is_own) {
        Some(file) => WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
            credential_options: ClientAssertionCredentialOptions { client_options },
            client_id: Some(client),
            tenant_id: Some(tenant.to_owned()),
            token_file_path: Some(file.into()),
        }))
        .map_err(unusable)?,
        None => {
            let secret = settings.require("AZURE_CLIENT_SECRET")?.to_owned().into();
            ClientSecretCredential::new(tenant, client, secret, Some(ClientSecretCredentialOptions { client_options }))
                .map_err(unusable)?
        }
    })
}

fn api_version(path: &str) -> &'static str {
    match path.to_lowercase().split('/').skip_while(|segment| *segment != "providers").collect::<Vec<_>>()[..] {
        [_, "microsoft.network", ..] => "2024-05-01",
        [_, _, "skus"] => "2021-07-01",
        [_, _, "disks", ..] => "2024-03-02",
        [_, _, "galleries", ..] | [_, _, "locations", _, "communitygalleries" | "sharedgalleries", ..] => "2024-03-03",
        _ => "2024-07-01",
    }
}

impl Arm {
    pub fn new(settings: &Settings, is_own: bool) -> Result<Self> {
        let (http, given) = (web::client(settings)?, web::address(settings, "AZURE_RESOURCE_MANAGER_URL")?);
        let base = given
            .map_or(Url::parse("https://management.azure.com"), Ok)
            .map_err(|error| ProviderError::invalid(error.to_string()))?;
        Ok(Self { identity: identity(settings, &http, is_own)?, http, base })
    }

    pub fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().extend(path.trim_matches('/').split('/'));
        }
        url.query_pairs_mut().append_pair("api-version", api_version(path));
        url
    }

    /// A link that Azure gave. The token is sent to no other host.
    fn follow(&self, link: &str) -> Result<Url> {
        let elsewhere = || ProviderError::verify(reason::BAD_REPLY, "Azure gave a link to another host");
        self.base.join(link).ok().filter(|url| url.origin() == self.base.origin()).ok_or_else(elsewhere)
    }

    async fn token(&self) -> Result<String> {
        let scope = format!("{}/.default", self.base.origin().ascii_serialization());
        let granted = self.identity.get_token(&[&scope], None).await.map_err(|error| {
            let inner = error.downcast_ref::<azure_core::Error>().unwrap_or(&error);
            let cause = web::root_cause(inner);
            let message = format!("Entra ID gave no token: {:.600}", cause.lines().next().unwrap_or_default());
            match inner.kind() {
                ErrorKind::HttpResponse { status, .. } if matches!(u16::from(*status), 400..=403) => {
                    ProviderError::give_up(reason::AUTH_FAILED, message)
                }
                _ => ProviderError::retry(reason::UNREACHABLE, message),
            }
        });
        Ok(granted?.token.secret().to_owned())
    }

    async fn send(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
        condition: Option<(&str, &str)>,
    ) -> Result<Reply> {
        let mut request = self.http.request(method.clone(), url).bearer_auth(self.token().await?);
        request = match body {
            Some(body) => request.json(body),
            // Without it, a POST is refused with 411.
            None if method == Method::POST => request.header("content-length", 0),
            None => request,
        };
        web::send(SERVICE, condition.into_iter().fold(request, |request, (name, value)| request.header(name, value)))
            .await
    }

    /// `None` if Azure says that it does not exist.
    pub async fn get(&self, url: Url) -> Result<Option<Value>> {
        let read = async {
            let reply = self.send(Method::GET, url, None, None).await?;
            match reply.status {
                StatusCode::OK => reply.json(SERVICE).map(Some),
                StatusCode::NOT_FOUND if says_absent(&reply) => Ok(None),
                _ => Err(refusal(&reply)),
            }
        };
        read.await.map_err(ProviderError::of_a_read)
    }

    /// The items of every page that `keep` wants.
    pub async fn list(&self, mut url: Url, keep: impl Fn(&Value) -> bool) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        for _ in 0..MOST_PAGES {
            let page = self.get(url).await?.unwrap_or_default();
            all.extend(page["value"].as_array().into_iter().flatten().filter(|item| keep(item)).cloned());
            match text(&page, "/nextLink").filter(|link| !link.is_empty()) {
                Some(link) => url = self.follow(&link)?,
                None => return Ok(all),
            }
        }
        Err(ProviderError::retry(reason::BAD_REPLY, format!("Azure's list has over {MOST_PAGES} pages")))
    }

    /// `None` if nothing is left to wait for. That is no proof of anything: 204 is also the answer for what is not found.
    pub async fn change(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        condition: Option<(&str, &str)>,
    ) -> Result<Option<Operation>> {
        let reply = self.send(method, self.url(path), body, condition).await?;
        if !reply.status.is_success() {
            return Err(refusal(&reply));
        }
        let by_status =
            reply.header("location").filter(|_| reply.status == StatusCode::ACCEPTED).map(|link| (link, true));
        let Some((link, is_location)) = reply.header("azure-asyncoperation").map(|link| (link, false)).or(by_status)
        else {
            return Ok(None);
        };
        let path = self.follow(link)?[Position::BeforePath..].to_owned();
        Ok(Some(Operation { path, is_location, poll_after: reply.retry_after() }))
    }

    pub async fn outcome(&self, operation: &Operation) -> Result<Outcome> {
        let reply = self.send(Method::GET, self.follow(&operation.path)?, None, None).await?;
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let status = text(&body, "/status").unwrap_or_default().to_lowercase();
        Ok(match (reply.status.as_u16(), status.as_str()) {
            (404, _) => Outcome::Forgotten,
            (202, _) => Outcome::Running(reply.retry_after()),
            (200..300, _) if operation.is_location => Outcome::Succeeded,
            (200..300, "succeeded") => Outcome::Succeeded,
            (200..300, "failed" | "canceled") => Outcome::Failed(failure(&body["error"])),
            (200..300, _) => Outcome::Running(reply.retry_after()),
            (400 | 409, _) if operation.is_location => Outcome::Failed(failure(&body["error"])),
            _ => {
                let mut error = refusal(&reply);
                error.advice = Advice::Retry { after: reply.retry_after() };
                return Err(error);
            }
        })
    }
}

fn error_of(reply: &Reply) -> Value {
    serde_json::from_slice::<Value>(&reply.body).map(|body| body["error"].clone()).unwrap_or_default()
}

/// A missing subscription, or a proxy's page, says nothing of the resource.
fn says_absent(reply: &Reply) -> bool {
    let code = text(&error_of(reply), "/code").unwrap_or_default();
    code.ends_with("NotFound") && code != "SubscriptionNotFound"
}

/// Of an operation that has ended, or of a VM's status.
pub fn failure(error: &Value) -> ProviderError {
    let (code, message) = (text(error, "/code").unwrap_or_default(), text(error, "/message").unwrap_or_default());
    let reason = match code.rsplit('/').next().unwrap_or_default() {
        "AllocationFailed"
        | "ZonalAllocationFailed"
        | "OverconstrainedAllocationRequest"
        | "OverconstrainedZonalAllocationRequest"
        | "SkuNotAvailable" => reason::INSUFFICIENT_CAPACITY,
        "QuotaExceeded" | "ResourceQuotaExceeded" => reason::QUOTA_EXCEEDED,
        "OperationNotAllowed" if message.to_lowercase().contains("quota") => reason::QUOTA_EXCEEDED,
        code if code.ends_with("ImageNotFound") => reason::IMAGE_NOT_FOUND,
        code if code.starts_with("Invalid") && !code.starts_with("InvalidAuth") || code == "BadRequest" => {
            reason::INVALID_SPEC
        }
        _ => reason::REFUSED,
    };
    ProviderError::give_up(reason, format!("Azure says {code}: {message:.1000}"))
}

fn refusal(reply: &Reply) -> ProviderError {
    let error = error_of(reply);
    let (code, mut failure) = (text(&error, "/code").unwrap_or_default(), failure(&error));
    failure.message = format!("{} (status {})", failure.message, reply.status.as_u16());
    let passes = reply.status == StatusCode::PRECONDITION_FAILED || PASSING.contains(&code.as_str());
    match reply.status.as_u16() {
        400..500 if passes => {
            ProviderError::new(Advice::Retry { after: reply.retry_after() }, reason::BUSY, failure.message)
        }
        400 | 404 | 409 => failure,
        _ => reply.refusal(failure.message),
    }
}
