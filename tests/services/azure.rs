use machineops_crds::Machine;
use machineops_lab::faults::Fault;
use machineops_lab::services::{Azure, Service};
use reqwest::Method;
use serde_json::{Value, json};

use super::{lives, switch};
use crate::support::World;
use crate::support::services::{ALLOCATE, QUICK, RELEASE, azure};

const CREATE: &str = "PUT Microsoft.Compute/virtualMachines";
const DELETE: &str = "DELETE Microsoft.Compute/virtualMachines";

#[tokio::test]
async fn an_azure_vm_is_allocated_replaced_and_released_also_across_kills() {
    lives(azure, [CREATE, DELETE, DELETE], &["install", "off", "delete", "install", "delete"]).await;
}

#[tokio::test]
async fn a_size_that_is_sold_out_leaves_nothing_and_the_next_is_taken_at_azures_pace() {
    let (world, azure, _) = World::with_service(azure, &QUICK).await;
    let gate = &azure.front().gate;
    azure.sell_out(Some("Standard_D2s_v5"));
    gate.script(CREATE, Azure::error(429, "TooManyRequests", "").with("retry-after", 3));
    gate.script("DELETE Microsoft.Network/networkInterfaces", Azure::error(400, "NicReservedForAnotherVm", ""));
    let name = world.allocate("web").await;
    let vm = azure.get(&Azure::id(&format!("Microsoft.Compute/virtualMachines/{name}"))).unwrap();
    assert_eq!(
        (&vm["properties"]["hardwareProfile"]["vmSize"], &vm["zones"]),
        (&json!("Standard_D4s_v5"), &json!(["1"]))
    );
    assert_eq!(azure.resources().await.unwrap().len(), 3);
    let tries = gate.requests(CREATE);
    assert!((tries[1] - tries[0]).as_secs() >= 3);
    switch(&world, &azure, "web").await;
    world.kubectl(RELEASE).await.succeeded();
    assert_eq!((azure.early_polls(), azure.resources().await.unwrap()), (0, vec![]));
    world.forget_web().await;

    let mut wrong = azure.front().secret.clone();
    wrong.insert("AZURE_CLIENT_SECRET".into(), "another".into());
    world.set_service_secret(json!(wrong)).await;
    world.kubectl(ALLOCATE).await.failed_with(&["AuthFailed", "AADSTS7000215"]);
}

/// As the portal makes one: its interface and its data disk are set to be deleted with it. Returns its ID.
fn create_pet(azure: &Azure) -> String {
    let [vm, nic, disk] = ["Compute/virtualMachines/pet", "Network/networkInterfaces/pet123", "Compute/disks/data"]
        .map(|resource| Azure::id(&format!("Microsoft.{resource}")));
    let address = json!({"name": "a", "properties": {"subnet": {"id": azure.front().config["subnetID"]}}});
    let properties = json!({
        "hardwareProfile": {"vmSize": "Standard_D2s_v5"},
        "storageProfile": {
            "imageReference": {"publisher": "Debian", "offer": "debian-12", "sku": "12-gen2", "version": "latest"},
            "osDisk": {"name": "pet-os", "createOption": "FromImage"},
            "dataDisks": [{"lun": 3, "createOption": "Attach", "deleteOption": "Delete", "managedDisk": {"id": disk}}],
        },
        "osProfile": {"computerName": "pet", "linuxConfiguration": {"ssh": {"publicKeys": [{"keyData": "ssh-rsa A"}]}}},
        "networkProfile": {"networkInterfaces": [{"id": nic, "properties": {"deleteOption": "Delete"}}]},
    });
    for (id, mut body) in [
        (&nic, json!({"properties": {"ipConfigurations": [address]}})),
        (&disk, json!({})),
        (&vm, json!({"tags": {"team": "search"}, "properties": properties})),
    ] {
        body["location"] = json!("westeurope");
        azure.as_owner(Method::PUT, id, &body).unwrap();
    }
    vm
}

#[tokio::test]
async fn a_vm_that_a_machine_names_is_rebuilt_with_its_interfaces_and_data_disks_even_after_a_failure() {
    let (mut world, azure, faults) = World::with_service(azure, &QUICK).await;
    azure.hurry();
    let id = create_pet(&azure);
    let metadata = json!({"name": "pet", "labels": {"machineops.dev/site": "west"}});
    let spec = json!({"configurationRef": {"name": "worker"}, "host": {"azure": {"resourceID": id}}});
    world
        .apply(json!({"apiVersion": "machineops.dev/v1alpha1", "kind": "Machine", "metadata": metadata, "spec": spec}))
        .await;
    let (old, replace) = (azure.get(&id).unwrap(), "machine replace pet --force");
    let kept = || {
        ["Network/networkInterfaces/pet123", "Compute/disks/data"].map(|it| {
            azure.get(&Azure::id(&format!("Microsoft.{it}"))).map(|it| it["properties"]["resourceGuid"].clone())
        })
    };
    let before = kept();

    world.patch::<Machine>("pet", json!({"spec": {"host": {"image": "Debian:debian-12:13:latest"}}})).await;
    world.kubectl(replace).await.failed_with(&["ImageNotFound"]);
    assert_eq!(azure.get(&id).as_ref(), Some(&old));
    world.patch::<Machine>("pet", json!({"spec": {"host": {"image": null}}})).await;

    // Once the old VM is gone, only what was stored says how to make the new one.
    azure.front().gate.script(CREATE, Azure::error(409, "OperationNotAllowed", "It exceeds the approved quota."));
    faults.aim(DELETE, Fault::CrashAfter);
    let replacing = world.spawn(replace);
    faults.request_hangs().await;
    world.kill_operator().await;
    world.start_operator(&QUICK).await;
    replacing.await.unwrap().failed_with(&["QuotaExceeded"]);
    assert_eq!(azure.get(&id), None);

    azure.set_image_size(64);
    world.kubectl(replace).await.succeeded();
    world.ready_boot_id("pet").await;
    let new = azure.get(&id).unwrap();
    let part = |vm: &Value, pointer: &str| vm.pointer(pointer).unwrap().clone();
    assert_ne!(part(&new, "/properties/vmId"), part(&old, "/properties/vmId"));
    for pointer in [
        "/tags/team",
        "/properties/hardwareProfile",
        "/properties/osProfile/linuxConfiguration/ssh",
        "/properties/networkProfile/networkInterfaces/0/id",
        "/properties/storageProfile/dataDisks/0/managedDisk/id",
        "/properties/storageProfile/dataDisks/0/lun",
    ] {
        assert_eq!(part(&new, pointer), part(&old, pointer));
    }
    assert_eq!(part(&new, "/properties/storageProfile/osDisk/diskSizeGB"), 64);
    assert_eq!((kept(), azure.resources().await.unwrap().len()), (before, 4));
    switch(&world, &azure, "pet").await;
}
