//! What the BMC knows of the host.

use std::collections::HashSet;
use std::time::Duration;

use machineops_provider_sdk::{Advice, Depth, Disk, Health, Inventory, Observation, Target};

use crate::bmc::{Bmc, Resource};
use crate::lenient::Link;
use crate::model::{Drive, EthernetInterface, Memory, SimpleStorage, Status, Storage, System};
use crate::processors::{self, Processors};
use crate::{Result, discovery, power};

/// For all that lies beyond the System, so that a slow BMC still answers within the engine's minute.
const DETAILS_TIMEOUT: Duration = Duration::from_secs(30);
/// More would not fit in a Host's status.
const MOST_DISKS: usize = 1024;
const MIB: f64 = (1 << 20) as f64;
const GIB: f64 = (1 << 30) as f64;

pub async fn observe(bmc: &mut Bmc, target: &Target, depth: Depth) -> Result<Observation> {
    // The engine checks the machine's identity by this.
    bmc.reading = None;
    let system = discovery::system(bmc).await?;
    let mut observation = Observation::default();
    observation.identity = discovery::identity(&system);
    observation.power = power::state(&system);
    observation.health = health(&system.status);
    observation.native_id = Some(system.path.clone());
    observation.peer_fingerprint = bmc.transport.verifier.fingerprint();
    if depth == Depth::Full {
        observation.inventory = Some(list(bmc, &system, DETAILS_TIMEOUT).await);
    }
    observation.logins = bmc.logins();
    if target.shares_reading && depth == Depth::State {
        bmc.address.reading = Some(discovery::Reading::new(target, system).into());
    }
    Ok(observation)
}

pub async fn list(bmc: &mut Bmc, system: &Resource<System>, timeout: Duration) -> Inventory {
    let mut inventory = summary(system);
    if tokio::time::timeout(timeout, add_details(bmc, system, &mut inventory)).await.is_err() {
        tracing::debug!(bmc = %bmc.transport.origin, "the inventory is cut short");
    }
    inventory
}

fn health(status: &Status) -> Option<Health> {
    [("Critical", Health::Critical), ("Warning", Health::Warning), ("OK", Health::Ok)]
        .into_iter()
        .find(|(name, _)| status.health.is(name) || status.health_rollup.is(name))
        .map(|(_, health)| health)
}

pub fn summary(system: &System) -> Inventory {
    let mut inventory = Inventory::default();
    inventory.manufacturer = system.manufacturer.owned();
    inventory.model = system.model.owned();
    inventory.serial = system.serial_number.owned();
    inventory.architecture = processors::architecture(std::iter::empty(), system).map(str::to_owned);
    inventory.cpu_sockets = system.processor_summary.count.count();
    inventory.cpu_threads = system.processor_summary.logical_processor_count.count();
    inventory.memory_bytes = system.memory_summary.gib.0.map(|gib| (gib * GIB).round() as u64);
    inventory.firmware.extend(system.bios_version.owned().map(|version| ("bios".into(), version)));
    inventory
}

/// Each part is whole or left out: half a list of disks would pass for all of them.
async fn add_details(bmc: &mut Bmc, system: &Resource<System>, inventory: &mut Inventory) {
    // It stays so if the time runs out.
    inventory.incomplete = true;
    // Allocations choose by the first two.
    let outcomes = [
        add_processors(bmc, system, inventory).await,
        add_memory(bmc, system, inventory).await,
        macs(bmc, system).await.map(|macs| inventory.macs = macs),
        add_bmc_version(bmc, system, inventory).await,
        disks(bmc, system).await.map(|disks| inventory.disks = disks),
    ];
    let errors: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    errors.iter().for_each(|error| tracing::debug!("left out of the inventory: {error}"));
    inventory.incomplete = errors.iter().any(|error| error.advice != Advice::GiveUp);
}

async fn add_bmc_version(bmc: &mut Bmc, system: &Resource<System>, inventory: &mut Inventory) -> Result<()> {
    let managers = discovery::managers(bmc, system).await?;
    let version = managers.iter().find_map(|manager| manager.firmware_version.owned());
    inventory.firmware.extend(version.map(|version| ("bmc".into(), version)));
    Ok(())
}

async fn add_processors(bmc: &mut Bmc, system: &System, inventory: &mut Inventory) -> Result<()> {
    let processors = Processors::read(bmc, &system.processors).await?;
    inventory.architecture = processors.architecture(system).map(str::to_owned);
    inventory.cpu_sockets = inventory.cpu_sockets.or(processors.sockets());
    inventory.cpu_threads = inventory.cpu_threads.or(processors.threads());
    inventory.gpus = processors.gpus(bmc).await?;
    Ok(())
}

async fn add_memory(bmc: &mut Bmc, system: &System, inventory: &mut Inventory) -> Result<()> {
    if inventory.memory_bytes.is_none() {
        let modules = bmc.get_all::<Memory>(&system.memory).await?;
        let mib: f64 = modules.iter().filter(|it| it.status.is_present()).filter_map(|it| it.mib.0).sum();
        inventory.memory_bytes = (mib > 0.0).then_some((mib * MIB) as u64);
    }
    Ok(())
}

async fn macs(bmc: &mut Bmc, system: &System) -> Result<Vec<String>> {
    let nics = bmc.get_all::<EthernetInterface>(&system.ethernet_interfaces).await?;
    let mut macs: Vec<_> =
        nics.iter().filter_map(|nic| nic.mac.get().into_iter().chain(nic.permanent_mac.get()).find_map(mac)).collect();
    macs.sort();
    macs.dedup();
    Ok(macs)
}

pub fn mac(text: &str) -> Option<String> {
    let bytes = hex::decode(text.replace([':', '-'], "")).ok()?;
    let octets: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    (bytes.len() == 6 && bytes != [0; 6]).then(|| octets.join(":"))
}

async fn disks(bmc: &mut Bmc, system: &System) -> Result<Vec<Disk>> {
    let mut links = Vec::new();
    for storage in bmc.get_all::<Storage>(&system.storage).await? {
        links.extend(storage.drives.iter().filter_map(Link::get).map(str::to_owned));
    }
    // Two controllers may reach one drive.
    let (mut disks, mut seen) = (Vec::new(), HashSet::new());
    for link in links.iter().filter(|link| seen.insert(*link)) {
        disks.extend(bmc.find::<Drive>(link).await?.and_then(|drive| disk(&drive)));
    }
    if disks.is_empty() {
        let controllers = bmc.get_all::<SimpleStorage>(&system.simple_storage).await?;
        disks.extend(controllers.iter().flat_map(|controller| controller.devices.iter()).filter_map(disk));
    }
    Ok(if disks.len() > MOST_DISKS { Vec::new() } else { disks })
}

fn disk(drive: &Drive) -> Option<Disk> {
    let mut disk = Disk::default();
    disk.serial = drive.serial_number.owned();
    disk.size_bytes = drive.capacity_bytes.0.map(|bytes| bytes as u64);
    drive.status.is_present().then_some(disk)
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
