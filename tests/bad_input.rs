//! Each mistake is named in a condition and on the command line, and none disturbs a running Node.

use machineops_crds::{FailureReason, Host, HostState, MachineConfiguration, MachineOperation};
use machineops_lab::LabConfig;
use machineops_lab::bmc::BmcConfig;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{HOST, World, reason};

async fn set_image(world: &World, host: Value) {
    world.patch::<MachineConfiguration>("worker", json!({"spec": {"template": {"host": host}}})).await;
}

/// The command fails with `reason` and `words`, the operation's condition says the same, and nothing is disturbed.
async fn replace_fails(world: &World, node: &str, want: &str, words: &[&str]) {
    let name = format!("try-{}", world.list::<MachineOperation>().await.len());
    let command = format!("machine replace web --force --operation-name {name}");
    world.fails_harmlessly(node, &command, &[&[want, "kubectl machine replace"], words].concat()).await;
    let status = world.get::<MachineOperation>(&name).await.unwrap().status.unwrap();
    assert_eq!(reason(&status.conditions, "Completed"), want);
}

#[tokio::test]
async fn a_bad_image_is_found_before_the_drain() {
    let (world, node) = World::allocated(&[]).await;
    let image = world.lab.image();
    let beside = |name: &str| format!("{}/{name}", image.url.rsplit_once('/').unwrap().0);

    set_image(&world, json!({"image": beside("missing.raw")})).await;
    replace_fails(&world, &node, "ImageNotFound", &["missing.raw", "404"]).await;

    set_image(&world, json!({"image": image.url, "imageChecksum": format!("sha256:{}", "0".repeat(64))})).await;
    replace_fails(&world, &node, "ImageChecksumMismatch", &[&image.checksum]).await;

    let qcow2 = b"QFI\xfb and so on";
    std::fs::write(image.path.with_file_name("cloud.img"), qcow2).unwrap();
    let checksum = format!("sha256:{}", hex::encode_upper(Sha256::digest(qcow2)));
    set_image(&world, json!({"image": beside("cloud.img"), "imageChecksum": checksum})).await;
    replace_fails(&world, &node, "ImageUnsupported", &["qcow2"]).await;

    // It passed once, for the allocation. That must not vouch for another file at the same address.
    set_image(&world, json!({"image": image.url, "imageChecksum": image.checksum})).await;
    std::fs::write(&image.path, b"overwritten").unwrap();
    replace_fails(&world, &node, "ImageChecksumMismatch", &[]).await;
}

#[tokio::test]
async fn a_bmc_that_cannot_be_used_is_found_before_the_drain() {
    let (world, node) = World::allocated(&[]).await;

    world.set_password("wrong").await;
    replace_fails(&world, &node, "AuthFailed", &["machineops-system/bmc"]).await;
    world.fails_harmlessly(&node, "machine release web --force", &["AuthFailed", "kubectl machine release web"]).await;
    world.bmc_condition_becomes(HOST, "AuthFailed").await;
    assert_eq!(world.bmc().failed_logins(), 1, "more would lock the account");
    world.allocation_shows("web", "Released", "ReleaseFailed").await;

    world.set_password(&BmcConfig::default().password).await;
    world.bmc().set_reachable(false);
    world.fails_harmlessly(&node, "machine release web --force", &["Unreachable", "127.0.0.1"]).await;
    world.bmc_condition_becomes(HOST, "Unreachable").await;

    world.bmc().set_reachable(true);
    world.kubectl("machine release web --force").await.succeeded();
    assert!(!world.has_partition_table());
}

#[tokio::test]
async fn bad_settings_are_found_before_the_drain() {
    let (world, node) = World::allocated(&[]).await;
    let cases = [
        (json!({"network": {"addresses": ["192.0.2.9"]}}), "InvalidSpec", "spec.network"),
        (json!({"network": null, "rootDisk": {"minSize": "480GB"}}), "InvalidSpec", "480GB"),
        (json!({"rootDisk": {"minSize": null, "serial": "OTHER"}}), "RootDiskNotFound", "machineops.dev/root-disk"),
        (json!({"rootDisk": null, "allowErase": false}), "EraseNotAllowed", "kubectl machine host offer r1-01"),
        (json!({"allowErase": true, "management": "Unmanaged"}), "HostUnmanaged", "spec.management"),
    ];
    for (spec, want, word) in cases {
        world.patch::<Host>(HOST, json!({"spec": spec})).await;
        replace_fails(&world, &node, want, &[word]).await;
    }
    world.patch::<Host>(HOST, json!({"spec": {"management": "Managed"}})).await;

    let labels = json!({"spec": {"template": {"kubernetes": {"nodeLabels": {"a": "b,c=d"}}}}});
    world.patch::<MachineConfiguration>("worker", labels).await;
    replace_fails(&world, &node, "ConfigurationInvalid", &["b,c=d"]).await;
    world.class_shows("workers", "Ready", "ConfigurationInvalid").await;
    world.kubectl("machine allocate --class workers").await.failed_with(&["ClassNotReady", "b,c=d"]);

    world.kubectl("delete machineconfiguration worker").await.succeeded();
    replace_fails(&world, &node, "ConfigurationNotFound", &["worker"]).await;
}

#[tokio::test]
async fn an_allocation_that_cannot_start_says_why() {
    let mut world = World::empty(LabConfig::default()).await;
    world.start_operator(&[]).await;
    world.lab.apply(&world.lab.manifests().replace(&BmcConfig::default().password, "wrong")).await.unwrap();

    world
        .kubectl("machine allocate --class wrokers")
        .await
        .failed_with(&["MachineClass wrokers does not exist", "workers"]);
    world.create("MachineAllocation", "typo", json!({"classRef": {"name": "wrokers"}})).await;
    let status = world.allocation_shows("typo", "Allocated", "InvalidRequest").await.status.unwrap();
    assert_eq!(status.failure_reason, Some(FailureReason::InvalidRequest));
    assert!(status.failure_message.unwrap().contains("MachineClass wrokers does not exist"));
    world.kubectl("delete machineallocation typo").await.succeeded();

    world
        .create(
            "MachineAllocation",
            "picky",
            json!({"classRef": {"name": "workers"}, "requirements": [{"key": "rack", "operator": "In"}]}),
        )
        .await;
    world.allocation_shows("picky", "Allocated", "InvalidRequest").await;

    let no_host = world.kubectl("machine allocate --class workers --name web").await;
    no_host.failed_with(&["WaitingForCapacity", "r1-01", "machineops-system/bmc", "kubectl machine release web"]);
    assert!(world.kubectl("machine status").await.succeeded().contains("allocation web: WaitingForCapacity"));
    world.kubectl("machine power-on r1-01").await.failed_with(&["AuthFailed"]);
    assert_eq!(world.bmc().changes(), []);

    world.set_password(&BmcConfig::default().password).await;
    world.allocation_shows("web", "Allocated", "Allocated").await;
}

#[tokio::test]
async fn a_cluster_with_no_dns_service_needs_the_flag_and_its_host_comes_back_untouched() {
    let mut world = World::empty(LabConfig { kube_dns: false, ..LabConfig::default() }).await;
    world.start_operator(&[]).await;
    world.quick_start().await;
    world.kubectl("machine allocate --class workers --name web").await.failed_with(&["kube-dns", "--cluster-dns"]);
    world.allocation_shows("web", "Allocated", "BootstrapDataFailed").await;
    world.kubectl("machine release web --force").await.succeeded();
    assert_eq!((world.get::<Host>(HOST).await.unwrap().state(), world.bmc().changes()), (HostState::Available, vec![]));

    world.stop_operator().await;
    world.start_operator(&["--cluster-dns=192.0.2.53"]).await;
    world.allocate("again").await;
    assert!(world.sim().user_data().unwrap().contains("192.0.2.53"));
}

#[tokio::test]
async fn destructive_commands_need_the_name_or_force() {
    let (world, node) = World::allocated(&[]).await;
    for command in ["replace", "release", "power-off", "reboot"] {
        world.fails_harmlessly(&node, &format!("machine {command} web"), &["--force", "r1-01 (serial", &node]).await;
    }
    world
        .fails_harmlessly(&node, "machine replace nobody --force", &["no Machine, Host or allocation", "nobody"])
        .await;
    assert_eq!(world.list::<MachineOperation>().await.len(), 1);

    // `script` gives the command a terminal to ask on.
    let typed = async |answer: &str| {
        let line =
            format!("echo {answer} | script -qec '{} reboot web' /dev/null", env!("CARGO_BIN_EXE_kubectl-machine"));
        let output = tokio::process::Command::from(world.lab.command("sh")).args(["-c", &line]).output().await.unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("Type web to go ahead"), "{output:?}");
        (output.status.success(), world.list::<MachineOperation>().await.len())
    };
    assert_eq!(typed("yes").await, (false, 1));
    assert_eq!(typed("web").await, (true, 2));
}

#[tokio::test]
async fn of_two_disks_none_is_written_until_a_hint_names_one() {
    let world = World::start(1, &[]).await;
    let data_disk = world.sim().add_disk("DATA-1").unwrap();
    world.kubectl("machine allocate --class workers --name web").await.failed_with(&[
        "RootDiskAmbiguous",
        "DATA-1",
        "rootDisk",
    ]);
    assert_eq!((world.sim().disk_writes(), world.is_on(), world.bmc().media()), (0, false, None));
    world.kubectl("machine release web --force").await.succeeded();
    assert_eq!(world.sim().installer_boots(), 1, "there was nothing to erase");

    let root = world.lab.servers()[0].hardware.nameplate().disks[0].0.clone();
    world.patch::<Host>(HOST, json!({"spec": {"rootDisk": {"serial": root}}})).await;
    world.allocate("again").await;
    // The erase goes for the disk that was written, not for what the hint says now.
    world.patch::<Host>(HOST, json!({"spec": {"rootDisk": {"serial": "DATA-1"}}})).await;
    world.kubectl("machine release again --force").await.succeeded();
    assert!(!world.has_partition_table());
    assert_eq!(std::os::unix::fs::MetadataExt::blocks(&data_disk.metadata().unwrap()), 0);
}
