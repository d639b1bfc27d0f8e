//! An operator with many Hosts, whose servers have power and nothing else.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource, ResourceExt};
use machineops_crds::{Host, HostState, MachineAllocation, MachineOperation, OperationPhase};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::usage::Programs;
use super::{IDLE_PERIOD, PATIENCE};
use crate::bmc::{Bmc, BmcConfig, Profile, Quirk};
use crate::hardware::{Boot, Hardware, Nameplate};
use crate::{Lab, LabConfig, Operator, Servers};

pub const REQUESTS_AT_ONCE: usize = 8;

struct Chassis {
    number: usize,
    is_on: AtomicBool,
}

#[async_trait]
impl Hardware for Chassis {
    fn nameplate(&self) -> Nameplate {
        let (serial, [.., high, low]) = (format!("BENCH{:05}", self.number), self.number.to_be_bytes());
        Nameplate {
            manufacturer: "machineops".into(),
            model: "Simulated".into(),
            uuid: uuid::Uuid::from_u128(0x6265_6e63_6800_4000_8000 << 48 | self.number as u128),
            cpu_sockets: 2,
            cpu_threads: 64,
            memory_bytes: 256 << 30,
            mac: format!("02:00:00:00:{high:02x}:{low:02x}"),
            disks: (0..4).map(|slot| (format!("{serial}-{slot}"), 1 << 40)).collect(),
            serial,
        }
    }

    fn is_on(&self) -> bool {
        self.is_on.load(Ordering::SeqCst)
    }

    async fn power_on(&self, _: Boot) -> Result<()> {
        self.is_on.store(true, Ordering::SeqCst);
        Ok(())
    }

    async fn power_off(&self) {
        self.is_on.store(false, Ordering::SeqCst);
    }
}

/// Each has an address of its own, since one address has too few ports.
pub async fn start_bmcs(numbers: Range<usize>, power_delay: Duration) -> Result<Vec<Bmc>> {
    let start = |number: usize| {
        let address = Ipv4Addr::from_bits(Ipv4Addr::new(127, 1, 0, 1).to_bits() + number as u32).into();
        Bmc::start(
            Arc::new(Chassis { number, is_on: false.into() }),
            BmcConfig { power_delay, address, ..Default::default() },
        )
    };
    stream::iter(numbers).then(start).try_collect().await
}

pub fn requests(bmcs: &[Bmc]) -> f64 {
    bmcs.iter().map(Bmc::requests).sum::<usize>() as f64
}

pub trait Kind:
    Resource<DynamicType = ()> + Clone + std::fmt::Debug + Serialize + DeserializeOwned + Send + 'static
{
}
impl<K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + Serialize + DeserializeOwned + Send + 'static> Kind
    for K
{
}

/// Creates them, and returns once `is_done` has held for each. An error from that ends the wait.
pub async fn create_and_await<K: Kind>(
    lab: &Lab,
    objects: Vec<Value>,
    is_done: impl Fn(&K) -> Result<bool>,
) -> Result<()> {
    let (api, batch) = (Api::<K>::all(lab.client()), uuid::Uuid::new_v4().to_string());
    let (count, selector) = (objects.len(), format!("batch={batch}"));
    let create = async |mut object: Value| {
        object["metadata"]["labels"] = json!({"batch": batch, "pool": "workers"});
        (object["apiVersion"], object["kind"]) = (json!(K::api_version(&())), json!(K::kind(&())));
        api.create(&Default::default(), &serde_json::from_value(object)?).await?;
        anyhow::Ok(())
    };
    let follow = async {
        let changes =
            watcher(api.clone(), watcher::Config::default().labels(&selector)).default_backoff().applied_objects();
        let (mut changes, mut done) = (std::pin::pin!(changes), BTreeSet::new());
        while done.len() < count {
            if let Some(Ok(object)) = changes.next().await
                && is_done(&object)?
            {
                done.insert(object.name_any());
            }
        }
        Ok(())
    };
    let created = stream::iter(objects).map(create).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>();
    let both = tokio::time::timeout(PATIENCE, async { tokio::try_join!(created, follow) });
    both.await.with_context(|| format!("not every {} got there", K::kind(&())))?.map(drop)
}

/// Runs an operation of this kind on each of the Hosts, and returns the seconds that all took.
pub async fn operate(lab: &Lab, kind: &str, hosts: impl Iterator<Item = String>) -> Result<f64> {
    let operation = |host: String| json!({"metadata": {"generateName": format!("{host}-")}, "spec": {"operationKind": kind, "hostRef": host}});
    let is_complete = |operation: &MachineOperation| match operation.failure() {
        Some(failure) => bail!("{} failed: {failure}", operation.name_any()),
        None => Ok(operation.phase() == OperationPhase::Complete),
    };
    let start = Instant::now();
    create_and_await(lab, hosts.map(operation).collect(), is_complete).await?;
    Ok(start.elapsed().as_secs_f64())
}

fn name(number: usize) -> String {
    format!("host-{number:05}")
}

pub struct Fleet {
    pub operator: Programs,
    /// etcd and the API server.
    pub store: Programs,
    _running: Operator,
    pub lab: Lab,
    pub bmcs: Vec<Bmc>,
    /// Those of the BMCs that are yet to be added.
    pub quirks: &'static [Quirk],
}

impl Fleet {
    pub async fn start(binary: &Path) -> Result<Self> {
        Self::start_in(Self::lab().await?, binary).await
    }

    pub async fn lab() -> Result<Lab> {
        Lab::start(LabConfig { servers: Servers::Simulated(0), ..LabConfig::default() }).await
    }

    pub async fn start_in(lab: Lab, binary: &Path) -> Result<Self> {
        let running =
            lab.start_operator(binary, &[&format!("--host-poll-interval={}s", IDLE_PERIOD.as_secs())]).await?;
        lab.apply(&lab.manifests()).await?;
        let (operator, store) = (Programs(vec![running.process_id()]), Programs(lab.control_plane.store_ids().into()));
        Ok(Self { operator, store, _running: running, lab, bmcs: Vec::new(), quirks: &[] })
    }

    /// They are in no rack, since Ironic does not space its power-ons either.
    pub async fn grow_to(&mut self, size: usize, power_delay: Duration) -> Result<()> {
        let numbers = self.bmcs.len()..size;
        self.bmcs.extend(start_bmcs(numbers.clone(), power_delay).await?);
        self.bmcs[numbers.clone()].iter().for_each(|bmc| bmc.set_profile(Profile::with(self.quirks)));
        let host = |number: usize| {
            let redfish = json!({"url": self.bmcs[number].url(), "credentialsRef": {"name": "bmc"}});
            json!({"metadata": {"name": name(number)}, "spec": {"allowErase": true, "redfish": redfish}})
        };
        create_and_await(&self.lab, numbers.map(host).collect(), |it: &Host| Ok(it.state() == HostState::Available))
            .await?;
        self.settle().await
    }

    /// Waits until the operator has written nothing for a while.
    pub async fn settle(&self) -> Result<()> {
        let mut last = None;
        while last.replace(self.api_writes().await?) != last {
            tokio::time::sleep(Duration::from_secs(3)).await;
        }
        Ok(())
    }

    pub async fn power_on(&self, numbers: Range<usize>) -> Result<f64> {
        operate(&self.lab, "HostPowerOn", numbers.map(name)).await
    }

    pub async fn allocate(&self, count: usize, is_done: impl Fn(&MachineAllocation) -> bool) -> Result<()> {
        let allocation =
            |n| json!({"metadata": {"name": format!("claim-{n}")}, "spec": {"classRef": {"name": "workers"}}});
        create_and_await(&self.lab, (0..count).map(allocation).collect(), |it| Ok(is_done(it))).await
    }

    /// By the API server's own count, of all that the operator may write but Leases.
    pub async fn api_writes(&self) -> Result<f64> {
        let metrics = self.lab.client().request_text(axum::http::Request::get("/metrics").body(Vec::new())?).await?;
        let has_any = |line: &str, label: &str, values: &[&str]| {
            values.iter().any(|it| line.contains(&format!("{label}=\"{it}\"")))
        };
        let is_counted = |line: &&str| {
            line.starts_with("apiserver_request_total{")
                && has_any(line, "verb", &["POST", "PUT", "PATCH", "APPLY", "DELETE"])
                && (has_any(line, "group", &["machineops.dev"])
                    || has_any(line, "resource", &["events", "secrets", "nodes"]))
        };
        metrics.lines().filter(is_counted).map(value_of).sum()
    }
}

/// One of the operator's that has no labels.
pub async fn metric(lab: &Lab, name: &str) -> Result<f64> {
    let (metrics, start) = (lab.metrics().await?, format!("machineops_{name} "));
    value_of(metrics.lines().find(|line| line.starts_with(&start)).with_context(|| format!("no metric is {name}"))?)
}

/// That of a line of metrics.
fn value_of(line: &str) -> Result<f64> {
    Ok(line.rsplit(' ').next().unwrap_or_default().parse()?)
}
