//! Several replicas behind one address, and the Nodes that the operator must be careful with.

use std::path::Path;

use k8s_openapi::api::core::v1::Node;
use machineops_crds::{Machine, OperationKind, Step};
use machineops_lab::bmc::Change;
use machineops_lab::{LabConfig, Replica};
use serde_json::json;

use crate::support::{INSTALLER_RUN, OPERATOR, World, until};

const ELECTION: [&str; 3] = ["--leader-elect=true", "--leader-elect-lease-duration=6s", "--takeover-wait=1s"];

async fn replica(world: &World, name: &str, node: &str) -> Replica {
    let node = format!("--node-name={node}");
    world.lab.start_replica(name, Path::new(OPERATOR), &[&ELECTION[..], &[&node]].concat()).await.unwrap()
}

fn has_led(replica: &Replica) -> bool {
    std::fs::read_to_string(&replica.log).unwrap().contains("controllers started")
}

#[tokio::test]
async fn an_install_completes_when_its_leader_is_stopped_or_killed_in_the_middle() {
    for is_killed in [false, true] {
        let world = World::empty(LabConfig::default()).await;
        let first = replica(&world, "first", "a").await;
        until("the first leads", || has_led(&first)).await;
        let second = replica(&world, "second", "b").await;
        let _service = world.lab.balance(&[&first, &second]).await.unwrap();
        world.quick_start().await;

        world.sim().hold_installer(true);
        let allocate = world.spawn("machine allocate --class workers");
        world.reaches(OperationKind::HostAllocate, Step::WriteImage).await;
        until("the BMC has read the boot image", || world.sim().installer_boots() == 1).await;
        assert!(!has_led(&second));
        if is_killed {
            first.operator.kill().await
        } else {
            first.operator.stop().await.unwrap()
        }
        world.sim().hold_installer(false);

        assert!(allocate.await.unwrap().succeeded().contains("is Ready."));
        assert_eq!(world.all_changes(), [([&INSTALLER_RUN[..], &[Change::PowerOn]].concat(), 1)]);
        assert!(has_led(&second) && world.join_tokens().await.is_empty());
    }
}

#[tokio::test]
async fn the_operator_leaves_its_own_node_to_a_replica_on_another() {
    let (mut world, node) = World::allocated(&[]).await;
    world.stop_operator().await;
    let (boot, changes) = (world.ready_boot_id(&node).await, world.all_changes());
    let on_it = replica(&world, "on-it", &node).await;
    until("it leads", || has_led(&on_it)).await;
    let replace = world.spawn("machine replace web --force --operation-name own");
    world.operation_says("own", "waits for a replica on another Node").await;
    assert_eq!(world.all_changes(), changes);
    assert_eq!(world.get::<Node>(&node).await.unwrap().spec.unwrap().unschedulable, None);

    let elsewhere = replica(&world, "elsewhere", "other").await;
    let _service = world.lab.balance(&[&elsewhere]).await.unwrap();
    let ending = on_it.operator.crashed().await.to_string();
    assert!(ending.contains("exit status: 0"), "{ending}");
    replace.await.unwrap().succeeded();
    assert_ne!(world.ready_boot_id(&node).await, boot);
}

#[tokio::test]
async fn a_control_plane_node_is_refused_unless_the_person_insists() {
    let (world, node) = World::allocated(&[]).await;
    world.patch::<Node>(&node, json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}})).await;
    world.wait_for(&node, "shows it", |it: &Machine| it.status.as_ref().unwrap().control_plane).await;
    for command in ["replace web --dry-run", "replace web --force", "power-off r1-01 --force", "release web --force"] {
        let words = ["ControlPlaneNode", "--allow-control-plane"];
        world.fails_harmlessly(&node, &format!("machine {command}"), &words).await;
    }
    assert_eq!(world.json("get machineallocation web").await["spec"]["lifecycle"], "Active");
    world.kubectl(r#"patch machineallocation web --type=merge -p {"spec":{"lifecycle":"Released"}}"#).await.succeeded();
    world.allocation_shows("web", "Released", "ReleaseFailed").await;
    assert!(
        world.is_on() && world.kubectl("machine describe web").await.succeeded().contains("web --allow-control-plane")
    );
    world.kubectl("machine release web --force --allow-control-plane").await.succeeded();
    assert!(!world.is_on());
}
