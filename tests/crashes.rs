//! Killed operators, lost replies and restored backups do nothing twice.

use kube::ResourceExt;
use machineops_crds::{Host, HostState, Machine, MachineOperation, MachinePhase, OperationKind, Step};
use machineops_lab::bmc::Change;
use serde_json::{Value, json};

use crate::support::{HOST, INSTALLER_RUN, World, eventually};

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
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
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
    assert_eq!((world.bmc().media(), world.join_tokens().await.len(), world.has_partition_table()), (None, 0, false));
    world.host_becomes(HOST, HostState::Available).await;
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
async fn a_join_token_is_minted_when_the_host_needs_it_and_renewed_until_it_has_joined() {
    let world = World::start(1, &["--join-token-ttl=3s"]).await;
    world.sim().hold_installer(true);
    world.sim().hold_kubelet(true);
    let allocate = world.spawn(LIFE[0]);
    world.reaches(OperationKind::HostAllocate, Step::WriteImage).await;
    assert!(world.join_tokens().await.is_empty());

    world.sim().hold_installer(false);
    let first = eventually("a token is minted", async || world.join_tokens().await.pop()).await.data.unwrap();
    assert_eq!(first["auth-extra-groups"].0, b"system:bootstrappers:kubeadm:default-node-token");
    let expiry: k8s_openapi::jiff::Timestamp = std::str::from_utf8(&first["expiration"].0).unwrap().parse().unwrap();
    crate::support::until("it runs out", || k8s_openapi::jiff::Timestamp::now() > expiry).await;
    world.sim().hold_kubelet(false);
    allocate.await.unwrap().succeeded();
    assert!(world.join_tokens().await.is_empty());
}

#[tokio::test]
async fn a_ready_node_that_is_not_from_this_install_does_not_end_a_replace() {
    let (mut world, node) = World::allocated(&[]).await;
    world.stop_operator().await;
    world.start_operator(&["--join-timeout=4s"]).await;
    let mut old: k8s_openapi::api::core::v1::Node = world.get(&node).await.unwrap();
    world.sim().hold_installer(true);
    world.sim().hold_kubelet(true);
    let replace = world.spawn(LIFE[1]);
    world.reaches(OperationKind::HostReplace, Step::WriteImage).await;
    (old.metadata.uid, old.metadata.resource_version) = (None, None);
    world.api().create(&Default::default(), &old).await.unwrap();
    world.ready_boot_id(&node).await;
    world.sim().hold_installer(false);

    replace.await.unwrap().failed_with(&["JoinTimeout", &node, "does not come from this install"]);
    assert!(world.join_tokens().await.is_empty());
}

#[tokio::test]
async fn a_restore_with_new_uids_and_no_status_touches_no_host() {
    let (mut world, node) = World::allocated(&[]).await;
    world.kubectl("machine replace web --force --operation-name replace").await.succeeded();
    let changes = world.bmc().changes();
    world.stop_operator().await;

    let mut backup: Value = serde_json::from_str(&world.kubectl("get machineops -o json").await.succeeded()).unwrap();
    for object in backup["items"].as_array_mut().unwrap() {
        let name = format!("{}/{}", object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
        world
            .kubectl(&format!(
                r#"patch {name} --type merge -p {{"metadata":{{"finalizers":null,"ownerReferences":null}}}}"#
            ))
            .await;
        world.kubectl(&format!("delete --ignore-not-found {name}")).await.succeeded();
        object.as_object_mut().unwrap().remove("status");
        let kept = ["name", "labels", "annotations", "finalizers"];
        object["metadata"].as_object_mut().unwrap().retain(|key, _| kept.contains(&key.as_str()));
    }
    assert!(world.list::<Host>().await.is_empty());
    world.lab.apply(&backup.to_string()).await.unwrap();
    world.start_operator(&[]).await;

    for operation in ["replace", &format!("{node}-allocate")] {
        assert_eq!(world.finished(operation).await.failure().unwrap().reason, "OperationCopied");
    }
    let allocation = world.allocation_shows("web", "Allocated", "Allocated").await;
    assert_ne!(allocation.id(), allocation.uid().as_deref());
    assert_eq!(world.host_becomes(HOST, HostState::Claimed).await.claim_id(), allocation.id());
    world
        .wait_for(&node, "is Ready", |it: &Machine| {
            it.status.as_ref().is_some_and(|it| it.phase == MachinePhase::Ready)
        })
        .await;
    assert_eq!((world.bmc().changes(), world.list::<MachineOperation>().await.len()), (changes, 2));

    world.kubectl(LIFE[2]).await.succeeded();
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
    let mut world = World::with_power_delay(Default::default(), std::time::Duration::from_secs(6)).await;
    world.start_operator(&[]).await;
    world.lab.servers()[0].hardware.power_on(Default::default()).await.unwrap();
    world.quick_start().await;
    world.kubectl("machine reboot r1-01 --force --timeout 4s").await.failed_with(&["Timeout", "The host is off"]);
    assert_eq!((world.bmc().changes(), world.is_on()), (vec![Change::PowerOff], false));
}

#[tokio::test]
async fn a_node_that_comes_too_late_is_not_shown_as_ready() {
    let (world, node) = World::allocated(&[]).await;
    world.sim().hold_kubelet(true);
    world.create("MachineOperation", "replace", json!({"operationKind": "HostReplace", "machineRef": node})).await;
    let mut token = eventually("a token is minted", async || world.join_tokens().await.pop()).await;
    world.patch::<MachineOperation>("replace", json!({"spec": {"cancel": true}})).await;
    world.finished("replace").await;

    // As for a kubelet that had its certificate in time, but whose CNI came late.
    (token.metadata.uid, token.metadata.resource_version) = (None, None);
    kube::Api::namespaced(world.lab.client(), "kube-system").create(&Default::default(), &token).await.unwrap();
    world.sim().hold_kubelet(false);
    let names_taint =
        |it: &Machine| it.status.iter().flat_map(|it| &it.message).any(|it| it.contains("machineops.dev/startup"));
    assert_eq!(world.wait_for(&node, "names the taint", names_taint).await.status.unwrap().phase, MachinePhase::Failed);
}
