//! Finds the host's System and its Managers by following links.

use std::time::{Duration, Instant};

use machineops_provider_sdk::{Advice, HardwareIdentity, ProviderError, Target, reason};

use crate::Result;
use crate::bmc::{Bmc, Resource};
use crate::lenient::{Link, is_same_path, leaf};
use crate::model::{Manager, ServiceRoot, System};
use crate::origin::SERVICE_ROOT;

const STANDARD_SYSTEMS: &str = "/redfish/v1/Systems";
const STANDARD_MANAGERS: &str = "/redfish/v1/Managers";
const MOST_MANAGERS: usize = 16;
const MAX_LISTED: usize = 16;
const READING_LASTS: Duration = Duration::from_secs(1);

/// Where a System was found, and what was there.
#[derive(Clone)]
pub struct Chosen {
    path: String,
    identity: HardwareIdentity,
}

/// A System that one call has read, for the call that follows at once.
pub struct Reading {
    host: String,
    at: Instant,
    system: Resource<System>,
}

impl Reading {
    pub fn new(target: &Target, system: Resource<System>) -> Self {
        Self { host: target.name.clone(), at: Instant::now(), system }
    }

    pub fn serves(&self, target: &Target) -> bool {
        target.shares_reading && self.host == target.name && self.at.elapsed() < READING_LASTS
    }
}

/// Reads the host's System: one GET, as long as the same machine is still at the same path.
pub async fn system(bmc: &mut Bmc) -> Result<Resource<System>> {
    if let Some(reading) = bmc.reading.take() {
        return Ok(reading.system);
    }
    if let Some(chosen) = bmc.address.systems.get(&bmc.selector).cloned()
        && let Some(system) = bmc.find::<System>(&chosen.path).await?
        && identity(&system) == chosen.identity
        && bmc.selector.as_deref().is_none_or(|selector| answers_to(&system, selector))
    {
        return Ok(system);
    }
    bmc.address.systems.remove(&bmc.selector);
    let system = discover(bmc).await?;
    let chosen = Chosen { path: system.path.clone(), identity: identity(&system) };
    bmc.address.systems.insert(bmc.selector.clone(), chosen);
    Ok(system)
}

pub fn identity(system: &System) -> HardwareIdentity {
    let serial = system.serial_number.get();
    let without_sku = HardwareIdentity::new(system.uuid.get(), serial);
    // Dell's SKU is the service tag. Elsewhere it is a part number, which would make all machines of one model
    // the same machine unless a UUID tells them apart.
    if without_sku.uuid().is_none() && !system.is_dell() {
        return without_sku;
    }
    HardwareIdentity::new(system.uuid.get(), serial.into_iter().chain(system.sku.get()))
}

pub async fn managers(bmc: &mut Bmc, system: &Resource<System>) -> Result<Vec<Resource<Manager>>> {
    let linked = [&system.links.managed_by, &system.links.managers];
    let Some(links) = linked.into_iter().find(|links| !links.is_empty()) else {
        return unlinked_managers(bmc, system).await;
    };
    let mut managers = Vec::new();
    for link in links.iter().filter_map(Link::get).take(MOST_MANAGERS) {
        managers.extend(bmc.find(link).await?);
    }
    Ok(managers)
}

/// Those that name the System, or else the only one. Of several, any could belong to another host.
async fn unlinked_managers(bmc: &mut Bmc, system: &Resource<System>) -> Result<Vec<Resource<Manager>>> {
    let root = bmc.get::<ServiceRoot>(SERVICE_ROOT).await?;
    let collection = root.managers.get().unwrap_or(STANDARD_MANAGERS);
    let mut links = bmc.members(collection).await?;
    links.retain(|link| is_child(link, collection) && !is_baseboard(leaf(link)));
    let mut managers: Vec<Resource<Manager>> = Vec::new();
    for link in links.iter().take(MOST_MANAGERS) {
        managers.extend(bmc.find(link).await?);
    }
    let names_it = |link: &Link| link.get().is_some_and(|link| is_same_path(link, &system.path));
    managers.retain(|manager| match &manager.links.manager_for_servers[..] {
        [] => links.len() == 1,
        servers => servers.iter().any(names_it),
    });
    Ok(managers)
}

/// The links of the GPU baseboards, and whether there is only one other System.
pub async fn baseboards(bmc: &mut Bmc, root: &ServiceRoot) -> Result<(Vec<String>, bool)> {
    let collection = root.systems.get().unwrap_or(STANDARD_SYSTEMS);
    let (boards, others): (Vec<_>, Vec<_>) =
        bmc.members(collection).await?.into_iter().partition(|link| is_baseboard(leaf(link)));
    Ok((boards, others.iter().filter(|link| is_child(link, collection)).count() <= 1))
}

/// NVIDIA's GPU baseboards are Systems too, and have Managers of their own.
pub fn is_baseboard(id: &str) -> bool {
    id.starts_with("HGX_")
}

/// Some collections list resources of other kinds. Those have paths of their own.
fn is_child(link: &str, collection: &str) -> bool {
    let parent = link.trim_end_matches('/').rsplit_once('/').map_or("", |(parent, _)| parent);
    parent.to_ascii_lowercase().ends_with(&collection.trim_end_matches('/').to_ascii_lowercase())
}

async fn discover(bmc: &mut Bmc) -> Result<Resource<System>> {
    let root = bmc.get::<ServiceRoot>(SERVICE_ROOT).await?;
    let collection = root.systems.get().unwrap_or(STANDARD_SYSTEMS);
    let mut links = bmc.members(collection).await?;
    let selector = bmc.selector.clone();
    let selector = selector.as_deref();
    // An id is unique, so a large enclosure need not be read to its end. The likely link goes first.
    links.sort_by_key(|link| Some(leaf(link)) != selector);

    let (mut systems, mut unreadable) = (Vec::new(), None);
    for link in links {
        match bmc.get::<System>(&link).await {
            Ok(system) if selector.is_some() && system.id.get() == selector => return Ok(system),
            Ok(system) => systems.push(system),
            Err(error) if [reason::REFUSED, reason::BAD_REPLY].contains(&error.reason.as_str()) => {
                if is_child(&link, collection) && !is_baseboard(leaf(&link)) {
                    unreadable = Some(error);
                }
            }
            Err(error) => return Err(error),
        }
    }
    let is_alone = matches!(&systems[..], [only] if is_child(&only.path, collection));
    let (mut candidates, others): (Vec<_>, Vec<_>) = systems.into_iter().partition(|system| match selector {
        Some(selector) => answers_to(system, selector),
        None if system.id.get().is_some_and(is_baseboard) => false,
        None => is_alone || system.actions.reset.target.get().is_some(),
    });
    match (candidates.len(), unreadable) {
        (1, None) => Ok(candidates.remove(0)),
        (1, Some(_)) if selector.is_some() => Ok(candidates.remove(0)),
        (0 | 1, Some(mut error)) => {
            error.message += ". That System may be the host: if not, set spec.redfish.system";
            Err(error)
        }
        (0, None) if others.is_empty() => {
            Err(bmc.error(Advice::Retry { after: None }, reason::BAD_REPLY, "lists no System"))
        }
        (0, None) => Err(no_clear_host(bmc, "no System", &others)),
        (count, _) => Err(no_clear_host(bmc, &format!("{count} Systems"), &candidates)),
    }
}

fn answers_to(system: &System, selector: &str) -> bool {
    system.id.is(selector)
        || system.serial_number.is(selector)
        || system.sku.is(selector)
        || HardwareIdentity::new(Some(selector), None::<&str>).is_same_machine(&identity(system))
}

fn no_clear_host(bmc: &Bmc, how_many: &str, choices: &[Resource<System>]) -> ProviderError {
    let describe = |system: &Resource<System>| {
        let id = system.id.get().unwrap_or(&system.path);
        bmc.redactor.clean(&format!("{id} ({})", identity(system)))
    };
    let mut list: Vec<_> = choices.iter().take(MAX_LISTED).map(describe).collect();
    if choices.len() > MAX_LISTED {
        list.push(format!("and {} more", choices.len() - MAX_LISTED));
    }
    let criterion = match &bmc.selector {
        Some(selector) => format!("matching {selector:?}"),
        None => "that could be the host".to_owned(),
    };
    let problem = format!(
        "has {how_many} {criterion}: set spec.redfish.system to the id, serial or UUID of one of: {}",
        list.join("; ")
    );
    bmc.error(Advice::GiveUp, reason::INVALID_SPEC, problem)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn identity_of(system: Value) -> HardwareIdentity {
        identity(&serde_json::from_value(system).unwrap())
    }

    #[test]
    fn a_service_tag_in_the_sku_matches_what_the_firmware_reports() {
        let uuid = "4c4c4544-0042-3010-8052-b4c04f4d4b33";
        let bmc = identity_of(json!({"UUID": uuid, "SerialNumber": "BOARD1", "SKU": "TAG1"}));
        assert!(bmc.is_same_machine(&HardwareIdentity::new(Some(uuid), ["TAG1"])));
    }

    #[test]
    fn a_shared_part_number_does_not_make_two_blades_one_machine() {
        let blade = |serial| identity_of(json!({"SerialNumber": serial, "SKU": "6914260"}));
        assert!(!blade("A1").is_same_machine(&blade("A2")));
    }
}
