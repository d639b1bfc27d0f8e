//! What an allocation's ledger permits.

use kube::ResourceExt;
use machineops_crds::{
    Ending, Failure, Ledger, Lifecycle, MachineAllocation, MachineOperation, OperationKind, Record, ReleaseRequest,
    UidRef,
};

use super::subject::Subject;
use crate::allocation;

/// Nobody but an allocation can make a HostAllocate or HostRelease run.
pub fn is_in_ledger(operation: &MachineOperation, subject: &Subject) -> Result<bool, Failure> {
    let is_named = |holder: &&MachineAllocation| operation.spec.allocation_ref.as_ref() == Some(&UidRef::to(*holder));
    let holder = subject.allocation.as_ref().filter(is_named);
    let holder = holder.ok_or_else(|| {
        Failure::new("AllocationUnavailable", "allocationRef is not the allocation that holds the host")
    })?;
    let ledger = Ledger::read(holder)?.unwrap_or_default();
    let machine = &allocation::operation_stem(holder, operation.spec.machine_ref.as_deref().unwrap_or_default());
    let (entry, next_name) = match operation.spec.operation_kind {
        OperationKind::HostRelease => {
            let retry = ReleaseRequest::read(holder)?.unwrap_or_default().retry;
            (
                ledger.release,
                Some(allocation::release_name(machine, retry)).filter(|_| holder.spec.lifecycle == Lifecycle::Released),
            )
        }
        _ => (ledger.allocate, Some(allocation::allocate_name(machine, ledger.tried.len()))),
    };
    match entry.map(|entry| entry.operation) {
        Some(entered) if entered == UidRef::to(operation) => Ok(true),
        entered
            if next_name == operation.metadata.name
                && entered.as_ref().map(|entered| &entered.name) != next_name.as_ref() =>
        {
            Ok(false)
        }
        _ => Err(Failure::new(
            "OperationNotRecorded",
            "only an allocation makes these: use `kubectl machine allocate` or `release`",
        )),
    }
}

/// A replace skips the checks that keep an allocation off a server in someone else's use. So it needs a system of ours.
pub fn is_installed(subject: &Subject) -> Result<bool, Failure> {
    let Some(holder) = &subject.allocation else {
        // An instance that a person has described is theirs to replace.
        let is_adopted =
            subject.machine.as_ref().is_some_and(|it| it.instance().is_some() && it.allocation_id().is_none());
        return if is_adopted { Ok(true) } else { Err(not_allocated()) };
    };
    match Ledger::read(holder)?.and_then(|ledger| ledger.allocate?.ending) {
        Some(Ending::Failed(_) | Ending::Untouched(_)) => Err(Failure::new(
            "AllocationFailed",
            format!("its allocation failed: run `kubectl machine release {}`, and allocate again", holder.name_any()),
        )),
        ending => Ok(ending.is_some()),
    }
}

pub fn not_allocated() -> Failure {
    Failure::new("InvalidSpec", "the Host is not allocated: use `kubectl machine allocate`")
}

pub fn awaits_ending(holder: &MachineAllocation, operation: &MachineOperation) -> bool {
    let ledger = Ledger::read(holder).ok().flatten().filter(|ledger| !ledger.closed).unwrap_or_default();
    let mut entries = ledger.allocate.iter().chain(&ledger.release);
    entries.any(|entry| entry.operation == UidRef::to(operation) && entry.ending.is_none())
}
