//! One operation at a time for each host, and only for the holder that it was meant for.

use kube::ResourceExt;
use machineops_crds::{
    Host, HostState, Machine, MachineAllocation, MachineOperation, OperationKind, OperationPhase, Step, keys,
};
use machineops_lab::bmc::Change;
use serde_json::json;

use crate::support::{HOST, INSTALLER_RUN, World, eventually};

async fn waits_for(world: &World, operation: &str, blocker: &str) {
    let message = Some(format!("waiting for MachineOperation {blocker}"));
    world
        .wait_for(operation, "waits", |it: &MachineOperation| {
            it.status.as_ref().is_some_and(|it| it.message == message)
        })
        .await;
}

#[tokio::test]
async fn operations_queue_by_host_however_they_name_it() {
    let (world, node) = World::allocated(&[]).await;
    let before = world.bmc().changes().len();
    world.sim().hold_installer(true);
    world.create("MachineOperation", "z-replace", json!({"operationKind": "HostReplace", "hostRef": HOST})).await;
    world.reaches(OperationKind::HostReplace, Step::WriteImage).await;
    world.create("MachineOperation", "a-reboot", json!({"operationKind": "HostHardReboot", "machineRef": node})).await;
    world.create("MachineOperation", "b-off", json!({"operationKind": "HostPowerOff", "hostRef": HOST})).await;
    waits_for(&world, "a-reboot", "z-replace").await;
    waits_for(&world, "b-off", "z-replace").await;

    world.sim().hold_installer(false);
    assert_eq!(world.finished("b-off").await.phase(), OperationPhase::Complete);
    let after = [Change::PowerOn, Change::PowerOff, Change::PowerOn, Change::PowerOff];
    assert_eq!(world.bmc().changes()[before..], [&[Change::PowerOff], &INSTALLER_RUN[..], &after].concat());
}

#[tokio::test]
async fn a_release_cancels_what_is_ahead_of_it() {
    let (world, _) = World::allocated(&[]).await;
    world.sim().hold_kubelet(true);
    let replace = world.spawn("machine replace web --force --operation-name replace");
    eventually("a token is minted", async || world.join_tokens().await.pop()).await;
    world.create("MachineOperation", "reboot", json!({"operationKind": "HostHardReboot", "hostRef": HOST})).await;
    waits_for(&world, "reboot", "replace").await;

    world.kubectl("machine release web --force").await.succeeded();
    replace.await.unwrap().failed_with(&["Cancelled", "a release"]);
    assert_eq!(world.failure_of("reboot").await, "MachineFenced");
    assert_eq!((world.is_on(), world.has_partition_table(), world.join_tokens().await.len()), (false, false, 0));
}

#[tokio::test]
async fn an_operation_never_reaches_the_next_holder_of_its_host() {
    let (world, node) = World::allocated(&[]).await;
    world.sim().hold_installer(true);
    let replace = world.spawn("machine replace web --force");
    world.reaches(OperationKind::HostReplace, Step::WriteImage).await;
    world.create("MachineOperation", "queued", json!({"operationKind": "HostPowerOff", "hostRef": HOST})).await;
    world.wait_for("queued", "is seen", |it: &MachineOperation| it.status.is_some()).await;

    let changes = world.bmc().changes();
    world.patch::<Host>(HOST, json!({"spec": {"claimRef": {"name": "next", "id": "next"}}})).await;
    world.sim().hold_installer(false);
    crate::support::until("its installer is refused", || {
        world.sim().log().iter().any(|line| line.contains("refused this boot"))
    })
    .await;
    assert_eq!(world.failure_of("queued").await, "ClaimChanged");
    world.kubectl("machine release web --force").await.failed_with(&["OwnershipUnknown"]);
    replace.await.unwrap().failed_with(&["no longer held"]);
    assert_eq!((world.bmc().changes(), world.sim().disk_writes()), (changes, 1));
    assert!(world.get::<Machine>(&node).await.is_some());
}

#[tokio::test]
async fn deleting_an_allocation_only_fences_it_and_nobody_else_can_release_it() {
    let (world, node) = World::allocated(&[]).await;
    let allocation = world.get::<MachineAllocation>("web").await.unwrap();
    let changes = world.bmc().changes();
    for (name, kind) in [(format!("{node}-release"), "HostRelease"), ("again".to_owned(), "HostAllocate")] {
        let spec = json!({"operationKind": kind, "machineRef": node, "allocationRef": {"name": "web", "uid": allocation.uid()}});
        world.create("MachineOperation", &name, spec).await;
        assert_eq!(world.failure_of(&name).await, "OperationNotRecorded");
        world.kubectl(&format!("delete machineoperation {name}")).await.succeeded();
    }

    world.kubectl("delete --wait=false machineallocation/web host/r1-01").await.succeeded();
    world.allocation_shows("web", "Released", "AwaitingRelease").await;
    world.fails_harmlessly(&node, "machine reboot web --force", &["MachineFenced"]).await;
    world.host_becomes(HOST, HostState::Claimed).await;
    assert_eq!(world.bmc().changes(), changes);

    world.kubectl("machine release web --force").await.succeeded();
    assert!(!world.has_partition_table());
    eventually("both deletions end", async || {
        (world.list::<Host>().await.is_empty() && world.list::<MachineAllocation>().await.is_empty()).then_some(())
    })
    .await;
}

#[tokio::test]
async fn an_operation_with_no_valid_target_or_provider_fails_with_its_reason() {
    let world = World::start(1, &[]).await;
    let cases = [
        (json!({"operationKind": "HostPowerOn"}), "InvalidSpec"),
        (json!({"operationKind": "HostPowerOn", "machineRef": "nobody"}), "MachineNotFound"),
        (json!({"operationKind": "HostPowerOn", "hostRef": "nobody"}), "HostNotFound"),
        (json!({"operationKind": "HostPowerOn", "hostRef": "../nodes"}), "refused"),
        (json!({"operationKind": "HostPowerOn", "machineSelector": {}}), "InvalidSpec"),
        (json!({"operationKind": "HostSoftReboot", "hostRef": HOST}), "UnsupportedOperation"),
        (json!({"operationKind": "HostReplace", "hostRef": HOST}), "InvalidSpec"),
        (json!({"operationKind": "HostPowerOn", "hostRef": HOST, "timeout": "0s"}), "InvalidSpec"),
        (json!({"operationKind": "HostPowerOn", "hostRef": HOST, "cancel": true}), "Cancelled"),
    ];
    for (index, (spec, want)) in cases.into_iter().enumerate() {
        let name = format!("case-{index}");
        let got = match world.try_create("MachineOperation", &name, spec.clone()).await {
            Ok(()) => world.failure_of(&name).await,
            Err(_) => "refused".to_owned(),
        };
        assert_eq!(got, want, "{spec}");
    }
    assert_eq!(world.bmc().changes(), []);
}

#[tokio::test]
async fn a_copy_of_an_allocation_has_no_hold_on_the_original() {
    let (world, node) = World::allocated(&[]).await;
    let mut copy = world.get::<MachineAllocation>("web").await.unwrap();
    (copy.metadata.name, copy.metadata.uid, copy.metadata.resource_version) = (Some("copy".into()), None, None);
    world.api().create(&Default::default(), &copy).await.unwrap();
    world.allocation_shows("copy", "Allocated", "InvalidRequest").await;
    world.kubectl("delete machineallocation copy").await.succeeded();
    assert!(!world.get::<Machine>(&node).await.unwrap().spec.fenced);

    world.create("MachineOperation", &format!("{node}-release"), json!({"operationKind": "HostPowerOn"})).await;
    world.fails_harmlessly(&node, "machine release web --force", &["ProviderConflict", "delete it"]).await;
}

#[tokio::test]
async fn an_operation_waits_for_its_dependencies_without_blocking_them() {
    let world = World::start(1, &["--poll-interval=200ms"]).await;
    let create = async |name: &str, kind: &str, depends_on: &[&str]| {
        let spec = json!({"operationKind": kind, "hostRef": HOST, "dependsOn": depends_on});
        world.create("MachineOperation", name, spec).await;
    };
    create("a-off", "HostPowerOff", &["b-on", "c-on"]).await;
    waits_for(&world, "a-off", "b-on, which does not exist yet").await;
    // It outlives its TTL for as long as it is needed.
    world
        .create(
            "MachineOperation",
            "b-on",
            json!({"operationKind": "HostPowerOn", "hostRef": HOST, "ttlSecondsAfterFinished": 0}),
        )
        .await;
    waits_for(&world, "a-off", "c-on, which does not exist yet").await;
    create("c-on", "HostPowerOn", &[]).await;
    assert_eq!(world.finished("a-off").await.phase(), OperationPhase::Complete);
    eventually("its TTL applies", async || world.get::<MachineOperation>("b-on").await.is_none().then_some(())).await;

    create("hen", "HostPowerOn", &["egg"]).await;
    create("egg", "HostPowerOn", &["hen"]).await;
    create("chick", "HostPowerOn", &["egg"]).await;
    let reasons = [world.failure_of("hen").await, world.failure_of("egg").await];
    assert!(reasons.contains(&"DependencyCycle".to_owned()), "{reasons:?}");
    assert_eq!(world.failure_of("chick").await, "DependencyFailed");
    assert_eq!(world.bmc().changes(), [Change::PowerOn, Change::PowerOff]);
}

#[tokio::test]
async fn a_replace_that_is_older_than_the_first_install_comes_after_it() {
    let mut world = World::start(1, &[]).await;
    world.stop_operator().await;
    // As after a crash between the claim and the HostAllocate. The claim's ID is the allocation's first UID.
    world.create("MachineAllocation", "web", json!({"classRef": {"name": "workers"}})).await;
    let id = world.get::<MachineAllocation>("web").await.unwrap().uid().unwrap();
    let labels = json!({"labels": {keys::ALLOCATION_ID: id}});
    world.patch::<MachineAllocation>("web", json!({"metadata": labels})).await;
    world.patch::<Host>(HOST, json!({"metadata": labels, "spec": {"claimRef": {"name": "web", "id": id}}})).await;
    world.create("MachineOperation", "a-replace", json!({"operationKind": "HostReplace", "hostRef": HOST})).await;

    world.start_operator(&[]).await;
    assert_eq!(world.finished("a-replace").await.phase(), OperationPhase::Complete);
    assert_eq!(world.sim().disk_writes(), 2);
}
