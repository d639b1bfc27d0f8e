//! Logins, the session table and the account's lockout.

use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::time::Instant;
use uuid::Uuid;

use super::BmcConfig;
use super::Quirk::{BlocksAddress, FullSessionTable, RefusesRightPassword, SporadicUnauthorized};
use super::fault::Fault;
use super::state::Switches;

pub const TOKEN_HEADER: &str = "x-auth-token";
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(1800);
const CAPACITY: usize = 16;
const LOCKOUT_THRESHOLD: usize = 5;
const BLOCK_THRESHOLD: usize = 3;
/// Of the requests since a login, the one that may be refused for no reason.
const UNLUCKY_REQUEST: usize = 19;
const LOCKOUT: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Session {
    pub id: String,
    pub token: String,
    pub username: String,
    pub context: Option<String>,
    last_used: Instant,
}

#[derive(Default)]
pub struct Sessions {
    open: Vec<Session>,
    pub failed_logins: usize,
    failures_in_a_row: usize,
    last_failure: Option<Instant>,
    requests_since_login: usize,
    has_dropped_one: bool,
}

impl Sessions {
    pub fn log_in(
        &mut self,
        account: &BmcConfig,
        switches: &Switches,
        (username, password): (&str, &str),
        context: Option<String>,
    ) -> Result<Session, Fault> {
        self.check_address(switches)?;
        self.check_password(account, username, password)?;
        if self.has_dropped_one && switches.meets_first_time(RefusesRightPassword) {
            return Err(Fault::unauthorized());
        }
        self.requests_since_login = 0;
        self.expire_idle();
        if switches.meets(FullSessionTable) {
            return Err(Fault::new(StatusCode::SERVICE_UNAVAILABLE, "RAC0218", "There are too many user sessions."));
        }
        if self.open.len() >= CAPACITY {
            let message = "The limit on simultaneous sessions has been reached.";
            let status = StatusCode::SERVICE_UNAVAILABLE;
            return Err(Fault::new(status, "SessionLimitExceeded", message));
        }
        let random = || Uuid::new_v4().simple().to_string();
        let session =
            Session { id: random(), token: random(), username: username.into(), context, last_used: Instant::now() };
        self.open.push(session.clone());
        Ok(session)
    }

    /// Accepts a session's token or Basic authentication.
    pub fn authenticate(&mut self, account: &BmcConfig, switches: &Switches, headers: &HeaderMap) -> Result<(), Fault> {
        self.check_address(switches)?;
        self.requests_since_login += 1;
        if self.requests_since_login == UNLUCKY_REQUEST
            && (switches.meets(SporadicUnauthorized) || switches.has(RefusesRightPassword))
        {
            self.open.retain(|session| headers.get(TOKEN_HEADER).is_none_or(|token| *token != session.token));
            self.has_dropped_one = true;
            return Err(Fault::unauthorized());
        }
        let Some(token) = headers.get(TOKEN_HEADER) else {
            let (username, password) = basic(headers).ok_or_else(Fault::unauthorized)?;
            return self.check_password(account, &username, &password);
        };
        self.expire_idle();
        let session = self.open.iter_mut().find(|session| *token == session.token);
        session.ok_or_else(Fault::unauthorized)?.last_used = Instant::now();
        Ok(())
    }

    pub fn open(&mut self) -> &[Session] {
        self.expire_idle();
        &self.open
    }

    /// False if there is no such session.
    pub fn close(&mut self, id: &str) -> bool {
        self.open.extract_if(.., |session| session.id == id).count() > 0
    }

    pub fn close_all(&mut self) {
        self.open.clear();
    }

    fn expire_idle(&mut self) {
        self.open.retain(|session| session.last_used.elapsed() < IDLE_TIMEOUT);
    }

    fn check_address(&self, switches: &Switches) -> Result<(), Fault> {
        let is_recent = self.last_failure.is_some_and(|at| at.elapsed() < LOCKOUT);
        match is_recent && self.failures_in_a_row >= BLOCK_THRESHOLD && switches.meets(BlocksAddress) {
            true => Err(Fault::new(StatusCode::FORBIDDEN, "AccessDenied", "This address is blocked.")),
            false => Ok(()),
        }
    }

    /// A locked account refuses the right password too, and each try starts the lockout again.
    fn check_password(&mut self, account: &BmcConfig, username: &str, password: &str) -> Result<(), Fault> {
        if self.last_failure.is_some_and(|at| at.elapsed() >= LOCKOUT) {
            self.failures_in_a_row = 0;
        }
        let locked = self.failures_in_a_row >= LOCKOUT_THRESHOLD;
        if !locked && username == account.username && password == account.password {
            self.failures_in_a_row = 0;
            return Ok(());
        }
        self.failed_logins += 1;
        self.failures_in_a_row += 1;
        self.last_failure = Some(Instant::now());
        Err(Fault::unauthorized())
    }
}

fn basic(headers: &HeaderMap) -> Option<(String, String)> {
    let encoded = headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Basic ")?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    pair.split_once(':').map(|(username, password)| (username.into(), password.into()))
}
