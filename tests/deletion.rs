//! Every object is deleted, in a seeded order and at each stage. Whatever stays must say which command ends that.

use machineops_crds::{OperationKind, Step};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{World, eventually};

const KINDS: [&str; 10] = [
    "hosts",
    "machines",
    "machineallocations",
    "machineoperations",
    "machineclasses",
    "machineconfigurations",
    "machineconfigurationversions",
    "machineoperationcredentials",
    "sites",
    "configmaps -n machineops-system -l test",
];

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Stage {
    Waiting,
    Installing,
    Joining,
    Running,
    Replacing,
    Erasing,
}

async fn reach(world: &World, stage: Stage) {
    world.create_config_map("layer", json!({"a": "runcmd: [a]"})).await;
    world.kubectl("label configmap layer test=yes -n machineops-system").await.succeeded();
    world.create("Site", "west", json!({})).await;
    world.create("MachineOperationCredential", "west", json!({"provider": "Redfish"})).await;
    world.sim().hold_installer(stage == Stage::Installing);
    world.sim().hold_kubelet(stage == Stage::Joining);
    let cpu = if stage == Stage::Waiting { "999" } else { "1" };
    let spec = json!({"classRef": {"name": "workers"}, "resources": {"cpu": cpu}, "userData": {"configMapRef": {"name": "layer"}}});
    world.create("MachineAllocation", "web", spec).await;
    match stage {
        Stage::Waiting => drop(world.allocation_shows("web", "Allocated", "WaitingForCapacity").await),
        Stage::Installing => drop(world.reaches(OperationKind::HostAllocate, Step::WriteImage).await),
        Stage::Joining => drop(world.reaches(OperationKind::HostAllocate, Step::JoinNode).await),
        _ => drop(world.allocation_shows("web", "Allocated", "Allocated").await),
    }
    world.sim().hold_installer(stage > Stage::Running || stage == Stage::Installing);
    if stage == Stage::Replacing {
        world.create("MachineOperation", "replace", json!({"operationKind": "HostReplace", "hostRef": "r1-01"})).await;
        world.reaches(OperationKind::HostReplace, Step::WriteImage).await;
    } else if stage == Stage::Erasing {
        world.patch::<machineops_crds::MachineAllocation>("web", json!({"spec": {"lifecycle": "Released"}})).await;
        world.reaches(OperationKind::HostRelease, Step::EraseDisk).await;
    }
    world
        .create(
            "MachineOperation",
            "queued",
            json!({"operationKind": "HostPowerOn", "hostRef": "r1-01", "dependsOn": ["never"]}),
        )
        .await;
}

async fn left(world: &World) -> Vec<Value> {
    let mut left = Vec::new();
    for kinds in ["machineops", KINDS[9]] {
        let list: Value =
            serde_json::from_str(&world.kubectl(&format!("get {kinds} -o json")).await.succeeded()).unwrap();
        left.extend(list["items"].as_array().unwrap().clone());
    }
    // What the operator has made since its kind was deleted.
    left.retain(|object| object["metadata"].get("finalizers").is_some());
    left
}

/// The first command in the condition that explains why it stays.
fn command_of(object: &Value) -> Option<String> {
    let explains = |it: &&Value| {
        it["type"] == "DeletionBlocked"
            || (it["type"] == "Released"
                && ["AwaitingRelease", "ReleaseFailed"].contains(&it["reason"].as_str().unwrap()))
    };
    let message = object["status"]["conditions"].as_array()?.iter().find(explains)?["message"].as_str()?;
    Some(message.split("`kubectl ").nth(1)?.split('`').next()?.to_owned())
}

#[tokio::test]
async fn whatever_is_deleted_at_whatever_stage_goes_or_names_a_command_that_works() {
    use Stage::*;
    let seed = std::env::var("MACHINEOPS_FAULT_SEED").unwrap_or_default();
    let world = World::start(1, &[]).await;
    for stage in [Waiting, Installing, Joining, Running, Replacing, Erasing] {
        reach(&world, stage).await;
        let (disk_writes, mut order) = (world.sim().disk_writes(), KINDS);
        order.sort_by_cached_key(|kind| Sha256::digest(format!("{seed} {stage:?} {kind}")));
        println!("{stage:?}: {order:?}");
        for kind in order {
            let all = if kind.contains("-l") { "" } else { " --all" };
            world.kubectl(&format!("delete {kind}{all} --wait=false --ignore-not-found")).await.succeeded();
        }
        let commands = eventually("all that stays names a command", async || {
            left(&world).await.iter().map(command_of).collect::<Option<Vec<_>>>()
        })
        .await;
        assert_eq!((commands.len(), world.sim().disk_writes()), (if stage == Waiting { 0 } else { 3 }, disk_writes));
        assert_eq!(world.is_on(), [Joining, Running].contains(&stage));

        world.sim().hold_installer(false);
        if let Some(command) = commands.get(stage as usize % 3) {
            world.kubectl(&format!("{command} --force")).await.succeeded();
        }
        eventually("nothing stays", async || left(&world).await.is_empty().then_some(())).await;
        assert_eq!(
            (world.bmc().media(), world.join_tokens().await.len(), world.has_partition_table()),
            (None, 0, false)
        );
        world.kubectl("delete machineops --all --ignore-not-found").await.succeeded();
        world.quick_start().await;
    }
}
