//! `replace --to-spare`.

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::Patch;
use machineops_crds::{Host, HostState, Machine, MachineAllocation, MachineClass, OperationKind, Step, keys};
use machineops_lab::bmc::Change;
use serde_json::json;

use crate::support::World;

/// Two servers. One is the Node of `web`, and has a pod that its budget protects.
async fn with_a_spare(flags: &[&str]) -> (World, String) {
    let world = World::start(2, flags).await;
    let spec = json!({"classRef": {"name": "workers"}, "nodeTemplate": {"labels": {"team": "a"}}});
    world.create("MachineAllocation", "web", spec).await;
    let node = world.allocation_shows("web", "Ready", "NodeReady").await.status.unwrap().node_ref.unwrap().name;
    world.guarded_pod(&node).await;
    (world, node)
}

/// The old server is set aside with its disk as it was, and the other has taken its place. Returns the Host's message.
async fn has_moved(world: &World, old_node: &str) -> String {
    let (old, [node]) = (world.server_of(old_node), &world.list::<Node>().await[..]) else { panic!() };
    assert_ne!(world.server_of(&node.name_any()).name, old.name);
    assert_eq!((&*node.labels()["team"], world.list::<Machine>().await.len()), ("a", 1));
    world.ready_boot_id(&node.name_any()).await;
    assert!(world.list::<Pod>().await.is_empty() && old.has_partition_table().unwrap() && !old.hardware.is_on());
    let host = world.host_becomes(&old.name, HostState::Quarantined).await;
    assert_eq!((host.spec.claim_ref, old.simulated().unwrap().disk_writes()), (None, 1));
    host.status.unwrap().message.unwrap()
}

#[tokio::test]
async fn a_dead_server_is_powered_off_before_its_pods_and_volumes_are_freed() {
    let (mut world, node) = with_a_spare(&[]).await;
    world.kill_node(&node).await;
    let attach = async |world: &World, volumes| {
        let status = Patch::Merge(json!({"status": {"volumesAttached": volumes}}));
        world.api::<Node>().patch_status(&node, &Default::default(), &status).await.unwrap()
    };
    let version = attach(&world, json!([{"name": "kubernetes.io/csi/a^b", "devicePath": ""}])).await.resource_version();
    let mut events = world.api::<Node>().watch(&Default::default(), &version.unwrap()).await.unwrap().boxed();
    let before = world.server_of(&node).bmc.changes().len();

    let replace = world.spawn("machine replace web --to-spare --force");
    while !json!(events.try_next().await.unwrap()).to_string().contains("node.kubernetes.io/out-of-service") {}
    assert!(!world.server_of(&node).hardware.is_on(), "the taint came before the power was off");
    let release = world.reaches(OperationKind::HostRelease, Step::FreeVolumes).await;
    world.operation_says(&release.name_any(), "volumes still attached: 1").await;
    world.kill_operator().await;
    world.start_operator(&["--boot-timeout=5s"]).await;
    attach(&world, json!(null)).await;
    replace.await.unwrap().succeeded();

    assert!(has_moved(&world, &node).await.contains("was not erased"));
    let old = world.server_of(&node);
    assert_eq!(
        (&old.bmc.changes()[before..], world.list::<MachineAllocation>().await.len()),
        (&[Change::PowerOff][..], 2)
    );
    world.kubectl("machine allocate --class workers --name next").await.failed_with(&["WaitingForCapacity"]);
    old.simulated().unwrap().hold_kubelet(false);
    world.kubectl(&format!("machine host offer {} --force", old.name)).await.succeeded();
    world.allocation_shows("next", "Allocated", "Allocated").await;
}

#[tokio::test]
async fn with_the_bmc_dead_too_a_persons_word_is_recorded_in_its_place() {
    let (world, node) = with_a_spare(&["--step-timeout=3s"]).await;
    let old = world.server_of(&node);
    world.kill_node(&node).await;
    old.hardware.power_off().await;
    old.bmc.set_reachable(false);
    let changes = old.bmc.changes();

    let suggestion = format!("kubectl machine replace {node} --to-spare --assume-off");
    world.kubectl("machine replace web --force").await.failed_with(&["Unreachable", &suggestion]);
    world
        .kubectl("machine replace web --to-spare --force")
        .await
        .failed_with(&["Unreachable", "--to-spare --assume-off"]);
    assert_eq!(world.list::<Pod>().await.len(), 1);
    world.kubectl("machine replace web --to-spare --assume-off").await.failed_with(&["on your word", "--force"]);
    world.kubectl("machine replace web --to-spare --assume-off --force").await.succeeded();

    let person = world.kubectl("auth whoami -o jsonpath={.status.userInfo.username}").await.succeeded();
    assert!(has_moved(&world, &node).await.contains(&format!("off by the word of {person}")));
    assert_eq!((old.bmc.changes(), world.list::<MachineAllocation>().await.len()), (changes, 2));
}

#[tokio::test]
async fn a_word_that_the_bmc_or_the_node_contradicts_frees_nothing() {
    let (world, node) = with_a_spare(&["--step-timeout=2s"]).await;
    let command = "machine release web --quarantine --assume-off --force";
    world.kubectl(command).await.failed_with(&["HostStillOn", "says that it is on"]);
    world.server_of(&node).bmc.set_reachable(false);
    world.kubectl(command).await.failed_with(&["HostStillOn", "not yet lost touch"]);
    world.server_of(&node).bmc.set_reachable(true);
    // A server that lives is drained like any other.
    world.kubectl("machine release web --quarantine --force --drain-timeout 1s").await.failed_with(&["keep-db"]);
    assert!(world.list::<Pod>().await.len() == 1 && world.server_of(&node).hardware.is_on());
    assert!(!json!(world.get::<Node>(&node).await).to_string().contains("out-of-service"));
}

#[tokio::test]
async fn with_no_spare_that_fits_the_old_node_is_left_alone_until_a_person_says_otherwise() {
    let world = World::start(2, &[]).await;
    world.kubectl("label host r1-01 rack=a").await.succeeded();
    let in_rack = json!([{"key": "rack", "operator": "Exists"}]);
    world.create("MachineAllocation", "web", json!({"classRef": {"name": "workers"}, "requirements": in_rack})).await;
    let node = world.allocation_shows("web", "Ready", "NodeReady").await.status.unwrap().node_ref.unwrap().name;
    let set_quarantine = async |why: Option<&str>, free| {
        world.patch::<Host>("r1-02", json!({"metadata": {"annotations": {keys::QUARANTINE: why}}})).await;
        let wait = format!("wait machineclass/workers --for jsonpath={{.status.freeHosts}}={free}");
        world.kubectl(&wait).await.succeeded();
    };
    set_quarantine(Some("broken"), 0).await;
    world.fails_harmlessly(&node, "machine replace web --to-spare --force", &["no free Host", "--quarantine"]).await;
    world.allocation_shows("web", "Ready", "NodeReady").await;

    set_quarantine(None, 1).await;
    for (configuration, reason) in [("absent", "ConfigurationNotFound"), ("worker", "Resolved")] {
        world.patch::<MachineClass>("workers", json!({"spec": {"configurationRef": {"name": configuration}}})).await;
        world.class_shows("workers", "Ready", reason).await;
        if configuration == "absent" {
            world.fails_harmlessly(&node, "machine replace web --to-spare --force", &["is not Ready"]).await;
        }
    }
    let replace = world.spawn("machine replace web --to-spare --force");
    world.allocation_shows("web", "Released", "AwaitingSpare").await;
    assert!(world.is_on());
    world.kubectl("machine release web --quarantine --force").await.succeeded();
    replace.await.unwrap().failed_with(&["WaitingForCapacity", "rack Exists"]);
    assert!(!world.is_on() && world.has_partition_table());
}
