//! A restore from backup: every object comes back with a new UID, no status and no owner.

use kube::ResourceExt;
use machineops_crds::{HostState, Machine, MachineAllocation, MachineOperation, OperationKind, Step};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::World;

async fn back_up(world: &World) -> Vec<Value> {
    let list: Value = serde_json::from_str(&world.kubectl("get machineops -o json").await.succeeded()).unwrap();
    let mut objects = list["items"].as_array().unwrap().clone();
    for object in &mut objects {
        object.as_object_mut().unwrap().remove("status");
        let kept = ["name", "labels", "annotations", "finalizers"];
        object["metadata"].as_object_mut().unwrap().retain(|key, _| kept.contains(&key.as_str()));
    }
    objects
}

/// Leaves the operator stopped.
async fn lose_all(world: &mut World) {
    world.kill_operator().await;
    for object in back_up(world).await.iter().filter(|it| it["metadata"].get("finalizers").is_some()) {
        let (kind, name) = (object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
        world
            .kubectl(&format!(r#"patch {kind} {name} --type merge -p {{"metadata":{{"finalizers":null}}}}"#))
            .await
            .succeeded();
    }
    world.kubectl("delete machineops --all --ignore-not-found").await.succeeded();
    assert!(back_up(world).await.is_empty());
}

#[tokio::test]
async fn b9_a_restore_in_any_order_under_conflicts_touches_no_host_and_keeps_every_binding() {
    let seed = std::env::var("MACHINEOPS_FAULT_SEED").unwrap_or_default();
    let (mut world, faults) = World::with_faults(3, &[]).await;
    let nodes = [("a", world.allocate("a").await), ("b", world.allocate("b").await)];
    world.allocate("released").await;
    for command in ["release released", "replace a", "reboot b"] {
        world.kubectl(&format!("machine {command} --force")).await.succeeded();
    }
    let (changes, operations) = (world.all_changes(), world.list::<MachineOperation>().await.len());

    // The operator runs while the objects come back, one by one.
    for round in 0..2 {
        let mut backup = back_up(&world).await;
        lose_all(&mut world).await;
        backup.sort_by_cached_key(|it| {
            Sha256::digest(format!("{seed} {round} {} {}", it["kind"], it["metadata"]["name"]))
        });
        faults.conflict_every(3);
        world.start_operator(&[]).await;
        for object in backup {
            world.apply(object).await;
        }
        for operation in world.list::<MachineOperation>().await {
            assert_eq!(world.failure_of(&operation.name_any()).await, "OperationCopied");
        }
        for (name, node) in &nodes {
            let allocation = world.allocation_shows(name, "Ready", "NodeReady").await;
            assert_ne!(allocation.id(), allocation.uid().as_deref());
            let host = world.host_becomes(&world.server_of(node).name, HostState::Claimed).await;
            let machine = world.machine_shows(node, "Ready", "Ready").await;
            assert_eq!((host.claim_id(), machine.allocation_id()), (allocation.id(), allocation.id()));
            assert_eq!((machine.spec.host.name, machine.spec.fenced), (host.metadata.name, false));
            world.allocation_shows(name, "Drifted", "UpToDate").await;
        }
        world.allocation_shows("released", "Released", "Released").await;
        world.kubectl("wait machineclass/workers --for jsonpath={.status.freeHosts}=1").await.succeeded();
        assert_eq!((world.all_changes(), world.list::<MachineOperation>().await.len()), (changes.clone(), operations));
        assert_eq!(world.list::<Machine>().await.len(), 2);
    }

    faults.conflict_every(0);
    world.kubectl("machine replace a --force").await.succeeded();
    world.kubectl("machine release b --force").await.succeeded();
    assert!(!world.server_of(&nodes[1].1).has_partition_table().unwrap());
}

#[tokio::test]
async fn b9_a_backup_from_the_middle_of_an_install_touches_no_host_either() {
    let mut world = World::start(1, &[]).await;
    world.sim().hold_installer(true);
    world.create("MachineAllocation", "web", json!({"classRef": {"name": "workers"}})).await;
    world.reaches(OperationKind::HostAllocate, Step::WriteImage).await;
    let backup = back_up(&world).await;
    world.sim().hold_installer(false);
    world.allocation_shows("web", "Allocated", "Allocated").await;
    let changes = world.all_changes();

    lose_all(&mut world).await;
    world.apply(json!({"apiVersion": "v1", "kind": "List", "items": backup})).await;
    world.start_operator(&[]).await;
    world.allocation_shows("web", "Ready", "NodeReady").await;
    assert_eq!(world.all_changes(), changes);

    // The backup's Host has no record of the write, which came later. It is erased all the same.
    world.kubectl("machine release web --force").await.succeeded();
    assert!(!world.has_partition_table());
}

#[tokio::test]
async fn b9_a_release_that_comes_from_a_backup_waits_for_a_person() {
    let (mut world, _) = World::allocated(&[]).await;
    world.stop_operator().await;
    world.patch::<MachineAllocation>("web", json!({"spec": {"lifecycle": "Released"}})).await;
    let (backup, changes) = (back_up(&world).await, world.all_changes());
    world.start_operator(&["--paused"]).await;
    lose_all(&mut world).await;
    world.apply(json!({"apiVersion": "v1", "kind": "List", "items": backup})).await;
    world.start_operator(&[]).await;
    world.allocation_shows("web", "Released", "ReleaseRestored").await;
    assert_eq!(world.all_changes(), changes);

    world.kubectl("machine resolve web --retry --force").await.succeeded();
    assert!(!world.has_partition_table());
}
