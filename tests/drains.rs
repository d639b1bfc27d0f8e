use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::{Api, ResourceExt};
use machineops_crds::{MachineOperation, OperationKind, Step};
use serde_json::json;

use crate::support::{World, eventually};

/// A running pod on the Node, under a budget that allows no eviction.
async fn guarded_pod(world: &World, node: &str) {
    let spec =
        json!({"nodeName": node, "automountServiceAccountToken": false, "containers": [{"name": "a", "image": "a"}]});
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db", "labels": {"app": "db"}}, "spec": spec});
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}});
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "keep-db"}, "spec": spec});
    world.lab.apply(&format!("---\n{pod}\n---\n{budget}")).await.unwrap();
    let budgets = Api::<PodDisruptionBudget>::default_namespaced(world.lab.client());
    eventually("the budget counts its pod", async || {
        budgets.get("keep-db").await.unwrap().status.filter(|status| status.current_healthy == 1)
    })
    .await;
}

async fn is_cordoned(world: &World, node: &str) -> bool {
    world.get::<Node>(node).await.unwrap().spec.unwrap().unschedulable == Some(true)
}

#[tokio::test]
async fn a_budget_holds_the_drain_and_the_host_is_untouched_until_the_pod_has_left() {
    let (world, node) = World::allocated(&[]).await;
    guarded_pod(&world, &node).await;
    let command = "machine replace web --force --drain-timeout 1s";
    world.fails_harmlessly(&node, command, &["DrainTimeout", "default/db", "keep-db", "--force-drain"]).await;

    let changes = world.bmc().changes();
    let replace = world.spawn("machine replace web --force");
    let name = world.reaches(OperationKind::HostReplace, Step::Drain).await.name_any();
    let names_budget =
        |it: &MachineOperation| it.status.iter().flat_map(|it| &it.message).any(|it| it.contains("keep-db"));
    world.wait_for(&name, "names the budget", names_budget).await;
    assert!(is_cordoned(&world, &node).await);
    assert_eq!(world.bmc().changes(), changes);

    // The simulated kubelet removes an evicted pod only while it runs, so the pod left before the power went.
    world.kubectl("delete poddisruptionbudget keep-db").await.succeeded();
    replace.await.unwrap().succeeded();
    assert!(world.list::<Pod>().await.is_empty());
    assert!(!is_cordoned(&world, &node).await);
}

#[tokio::test]
async fn a_budget_is_overridden_only_on_request() {
    let (world, node) = World::allocated(&[]).await;
    guarded_pod(&world, &node).await;
    world.kubectl("machine replace web --force --skip-drain").await.succeeded();
    assert_eq!(world.sim().disk_writes(), 2);

    world.fails_harmlessly(&node, "machine release web --force --drain-timeout 1s", &["DrainTimeout", "keep-db"]).await;
    let patient = world.spawn("machine release web --force --drain-timeout 1h");
    world.reaches(OperationKind::HostRelease, Step::Drain).await;
    world.kubectl("machine release web --force --drain-timeout 1s --force-drain").await.succeeded();
    patient.await.unwrap().succeeded();
    assert!(!world.has_partition_table());
}
