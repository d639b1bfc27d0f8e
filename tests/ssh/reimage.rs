use std::fs;

use k8s_openapi::api::core::v1::Node;
use machineops_crds::{Host, HostState, MachineClass};
use machineops_lab::Mood;
use machineops_lab::faults::Fault;
use serde_json::json;

use crate::support::{HOST, World, until};

const REPLACE: &str = "machine replace web --force";

#[tokio::test]
async fn a_replace_with_no_bmc_is_refused_before_the_drain_unless_it_can_work() {
    let world = World::over_ssh(1, &[]).await;
    let (system, node) = (world.system(), world.allocate("web").await);
    world.run_pod(&node, "db", |_| {}).await;
    for (path, content, words) in [
        ("/sys/kernel/security/lockdown", "none [integrity]", "lockdown"),
        ("/proc/sys/kernel/kexec_load_disabled", "1", "kexec_load_disabled"),
        ("/proc/meminfo", "MemTotal: 524288 kB", "MiB of memory"),
    ] {
        let before = system.read(path);
        system.write(path, content).unwrap();
        world.fails_harmlessly(&node, REPLACE, &[words, "not touched"]).await;
        system.write(path, before).unwrap();
    }
    // Only the kernel's own refusal shows this one.
    system.set_mood(Mood::Lockdown);
    world.fails_harmlessly(&node, REPLACE, &["KexecFailed", "not permitted"]).await;
    system.set_mood(Mood::Well);

    world.patch::<Host>(HOST, json!({"spec": {"rootDisk": {"serial": "OTHER"}}})).await;
    world.fails_harmlessly(&node, REPLACE, &["RootDiskNotFound", "nvme0n1"]).await;
    world.patch::<Host>(HOST, json!({"spec": {"rootDisk": null}})).await;

    world.sim().add_disk("DATA").unwrap();
    system.write("/etc/lab/label-of-disk-1", "cidata").unwrap();
    world.fails_harmlessly(&node, REPLACE, &["SeedConflict", "nvme1n1"]).await;
    system.write("/etc/lab/label-of-disk-1", "").unwrap();

    system.set_links(json!([{"ifname": "wg0", "link_type": "none"}, system.links()[0]]));
    world.fails_harmlessly(&node, REPLACE, &["OperatorUnreachable", "through wg0"]).await;
    system.set_links(json!([system.links()[1]]));

    // The operator knows this name, and the host does not.
    let image = world.lab.image().url.replace("127.0.0.1", "localhost");
    world
        .patch::<machineops_crds::Machine>(
            &node,
            json!({"spec": {"host": {"image": image, "imageChecksum": world.lab.image().checksum}}}),
        )
        .await;
    world.fails_harmlessly(&node, REPLACE, &["ImageUnreachable", "the host cannot fetch"]).await;

    fs::remove_file(system.path("/usr/local/sbin/kexec")).unwrap();
    if !std::path::Path::new("/usr/sbin/kexec").exists() {
        world.fails_harmlessly(&node, REPLACE, &["kexec-tools"]).await;
    }
    assert!(world.pods().get("db").await.unwrap().metadata.deletion_timestamp.is_none());
    assert!(!system.path("/var/lib/machineops/installer").exists());
    assert_eq!(system.changes(), ["start kubelet"]);
}

#[tokio::test]
async fn a_host_that_fetches_the_installer_waits_for_an_operator_that_restarts() {
    let mut world = World::with_running_servers(1).await;
    let faults = world.lab.inject_faults().await.unwrap();
    world.start_operator(&[]).await;
    world.register_over_ssh().await;
    world.allocate("web").await;

    faults.aim("ssh start", Fault::CrashAfter);
    let replacing = world.spawn(REPLACE);
    faults.request_hangs().await;
    world.kill_operator().await;
    tokio::time::sleep(std::time::Duration::from_secs(4)).await;
    world.start_operator(&[]).await;
    replacing.await.unwrap().succeeded();
    assert_eq!(world.sim().disk_writes(), 1);
}

#[tokio::test]
async fn an_installer_that_fails_stays_up_and_takes_the_next_job() {
    let world = World::over_ssh(1, &[]).await;
    let (sim, node) = (world.sim(), world.allocate("web").await);
    let (path, image) = (&world.lab.image().path, fs::read(&world.lab.image().path).unwrap());
    sim.hold_installer(true);
    let replacing = world.spawn(REPLACE);
    until("the installer starts", || sim.installer_boots() == 1).await;
    fs::write(path, &image[..image.len() / 2]).unwrap();
    sim.hold_installer(false);
    replacing.await.unwrap().failed_with(&["Image", "takes the next job"]);
    world.ssh_condition_becomes(HOST, "InstallerWaiting").await;

    fs::write(path, image).unwrap();
    world.kubectl(REPLACE).await.succeeded();
    world.ready_boot_id(&node).await;
    assert_eq!((sim.installer_boots(), world.bmc().changes()), (1, vec![]));
    let network = sim.network_config().unwrap();
    assert!(["192.0.2.7/24", "192.0.2.1", "192.0.2.53"].iter().all(|it| network.contains(it)), "{network}");
    world.ssh_condition_becomes(HOST, "Connected").await;
}

#[tokio::test]
async fn a_class_may_reimage_and_a_release_erases_only_on_request_and_after_a_warning() {
    let world = World::over_ssh(1, &[]).await;
    world.patch::<MachineClass>("workers", json!({"spec": {"onAllocate": "Reimage"}})).await;
    world.system().write("/root/data", "old").unwrap();
    world.allocate("web").await;
    assert!(world.has_partition_table() && world.system().read("/root/data").is_empty());
    world.kubectl("machine release web --force").await.succeeded();
    assert!(world.has_partition_table() && world.sim().disk_writes() == 1);

    world.host_becomes(HOST, HostState::Available).await;
    world.allocate("db").await;
    world.kubectl("machine release db --erase").await.failed_with(&["NO BMC"]);
    world.kubectl("machine release db --erase --force").await.succeeded();
    assert!(!world.has_partition_table() && world.list::<Node>().await.is_empty());

    world.ssh_condition_becomes(HOST, "InstallerWaiting").await;
    world.host_becomes(HOST, HostState::Available).await;
    world.ready_boot_id(&world.allocate("again").await).await;
    assert_eq!((world.sim().installer_boots(), world.bmc().changes()), (3, vec![]));
}
