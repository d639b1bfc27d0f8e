//! Reads and writes a BMC's resources, for the length of one call.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use machineops_provider_sdk::{Advice, ExposeSecret, LoginRecord, ProviderError, RedfishConnection, Target, reason};
use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OwnedMutexGuard;

use crate::Result;
use crate::directory::{Address, Directory};
use crate::discovery::Reading;
use crate::endpoint::Endpoint;
use crate::lenient::{Link, MAX_MEMBERS};
use crate::logins::Account;
use crate::model::Collection;
use crate::redact::Redactor;
use crate::reply::Reply;
use crate::transport::{Request, Transport};

const MAX_PAGES: usize = 64;
/// A call makes many reads, and on a BMC that is often busy it would seldom get through them all at the first try.
const BUSY_WAITS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(2)];

#[derive(Clone)]
pub struct Resource<T> {
    /// The link by which it was reached.
    pub path: String,
    etag: Option<String>,
    body: T,
}

impl<T> Resource<T> {
    /// A part of the body, which is patched at the same path.
    pub fn part<P>(&self, body: P) -> Resource<P> {
        Resource { path: self.path.clone(), etag: self.etag.clone(), body }
    }
}

impl<T> Deref for Resource<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.body
    }
}

pub struct Bmc {
    pub address: OwnedMutexGuard<Address>,
    pub endpoint: OwnedMutexGuard<Endpoint>,
    pub transport: Arc<Transport>,
    pub redactor: Redactor,
    /// `spec.redfish.system`.
    pub selector: Option<String>,
    /// `spec.redfish.bootTarget`.
    pub boot_target: Option<String>,
    /// An earlier try at this step may have taken effect, with no reply to show it.
    pub is_unsure: bool,
    /// It stands in for this call's first read of the System.
    pub reading: Option<Box<Reading>>,
    account: Account,
    has_written: bool,
}

impl Bmc {
    /// Waits until no other call uses the BMC.
    pub async fn open(directory: &Arc<Directory>, target: &Target, connection: &RedfishConnection) -> Result<Self> {
        let account = Account::new(&target.credentials, &target.logins)?;
        let mut redactor = Redactor::default();
        redactor.hide(account.password.expose_secret());
        let (mut address, mut endpoint, transport) = directory.turn(connection, &redactor).await?;
        endpoint.budget.recall(&target.logins, SystemTime::now());
        let selector = connection.system.as_ref().map(|text| text.trim().to_owned());
        let boot_target = connection.boot_target.clone();
        Ok(Self {
            reading: address.reading.take().filter(|reading| reading.serves(target)),
            address,
            endpoint,
            transport,
            redactor,
            selector,
            boot_target,
            account,
            is_unsure: false,
            has_written: false,
        })
    }

    /// Any status is a reply.
    pub async fn read(&mut self, link: &str) -> Result<Reply> {
        let request = Request::new(Method::GET, link, None);
        let mut reply = self.send(&request).await?;
        for wait in BUSY_WAITS {
            if reply.status.is_success() || !reply.is_busy() || reply.retry_after().is_some_and(|asked| asked > wait) {
                break;
            }
            tokio::time::sleep(wait).await;
            reply = self.send(&request).await?;
        }
        Ok(reply)
    }

    pub async fn get<T: DeserializeOwned>(&mut self, link: &str) -> Result<Resource<T>> {
        let reply = self.read(link).await?;
        self.parse(link, &reply)
    }

    /// `None` if the link leads nowhere.
    pub async fn find<T: DeserializeOwned>(&mut self, link: &str) -> Result<Option<Resource<T>>> {
        let reply = self.read(link).await?;
        (reply.status != StatusCode::NOT_FOUND).then(|| self.parse(link, &reply)).transpose()
    }

    /// For what we can do without: `None` unless the BMC shows it, or is too busy to say.
    pub async fn glance<T: DeserializeOwned>(&mut self, link: Option<&str>) -> Result<Option<Resource<T>>> {
        let Some(link) = link else { return Ok(None) };
        let reply = self.read(link).await?;
        match self.parse(link, &reply) {
            Err(error) if error.reason == reason::BUSY => Err(error),
            parsed => Ok(parsed.ok()),
        }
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

    /// Calls an action. Some BMCs refuse `If-Match` there, so it is sent only on demand.
    pub async fn post(&mut self, target: &str, body: impl Serialize) -> Result<Reply> {
        let body = self.to_json(body)?;
        let request = Request::new(Method::POST, target, Some(&body));
        let reply = self.send(&request).await?;
        if reply.wants_etag() { self.send(&Request { if_match: Some("*"), ..request }).await } else { Ok(reply) }
    }

    /// Sends the resource's ETag. As some BMCs reject their own, each refusal of it moves on: to a fresh one, to its
    /// strong form, to the wildcard, to none.
    pub async fn patch<T>(&mut self, resource: &Resource<T>, body: impl Serialize) -> Result<Reply> {
        let body = self.to_json(body)?;
        let request = |if_match| Request { if_match, ..Request::new(Method::PATCH, &resource.path, Some(&body)) };
        let mut reply = self.send(&request(resource.etag.as_deref())).await?;
        if !reply.wants_etag() {
            return Ok(reply);
        }
        let fresh = self.read(&resource.path).await?.etags();
        let forms = fresh.iter().flat_map(|etag| [etag.as_str()].into_iter().chain(etag.strip_prefix("W/")));
        let forms: Vec<_> = forms.chain(["*"]).map(Some).chain([None]).collect();
        for etag in forms {
            reply = self.send(&Request { if_match: etag, ..request(None) }).await?;
            if !reply.wants_etag() {
                break;
            }
        }
        Ok(reply)
    }

    pub fn accepted(&self, reply: &Reply) -> Result<()> {
        if reply.status.is_success() { Ok(()) } else { Err(self.refusal(reply)) }
    }

    pub fn refusal(&self, reply: &Reply) -> ProviderError {
        let mut error = reply.refusal(&self.transport.origin, &self.redactor);
        if reply.status == StatusCode::FORBIDDEN && error.reason == reason::REFUSED {
            error.message += &format!(": check the BMC's licence, and the account in {}", self.account.source);
        }
        error
    }

    pub fn error(&self, advice: Advice, reason: &str, problem: impl AsRef<str>) -> ProviderError {
        let message = format!("BMC {} {}", self.transport.origin, problem.as_ref());
        ProviderError::new(advice, reason, message)
    }

    pub fn unsupported(&self, problem: impl AsRef<str>) -> ProviderError {
        self.error(Advice::GiveUp, reason::UNSUPPORTED, problem)
    }

    pub fn logins(&mut self) -> LoginRecord {
        self.endpoint.budget.record(&self.account, SystemTime::now())
    }

    /// Ends the call. `Retry` promises that nothing happened, which is untrue once a write of this call was accepted.
    pub fn conclude<T>(mut self, result: Result<T>) -> Result<T> {
        result.map_err(|mut error| {
            if self.has_written && matches!(error.advice, Advice::Retry { .. }) {
                error.advice = Advice::Verify;
            }
            error.logins = Some(self.logins().into());
            error
        })
    }

    async fn send(&mut self, request: &Request<'_>) -> Result<Reply> {
        self.reading = None;
        let Self { endpoint, transport, account, redactor, .. } = self;
        let reply = endpoint.send(transport, account, redactor, request).await?;
        self.has_written |= request.method != Method::GET && reply.status.is_success();
        Ok(reply)
    }

    pub fn parse<T: DeserializeOwned>(&self, link: &str, reply: &Reply) -> Result<Resource<T>> {
        self.accepted(reply)?;
        let etag = reply.etags().into_iter().next();
        let body = reply.resource().ok_or_else(|| {
            let problem = format!("answered GET {link:.200} with something that is not a resource");
            self.error(Advice::Retry { after: None }, reason::BAD_REPLY, problem)
        })?;
        Ok(Resource { path: link.to_owned(), etag, body })
    }

    fn to_json(&self, body: impl Serialize) -> Result<Value> {
        serde_json::to_value(body).map_err(|error| self.unsupported(format!("cannot be sent this request: {error}")))
    }
}
