//! A started rollout's next moves. A Machine's turn is stored in the status before its operation is let go, so an
//! out-of-date view of the operations can only slow a rollout down.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use machineops_crds::OperationPhase::{Complete, Failed, InProgress, Pending};
use machineops_crds::{
    Failure, MachineOperation, MachineOperationStatus, Rollout, RolloutStatus, Skipped, TargetStatus, keys,
};

use super::targets::{domain, waves};
use super::{PRUNED, STOPPED, child_name, halt};
use crate::engine::api::is_deleting;
use crate::engine::conditions::{self, Conditions};
use crate::operation::status::with_phase;

const SKIPPED: &str = "Skipped";
/// Skipped because a person cancelled or deleted its operation.
const WITHDRAWN: &str = "Withdrawn";
/// So that the status fits even if every Machine fails. Its own operation has the whole message.
const MESSAGE_BYTES: usize = 160;
const MOST_SKIPPED: usize = 200;
/// Refusals which say that the Machine is no longer the rollout's to work on.
const REASONS_TO_SKIP: [&str; 7] =
    ["ClaimChanged", "HostManual", "HostNotFound", "HostUnmanaged", "MachineFenced", "MachineNotFound", STOPPED];

pub struct Facts<'a> {
    pub operation: &'a MachineOperation,
    /// By name. For a Machine whose turn has come, one that is absent or suspended has been read live.
    pub children: BTreeMap<String, Arc<MachineOperation>>,
    /// The Machines that must not be disrupted.
    pub protected: BTreeSet<String>,
    /// Those that let one that is down go first, since that may be what has spent the budget.
    pub deferred: BTreeSet<String>,
    pub now: Timestamp,
}

/// Each holds only if the operation is still as it was read.
#[derive(Debug, PartialEq)]
pub enum Order {
    LetGo(Arc<MachineOperation>),
    HoldBack(Arc<MachineOperation>),
    Prune(Arc<MachineOperation>),
}

pub fn decide(facts: &Facts) -> (MachineOperationStatus, Vec<Order>) {
    let Facts { operation, now, .. } = facts;
    let pace = operation.spec.rollout.clone().unwrap_or_default();
    let mut status = operation.status.clone().unwrap_or_default();
    let mut summary = status.rollout.take().unwrap_or_default();
    for target in status.targets.iter_mut().filter(|target| is_open(target)) {
        follow(facts, target, &mut summary.skipped);
    }
    let stop = stop(operation, &status, &pace);
    let halted = halt(operation, *now);
    if stop.is_none() && halted.is_none() {
        give_turns(facts, &pace, &mut status.targets);
    }
    let mut orders = Vec::new();
    for target in status.targets.iter().filter(|target| is_open(target)) {
        let Some(child) = facts.child(target).filter(|child| child.phase() == Pending).cloned() else { continue };
        orders.extend(match (child.spec.suspend, target.phase) {
            (true, _) if stop.is_some() => Some(Order::Prune(child)),
            (false, _) if stop.is_some() || facts.must_wait(target) => Some(Order::HoldBack(child)),
            (true, InProgress) if halted.is_none() => Some(Order::LetGo(child)),
            _ => None,
        });
    }
    let summary = summarize(&pace, &status.targets, summary.skipped);
    let is_over = !status.targets.iter().any(is_open);
    if let Some(cause) = &stop {
        let mut conditions = Conditions::new(&mut status.conditions, operation.metadata.generation, *now);
        conditions.set(PRUNED, is_over, &cause.reason, &cause.message);
    }
    let counts = format!("{} of {} complete, {} failed", summary.complete, summary.total, summary.failed);
    let (phase, reason, message) = match (&stop, first_failure(&status.targets)) {
        (Some(cause), _) if is_over => (Failed, cause.reason.as_str(), format!("{counts}. {}", cause.message)),
        (Some(cause), _) => (InProgress, "InProgress", format!("{counts}. Stopping: {}", cause.message)),
        (None, Some(first)) if is_over => (Failed, "TargetFailed", format!("{counts}. {first}")),
        (None, None) if is_over => (Complete, "Succeeded", counts),
        (None, _) => {
            let wait = halted.map(|why| format!("the rollout {why}")).or_else(|| obstacle(facts, &status.targets));
            (InProgress, "InProgress", format!("{counts}{}", wait.map(|why| format!(": {why}")).unwrap_or_default()))
        }
    };
    status.rollout = Some(summary);
    (with_phase(operation, status, phase, reason, &message, *now), orders)
}

impl Facts<'_> {
    fn child(&self, target: &TargetStatus) -> Option<&Arc<MachineOperation>> {
        self.children.get(child_name(target))
    }

    fn must_wait(&self, target: &TargetStatus) -> bool {
        self.is_protected(target) || target.machine_ref.as_ref().is_some_and(|name| self.deferred.contains(name))
    }

    fn is_protected(&self, target: &TargetStatus) -> bool {
        target.machine_ref.as_ref().is_some_and(|name| self.protected.contains(name))
    }
}

pub fn is_open(target: &TargetStatus) -> bool {
    matches!(target.phase, Pending | InProgress)
}

/// Not one that was skipped, or whose turn never came.
pub fn has_failed(target: &TargetStatus) -> bool {
    target.failure.as_ref().is_some_and(|failure| ![SKIPPED, WITHDRAWN, STOPPED].contains(&failure.reason.as_str()))
}

/// By a failure or by a person, so that starting it again unasked would be wrong.
pub fn was_stopped(target: &TargetStatus) -> bool {
    target.failure.as_ref().is_some_and(|failure| failure.reason != SKIPPED)
}

/// Brings a Machine's entry up to date with its operation.
fn follow(facts: &Facts, target: &mut TargetStatus, skipped: &mut Vec<Skipped>) {
    let is_stopping =
        conditions::find(facts.operation.status.as_ref().map_or(&[], |it| &it.conditions), PRUNED).is_some();
    let mut skip = |target: &TargetStatus, reason: &str, why: &str| {
        let why = conditions::cut(why, MESSAGE_BYTES).to_owned();
        if skipped.len() < MOST_SKIPPED {
            skipped.push(Skipped { machine: target.machine_ref.clone().unwrap_or_default(), why: why.clone() });
        }
        Failure::new(reason, why)
    };
    let failure = match facts.child(target) {
        None if target.phase == InProgress => {
            Failure::new("OperationMissing", "its operation was deleted, so its outcome is unknown")
        }
        None if is_stopping => Failure::new(STOPPED, "its turn never came"),
        None => skip(target, WITHDRAWN, "its operation was deleted"),
        Some(child) => {
            let status = child.status.as_ref();
            target.started_at = status.and_then(|status| status.started_at.clone());
            target.completed_at = status.and_then(|status| status.completed_at.clone());
            match child.failure() {
                Some(it) if child.target().is_none() && REASONS_TO_SKIP.contains(&it.reason.as_str()) => {
                    skip(target, SKIPPED, &it.message)
                }
                Some(it) if child.target().is_none() && it.reason == "Cancelled" => {
                    skip(target, WITHDRAWN, &it.message)
                }
                Some(it) => Failure::new(it.reason, conditions::cut(&it.message, MESSAGE_BYTES)),
                None => {
                    target.phase = match (child.phase(), child.spec.suspend) {
                        (Pending, true) if is_stopping || facts.must_wait(target) => Pending,
                        (Pending, true) => target.phase,
                        (Pending, false) => InProgress,
                        (phase, _) => phase,
                    };
                    return;
                }
            }
        }
    };
    (target.phase, target.failure) = (Failed, Some(failure));
}

fn count(targets: &[TargetStatus], test: impl Fn(&TargetStatus) -> bool) -> usize {
    targets.iter().filter(|target| test(target)).count()
}

fn first_failure(targets: &[TargetStatus]) -> Option<String> {
    let target = targets.iter().find(|target| has_failed(target))?;
    Some(format!("See MachineOperation {}: {}", child_name(target), target.failure.as_ref()?))
}

/// Once it is stored, it stands.
fn stop(operation: &MachineOperation, status: &MachineOperationStatus, pace: &Rollout) -> Option<Failure> {
    let (targets, failed) = (&status.targets, count(&status.targets, has_failed));
    let first = || first_failure(targets).unwrap_or_default();
    if let Some(stored) = conditions::find(&status.conditions, PRUNED) {
        Some(Failure::new(&stored.reason, &stored.message))
    } else if failed > 0 && count(targets, |it| it.phase == Complete) < pace.canaries() {
        Some(Failure::new("CanaryFailed", format!("A canary failed. {}", first())))
    } else if failed > pace.tolerated_failures() {
        Some(Failure::new("FailureLimitReached", format!("More failed than maxFailures allows. {}", first())))
    } else if (operation.spec.cancel || is_deleting(operation)) && targets.iter().any(is_open) {
        Some(Failure::new("Cancelled", "It was cancelled"))
    } else {
        None
    }
}

fn give_turns(facts: &Facts, pace: &Rollout, targets: &mut [TargetStatus]) {
    let width = match pace.canaries().saturating_sub(count(targets, |it| it.phase == Complete)) {
        0 => pace.width(targets.len()),
        canaries => canaries.min(pace.width(targets.len())),
    };
    let room = width.saturating_sub(count(targets, |it| it.phase == InProgress));
    let may_go = |target: &TargetStatus| target.phase == Pending && !facts.must_wait(target);
    let leader = targets.iter().find(|it| it.phase == InProgress).or(targets.iter().find(|it| may_go(it)));
    let current = leader.and_then(domain).map(str::to_owned);
    for target in targets.iter_mut().filter(|it| may_go(it) && domain(it) == current.as_deref()).take(room) {
        target.phase = InProgress;
    }
}

/// Why nothing runs, if nothing does.
fn obstacle(facts: &Facts, targets: &[TargetStatus]) -> Option<String> {
    let turns = targets.iter().filter(|it| it.phase == InProgress);
    let children: Vec<_> = turns.filter_map(|it| facts.child(it)).collect();
    match children.first() {
        _ if children.iter().any(|child| child.phase() != Pending) => None,
        Some(child) => child.status.as_ref().filter(|_| !child.spec.suspend)?.message.clone(),
        None if !facts.deferred.is_empty() => None,
        None => Some(match targets.iter().find(|it| is_open(it) && facts.is_protected(it)) {
            Some(it) => format!("{} has the annotation {}", it.machine_ref.as_ref()?, keys::DO_NOT_DISRUPT),
            None => "its maxUnavailable is 0".to_owned(),
        }),
    }
}

pub fn summarize(pace: &Rollout, targets: &[TargetStatus], skipped: Vec<Skipped>) -> RolloutStatus {
    let complete = targets.iter().filter(|it| it.phase == Complete);
    let times: Vec<_> = complete
        .filter_map(|it| Some(it.completed_at.as_ref()?.0.as_second() - it.started_at.as_ref()?.0.as_second()))
        .collect();
    let left: Vec<_> = targets.iter().filter(|it| is_open(it)).collect();
    let waves_left = waves(pace, &left, times.len(), targets.len()).len() as i64;
    RolloutStatus {
        total: targets.len() as i64,
        complete: count(targets, |it| it.phase == Complete) as i64,
        failed: count(targets, has_failed) as i64,
        running: count(targets, |it| it.phase == InProgress && it.started_at.is_some()) as i64,
        seconds_left: (times.iter().sum::<i64>() * waves_left)
            .checked_div(times.len() as i64)
            .filter(|_| waves_left > 0),
        skipped,
    }
}

#[cfg(test)]
mod tests;
