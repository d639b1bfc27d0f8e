//! Killed operators, lost replies and a control plane that restarts do nothing twice.

use std::time::Duration;

use kube::ResourceExt;
use machineops_crds::{HostState, Machine, MachineOperation, MachinePhase, OperationKind, Step};
use machineops_lab::bmc::Change;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{HOST, INSTALLER_RUN, World, eventually, until};

fn whole_life() -> Vec<Change> {
    let (install, off) = ([&INSTALLER_RUN[..], &[Change::PowerOn]].concat(), [Change::PowerOff]);
    [&install[..], &off, &install, &off, &INSTALLER_RUN].concat()
}

const LIFE: [&str; 3] =
    ["machine allocate --class workers --name web", "machine replace web --force", "machine release web --force"];

#[tokio::test]
async fn an_operator_killed_after_each_change_to_the_host_repeats_none() {
    let mut world = World::start(1, &[]).await;
    let mut kills = 0;
    for command in LIFE {
        let running = world.spawn(command);
        let mut seen = world.bmc().changes().len();
        while !running.is_finished() {
            if world.bmc().changes().len() > seen {
                world.kill_operator().await;
                (seen, kills) = (world.bmc().changes().len(), kills + 1);
                world.start_operator(&[]).await;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        running.await.unwrap().succeeded();
    }
    assert!(kills >= 9, "only {kills} kills");
    assert_eq!((world.sim().disk_writes(), world.sim().installer_boots()), (3, 3));
    // Media that was attached with no record of it may be attached afresh. Power is never repeated.
    let power = |changes: Vec<Change>| {
        changes.into_iter().filter(|it| matches!(it, Change::PowerOn | Change::PowerOff)).collect::<Vec<_>>()
    };
    assert_eq!(power(world.bmc().changes()), power(whole_life()));
    assert_nothing_is_left(&world).await;
}

#[tokio::test]
async fn a_lost_reply_to_a_power_request_is_looked_into_and_not_resent() {
    let world = World::start(1, &[]).await;
    for command in LIFE {
        world.bmc().lose_reply_to(if command == LIFE[0] { Change::PowerOn } else { Change::PowerOff });
        world.kubectl(command).await.succeeded();
    }
    assert_eq!(world.bmc().changes(), whole_life());
}

#[tokio::test]
async fn a_timeout_or_a_deletion_in_mid_install_leaves_the_host_off_and_a_new_replace_repairs_it() {
    let (world, node) = World::allocated(&[]).await;
    world.kubectl(&format!("label node {node} by-hand=yes")).await.succeeded();
    world.sim().hold_installer(true);
    world.create("MachineOperation", "doomed", json!({"operationKind": "HostReplace", "machineRef": node})).await;
    world.reaches(OperationKind::HostReplace, Step::WriteImage).await;
    world.kubectl("delete machineoperation doomed").await.succeeded();
    assert_eq!((world.is_on(), world.bmc().media()), (false, None));

    world.kubectl("machine replace web --force --timeout 2s").await.failed_with(&["Timeout"]);
    assert_eq!((world.is_on(), world.bmc().media(), world.sim().disk_writes()), (false, None, 1));
    world
        .wait_for(&node, "is Failed", |it: &Machine| {
            it.status.as_ref().is_some_and(|it| it.phase == MachinePhase::Failed)
        })
        .await;

    world.sim().hold_installer(false);
    world.kubectl(LIFE[1]).await.succeeded();
    assert_eq!(world.get::<k8s_openapi::api::core::v1::Node>(&node).await.unwrap().labels()["by-hand"], "yes");
}

#[tokio::test]
async fn a_timeout_lets_the_power_change_under_way_end_and_starts_no_other() {
    let mut world = World::with_power_delay(Default::default(), Duration::from_secs(6)).await;
    world.start_operator(&[]).await;
    world.lab.servers()[0].hardware.power_on(Default::default()).await.unwrap();
    world.quick_start().await;
    world.kubectl("machine reboot r1-01 --force --timeout 4s").await.failed_with(&["Timeout", "The host is off"]);
    assert_eq!((world.bmc().changes(), world.is_on()), (vec![Change::PowerOff], false));
}

async fn assert_nothing_is_left(world: &World) {
    assert_eq!((world.bmc().media(), world.join_tokens().await.len(), world.has_partition_table()), (None, 0, false));
    world.host_becomes(HOST, HostState::Available).await;
    until("one session is left", || world.bmc().open_sessions() == 1).await;
    eventually("no finalizer is left", async || {
        (!world.kubectl("get machineops -o json").await.succeeded().contains("\"finalizers\"")).then_some(())
    })
    .await;
}

#[tokio::test]
async fn sigkill_at_seeded_moments_writes_each_disk_once() {
    // A kill may catch the BMC reading the installer. That boot is made again once this has run out.
    const FLAGS: [&str; 1] = ["--boot-timeout=2s"];
    let seed = std::env::var("MACHINEOPS_FAULT_SEED").unwrap_or_default();
    let mut world = World::start(1, &FLAGS).await;
    let mut kills = 0;
    for (command, disk_writes) in LIFE.into_iter().zip(1..) {
        let running = world.spawn(command);
        for _ in 0..8 {
            let moment = 3 * u64::from(Sha256::digest(format!("{seed} {kills}"))[0]);
            tokio::time::sleep(Duration::from_millis(moment)).await;
            if !running.is_finished() {
                world.kill_operator().await;
                world.start_operator(&FLAGS).await;
                kills += 1;
            }
        }
        running.await.unwrap().succeeded();
        assert_eq!(world.sim().disk_writes(), disk_writes, "{command}");
    }
    assert!(kills >= 6, "only {kills} kills");
    assert_nothing_is_left(&world).await;
}

#[tokio::test]
async fn a_boot_that_finds_no_operator_is_made_again_even_if_the_old_system_came_back() {
    let mut world = World::with_power_delay(Default::default(), Duration::from_secs(1)).await;
    world.start_operator(&[]).await;
    world.quick_start().await;
    let node = world.allocate("web").await;
    world.kubectl(&format!("label node {node} by-hand=yes")).await.succeeded();
    let (replace, changes) = (world.spawn(LIFE[1]), world.bmc().changes().len());
    until("the boot is asked for", || world.bmc().changes()[changes..].contains(&Change::PowerOn)).await;
    world.kill_operator().await;
    world.wait_for(&node, "registers again", |_: &k8s_openapi::api::core::v1::Node| true).await;

    world.start_operator(&["--boot-timeout=2s"]).await;
    assert!(replace.await.unwrap().succeeded().contains("Power off for a retry"));
    assert_eq!((world.sim().disk_writes(), world.bmc().media()), (2, None));
    assert_eq!(world.get::<k8s_openapi::api::core::v1::Node>(&node).await.unwrap().labels()["by-hand"], "yes");
}

#[tokio::test]
async fn a_restart_of_etcd_and_the_api_server_in_mid_operation_changes_no_outcome() {
    let mut world = World::start(1, &[]).await;
    for (command, after) in LIFE.into_iter().zip([Change::PowerOn, Change::PowerOff, Change::InsertMedia]) {
        let (running, before) = (world.spawn(command), world.bmc().changes().len());
        while !world.bmc().changes()[before..].contains(&after) {
            assert!(!running.is_finished());
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        world.lab.restart_control_plane().await.unwrap();
        running.await.unwrap().succeeded();
    }
    assert_eq!((world.bmc().changes(), world.sim().disk_writes()), (whole_life(), 3));
    assert!(world.list::<MachineOperation>().await.iter().all(|operation| operation.failure().is_none()));
    assert_nothing_is_left(&world).await;
}
