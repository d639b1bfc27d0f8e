//! What this BMC can do for us. It asks the same functions as an operation does.

use std::time::Duration;

use machineops_provider_sdk::Verdict::{Broken, Warning, Works};
use machineops_provider_sdk::{Advice, Finding, Inventory, PowerState, Verdict};
use tokio::time::{Instant, timeout_at};

use crate::bmc::{Bmc, Resource};
use crate::boot::Route;
use crate::installer::Drives;
use crate::model::{ServiceRoot, System};
use crate::origin::SERVICE_ROOT;
use crate::power::{self, Power};
use crate::transport::Authorization;
use crate::{Result, bootable, discovery, events, inventory};

/// Within the engine's minute, so that a slow BMC still gets a report.
const TIMEOUT: Duration = Duration::from_secs(50);
const INVENTORY_TIMEOUT: Duration = Duration::from_secs(20);

type Said = (Verdict, String);

pub async fn run(bmc: &mut Bmc) -> Result<Vec<Finding>> {
    let deadline = Instant::now() + TIMEOUT;
    let system = discovery::system(bmc).await?;
    let root = bmc.get::<ServiceRoot>(SERVICE_ROOT).await?;
    let mut findings = vec![finding("identity", Ok(identity(&system))), finding("login", Ok(login(bmc)))];
    if timeout_at(deadline, examine(bmc, &root, &system, &mut findings)).await.is_err() {
        let message =
            "the BMC is too slow for the rest to be checked, and an install may fail its preflight: restart it";
        findings.push(Finding::new("speed", Warning, message));
    }
    // They quote the BMC.
    findings.iter_mut().for_each(|finding| finding.message.retain(|c| !c.is_control()));
    Ok(findings)
}

async fn examine(bmc: &mut Bmc, root: &ServiceRoot, system: &Resource<System>, findings: &mut Vec<Finding>) {
    findings.push(finding("firmware", firmware(bmc, root, system).await));
    findings.push(finding("power", power(bmc, system).await));
    match Drives::read(bmc, system).await {
        Ok(drives) => {
            let route = drives.route(bmc, system).await;
            findings.push(finding("media", media(bmc, &drives, route.as_ref().ok())));
            findings.push(finding("boot override", route.map(|route| boot_override(bmc, system, &route))));
        }
        Err(error) => findings.extend(["media", "boot override"].map(|topic| finding(topic, Err(error.clone())))),
    }
    match bootable::examine(bmc, system).await {
        Ok(found) => findings.extend(found),
        Err(error) => findings.push(finding("firmware settings", Err(error))),
    }
    findings.push(finding("events", event_stream(bmc).await));
    findings.push(finding("inventory", Ok(hardware(&inventory::list(bmc, system, INVENTORY_TIMEOUT).await))));
}

fn finding(topic: &str, said: Result<Said>) -> Finding {
    match said {
        Ok((verdict, message)) => Finding::new(topic, verdict, format!("{message:.1000}")),
        Err(error) if error.advice == Advice::GiveUp => Finding::new(topic, Broken, error.message),
        Err(error) => Finding::new(topic, Warning, format!("could not be checked: {error}")),
    }
}

fn identity(system: &Resource<System>) -> Said {
    let identity = discovery::identity(system);
    let found = format!("{}: {identity}", system.path);
    match identity.uuid() {
        _ if identity.is_unknown() => {
            (Broken, format!("{found}. The installer could not tell it from another machine"))
        }
        None => (Warning, format!("{found}. Without a UUID, it is offered only while it is off")),
        Some(_) => (Works, found),
    }
}

fn login(bmc: &Bmc) -> Said {
    match bmc.endpoint.authorization() {
        Some(Authorization::Token(_)) => (Works, "with a session".into()),
        _ => (Warning, "with Basic authentication, since the BMC has no sessions, or none free".into()),
    }
}

async fn firmware(bmc: &mut Bmc, root: &ServiceRoot, system: &Resource<System>) -> Result<Said> {
    let managers = discovery::managers(bmc, system).await?;
    let parts = [
        ("", root.vendor.get().or(system.manufacturer.get())),
        ("", managers.iter().find_map(|manager| manager.model.get())),
        ("BMC ", managers.iter().find_map(|manager| manager.firmware_version.get())),
        ("BIOS ", system.bios_version.get()),
        ("Redfish ", root.redfish_version.get()),
    ];
    let known: Vec<_> = parts.iter().filter_map(|(name, value)| Some(format!("{name}{}", (*value)?))).collect();
    Ok(if known.is_empty() { (Warning, "the BMC names no version".into()) } else { (Works, known.join(", ")) })
}

async fn power(bmc: &mut Bmc, system: &System) -> Result<Said> {
    power::preflight(bmc, system, Power::On).await?;
    power::preflight(bmc, system, Power::Off).await?;
    Ok(match power::state(system) {
        PowerState::Unknown => (Warning, "it can be switched, but is neither on nor off now".into()),
        state => (Works, format!("it can be switched on and off, and is {state:?}")),
    })
}

fn media(bmc: &Bmc, drives: &Drives, route: Option<&Route>) -> Result<Said> {
    if let Some(Route::Http(_)) = route {
        let message = "UEFI HTTP boot takes the place of a virtual CD. The firmware must have it enabled, get an \
                       address by DHCP and reach --media-url";
        return Ok((Warning, message.into()));
    }
    Ok(match drives.slots.drives(bmc)?.first() {
        Some(drive) if drive.is_occupied() => {
            (Warning, format!("{} holds an image, which an install ejects", drive.path))
        }
        drive => (Works, format!("a virtual CD in {}", drive.map_or("", |drive| &drive.path))),
    })
}

fn boot_override(bmc: &Bmc, system: &System, route: &Route) -> Said {
    match route {
        Route::Cd { .. } if system.is_dell() && bmc.boot_target.is_none() => (
            Warning,
            format!("{}. On an iDRAC 8 or older that is the physical drive, and no install starts", route.describe()),
        ),
        _ => (Works, route.describe()),
    }
}

async fn event_stream(bmc: &mut Bmc) -> Result<Said> {
    Ok(match events::stream_link(bmc).await? {
        Some(link) => (Works, format!("a stream at {link}")),
        None => (Warning, "the BMC offers no stream, or has it switched off, so changes show at the next poll".into()),
    })
}

fn hardware(inventory: &Inventory) -> Said {
    let some = |count: usize| (count > 0).then_some(count as u64);
    let parts = [
        ("CPU threads", inventory.cpu_threads.map(u64::from)),
        ("GiB of memory", inventory.memory_bytes.map(|bytes| bytes >> 30)),
        ("GPUs", inventory.gpus.map(u64::from)),
        ("NICs", some(inventory.macs.len())),
        ("disks", some(inventory.disks.len())),
    ];
    let known: Vec<_> = parts.iter().filter_map(|(name, amount)| Some(format!("{name}: {}", (*amount)?))).collect();
    if inventory.cpu_threads.is_some() && inventory.memory_bytes.is_some() {
        return (Works, known.join(", "));
    }
    let lack = "the BMC does not give both CPUs and memory, so allocations that ask for them pass it over";
    (Warning, known.into_iter().chain([lack.to_owned()]).collect::<Vec<_>>().join(", "))
}
