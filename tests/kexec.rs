//! The installer starts the new system without the firmware, where its class allows that.

use machineops_crds::{MachineClass, MachineOperation, OperationKind, Step};
use machineops_lab::Kexec;
use machineops_lab::bmc::Change::*;
use serde_json::json;

use crate::support::{World, until};

const REPLACE: &str = "machine replace web --force";

async fn allow_kexec(world: &World) {
    world.patch::<MachineClass>("workers", json!({"spec": {"kexec": true}})).await;
}

/// Returns how often that took the server through its firmware. It must write the disk once.
async fn replace(world: &World, node: &str) -> usize {
    let (boots, writes, old) =
        (world.sim().firmware_boots(), world.sim().disk_writes(), world.ready_boot_id(node).await);
    world.kubectl(REPLACE).await.succeeded();
    assert_ne!(world.ready_boot_id(node).await, old);
    assert_eq!((world.sim().disk_writes(), world.bmc().has_leftovers()), (writes + 1, false));
    assert!(world.join_tokens().await.is_empty() && world.bmc().complaints().is_empty());
    world.sim().firmware_boots() - boots
}

#[tokio::test]
async fn kexec_saves_a_firmware_boot_and_whatever_goes_wrong_with_it_costs_only_that() {
    let (world, node) = World::allocated(&["--kexec-timeout=10s"]).await;
    assert_eq!(world.sim().firmware_boots(), 2);
    allow_kexec(&world).await;
    let before = world.bmc().changes().len();
    assert_eq!(replace(&world, &node).await, 1);
    assert_eq!(world.bmc().changes()[before..], [PowerOff, InsertMedia, BootOverride, PowerOn, EjectMedia]);

    let (boot, installers) = (world.ready_boot_id(&node).await, world.sim().installer_boots());
    world.kubectl("machine reboot web --force").await.succeeded();
    let is_back = |it: &k8s_openapi::api::core::v1::Node| {
        it.status.iter().flat_map(|it| &it.node_info).any(|info| info.boot_id != boot)
    };
    world.wait_for(&node, "is back from its disk", is_back).await;
    assert_eq!(world.sim().installer_boots(), installers);

    for (fault, cycled) in [(Kexec::CannotLoad, 0), (Kexec::Hangs, 1)] {
        world.sim().set_kexec(fault);
        assert_eq!(replace(&world, &node).await, 2, "{fault:?}");
        let operations = world.list::<MachineOperation>().await;
        let history = operations.iter().flat_map(|it| &it.target().unwrap().history);
        assert_eq!(history.filter(|it| it.reason == "KexecGivenUp").count(), cycled, "{fault:?}");
    }
}

#[tokio::test]
async fn a_system_that_kexec_has_started_is_left_on_by_a_cancel() {
    let (world, _) = World::allocated(&[]).await;
    allow_kexec(&world).await;
    world.sim().hold_kubelet(true);
    let _replacing = world.spawn(REPLACE);
    let name = world.reaches(OperationKind::HostReplace, Step::JoinNode).await.metadata.name.unwrap();
    until("the new system starts", || world.sim().log().iter().any(|line| line.contains("by kexec"))).await;
    world.patch::<MachineOperation>(&name, json!({"spec": {"cancel": true}})).await;
    assert_eq!(world.failure_of(&name).await, "Cancelled");
    assert!(world.is_on() && !world.bmc().has_leftovers() && world.join_tokens().await.is_empty());
}

#[tokio::test]
async fn the_new_system_is_not_started_while_the_bmc_still_has_our_media() {
    let (world, _) = World::allocated(&[]).await;
    allow_kexec(&world).await;
    world.sim().hold_installer(true);
    let replacing = world.spawn(REPLACE);
    world.reaches(OperationKind::HostReplace, Step::WriteImage).await;
    world.bmc().set_reachable(false);
    world.sim().hold_installer(false);
    let has_said = |words| world.sim().log().iter().any(|line| line.contains(words));
    until("the installer is put off", || has_said("503")).await;
    assert!(!has_said("by kexec"));
    world.bmc().set_reachable(true);
    replacing.await.unwrap().succeeded();
    assert!(has_said("by kexec") && !world.bmc().has_leftovers());
}

#[tokio::test]
async fn with_no_bmc_a_replace_needs_no_firmware_unless_kexec_fails() {
    let world = World::over_ssh(1, &[]).await;
    let node = world.allocate("web").await;
    allow_kexec(&world).await;
    assert_eq!(replace(&world, &node).await, 0);
    world.sim().set_kexec(Kexec::CannotStart);
    assert_eq!(replace(&world, &node).await, 1);
    assert_eq!(world.bmc().changes(), []);
}
