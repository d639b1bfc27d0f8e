//! The main job with real firmware, installer, cloud-init, kubelet and kubeadm. Run it with `hack/test --vm`.

mod kexec;
mod over_ssh;

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use machineops_crds::{Host, HostState, MachineAllocation, MachineClass, MachineConfiguration};
use machineops_lab::vm::{DISK_SERIAL, GUEST_GATEWAY, MACS, VmHost};
use machineops_lab::{LabConfig, Servers, sample_image};
use serde_json::{Value, json};

use crate::support::{HOST, World};

const ADDRESS: &str = "10.0.2.77";
const ADDRESS6: &str = "fd00:77::77";

fn built(variable: &str) -> PathBuf {
    std::env::var_os(variable).expect("run `hack/test --vm`").into()
}

async fn start(image_variable: &str) -> World {
    let servers = Servers::Vm { installer: built("MACHINEOPS_LAB_INSTALLER"), node_image: built(image_variable) };
    let mut world = World::empty(LabConfig { servers, ..LabConfig::default() }).await;
    world.start_operator(&[]).await;
    world
}

async fn run(world: &World, command: &str) {
    let start = Instant::now();
    let printed = world.kubectl(command).await.succeeded();
    println!("$ kubectl {command}\n{printed}That took {} s.", start.elapsed().as_secs());
}

/// The firmware says this each time that it hands over to a loader.
fn firmware_boots(vm: &VmHost) -> usize {
    String::from_utf8_lossy(&fs::read(vm.console_log()).unwrap()).matches("BdsDxe: starting Boot").count()
}

fn sha256(path: &Path) -> String {
    String::from_utf8(Command::new("sha256sum").arg(path).output().unwrap().stdout).unwrap()[..64].to_owned()
}

/// Puts the mirror on the image server, and returns the `downloads` that find it at `base`.
fn serve_mirror(world: &World, base: &str) -> Value {
    let served = world.lab.image().path.parent().unwrap();
    let unpacked = Command::new("tar").arg("-xf").arg(built("MACHINEOPS_LAB_MIRROR")).current_dir(served).status();
    assert!(unpacked.unwrap().success());
    let only_entry = |folder: &Path| fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    let release = |project: &str| {
        let folder = only_entry(&served.join(project));
        let (version, digest) = (folder.file_name().unwrap().to_str(), sha256(&only_entry(&folder)));
        json!({"mirror": format!("{base}/{project}"), "version": version, "sha256": digest})
    };
    // With no version, so they are found only under the cluster's.
    let kubernetes = |program: &str| {
        let digest = sha256(&only_entry(&served.join("kubernetes")).join("bin/linux/amd64").join(program));
        json!({"mirror": format!("{base}/kubernetes"), "sha256": digest})
    };
    json!({
        "kubelet": kubernetes("kubelet"),
        "kubeadm": kubernetes("kubeadm"),
        "containerd": release("containerd"),
        "runc": release("runc"),
        "cniPlugins": release("cni"),
    })
}

fn image_server(world: &World) -> &str {
    world.lab.image().url.rsplit_once('/').unwrap().0
}

async fn use_bootstrap(world: &World, name: &str, script: &str, mut spec: Value) {
    world.create_config_map(name, json!({"run": script})).await;
    spec["bootstrap"]["filesRef"] = json!({"name": name});
    world.patch::<MachineClass>("workers", json!({"spec": spec})).await;
}

/// The image has no kubeadm, so the user data fetches it. The kubelet comes back as the class's artifact.
async fn use_kubeadm(world: &World, kubelet_digest: &str) {
    world.lab.apply(include_str!("kubeadm-cluster.yaml")).await.unwrap();
    let spec = json!({
        "userData": {"flavor": "Kubeadm", "downloads": serve_mirror(world, image_server(world))},
        "bootstrap": {"agentArtifact": {"url": "file:///root/kubelet", "sha256": kubelet_digest}},
    });
    use_bootstrap(world, "kubeadm", "mv /usr/bin/kubelet /root", spec).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "boots a virtual machine: run `hack/test --vm`"]
async fn a_blank_vm_becomes_a_node_is_replaced_and_is_erased() {
    let world = start("MACHINEOPS_LAB_NODE_IMAGE").await;
    world.quick_start().await;
    let kubernetes = json!({"nodeLabels": {"tier": "gold"}, "registerWithTaints": ["lab=yes:PreferNoSchedule"]});
    world.patch::<MachineConfiguration>("worker", json!({"spec": {"template": {"kubernetes": kubernetes}}})).await;
    use_bootstrap(&world, "first", "echo first > /root/prepared", json!({})).await;
    let vm = world.lab.servers()[0].vm().unwrap();
    let guest_boot_id = async || vm.shell("cat /proc/sys/kernel/random/boot_id").await.unwrap().trim().to_owned();
    let has_marker = async || vm.shell("ls /root").await.unwrap().contains("marker");
    assert!(!world.has_partition_table());

    run(&world, "machine allocate --class workers --name web").await;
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
    run(&world, "machine replace web --force").await;
    let second_boot = world.ready_boot_id(&name).await;
    assert_ne!(second_boot, first_boot);
    assert_eq!(second_boot, guest_boot_id().await);
    assert!(!has_marker().await);
    assert!(vm.shell("cat /var/lib/kubelet/kubeadm-flags.env").await.unwrap().contains("tier=gold"));
    assert_eq!(world.get::<Node>(&name).await.unwrap().spec.unwrap().provider_id, status.provider_id);
    assert!(world.has_partition_table() && world.join_tokens().await.is_empty());

    run(&world, "machine release web --force").await;
    assert!(!world.is_on() && !world.has_partition_table());
    assert!(world.list::<Node>().await.is_empty());
    world.host_becomes(HOST, HostState::Available).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "boots a virtual machine: run `hack/test --vm`"]
async fn a_vm_with_two_disks_no_dhcp_and_a_qcow2_image_without_a_kubelet_becomes_a_ready_node() {
    let world = start("MACHINEOPS_LAB_STOCK_IMAGE").await;
    let vm = world.lab.servers()[0].vm().unwrap();
    vm.connect_to_trunk(42);
    // It is large enough for the image, and has what an erase would clear: tables, partitions and a last MiB.
    let other_disk = vm.add_disk("LABDATA0", 2 << 30).unwrap();
    let file = File::options().write(true).open(&other_disk).unwrap();
    let sample = world.lab.dir().join("sample.zst");
    fs::write(&sample, sample_image().unwrap()).unwrap();
    file.write_all_at(&Command::new("zstd").arg("-dc").arg(sample).output().unwrap().stdout, 0).unwrap();
    file.write_all_at(&[0x5a; 1 << 20], (2 << 30) - (1 << 20)).unwrap();
    let other_digest = sha256(&other_disk);

    world.quick_start().await;
    let network = json!({
        "bond": {"mode": "active-backup", "macs": MACS},
        "vlan": 42,
        "mtu": 1480,
        "addresses": [format!("{ADDRESS}/24"), format!("{ADDRESS6}/64")],
        "gateway": "10.0.2.2",
        "gateway6": "fd00:77::1",
        "dns": ["10.0.2.3"],
    });
    world.patch::<Host>(HOST, json!({"spec": {"rootDisk": {"serial": DISK_SERIAL}, "network": network}})).await;
    let ca = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    // It has no proxy: the operator would use that too, and outside the guest its address may be a stranger's.
    let site = json!({
        "caBundle": ca,
        "ntpServers": [GUEST_GATEWAY],
        "userData": {"downloads": serve_mirror(&world, image_server(&world)), "configMapRef": {"name": "swap"}},
    });
    world.create_config_map("swap", json!({"swap": "swap: {filename: /swap.img, size: 16M}"})).await;
    world.create("Site", "west", site).await;
    let class = json!({
        "provider": "Redfish",
        "siteRef": {"name": "west"},
        "hostSelector": {},
        "configurationRef": {"name": "worker"},
    });
    world.create("MachineClass", "west", class).await;

    run(&world, "machine allocate --class west --name web").await;
    let name = world.get::<MachineAllocation>("web").await.unwrap().status.unwrap().machine_ref.unwrap().name;
    let log = "cloud-init status --wait >/dev/null && cat /var/log/cloud-init-output.log";
    let printed = vm.shell(log).await.unwrap();
    for project in ["runc", "cni", "containerd", "kubernetes"] {
        assert!(printed.contains(&format!("installing {}/{project}/", image_server(&world))), "{printed}");
    }
    check_installed_system(&world, vm, &name, &ca).await;
    assert_eq!(sha256(&other_disk), other_digest);

    // Nothing is fetched again at the next boot, and nothing that the kubelet needs is lost.
    let installed = "stat -c '%n %i %Y' /usr/local/bin/* /opt/cni/bin/*";
    let before = vm.shell(&format!("sync; {installed}")).await.unwrap();
    run(&world, "machine reboot web --force").await;
    assert_eq!(vm.shell(&format!("cloud-init status --wait >/dev/null && {installed}")).await.unwrap(), before);
    check_installed_system(&world, vm, &name, &ca).await;

    // The project's own image takes the same network and Site, and needs no download.
    let node_image = built("MACHINEOPS_LAB_NODE_IMAGE");
    std::os::unix::fs::symlink(&node_image, world.lab.image().path.with_file_name("node")).unwrap();
    let host = json!({
        "image": format!("{}/node", image_server(&world)),
        "imageChecksum": format!("sha256:{}", sha256(&node_image)),
    });
    world.patch::<MachineConfiguration>("worker", json!({"spec": {"template": {"host": host}}})).await;
    run(&world, "machine replace web --force").await;
    assert!(!vm.shell(log).await.unwrap().contains("installing"));
    assert!(!vm.shell("ls /etc/systemd/network").await.unwrap().lines().any(|name| name == "80-dhcp.network"));
    check_installed_system(&world, vm, &name, &ca).await;
    assert_eq!(sha256(&other_disk), other_digest);
}

/// A reboot is over before its kubelet is back. Returns the boot's ID.
async fn await_ready_in_this_boot(world: &World, vm: &VmHost, node: &str) -> String {
    let boot = vm.shell("cat /proc/sys/kernel/random/boot_id").await.unwrap().trim().to_owned();
    for state in [&format!("jsonpath={{.status.nodeInfo.bootID}}={boot}"), "condition=Ready"] {
        let is_so = world.kubectl(&format!("wait node/{node} --for {state} --timeout 3m")).await.success;
        assert!(is_so, "no {state}: {:?}", vm.shell("journalctl -b -n 40 -u kubelet -u containerd | cat").await);
    }
    boot
}

async fn check_installed_system(world: &World, vm: &VmHost, node: &str, ca: &str) {
    let shell = async |command: &str| vm.shell(command).await.unwrap();
    await_ready_in_this_boot(world, vm, node).await;
    let addresses = world.get::<Node>(node).await.unwrap().status.unwrap().addresses.unwrap();
    assert!(addresses.iter().any(|it| it.type_ == "InternalIP" && it.address == ADDRESS), "{addresses:?}");

    // The images have under 1 GiB, and the disk 8.
    let root = "df -B1 --output=size / | tail -1; blockdev --getsize64 $(findmnt -no SOURCE /)";
    let sizes: Vec<u64> = shell(root).await.split_whitespace().map(|size| size.parse().unwrap()).collect();
    assert!(sizes[0] > 7 << 30 && sizes[1] > 7 << 30, "{sizes:?}");

    for (command, words) in [
        ("ip -o address", &[&format!("{ADDRESS}/24"), &*format!("{ADDRESS6}/64")][..]),
        ("ip route; ip -6 route", &["default via 10.0.2.2", "default via fd00:77::1"]),
        ("ip -d -o link show type vlan", &["id 42", "mtu 1480"]),
        ("cat /proc/net/bonding/*", &["active-backup", MACS[0], MACS[1]]),
        ("cat /var/lib/machineops/resolv.conf", &["nameserver 10.0.2.3"]),
        ("timedatectl show-timesync", &[&format!("SystemNTPServers={GUEST_GATEWAY}")]),
        ("tail -30 /etc/ssl/certs/ca-certificates.crt", &[ca.trim()]),
        ("ls /swap.img; echo swaps $(tail -n +2 /proc/swaps | wc -l)", &["swaps 0"]),
        ("sysctl net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables", &["forward = 1", "iptables = 1"]),
    ] {
        let printed = shell(command).await;
        assert!(words.iter().all(|word| printed.contains(word)), "wanted {words:?} from `{command}`: {printed}");
    }

    // The Node lives on when its bond loses the card in use.
    shell("ip link set $(cat /sys/class/net/*/bonding/active_slave) down").await;
    shell(include_str!("vm/pod-image.sh")).await;
    world.run_pod(node, "sleeper", |pod| pod["spec"]["containers"][0]["image"] = json!("lab.invalid/sleep:1")).await;
    let pod = world.pods().get("sleeper").await.unwrap().status.unwrap();
    assert!(pod.pod_ip.as_ref().unwrap().starts_with("10.244.7."), "{pod:?}");
    assert!(shell("cat /proc/$(pgrep -n sleep)/cgroup").await.contains("/kubepods.slice/"));
    world.kubectl("delete pod sleeper --grace-period=1").await.succeeded();
}
