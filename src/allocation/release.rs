//! The end of an allocation: fence, erase, and only then give back.

use kube::ResourceExt;
use machineops_crds::{DiskRecord, DiskState, Ending, LedgerEntry, OperationKind, Record, Snapshot, UidRef, keys};

use super::decide::{Facts, Next};
use super::objects;
use crate::engine::api::{edited, is_deleting, set_finalizer};

pub fn decide(facts: &Facts, snapshot: &Snapshot) -> Next {
    let ledger = &facts.records.ledger;
    let command = format!("`kubectl machine release {}`", facts.allocation.name_any());
    if let Some(machine) = facts.own_machine().filter(|machine| !machine.spec.fenced) {
        return Next::update_machine(machine, |machine| machine.spec.fenced = true);
    }
    if !facts.is_released() {
        let message =
            format!("Host {} still holds its system. To erase it and give it back, run {command}", snapshot.host_name);
        return Next::hold("AwaitingRelease", message);
    }
    if let Some(LedgerEntry { operation, ending: None }) = &ledger.allocate {
        return Next::hold(
            "AwaitingAllocateOperation",
            format!("MachineOperation {} is being cancelled", operation.name),
        );
    }
    let name = objects::release_name(&objects::machine_name(snapshot, facts.id()), facts.records.release.retry);
    match &ledger.release {
        Some(LedgerEntry { ending: Some(Ending::Complete), .. }) => give_back(facts),
        Some(LedgerEntry { operation, ending: None }) => {
            // `release` may be run again with other drain options while this one waits.
            let drain = &facts.records.release.drain;
            match facts.operations.iter().find(|found| UidRef::to(*found) == *operation && found.spec.drain != *drain) {
                Some(current) => Next::UpdateOperation {
                    current: current.clone().into(),
                    wanted: edited(current, |wanted| wanted.spec.drain = drain.clone()).into(),
                },
                None => Next::hold("Releasing", format!("MachineOperation {} is running", operation.name)),
            }
        }
        Some(LedgerEntry { operation, ending: Some(Ending::Failed(failure)) }) if operation.name == name => {
            Next::hold("ReleaseFailed", format!("{failure}. To try again, run {command}"))
        }
        None if !may_be_written(facts) => {
            match facts.operations.iter().find(|other| other.target().is_some() && !other.is_finished()) {
                // A replace that is under way could still write the disk.
                Some(other) => {
                    Next::hold("Releasing", format!("MachineOperation {} is being cancelled", other.name_any()))
                }
                None => give_back(facts),
            }
        }
        _ if facts.host().is_none() => Next::hold(
            "OwnershipUnknown",
            format!(
                "Host {} is gone or no longer bears this claim, so it is not erased. Restore its spec.claimRef, or deal \
                 with the server and its Node by hand and remove the finalizers of this allocation and its Machine",
                snapshot.host_name
            ),
        ),
        _ if facts.machine.is_none() => {
            Next::CreateMachine(objects::machine(&facts.allocation, snapshot, facts.id()).into())
        }
        _ => facts.start(snapshot, &name, OperationKind::HostRelease, facts.records.release.drain.clone()),
    }
}

/// An allocation that failed before its first write gives the Host back as it found it.
fn may_be_written(facts: &Facts) -> bool {
    let outcome_says_so = facts.records.ledger.allocate.as_ref().is_some_and(|entry| match &entry.ending {
        Some(Ending::Failed(failure)) => failure.reason == "AllocateOperationMissing",
        _ => true,
    });
    let record_says_so = facts.host().is_some_and(|host| {
        !matches!(DiskRecord::read(host), Ok(None | Some(DiskRecord { state: DiskState::Erased, .. })))
    });
    outcome_says_so || record_says_so
}

/// For an allocation whose Host is clean.
pub fn give_back(facts: &Facts) -> Next {
    match (facts.own_machine(), facts.claimed.first()) {
        (Some(machine), _) if machine.finalizers().iter().any(|held| held == keys::ALLOCATION_FINALIZER) => {
            Next::update_machine(machine, |machine| set_finalizer(machine, keys::ALLOCATION_FINALIZER, false))
        }
        (Some(machine), _) if !is_deleting(machine) => Next::DeleteMachine(machine.clone().into()),
        (_, Some(host)) => Next::update_host(host, objects::unclaim(host)),
        (_, None) => facts.with_ledger(|ledger| ledger.closed = true),
    }
}
