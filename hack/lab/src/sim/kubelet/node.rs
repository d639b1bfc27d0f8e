//! One boot's dealings with its Node and its Lease.

use std::collections::BTreeMap;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, NodeCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource};
use serde_json::{Value, json};
use uuid::Uuid;

use super::settings::Settings;
use crate::hardware::Nameplate;

/// The kubelet's defaults.
const LEASE_SECONDS: u32 = 40;
const UNCHANGED_STATUS_INTERVAL: SignedDuration = SignedDuration::from_mins(5);

pub(super) struct NodeAgent<'a> {
    nodes: Api<Node>,
    leases: Api<Lease>,
    settings: &'a Settings,
    nameplate: Nameplate,
    version: String,
    boot_id: Uuid,
}

impl<'a> NodeAgent<'a> {
    pub(super) fn new(client: &Client, settings: &'a Settings, nameplate: Nameplate, version: String) -> Self {
        let nodes = Api::all(client.clone());
        let leases = Api::namespaced(client.clone(), "kube-node-lease");
        Self { nodes, leases, settings, nameplate, version, boot_id: Uuid::new_v4() }
    }

    /// Leaves the Node not Ready. Like a kubelet, it adopts a Node that exists,
    /// and then sets neither labels, taints nor provider ID.
    pub(super) async fn register(&self) -> anyhow::Result<()> {
        let name = &self.settings.node_name;
        let mut labels = BTreeMap::from([
            ("kubernetes.io/hostname", name.as_str()),
            ("kubernetes.io/os", "linux"),
            ("kubernetes.io/arch", "amd64"),
        ]);
        labels.extend(self.settings.labels.iter().map(|(key, value)| (&**key, &**value)));
        let node = serde_json::from_value(json!({
            "metadata": {"name": name, "labels": labels},
            "spec": {"providerID": self.settings.provider_id, "taints": self.settings.taints},
            "status": self.status(false, None),
        }))?;
        match self.nodes.create(&PostParams::default(), &node).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {
                self.patch_status(self.status(false, None)).await
            }
            created => Ok(created.map(drop)?),
        }
    }

    /// Fails if the Node was deleted: a kubelet registers only once in a run.
    pub(super) async fn heartbeat(&self) -> anyhow::Result<()> {
        let node = self.nodes.get(&self.settings.node_name).await?;
        self.renew_lease(&node).await?;
        let ready = ready_condition(&node);
        let last_report = ready.and_then(|ready| ready.last_heartbeat_time.as_ref());
        if last_report.is_some_and(|at| Timestamp::now() < at.0 + UNCHANGED_STATUS_INTERVAL) {
            return Ok(());
        }
        let since = ready.and_then(|ready| ready.last_transition_time.clone());
        self.patch_status(self.status(true, since)).await
    }

    async fn renew_lease(&self, node: &Node) -> anyhow::Result<()> {
        let name = &self.settings.node_name;
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": name, "ownerReferences": Vec::from_iter(node.owner_ref(&()))},
            "spec": {
                "holderIdentity": name,
                "leaseDurationSeconds": LEASE_SECONDS,
                "renewTime": MicroTime(Timestamp::now()),
            },
        });
        let params = PatchParams::apply("kubelet").force();
        self.leases.patch(name, &params, &Patch::Apply(lease)).await?;
        Ok(())
    }

    async fn patch_status(&self, status: Value) -> anyhow::Result<()> {
        let patch = Patch::Strategic(json!({"status": status}));
        self.nodes.patch_status(&self.settings.node_name, &PatchParams::default(), &patch).await?;
        Ok(())
    }

    fn status(&self, is_ready: bool, since: Option<Time>) -> Value {
        let now = Time(Timestamp::now());
        let (status, reason, message) = match is_ready {
            true => ("True", "KubeletReady", "kubelet is posting ready status"),
            false => ("False", "KubeletNotReady", "container runtime is not up yet"),
        };
        let capacity = json!({
            "cpu": self.nameplate.cpu_threads.to_string(),
            "memory": format!("{}Ki", self.nameplate.memory_bytes / 1024),
            "pods": "110",
        });
        json!({
            "capacity": capacity,
            "allocatable": capacity,
            "addresses": [{"type": "Hostname", "address": self.settings.node_name}],
            "conditions": [{
                "type": "Ready",
                "status": status,
                "reason": reason,
                "message": message,
                "lastHeartbeatTime": now,
                "lastTransitionTime": since.as_ref().unwrap_or(&now),
            }],
            "nodeInfo": {
                "architecture": "amd64",
                "operatingSystem": "linux",
                "osImage": "Simulated",
                "kubeletVersion": self.version,
                "systemUUID": self.nameplate.uuid.to_string(),
                "bootID": self.boot_id.to_string(),
            },
        })
    }
}

fn ready_condition(node: &Node) -> Option<&NodeCondition> {
    let conditions = node.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|it| it.type_ == "Ready" && it.status == "True")
}
