//! The steps of each kind of operation, and of the clean-up after a failure.

use kube::ResourceExt;
use machineops_crds::Step::*;
use machineops_crds::{Failure, Host, OperationKind, PowerState, Stage, Step, StepStatus, TargetStatus};
use machineops_provider_sdk::{Action, Description};

/// The installer never reboots by itself. It is stopped and its media removed first, so it cannot be booted twice.
const RUN_INSTALLER: [Step; 2] = [AttachInstaller, BootInstaller];
const LEAVE_INSTALLER: [Step; 2] = [StopInstaller, DetachInstaller];
const JOIN: [Step; 3] = [PowerOn, JoinNode, RevokeToken];
/// The old system is off before its Node goes, or its kubelet would register again.
const REMOVE_NODE: [Step; 3] = [Drain, PowerOff, DeleteNode];

/// Each step goes to the first provider that declares its action.
pub fn steps(kind: OperationKind, providers: &[&Description], host: &Host) -> Result<Vec<StepStatus>, Failure> {
    let unsupported =
        || Failure::new("UnsupportedOperation", format!("no provider of Host {} can do {kind:?}", host.name_any()));
    let parts: &[&[Step]] = match kind {
        OperationKind::HostPowerOn => &[&[PowerOn]],
        OperationKind::HostPowerOff => &[&[PowerOff]],
        OperationKind::HostHardReboot => &[&[PowerOff, PowerOn]],
        OperationKind::HostAllocate => &[&[PowerOff], &RUN_INSTALLER, &[WriteImage], &LEAVE_INSTALLER, &JOIN],
        OperationKind::HostReplace => &[&REMOVE_NODE, &RUN_INSTALLER, &[WriteImage], &LEAVE_INSTALLER, &JOIN],
        OperationKind::HostRelease => &[&REMOVE_NODE, &RUN_INSTALLER, &[EraseDisk], &LEAVE_INSTALLER],
        _ => return Err(unsupported()),
    };
    let assign = |name: Step| {
        let able =
            |action| providers.iter().find(|provider| provider.actions.contains(&action)).ok_or_else(unsupported);
        Ok(planned(name, action(name).map(able).transpose()?.map(|provider| provider.name.clone())))
    };
    [Preflight].into_iter().chain(parts.concat()).map(assign).collect()
}

fn planned(name: Step, provider: Option<String>) -> StepStatus {
    StepStatus { name, provider, started_at: None, ended_at: None, failed: false }
}

/// What undoes the steps so far. A host whose install was cut short is left off, with no media.
pub fn clean_up(target: &TargetStatus, keep_cordon: bool) -> Vec<StepStatus> {
    let installer_attached = target.has_started(AttachInstaller) && !target.has_completed(DetachInstaller);
    let needed = [
        (StopInstaller, installer_attached && !target.has_completed(StopInstaller)),
        (DetachInstaller, installer_attached),
        (RevokeToken, target.has_started(PowerOff) && target.steps.iter().any(|step| step.name == RevokeToken)),
        (Uncordon, target.has_started(Drain) && !target.has_completed(PowerOff) && !keep_cordon),
    ];
    let provider = |name| target.steps.iter().find(|step| step.name == name).and_then(|step| step.provider.clone());
    needed.into_iter().filter(|(_, needed)| *needed).map(|(name, _)| planned(name, provider(name))).collect()
}

pub fn action(step: Step) -> Option<Action> {
    match step {
        PowerOff | StopInstaller => Some(Action::PowerOff),
        PowerOn | BootInstaller => Some(Action::PowerOn),
        AttachInstaller => Some(Action::AttachInstaller),
        DetachInstaller => Some(Action::DetachInstaller),
        Preflight | Drain | DeleteNode | WriteImage | EraseDisk | JoinNode | RevokeToken | Uncordon => None,
    }
}

/// The state that the last power step reached, if it reached one.
pub fn power_left(target: &TargetStatus) -> Option<PowerState> {
    let (step, state) =
        target.steps.iter().rev().filter(|step| step.started_at.is_some() && step.ended_at.is_some()).find_map(
            |step| match action(step.name)? {
                Action::PowerOn => Some((step, PowerState::On)),
                Action::PowerOff => Some((step, PowerState::Off)),
                _ => None,
            },
        )?;
    (!step.failed).then_some(state)
}

/// The coarser view of `status.targets[].stage`.
pub fn stage(target: &TargetStatus) -> Option<Stage> {
    Some(match (target.current()?.name, target.provider_operation.is_some()) {
        (Preflight, _) => Stage::Preflight,
        (Drain, _) => Stage::Draining,
        (PowerOff | StopInstaller, false) => Stage::PoweringOff,
        (PowerOff | StopInstaller, true) => Stage::WaitingOff,
        (PowerOn | BootInstaller, false) => Stage::PoweringOn,
        (PowerOn | BootInstaller, true) => Stage::WaitingOn,
        (AttachInstaller, _) => Stage::RepaveRequested,
        (WriteImage | EraseDisk, _) => Stage::WaitingRepave,
        (DetachInstaller, _) => Stage::WaitingProviderOperation,
        (JoinNode, _) => Stage::WaitingNode,
        (DeleteNode | RevokeToken | Uncordon, _) => Stage::UpdatingCluster,
    })
}

pub fn title(step: Step) -> &'static str {
    match step {
        Preflight => "Preflight",
        Drain => "Drain the Node",
        PowerOff => "Power off",
        DeleteNode => "Delete the Node",
        AttachInstaller => "Attach the installer",
        BootInstaller => "Boot the installer",
        WriteImage => "Write the image",
        EraseDisk => "Erase the disk",
        StopInstaller => "Stop the installer",
        DetachInstaller => "Detach the installer",
        PowerOn => "Power on",
        JoinNode => "Wait for the Node",
        RevokeToken => "Delete the join token",
        Uncordon => "Uncordon the Node",
    }
}
