//! A real kexec from the installer into the system that it has written.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use machineops_crds::{MachineAllocation, MachineClass, MachineOperation, Step};
use serde_json::json;

use super::{await_ready_in_this_boot, firmware_boots, run, start};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "boots a virtual machine: run `hack/test --vm`"]
async fn with_kexec_a_vm_goes_through_its_firmware_once_and_then_reboots_from_its_disk() {
    let world = start("MACHINEOPS_LAB_NODE_IMAGE").await;
    world.quick_start().await;
    let vm = world.lab.servers()[0].vm().unwrap();
    run(&world, "machine allocate --class workers --name web").await;
    assert_eq!(firmware_boots(vm), 2);
    let node = world.get::<MachineAllocation>("web").await.unwrap().status.unwrap().machine_ref.unwrap().name;
    let command_line = vm.shell("cat /proc/cmdline").await.unwrap();

    world.patch::<MachineClass>("workers", json!({"spec": {"kexec": true}})).await;
    run(&world, "machine replace web --force").await;
    assert_eq!(firmware_boots(vm), 3);
    let by_kexec = await_ready_in_this_boot(&world, vm, &node).await;
    // The loader puts the name of the initrd first.
    assert!(
        command_line.trim().ends_with(vm.shell("test -d /sys/firmware/efi && cat /proc/cmdline").await.unwrap().trim())
    );
    for operation in world.list::<MachineOperation>().await {
        let steps = &operation.target().unwrap().steps;
        let end = |name| steps.iter().find(|step| step.name == name).unwrap().ended_at.clone().unwrap().0;
        let took = end(Step::JoinNode).duration_since(end(Step::WriteImage)).as_secs();
        println!("{:?}: {took} s from the written disk to a Ready Node.", operation.spec.operation_kind);
    }

    vm.shell("sync; systemd-run --on-active=1 systemctl reboot").await.unwrap();
    // Not through the shell, whose input the firmware and the loader would take for keys.
    let is_back = async {
        while json!(world.get::<Node>(&node).await.unwrap().status)["nodeInfo"]["bootID"] == by_kexec {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(600), is_back).await.unwrap();
    assert_ne!(await_ready_in_this_boot(&world, vm, &node).await, by_kexec);
    assert_eq!((firmware_boots(vm), world.bmc().has_leftovers()), (4, false));
}
