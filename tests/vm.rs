//! The main job with real firmware, installer, cloud-init, kubelet and kubeadm. Run it with `hack/test --vm`.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use machineops_crds::{HostState, MachineAllocation, MachineClass, MachineConfiguration};
use machineops_lab::{LabConfig, Servers};
use serde_json::{Value, json};

use crate::support::{HOST, World};

async fn use_bootstrap(world: &World, name: &str, script: &str, mut spec: Value) {
    world.create_config_map(name, json!({"run": script})).await;
    spec["bootstrap"]["filesRef"] = json!({"name": name});
    world.patch::<MachineClass>("workers", json!({"spec": spec})).await;
}

/// The image has no kubeadm, so a layer and the bootstrap files add it. The kubelet comes back as the class's artifact.
async fn use_kubeadm(world: &World, kubelet_digest: &str) {
    let (image, path) = (world.lab.image(), std::env::var_os("PATH").unwrap());
    let kubeadm = std::env::split_paths(&path).map(|folder| folder.join("kubeadm")).find(|it| it.is_file()).unwrap();
    std::os::unix::fs::symlink(kubeadm, image.path.with_file_name("kubeadm")).unwrap();
    world.lab.apply(include_str!("kubeadm-cluster.yaml")).await.unwrap();
    world.create_config_map("kubeadm-unit", json!({"unit": include_str!("kubeadm-layer.yaml")})).await;
    let url = format!("{}/kubeadm", image.url.rsplit_once('/').unwrap().0);
    let script = format!("mv /usr/bin/kubelet /root && /var/lib/machineops/fetch {url} '' /usr/bin/kubeadm");
    let spec = json!({
        "userData": {"flavor": "Kubeadm", "configMapRef": {"name": "kubeadm-unit"}},
        "bootstrap": {"agentArtifact": {"url": "file:///root/kubelet", "sha256": kubelet_digest}},
    });
    use_bootstrap(world, "kubeadm", &script, spec).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "boots a virtual machine: run `hack/test --vm`"]
async fn a_blank_vm_becomes_a_node_is_replaced_and_is_erased() {
    let path = |variable| std::env::var_os(variable).expect("run `hack/test --vm`").into();
    let servers =
        Servers::Vm { installer: path("MACHINEOPS_LAB_INSTALLER"), node_image: path("MACHINEOPS_LAB_NODE_IMAGE") };
    let mut world = World::empty(LabConfig { servers, ..LabConfig::default() }).await;
    world.start_operator(&[]).await;
    world.quick_start().await;
    let kubernetes = json!({"nodeLabels": {"tier": "gold"}, "registerWithTaints": ["lab=yes:PreferNoSchedule"]});
    world.patch::<MachineConfiguration>("worker", json!({"spec": {"template": {"kubernetes": kubernetes}}})).await;
    use_bootstrap(&world, "first", "echo first > /root/prepared", json!({})).await;
    let run = async |command: &str| println!("$ kubectl {command}\n{}", world.kubectl(command).await.succeeded());
    let vm = world.lab.servers()[0].vm().unwrap();
    let guest_boot_id = async || vm.shell("cat /proc/sys/kernel/random/boot_id").await.unwrap().trim().to_owned();
    let has_marker = async || vm.shell("ls /root").await.unwrap().contains("marker");
    assert!(!world.has_partition_table());

    run("machine allocate --class workers --name web").await;
    let status = world.get::<MachineAllocation>("web").await.unwrap().status.unwrap();
    let name = status.machine_ref.unwrap().name;
    let first_boot = world.ready_boot_id(&name).await;
    assert_eq!(first_boot, guest_boot_id().await);
    let node = world.get::<Node>(&name).await.unwrap();
    assert_eq!(node.labels()["tier"], "gold");
    let spec = node.spec.unwrap();
    assert_eq!(spec.provider_id, status.provider_id);
    assert!(spec.taints.unwrap().iter().any(|taint| taint.key == "lab"));

    assert_eq!(vm.shell("cat /root/prepared").await.unwrap().trim(), "first");

    let kubelet_digest = vm.shell("sha256sum /usr/bin/kubelet").await.unwrap().trim()[..64].to_owned();
    use_kubeadm(&world, &kubelet_digest).await;
    vm.shell("touch /root/marker && sync").await.unwrap();
    assert!(has_marker().await);
    run("machine replace web --force").await;
    let second_boot = world.ready_boot_id(&name).await;
    assert_ne!(second_boot, first_boot);
    assert_eq!(second_boot, guest_boot_id().await);
    assert!(!has_marker().await);
    assert!(vm.shell("cat /var/lib/kubelet/kubeadm-flags.env").await.unwrap().contains("tier=gold"));
    assert_eq!(world.get::<Node>(&name).await.unwrap().spec.unwrap().provider_id, status.provider_id);
    assert!(world.has_partition_table() && world.join_tokens().await.is_empty());

    run("machine release web --force").await;
    assert!(!world.is_on() && !world.has_partition_table());
    assert!(world.list::<Node>().await.is_empty());
    world.host_becomes(HOST, HostState::Available).await;
}
