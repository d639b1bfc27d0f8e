//! The tree that GET reads.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::media::Slot;
use super::{Host, State, power, sessions};
use crate::hardware::Nameplate;

pub const ROOT: &str = "/redfish/v1";
pub const SESSIONS: &str = "/redfish/v1/SessionService/Sessions";
pub const SYSTEM: &str = "/redfish/v1/Systems/Node.7f3";
pub const RESET: &str = "/redfish/v1/Systems/Node.7f3/Actions/ComputerSystem.Reset";
pub const INSERT: &str = "/Actions/VirtualMedia.InsertMedia";
pub const EJECT: &str = "/Actions/VirtualMedia.EjectMedia";
const SESSION_SERVICE: &str = "/redfish/v1/SessionService";
const SYSTEMS: &str = "/redfish/v1/Systems";
const NICS: &str = "/redfish/v1/Systems/Node.7f3/EthernetInterfaces";
const STORAGE: &str = "/redfish/v1/Systems/Node.7f3/Storage";
const MANAGERS: &str = "/redfish/v1/Managers";
const MANAGER: &str = "/redfish/v1/Managers/Controller.c41";
const MEDIA: &str = "/redfish/v1/Managers/Controller.c41/VirtualMedia";

pub fn find(state: &mut State, path: &str) -> Option<Value> {
    // The System is what clients poll, so it is answered without building the rest.
    if path == SYSTEM {
        return Some(system(&state.host));
    }
    let nameplate = state.host.hardware.nameplate();
    let sessions = state.sessions.open().iter().map(session).collect();
    let slots = Slot::ALL.map(|slot| virtual_media(slot, slot.image(&mut state.host).as_deref()));
    [root(), session_service()]
        .into_iter()
        .chain(collection(SESSIONS, "Session", sessions))
        .chain(collection(SYSTEMS, "ComputerSystem", vec![system(&state.host)]))
        .chain(collection(NICS, "EthernetInterface", vec![nic(&nameplate)]))
        .chain(storage(&nameplate))
        .chain(collection(MANAGERS, "Manager", vec![manager()]))
        .chain(collection(MEDIA, "VirtualMedia", slots.into()))
        .find(|resource| resource["@odata.id"] == path)
}

pub fn etag(resource: &Value) -> String {
    format!("\"{}\"", hex::encode(&Sha256::digest(resource.to_string())[..8]))
}

pub fn slot_path(slot: Slot) -> String {
    format!("{MEDIA}/{}", slot.id())
}

pub fn session(session: &sessions::Session) -> Value {
    let body = json!({"SessionType": "Redfish", "UserName": session.username, "Context": session.context});
    resource(&format!("{SESSIONS}/{}", session.id), "Session", "v1_6_0", body)
}

fn link(path: &str) -> Value {
    json!({"@odata.id": path})
}

fn links(resources: &[Value]) -> Vec<Value> {
    resources.iter().map(|resource| json!({"@odata.id": resource["@odata.id"]})).collect()
}

fn resource(path: &str, schema: &str, version: &str, mut body: Value) -> Value {
    body["@odata.id"] = path.into();
    body["@odata.type"] = format!("#{schema}.{version}.{schema}").into();
    body["Id"] = path.rsplit('/').next().into();
    body["Name"] = schema.into();
    body
}

/// The members, and the collection that lists them.
fn collection(path: &str, schema: &str, mut members: Vec<Value>) -> Vec<Value> {
    members.push(json!({
        "@odata.id": path,
        "@odata.type": format!("#{schema}Collection.{schema}Collection"),
        "Name": format!("{schema} Collection"),
        "Members@odata.count": members.len(),
        "Members": links(&members),
    }));
    members
}

fn healthy() -> Value {
    json!({"State": "Enabled", "Health": "OK"})
}

fn root() -> Value {
    let body = json!({
        "RedfishVersion": "1.17.0",
        "Vendor": "machineops lab",
        "Systems": link(SYSTEMS),
        "Managers": link(MANAGERS),
        "SessionService": link(SESSION_SERVICE),
        "Links": {"Sessions": link(SESSIONS)},
    });
    resource(ROOT, "ServiceRoot", "v1_15_0", body)
}

fn session_service() -> Value {
    let body = json!({
        "ServiceEnabled": true,
        "SessionTimeout": sessions::IDLE_TIMEOUT.as_secs(),
        "Sessions": link(SESSIONS),
    });
    resource(SESSION_SERVICE, "SessionService", "v1_1_8", body)
}

pub fn system(host: &Host) -> Value {
    let nameplate = host.hardware.nameplate();
    let body = json!({
        "SystemType": "Physical",
        "Manufacturer": nameplate.manufacturer,
        "Model": nameplate.model,
        "SerialNumber": nameplate.serial,
        "UUID": nameplate.uuid.to_string(),
        "BiosVersion": "1.0.0",
        "PowerState": power::state(host),
        "Status": healthy(),
        "ProcessorSummary": {
            "Count": nameplate.cpu_sockets,
            "LogicalProcessorCount": nameplate.cpu_threads,
        },
        "MemorySummary": {
            "TotalSystemMemoryGiB": nameplate.memory_bytes as f64 / f64::from(1 << 30),
        },
        "Boot": host.boot.to_json(),
        "EthernetInterfaces": link(NICS),
        "Storage": link(STORAGE),
        "Links": {"ManagedBy": [link(MANAGER)]},
        "Actions": {"#ComputerSystem.Reset": {
            "target": RESET,
            "ResetType@Redfish.AllowableValues": power::RESET_TYPES,
        }},
    });
    resource(SYSTEM, "ComputerSystem", "v1_20_0", body)
}

fn nic(nameplate: &Nameplate) -> Value {
    let body = json!({"MACAddress": nameplate.mac.to_uppercase(), "Status": healthy()});
    resource(&format!("{NICS}/Port.2b"), "EthernetInterface", "v1_9_0", body)
}

fn storage(nameplate: &Nameplate) -> Vec<Value> {
    let path = format!("{STORAGE}/Controller.5d");
    let drive = |(bay, (serial, bytes)): (usize, &(String, u64))| {
        let body = json!({"SerialNumber": serial, "CapacityBytes": bytes, "Status": healthy()});
        resource(&format!("{path}/Drives/Bay.{bay}"), "Drive", "v1_16_0", body)
    };
    let drives: Vec<_> = nameplate.disks.iter().enumerate().map(drive).collect();
    let controller = resource(&path, "Storage", "v1_14_0", json!({"Drives": links(&drives)}));
    [collection(STORAGE, "Storage", vec![controller]), drives].concat()
}

fn manager() -> Value {
    let body = json!({
        "ManagerType": "BMC",
        "FirmwareVersion": env!("CARGO_PKG_VERSION"),
        "Status": healthy(),
        "VirtualMedia": link(MEDIA),
        "Links": {"ManagerForServers": [link(SYSTEM)]},
    });
    resource(MANAGER, "Manager", "v1_17_0", body)
}

fn virtual_media(slot: Slot, image: Option<&str>) -> Value {
    let path = slot_path(slot);
    let body = json!({
        "MediaTypes": slot.media_types(),
        "Image": image,
        "Inserted": image.is_some(),
        "ConnectedVia": if image.is_some() { "URI" } else { "NotConnected" },
        "WriteProtected": true,
        "Actions": {
            "#VirtualMedia.InsertMedia": {"target": format!("{path}{INSERT}")},
            "#VirtualMedia.EjectMedia": {"target": format!("{path}{EJECT}")},
        },
    });
    resource(&path, "VirtualMedia", "v1_6_0", body)
}
