//! What the tree says of a server's parts.

use serde_json::{Value, json};
use uuid::Uuid;

use super::Quirk::*;
use super::resources::{collection, healthy, link, links, resource};
use super::state::{Host, Switches};

/// CPU threads, GiB of memory and GPUs.
fn shape(host: &Host, switches: &Switches) -> (u32, f64, u32) {
    let nameplate = host.hardware.nameplate();
    let own = (nameplate.cpu_threads, nameplate.memory_bytes as f64 / f64::from(1 << 30), 0);
    switches.profile.shape.map_or(own, |shape| (shape.cpu_threads, shape.memory_gib.into(), shape.gpus))
}

/// The System's own members.
pub fn summary(host: &Host, switches: &Switches) -> Value {
    let (nameplate, (threads, gib, _)) = (host.hardware.nameplate(), shape(host, switches));
    let mut body = json!({
        "SystemType": "Physical",
        "Manufacturer": switches.profile.manufacturer.unwrap_or(&nameplate.manufacturer),
        "Model": nameplate.model,
        "SerialNumber": nameplate.serial,
        "UUID": match nameplate.uuid {
            _ if switches.meets(EmptyUuid) => String::new(),
            uuid if switches.meets(SwappedUuid) => Uuid::from_bytes(uuid.to_bytes_le()).to_string(),
            uuid => uuid.to_string(),
        },
        "BiosVersion": "1.0.0",
    });
    if switches.meets(ServiceTagInSku) {
        (body["SKU"], body["SerialNumber"]) = (json!(nameplate.serial), json!(format!("BOARD{}", nameplate.serial)));
    }
    if !switches.meets(NoSummaries) {
        body["ProcessorSummary"] = json!({"Count": nameplate.cpu_sockets, "LogicalProcessorCount": threads});
        body["MemorySummary"] = json!({"TotalSystemMemoryGiB": gib});
    }
    if !switches.meets(NoInventory) {
        for part in ["EthernetInterfaces", "Storage", "Processors", "Memory"] {
            body[part] = link(&format!("{}/{part}", host.system));
        }
    }
    body
}

pub fn resources(host: &Host, switches: &Switches) -> Vec<Value> {
    if switches.has(NoInventory) {
        return Vec::new();
    }
    [nics(host, switches), storage(host), processors(host, switches), memory(host, switches)].concat()
}

fn nics(host: &Host, switches: &Switches) -> Vec<Value> {
    let path = format!("{}/EthernetInterfaces", host.system);
    let empty = switches.meets(EmptyMac).then(|| ("Port.1a", String::new()));
    let nics = empty.into_iter().chain([("Port.2b", host.hardware.nameplate().mac.to_uppercase())]).map(|(id, mac)| {
        resource(
            &format!("{path}/{id}"),
            "EthernetInterface",
            "v1_9_0",
            json!({"MACAddress": mac, "Status": healthy()}),
        )
    });
    collection(&path, "EthernetInterface", nics.collect())
}

fn storage(host: &Host) -> Vec<Value> {
    let path = format!("{}/Storage/Controller.5d", host.system);
    let drive = |(bay, (serial, bytes)): (usize, &(String, u64))| {
        let body = json!({"SerialNumber": serial, "CapacityBytes": bytes, "Status": healthy()});
        resource(&format!("{path}/Drives/Bay.{bay}"), "Drive", "v1_16_0", body)
    };
    let drives: Vec<_> = host.hardware.nameplate().disks.iter().enumerate().map(drive).collect();
    let controller = resource(&path, "Storage", "v1_14_0", json!({"Drives": links(&drives)}));
    [collection(&format!("{}/Storage", host.system), "Storage", vec![controller]), drives].concat()
}

fn processors(host: &Host, switches: &Switches) -> Vec<Value> {
    let (path, sockets) = (format!("{}/Processors", host.system), host.hardware.nameplate().cpu_sockets);
    let cpu = json!({
        "ProcessorType": "CPU",
        "InstructionSet": if switches.meets(ArmProcessor) { "ARM-A64" } else { "x86-64" },
        "TotalThreads": shape(host, switches).0.checked_div(sockets),
        "Status": healthy(),
    });
    let cpus =
        (0..sockets).map(|socket| resource(&format!("{path}/CPU.{socket}"), "Processor", "v1_16_0", cpu.clone()));
    let gpus = if switches.has(BaseboardFirst) { Vec::new() } else { gpus(host, switches, &host.system) };
    collection(&path, "Processor", cpus.chain(gpus).collect())
}

pub fn gpus(host: &Host, switches: &Switches, system: &str) -> Vec<Value> {
    let body = json!({"ProcessorType": "GPU", "Status": healthy()});
    let gpu = |index| resource(&format!("{system}/Processors/GPU.{index}"), "Processor", "v1_16_0", body.clone());
    (0..shape(host, switches).2).map(gpu).collect()
}

fn memory(host: &Host, switches: &Switches) -> Vec<Value> {
    let path = format!("{}/Memory", host.system);
    let modules = ["Enabled", "Absent", "Enabled"].into_iter().enumerate().map(|(index, state)| {
        let body = json!({"CapacityMiB": shape(host, switches).1 * 512.0, "Status": {"State": state}});
        resource(&format!("{path}/DIMM.{index}"), "Memory", "v1_17_0", body)
    });
    collection(&path, "Memory", modules.collect())
}
