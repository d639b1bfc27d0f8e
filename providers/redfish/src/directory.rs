//! From the URL that a Host gives to the one queue and session of its BMC.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use machineops_provider_sdk::RedfishConnection;
use reqwest::Proxy;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use crate::discovery::{Chosen, Reading};
use crate::endpoint::{self, Endpoint};
use crate::model::ServiceRoot;
use crate::origin::Origin;
use crate::redact::Redactor;
use crate::transport::Transport;
use crate::{Result, lock};

/// For so long, a DNS name is taken to stand for the same BMC.
const NAME_MEMORY: Duration = Duration::from_secs(10 * 60);
const LOGOUT_TIMEOUT: Duration = Duration::from_secs(5);
const LOGOUTS_AT_ONCE: usize = 256;

type Queue<T> = Arc<tokio::sync::Mutex<T>>;

/// One scheme, host and port. Requests always go to the Host's own, even where several lead to one BMC.
#[derive(Default)]
pub struct Address {
    transport: Option<Arc<Transport>>,
    endpoint: Queue<Endpoint>,
    identified_at: Option<Instant>,
    /// By the value of `spec.redfish.system`.
    pub systems: HashMap<Option<String>, Chosen>,
    /// Until the next call, which takes it.
    pub reading: Option<Box<Reading>>,
}

pub struct Directory {
    proxy: Option<Proxy>,
    addresses: Mutex<HashMap<Origin, Queue<Address>>>,
    /// By peer and UUID.
    services: Mutex<HashMap<(SocketAddr, String), Service>>,
}

#[derive(Default)]
struct Service {
    endpoint: Queue<Endpoint>,
    /// Only one: many BMCs may be behind one reverse proxy, and a firmware image may give them all one UUID.
    name: Option<Origin>,
}

impl Directory {
    pub fn new(proxy: Option<Proxy>) -> Self {
        Self { proxy, addresses: Mutex::default(), services: Mutex::default() }
    }

    /// Waits until no other call uses the BMC.
    pub async fn turn(
        &self,
        connection: &RedfishConnection,
        redactor: &Redactor,
    ) -> Result<(OwnedMutexGuard<Address>, OwnedMutexGuard<Endpoint>, Arc<Transport>)> {
        let origin = Origin::parse(&connection.url, &connection.trust)?;
        let address = lock(&self.addresses).entry(origin.clone()).or_default().clone();
        let mut address = address.lock_owned().await;
        let transport = match address.transport.clone().filter(|transport| transport.trust == connection.trust) {
            Some(transport) => transport,
            None => Arc::new(Transport::new(origin, &connection.trust, self.proxy.as_ref())?),
        };
        address.transport = Some(transport.clone());
        let is_fresh = |at: Instant| !transport.origin.has_dns_name() || at.elapsed() < NAME_MEMORY;
        if !address.identified_at.is_some_and(is_fresh) && !transport.has_proxy() {
            self.identify(&mut address, &transport, redactor).await?;
        }
        let endpoint = address.endpoint.clone().lock_owned().await;
        Ok((address, endpoint, transport))
    }

    /// Finds out whether another name or address already leads to this BMC.
    async fn identify(&self, address: &mut Address, transport: &Transport, redactor: &Redactor) -> Result<()> {
        let _turn = address.endpoint.clone().lock_owned().await;
        let reply = endpoint::service_root(transport, redactor).await?;
        let uuid = reply.resource::<ServiceRoot>().and_then(|root| root.uuid.owned());
        if let Some(key) = reply.peer.zip(uuid) {
            let (mut services, origin) = (lock(&self.services), &transport.origin);
            let service = services.entry(key).or_default();
            if !origin.has_dns_name() || service.name.get_or_insert_with(|| origin.clone()) == origin {
                address.endpoint = service.endpoint.clone();
            }
        }
        address.identified_at = Some(Instant::now());
        Ok(())
    }

    pub async fn log_out(&self) {
        let addresses: Vec<_> = lock(&self.addresses).values().cloned().collect();
        futures::stream::iter(addresses)
            .for_each_concurrent(LOGOUTS_AT_ONCE, |address| async move {
                let log_out = async { address.lock().await.endpoint.lock().await.log_out().await };
                if tokio::time::timeout(LOGOUT_TIMEOUT, log_out).await.is_err() {
                    tracing::debug!("a BMC's session is left to expire");
                }
            })
            .await;
    }
}
