//! The end of an allocation: fence, erase, and only then give back.

use kube::ResourceExt;
use machineops_crds::{
    DiskRecord, DiskState, Ending, LedgerEntry, Lifecycle, MachineAllocation, MachineOperation, MachineOperationSpec,
    OperationKind, OperationPhase, Origin, Record, Snapshot, Step, TargetStatus, keys,
};

use super::facts::{Facts, Next, Records, abandoned_by};
use super::{decide, objects, quota};
use crate::engine::api::{has_finalizer, is_deleting, set_finalizer};
use crate::engine::conditions::cut;

/// What ends any hold.
pub fn way_out(allocation: &MachineAllocation) -> String {
    format!(
        "To let go with nothing erased or deleted, run `kubectl machine resolve {} --abandon`",
        allocation.name_any()
    )
}

/// For the condition of an object whose deletion waits for an allocation. `own` is its kind and name.
pub fn how_to_end(allocation: &str, own: &str) -> String {
    format!(
        "its deletion waits for the allocation {allocation}: run `kubectl machine release {own}`. If that cannot work, \
         run `kubectl machine resolve {own} --abandon`"
    )
}

pub fn decide(facts: &Facts, snapshot: &Snapshot) -> Next {
    let (ledger, own_name) = (&facts.records.ledger, facts.allocation.name_any());
    let hold = |reason, message: String| Next::hold(reason, format!("{message}. {}", way_out(&facts.allocation)));
    let await_cancel = |reason, name: &str| hold(reason, format!("MachineOperation {name} is being cancelled"));
    if let Some(machine) = facts.own_machine().filter(|machine| !machine.spec.fenced) {
        return Next::update_machine(machine, |machine| machine.spec.fenced = true);
    }
    if !facts.is_released() {
        let what = match &snapshot.host_name {
            Some(host) => format!("Host {host} is still held. To give it back"),
            None => "its instance may still run. To delete it".to_owned(),
        };
        return Next::hold("AwaitingRelease", format!("{what}, run `kubectl machine release {own_name}`"));
    }
    let is_done = matches!(ledger.release, Some(LedgerEntry { ending: Some(Ending::Complete), .. }));
    if ledger.restored_retry == Some(facts.records.release.retry) && !is_done {
        let again = format!("If the host is still to be released, run `kubectl machine resolve {own_name} --retry`");
        return hold("ReleaseRestored", format!("its release comes from a backup. {again}"));
    }
    if let Some(next) = provide_spare(facts) {
        return next;
    }
    if let Some(LedgerEntry { operation, ending: None }) = &ledger.allocate {
        return await_cancel("AwaitingAllocateOperation", &operation.name);
    }
    let name = objects::release_name(&facts.operation_stem(snapshot), facts.records.release.retry);
    match &ledger.release {
        Some(LedgerEntry { ending: Some(Ending::Complete), .. }) => give_back(facts),
        Some(entry @ LedgerEntry { operation, ending: None }) => {
            // `release` may be run again with other drain options while this one waits.
            let drain = &facts.records.release.drain;
            match facts.operation(entry).filter(|found| found.spec.drain != *drain) {
                Some(current) => Next::update_operation(current, |wanted| wanted.spec.drain = drain.clone()),
                None => hold("Releasing", format!("MachineOperation {} is running", operation.name)),
            }
        }
        Some(entry) if let Some(failure) = entry.failure().filter(|_| entry.operation.name == name) => {
            // The commands must outlast the cut of a long message.
            let cause = cut(&failure.message, 4096);
            let again = format!("To try again, run `kubectl machine resolve {own_name} --retry`");
            hold("ReleaseFailed", format!("{}: {cause}. {again}", failure.reason))
        }
        // A replace that is under way could still write the disk.
        None if !may_hold_a_system(facts, snapshot)
            && let Some(running) = facts.operations.iter().find(|it| it.phase() == OperationPhase::InProgress) =>
        {
            await_cancel("Releasing", &running.name_any())
        }
        None if !may_hold_a_system(facts, snapshot) && !has_called_hooks(facts) => give_back(facts),
        _ if let Some(host) = snapshot.host_name.as_ref().filter(|_| facts.host().is_none()) => hold(
            "OwnershipUnknown",
            format!(
                "Host {host} is gone or no longer bears this claim, so it is not erased. Restore its spec.claimRef"
            ),
        ),
        _ if facts.machine.is_none() => Next::CreateMachine(objects::machine(&facts.allocation, snapshot).into()),
        _ => decide::start(facts, snapshot, &name, OperationKind::HostRelease),
    }
}

/// The old Node is left alone until another Host is claimed.
fn provide_spare(facts: &Facts) -> Option<Next> {
    let ledger = &facts.records.ledger;
    match (&ledger.spare, &facts.spare) {
        _ if !facts.records.release.spare => None,
        (None, None) => Some(Next::CreateSpare(objects::spare(&facts.allocation).into())),
        (None, Some(spare)) => Some(facts.with_ledger(|ledger| ledger.spare = Some(spare.name_any()))),
        (Some(name), Some(spare)) if lacks_host(spare) && ledger.release.is_none() => Some(Next::hold(
            "AwaitingSpare",
            format!(
                "the allocation {name} has no Host: see its conditions. To go on without one, run `kubectl machine release {} --quarantine`",
                facts.allocation.name_any()
            ),
        )),
        (Some(_), _) => None,
    }
}

/// One that a quota holds back is waiting for this one's seat.
fn lacks_host(spare: &MachineAllocation) -> bool {
    spare.spec.lifecycle == Lifecycle::Active
        && !spare.annotations().contains_key(keys::SNAPSHOT)
        && !quota::holds(spare)
}

/// What a hook of the first install did, such as moving a switch port, is for a hook of the release to undo.
pub fn has_called_hooks(facts: &Facts) -> bool {
    let install = facts.records.ledger.allocate.as_ref().and_then(|entry| facts.operation(entry)?.target());
    install.is_some_and(|it| it.has_started(Step::CallWebhook) || it.has_started(Step::RunJob))
}

/// Whether all that is left of a release is its hooks: there is nothing to erase, or an earlier try has done that.
pub fn needs_only_hooks(facts: &Facts, snapshot: &Snapshot) -> bool {
    let Records { ledger, release, .. } = &facts.records;
    let is_untouched = matches!(ledger.allocate, Some(LedgerEntry { ending: Some(Ending::Untouched(_)), .. }));
    let has_done_it = |last: &MachineOperation| {
        (&last.spec.quarantine, last.spec.is_set(MachineOperationSpec::ERASE)) == (&release.quarantine, release.erase)
            && (last.spec.is_set(MachineOperationSpec::ONLY_HOOKS)
                || last.target().is_some_and(TargetStatus::is_work_done))
    };
    ((is_untouched || ledger.release.is_none()) && !may_hold_a_system(facts, snapshot))
        || ledger.release.as_ref().and_then(|entry| facts.operation(entry)).is_some_and(has_done_it)
}

/// An allocation that failed before its first write gives the Host back as it found it.
fn may_hold_a_system(facts: &Facts, snapshot: &Snapshot) -> bool {
    let ending = facts.records.ledger.allocate.as_ref().and_then(|entry| entry.ending.as_ref());
    match (snapshot.origin, ending) {
        // The Host may not even be that Node.
        (Some(Origin::Adopted), ending) => return ending == Some(&Ending::Complete),
        (Some(Origin::Joined), Some(Ending::Failed(_))) => return true,
        _ => {}
    }
    let outcome_says_so = facts.records.ledger.allocate.as_ref().is_some_and(|entry| match &entry.ending {
        Some(Ending::Untouched(_)) => false,
        // A Host's record tells of every write. An instance has none.
        Some(Ending::Failed(failure)) => snapshot.host_name.is_none() || failure.reason == "AllocateOperationMissing",
        Some(Ending::Complete) | None => true,
    });
    let record_says_so = facts.host().is_some_and(|host| {
        !matches!(
            DiskRecord::read(host),
            Ok(None | Some(DiskRecord { state: DiskState::Erased | DiskState::Kept, .. }))
        )
    });
    outcome_says_so || record_says_so || facts.own_node().is_some()
}

/// A person's decision to let go. It trusts no record, and leaves the host and its Node as they are.
pub fn abandon(facts: &Facts) -> Next {
    if let Some(open) = facts.operations.iter().find(|operation| !operation.is_finished() && !operation.spec.cancel) {
        return Next::update_operation(open, |operation| operation.spec.cancel = true);
    }
    match facts.operations.iter().find(|operation| operation.phase() == OperationPhase::InProgress) {
        Some(running) => {
            Next::hold("Abandoning", format!("MachineOperation {} is being cancelled", running.name_any()))
        }
        None => give_back(facts),
    }
}

pub fn remove_machine(facts: &Facts) -> Option<Next> {
    let machine = facts.own_machine()?;
    if has_finalizer(machine, keys::ALLOCATION_FINALIZER) {
        return Some(Next::update_machine(machine, |machine| {
            set_finalizer(machine, keys::ALLOCATION_FINALIZER, false)
        }));
    }
    (!is_deleting(machine)).then(|| Next::DeleteMachine(machine.clone().into()))
}

/// For an allocation whose Host is clean, or is to be set aside.
pub fn give_back(facts: &Facts) -> Next {
    remove_machine(facts).unwrap_or_else(|| match facts.claimed.first() {
        Some(host) => match quarantine(facts) {
            None if facts.records.ledger.release.is_none() => Next::update_host(host, objects::unclaim_unused(host)),
            quarantine => Next::update_host(host, objects::unclaim(host, quarantine)),
        },
        None => facts.with_ledger(|ledger| ledger.closed = true),
    })
}

fn quarantine(facts: &Facts) -> Option<String> {
    let name = facts.allocation.name_any();
    let why = match (abandoned_by(&facts.allocation), &facts.records.release.quarantine) {
        (Some(person), _) => format!("{person} abandoned the allocation {name}, and it may still be running"),
        (None, Some(quarantine)) => match &quarantine.assumed_off_by {
            Some(person) => format!("it was taken out of the allocation {name}, and is off by the word of {person}"),
            None => format!("it was taken out of the allocation {name}"),
        },
        (None, None) => return None,
    };
    Some(format!("{why}. Its disk was not erased"))
}
