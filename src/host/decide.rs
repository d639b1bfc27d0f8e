//! What a Host's pins and status should be, given what was read from it.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{
    DiskRecord, DiskState, Failure, Host, HostState, HostStatus, Identity, MachineOperation, Management, OperationKind,
    PowerState, Record, Step, keys,
};
use machineops_provider_sdk::{self as sdk, Health, Observation, ProviderError};

use super::identity::{self, Twins};
use super::reach::{self, BMC_REACHABLE, SSH_REACHABLE};
use super::{Readings, inventory, logins, offer, system};
use crate::allocation;
use crate::engine::api::{is_deleting, set_finalizer};
use crate::engine::conditions::{self, Conditions};
use crate::engine::connection::relies_on_pin;

pub struct Facts<'a> {
    pub host: &'a Host,
    pub reading: Option<&'a Readings>,
    pub twins: Twins,
    /// Those that are not finished.
    pub operations: Vec<Arc<MachineOperation>>,
    pub may_pin: bool,
    pub paused: bool,
    pub now: Timestamp,
}

pub fn decide(facts: &Facts) -> Host {
    let mut host = facts.host.clone();
    let mut status = host.status.take().unwrap_or_default();
    status.observed_generation = host.metadata.generation;
    status.power_on_expected_until.take_if(|until| until.0 < facts.now);
    let is_unmanaged = host.spec.management == Management::Unmanaged;
    let of_bmc = facts.reading.and_then(|readings| readings.bmc.as_ref());
    match of_bmc {
        _ if is_unmanaged => unseen(facts, &mut status, None, "Unmanaged", "spec.management forbids contact"),
        Some(Ok(seen)) => reached(facts, &mut host, &mut status, seen),
        Some(Err(error)) => not_reached(facts, &mut host, &mut status, error),
        None => {}
    }
    match facts.reading.and_then(|readings| readings.system.as_ref()) {
        _ if host.spec.ssh.is_none() => status.conditions.retain(|condition| condition.type_ != SSH_REACHABLE),
        _ if is_unmanaged => {
            conditions_of(facts, &mut status).set(SSH_REACHABLE, None, "Unmanaged", "spec.management forbids contact");
        }
        Some(reading) => system::apply(facts, &mut host, &mut status, reading),
        None => {}
    }
    if host.spec.ssh.is_some() && !host.has_bmc() {
        status.conditions.retain(|condition| ![BMC_REACHABLE, "Healthy"].contains(&condition.type_.as_str()));
    }
    match of_bmc {
        Some(Ok(seen)) => logins::store(&mut status, &seen.logins),
        Some(Err(ProviderError { logins: Some(record), .. })) => logins::store(&mut status, record),
        _ => {}
    }
    if let Some(inventory) = &status.inventory {
        inventory::set_labels(&mut host, inventory);
    }
    let claimed = host.spec.claim_ref.is_some();
    set_finalizer(&mut host, keys::HOST_FINALIZER, claimed);
    if facts.paused {
        host.metadata = facts.host.metadata.clone();
    }
    let releasing = facts.operations.iter().any(|operation| {
        let erases = matches!(operation.spec.operation_kind, OperationKind::HostRelease | OperationKind::HostErase);
        erases && operation.spec.quarantine.is_none()
    });
    let (state, message) = offer::state(&host, &status, &facts.twins, releasing);
    status.state = state;
    status.message = message.as_deref().and_then(conditions::message);
    let ready = matches!(state, HostState::Available | HostState::Claimed)
        && reach::main_condition(&host, &status.conditions).is_some()
        && reach::fault(&host, &status.conditions).is_none();
    let mut conditions = conditions_of(facts, &mut status);
    match message.filter(|_| !ready) {
        Some(why) if matches!(state, HostState::Claimed) => conditions.set("Ready", false, "NotReachable", &why),
        why => conditions.set("Ready", ready, &format!("{state:?}"), &why.unwrap_or_default()),
    }
    if let Some(claim) = host.spec.claim_ref.as_ref().filter(|_| is_deleting(&host)) {
        conditions.set(
            "DeletionBlocked",
            true,
            "Claimed",
            &allocation::how_to_end(&claim.name, &format!("host/{}", host.name_any())),
        );
    }
    host.status = Some(status);
    host
}

pub fn conditions_of<'a>(facts: &Facts, status: &'a mut HostStatus) -> Conditions<'a> {
    Conditions::new(&mut status.conditions, facts.host.metadata.generation, facts.now)
}

fn unseen(facts: &Facts, status: &mut HostStatus, reachable: Option<bool>, reason: &str, message: &str) {
    status.power_state = PowerState::Unknown;
    let mut conditions = conditions_of(facts, status);
    conditions.set(BMC_REACHABLE, reachable, reason, message);
    conditions.set("Healthy", None, "NotObserved", "");
}

/// The Host's spec names no certificate, and none has been seen yet.
fn is_first_contact(host: &Host) -> bool {
    host.spec.redfish.as_ref().is_some_and(relies_on_pin) && !host.annotations().contains_key(keys::TLS_PIN)
}

fn not_reached(facts: &Facts, host: &mut Host, status: &mut HostStatus, error: &ProviderError) {
    let Some(fingerprint) = error.presented_fingerprint.as_ref().filter(|_| host.spec.redfish.is_some()) else {
        return unseen(facts, status, Some(false), &error.reason, &error.message);
    };
    status.redfish.get_or_insert_default().cert_fingerprint = Some(fingerprint.clone());
    if is_first_contact(host) && facts.may_pin {
        host.annotations_mut().insert(keys::TLS_PIN.to_owned(), fingerprint.clone());
        return;
    }
    let fix = match host.spec.redfish.as_ref().is_some_and(relies_on_pin) {
        true => format!("run `kubectl machine host trust {}`", host.name_any()),
        false => "correct spec.redfish.tls".to_owned(),
    };
    let message = format!("{}. If that is the BMC's own certificate, {fix}", error.message.trim_end_matches('.'));
    unseen(facts, status, Some(false), &error.reason, &message);
}

/// The first identity that is seen is the Host's.
pub fn check_identity(host: &mut Host, seen: &Observation) -> Result<(), Failure> {
    let pinned = Identity::read(host).map_err(|error| Failure::new("InvalidRecord", error.to_string()))?;
    match pinned.as_ref().map(identity::load) {
        Some(pinned) if !identity::is_unchanged(&pinned, &seen.identity) => {
            let message = format!(
                "another machine answers at this address: {}, not {pinned}. Correct the address, or, if the hardware \
                 was changed on purpose, run `kubectl machine host trust {}`",
                seen.identity,
                host.name_any()
            );
            return Err(Failure::new("IdentityChanged", message));
        }
        Some(_) => {}
        None => identity::store(&seen.identity).write(host),
    }
    Ok(())
}

fn reached(facts: &Facts, host: &mut Host, status: &mut HostStatus, seen: &Observation) {
    // Otherwise a self-signed impostor could later pass for a first contact.
    if is_first_contact(host) {
        host.annotations_mut().insert(keys::TLS_PIN.to_owned(), keys::PIN_SYSTEM_ROOTS.to_owned());
    }
    if let Err(fault) = check_identity(host, seen) {
        return unseen(facts, status, Some(false), &fault.reason, &fault.message);
    }

    status.power_state = match seen.power {
        sdk::PowerState::On => PowerState::On,
        sdk::PowerState::Off => PowerState::Off,
        sdk::PowerState::Unknown => PowerState::Unknown,
    };
    let was_expected = status.power_state == PowerState::On && status.power_on_expected_until.take().is_some();
    if !was_expected && is_powered_on_by_another(facts, status) {
        host.annotations_mut().insert(keys::WITHDRAWN.to_owned(), "someone else powered it on".to_owned());
    }
    if status.power_state != PowerState::Unknown {
        status.last_power_state = Some(status.power_state);
    }
    if let Some(found) = &seen.inventory {
        status.inventory = Some(inventory::updated(status.inventory.take(), found, seen));
    }
    if host.spec.redfish.is_some() {
        let redfish = status.redfish.get_or_insert_default();
        (redfish.system, redfish.cert_fingerprint) = (seen.native_id.clone(), seen.peer_fingerprint.clone());
    }

    let (healthy, health) = match seen.health {
        Some(Health::Ok) => (Some(true), "OK"),
        Some(Health::Warning) => (Some(false), "Warning"),
        Some(Health::Critical) => (Some(false), "Critical"),
        None => (None, "NotReported"),
    };
    let mut conditions = conditions_of(facts, status);
    conditions.set(BMC_REACHABLE, true, "Connected", "");
    conditions.set("Healthy", healthy, health, "");
}

/// A free server that starts up has probably been put to use by someone who does not know of this Host.
fn is_powered_on_by_another(facts: &Facts, status: &HostStatus) -> bool {
    let could_be_ours = facts.operations.iter().any(|operation| match operation.spec.operation_kind {
        OperationKind::HostAllocate | OperationKind::HostErase => {
            operation.target().is_some_and(|it| it.has_completed(Step::PowerOff) || it.has_started(Step::ProviderErase))
        }
        OperationKind::HostCheck => false,
        _ => true,
    });
    let holds_our_system =
        matches!(DiskRecord::read(facts.host), Ok(Some(DiskRecord { state: DiskState::Written, .. })));
    let came_on = status.last_power_state == Some(PowerState::Off) && status.power_state == PowerState::On;
    came_on && facts.host.spec.allow_erase && !could_be_ours && !holds_our_system
}
