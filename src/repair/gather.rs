//! What the caches know of a class's Nodes and of the repairs so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use machineops_crds::{MachineAllocation, MachineOperation, OperationKind, OperationPhase, Remedy, Step, keys};

use super::decide::{Attempt, Fate, Patient};
use crate::allocation;
use crate::disruption::{self, Standing};
use crate::engine::api::{is_deleting, label};
use crate::engine::cache::By;
use crate::engine::{Context, conditions};
use crate::machine::node;

pub struct Case {
    pub standing: Standing,
    pub patient: Patient,
    /// The latest repair, and its number.
    last: Option<Arc<MachineOperation>>,
    pub number: u32,
}

impl Case {
    pub fn waiting(&self) -> Option<&MachineOperation> {
        self.last.as_deref().filter(|it| it.phase() == OperationPhase::Pending && !is_deleting(*it))
    }

    pub fn stem(&self) -> String {
        stem(&self.standing)
    }
}

fn stem(standing: &Standing) -> String {
    let name = standing.machine.name_any();
    standing.allocation.as_ref().map(|it| allocation::operation_stem(it, &name)).unwrap_or(name)
}

/// By Machine.
pub fn cases(ctx: &Context, class: &str) -> BTreeMap<String, Case> {
    let mut latest = BTreeMap::new();
    for operation in ctx.cache.operations.among(&[By::Repair], |it| it.labels().contains_key(keys::REPAIR_OF)) {
        let name = operation.name_any();
        let Some((stem, Ok(number))) = name.rsplit_once("-repair-").map(|(stem, n)| (stem, n.parse::<u32>())) else {
            continue;
        };
        if latest.get(stem).is_none_or(|(known, _)| *known < number) {
            latest.insert(stem.to_owned(), (number, operation));
        }
    }
    let busy = disruption::busy(ctx, class);
    let standings = Standing::in_class(ctx, class).into_iter().filter(|it| it.has_served() && !it.is_retired());
    let case = |standing: Standing| {
        let (machine, (number, last)) = (standing.machine.name_any(), latest.remove(&stem(&standing)).unzip());
        let attempt = last.as_deref().map(attempt);
        let patient = Patient {
            is_busy: busy.contains(&machine),
            is_left_alone: is_left_alone(&standing, last.as_deref()),
            down_since: match &standing.node {
                Some(found) => node::down_since(found),
                None => conditions::find(standing.machine.conditions(), "Ready")
                    .filter(|ready| ready.status != "True")
                    .map(|ready| ready.last_transition_time.0),
            },
            machine: machine.clone(),
            last: attempt,
        };
        (machine, Case { standing, patient, last, number: number.unwrap_or(0) })
    };
    standings.map(case).collect()
}

fn attempt(operation: &MachineOperation) -> Attempt {
    let remedy = match operation.spec.operation_kind {
        OperationKind::HostSoftReboot => Remedy::SoftReboot,
        OperationKind::HostReplace => Remedy::Replace,
        _ => Remedy::PowerCycle,
    };
    let is_untouched = operation.target().is_none_or(|it| !it.is_host_touched());
    let is_hooks_doing = operation.target().is_some_and(|it| it.steps.iter().any(|it| it.failed && it.name.is_hook()));
    let is_hosts_fault = |reason: &str| allocation::HOST_FAULTS.contains(&reason) || reason == "InstanceNotFound";
    let fate = match operation.failure().map(|failure| failure.reason) {
        Some(reason) if reason == "Cancelled" => Fate::Cancelled,
        Some(_) if is_untouched && is_hooks_doing => Fate::Prevented,
        Some(reason) if is_untouched && remedy == Remedy::Replace && !is_hosts_fault(&reason) => Fate::Prevented,
        _ => Fate::Tried,
    };
    match operation.status.as_ref().and_then(|status| status.completed_at.as_ref()) {
        Some(at) if !is_deleting(operation) => Attempt::Ended { remedy, at: at.0, fate },
        _ if operation.phase() == OperationPhase::InProgress => Attempt::Running,
        _ => Attempt::Waiting,
    }
}

/// A Node that a person, a rollout or a pool has taken away is theirs to bring back.
fn is_left_alone(standing: &Standing, last: Option<&MachineOperation>) -> bool {
    let marks = standing.machine.annotations();
    let is_own_doing = last.and_then(|it| it.target()).is_some_and(|it| it.has_started(Step::DeleteNode));
    let is_wanted_so = match standing.node.as_deref() {
        None => marks.contains_key(keys::SAVED_NODE) && !is_own_doing,
        Some(found) => {
            node::runs_control_plane(found)
                || (node::is_starting(found) && !is_own_doing)
                || marks.get(keys::POWERED_OFF).is_some_and(|boot| boot == node::boot_id(found).unwrap_or_default())
        }
    };
    is_wanted_so || standing.is_off_limits() || standing.allocation.is_none()
}

fn open_allocations(ctx: &Context, class: &str) -> Vec<Arc<MachineAllocation>> {
    ctx.cache.allocations.filter(|it| it.spec.class_ref.name == class && !it.finalizers().is_empty())
}

/// How many replacements for hosts that were set aside are being installed.
pub fn launching(ctx: &Context, class: &str) -> usize {
    let is_launching = |it: &&Arc<MachineAllocation>| {
        label(&***it, keys::SPARE_FOR).is_some()
            && conditions::find(it.conditions(), "Allocated").is_none_or(|it| it.reason == "Launching")
    };
    open_allocations(ctx, class).iter().filter(is_launching).count()
}

/// The replaces of repair and the failed allocations that began after the youngest Ready Node had registered.
pub fn failures(ctx: &Context, class: &str, cases: &BTreeMap<String, Case>) -> Vec<String> {
    let up = cases.values().filter(|case| case.standing.is_up());
    let last_success = up.filter_map(|case| case.standing.node.as_ref()?.creation_timestamp()).max();
    let failed = ctx.cache.operations.among(&[By::label(keys::CLASS, class)], |it| {
        let is_replace = label(it, keys::REPAIR_OF).is_some() && it.spec.operation_kind == OperationKind::HostReplace;
        let is_launch = it.spec.operation_kind == OperationKind::HostAllocate && it.failure().is_some();
        (is_replace || is_launch)
            && label(it, keys::CLASS) == Some(class)
            && it.is_finished()
            && it.target().is_some_and(|target| target.is_host_touched() && target.started_at > last_success)
    });
    let mut names: Vec<_> = failed.iter().map(|it| it.name_any()).collect();
    names.sort();
    names
}
