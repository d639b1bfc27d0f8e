//! An allocation's next step. The order is finalizer, claim, snapshot, Machine, operation, ledger: each is stored
//! before the next begins, so a crash at any point leaves nothing that the next pass cannot find.

#[cfg(test)]
mod tests;

use kube::ResourceExt;
use machineops_crds::{
    Ending, Failure, Ledger, LedgerEntry, Lifecycle, MachineAllocation, MachineOperation, MachineOperationSpec,
    NameRef, OperationKind, OperationPhase, Record, ReleaseRequest, Snapshot, UidRef, keys,
};

use super::facts::{Facts, Next, Records, abandoned_by};
use super::{choose, fall_back, objects, quota, release};
use crate::engine::api::{edited, has_finalizer, set_finalizer};
use crate::machine::node;
use crate::names::is_label_value;

pub fn decide(facts: &Facts) -> Next {
    let Records { snapshot, ledger, .. } = &facts.records;
    let marked = marked(facts);
    if marked != facts.allocation {
        return Next::Update(marked.into());
    }
    if ledger.closed {
        return Next::Rest(None);
    }
    if abandoned_by(&facts.allocation).is_some() {
        return release::abandon(facts);
    }
    if let Some(signal) = facts.passing_signal().filter(|_| ledger.retired.is_none()) {
        return facts.with_ledger(|ledger| ledger.retired = Some(signal.to_owned()));
    }
    let Some(snapshot) = snapshot else {
        return match (facts.retirement(), &ledger.refusal) {
            _ if ledger.allocate.is_some() || (ledger.tried.is_empty() && facts.own_machine().is_some()) => {
                restore_snapshot(facts)
            }
            (Some(_), _) => release::give_back(facts),
            (None, refusal) => fall_back::undo(facts)
                .unwrap_or_else(|| if refusal.is_some() { Next::Rest(None) } else { choose::decide(facts) }),
        };
    };
    // A claim that was on its way during a crash can land after another was made.
    if let Some(extra) = facts.claimed.iter().find(|host| host.metadata.name != snapshot.host_name) {
        return Next::update_host(extra, objects::unclaim_unused(extra));
    }
    let (allocate, release) = (settle(facts, &ledger.allocate, "Allocate"), settle(facts, &ledger.release, "Release"));
    if (&allocate, &release) != (&ledger.allocate, &ledger.release) {
        return match allocate.as_ref().and_then(|entry| entry.ending.as_ref()) {
            Some(Ending::Untouched(failure)) if fall_back::is_worth_it(facts, snapshot, failure) => {
                fall_back::give_up(facts, snapshot, failure)
            }
            _ => facts.with_ledger(|ledger| (ledger.allocate, ledger.release) = (allocate, release)),
        };
    }
    if facts.retirement().is_some() { release::decide(facts, snapshot) } else { launch(facts, snapshot) }
}

/// With its ID, labels and finalizer.
fn marked(Facts { allocation, records, owes_events, .. }: &Facts) -> MachineAllocation {
    let Records { snapshot, ledger, release } = records;
    let awaits_delivery = *owes_events && has_finalizer(allocation, keys::ALLOCATION_FINALIZER);
    edited(allocation, |marked| {
        let name = allocation.name_any();
        let first_name = marked.annotations_mut().insert(keys::ALLOCATION_NAME.to_owned(), name.clone());
        // A copy bears the original's ID and records, and with them could fence or release its Machine.
        let original = first_name.filter(|first| *first != name);
        if let Some(original) = &original {
            marked.annotations_mut().retain(|key, _| ![keys::SNAPSHOT, keys::RELEASE].contains(&key.as_str()));
            let message = format!("this is a copy of the allocation {original}: create one with only a spec");
            Ledger { refusal: Some(Failure::new("InvalidRequest", message)), ..Ledger::default() }.write(marked);
        }
        let uid = allocation.metadata.uid.as_deref();
        let is_just_restored = allocation.labels().get(keys::ALLOCATION_UID).is_some_and(|last| Some(&**last) != uid);
        if original.is_none() && is_just_restored && allocation.spec.lifecycle == Lifecycle::Released {
            Ledger { restored_retry: Some(release.retry), ..ledger.clone() }.write(marked);
        } else if ledger.allocate.is_some() && !marked.annotations().contains_key(keys::LEDGER) {
            ledger.write(marked);
        }
        let id = allocation.id().or(allocation.status.as_ref().and_then(|status| status.allocation_id.as_deref()));
        let labels = [
            (keys::ALLOCATION_ID, id.filter(|_| original.is_none()).or(uid)),
            (keys::ALLOCATION_UID, uid),
            (keys::CONSUMER_UID, allocation.spec.consumer_ref.as_ref().and_then(|consumer| consumer.uid.as_deref())),
            (keys::CLASS, Some(&allocation.spec.class_ref.name)),
        ];
        let valid =
            |(key, value): (&str, Option<&str>)| Some((key.into(), value.filter(|it| is_label_value(it))?.into()));
        marked.labels_mut().extend(labels.into_iter().filter_map(valid));
        set_finalizer(marked, keys::ALLOCATION_FINALIZER, !ledger.closed || awaits_delivery);
        if ledger.closed || ledger.refusal.is_some() || original.is_some() {
            marked.labels_mut().remove(keys::QUOTA_SEAT);
        } else if snapshot.is_some() {
            quota::seat(marked);
        }
    })
}

/// Choosing again would be wrong, since something has been launched.
fn restore_snapshot(facts: &Facts) -> Next {
    match facts.allocation.status.as_ref().and_then(|status| status.snapshot.as_ref()) {
        Some(copy) => Next::Update(edited(&facts.allocation, |allocation| copy.write(allocation)).into()),
        None => Next::hold(
            "SnapshotMissing",
            format!("the annotation {} is gone: restore it. {}", keys::SNAPSHOT, release::way_out(&facts.allocation)),
        ),
    }
}

/// The entry, with its operation's ending once that is known.
fn settle(facts: &Facts, entry: &Option<LedgerEntry>, what: &str) -> Option<LedgerEntry> {
    let entry = entry.as_ref()?;
    let LedgerEntry { operation, ending } = entry.clone();
    let ending = ending.or_else(|| match facts.operation(entry) {
        Some(found) => ending_of(found),
        // Only an install's last step lifts the start-up taint.
        None if what == "Allocate" && facts.own_node().is_some_and(|node| !node::is_starting(node)) => {
            Some(Ending::Complete)
        }
        None => Some(Ending::Failed(Failure::new(
            format!("{what}OperationMissing"),
            format!(
                "MachineOperation {} was deleted or restored before it ended, so its outcome is unknown",
                operation.name
            ),
        ))),
    });
    Some(LedgerEntry { operation, ending })
}

/// The UID of a HostAllocate that has vanished, and so could not delete its own join token.
pub fn orphaned_token(facts: &Facts) -> Option<&str> {
    let entry = facts.records.ledger.allocate.as_ref().filter(|entry| entry.ending.is_none())?;
    let is_gone = facts.operation(entry).is_none();
    entry
        .operation
        .uid
        .as_deref()
        .filter(|_| is_gone && facts.allocation.id().is_some() && is_original(&facts.allocation))
}

fn is_original(allocation: &MachineAllocation) -> bool {
    allocation.annotations().get(keys::ALLOCATION_NAME) == allocation.metadata.name.as_ref()
}

fn ending_of(operation: &MachineOperation) -> Option<Ending> {
    match operation.target().is_some_and(|target| target.is_host_touched()) {
        _ if operation.phase() == OperationPhase::Complete => Some(Ending::Complete),
        true => operation.failure().map(Ending::Failed),
        false => operation.failure().map(Ending::Untouched),
    }
}

fn launch(facts: &Facts, snapshot: &Snapshot) -> Next {
    let (name, ledger) = (facts.machine_name(snapshot), &facts.records.ledger);
    let wanted = objects::machine(&facts.allocation, snapshot);
    match (facts.own_machine(), &ledger.allocate) {
        (Some(machine), Some(_)) if machine.spec.kubernetes.node_ref.is_none() && facts.own_node().is_some() => {
            Next::update_machine(machine, |machine| machine.spec.kubernetes.node_ref = Some(NameRef { name }))
        }
        (_, Some(_)) => Next::Rest(None),
        (None, None) if facts.machine.is_none() => Next::CreateMachine(wanted.into()),
        (Some(machine), None) if objects::is_same_host(machine, &wanted) => {
            let name = objects::allocate_name(&facts.operation_stem(snapshot), ledger.tried.len());
            let is_made = facts.operations.iter().any(|operation| operation.name_any() == name);
            let withdrawn = fall_back::recheck_offering(facts, snapshot).filter(|_| !is_made);
            withdrawn.unwrap_or_else(|| start(facts, snapshot, &name, OperationKind::HostAllocate))
        }
        (_, None) => Next::hold("ProviderConflict", format!("another Machine is named {name}: delete it")),
    }
}

/// Makes an operation, then enters it in the ledger, which lets it run.
pub fn start(facts: &Facts, snapshot: &Snapshot, name: &str, kind: OperationKind) -> Next {
    let mut wanted = objects::operation(&facts.allocation, snapshot, name, kind);
    if kind == OperationKind::HostRelease {
        wanted.spec.drain = facts.records.release.drain.clone();
        wanted.spec.quarantine = facts.records.release.quarantine.clone().filter(|_| snapshot.host_name.is_some());
        let ReleaseRequest { erase, allow_control_plane, automatic, .. } = facts.records.release;
        let switches = [
            (MachineOperationSpec::ERASE, erase),
            (MachineOperationSpec::ALLOW_CONTROL_PLANE, allow_control_plane),
            (MachineOperationSpec::ONLY_HOOKS, release::needs_only_hooks(facts, snapshot)),
            (crate::disruption::AUTOMATIC, automatic),
        ];
        wanted
            .spec
            .parameters
            .extend(switches.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| ((*name).into(), "true".into())));
    }
    let Some(found) = facts.operations.iter().find(|operation| operation.name_any() == name) else {
        return Next::CreateOperation(wanted.into());
    };
    let job = |it: &MachineOperation| {
        (
            it.spec.operation_kind,
            it.spec.machine_ref.clone(),
            it.spec.quarantine.clone(),
            [MachineOperationSpec::ERASE, MachineOperationSpec::ONLY_HOOKS].map(|switch| it.spec.is_set(switch)),
        )
    };
    if job(found) != job(&wanted) {
        return Next::Rest(Some(name_taken(name)));
    }
    let entry = Some(LedgerEntry { operation: UidRef::to(found), ending: None });
    facts.with_ledger(|ledger| match kind {
        OperationKind::HostRelease => ledger.release = entry,
        _ => ledger.allocate = entry,
    })
}

pub fn name_taken(operation: &str) -> Failure {
    let message = format!(
        "another MachineOperation is named {operation}: delete it with `kubectl delete machineoperation {operation}`"
    );
    Failure::new("ProviderConflict", message)
}
