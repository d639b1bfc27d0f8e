//! Reads and writes a BMC's resources, for the length of one call.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;

use machineops_provider_sdk::{Advice, Credentials, ExposeSecret, ProviderError, reason};
use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OwnedMutexGuard;

use crate::Result;
use crate::endpoint::{Account, Endpoint};
use crate::lenient::Link;
use crate::model::Collection;
use crate::redact::Redactor;
use crate::reply::Reply;
use crate::transport::{Request, Transport};

const MAX_PAGES: usize = 64;
const MAX_MEMBERS: usize = 2048;

pub struct Resource<T> {
    /// The link by which it was reached.
    pub path: String,
    etag: Option<String>,
    body: T,
}

impl<T> Deref for Resource<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.body
    }
}

pub struct Bmc {
    pub endpoint: OwnedMutexGuard<Endpoint>,
    pub transport: Arc<Transport>,
    pub redactor: Redactor,
    /// `spec.redfish.system`.
    pub selector: Option<String>,
    account: Account,
    has_written: bool,
}

impl Bmc {
    pub fn new(
        endpoint: OwnedMutexGuard<Endpoint>,
        transport: Arc<Transport>,
        credentials: &Credentials,
        selector: Option<&str>,
    ) -> Result<Self> {
        let account = Account::new(credentials)?;
        let mut redactor = Redactor::default();
        redactor.hide(account.password.expose_secret());
        let selector = selector.map(|text| text.trim().to_owned());
        Ok(Self { endpoint, transport, redactor, selector, account, has_written: false })
    }

    pub async fn get<T: DeserializeOwned>(&mut self, link: &str) -> Result<Resource<T>> {
        let reply = self.send(&Request::new(Method::GET, link, None)).await?;
        self.parse(link, reply)
    }

    /// `None` if the link leads nowhere.
    pub async fn find<T: DeserializeOwned>(&mut self, link: &str) -> Result<Option<Resource<T>>> {
        let reply = self.send(&Request::new(Method::GET, link, None)).await?;
        (reply.status != StatusCode::NOT_FOUND).then(|| self.parse(link, reply)).transpose()
    }

    /// The links of a collection, over all its pages. One that does not exist is empty.
    pub async fn members(&mut self, collection: &str) -> Result<Vec<String>> {
        let Some(mut page) = self.find::<Collection>(collection).await? else {
            return Ok(Vec::new());
        };
        let (mut members, mut seen) = (Vec::new(), HashSet::new());
        for _ in 0..MAX_PAGES {
            let links = page.members.iter().filter_map(Link::get).map(str::to_owned);
            members.extend(links.filter(|link| seen.insert(link.clone())));
            match page.next_link.get().or(page.old_next_link.get()) {
                _ if members.len() > MAX_MEMBERS => break,
                Some(next) => page = self.get(next).await?,
                None => return Ok(members),
            }
        }
        let problem = format!("lists over {MAX_PAGES} pages or {MAX_MEMBERS} members at {collection:.200}");
        Err(self.error(Advice::GiveUp, reason::BAD_REPLY, problem))
    }

    /// Every member that exists.
    pub async fn get_all<T: DeserializeOwned>(&mut self, link: &Link) -> Result<Vec<Resource<T>>> {
        let Some(collection) = link.get() else { return Ok(Vec::new()) };
        let mut resources = Vec::new();
        for member in self.members(collection).await? {
            resources.extend(self.find(&member).await?);
        }
        Ok(resources)
    }

    /// Calls an action. Never with `If-Match`, which some BMCs refuse there.
    pub async fn post(&mut self, target: &str, body: impl Serialize) -> Result<Reply> {
        self.send(&Request::new(Method::POST, target, Some(&self.to_json(body)?))).await
    }

    /// Sends the resource's ETag. As some BMCs reject their own, each 412 moves on: to a fresh one, to its
    /// strong form, to none.
    pub async fn patch<T>(&mut self, resource: &Resource<T>, body: impl Serialize) -> Result<Reply> {
        let body = self.to_json(body)?;
        let request = |if_match| Request { if_match, ..Request::new(Method::PATCH, &resource.path, Some(&body)) };
        let mut reply = self.send(&request(resource.etag.as_deref())).await?;
        if reply.status != StatusCode::PRECONDITION_FAILED {
            return Ok(reply);
        }
        let fresh = self.get::<Value>(&resource.path).await?.etag;
        let strong = fresh.as_deref().and_then(|etag| etag.strip_prefix("W/"));
        for etag in fresh.as_deref().into_iter().chain(strong).map(Some).chain([None]) {
            reply = self.send(&Request { if_match: etag, ..request(None) }).await?;
            if reply.status != StatusCode::PRECONDITION_FAILED {
                break;
            }
        }
        Ok(reply)
    }

    pub fn accepted(&self, reply: &Reply) -> Result<()> {
        if reply.status.is_success() {
            return Ok(());
        }
        let mut error = reply.refusal(&self.transport.origin, &self.redactor);
        if reply.status == StatusCode::FORBIDDEN {
            error.message += &format!(": check the BMC's licence, and the account in {}", self.account.source);
        }
        Err(error)
    }

    pub fn error(&self, advice: Advice, reason: &str, problem: impl AsRef<str>) -> ProviderError {
        let message = format!("BMC {} {}", self.transport.origin, problem.as_ref());
        ProviderError::new(advice, reason, message)
    }

    pub fn unsupported(&self, problem: impl AsRef<str>) -> ProviderError {
        self.error(Advice::GiveUp, reason::UNSUPPORTED, problem)
    }

    /// `Retry` promises that nothing happened, which is untrue once a write of this call was accepted.
    pub fn account_for_writes(&self, mut error: ProviderError) -> ProviderError {
        if self.has_written && matches!(error.advice, Advice::Retry { .. }) {
            error.advice = Advice::Verify;
        }
        error
    }

    async fn send(&mut self, request: &Request<'_>) -> Result<Reply> {
        let Self { endpoint, transport, account, redactor, .. } = self;
        let reply = endpoint.send(transport, account, redactor, request).await?;
        self.has_written |= request.method != Method::GET && reply.status.is_success();
        Ok(reply)
    }

    fn parse<T: DeserializeOwned>(&self, link: &str, reply: Reply) -> Result<Resource<T>> {
        self.accepted(&reply)?;
        let etag = reply.etag();
        let object = Some(reply.body).filter(Value::is_object);
        let body = object.and_then(|body| serde_json::from_value(body).ok()).ok_or_else(|| {
            let problem = format!("answered GET {link:.200} with something that is not a resource");
            self.error(Advice::Retry { after: None }, reason::BAD_REPLY, problem)
        })?;
        Ok(Resource { path: link.to_owned(), etag, body })
    }

    fn to_json(&self, body: impl Serialize) -> Result<Value> {
        serde_json::to_value(body).map_err(|error| self.unsupported(format!("cannot be sent this request: {error}")))
    }
}
