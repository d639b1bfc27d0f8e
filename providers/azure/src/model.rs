//! The JSON of a VM: a new one, and the successor of one that exists.

use machineops_provider_sdk::{Offering, PowerState, ProviderError, reason};
use serde_json::{Value, json};

use crate::Result;
use crate::config::Config;
use crate::machine::VmId;

const OS_DISK: &str = "/properties/storageProfile/osDisk";
const DATA_DISKS: &str = "/properties/storageProfile/dataDisks";
const NICS: &str = "/properties/networkProfile/networkInterfaces";
/// What Azure sets, and what belongs to the old system.
const NOT_CARRIED_OVER: [&str; 19] = [
    "/id",
    "/name",
    "/type",
    "/etag",
    "/managedBy",
    "/resources",
    "/systemData",
    "/identity/principalId",
    "/identity/tenantId",
    "/properties/provisioningState",
    "/properties/instanceView",
    "/properties/vmId",
    "/properties/timeCreated",
    "/properties/userData",
    "/properties/osProfile/customData",
    "/properties/osProfile/adminPassword",
    "/properties/osProfile/requireGuestProvisionSignal",
    "/properties/storageProfile/imageReference/exactVersion",
    "/properties/storageProfile/osDisk/managedDisk/id",
];

pub fn text(value: &Value, pointer: &str) -> Option<String> {
    value.pointer(pointer)?.as_str().map(str::to_owned)
}

pub fn items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Unlike indexing, it makes room whatever the service has put on the way.
pub fn set(value: &mut Value, pointer: &str, new: Value) {
    let place = pointer.split('/').skip(1).fold(value, |place, key| {
        if !place.is_object() {
            *place = json!({});
        }
        &mut place[key]
    });
    *place = new;
}

pub fn remove(value: &mut Value, pointer: &str) {
    let (parent, key) = pointer.rsplit_once('/').unwrap_or_default();
    value.pointer_mut(parent).and_then(Value::as_object_mut).map(|parent| parent.remove(key));
}

pub fn tag<'a>(resource: &'a Value, name: &str) -> Option<&'a str> {
    resource["tags"].as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.as_str()
}

/// In lower case.
pub fn provisioning_state(resource: &Value) -> String {
    text(resource, "/properties/provisioningState").unwrap_or_default().to_lowercase()
}

pub fn is_settled(resource: &Value) -> bool {
    matches!(provisioning_state(resource).as_str(), "succeeded" | "failed" | "canceled")
}

/// The entry of the instance view whose code starts so.
pub fn status<'a>(vm: &'a Value, prefix: &str) -> &'a Value {
    let statuses = items(vm, "/properties/instanceView/statuses");
    statuses.iter().find(|it| it["code"].as_str().is_some_and(|code| code.starts_with(prefix))).unwrap_or(&Value::Null)
}

pub fn power(vm: &Value) -> PowerState {
    match status(vm, "PowerState/")["code"].as_str() {
        Some("PowerState/running") => PowerState::On,
        Some("PowerState/stopped" | "PowerState/deallocated") => PowerState::Off,
        _ => PowerState::Unknown,
    }
}

pub fn new_nic(config: &Config) -> Value {
    let address = json!({"primary": true, "privateIPAllocationMethod": "Dynamic", "subnet": {"id": config.subnet}});
    let properties = json!({"ipConfigurations": [{"name": "primary", "properties": address}]});
    let mut nic = json!({"location": config.location, "tags": config.tags, "properties": properties});
    config.security_group.iter().for_each(|id| set(&mut nic, "/properties/networkSecurityGroup/id", json!(id)));
    nic
}

pub fn new_vm(config: &Config, id: &VmId, offering: &Offering) -> Value {
    let key = json!({"path": format!("/home/{}/.ssh/authorized_keys", config.admin), "keyData": config.ssh_key});
    let mut vm = json!({"location": config.location, "tags": config.tags, "properties": {
        "hardwareProfile": {"vmSize": offering.instance_type},
        "storageProfile": {"osDisk": {"managedDisk": {"storageAccountType": config.disk_type}}},
        "osProfile": {
            "computerName": id.name,
            "adminUsername": config.admin,
            "linuxConfiguration": {"disablePasswordAuthentication": true, "ssh": {"publicKeys": [key]}},
        },
        "networkProfile": {"networkInterfaces": [{"id": id.nic(), "properties": {"primary": true, "deleteOption": "Detach"}}]},
        "diagnosticsProfile": {"bootDiagnostics": {"enabled": true}},
    }});
    let zone = offering.zone.as_deref().and_then(|zone| zone.rsplit_once('-')).map(|(_, number)| number);
    let optional = [
        zone.map(|number| ("/zones", json!([number]))),
        config
            .identity
            .as_ref()
            .map(|id| ("/identity", json!({"type": "UserAssigned", "userAssignedIdentities": {id: {}}}))),
        offering.spot.then(|| ("/properties/priority", json!("Spot"))),
        // An evicted VM can then be started again, or replaced.
        offering.spot.then(|| ("/properties/evictionPolicy", json!("Deallocate"))),
    ];
    optional.into_iter().flatten().for_each(|(pointer, value)| set(&mut vm, pointer, value));
    vm
}

/// The same VM with the same interfaces and data disks. Its OS disk is yet to be described.
pub fn successor(old: &Value) -> Result<Value> {
    let refuse =
        |why: &str| Err(ProviderError::give_up(reason::UNSUPPORTED, format!("the VM cannot be rebuilt: {why}")));
    let data_disks = items(old, DATA_DISKS).iter().filter(|disk| disk["toBeDetached"] != true);
    if items(old, "/properties/osProfile/linuxConfiguration/ssh/publicKeys").is_empty() {
        return refuse("it has no Linux profile with an SSH key, and Azure does not give a password back");
    }
    if old.pointer(&format!("{OS_DISK}/vhd")).is_some()
        || data_disks.clone().any(|disk| disk["managedDisk"]["id"].is_null())
    {
        return refuse("it has an unmanaged disk");
    }
    let mut vm = old.clone();
    NOT_CARRIED_OVER.iter().for_each(|pointer| remove(&mut vm, pointer));
    let identities = vm.pointer_mut("/identity/userAssignedIdentities").and_then(Value::as_object_mut);
    identities.into_iter().flatten().for_each(|(_, identity)| *identity = json!({}));
    set(&mut vm, "/properties/osProfile/linuxConfiguration/disablePasswordAuthentication", json!(true));
    let attach = |disk: &Value| {
        let mut attached = json!({"createOption": "Attach", "deleteOption": "Detach", "managedDisk": {"id": disk["managedDisk"]["id"]}});
        for key in ["lun", "caching", "writeAcceleratorEnabled"].into_iter().filter(|key| !disk[key].is_null()) {
            attached[key] = disk[key].clone();
        }
        attached
    };
    set(&mut vm, DATA_DISKS, data_disks.map(attach).collect());
    set(&mut vm, "/properties/networkProfile", json!({"networkInterfaces": kept_nics(old)}));
    Ok(vm)
}

fn kept_nics(vm: &Value) -> Value {
    let keep = |mut nic: Value| {
        set(&mut nic, "/properties/deleteOption", json!("Detach"));
        nic
    };
    items(vm, NICS).iter().cloned().map(keep).collect()
}

/// The update after which a deletion takes the OS disk with it, and nothing else. `None` if that is so already.
pub fn keep_attachments(vm: &Value) -> Option<Value> {
    let deletes = |value: &Value, parent: &str| {
        text(value, &format!("{parent}/deleteOption")).is_some_and(|it| it.eq_ignore_ascii_case("Delete"))
    };
    let (nics, data_disks) = (items(vm, NICS), items(vm, DATA_DISKS));
    if deletes(vm, OS_DISK)
        && !nics.iter().any(|nic| deletes(nic, "/properties"))
        && !data_disks.iter().any(|disk| deletes(disk, ""))
    {
        return None;
    }
    let keep = |mut disk: Value| {
        ["/diskIOPSReadWrite", "/diskMBpsReadWrite"].iter().for_each(|pointer| remove(&mut disk, pointer));
        set(&mut disk, "/deleteOption", json!("Detach"));
        disk
    };
    let storage = json!({
        "osDisk": {"createOption": vm["properties"]["storageProfile"]["osDisk"]["createOption"], "deleteOption": "Delete"},
        "dataDisks": data_disks.iter().cloned().map(keep).collect::<Value>(),
    });
    Some(json!({"properties": {"storageProfile": storage, "networkProfile": {"networkInterfaces": kept_nics(vm)}}}))
}
