//! What is remembered of one BMC between calls: its session, its failed logins and its event stream.

use std::sync::{Arc, Weak};
use std::time::SystemTime;

use machineops_provider_sdk::{ExposeSecret, ProviderError, reason};
use reqwest::header::HeaderValue;
use reqwest::{Method, StatusCode};
use serde_json::json;
use tokio::sync::watch;

use crate::Result;
use crate::leftovers;
use crate::logins::{Account, AccountKey, Budget};
use crate::model::ServiceRoot;
use crate::origin::SERVICE_ROOT;
use crate::redact::Redactor;
use crate::reply::Reply;
use crate::transport::{Authorization, Request, TOKEN_HEADER, Transport};

const MOST_LOOKS: u8 = 3;
const STANDARD_SESSIONS: &str = "/redfish/v1/SessionService/Sessions";

struct Session {
    account: AccountKey,
    /// The last one that worked.
    transport: Arc<Transport>,
    auth: Authorization,
    path: Option<String>,
    /// The collection that lists it, if it bears our mark there.
    marked_in: Option<String>,
}

#[derive(Default)]
pub struct Endpoint {
    session: Option<Session>,
    pub budget: Budget,
    /// Counts the looks for sessions that were left behind, since there was last a cause to look.
    looks: u8,
    /// The task that reads the stream holds it.
    pub events: Weak<watch::Sender<()>>,
}

impl Endpoint {
    pub fn authorization(&self) -> Option<&Authorization> {
        self.session.as_ref().map(|session| &session.auth)
    }

    /// Sends as `account`, with at most one new session. A 401 means that nothing was done, so a write may be repeated.
    pub async fn send(
        &mut self,
        transport: &Arc<Transport>,
        account: &Account,
        redactor: &mut Redactor,
        request: &Request<'_>,
    ) -> Result<Reply> {
        let mut logged_in = false;
        loop {
            let auth = match self.session.as_ref().filter(|session| session.account == account.key) {
                Some(session) => session.auth.clone(),
                None => {
                    self.budget.permit(&transport.origin, account, SystemTime::now())?;
                    let Some(auth) = self.log_in(transport, account, redactor).await? else { continue };
                    logged_in = true;
                    auth
                }
            };
            self.close_leftovers(transport, account).await;
            let is_basic = matches!(auth, Authorization::Basic { .. });
            let is_untried = is_basic && !self.budget.has_worked(account);
            let reply = match is_untried {
                true => self.send_password(transport, account, request, &auth).await?,
                false => transport.send(request, &auth).await?,
            };
            if let Authorization::Token(token) = &auth
                && !reply.status.is_success()
            {
                redactor.hide(token.to_str().unwrap_or_default());
            }
            let is_refused = match reply.status.as_u16() {
                400 | 403 => is_untried && !reply.is_busy(),
                status => status == 401,
            };
            if !is_refused || reply.wants_license() || reply.wants_new_password() {
                self.session.iter_mut().for_each(|session| session.transport = transport.clone());
                if reply.status.is_success() && request.link != SERVICE_ROOT {
                    self.budget.accept(account);
                }
                return Ok(reply);
            }
            if is_basic {
                self.session = None;
                self.budget.refuse(account, reply.summary(redactor), SystemTime::now());
            } else if logged_in {
                let mut error = reply.refusal(&transport.origin, redactor);
                error.message += ", just after it accepted the login";
                return Err(ProviderError::retry(reason::BAD_REPLY, error.message));
            } else {
                self.delete_session(transport).await;
            }
        }
    }

    async fn send_password(
        &mut self,
        transport: &Transport,
        account: &Account,
        request: &Request<'_>,
        auth: &Authorization,
    ) -> Result<Reply> {
        self.budget.permit(&transport.origin, account, SystemTime::now())?;
        let sending = self.budget.sending(account, SystemTime::now());
        let reply = transport.send(request, auth).await?;
        if !reply.status.is_server_error() || reply.is_busy() || reply.status == StatusCode::NOT_IMPLEMENTED {
            self.budget.answered(sending);
        }
        Ok(reply)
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

    /// `None` if the credentials were refused.
    async fn log_in(
        &mut self,
        transport: &Arc<Transport>,
        account: &Account,
        redactor: &Redactor,
    ) -> Result<Option<Authorization>> {
        let root: ServiceRoot = service_root(transport, redactor).await?.resource().unwrap_or_default();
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
        let basic = || Authorization::Basic { username: account.username.clone(), password: account.password.clone() };
        // A service that names no sessions may have none, and would answer 401 before it looked at the path.
        let outer = if root.links.sessions.get().is_none() && root.redfish_version.get().is_some() {
            basic()
        } else {
            Authorization::None
        };
        let mut is_marked = leftovers::can_mark(&root);
        // A login whose reply is lost, or whose caller is dropped, leaves a session too.
        let looks = std::mem::take(&mut self.looks);
        let reply = loop {
            let body = body(is_marked);
            let request = Request::new(Method::POST, sessions, Some(&body));
            let sent = self.send_password(transport, account, &request, &outer).await;
            let reply = sent.map_err(ProviderError::of_a_read)?;
            if !(is_marked && leftovers::refuses_mark(&reply)) {
                break reply;
            }
            is_marked = false;
        };
        self.looks = looks;
        let (auth, path) = match (reply.status.as_u16(), reply.headers.get(TOKEN_HEADER)) {
            (200..300, Some(token)) => {
                // A clone would keep the connection's whole buffer, 8 KiB for each BMC.
                let mut token = HeaderValue::from_bytes(token.as_bytes()).unwrap_or_else(|_| token.clone());
                token.set_sensitive(true);
                self.budget.accept(account);
                let link = reply.header("location").or(reply.body["@odata.id"].as_str());
                (Authorization::Token(token), link.and_then(|link| transport.origin.path_of(link)))
            }
            // This service has no sessions.
            (200..300 | 404 | 405 | 501, _) => (basic(), None),
            // Each operator that is killed leaves a session behind, and a crash loop must not shut out the next one.
            _ if reply.has_id(&["SessionLimitExceeded", "RAC0218"]) => (basic(), None),
            // Not only 401: a wrong password may get 400 or 403 as well.
            (400..=499, _) if !(reply.is_busy() || reply.wants_license() || reply.wants_new_password()) => {
                self.budget.refuse(account, reply.summary(redactor), SystemTime::now());
                return Ok(None);
            }
            _ => return Err(reply.refusal(&transport.origin, redactor).of_a_read()),
        };
        let (transport, marked_in) = (transport.clone(), is_marked.then(|| sessions.to_owned()));
        self.session = Some(Session { account: account.key, transport, auth: auth.clone(), path, marked_in });
        Ok(Some(auth))
    }
}

/// Read without credentials, so a server that is not a BMC never gets the password.
pub async fn service_root(transport: &Transport, redactor: &Redactor) -> Result<Reply> {
    let request = Request::new(Method::GET, SERVICE_ROOT, None);
    let reply = transport.send(&request, &Authorization::None).await?;
    // Against the specification, some BMCs guard even the root.
    if (reply.status.is_success() && reply.body.is_object()) || reply.status == StatusCode::UNAUTHORIZED {
        return Ok(reply);
    }
    let mut error = reply.refusal(&transport.origin, redactor);
    if error.reason == reason::REFUSED && reply.status != StatusCode::NOT_FOUND && transport.origin.has_dns_name() {
        error.message += ". It may refuse names that it does not know: put its IP address in spec.redfish.url, or tell \
                          it its name (on an iDRAC, in WebServer.1.ManualDNSEntry)";
    } else if [reason::REFUSED, reason::BAD_REPLY].contains(&error.reason.as_str()) {
        error.message += ", not a Redfish service root: check spec.redfish.url, and that Redfish is on";
    }
    Err(error)
}
