//! What the BMC knows of the host.

use std::time::Duration;

use machineops_provider_sdk::{Depth, Disk, Health, Inventory, Observation};

use crate::bmc::Bmc;
use crate::lenient::Link;
use crate::model::{Drive, EthernetInterface, Processor, Status, Storage, System};
use crate::{Result, discovery, power};

/// For all that lies beyond the System, so that a slow BMC still answers within the engine's minute.
const DETAILS_TIMEOUT: Duration = Duration::from_secs(30);
const GIB: f64 = (1 << 30) as f64;

pub async fn observe(bmc: &mut Bmc, depth: Depth) -> Result<Observation> {
    let system = discovery::system(bmc).await?;
    let mut observation = Observation::default();
    observation.identity = discovery::identity(&system);
    observation.power = power::state(&system);
    observation.health = health(&system.status);
    observation.native_id = Some(system.path.clone());
    observation.peer_fingerprint = bmc.transport.verifier.fingerprint();
    if depth == Depth::Full {
        let mut inventory = summary(&system);
        let details = add_details(bmc, &system, &mut inventory);
        if tokio::time::timeout(DETAILS_TIMEOUT, details).await.is_err() {
            tracing::debug!(bmc = %bmc.transport.origin, "the inventory is cut short");
        }
        observation.inventory = Some(inventory);
    }
    Ok(observation)
}

fn health(status: &Status) -> Option<Health> {
    [("Critical", Health::Critical), ("Warning", Health::Warning), ("OK", Health::Ok)]
        .into_iter()
        .find(|(name, _)| status.health.is(name) || status.health_rollup.is(name))
        .map(|(_, health)| health)
}

fn summary(system: &System) -> Inventory {
    let mut inventory = Inventory::default();
    inventory.manufacturer = system.manufacturer.owned();
    inventory.model = system.model.owned();
    inventory.serial = system.serial_number.owned();
    inventory.cpu_sockets = system.processor_summary.count.0.map(|count| count as u32);
    inventory.cpu_threads = system.processor_summary.logical_processor_count.0.map(|count| count as u32);
    inventory.memory_bytes = system.memory_summary.gib.0.map(|gib| (gib * GIB).round() as u64);
    inventory.firmware.extend(system.bios_version.owned().map(|version| ("bios".into(), version)));
    inventory
}

/// Each part is whole or left out: half a list of disks would pass for all of them.
async fn add_details(bmc: &mut Bmc, system: &System, inventory: &mut Inventory) {
    inventory.macs = or_unknown(macs(bmc, system).await);
    let managers = or_unknown(discovery::managers(bmc, system).await);
    let version = managers.iter().find_map(|manager| manager.firmware_version.owned());
    inventory.firmware.extend(version.map(|version| ("bmc".into(), version)));
    inventory.disks = or_unknown(disks(bmc, system).await);
    inventory.gpus = or_unknown(gpus(bmc, system).await);
}

fn or_unknown<T: Default>(part: Result<T>) -> T {
    part.inspect_err(|error| tracing::debug!("left out of the inventory: {error}")).unwrap_or_default()
}

async fn macs(bmc: &mut Bmc, system: &System) -> Result<Vec<String>> {
    let nics = bmc.get_all::<EthernetInterface>(&system.ethernet_interfaces).await?;
    let mut macs: Vec<_> =
        nics.iter().filter_map(|nic| nic.mac.get().into_iter().chain(nic.permanent_mac.get()).find_map(mac)).collect();
    macs.sort();
    macs.dedup();
    Ok(macs)
}

fn mac(text: &str) -> Option<String> {
    let bytes = hex::decode(text.replace([':', '-'], "")).ok()?;
    let octets: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    (bytes.len() == 6 && bytes != [0; 6]).then(|| octets.join(":"))
}

async fn disks(bmc: &mut Bmc, system: &System) -> Result<Vec<Disk>> {
    let mut disks = Vec::new();
    for storage in bmc.get_all::<Storage>(&system.storage).await? {
        for link in storage.drives.iter().filter_map(Link::get) {
            if let Some(drive) = bmc.find::<Drive>(link).await?
                && !drive.status.state.is("Absent")
            {
                let mut disk = Disk::default();
                disk.serial = drive.serial_number.owned();
                disk.size_bytes = drive.capacity_bytes.0.map(|bytes| bytes as u64);
                disks.push(disk);
            }
        }
    }
    Ok(disks)
}

/// Many BMCs do not list GPUs among the processors, so finding none says nothing.
async fn gpus(bmc: &mut Bmc, system: &System) -> Result<Option<u32>> {
    let processors = bmc.get_all::<Processor>(&system.processors).await?;
    let gpus = processors
        .iter()
        .filter(|processor| processor.processor_type.is("GPU"))
        .filter(|processor| !processor.status.state.is("Absent"));
    Ok(u32::try_from(gpus.count()).ok().filter(|count| *count > 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn macs_are_normalised_and_placeholders_dropped() {
        assert_eq!(mac("B8-3F-D2-90-97-C4").as_deref(), Some("b8:3f:d2:90:97:c4"));
        for placeholder in ["00:00:00:00:00:00", "N/A", "b8:3f"] {
            assert_eq!(mac(placeholder), None);
        }
    }
}
