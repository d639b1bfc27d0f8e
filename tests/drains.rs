use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::{Patch, WatchEvent, WatchParams};
use machineops_crds::{OperationKind, Step};
use serde_json::json;

use crate::support::{World, eventually};

async fn is_cordoned(world: &World, node: &str) -> bool {
    world.get::<Node>(node).await.unwrap().spec.unwrap().unschedulable == Some(true)
}

#[tokio::test]
async fn b22_a_budget_holds_the_drain_and_the_host_is_untouched_until_the_pod_has_left() {
    let (world, node) = World::allocated(&[]).await;
    world.guarded_pod(&node).await;
    let command = "machine replace web --force --drain-timeout 1s";
    world.fails_harmlessly(&node, command, &["DrainTimeout", "default/db", "keep-db", "--force-drain"]).await;

    let changes = world.bmc().changes();
    let replace = world.spawn("machine replace web --force");
    let name = world.reaches(OperationKind::HostReplace, Step::Drain).await.name_any();
    world.operation_says(&name, "keep-db").await;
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
    world.guarded_pod(&node).await;
    world.kubectl("machine replace web --force --skip-drain").await.succeeded();
    assert_eq!(world.sim().disk_writes(), 2);

    world.fails_harmlessly(&node, "machine release web --force --drain-timeout 1s", &["DrainTimeout", "keep-db"]).await;
    let patient = world.spawn("machine release web --force --drain-timeout 1h");
    world.reaches(OperationKind::HostRelease, Step::Drain).await;
    world.kubectl("machine release web --force --drain-timeout 1s --force-drain").await.succeeded();
    patient.await.unwrap().succeeded();
    assert!(!world.has_partition_table());
}

#[tokio::test]
async fn b23_the_drain_of_a_dead_node_ends_and_forces_only_after_the_power_is_off() {
    let mut world = World::with_power_delay(Default::default(), Duration::from_secs(2)).await;
    world.start_operator(&[]).await;
    world.quick_start().await;
    let node = world.allocate("web").await;
    world.guarded_pod(&node).await;
    world.run_pod(&node, "stuck", |_| {}).await;
    world.kill_node(&node).await;
    let unhealthy = Patch::Strategic(json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}));
    world.pods().patch_status("db", &Default::default(), &unhealthy).await.unwrap();
    world.budget_counts(0).await;
    world.pods().delete("stuck", &Default::default()).await.unwrap();

    let command = "machine replace web --force --drain-timeout 1s";
    world.fails_harmlessly(&node, command, &["DrainTimeout", "keep-db", "does not answer", "--to-spare"]).await;
    assert_eq!(world.list::<Pod>().await.len(), 2);

    let replace = world.spawn(&format!("{command} --force-drain"));
    world.reaches(OperationKind::HostReplace, Step::PowerOff).await;
    world.sim().hold_installer(true);
    eventually("the pods are deleted", async || {
        let (pods, is_on) = (world.list::<Pod>().await.len(), world.is_on());
        let has_been_off = !is_on || world.sim().installer_boots() == 2;
        assert!(pods == 2 || has_been_off, "a pod was forced while its server ran");
        (pods == 0).then_some(())
    })
    .await;
    world.sim().hold_installer(false);
    world.reaches(OperationKind::HostReplace, Step::JoinNode).await;
    world.sim().hold_kubelet(false);
    assert!(replace.await.unwrap().succeeded().contains("Free its volumes"));
}

#[tokio::test]
async fn b24_a_pod_gets_its_grace_period_and_those_that_would_come_back_are_left_alone() {
    const HOOK: Duration = Duration::from_secs(4);
    let (world, faults) = World::with_faults(1, &[]).await;
    let node = world.allocate("web").await;
    world
        .run_pod(&node, "slow", |pod| {
            pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
            pod["spec"]["terminationGracePeriodSeconds"] = json!(90);
            pod["spec"]["containers"][0]["lifecycle"] = json!({"preStop": {"sleep": {"seconds": HOOK.as_secs()}}});
        })
        .await;
    let template =
        json!({"metadata": {"labels": {"app": "daemon"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let spec = json!({"selector": {"matchLabels": {"app": "daemon"}}, "template": template});
    world
        .apply(json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "daemon"}, "spec": spec}))
        .await;
    let uid = world.kubectl("get daemonset daemon -o jsonpath={.metadata.uid}").await.succeeded();
    let owner =
        json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "daemon", "uid": uid, "controller": true}]);
    world.run_pod(&node, "daemon", |pod| pod["metadata"]["ownerReferences"] = owner).await;
    world
        .run_pod(&node, "mirror", |pod| pod["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "x"}))
        .await;

    let version = world.pods().get("slow").await.unwrap().resource_version().unwrap();
    let mut events =
        world.pods().watch(&WatchParams::default().fields("metadata.name=slow"), &version).await.unwrap().boxed();
    faults.begin(None);
    let asked = Instant::now();
    let replace = world.spawn("machine replace web --force");
    let mut grace_periods = Vec::new();
    while let Some(WatchEvent::Modified(pod)) = events.try_next().await.unwrap() {
        grace_periods.extend(pod.metadata.deletion_grace_period_seconds);
    }
    // The simulated kubelet removes a pod only while it runs, and only after its hook.
    assert!(grace_periods.first() == Some(&90) && asked.elapsed() >= HOOK, "{grace_periods:?}");
    replace.await.unwrap().succeeded();
    let mut to_pods = faults.trace().api_writes;
    to_pods.retain(|request| request.contains("/pods/"));
    assert_eq!(to_pods, ["POST /api/v1/namespaces/default/pods/slow/eviction"]);
}
