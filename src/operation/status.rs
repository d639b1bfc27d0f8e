//! An operation's status, worked out from its target's.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use machineops_crds::{
    Failure, MachineOperation, MachineOperationStatus, OperationPhase, PowerState, Step, TargetStatus,
};

use super::plan;
use crate::engine::conditions::{self, Conditions};

fn with_phase(
    operation: &MachineOperation,
    phase: OperationPhase,
    reason: &str,
    message: &str,
    now: Timestamp,
) -> MachineOperationStatus {
    let mut status = operation.status.clone().unwrap_or_default();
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

pub fn waiting(operation: &MachineOperation, why: &str, now: Timestamp) -> MachineOperationStatus {
    with_phase(operation, OperationPhase::Pending, "Pending", why, now)
}

pub fn refused(operation: &MachineOperation, failure: &Failure, now: Timestamp) -> MachineOperationStatus {
    with_phase(operation, OperationPhase::Failed, &failure.reason, &failure.message, now)
}

pub fn of_target(operation: &MachineOperation, target: TargetStatus, now: Timestamp) -> MachineOperationStatus {
    let status = match (target.current(), &target.failure) {
        (Some(step), _) => {
            let detail = target.message.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
            with_phase(
                operation,
                OperationPhase::InProgress,
                "InProgress",
                &format!("{}{detail}", plan::title(step.name)),
                now,
            )
        }
        (None, Some(failure)) => {
            let message = format!("{}{}", failure.message.trim_end_matches('.'), aftermath(&target));
            with_phase(operation, OperationPhase::Failed, &failure.reason, &message, now)
        }
        (None, None) => with_phase(operation, OperationPhase::Complete, "Succeeded", "the operation is complete", now),
    };
    let target = TargetStatus {
        phase: status.phase,
        stage: plan::stage(&target),
        completed_at: status.completed_at.clone(),
        message: target.current().and(target.message.clone()),
        ..target
    };
    MachineOperationStatus { started_at: target.started_at.clone(), targets: vec![target], ..status }
}

/// Where a failure left the host, if that is known.
fn aftermath(target: &TargetStatus) -> &'static str {
    let touched = target.steps.iter().any(|step| step.provider.is_some() && step.started_at.is_some());
    let disk_touched = target.install.as_ref().is_some_and(|install| install.disk.is_some());
    match plan::power_left(target) {
        _ if !touched => ". The host was not touched",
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
