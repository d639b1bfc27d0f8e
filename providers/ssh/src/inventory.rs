//! What a running system says of its machine.

use std::collections::BTreeMap;

use machineops_provider_sdk::{Disk, HardwareIdentity, Inventory, Observation, PowerState, RunningSystem, SystemDisk};
use serde::Deserialize;

use crate::uplink::{Link, Links};

/// More would not fit in a Host's status.
const MOST_PARTS: usize = 1024;

#[derive(Deserialize)]
pub struct Facts {
    dmi: BTreeMap<String, String>,
    machine_id: String,
    hardware: Option<Hardware>,
}

#[derive(Deserialize)]
struct Hardware {
    machine: String,
    sockets: u32,
    threads: u32,
    memory_bytes: u64,
    gpus: u32,
    disks: Vec<SystemDisk>,
    /// Absent without iproute2.
    network: Option<Links>,
}

impl Facts {
    fn dmi(&self, name: &str) -> Option<String> {
        self.dmi.get(name).map(|text| text.chars().filter(|c| !c.is_control()).take(128).collect())
    }

    pub fn observation(self) -> Observation {
        let mut seen = Observation::default();
        // The kubelet does the same for a machine with no SMBIOS, so its Node is recognised.
        let uuid = self.dmi("product_uuid").unwrap_or(self.machine_id.clone());
        let serials = ["product_serial", "board_serial"].into_iter().filter_map(|name| self.dmi(name));
        (seen.identity, seen.power) = (HardwareIdentity::new(Some(&uuid), serials), PowerState::On);
        seen.inventory = self.hardware.as_ref().map(|hardware| self.inventory(hardware));
        seen.system = self.hardware.map(system);
        seen
    }

    fn inventory(&self, hardware: &Hardware) -> Inventory {
        let (mut inventory, some) = (Inventory::default(), |count: u32| Some(count).filter(|count| *count > 0));
        (inventory.manufacturer, inventory.model) = (self.dmi("sys_vendor"), self.dmi("product_name"));
        inventory.take_from_linux(self.dmi("product_serial"), Some(&hardware.machine));
        (inventory.cpu_sockets, inventory.cpu_threads) = (some(hardware.sockets), some(hardware.threads));
        (inventory.memory_bytes, inventory.gpus) = (Some(hardware.memory_bytes), some(hardware.gpus));
        let links = hardware.network.iter().flat_map(|network| &network.links);
        inventory.macs = links.filter_map(Link::own_mac).take(MOST_PARTS).map(str::to_owned).collect();
        inventory.macs.sort();
        for found in hardware.disks.iter().filter(|disk| disk.is_usable).take(MOST_PARTS) {
            let mut disk = Disk::default();
            (disk.serial, disk.size_bytes) = (found.serial.clone(), Some(found.size_bytes));
            inventory.disks.push(disk);
        }
        inventory.firmware.extend(self.dmi("bios_version").map(|version| ("bios".into(), version)));
        inventory
    }
}

fn system(hardware: Hardware) -> RunningSystem {
    let mut system = RunningSystem::default();
    system.uplink = Some(hardware.network.ok_or("it lacks the program ip".to_owned()).and_then(|it| it.uplink()));
    system.disks = hardware.disks;
    system
}
