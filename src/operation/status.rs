//! An operation's status, worked out from its target's.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::jiff::Timestamp;
use machineops_crds::{
    Failure, MachineOperation, MachineOperationStatus, OperationKind, OperationPhase, PowerState, Step, TargetStatus,
};

use super::plan;
use crate::engine::conditions::{self, Conditions};
use crate::operation::wording;
use crate::options::Timing;

pub const STALLED: &str = "ProviderOperationStalled";

pub fn with_phase(
    operation: &MachineOperation,
    mut status: MachineOperationStatus,
    phase: OperationPhase,
    reason: &str,
    message: &str,
    now: Timestamp,
) -> MachineOperationStatus {
    Conditions::new(&mut status.conditions, operation.metadata.generation, now).set(
        "Completed",
        phase == OperationPhase::Complete,
        reason,
        message,
    );
    let finished = matches!(phase, OperationPhase::Complete | OperationPhase::Failed);
    MachineOperationStatus {
        phase,
        message: conditions::message(message),
        completed_at: finished.then(|| conditions::seconds(now)),
        ..status
    }
}

fn stored(operation: &MachineOperation) -> MachineOperationStatus {
    operation.status.clone().unwrap_or_default()
}

pub fn waiting(operation: &MachineOperation, why: &str, now: Timestamp) -> MachineOperationStatus {
    with_phase(operation, stored(operation), OperationPhase::Pending, "Pending", why, now)
}

pub fn refused(operation: &MachineOperation, failure: &Failure, now: Timestamp) -> MachineOperationStatus {
    with_phase(operation, stored(operation), OperationPhase::Failed, &failure.reason, &failure.message, now)
}

pub fn of_target(
    operation: &MachineOperation,
    target: TargetStatus,
    timing: &Timing,
    now: Timestamp,
) -> MachineOperationStatus {
    let status = match (target.current(), &target.failure) {
        (Some(step), _) => {
            let detail = target.message.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
            with_phase(
                operation,
                stored(operation),
                OperationPhase::InProgress,
                "InProgress",
                &format!("{}{detail}", wording::title(step.name)),
                now,
            )
        }
        (None, Some(failure)) => {
            let message = format!("{}{}", failure.message.trim_end_matches('.'), aftermath(&target));
            with_phase(operation, stored(operation), OperationPhase::Failed, &failure.reason, &message, now)
        }
        (None, None) => with_phase(
            operation,
            stored(operation),
            OperationPhase::Complete,
            "Succeeded",
            "the operation is complete",
            now,
        ),
    };
    let target = TargetStatus {
        phase: status.phase,
        stage: wording::stage(&target),
        completed_at: status.completed_at.clone(),
        conditions: target_conditions(operation, &target, timing, now),
        message: target.current().and(target.message.clone()),
        ..target
    };
    MachineOperationStatus {
        started_at: target.started_at.clone(),
        observed_machine_generation: target.observed_generation,
        allocation: target.instance.clone().filter(|_| operation.spec.operation_kind == OperationKind::HostAllocate),
        targets: vec![target],
        ..status
    }
}

/// The clock runs from the start of the current provider step.
pub fn is_stalled(target: &TargetStatus, timing: &Timing, now: Timestamp) -> bool {
    let start = target.current().filter(|step| step.provider.is_some()).and_then(|step| step.started_at.as_ref());
    start.is_some_and(|start| now >= start.0 + timing.stall_threshold)
}

pub fn stall(operation: &MachineOperation) -> Option<&Condition> {
    conditions::find(&operation.target()?.conditions, STALLED).filter(|condition| condition.status == "True")
}

fn target_conditions(
    operation: &MachineOperation,
    target: &TargetStatus,
    timing: &Timing,
    now: Timestamp,
) -> Vec<Condition> {
    let mut list = operation.target().map(|stored| stored.conditions.clone()).unwrap_or_default();
    let mut conditions = Conditions::new(&mut list, operation.metadata.generation, now);
    if is_stalled(target, timing, now) {
        let limit = humantime::format_duration(timing.stall_threshold);
        let message = format!("the provider has been at it for over {limit}. To stop waiting, set spec.cancel");
        conditions.set(STALLED, true, "ExceededExpectedDuration", &message);
    } else {
        conditions.set(STALLED, false, "WithinExpectedDuration", "");
    }
    if target.plans(Step::WriteImage) {
        let milestones = [
            ("BootLoaderDownloaded", target.install.is_some()),
            ("BootImageWritten", target.has_completed(Step::WriteImage)),
            ("CloudInitDone", target.has_completed(Step::JoinNode)),
        ];
        for (type_, reached) in milestones {
            conditions.set(type_, reached, if reached { "Succeeded" } else { "Pending" }, "");
        }
    }
    list
}

/// Where a failure left the host, if that is known.
fn aftermath(target: &TargetStatus) -> &'static str {
    let disk_touched = target.install.as_ref().is_some_and(|install| install.disk.is_some());
    match plan::power_left(target) {
        _ if target.plans(Step::CheckHost) => "",
        _ if plan::may_have_left_installer(target) && !target.has_completed(Step::WriteImage) => {
            ". An installer that has started stays up, and takes the next job"
        }
        _ if target.has_completed(Step::RevertKubelet) => ". The host has its old kubelet",
        _ if !target.is_host_touched() && target.plans(Step::CreateInstance) => ". Nothing was created",
        _ if !target.is_host_touched() => ". The host was not touched",
        _ if target.has_started(Step::RebuildInstance)
            || target.has_started(Step::DeleteInstance)
            || target.has_started(Step::ProviderErase) =>
        {
            ""
        }
        Some(PowerState::Off) if disk_touched && !target.has_completed(Step::WriteImage) => {
            ". The host is off, and its old system may be gone"
        }
        Some(PowerState::Off) if !disk_touched => ". The host is off, and its disk was not touched",
        Some(PowerState::Off) => ". The host is off",
        _ => "",
    }
}

/// How much longer a finished operation is kept. `None` is for ever.
pub fn time_to_live(operation: &MachineOperation, now: Timestamp) -> Option<Duration> {
    let spec = &operation.spec;
    let seconds = operation.failure().and(spec.ttl_seconds_after_failed).or(spec.ttl_seconds_after_finished)?;
    let age = now.duration_since(operation.status.as_ref()?.completed_at.as_ref()?.0).try_into().unwrap_or_default();
    Some(Duration::from_secs(seconds.try_into().ok()?).saturating_sub(age))
}
