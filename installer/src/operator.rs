//! The installer's side of the protocol.

use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use machineops_install_protocol::{
    Caller, Event, Job, NEXT_JOB_PATH, NextJob, Order, REDEEM_PATH, REPORT_PATH, Redeem, Refusal, Report, Survey,
};
use reqwest::blocking::Client;
use serde::Serialize;

use crate::choose;
use crate::console::Console;
use crate::error::{Error, with_causes};
use crate::platform::Disk;
use crate::retry::{Failure, retry};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// Covers a switch port that is slow to forward, and DHCP after it.
const REDEEM_PATIENCE: Duration = Duration::from_secs(10 * 60);
/// Outlasts an operator that is restarted or moved. A lost outcome wastes the whole install.
const REPORT_PATIENCE: Duration = Duration::from_secs(60 * 60);

const STANDBY_INTERVAL: Duration = Duration::from_secs(2);

pub struct Operator<'a> {
    client: Client,
    url: &'a str,
    caller: Caller,
    pub console: &'a Console<'a>,
    survey: OnceLock<Survey>,
    refusal: OnceLock<String>,
    ordered: OnceLock<()>,
}

impl<'a> Operator<'a> {
    pub fn new(job: &'a Job, console: &'a Console<'a>) -> Result<Self, Error> {
        let roots = reqwest::Certificate::from_pem_bundle(job.report_ca.as_bytes());
        let client = Client::builder()
            .tls_certs_only(roots.map_err(Error::Client)?)
            .https_only(true)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(REQUEST_TIMEOUT)
            .build()
            .map_err(Error::Client)?;
        let mut boot = [0; 16];
        getrandom::fill(&mut boot).map_err(Error::Random)?;
        let caller =
            Caller { operation: job.operation.clone(), ticket: job.ticket.clone(), boot: hex::encode(boot).into() };
        let (survey, refusal, ordered) = Default::default();
        Ok(Self { client, url: &job.report_url, caller, console, survey, refusal, ordered })
    }

    pub fn redeem(&self, survey: Survey) -> Result<Order, Error> {
        self.survey.get_or_init(|| survey);
        self.order().inspect(|_| *self.ordered.get_or_init(|| ()))
    }

    pub fn has_given_order(&self) -> bool {
        self.ordered.get().is_some()
    }

    /// The same order again, with a new authorization for its image.
    pub fn order(&self) -> Result<Order, Error> {
        let machine = self.console.platform.identity().map_err(Error::Inspect)?;
        let survey = self.survey.get().cloned().unwrap_or_default();
        let redeem = Redeem { caller: self.caller.clone(), machine, survey };
        let reply = retry(self.console, REDEEM_PATIENCE, || self.post(REDEEM_PATH, &redeem))?;
        serde_json::from_slice(&reply).map_err(Error::Order)
    }

    /// Returns `Ok` once the operator has stored the event.
    pub fn report(&self, event: Event) -> Result<(), Error> {
        let report = self.with_log(event);
        retry(self.console, REPORT_PATIENCE, || self.post(REPORT_PATH, &report)).map(drop)
    }

    /// For an event that the next one replaces. A refusal shows in [`Self::consent`].
    pub fn report_once(&self, event: Event) {
        let _ = self.post(REPORT_PATH, &self.with_log(event));
    }

    /// Asks for as long as it takes, also after a refusal: the Host may be restored from a backup.
    pub fn await_job(&self, host: &str) -> Result<Job, Error> {
        let platform = self.console.platform;
        platform.log("waiting for a new job");
        let call = NextJob { host: host.into(), ticket: self.caller.ticket.clone() };
        loop {
            let reply = self.post(NEXT_JOB_PATH, &call).ok();
            let job = reply.and_then(|reply| serde_json::from_slice::<Option<Job>>(&reply).ok()?);
            // Also before a job, or one that is always refused would be asked for without a pause.
            platform.pause(STANDBY_INTERVAL).map_err(Error::Interrupted)?;
            if let Some(job) = job {
                return Ok(job);
            }
        }
    }

    fn with_log(&self, event: Event) -> Report {
        Report { caller: self.caller.clone(), event, log: self.console.so_far() }
    }

    /// Fails from the first refusal on.
    pub fn consent(&self) -> Result<(), Error> {
        self.refusal.get().map_or(Ok(()), |message| Err(Error::Refused(message.clone())))
    }

    /// Writes also fail after a refusal, and the disk is then not to blame.
    pub fn explain_write_error(&self, disk: &Disk, source: io::Error) -> Error {
        self.consent().err().unwrap_or_else(|| Error::Write { disk: choose::describe(disk), source })
    }

    fn post(&self, path: &str, body: &impl Serialize) -> Result<Vec<u8>, Failure> {
        let unreachable = |cause| Failure::Transient(Error::Unreachable { url: self.url.into(), cause });
        let failed = |error: reqwest::Error| {
            if error.is_builder() {
                return Failure::Final(Error::Client(error));
            }
            unreachable(with_causes(&error.without_url()))
        };
        let reply = self.client.post(format!("{}{path}", self.url)).json(body).send().map_err(failed)?;
        let status = reply.status();
        if status.is_client_error() {
            let message = reply.json().map_or(status.to_string(), |body: Refusal| body.message);
            let message = self.refusal.get_or_init(|| message);
            return Err(Failure::Final(Error::Refused(message.clone())));
        }
        if !status.is_success() {
            return Err(unreachable(status.to_string()));
        }
        reply.bytes().map(Vec::from).map_err(failed)
    }
}
