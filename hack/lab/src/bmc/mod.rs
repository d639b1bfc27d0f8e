//! A Redfish BMC in front of any [`Hardware`].
//!
//! By default it is well behaved but strict: what the specification lets a BMC refuse, it refuses, so that a client
//! that guesses ids or sends sloppy requests fails here and not in a data centre. A [`Profile`] adds [`Quirk`]s.

mod boot;
mod certificate;
mod dialect;
mod etag;
mod events;
mod fault;
mod front;
mod image;
mod inventory;
mod media;
mod parameters;
mod power;
mod profile;
mod quirk;
mod recording;
mod resources;
mod routes;
mod sessions;
mod state;
mod tasks;
mod wire;

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use tokio::sync::watch;
use tokio::task::JoinHandle;

pub use self::profile::{Profile, Shape};
pub use self::quirk::Quirk;
pub use self::recording::Recording;
use self::state::{Host, State, Switches};
use crate::faults::Faults;
use crate::hardware::Hardware;
use crate::lock;

#[derive(Clone)]
pub struct BmcConfig {
    pub username: String,
    pub password: String,
    /// How long the host stays `PoweringOn` or `PoweringOff`. With zero, the change precedes the reply.
    pub power_delay: Duration,
    /// A loopback address.
    pub address: IpAddr,
}

impl Default for BmcConfig {
    fn default() -> Self {
        let (username, password) = ("admin".into(), "lab-password".into());
        Self { username, password, power_delay: Duration::ZERO, address: Ipv4Addr::LOCALHOST.into() }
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
    is_stalled: watch::Sender<bool>,
    /// Held, so that a redirect there never points at a stranger.
    other_port: OnceLock<std::io::Result<TcpListener>>,
    state: Mutex<State>,
}

impl Service {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn record(&self, state: &mut State, change: Change) {
        let is_lost = state.reply_to_lose.take_if(|lost| *lost == change).is_some()
            || (!state.changes.contains(&change) && state.switches.meets(Quirk::LosesWriteReplies));
        state.changes.push(change);
        if is_lost {
            self.cable.drop_connections();
        }
    }
}

impl Bmc {
    pub async fn start(hardware: Arc<dyn Hardware>, config: BmcConfig) -> anyhow::Result<Self> {
        ensure!(config.address.is_loopback(), "a simulated BMC listens only on loopback");
        let listener = TcpListener::bind((config.address, 0)).context("binding a port for a BMC")?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let mut state = State { uuid: uuid::Uuid::new_v4(), ..State::default() };
        state.hosts.push(Host::new(hardware, 0, &state.switches));
        let (tls, fingerprint) = certificate::self_signed(&state.switches)?;
        let tls = RustlsConfig::from_config(tls);
        let service = Arc::new(Service {
            config,
            cable: wire::Cable::default(),
            image_client: image::client()?,
            is_stalled: watch::Sender::new(false),
            other_port: OnceLock::new(),
            state: Mutex::new(state),
        });
        let app = axum::Router::new().fallback(front::serve).with_state(service.clone());
        let server = axum_server::from_tcp(listener)?
            .acceptor(RustlsAcceptor::new(tls.clone()).acceptor(service.cable.clone()))
            .serve(app.into_make_service_with_connect_info::<SocketAddr>());
        let fingerprint = Mutex::new(fingerprint);
        Ok(Self { address, service, tls, fingerprint, server: tokio::spawn(server) })
    }

    /// Like new firmware: sessions, media and the override are lost. The certificate stays, unless a quirk concerns TLS.
    pub fn set_profile(&self, profile: Profile) {
        let concerns_tls = |switches: &Switches| switches.has_any(certificate::QUIRKS);
        let did_concern_tls = concerns_tls(&self.service.state().switches);
        {
            let State { switches, hosts, sessions, .. } = &mut *self.service.state();
            *switches = Switches { profile, ..Switches::default() };
            *hosts = hosts.drain(..).enumerate().map(|(index, old)| Host::new(old.hardware, index, switches)).collect();
            sessions.close_all();
        }
        if did_concern_tls || concerns_tls(&self.service.state().switches) {
            self.rotate_certificate();
        }
    }

    /// One more System behind this service, as in an enclosure of blades.
    pub fn add_host(&self, hardware: Arc<dyn Hardware>) {
        let State { switches, hosts, .. } = &mut *self.service.state();
        hosts.push(Host::new(hardware, hosts.len(), switches));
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

    /// Every accepted request that changed a host, in order.
    pub fn changes(&self) -> Vec<Change> {
        self.service.state().changes.clone()
    }

    /// What a client did that a real BMC would have let pass, and that would have done harm.
    pub fn complaints(&self) -> Vec<String> {
        self.service.state().complaints.clone()
    }

    /// Whether this quirk has made a difference to a reply or a boot.
    pub fn has_met(&self, quirk: Quirk) -> bool {
        self.service.state().switches.met.borrow().contains(&quirk)
    }

    /// How many requests of any kind have arrived.
    pub fn requests(&self) -> usize {
        self.service.state().requests
    }

    pub fn most_requests_at_once(&self) -> usize {
        self.service.state().most_in_flight
    }

    pub fn open_sessions(&self) -> usize {
        self.service.state().sessions.open().len()
    }

    pub fn open_streams(&self) -> usize {
        self.service.state().streams
    }

    /// Refused passwords since the start, whether sent to log in or with Basic authentication.
    pub fn failed_logins(&self) -> usize {
        self.service.state().sessions.failed_logins
    }

    /// The URL of the image in the first host's virtual CD drive.
    pub fn media(&self) -> Option<String> {
        self.service.state().hosts[0].cd()
    }

    /// Whether the first host still has an image in any slot, an override, or an address for HTTP boot.
    pub fn has_leftovers(&self) -> bool {
        let host = &self.service.state().hosts[0];
        host.slots.iter().any(|slot| slot.image.is_some()) || host.boot.is_set()
    }

    /// While unreachable, open connections are cut and new ones are dropped. The port stays reserved.
    pub fn set_reachable(&self, reachable: bool) {
        self.service.cable.set_plugged_in(reachable);
    }

    /// While stalled, it takes requests and answers none.
    pub fn set_stalled(&self, stalled: bool) {
        self.service.is_stalled.send_replace(stalled);
    }

    /// Shows a new self-signed certificate from now on, and cuts the connections made with the old one.
    pub fn rotate_certificate(&self) {
        let made = certificate::self_signed(&self.service.state().switches);
        match made {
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
        let State { switches, hosts, sessions, .. } = &mut *self.service.state();
        hosts[0] = Host::new(hardware, 0, switches);
        sessions.close_all();
    }

    /// The first System's: `OK`, `Warning` or `Critical`.
    pub fn set_health(&self, health: &'static str) {
        self.service.state().hosts[0].health = health;
    }

    /// As a person or another program would, under the same account.
    pub fn open_foreign_session(&self) -> anyhow::Result<()> {
        let (config, State { switches, sessions, .. }) = (&self.service.config, &mut *self.service.state());
        let opened = sessions.log_in(config, switches, (&config.username, &config.password), None);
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
