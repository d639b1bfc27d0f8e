//! An allocation's status. It is worked out afresh at each pass, so losing it in a restore loses nothing. It is read
//! only if the annotations are lost instead, as under `kubectl replace`.

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{
    AllocationOperations, Ending, Failure, FailureReason, Installed, InstanceReport, Ledger, LedgerEntry,
    MachineAllocation, MachineAllocationStatus, NameRef, Origin, Record, RecordError, Snapshot, keys,
};
use machineops_provider_sdk::reason;

use super::facts::{Facts, Records, abandoned_by};
use super::release;
use crate::engine::conditions::{self, Conditions};
use crate::machine::node;

pub fn status(facts: &Facts, hold: Option<&Failure>) -> MachineAllocationStatus {
    let Records { snapshot, ledger, .. } = &facts.records;
    let generation = facts.allocation.metadata.generation;
    let failure = ledger.allocate.as_ref().and_then(LedgerEntry::failure).or(ledger.refusal.as_ref());
    let installed = facts.own_machine().and_then(|machine| Installed::read(machine).ok()?).unwrap_or_default();
    let report = facts.own_machine().and_then(|machine| InstanceReport::read(machine).ok()?).unwrap_or_default();

    let mut list = facts.allocation.conditions().to_vec();
    let mut conditions = Conditions::new(&mut list, generation, facts.now);
    set_launch(&mut conditions, facts, failure.or(hold.filter(|_| facts.retirement().is_none())));
    set_end(&mut conditions, facts, hold);
    if let Some(snapshot) = snapshot {
        set_drift(&mut conditions, facts, installed.class_revision.as_ref().unwrap_or(&snapshot.class_revision));
    }

    let name = snapshot.as_ref().map(|snapshot| NameRef { name: facts.machine_name(snapshot) });
    let node_status = facts.own_node().and_then(|node| node.status.clone()).unwrap_or_default();
    let offering = snapshot.as_ref().map(|snapshot| &snapshot.offering);
    MachineAllocationStatus {
        observed_generation: generation,
        allocation_id: facts.allocation.id().map(str::to_owned),
        snapshot: snapshot.clone(),
        provider_id: facts.node_provider_id(),
        provider_resource_id: report.native_id,
        instance_type: report.instance_type.or(offering.map(|offering| offering.instance_type.clone())),
        zone: report.zone.or(offering.and_then(|offering| offering.zone.clone())),
        capacity_type: offering.map(|offering| offering.capacity_type),
        image: report.image.or(installed.image).or(snapshot.as_ref().and_then(|snapshot| snapshot.host_image.clone())),
        operations: AllocationOperations {
            allocate: ledger.allocate.clone().map(|entry| entry.operation),
            release: ledger.release.clone().map(|entry| entry.operation),
        },
        node_ref: facts.own_node().and(name.clone()),
        machine_ref: facts.own_machine().and(name),
        capacity: node_status.capacity.or(offering.map(|offering| offering.capacity.clone())).unwrap_or_default(),
        allocatable: node_status.allocatable.unwrap_or_default(),
        labels: offering.map(|offering| offering.labels.clone()).unwrap_or_default(),
        owned_resources: report.owned_resources,
        failure_reason: failure.map(classify),
        failure_message: failure.and_then(|failure| conditions::message(&failure.message)),
        conditions: list,
        outbox: None,
    }
}

fn set_launch(conditions: &mut Conditions, facts: &Facts, obstacle: Option<&Failure>) {
    let Records { snapshot, ledger, .. } = &facts.records;
    let describe = |snapshot: &Snapshot| match &snapshot.host_name {
        Some(host) => format!("Host {host}"),
        None => format!("an instance of the offering {}", snapshot.offering.name),
    };
    let has_ended = ledger.allocate.as_ref().is_some_and(|entry| entry.ending.is_some());
    let (reason, message) = match (obstacle, snapshot) {
        (Some(obstacle), _) => (obstacle.reason.as_str(), obstacle.message.clone()),
        _ if ledger.closed => ("Released", String::new()),
        (None, Some(snapshot)) if has_ended => {
            ("Allocated", format!("{} is {}", describe(snapshot), verbs(snapshot).1))
        }
        (None, Some(snapshot)) => {
            let after =
                ledger.tried.last().map(|tried| format!(", after {} failed with {}", tried.name, tried.failure));
            ("Launching", format!("{} {}{}", verbs(snapshot).0, describe(snapshot), after.unwrap_or_default()))
        }
        (None, None) => ("Pending", String::new()),
    };
    let is_allocated = obstacle.is_none() && reason == "Allocated";
    conditions.set("Allocated", is_allocated, reason, &message);
    match (facts.own_node(), &facts.node) {
        (Some(_), _) => conditions.set("Registered", true, "NodeRegistered", ""),
        (None, Some(found)) if facts.node_provider_id().is_some() && !is_being_adopted(facts, found) => {
            conditions.set("Registered", false, "NodeConflict", "a Node of that name has another provider ID")
        }
        (None, _) => conditions.set("Registered", false, "NodeNotRegistered", ""),
    }
    let readiness = match facts.retirement() {
        Some(signal) => signal,
        None if !is_allocated => reason,
        None if facts.own_machine().is_none() => "MachineMissing",
        None if facts.own_node().is_some_and(|node| node::is_ready(node) && !node::is_starting(node)) => "NodeReady",
        None => "NodeNotReady",
    };
    conditions.set("Ready", readiness == "NodeReady", readiness, "");
}

fn set_end(conditions: &mut Conditions, facts: &Facts, hold: Option<&Failure>) {
    let (Some(signal), ledger) = (facts.retirement(), &facts.records.ledger) else { return };
    // Its join token goes in its clean-up.
    match ledger.allocate.as_ref().filter(|entry| entry.ending.is_none() && !ledger.closed) {
        Some(entry) => conditions.set("Fenced", false, "Fencing", &format!("{} is stopping", entry.operation.name)),
        None => conditions.set("Fenced", true, signal, ""),
    }
    match (hold, abandoned_by(&facts.allocation)) {
        (Some(obstacle), _) => conditions.set("Released", false, &obstacle.reason, &obstacle.message),
        (None, Some(person)) => conditions.set("Released", true, "Abandoned", &format!("{person} let go of its host")),
        (None, None) => conditions.set("Released", true, "Released", "nothing is held any more"),
    }
}

fn set_drift(conditions: &mut Conditions, facts: &Facts, installed: &str) {
    let class = &facts.allocation.spec.class_ref.name;
    match facts.class.as_ref().and_then(|class| class.status.as_ref()?.resolved_revision.as_ref()) {
        _ if facts.records.ledger.closed => conditions.set("Drifted", false, "Released", ""),
        Some(revision) if revision == installed => conditions.set("Drifted", false, "UpToDate", ""),
        Some(_) => {
            let message = format!("MachineClass {class} would now install something else");
            conditions.set("Drifted", true, "ClassRevisionChanged", &message);
        }
        None => conditions.set("Drifted", None, "ClassNotResolved", ""),
    }
}

/// What the status still knows of a ledger that is gone.
pub fn ledger_in(allocation: &MachineAllocation) -> Option<Ledger> {
    let status = allocation.status.as_ref()?;
    let ending = match (conditions::find(&status.conditions, "Allocated")?, status.failure_reason) {
        (allocated, Some(_)) => Some(Ending::Failed(Failure::new(&allocated.reason, &allocated.message))),
        (allocated, None) => (allocated.status == "True").then_some(Ending::Complete),
    };
    Some(Ledger {
        allocate: Some(LedgerEntry { operation: status.operations.allocate.clone()?, ending }),
        release: status.operations.release.clone().map(|operation| LedgerEntry { operation, ending: None }),
        closed: conditions::is_true(&status.conditions, "Released"),
        ..Ledger::default()
    })
}

pub fn unreadable(allocation: &MachineAllocation, error: &RecordError, now: Timestamp) -> MachineAllocationStatus {
    let mut status = allocation.status.clone().unwrap_or_default();
    let message = format!("{error}. {}", release::way_out(allocation));
    status.observed_generation = allocation.metadata.generation;
    let mut conditions = Conditions::new(&mut status.conditions, allocation.metadata.generation, now);
    conditions.set("Allocated", None, "InvalidRecord", &message);
    conditions.set("Ready", None, "InvalidRecord", "");
    status
}

fn classify(failure: &Failure) -> FailureReason {
    match failure.reason.as_str() {
        reason::INSUFFICIENT_CAPACITY => FailureReason::InsufficientCapacity,
        reason::QUOTA_EXCEEDED => FailureReason::QuotaExceeded,
        "InvalidRequest" | "InvalidSpec" | "ImageNotFound" | "ImageChecksumMismatch" | "ImageUnsupported" => {
            FailureReason::InvalidRequest
        }
        "ProviderConflict" | "NodeConflict" | "HostConflict" | "ClaimChanged" | "HostInUse" => {
            FailureReason::ProviderConflict
        }
        reason if reason.starts_with("Auth") => FailureReason::AuthFailed,
        _ => FailureReason::ProviderFailed,
    }
}

fn verbs(snapshot: &Snapshot) -> (&'static str, &'static str) {
    match snapshot.origin {
        None => ("installing", "installed"),
        Some(Origin::Joined) => ("joining", "joined"),
        Some(Origin::Adopted) => ("adopting", "adopted"),
    }
}

fn is_being_adopted(facts: &Facts, node: &Node) -> bool {
    facts.allocation.spec.adopt.is_some() && !node.labels().contains_key(keys::MACHINE)
}
