use k8s_openapi::api::core::v1::Node;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use machineops_crds::{
    MachineClass, MachineConfiguration, MachineOperation, OperationKind, OperationPhase, Step, keys,
};
use machineops_lab::{Observer, Outage, image_without_loader, sample_image};
use serde_json::json;

use crate::support::World;

const REPLACE: &str = "machine replace -l machineops.dev/machine-class=workers --operation-name all";

#[tokio::test]
async fn a_rollout_goes_rack_by_rack_across_a_kill_and_leaves_alone_what_it_must() {
    let mut world = World::start(5, &[]).await;
    let nodes = world.fill(5).await;
    world.kubectl("label host r1-03 r1-04 machineops.dev/rack=r2 --overwrite").await.succeeded();
    world.kubectl(r#"patch host r1-05 --type=merge -p {"spec":{"management":"Manual"}}"#).await.succeeded();
    world.kubectl(&format!("annotate node {} machineops.dev/do-not-disrupt=yes", nodes[3])).await.succeeded();
    let (image, observer) = (world.publish("new", sample_image()).await, Observer::start(&world.lab).await.unwrap());

    let replace = format!("{REPLACE} --max-unavailable 75% --topology-key machineops.dev/rack");
    let shown = world.kubectl(&format!("{replace} --dry-run")).await.succeeded();
    for words in
        [&format!("r2: {}, {}", nodes[2], nodes[3]), "its Host is Manual", "4 in 2 waves", "Nothing was changed"]
    {
        assert!(shown.contains(words), "{shown}");
    }
    world.kubectl(&replace).await.failed_with(&["these 4 Machines", "--force"]);
    world.sim().hold_installer(true);
    let following = world.spawn(&format!("{replace} --force"));
    world.operation_says("all", "1 of 4 complete").await;
    world.kubectl("machine pause all").await.succeeded();
    // This must not reach the hosts that are still to come.
    world.publish("later", image_without_loader()).await;
    world.kill_operator().await;
    world.start_operator(&[]).await;
    world.sim().hold_installer(false);
    world.operation_says("all", "2 of 4 complete, 0 failed: the rollout is paused").await;
    assert_eq!(world.writes(), [2, 2, 1, 1, 1]);

    world.kubectl("machine resume all").await.succeeded();
    world.operation_says("all", &format!("3 of 4 complete, 0 failed: {} has the annotation", nodes[3])).await;
    world.kubectl(&format!("annotate node {} machineops.dev/do-not-disrupt-", nodes[3])).await.succeeded();
    let said = following.await.unwrap().succeeded();
    assert!(said.contains(" left") && said.contains("4 of 4 complete"), "{said}");
    assert_eq!((world.writes(), observer.worst()), (vec![2, 2, 2, 2, 1], Outage { servers: 2, racks: 1 }));
    assert!(world.lab.servers()[..4].iter().all(|server| server.has_image(&image).unwrap()));
}

#[tokio::test]
async fn a_bad_image_stops_at_the_canary_and_undo_restores_that_host() {
    let world = World::start(3, &[]).await;
    let nodes = world.fill(3).await;
    let observer = Observer::start(&world.lab).await.unwrap();
    world.publish("bad", image_without_loader()).await;
    let following = world.spawn(&format!("{REPLACE} --max-unavailable 3 --max-failures 2 --canary 1 --force"));
    // In place of the half hour that it would wait for its Node.
    let canary = world.reaches(OperationKind::HostReplace, Step::JoinNode).await.metadata.name.unwrap();
    world.patch::<MachineOperation>(&canary, json!({"spec": {"timeout": "1s"}})).await;
    following.await.unwrap().failed_with(&["CanaryFailed", "0 of 3 complete, 1 failed"]);
    assert_eq!((world.writes(), world.operations_of(OperationKind::HostReplace).await.len()), (vec![2, 1, 1], 2));
    assert!(world.kubectl("machine describe all").await.succeeded().contains("kubectl machine undo all"));

    world.kubectl("machine undo all").await.failed_with(&["--force"]);
    // Another class follows the same configuration, and has no part in this.
    world.create("MachineClass", "other", json!(world.get::<MachineClass>("workers").await.unwrap().spec)).await;
    let before = world.get::<MachineConfiguration>("worker").await.unwrap().spec;
    assert!(world.kubectl("machine undo all --force").await.succeeded().contains("pinned"));
    assert_eq!(world.get::<MachineConfiguration>("worker").await.unwrap().spec, before);
    world.ready_boot_id(&nodes[0]).await;
    world.machine_shows(&nodes[0], "Synced", "UpToDate").await;
    assert_eq!((world.writes(), observer.worst().servers), (vec![3, 1, 1], 1));
    assert!(world.lab.servers()[0].has_image(world.lab.image()).unwrap());
    world.kubectl("machine undo all --force").await.failed_with(&["nothing left to undo"]);
}

#[tokio::test]
async fn rollouts_share_a_budget_with_nodes_that_are_down_and_wait_for_their_window() {
    let world = World::start(3, &[]).await;
    let nodes = world.fill(3).await;
    world.set_class(json!({"disruption": {"maxUnavailable": 1}})).await;
    world.kill_node(&nodes[2]).await;
    let roll = async |name: &str, node: &str, rollout| {
        world.kubectl(&format!("label machine {node} {name}=yes")).await.succeeded();
        let spec = json!({"operationKind": "HostReplace", "machineSelector": {"matchLabels": {name: "yes"}}, "rollout": rollout});
        world.create("MachineOperation", name, spec).await;
    };
    let hour = |n| (Timestamp::now() + SignedDuration::from_hours(n)).strftime("%H:%M").to_string();
    roll("night", &nodes[0], json!({"maintenanceWindow": {"start": hour(2), "end": hour(3), "timeZone": "UTC"}})).await;
    roll("lost", &nodes[0], json!({"maintenanceWindow": {"start": "1:00", "end": "2:00", "timeZone": "Mars"}})).await;
    roll("first", &nodes[0], json!({"maxUnavailable": 5})).await;
    roll("second", &nodes[1], json!({})).await;
    assert_eq!(world.failure_of("lost").await, "InvalidSpec");
    world.operation_says("night", "waits for its maintenance window").await;
    for name in ["first", "second"] {
        world.operation_says(name, &format!("it allows 1 to be unavailable, and these are: {}", nodes[2])).await;
    }
    // A person is not held up by what waits.
    world.kubectl(&format!("machine power-on {}", nodes[0])).await.succeeded();
    assert_eq!(world.writes(), [1, 1, 1]);

    let observer = Observer::start(&world.lab).await.unwrap();
    world.server_of(&nodes[2]).simulated().unwrap().hold_kubelet(false);
    for name in ["first", "second"] {
        assert_eq!(world.finished(name).await.phase(), OperationPhase::Complete);
    }
    assert!(world.kubectl("machine cancel night").await.succeeded().contains("Cancelled"));
    assert_eq!((world.writes(), observer.worst().servers), (vec![2, 2, 1], 1));
}

#[tokio::test]
async fn the_power_ons_of_a_rack_are_spaced() {
    let world = World::start(3, &["--rack-power-on-interval=1h"]).await;
    world.kubectl("label host r1-03 machineops.dev/rack=r2 --overwrite").await.succeeded();
    world.kubectl("machine power-on r1-01").await.succeeded();
    world.kubectl("machine power-on r1-02 --wait=false --operation-name second").await.succeeded();
    world.reaches(OperationKind::HostPowerOn, Step::PowerOn).await;
    world.kubectl("machine power-on r1-03").await.succeeded();
    world.kubectl("machine cancel second").await.succeeded();
    assert_eq!(world.lab.servers().iter().map(|it| it.hardware.is_on()).collect::<Vec<_>>(), [true, false, true]);
}

#[tokio::test]
async fn a_target_that_dies_goes_first_and_one_that_turns_manual_is_passed_over() {
    let world = World::start(3, &[]).await;
    let nodes = world.fill(3).await;
    world.set_class(json!({"disruption": {"maxUnavailable": 0}})).await;
    world.kubectl(&format!("{REPLACE} --force --wait=false")).await.succeeded();
    world.operation_says("all", "its maxUnavailable is 0").await;
    world.kubectl(r#"patch host r1-02 --type=merge -p {"spec":{"management":"Manual"}}"#).await.succeeded();
    world.kill_node(&nodes[2]).await;
    world.machine_shows(&nodes[2], "Ready", "Pending").await;
    world.set_class(json!({"disruption": {"maxUnavailable": 1}})).await;
    let first = world.reaches(OperationKind::HostReplace, Step::JoinNode).await;
    assert_eq!(first.spec.machine_ref.as_ref(), Some(&nodes[2]));
    world.server_of(&nodes[2]).simulated().unwrap().hold_kubelet(false);
    assert_eq!((world.failure_of("all").await.as_str(), world.writes()), ("none", vec![2, 1, 2]));

    // A person's own replace goes ahead, and leaves the Node as protected as it was.
    world.kubectl(&format!("annotate node {} machineops.dev/do-not-disrupt=db", nodes[0])).await.succeeded();
    world.kubectl(&format!("machine replace {} --force", nodes[0])).await.succeeded();
    assert_eq!(world.get::<Node>(&nodes[0]).await.unwrap().annotations()[keys::DO_NOT_DISRUPT], "db");
}
