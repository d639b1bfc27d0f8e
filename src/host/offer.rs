//! Whether a Host may be given to an allocation, and if not, why.

use kube::ResourceExt;
use machineops_crds::{DiskRecord, DiskState, Host, HostState, HostStatus, Management, Record, keys};

use super::BMC_REACHABLE;
use super::identity::{self, Twins};
use crate::engine::api::is_deleting;
use crate::engine::conditions;

pub fn state(host: &Host, status: &HostStatus, twins: &Twins, releasing: bool) -> (HostState, Option<String>) {
    let disk = DiskRecord::read(host);
    let fault = conditions::find(&status.conditions, BMC_REACHABLE).filter(|reachable| reachable.status != "True");
    let fault = fault.map(|reachable| reachable.message.clone());
    if let Some(why) = host.annotations().get(keys::QUARANTINE) {
        return (HostState::Quarantined, Some(why.clone()));
    }
    if let Some(claim) = &host.spec.claim_ref {
        let release = format!("`kubectl machine release {}`", claim.name);
        return match disk {
            _ if releasing => (HostState::Erasing, fault),
            Ok(Some(DiskRecord { state: DiskState::Erasing, .. })) => {
                (HostState::Quarantined, Some(format!("its erase did not finish: run {release} again")))
            }
            _ if is_deleting(host) => (HostState::Claimed, Some(format!("its deletion waits for {release}"))),
            _ => (HostState::Claimed, fault),
        };
    }
    if status.inventory.is_none() && host.spec.management != Management::Unmanaged {
        return (HostState::Discovering, fault);
    }
    let offer = format!("`kubectl machine host offer {}`", host.name_any());
    let obstacle = fault.or_else(|| obstacle(host, twins, &offer)).or_else(|| match disk {
        Ok(None | Some(DiskRecord { state: DiskState::Erased, .. })) => None,
        Ok(Some(_)) => Some(format!("its claim was removed before its disk was erased. To overwrite it, run {offer}")),
        Err(error) => Some(error.to_string()),
    });
    (if obstacle.is_some() { HostState::Registered } else { HostState::Available }, obstacle)
}

fn obstacle(host: &Host, twins: &Twins, offer: &str) -> Option<String> {
    if let Some(twin) = twins.hosts.first() {
        Some(format!("Host {twin} is the same machine: delete one of the two"))
    } else if let Some(node) = twins.nodes.first() {
        Some(format!("it is running as Node {node}"))
    } else if host.spec.management != Management::Managed {
        Some(format!("spec.management is {:?}", host.spec.management))
    } else if !host.spec.allow_erase {
        Some(format!("spec.allowErase is not set. To let an allocation overwrite it, run {offer}"))
    } else if let Some(why) = host.annotations().get(keys::WITHDRAWN) {
        Some(format!("it is withdrawn, because {why}. To let an allocation overwrite it, run {offer}"))
    } else if identity::pinned(host).is_none_or(|pinned| pinned.is_unknown()) {
        Some("it has no known UUID or serial, so the installer could not tell it from another machine".to_owned())
    } else {
        None
    }
}

/// The status may lag behind the spec and the annotations, so those are checked again.
pub fn is_free(host: &Host) -> bool {
    host.state() == HostState::Available
        && is_status_current(host)
        && host.spec.claim_ref.is_none()
        && !is_deleting(host)
        && [keys::WITHDRAWN, keys::QUARANTINE].iter().all(|key| !host.annotations().contains_key(*key))
}

/// Nothing is known against it yet, so it may be free in a moment.
pub fn is_being_discovered(host: &Host) -> bool {
    let untried =
        host.status.as_ref().is_none_or(|status| conditions::find(&status.conditions, BMC_REACHABLE).is_none());
    host.spec.claim_ref.is_none() && (untried || !is_status_current(host))
}

fn is_status_current(host: &Host) -> bool {
    host.status.as_ref().is_some_and(|status| status.observed_generation == host.metadata.generation)
}
