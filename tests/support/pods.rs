use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use kube::api::Patch;
use serde_json::{Value, json};

use super::{World, eventually};

impl World {
    pub fn pods(&self) -> Api<Pod> {
        Api::default_namespaced(self.lab.client())
    }

    pub async fn run_pod(&self, node: &str, name: &str, edit: impl FnOnce(&mut Value)) {
        let spec = json!({"nodeName": node, "automountServiceAccountToken": false, "containers": [{"name": "a", "image": "a"}]});
        let mut pod = json!({"metadata": {"name": name, "labels": {"app": name}}, "spec": spec});
        edit(&mut pod);
        self.pods().create(&Default::default(), &serde_json::from_value(pod).unwrap()).await.unwrap();
        let is_running = async || self.pods().get(name).await.unwrap().status?.phase.filter(|phase| phase == "Running");
        eventually("the pod runs", is_running).await;
    }

    /// A running pod `db` on the Node, under a budget `keep-db` that allows no eviction.
    pub async fn guarded_pod(&self, node: &str) {
        self.run_pod(node, "db", |_| {}).await;
        let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}});
        self.apply(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "keep-db"}, "spec": spec}))
            .await;
        self.budget_counts(1).await;
    }

    pub async fn budget_counts(&self, healthy: i32) {
        let budgets = Api::<PodDisruptionBudget>::default_namespaced(self.lab.client());
        let counted = async || budgets.get("keep-db").await.unwrap().status.filter(|it| it.current_healthy == healthy);
        eventually("the budget counts its pod", counted).await;
    }

    /// Hangs the server: it is on, but its kubelet is not. Marks the Node as the control plane would a minute later.
    pub async fn kill_node(&self, node: &str) {
        let server = self.server_of(node);
        server.simulated().unwrap().hold_kubelet(true);
        server.hardware.power_off().await;
        server.hardware.power_on(Default::default()).await.unwrap();
        let unknown =
            json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}]}});
        self.api::<Node>().patch_status(node, &Default::default(), &Patch::Strategic(unknown)).await.unwrap();
    }
}
