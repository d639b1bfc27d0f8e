//! Stand-ins for the services that providers call. Their servers are simulated ones, which really join.

mod awx;
mod azure;
mod ec2;
mod example;
mod fleet;
mod gate;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use axum::Router;
use axum_server::tls_rustls::RustlsConfig;
use tokio::task::JoinSet;

pub use self::awx::Awx;
pub use self::azure::Azure;
pub use self::ec2::Ec2;
pub use self::example::PythonExample;
pub use self::fleet::Fleet;
pub use self::gate::{Answer, Gate};

/// What every service has. It stops on drop.
pub struct Front {
    pub provider: &'static str,
    pub image: &'static str,
    /// The data of a credential's Secret, and of a class's `providerConfigRef`.
    pub secret: BTreeMap<String, String>,
    pub config: BTreeMap<String, String>,
    pub gate: Arc<Gate>,
    pub fleet: Arc<Fleet>,
    tasks: JoinSet<()>,
}

#[async_trait]
pub trait Service: Send + Sync {
    fn front(&self) -> &Front;

    /// All that would be billed, by the service's own account.
    async fn resources(&self) -> Result<Vec<String>> {
        Ok(self.front().fleet.running())
    }
}

/// A port on loopback, with a certificate for it.
struct Socket {
    listener: TcpListener,
    url: String,
    certificate: String,
    tls: RustlsConfig,
}

impl Socket {
    async fn open() -> Result<Self> {
        crate::net::install_tls_provider();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let identity = rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
        let tls =
            RustlsConfig::from_der(vec![identity.cert.der().to_vec()], identity.signing_key.serialize_der()).await?;
        Ok(Self { url: format!("https://{}", listener.local_addr()?), listener, certificate: identity.cert.pem(), tls })
    }
}

fn pairs<'a>(given: impl IntoIterator<Item = (&'a str, &'a str)>) -> BTreeMap<String, String> {
    given.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn form(encoded: &[u8]) -> BTreeMap<String, String> {
    url::form_urlencoded::parse(encoded).into_owned().collect()
}

impl Front {
    fn new(provider: &'static str, image: &'static str, lab_dir: &Path) -> Self {
        let (secret, config) = Default::default();
        let fleet = Arc::new(Fleet::new(lab_dir.join(provider)));
        Self { provider, image, secret, config, gate: Arc::default(), fleet, tasks: JoinSet::new() }
    }

    fn serve(&mut self, socket: Socket, router: Router) -> Result<()> {
        self.secret.insert("ca.crt".into(), socket.certificate);
        let acceptor =
            axum_server::tls_rustls::RustlsAcceptor::new(socket.tls).acceptor(axum_server::accept::NoDelayAcceptor);
        let server = axum_server::from_tcp(socket.listener)?.acceptor(acceptor);
        self.tasks.spawn(async { drop(server.serve(router.into_make_service()).await) });
        Ok(())
    }

    /// A service goes on with its work whether it is asked about it or not.
    fn keep_working(&mut self, mut work: impl FnMut() + Send + 'static) {
        self.tasks.spawn(async move {
            loop {
                work();
                tokio::time::sleep(Duration::from_millis(25)).await;
            }
        });
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        self.fleet.unplug_all();
    }
}
