//! A Redfish BMC in front of any [`Hardware`].
//!
//! It is well behaved but strict: what the specification lets a BMC refuse, it refuses, so that a client
//! that guesses ids or sends sloppy requests fails here and not in a data centre.

mod boot;
mod fault;
mod media;
mod parameters;
mod power;
mod resources;
mod routes;
mod sessions;
mod wire;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Context;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use tokio::task::JoinHandle;

use crate::faults::Faults;
use crate::hardware::Hardware;
use crate::lock;

#[derive(Clone)]
pub struct BmcConfig {
    pub username: String,
    pub password: String,
    /// How long the host stays `PoweringOn` or `PoweringOff`. With zero, the change precedes the reply.
    pub power_delay: Duration,
}

impl Default for BmcConfig {
    fn default() -> Self {
        Self { username: "admin".into(), password: "lab-password".into(), power_delay: Duration::ZERO }
    }
}

/// A request that changed the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    PowerOn,
    PowerOff,
    Restart,
    InsertMedia,
    EjectMedia,
    BootOverride,
}

/// Serves HTTPS on loopback until it is dropped.
pub struct Bmc {
    address: SocketAddr,
    service: Arc<Service>,
    tls: RustlsConfig,
    fingerprint: Mutex<String>,
    server: JoinHandle<std::io::Result<()>>,
}

struct Service {
    config: BmcConfig,
    cable: wire::Cable,
    image_client: reqwest::Client,
    state: Mutex<State>,
}

struct State {
    host: Host,
    sessions: sessions::Sessions,
    changes: Vec<Change>,
    requests: usize,
    reply_to_lose: Option<Change>,
    faults: Arc<Faults>,
}

/// All that goes when one server is swapped for another.
struct Host {
    hardware: Arc<dyn Hardware>,
    /// `PoweringOn` or `PoweringOff`, while that lasts.
    transition: Option<&'static str>,
    boot: boot::Override,
    cd: Option<String>,
    floppy: Option<String>,
}

impl Host {
    fn new(hardware: Arc<dyn Hardware>) -> Self {
        Self { hardware, transition: None, boot: boot::Override::NONE, cd: None, floppy: None }
    }
}

impl Service {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn record(&self, state: &mut State, change: Change) {
        state.changes.push(change);
        if state.reply_to_lose.take_if(|lost| *lost == change).is_some() {
            self.cable.drop_connections();
        }
    }
}

impl Bmc {
    pub async fn start(hardware: Arc<dyn Hardware>, config: BmcConfig) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("binding a port for a BMC")?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let (tls, fingerprint) = wire::self_signed()?;
        let tls = RustlsConfig::from_config(tls);
        let service = Arc::new(Service {
            config,
            cable: wire::Cable::default(),
            image_client: media::image_client()?,
            state: Mutex::new(State {
                host: Host::new(hardware),
                sessions: sessions::Sessions::default(),
                changes: Vec::new(),
                requests: 0,
                reply_to_lose: None,
                faults: Arc::default(),
            }),
        });
        let app = axum::Router::new().fallback(routes::serve).with_state(service.clone());
        let server = axum_server::from_tcp(listener)?
            .acceptor(RustlsAcceptor::new(tls.clone()).acceptor(service.cable.clone()))
            .serve(app.into_make_service());
        let fingerprint = Mutex::new(fingerprint);
        Ok(Self { address, service, tls, fingerprint, server: tokio::spawn(server) })
    }

    pub(crate) fn inject_faults(&self, faults: Arc<Faults>) {
        self.service.state().faults = faults;
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// `sha256:<hex>` of the present certificate.
    pub fn fingerprint(&self) -> String {
        lock(&self.fingerprint).clone()
    }

    /// Every accepted request that changed the host, in order.
    pub fn changes(&self) -> Vec<Change> {
        self.service.state().changes.clone()
    }

    /// How many requests of any kind have arrived.
    pub fn requests(&self) -> usize {
        self.service.state().requests
    }

    pub fn open_sessions(&self) -> usize {
        self.service.state().sessions.open().len()
    }

    /// Refused passwords since the start, whether sent to log in or with Basic authentication.
    pub fn failed_logins(&self) -> usize {
        self.service.state().sessions.failed_logins
    }

    /// The URL of the image in the virtual CD drive.
    pub fn media(&self) -> Option<String> {
        self.service.state().host.cd.clone()
    }

    /// While unreachable, open connections are cut and new ones are dropped. The port stays reserved.
    pub fn set_reachable(&self, reachable: bool) {
        self.service.cable.set_plugged_in(reachable);
    }

    /// Shows a new self-signed certificate from now on, and cuts the connections made with the old one.
    pub fn rotate_certificate(&self) {
        match wire::self_signed() {
            Ok((tls, fingerprint)) => {
                self.tls.reload_from_config(tls);
                *lock(&self.fingerprint) = fingerprint;
                self.service.cable.drop_connections();
            }
            Err(error) => tracing::error!("the BMC keeps its old certificate: {error:#}"),
        }
    }

    /// Another server now answers here. The certificate, password and paths stay, so only its identity tells.
    pub fn swap_hardware(&self, hardware: Arc<dyn Hardware>) {
        self.service.state().host = Host::new(hardware);
        self.expire_sessions();
    }

    /// As a person or another program would, under the same account.
    pub fn open_foreign_session(&self) -> anyhow::Result<()> {
        let config = &self.service.config;
        let opened = self.service.state().sessions.log_in(config, &config.username, &config.password, None);
        opened.map(drop).ok().context("the BMC refused the login")
    }

    pub fn expire_sessions(&self) {
        self.service.state().sessions.close_all();
    }

    /// The next such change takes effect, but its connection is cut before the reply.
    pub fn lose_reply_to(&self, change: Change) {
        self.service.state().reply_to_lose = Some(change);
    }
}

impl Drop for Bmc {
    fn drop(&mut self) {
        self.server.abort();
        self.service.cable.set_plugged_in(false);
    }
}
