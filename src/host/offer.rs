//! Whether a Host may be given to an allocation, and if not, why.

use kube::ResourceExt;
use machineops_crds::{DiskRecord, DiskState, Host, HostState, HostStatus, Management, PowerState, Record, keys};

use super::identity::{self, Twins};
use super::reach;
use crate::engine::api::is_deleting;
use crate::engine::conditions;

pub fn state(host: &Host, status: &HostStatus, twins: &Twins, releasing: bool) -> (HostState, Option<String>) {
    let disk = DiskRecord::read(host);
    let fault = reach::fault(host, &status.conditions).map(|reachable| reachable.message.clone());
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
            _ if is_deleting(host) && fault.is_none() => {
                (HostState::Claimed, Some(format!("its deletion waits for {release}")))
            }
            _ => (HostState::Claimed, fault),
        };
    }
    if releasing {
        return (HostState::Erasing, fault);
    }
    if status.inventory.is_none() && host.spec.management != Management::Unmanaged {
        return (HostState::Discovering, fault);
    }
    let offer = format!("`kubectl machine host offer {}`", host.name_any());
    let obstacle = fault.or_else(|| obstacle(host, status, twins, &offer)).or_else(|| match disk {
        Ok(None | Some(DiskRecord { state: DiskState::Erased | DiskState::Kept, .. })) => None,
        Ok(Some(_)) => Some(format!("its claim was removed before its disk was erased. To overwrite it, run {offer}")),
        Err(error) => Some(error.to_string()),
    });
    (if obstacle.is_some() { HostState::Registered } else { HostState::Available }, obstacle)
}

fn obstacle(host: &Host, status: &HostStatus, twins: &Twins, offer: &str) -> Option<String> {
    if let Some(twin) = twins.hosts.first() {
        Some(format!("Host {twin} is the same machine: delete one of the two"))
    } else if let Some(node) = twins.nodes.first() {
        Some(format!("it is running as Node {node}"))
    } else if host.spec.management != Management::Managed {
        Some(format!("spec.management is {:?}", host.spec.management))
    } else if !host.spec.allow_erase && !reach::has_running_system(host, &status.conditions) {
        Some(format!("spec.allowErase is not set. To let an allocation overwrite it, run {offer}"))
    } else if let Some(why) = host.annotations().get(keys::WITHDRAWN) {
        Some(format!("it is withdrawn, because {why}. To let an allocation overwrite it, run {offer}"))
    } else if conditions::find(&status.conditions, "Healthy").is_some_and(|it| it.reason == "Critical") {
        Some("its BMC reports critical health".to_owned())
    } else if identity::pinned(host).is_none_or(|pinned| pinned.is_unknown()) {
        Some("it has no known UUID or serial, so the installer could not tell it from another machine".to_owned())
    } else if status.power_state != PowerState::Off && identity::pinned(host).is_some_and(|it| it.uuid().is_none()) {
        Some("it is not off and has no UUID, so it could be any running Node: power it off".to_owned())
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

/// An Available Host may be so for only one of the two: joining needs a system, and reimaging the owner's consent.
pub fn suits(host: &Host, joins: bool) -> bool {
    host.state() != HostState::Available
        || if joins { reach::has_running_system(host, host.conditions()) } else { host.spec.allow_erase }
}

/// Nothing is known against it yet, so it may be free in a moment.
pub fn is_being_discovered(host: &Host) -> bool {
    let untried = reach::main_condition(host, host.conditions()).is_none();
    host.spec.claim_ref.is_none() && (untried || !is_status_current(host))
}

fn is_status_current(host: &Host) -> bool {
    host.status.as_ref().is_some_and(|status| status.observed_generation == host.metadata.generation)
}

#[cfg(test)]
mod tests {
    use machineops_crds::{HostSpec, Identity, Inventory};

    use super::*;

    #[test]
    fn a_host_that_no_node_could_be_matched_with_is_offered_only_while_off() {
        let uuid = Some("4c4c4544-0042-3010-8052-b4c04f4d4b33");
        let cases = [
            (uuid, "A1", PowerState::On, HostState::Available),
            (None, "A1", PowerState::Off, HostState::Available),
            (None, "A1", PowerState::On, HostState::Registered),
            (None, "A1", PowerState::Unknown, HostState::Registered),
            (None, "Default string", PowerState::Off, HostState::Registered),
        ];
        for (uuid, serial, power_state, want) in cases {
            let mut host = Host::new("h", HostSpec { allow_erase: true, ..HostSpec::default() });
            Identity { uuid: uuid.map(Into::into), serials: vec![serial.into()] }.write(&mut host);
            let status = HostStatus { power_state, inventory: Some(Inventory::default()), ..HostStatus::default() };
            assert_eq!(state(&host, &status, &Twins::default(), false).0, want, "{uuid:?} {serial} {power_state:?}");
        }
    }
}
