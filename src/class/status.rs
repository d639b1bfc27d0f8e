//! A class's status. The revision, what it rests on and the offerings change together, or not at all.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use machineops_crds::{Failure, MachineClass, MachineClassStatus, Offering};

use super::{Answer, Resolved, offering};
use crate::configuration;
use crate::engine::conditions::{self, Conditions};

pub const REJECTED: &str = "ProviderConfigRejected";

/// The part of the status that follows from the inputs alone.
pub fn inputs(class: &MachineClass, resolved: &Resolved) -> MachineClassStatus {
    MachineClassStatus {
        observed_generation: class.metadata.generation,
        resolved_revision: Some(resolved.revision.clone()),
        site: resolved.site.clone(),
        credential: resolved.credential.reference.clone(),
        provider_config: resolved.provider_config.as_ref().map(|config| config.reference.clone()),
        bootstrap_files: resolved.recipe.bootstrap_files.clone(),
        configuration: Some(configuration::reference_to(&resolved.version)),
        ..MachineClassStatus::default()
    }
}

/// Whether the status was made from these very inputs.
pub fn is_published(class: &MachineClass, resolved: &Resolved) -> bool {
    let status = class.status.clone().unwrap_or_default();
    MachineClassStatus { free_hosts: None, offerings: Vec::new(), conditions: Vec::new(), ..status }
        == inputs(class, resolved)
}

pub fn not_ready(class: &MachineClass, fault: &Failure, now: Timestamp) -> MachineClassStatus {
    let mut status = class.status.clone().unwrap_or_default();
    let mut conditions = Conditions::new(&mut status.conditions, class.metadata.generation, now);
    conditions.set("Ready", false, &fault.reason, &fault.message);
    conditions.set("OfferingsCurrent", false, "ClassNotReady", "");
    status
}

pub fn resolved(
    class: &MachineClass,
    resolved: &Resolved,
    offerings: Vec<Offering>,
    now: Timestamp,
) -> MachineClassStatus {
    let mut list = class.conditions().to_vec();
    let mut conditions = Conditions::new(&mut list, class.metadata.generation, now);
    conditions.set("Ready", true, "Resolved", "");
    match offerings.iter().any(|offering| offering::is_on_offer(offering, now)) {
        true => conditions.set("OfferingsCurrent", true, "OfferingsAvailable", ""),
        false => conditions.set("OfferingsCurrent", false, "NoOfferingsAvailable", ""),
    }
    let free_hosts = resolved.hosts.as_ref().map(|_| offerings.iter().filter_map(|offering| offering.count).sum());
    MachineClassStatus { free_hosts, offerings, conditions: list, ..inputs(class, resolved) }
}

pub fn answered(class: &MachineClass, inputs: &Resolved, answer: &Answer, now: Timestamp) -> MachineClassStatus {
    let fault = match answer {
        Ok(offerings) => return resolved(class, inputs, offerings.clone(), now),
        Err(fault) if fault.reason == REJECTED => return not_ready(class, fault, now),
        Err(fault) => fault,
    };
    // What was learned from the same inputs still holds until it expires.
    let stays_ready = conditions::is_true(class.conditions(), "Ready") && is_published(class, inputs);
    let mut status = if stays_ready { class.status.clone().unwrap_or_default() } else { not_ready(class, fault, now) };
    if !stays_ready || !status.offerings.iter().any(|offering| offering::is_on_offer(offering, now)) {
        let mut conditions = Conditions::new(&mut status.conditions, class.metadata.generation, now);
        conditions.set("OfferingsCurrent", false, &fault.reason, &fault.message);
    }
    status
}

/// The time until the next offering expires. Those that a failing provider left to expire do not count.
pub fn next_expiry(status: &MachineClassStatus, are_new: bool, now: Timestamp) -> Option<Duration> {
    let expiries = status.offerings.iter().filter_map(|offering| offering.valid_until.as_ref());
    let left = expiries.map(|expiry| expiry.0.duration_since(now).try_into().unwrap_or_default());
    left.filter(|left: &Duration| !left.is_zero() || are_new).min()
}
