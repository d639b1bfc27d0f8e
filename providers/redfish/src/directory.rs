//! From the URL that a Host gives to the one queue and session of its BMC.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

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
    used_at: Option<Instant>,
    /// By the value of `spec.redfish.system`.
    pub systems: HashMap<Option<String>, Chosen>,
    /// Until the next call, which takes it.
    pub reading: Option<Box<Reading>>,
}

pub struct Directory {
    proxy: Option<Proxy>,
    idle_time: Duration,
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
    pub fn new(proxy: Option<Proxy>, idle_time: Duration) -> Arc<Self> {
        Arc::new(Self { proxy, idle_time, addresses: Mutex::default(), services: Mutex::default() })
    }

    /// Waits until no other call uses the BMC.
    pub async fn turn(
        self: &Arc<Self>,
        connection: &RedfishConnection,
        redactor: &Redactor,
    ) -> Result<(OwnedMutexGuard<Address>, OwnedMutexGuard<Endpoint>, Arc<Transport>)> {
        let origin = Origin::parse(&connection.url, &connection.trust)?;
        let address = {
            let mut addresses = lock(&self.addresses);
            if addresses.is_empty() {
                tokio::spawn(sweep(Arc::downgrade(self), self.idle_time / 4));
            }
            addresses.entry(origin.clone()).or_default().clone()
        };
        let mut address = address.lock_owned().await;
        address.used_at = Some(Instant::now());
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

    /// Returns those that were forgotten, and whether any is left.
    fn forget_idle(&self, now: SystemTime) -> (Vec<Queue<Address>>, bool) {
        let may_go = |address: &Address| {
            address.used_at.is_none_or(|at| at.elapsed() > self.idle_time)
                && address.endpoint.try_lock().is_ok_and(|mut it| it.budget.is_whole(now))
        };
        // Whoever waits for a turn holds it too.
        let is_idle = |address: &Queue<Address>| {
            Arc::strong_count(address) == 1 && address.try_lock().is_ok_and(|it| may_go(&it))
        };
        let mut addresses = lock(&self.addresses);
        let idle = addresses.extract_if(|_, address| is_idle(address)).map(|(_, address)| address).collect();
        (idle, !addresses.is_empty())
    }

    /// The sessions of those among `forgotten` that share theirs with no other address.
    fn orphaned_sessions(&self, forgotten: Vec<Queue<Address>>) -> Vec<Endpoint> {
        let endpoints = forgotten.into_iter().filter_map(Arc::into_inner).map(|it| it.into_inner().endpoint);
        let mut orphaned: Vec<_> = endpoints.filter_map(Arc::into_inner).collect();
        let mut services = lock(&self.services);
        let unused = services.extract_if(|_, service| Arc::strong_count(&service.endpoint) == 1);
        orphaned.extend(unused.filter_map(|(_, service)| Arc::into_inner(service.endpoint)));
        orphaned.into_iter().map(tokio::sync::Mutex::into_inner).collect()
    }

    pub async fn log_out(&self) {
        let addresses: Vec<_> = lock(&self.addresses).values().cloned().collect();
        log_out_of(addresses, |address| async move { address.lock().await.endpoint.lock().await.log_out().await })
            .await;
    }
}

/// Nothing says that a Host was deleted or has moved. It ends with the last address, and the next one starts it again.
async fn sweep(directory: Weak<Directory>, period: Duration) {
    loop {
        tokio::time::sleep(period).await;
        let Some(directory) = directory.upgrade() else { return };
        let (forgotten, is_any_left) = directory.forget_idle(SystemTime::now());
        log_out_of(directory.orphaned_sessions(forgotten), |mut endpoint| async move { endpoint.log_out().await })
            .await;
        if !is_any_left {
            return;
        }
    }
}

async fn log_out_of<T, F: Future>(all: Vec<T>, log_out: impl Fn(T) -> F) {
    let attempt = |each| {
        let logout = tokio::time::timeout(LOGOUT_TIMEOUT, log_out(each));
        async {
            if logout.await.is_err() {
                tracing::debug!("a BMC's session is left to expire");
            }
        }
    };
    futures::stream::iter(all).for_each_concurrent(LOGOUTS_AT_ONCE, attempt).await;
}

#[cfg(test)]
mod tests {
    use machineops_provider_sdk::{LoginRecord, RefusedLogin, Trust};

    use super::*;

    #[test]
    fn an_idle_bmc_is_remembered_for_as_long_as_its_refused_logins_count() {
        let (directory, address, at) = (Directory::new(None, Duration::ZERO), Address::default(), SystemTime::now());
        let record = LoginRecord { accepted: None, refused: vec![RefusedLogin { at, credentials: "1".into() }] };
        address.endpoint.try_lock().unwrap().budget.recall(&record, at);
        let origin = Origin::parse("https://bmc.test", &Trust::Insecure).unwrap();
        lock(&directory.addresses).insert(origin, Arc::new(address.into()));
        assert_eq!([359, 360].map(|second| directory.forget_idle(at + Duration::from_secs(second)).0.len()), [0, 1]);
    }
}
