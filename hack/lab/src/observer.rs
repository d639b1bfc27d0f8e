//! Counts the servers that serve no pods. It looks at their power and their Nodes, and at nothing of the operator's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, ResourceExt};
use machineops_crds::keys;
use tokio::task::JoinSet;

use crate::hardware::Hardware;
use crate::{Lab, lock};

const POWER_POLL: Duration = Duration::from_millis(20);

/// The worst that was seen at one time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outage {
    pub servers: usize,
    pub racks: usize,
}

pub struct Observer {
    worst: Arc<Mutex<Outage>>,
    _task: JoinSet<()>,
}

struct Watched {
    uuid: String,
    rack: String,
    hardware: Arc<dyn Hardware>,
}

impl Observer {
    /// Watches the servers that serve now.
    pub async fn start(lab: &Lab) -> anyhow::Result<Self> {
        let api = Api::<Node>::all(lab.client());
        // By Node: the UUID of the server, if it serves.
        let mut nodes: BTreeMap<_, _> = api.list(&Default::default()).await?.iter().map(entry).collect();
        let all = lab.servers().iter().map(|it| Watched {
            uuid: it.hardware.nameplate().uuid.to_string(),
            rack: it.rack().to_owned(),
            hardware: it.hardware.clone(),
        });
        let servers: Vec<_> = all.filter(|it| nodes.values().flatten().any(|uuid| *uuid == it.uuid)).collect();
        let (worst, mut task) = (Arc::<Mutex<Outage>>::default(), JoinSet::new());
        let shared = worst.clone();
        task.spawn(async move {
            let mut events = std::pin::pin!(watcher(api, watcher::Config::default()).default_backoff());
            loop {
                match tokio::time::timeout(POWER_POLL, events.next()).await {
                    Ok(Some(Ok(Event::Apply(node) | Event::InitApply(node)))) => nodes.extend([entry(&node)]),
                    Ok(Some(Ok(Event::Delete(node)))) => drop(nodes.remove(&node.name_any())),
                    _ => {}
                }
                let serving: BTreeSet<_> = nodes.values().flatten().collect();
                let down: Vec<_> =
                    servers.iter().filter(|it| !it.hardware.is_on() || !serving.contains(&it.uuid)).collect();
                let racks: BTreeSet<_> = down.iter().map(|it| &it.rack).collect();
                let mut worst = lock(&shared);
                *worst = Outage { servers: worst.servers.max(down.len()), racks: worst.racks.max(racks.len()) };
            }
        });
        Ok(Self { worst, _task: task })
    }

    pub fn worst(&self) -> Outage {
        *lock(&self.worst)
    }
}

fn entry(node: &Node) -> (String, Option<String>) {
    let (spec, status) = (node.spec.clone().unwrap_or_default(), node.status.clone().unwrap_or_default());
    let serves = status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True")
        && spec.unschedulable != Some(true)
        && spec.taints.iter().flatten().all(|taint| taint.key != keys::STARTUP_TAINT);
    (node.name_any(), status.node_info.filter(|_| serves).map(|info| info.system_uuid))
}
