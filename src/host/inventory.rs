//! A Host's hardware, in its status and as labels that selectors and requirements can name.

use kube::ResourceExt;
use machineops_crds::{Host, Inventory, InventoryDisk, Nic, keys};
use machineops_provider_sdk::{self as sdk, Observation, PowerState};

const MAX_LABEL_BYTES: usize = 63;

pub fn updated(known: Option<Inventory>, found: &sdk::Inventory, seen: &Observation) -> Inventory {
    let bytes = |bytes: Option<u64>| bytes.and_then(|bytes| i64::try_from(bytes).ok());
    let disk = |disk: &sdk::Disk| InventoryDisk { serial: disk.serial.clone(), size_bytes: bytes(disk.size_bytes) };
    let uuid = seen.identity.uuid();
    // Many BMCs see the parts only while the host runs, so silence at any other time does not mean that one has gone.
    let may_miss_parts = found.incomplete || seen.power != PowerState::On;
    let known = known.filter(|known| may_miss_parts && (&known.uuid, &known.serial) == (&uuid, &found.serial));
    let known = known.unwrap_or_default();
    Inventory {
        manufacturer: found.manufacturer.clone(),
        model: found.model.clone(),
        serial: found.serial.clone(),
        uuid,
        architecture: found.architecture.clone().or(known.architecture),
        cpu_sockets: found.cpu_sockets.map(i64::from).or(known.cpu_sockets),
        cpu_threads: found.cpu_threads.map(i64::from).or(known.cpu_threads),
        memory_bytes: bytes(found.memory_bytes).or(known.memory_bytes),
        gpus: found.gpus.map(i64::from).or(known.gpus),
        nics: unless_empty(found.macs.iter().map(|mac| Nic { mac: mac.clone() }).collect(), known.nics),
        disks: unless_empty(found.disks.iter().map(disk).collect(), known.disks),
        firmware: known.firmware.into_iter().chain(found.firmware.clone()).collect(),
    }
}

fn unless_empty<T>(found: Vec<T>, known: Vec<T>) -> Vec<T> {
    if found.is_empty() { known } else { found }
}

pub fn set_labels(host: &mut Host, inventory: &Inventory) {
    let number = |number: Option<i64>| number.map(|number| number.to_string());
    for (key, text) in [
        (keys::MANUFACTURER, inventory.manufacturer.clone()),
        (keys::MODEL, inventory.model.clone()),
        (keys::ARCHITECTURE, inventory.architecture.clone()),
        (keys::CPUS, number(inventory.cpu_threads)),
        (keys::MEMORY_GIB, number(inventory.memory_bytes.map(|bytes| bytes >> 30))),
        (keys::GPUS, number(inventory.gpus)),
    ] {
        match text.as_deref().and_then(label_value) {
            Some(value) => host.labels_mut().insert(key.to_owned(), value),
            None => host.metadata.labels.as_mut().and_then(|labels| labels.remove(key)),
        };
    }
}

fn label_value(text: &str) -> Option<String> {
    let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut value = words.join("-").to_ascii_lowercase();
    value.truncate(MAX_LABEL_BYTES);
    Some(value.trim_end_matches('-').to_owned()).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_becomes_a_valid_label_value_or_none() {
        let long = format!("{} b", "a".repeat(62));
        for (text, value) in [
            ("Dell Inc.", Some("dell-inc")),
            ("HPE CRAY EX425 (MILAN)", Some("hpe-cray-ex425-milan")),
            (&long, Some(&long[..62])),
            ("\u{6d6a}\u{6f6e} ...", None),
        ] {
            assert_eq!(label_value(text).as_deref(), value);
        }
    }

    #[test]
    fn a_part_is_dropped_only_when_a_running_host_was_read_in_full_or_is_another_machine() {
        for (power, incomplete, serial, gpus) in [
            (PowerState::Off, false, "A", Some(8)),
            (PowerState::On, true, "A", Some(8)),
            (PowerState::On, false, "A", None),
            (PowerState::Off, false, "B", None),
        ] {
            let known = Inventory { serial: Some("A".into()), gpus: Some(8), ..Inventory::default() };
            let (mut found, mut seen) = (sdk::Inventory::default(), Observation::default());
            (found.serial, found.incomplete, seen.power) = (Some(serial.into()), incomplete, power);
            assert_eq!(updated(Some(known), &found, &seen).gpus, gpus, "{power:?} {incomplete} {serial}");
        }
    }
}
