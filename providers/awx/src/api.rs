//! Requests, their pages and their errors.

use machineops_provider_sdk::web::{self, CA_KEY, Reply};
use machineops_provider_sdk::{ProviderError, Settings, reason};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

use crate::{Result, log};

pub const KEYS: [&str; 4] = ["url", "token", "inventory", CA_KEY];
const SERVICE: &str = "AWX";
/// That of the platform's gateway, and that of AWX and of older controllers.
const BASE_PATHS: [&str; 2] = ["api/controller/v2", "api/v2"];
const MOST_PAGES: usize = 100;

pub struct Api {
    http: Client,
    pub settings: Settings,
    base: OnceCell<String>,
}

#[derive(Deserialize)]
pub struct Page<T> {
    pub results: Vec<T>,
    next: Option<String>,
}

impl Api {
    pub fn new(settings: Settings) -> Result<Self> {
        Ok(Self { http: web::client(&settings)?, settings, base: OnceCell::new() })
    }

    async fn find_base(&self) -> Result<String> {
        let given = web::address(&self.settings, "url")?.ok_or_else(|| self.settings.fault("has no url: add it"))?;
        let root = given[..url::Position::AfterPath].trim_end_matches('/');
        if BASE_PATHS.iter().any(|path| root.ends_with(path)) {
            return Ok(root.to_owned());
        }
        for path in BASE_PATHS {
            let reply = web::send(SERVICE, self.http.get(format!("{root}/{path}/ping/"))).await?;
            // Some versions answer every unknown path with their web page.
            if reply.status.is_success() && reply.json::<Value>(SERVICE).is_ok_and(|ping| ping["version"].is_string()) {
                return Ok(format!("{root}/{path}"));
            }
            if reply.status.is_server_error() {
                return Err(self.refusal("its ping", &reply));
            }
        }
        Err(self.settings.fault("has a url that answers at neither /api/v2 nor /api/controller/v2"))
    }

    async fn url(&self, path: &str, query: &[(&str, &str)]) -> Result<Url> {
        let base = self.base.get_or_try_init(|| self.find_base()).await.map_err(ProviderError::of_a_read)?;
        Url::parse_with_params(&format!("{base}/{path}/"), query)
            .map_err(|_| self.settings.fault("has a url that cannot be used"))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Reply> {
        web::send(SERVICE, request.bearer_auth(self.settings.require("token")?).header("accept", "application/json"))
            .await
    }

    /// It may quote what it was sent.
    pub fn refusal(&self, what: &str, reply: &Reply) -> ProviderError {
        let said = reply.json::<Value>(SERVICE).map(|body| self.redact(&body.to_string())).unwrap_or_default();
        reply.refusal(format!("AWX answered {what} with {}: {said:.600}", reply.status))
    }

    pub fn redact(&self, text: &str) -> String {
        log::redact(&self.settings.get("token").map_or(text.to_owned(), |token| text.replace(token, log::HIDDEN)))
    }

    /// `None` if AWX itself says that there is no such thing.
    pub async fn find<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<Option<T>> {
        let read = async {
            let reply = self.send(self.http.get(self.url(path, query).await?)).await?;
            match reply.status {
                StatusCode::OK => reply.json(SERVICE).map(Some),
                StatusCode::NOT_FOUND => reply.json::<Value>(SERVICE).map(|_| None),
                _ => Err(self.refusal(&format!("a read of {path}"), &reply)),
            }
        };
        read.await.map_err(ProviderError::of_a_read)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        self.find(path, query)
            .await?
            .ok_or_else(|| ProviderError::retry(reason::BAD_REPLY, format!("AWX has no {path}")))
    }

    /// Every page. Its own links are not followed, since behind a gateway they may have the wrong base.
    pub async fn list<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for number in 1..=MOST_PAGES {
            let number = number.to_string();
            let paging = [("order_by", "id"), ("page_size", "200"), ("page", &number)];
            let page: Page<T> = self.get(path, &[query, &paging].concat()).await?;
            all.extend(page.results);
            if page.next.is_none() {
                return Ok(all);
            }
        }
        Err(ProviderError::retry(reason::BAD_REPLY, format!("AWX's {path} has over {MOST_PAGES} pages")))
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Reply> {
        self.send(self.http.post(self.url(path, &[]).await?).json(body)).await
    }
}

/// People name a thing by its ID or by its name.
pub fn by_id_or_name(text: &str) -> (&'static str, &str) {
    (if text.bytes().all(|byte| byte.is_ascii_digit()) { "id" } else { "name" }, text)
}
