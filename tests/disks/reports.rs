//! `logs` and `host check`.

use machineops_crds::{MachineOperation, OperationKind, Step};
use machineops_lab::bmc::Change;

use super::*;

#[tokio::test]
async fn the_installers_log_is_followed_and_kept() {
    let world = World::start(1, &[]).await;
    world.kubectl("machine logs r1-01").await.failed_with(&["no install or erase"]);
    world.sim().add_disk("DATA\u{1b}[2J").unwrap();
    world.sim().hold_installer(true);
    let allocate = world.spawn("machine allocate --class workers --name web");
    let operation = world.reaches(OperationKind::HostAllocate, Step::WriteImage).await.metadata.name.unwrap();
    assert!(world.kubectl("machine logs web").await.succeeded().contains("has sent no log"));

    let follow = world.spawn("machine logs -f R1-01");
    world.sim().hold_installer(false);
    allocate.await.unwrap().failed_with(&["RootDiskAmbiguous"]);

    let log = follow.await.unwrap().succeeded();
    assert_eq!(log.matches("found the disk").count(), 2, "{log}");
    assert!(log.contains("failed: several disks match") && !log.contains('\u{1b}'), "{log}");
    assert_eq!(world.kubectl(&format!("machine logs {operation}")).await.succeeded(), log);
}

#[tokio::test]
async fn a_check_changes_nothing_and_names_what_will_not_work() {
    let world = World::start(1, &[]).await;
    let report = world.kubectl("machine host check r1-01").await.succeeded();
    assert!(["installer", "root disk", "network"].iter().all(|topic| report.contains(topic)), "{report}");

    world.set_host(json!({"network": {"mac": "02:00:00:00:00:99"}})).await;
    assert!(world.kubectl("machine host check r1-01").await.succeeded().contains("does not list the card"));

    world.patch::<MachineClass>("workers", json!({"spec": {"network": {"vlan": 5000}}})).await;
    world
        .wait_for("workers", "is seen", |it: &MachineClass| it.status.as_ref().unwrap().observed_generation == Some(2))
        .await;
    let check = world.kubectl("machine host check r1-01").await;
    check.failed_with(&["will not work: network"]);
    assert!(check.stdout.contains("vlan is 5000"), "{check:#?}");
    assert_eq!(world.bmc().changes(), []);
}

#[tokio::test]
async fn a_check_mounts_our_media_under_a_running_node_and_leaves_it_running() {
    let (world, node) = World::allocated(&[]).await;
    let (boot, before) = (world.ready_boot_id(&node).await, world.bmc().changes().len());

    let report = world.kubectl("machine host check web --mount").await.succeeded();

    assert!(report.contains("reached our media"), "{report}");
    assert_eq!(world.bmc().changes()[before..], [Change::InsertMedia, Change::EjectMedia]);
    assert_eq!((world.ready_boot_id(&node).await, world.bmc().media()), (boot, None));
}

#[tokio::test]
async fn a_bmc_that_fetches_from_elsewhere_fails_the_check_and_the_install_says_so() {
    // It has a file of every name, so the BMC is content and the operator sees no request.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let flag = format!("--media-url=http://{}", listener.local_addr().unwrap());
    let anything = axum::Router::new().fallback(async || ([("accept-ranges", "bytes")], vec![0; MIB as usize]));
    tokio::spawn(axum::serve(listener, anything).into_future());
    let world = World::start(1, &[&flag, "--step-timeout=5s", "--boot-timeout=1s"]).await;

    world.kubectl("machine host check r1-01 --mount").await.failed_with(&["MediaNotFetched", "--media-url"]);
    assert_eq!(world.bmc().media(), None);
    world.allocate_fails(&["InstallerTimeout", "never fetched", "--media-url"]).await;
    assert!(world.list::<MachineOperation>().await.iter().all(MachineOperation::is_finished));
}
