//! Many hosts at once: rollouts, pools, repair, tenants, addresses, feedback and orphans.

mod addresses;
mod feedback;
mod orphans;
mod pools;
mod repair;
mod rollouts;
mod tenants;

use futures::future::join_all;
use machineops_crds::{Host, MachineClass, MachineConfiguration, MachineOperation, OperationKind};
use machineops_lab::ServedImage;
use serde_json::{Value, json};

use crate::support::World;

impl World {
    /// Allocations `n0` and so on. Returns their Nodes' names in order.
    async fn fill(&self, count: usize) -> Vec<String> {
        let mut nodes = join_all((0..count).map(async |n| self.allocate(&format!("n{n}")).await)).await;
        nodes.sort();
        nodes
    }

    async fn set_class(&self, spec: Value) {
        self.patch::<MachineClass>("workers", json!({"spec": spec})).await;
    }

    async fn publish(&self, name: &str, image: anyhow::Result<Vec<u8>>) -> ServedImage {
        let image = self.lab.add_image(name, &image.unwrap()).unwrap();
        self.patch::<MachineConfiguration>("worker", image.patch()).await;
        image
    }

    async fn host_shows_its_spec(&self, name: &str) {
        let is_seen = |it: &Host| it.status.as_ref().unwrap().observed_generation == it.metadata.generation;
        self.wait_for(name, "is seen", is_seen).await;
    }

    fn writes(&self) -> Vec<usize> {
        self.all_changes().into_iter().map(|(_, writes)| writes).collect()
    }

    async fn operations_of(&self, kind: OperationKind) -> Vec<MachineOperation> {
        self.list::<MachineOperation>().await.into_iter().filter(|it| it.spec.operation_kind == kind).collect()
    }
}
