use std::fs;

use k8s_openapi::api::core::v1::Node;
use machineops_crds::{Host, HostState, MachineAllocation, MachineClass, OperationKind, PowerState, Step};
use machineops_lab::Mood;
use serde_json::json;

use crate::support::{HOST, World, until};

const KUBELET: &str = "/usr/local/bin/kubelet";
const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";

#[tokio::test]
async fn a_running_server_is_joined_as_it_is_and_its_release_undoes_that() {
    let world = World::over_ssh(1, &[]).await;
    let (system, nameplate) = (world.system(), world.lab.servers()[0].hardware.nameplate());
    let status = world.patch::<Host>(HOST, json!({"spec": {"allowErase": false}})).await.status.unwrap();
    let inventory = status.inventory.unwrap();
    assert_eq!(status.power_state, PowerState::On);
    let shown = serde_json::to_string(&inventory).unwrap();
    for fact in
        [&nameplate.serial, &nameplate.model, &nameplate.mac, &nameplate.uuid.to_string(), &nameplate.disks[0].0]
    {
        assert!(shown.contains(fact), "{fact} in {shown}");
    }
    assert!(!system.path("/var/lib/machineops").exists(), "registering only reads");

    let text = "$(touch /root/ran) `touch /root/ran` ';touch /root/ran";
    let files =
        json!({"write_files": [{"path": "/etc/motd", "content": text}], "runcmd": [["ln", "-s", text, "/root/link"]]});
    world.create_config_map("own", json!({"own": files.to_string()})).await;
    world.patch::<MachineClass>("workers", json!({"spec": {"userData": {"configMapRef": {"name": "own"}}}})).await;
    system.write("/etc/motd", "welcome").unwrap();
    system.write("/root/data", "mine").unwrap();
    let node = world.allocate("web").await;
    world.ready_boot_id(&node).await;
    assert_eq!(system.read("/etc/motd"), text);
    assert_eq!(fs::read_link(system.path("/root/link")).unwrap().to_str(), Some(text));
    assert!(!system.path("/root/ran").exists() && world.join_tokens().await.is_empty());
    world.fails_harmlessly(&node, "machine replace web --force", &["EraseNotAllowed"]).await;
    world.fails_harmlessly(&node, "machine power-off web --force", &["needs a BMC"]).await;

    world.kubectl("machine release web").await.failed_with(&["its data stay"]);
    world.kubectl("machine release web --force").await.succeeded();
    assert!(world.list::<Node>().await.is_empty());
    assert_eq!(system.changes(), ["start kubelet", "stop kubelet"]);
    for path in [KUBELET_CONFIG, "/etc/kubernetes/kubelet.conf", "/etc/kubernetes/bootstrap-kubelet.conf"] {
        assert!(!system.path(path).exists(), "{path}");
    }
    assert_eq!([system.read("/etc/motd"), system.read("/root/data")], ["welcome", "mine"]);
    assert_eq!(world.all_changes(), [(vec![], 0)]);

    world.host_becomes(HOST, HostState::Available).await;
    system.write("/etc/kubernetes/kubelet.conf", "of another cluster").unwrap();
    world.kubectl("machine allocate --class workers --name db").await.failed_with(&["HostInUse", "adopt"]);
    world.kubectl("machine release db --force").await.succeeded();
    assert_eq!(system.read("/etc/kubernetes/kubelet.conf"), "of another cluster");
}

#[tokio::test]
async fn only_a_server_with_no_kubelet_gets_the_artifact_and_only_if_its_digest_is_right() {
    let world = World::over_ssh(1, &[]).await;
    let (system, artifact) = (world.system(), "#!/bin/sh\n# from the class\n");
    let (url, digest) = ("file:///root/kubelet", world.serve("kubelet", artifact).1);
    system.write("/root/kubelet", artifact).unwrap();
    let life = async |name: &str, digest: &str| {
        let bootstrap = json!({"agentArtifact": {"url": url, "sha256": digest}});
        world.patch::<MachineClass>("workers", json!({"spec": {"bootstrap": bootstrap}})).await;
        world.host_becomes(HOST, HostState::Available).await;
        let allocated = world.kubectl(&format!("machine allocate --class workers --name {name}")).await;
        world.kubectl(&format!("machine release {name} --force")).await.succeeded();
        allocated
    };
    life("has-one", &digest).await.succeeded();
    assert_eq!(system.read(KUBELET), "#!/bin/sh\n");

    fs::remove_file(system.path(KUBELET)).unwrap();
    life("wrong", &"0".repeat(64)).await.failed_with(&["JoinFailed", &digest]);
    assert!(!system.path(KUBELET).exists() && !system.path(KUBELET_CONFIG).exists());

    life("right", &digest).await.succeeded();
    assert_eq!(system.read(KUBELET), artifact);
}

#[tokio::test]
async fn b35_a_join_runs_once_through_a_dropped_connection_a_new_operator_and_a_reboot() {
    let mut world = World::over_ssh(1, &[]).await;
    let script = "#!/bin/sh\necho run >>/root/runs\nuntil [ -e /root/go ]; do sleep 0.1; done\nrm /root/go\n";
    world.create_config_map("slow", json!({"run": script})).await;
    world.patch::<MachineClass>("workers", json!({"spec": {"bootstrap": {"filesRef": {"name": "slow"}}}})).await;
    let runs = |world: &World| world.system().read("/root/runs").lines().count();

    let allocating = world.spawn("machine allocate --class workers --name web");
    until("the script runs", || runs(&world) == 1).await;
    world.kill_operator().await;
    world.start_operator(&[]).await;
    world.reaches(OperationKind::HostAllocate, Step::Join).await;
    world.kill_operator().await;
    world.system().write("/root/go", "").unwrap();
    let steps = world.system().path("/var/lib/machineops/steps");
    let has_ended = || fs::read_dir(&steps).unwrap().any(|step| step.unwrap().path().join("result").exists());
    until("the join ends with nobody connected", has_ended).await;
    world.restart_server(&world.lab.servers()[0]).await;
    world.start_operator(&[]).await;
    allocating.await.unwrap().succeeded();
    world.kubectl("machine soft-reboot web --force").await.succeeded();
    assert_eq!((runs(&world), world.system().changes()), (1, vec!["start kubelet", "reboot"]));
    world.kubectl("machine release web --force").await.succeeded();

    world.host_becomes(HOST, HostState::Available).await;
    let allocating = world.spawn("machine allocate --class workers --name db");
    until("the script runs", || runs(&world) == 2).await;
    world.restart_server(&world.lab.servers()[0]).await;
    allocating.await.unwrap().failed_with(&["StepInterrupted", "not run again"]);
    assert!(world.get::<MachineAllocation>("db").await.unwrap().status.unwrap().failure_reason.is_some());
    world.kubectl("machine release db --force").await.succeeded();
    assert_eq!(runs(&world), 2);
    assert!(world.join_tokens().await.is_empty());
}

#[tokio::test]
async fn a_release_undoes_only_a_join_that_began_and_never_while_a_pod_or_its_volume_is_left() {
    let world = World::over_ssh(1, &[]).await;
    world.patch::<Host>(HOST, json!({"spec": {"ssh": {"username": "root"}}})).await;
    let system = world.system();
    system.set_mood(Mood::SudoWantsPassword);
    fs::remove_file(system.path("/etc/systemd/system/kubelet.service")).unwrap();
    system.write("/var/lib/kubelet/mine", "data").unwrap();
    world.create_config_map("own", json!({"own": "packages: [vim]"})).await;
    world.patch::<MachineClass>("workers", json!({"spec": {"userData": {"configMapRef": {"name": "own"}}}})).await;
    world.kubectl("machine allocate --class workers --name db").await.failed_with(&["only cloud-init"]);
    world.kubectl("machine release db --force").await.succeeded();
    assert_eq!(system.read("/var/lib/kubelet/mine"), "data");

    world.patch::<MachineClass>("workers", json!({"spec": {"userData": null}})).await;
    world.host_becomes(HOST, HostState::Available).await;
    let node = world.allocate("web").await;
    let (volume, pod) = ("/var/lib/kubelet/pods/a b", "/sys/fs/cgroup/kubepods/pod1/cgroup.procs");
    system.write(&format!("{volume}/table"), "rows").unwrap();
    system.write("/proc/mounts", format!("/dev/rbd0 {} ext4 rw 0 0\n", volume.replace(' ', "\\040"))).unwrap();
    system.write(pod, "4194303\n").unwrap();
    world.kubectl("machine release web --force").await.failed_with(&["LeaveFailed", "process 4194303"]);
    system.write(pod, "").unwrap();
    world.kubectl("machine release web --force").await.failed_with(&["LeaveFailed", "a b is still mounted"]);
    assert!(system.read(&format!("{volume}/table")) == "rows" && world.get::<Node>(&node).await.is_some());
    system.write("/proc/mounts", "").unwrap();
    world.kubectl("machine release web --force").await.succeeded();
}
