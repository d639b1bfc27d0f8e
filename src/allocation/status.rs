//! An allocation's status. It is never an input, so losing it in a restore loses nothing.

use k8s_openapi::jiff::Timestamp;
use machineops_crds::{
    AllocationOperations, Ending, Failure, FailureReason, MachineAllocation, MachineAllocationStatus, NameRef,
    RecordError,
};

use super::decide::{Facts, Records};
use super::objects;
use crate::engine::conditions::{self, Conditions};

pub fn status(facts: &Facts, hold: Option<&Failure>, now: Timestamp) -> MachineAllocationStatus {
    let Records { snapshot, ledger, .. } = &facts.records;
    let generation = facts.allocation.metadata.generation;
    let ending = ledger.allocate.as_ref().and_then(|entry| entry.ending.as_ref());
    let failure = match ending {
        Some(Ending::Failed(failure)) => Some(failure),
        _ => ledger.refusal.as_ref(),
    };
    let (retirement, node) = (facts.retirement(), facts.own_node());
    let name = snapshot.as_ref().map(|snapshot| NameRef { name: objects::machine_name(snapshot, facts.id()) });

    let mut list = facts.allocation.conditions().to_vec();
    let mut conditions = Conditions::new(&mut list, generation, now);
    match (failure.or(hold.filter(|_| retirement.is_none())), snapshot) {
        _ if ledger.closed && failure.is_none() => conditions.set("Allocated", false, "Released", ""),
        (Some(obstacle), _) => conditions.set("Allocated", false, &obstacle.reason, &obstacle.message),
        (None, Some(snapshot)) if ending.is_some() => {
            conditions.set("Allocated", true, "Allocated", &format!("Host {} is installed", snapshot.host_name));
        }
        (None, Some(snapshot)) => {
            conditions.set("Allocated", false, "Launching", &format!("claimed Host {}", snapshot.host_name))
        }
        (None, None) => conditions.set("Allocated", false, "Pending", ""),
    }
    match (node, &facts.node) {
        (Some(_), _) => conditions.set("Registered", true, "NodeRegistered", ""),
        (None, Some(_)) => {
            conditions.set("Registered", false, "NodeConflict", "a Node of that name has another provider ID")
        }
        (None, None) => conditions.set("Registered", false, "NodeNotRegistered", ""),
    }
    if let Some(signal) = retirement {
        conditions.set("Fenced", true, signal, "");
    }
    match hold.filter(|_| retirement.is_some()) {
        _ if ledger.closed => conditions.set("Released", true, "Released", "nothing is held any more"),
        Some(obstacle) => conditions.set("Released", false, &obstacle.reason, &obstacle.message),
        None => {}
    }

    let node_status = node.and_then(|node| node.status.clone()).unwrap_or_default();
    let offering = snapshot.as_ref().and_then(|snapshot| snapshot.offering.as_ref());
    MachineAllocationStatus {
        observed_generation: generation,
        instance_type: offering.map(|offering| offering.instance_type.clone()),
        zone: offering.and_then(|offering| offering.zone.clone()),
        capacity_type: offering.map(|offering| offering.capacity_type),
        snapshot: snapshot.clone(),
        provider_id: snapshot.as_ref().map(|_| objects::provider_id(facts.id())),
        image: snapshot.as_ref().and_then(|snapshot| snapshot.template.host.image.clone()),
        operations: AllocationOperations {
            allocate: ledger.allocate.clone().map(|entry| entry.operation),
            release: ledger.release.clone().map(|entry| entry.operation),
        },
        node_ref: node.and(name.clone()),
        machine_ref: facts.own_machine().and(name),
        capacity: node_status.capacity.unwrap_or_default(),
        allocatable: node_status.allocatable.unwrap_or_default(),
        failure_reason: failure.map(classify),
        failure_message: failure.and_then(|failure| conditions::message(&failure.message)),
        conditions: list,
    }
}

pub fn unreadable(allocation: &MachineAllocation, error: &RecordError, now: Timestamp) -> MachineAllocationStatus {
    let mut status = allocation.status.clone().unwrap_or_default();
    Conditions::new(&mut status.conditions, allocation.metadata.generation, now).set(
        "Allocated",
        None,
        "InvalidRecord",
        &error.to_string(),
    );
    status
}

fn classify(failure: &Failure) -> FailureReason {
    match failure.reason.as_str() {
        "InvalidRequest" | "InvalidSpec" | "ImageNotFound" | "ImageChecksumMismatch" | "ImageUnsupported" => {
            FailureReason::InvalidRequest
        }
        "NodeConflict" | "HostConflict" | "ClaimChanged" | "HostInUse" => FailureReason::ProviderConflict,
        reason if reason.starts_with("Auth") => FailureReason::AuthFailed,
        _ => FailureReason::ProviderFailed,
    }
}
