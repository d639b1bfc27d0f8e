//! What is remembered of one BMC between calls: its session, and the passwords that it refused.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use machineops_provider_sdk::{Advice, Credentials, ExposeSecret, ProviderError, SecretString, Trust, reason};
use reqwest::{Method, Proxy, StatusCode};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::Result;
use crate::discovery::Chosen;
use crate::leftovers;
use crate::model::ServiceRoot;
use crate::origin::{Origin, SERVICE_ROOT};
use crate::redact::Redactor;
use crate::reply::Reply;
use crate::transport::{Authorization, Request, TOKEN_HEADER, Transport};

/// Longer than the five minutes for which BMCs commonly count failures or lock an account.
const REFUSAL_MEMORY: Duration = Duration::from_secs(6 * 60);
const MOST_LOOKS: u8 = 3;
const STANDARD_SESSIONS: &str = "/redfish/v1/SessionService/Sessions";

type AccountKey = [u8; 32];

pub struct Account {
    pub source: String,
    username: SecretString,
    pub password: SecretString,
    key: AccountKey,
}

impl Account {
    pub fn new(credentials: &Credentials) -> Result<Self> {
        let username = credentials.require("username")?.clone();
        let password = credentials.require("password")?.clone();
        let key = Sha256::new()
            .chain_update(Sha256::digest(username.expose_secret()))
            .chain_update(password.expose_secret())
            .finalize()
            .into();
        Ok(Self { source: credentials.source.clone(), username, password, key })
    }
}

struct Session {
    account: AccountKey,
    transport: Arc<Transport>,
    auth: Authorization,
    path: Option<String>,
    /// The collection that lists it, if it bears our mark there.
    marked_in: Option<String>,
}

struct Refusal {
    at: Instant,
    summary: String,
}

#[derive(Default)]
pub struct Endpoint {
    transport: Option<Arc<Transport>>,
    session: Option<Session>,
    refusals: HashMap<AccountKey, Refusal>,
    /// Counts the looks for sessions that were left behind, since there was last a cause to look.
    looks: u8,
    /// By the value of `spec.redfish.system`.
    pub systems: HashMap<Option<String>, Chosen>,
}

impl Endpoint {
    pub fn transport(&mut self, origin: Origin, trust: &Trust, proxy: Option<&Proxy>) -> Result<Arc<Transport>> {
        match &self.transport {
            Some(transport) if transport.trust == *trust => Ok(transport.clone()),
            _ => Ok(self.transport.insert(Transport::new(origin, trust, proxy)?.into()).clone()),
        }
    }

    /// Sends as `account`, with at most one login. A 401 means that nothing was done, so a write may be repeated.
    pub async fn send(
        &mut self,
        transport: &Arc<Transport>,
        account: &Account,
        redactor: &mut Redactor,
        request: &Request<'_>,
    ) -> Result<Reply> {
        let mut logged_in = false;
        loop {
            let reusable = self
                .session
                .as_ref()
                .filter(|session| session.account == account.key && session.transport.trust == transport.trust);
            let auth = match reusable {
                Some(session) => session.auth.clone(),
                None => {
                    logged_in = true;
                    self.log_in(transport, account, redactor).await?
                }
            };
            self.close_leftovers(transport, account).await;
            let reply = transport.send(request, &auth).await?;
            if let Authorization::Token(token) = &auth
                && !reply.status.is_success()
            {
                redactor.hide(token.to_str().unwrap_or_default());
            }
            if reply.status != StatusCode::UNAUTHORIZED {
                return Ok(reply);
            }
            if matches!(auth, Authorization::Basic { .. }) {
                self.session = None;
                return Err(self.remember_refusal(transport, account, reply.summary(redactor)));
            }
            if logged_in {
                let mut error = reply.refusal(&transport.origin, redactor);
                error.message += ", just after it accepted the login";
                return Err(ProviderError::retry(reason::BAD_REPLY, error.message));
            }
            self.delete_session(transport).await;
        }
    }

    /// Only once after a start or a lost login, so that two operators at one BMC do not keep logging each other out.
    async fn close_leftovers(&mut self, transport: &Transport, account: &Account) {
        let Some(Session { auth, path: Some(own), marked_in: Some(sessions), .. }) = &self.session else { return };
        if self.looks < MOST_LOOKS {
            let done = leftovers::close(transport, auth, sessions, own, account.username.expose_secret()).await;
            self.looks = if done { MOST_LOOKS } else { self.looks + 1 };
        }
    }

    pub async fn log_out(&mut self) {
        if let Some(transport) = self.session.as_ref().map(|session| session.transport.clone()) {
            self.delete_session(&transport).await;
        }
    }

    /// Best effort: the session may have expired, and will if it has not.
    async fn delete_session(&mut self, transport: &Transport) {
        let Some(Session { auth, path: Some(path), .. }) = self.session.take() else { return };
        if let Err(error) = transport.send(&Request::new(Method::DELETE, &path, None), &auth).await {
            tracing::debug!("a session is left to expire: {error}");
        }
    }

    async fn log_in(
        &mut self,
        transport: &Arc<Transport>,
        account: &Account,
        redactor: &Redactor,
    ) -> Result<Authorization> {
        if let Some(refusal) = self.recent_refusal(account, Instant::now()) {
            return Err(auth_failed(transport, account, &refusal.summary));
        }
        let root = service_root(transport, redactor).await?;
        let sessions = root.links.sessions.get().unwrap_or(STANDARD_SESSIONS);
        // Over the new transport, which has just worked: the old one may pin a certificate that is gone.
        self.delete_session(transport).await;

        // The generated Session type would add read-only members, which strict BMCs refuse.
        let body = |is_marked: bool| {
            let mut body =
                json!({"UserName": account.username.expose_secret(), "Password": account.password.expose_secret()});
            if is_marked {
                body["Context"] = leftovers::MARK.into();
            }
            body
        };
        let mut is_marked = leftovers::can_mark(&root);
        // A login whose reply is lost, or whose caller is dropped, leaves a session too.
        let looks = std::mem::take(&mut self.looks);
        let reply = loop {
            let body = body(is_marked);
            let request = Request::new(Method::POST, sessions, Some(&body));
            let reply = transport.send(&request, &Authorization::None).await.map_err(host_is_untouched)?;
            if !(is_marked && leftovers::refuses_mark(&reply)) {
                break reply;
            }
            is_marked = false;
        };
        self.looks = looks;
        let basic = || Authorization::Basic { username: account.username.clone(), password: account.password.clone() };
        let (auth, path) = match (reply.status.as_u16(), reply.headers.get(TOKEN_HEADER)) {
            (200..300, Some(token)) => {
                let mut token = token.clone();
                token.set_sensitive(true);
                let link = reply.header("location").or(reply.body["@odata.id"].as_str());
                (Authorization::Token(token), link.and_then(|link| transport.origin.path_of(link)))
            }
            // This service has no sessions.
            (200..300 | 404 | 405 | 501, _) => (basic(), None),
            // Each operator that is killed leaves a session behind, and a crash loop must not shut out the next one.
            _ if reply.mentions("SessionLimitExceeded") => (basic(), None),
            // Not only 401: a wrong password may get 400 or 403 as well.
            (400..=499, _) if !reply.is_busy() => {
                return Err(self.remember_refusal(transport, account, reply.summary(redactor)));
            }
            _ => return Err(host_is_untouched(reply.refusal(&transport.origin, redactor))),
        };
        let (transport, marked_in) = (transport.clone(), is_marked.then(|| sessions.to_owned()));
        self.session = Some(Session { account: account.key, transport, auth: auth.clone(), path, marked_in });
        Ok(auth)
    }

    fn recent_refusal(&mut self, account: &Account, now: Instant) -> Option<&Refusal> {
        self.refusals.retain(|_, refusal| now - refusal.at < REFUSAL_MEMORY);
        self.refusals.get(&account.key)
    }

    fn remember_refusal(&mut self, transport: &Transport, account: &Account, summary: String) -> ProviderError {
        let error = auth_failed(transport, account, &summary);
        self.refusals.insert(account.key, Refusal { at: Instant::now(), summary });
        error
    }
}

/// Read without credentials, so a server that is not a BMC never gets the password.
async fn service_root(transport: &Transport, redactor: &Redactor) -> Result<ServiceRoot> {
    let request = Request::new(Method::GET, SERVICE_ROOT, None);
    let reply = transport.send(&request, &Authorization::None).await?;
    if reply.status.is_success() && reply.body.is_object() {
        return Ok(serde_json::from_value(reply.body).unwrap_or_default());
    }
    // Against the specification, some BMCs guard even the root.
    if reply.status == StatusCode::UNAUTHORIZED {
        return Ok(ServiceRoot::default());
    }
    let mut error = reply.refusal(&transport.origin, redactor);
    error.message += ", not a Redfish service root: check spec.redfish.url, and that Redfish is on";
    Err(error)
}

fn auth_failed(transport: &Transport, account: &Account, summary: &str) -> ProviderError {
    let message = format!(
        "BMC {} refused the username and password in {} with {summary}: correct them. \
         So as not to lock the account, the same ones are tried only every {} minutes",
        transport.origin,
        account.source,
        REFUSAL_MEMORY.as_secs() / 60,
    );
    ProviderError::give_up(reason::AUTH_FAILED, message)
}

/// Whatever became of a login, it did not change the host.
fn host_is_untouched(mut error: ProviderError) -> ProviderError {
    if error.advice == Advice::Verify {
        error.advice = Advice::Retry { after: None };
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_outlasts_a_five_minute_lockout_and_is_then_forgotten() {
        let values = [("username".into(), "admin".into()), ("password".into(), "wrong".into())];
        let credentials = Credentials { source: "Secret a/b".into(), values: values.into() };
        let account = Account::new(&credentials).unwrap();
        let (mut endpoint, at) = (Endpoint::default(), Instant::now());
        endpoint.refusals.insert(account.key, Refusal { at, summary: String::new() });
        assert!(endpoint.recent_refusal(&account, at + Duration::from_secs(301)).is_some());
        assert!(endpoint.recent_refusal(&account, at + REFUSAL_MEMORY).is_none());
    }
}
