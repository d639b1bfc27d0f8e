//! A server with no BMC, with a real systemd, sudo and kexec.

use std::fs::{self, File};
use std::process::Command;

use k8s_openapi::api::core::v1::Node;
use machineops_crds::{HostState, MachineAllocation, MachineClass};
use machineops_lab::keygen;
use machineops_lab::vm::MACS;
use serde_json::json;

use super::{ADDRESS, await_ready_in_this_boot, built, firmware_boots, run, start};
use crate::support::{HOST, World};

/// What its hoster did: the image, a static address on a VLAN over a bond, and a login.
async fn set_up_by_hand(world: &World) -> std::net::SocketAddr {
    let server = &world.lab.servers()[0];
    let (vm, key) = (server.vm().unwrap(), world.lab.dir().join("key"));
    let disk = File::options().write(true).open(vm.disk_path()).unwrap();
    let unpacked = Command::new("zstd").arg("-dc").arg(built("MACHINEOPS_LAB_NODE_IMAGE")).stdout(disk).status();
    assert!(unpacked.unwrap().success());
    vm.connect_to_trunk(42);
    let address = vm.forward_ssh(ADDRESS.parse().unwrap()).unwrap();
    server.hardware.power_on(Default::default()).await.unwrap();

    let card = |mac| json!({"match": {"macaddress": mac}});
    let netplan = json!({"network": {
        "version": 2,
        "ethernets": {"a": card(MACS[0]), "b": card(MACS[1])},
        "bonds": {"both": {"interfaces": ["a", "b"], "parameters": {"mode": "active-backup", "mii-monitor-interval": 100}}},
        "vlans": {"up": {
            "id": 42, "link": "both", "addresses": [format!("{ADDRESS}/24")],
            "routes": [{"to": "default", "via": "10.0.2.2"}], "nameservers": {"addresses": ["10.0.2.3"]},
        }},
    }});
    let public = keygen(&key, &["-t", "ed25519"]).unwrap();
    let script = format!(
        "set -e
        cloud-init status --wait || true
        touch /etc/cloud/cloud-init.disabled /root/marker
        rm -f /etc/systemd/network/80-dhcp.network /etc/netplan/*
        echo '{netplan}' >/etc/netplan/own.yaml && netplan generate && systemctl restart systemd-networkd
        useradd -m hoster && echo 'hoster ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/hoster
        mkdir ~hoster/.ssh && echo '{public}' >~hoster/.ssh/authorized_keys
        systemctl enable --now ssh"
    );
    vm.shell(&script).await.unwrap();
    world.set_ssh_key(HOST, &fs::read_to_string(key).unwrap(), "").await;
    address
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "boots a virtual machine: run `hack/test --vm`"]
async fn a_running_vm_with_no_bmc_is_joined_soft_rebooted_and_replaced_through_kexec() {
    let world = start("MACHINEOPS_LAB_NODE_IMAGE").await;
    let (vm, address) = (world.lab.servers()[0].vm().unwrap(), set_up_by_hand(&world).await);
    let shell = async |command: &str| vm.shell(command).await.unwrap().trim().to_owned();
    world.create_ssh_class().await;
    let ssh = json!({"host": address.to_string(), "username": "hoster", "privateKeyRef": {"name": HOST}});
    world.create("Host", HOST, json!({"ssh": ssh, "allowErase": true})).await;
    world.host_becomes(HOST, HostState::Available).await;
    run(&world, "machine host check r1-01").await;

    world.patch::<MachineClass>("workers", json!({"spec": {"kexec": true}})).await;
    let mut boots = Vec::new();
    for (command, keeps_disk, through_firmware) in [
        ("machine allocate --class workers --name web", true, 0),
        ("machine soft-reboot web --force", true, 1),
        ("machine replace web --force", false, 0),
    ] {
        let before = firmware_boots(vm);
        run(&world, command).await;
        assert_eq!(firmware_boots(vm) - before, through_firmware);
        let name = world.get::<MachineAllocation>("web").await.unwrap().status.unwrap().machine_ref.unwrap().name;
        let boot = await_ready_in_this_boot(&world, vm, &name).await;
        assert_eq!(shell("ls /root").await.contains("marker"), keeps_disk);
        assert!(!boots.contains(&boot));
        boots.push(boot);
    }
    let network = shell("ip -o address; ip -d -o link show type vlan; cat /proc/net/bonding/*").await;
    assert!([&format!("{ADDRESS}/24"), "id 42", MACS[0], MACS[1]].iter().all(|it| network.contains(it)), "{network}");

    run(&world, "machine node-reboot web").await;
    run(&world, "machine release web --force").await;
    assert_eq!(shell("systemctl is-active kubelet; ls /var/lib/kubelet").await, "inactive");
    assert!(world.list::<Node>().await.is_empty() && world.has_partition_table());
    assert_eq!(world.bmc().changes(), []);
}
