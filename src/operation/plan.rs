//! The steps of each kind of operation, and of the clean-up after a failure.

use machineops_crds::Step::*;
use machineops_crds::{
    ErasePolicy, MachineOperationSpec, OperationKind, PowerState, Stage, Step, StepStatus, TargetStatus,
};
use machineops_provider_sdk::{Action, ConnectionKind, Description};

/// The installer never reboots by itself. It is stopped and its media removed first, so it cannot be booted twice.
const RUN_INSTALLER: [Step; 2] = [AttachInstaller, BootInstaller];
const LEAVE_INSTALLER: [Step; 2] = [StopInstaller, DetachInstaller];
const JOIN: [Step; 3] = [PowerOn, JoinNode, RevokeToken];
/// The old system is off before its Node goes, or its kubelet would register again.
const REMOVE_NODE: [Step; 3] = [Drain, PowerOff, DeleteNode];

/// Each step goes to the first provider that declares its action. `None` if a step has none.
pub fn steps(spec: &MachineOperationSpec, erase: ErasePolicy, providers: &[&Description]) -> Option<Vec<StepStatus>> {
    let able = |action| providers.iter().find(|provider| provider.actions.contains(&action));
    let if_able = |step: &'static [Step]| if action(step[0]).and_then(able).is_some() { step } else { &[] };
    let in_cloud = providers.iter().any(|provider| provider.connection == ConnectionKind::Instance);
    let mounts = spec.parameters.get(MachineOperationSpec::MOUNT).is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let parts: &[&[Step]] = match (spec.operation_kind, &spec.quarantine) {
        (OperationKind::HostCheck, _) if in_cloud || providers.is_empty() => return None,
        (OperationKind::HostCheck, _) if mounts => &[&[MountMedia, AwaitFetch, UnmountMedia]],
        (OperationKind::HostCheck, _) => &[],
        (OperationKind::HostPowerOn, _) => &[&[PowerOn]],
        (OperationKind::HostPowerOff, _) => &[&[PowerOff]],
        (OperationKind::HostHardReboot, _) if able(Action::Reboot).is_some() => &[&[Reboot]],
        (OperationKind::HostHardReboot, _) => &[&[PowerOff, PowerOn]],
        (OperationKind::HostAllocate, _) if in_cloud => &[&[CreateInstance, RecordInstance, JoinNode, RevokeToken]],
        (OperationKind::HostReplace, _) if in_cloud => &[
            &[Drain],
            if_able(&[PowerOff]),
            &[DeleteNode, RebuildInstance, RecordInstance],
            if_able(&[CleanUpInstance]),
            &[JoinNode, RevokeToken],
        ],
        (OperationKind::HostRelease, _) if in_cloud => &[&[Drain, DeleteInstance, DeleteNode]],
        (OperationKind::HostAllocate, _) => &[&[PowerOff], &RUN_INSTALLER, &[WriteImage], &LEAVE_INSTALLER, &JOIN],
        (OperationKind::HostReplace, _) => &[&REMOVE_NODE, &RUN_INSTALLER, &[WriteImage], &LEAVE_INSTALLER, &JOIN],
        (OperationKind::HostRelease, None) if erase == ErasePolicy::None => &[&REMOVE_NODE],
        (OperationKind::HostRelease, None) => &[&REMOVE_NODE, &RUN_INSTALLER, &[EraseDisk], &LEAVE_INSTALLER],
        (OperationKind::HostRelease, Some(quarantine)) => match quarantine.assumed_off_by {
            Some(_) => &[&[AssumeOff, FreeVolumes, DeleteNode]],
            None => &[&[Drain, PowerOff, FreeVolumes, DeleteNode]],
        },
        _ => return None,
    };
    let assign = |name: Step| match action(name) {
        Some(action) => Some(planned(name, Some(able(action)?.name.clone()))),
        None => Some(planned(name, None)),
    };
    let first = if spec.operation_kind == OperationKind::HostCheck { CheckHost } else { Preflight };
    [first].into_iter().chain(parts.concat()).map(assign).collect()
}

fn planned(name: Step, provider: Option<String>) -> StepStatus {
    StepStatus { name, provider, started_at: None, ended_at: None, failed: false, sent: false }
}

/// A step that is added later goes to the provider that has the same action in the plan.
fn added(target: &TargetStatus, name: Step) -> StepStatus {
    let like = target.steps.iter().find(|step| action(step.name) == action(name));
    planned(name, like.and_then(|step| step.provider.clone()))
}

/// Pods that a drain gave up on are deleted by force, but only after a step that shows the old system to be off.
pub fn free_volumes_later(target: &mut TargetStatus) {
    let stop = target.steps.iter().position(|step| matches!(step.name, PowerOff | DeleteInstance));
    if let Some(stop) = stop.filter(|_| !target.plans(FreeVolumes)) {
        target.steps.insert(stop + 1, planned(FreeVolumes, None));
    }
}

/// What follows a boot that could not read the installer. The old system may have started instead, and registered.
pub fn boot_again(target: &TargetStatus, waiting: Step) -> Vec<StepStatus> {
    let steps = [ResetHost, DeleteNode, DetachInstaller, AttachInstaller, BootInstaller, waiting];
    steps
        .into_iter()
        .filter(|step| *step != DeleteNode || target.plans(DeleteNode))
        .map(|it| added(target, it))
        .collect()
}

/// What undoes the steps so far. A host whose install was cut short is left off, with no media.
pub fn clean_up(target: &TargetStatus, keep_cordon: bool) -> Vec<StepStatus> {
    let last = |names: &[Step], counts: fn(&StepStatus) -> bool| {
        target.steps.iter().rposition(|step| names.contains(&step.name) && counts(step))
    };
    let attached = last(&[AttachInstaller], |step| step.started_at.is_some());
    let since_attached = |names| attached > last(names, |step| step.ended_at.is_some() && !step.failed);
    let disturbed = [PowerOff, CreateInstance, RebuildInstance].iter().any(|step| target.has_started(*step));
    let old_system_runs = !target.has_completed(PowerOff) && !target.has_started(DeleteInstance);
    let needed = [
        (StopInstaller, since_attached(&[StopInstaller, ResetHost])),
        (DetachInstaller, since_attached(&[DetachInstaller])),
        (UnmountMedia, target.has_started(MountMedia) && !target.has_started(UnmountMedia)),
        // With the out-of-service taint, the Node must not come back.
        (DeleteNode, target.has_started(FreeVolumes) && !target.has_started(DeleteNode)),
        (RevokeToken, disturbed && target.plans(RevokeToken)),
        (Uncordon, target.has_started(Drain) && old_system_runs && !keep_cordon),
    ];
    needed.into_iter().filter(|(_, needed)| *needed).map(|(name, _)| added(target, name)).collect()
}

pub fn action(step: Step) -> Option<Action> {
    match step {
        PowerOff | StopInstaller | ResetHost => Some(Action::PowerOff),
        PowerOn | BootInstaller => Some(Action::PowerOn),
        AttachInstaller => Some(Action::AttachInstaller),
        DetachInstaller => Some(Action::DetachInstaller),
        MountMedia => Some(Action::MountMedia),
        UnmountMedia => Some(Action::UnmountMedia),
        Reboot => Some(Action::Reboot),
        CreateInstance => Some(Action::Allocate),
        RebuildInstance => Some(Action::Replace),
        CleanUpInstance => Some(Action::CleanUp),
        DeleteInstance => Some(Action::Release),
        Preflight | CheckHost | AwaitFetch | Drain | AssumeOff | FreeVolumes | DeleteNode | WriteImage | EraseDisk
        | RecordInstance | JoinNode | RevokeToken | Uncordon => None,
    }
}

/// The state that the last power step reached, if it reached one.
pub fn power_left(target: &TargetStatus) -> Option<PowerState> {
    let (step, state) =
        target.steps.iter().rev().filter(|step| step.started_at.is_some() && step.ended_at.is_some()).find_map(
            |step| match action(step.name)? {
                Action::PowerOn | Action::Reboot => Some((step, PowerState::On)),
                Action::PowerOff => Some((step, PowerState::Off)),
                _ => None,
            },
        )?;
    (!step.failed).then_some(state)
}

/// The coarser view of `status.targets[].stage`.
pub fn stage(target: &TargetStatus) -> Option<Stage> {
    Some(match (target.current()?.name, target.provider_operation.is_some()) {
        (Preflight | CheckHost, _) => Stage::Preflight,
        (MountMedia | AwaitFetch | UnmountMedia, _) => Stage::WaitingProviderOperation,
        (Drain, _) => Stage::Draining,
        (PowerOff | StopInstaller | ResetHost, false) => Stage::PoweringOff,
        (PowerOff | StopInstaller | ResetHost, true) | (AssumeOff, _) => Stage::WaitingOff,
        (PowerOn | BootInstaller, false) => Stage::PoweringOn,
        (PowerOn | BootInstaller, true) => Stage::WaitingOn,
        (AttachInstaller, _) => Stage::RepaveRequested,
        (WriteImage | EraseDisk, _) => Stage::WaitingRepave,
        (DetachInstaller | Reboot | CreateInstance | RebuildInstance | CleanUpInstance | DeleteInstance, _) => {
            Stage::WaitingProviderOperation
        }
        (JoinNode, _) => Stage::WaitingNode,
        (FreeVolumes | DeleteNode | RecordInstance | RevokeToken | Uncordon, _) => Stage::UpdatingCluster,
    })
}

pub fn title(step: Step) -> &'static str {
    match step {
        Preflight => "Preflight",
        CheckHost => "Examine the host",
        MountMedia => "Mount our media",
        AwaitFetch => "See the BMC fetch it",
        UnmountMedia => "Eject our media",
        Drain => "Drain the Node",
        PowerOff => "Power off",
        AssumeOff => "Assume that it is off",
        FreeVolumes => "Free its volumes",
        ResetHost => "Power off for a retry",
        Reboot => "Reboot",
        CreateInstance => "Create the instance",
        RebuildInstance => "Rebuild the instance",
        RecordInstance => "Record the instance",
        CleanUpInstance => "Remove what is left",
        DeleteInstance => "Delete the instance",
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
