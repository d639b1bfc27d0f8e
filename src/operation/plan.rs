//! The steps of each kind of operation, and of the clean-up after a failure.

use machineops_crds::Step::*;
use machineops_crds::{
    DiskRecord, DiskState, ErasePolicy, Host, MachineOperationSpec, OperationKind, Origin, PowerState, Record, Step,
    StepStatus, TargetStatus,
};
use machineops_provider_sdk::{Action, ConnectionKind, Description};

/// The installer never reboots by itself. Its media is removed before the next boot, so it cannot be booted twice.
const RUN_INSTALLER: [Step; 2] = [AttachInstaller, BootInstaller];
const LEAVE_INSTALLER: [Step; 2] = [StopInstaller, DetachInstaller];
const JOIN: [Step; 3] = [PowerOn, JoinNode, RevokeToken];
/// The old system is off before its Node goes, or its kubelet would register again.
const REMOVE_NODE: [Step; 3] = [Drain, PowerOff, DeleteNode];

/// What a plan depends on, beside the operation and the providers.
#[derive(Clone, Copy, Default)]
pub struct Situation {
    pub erase: ErasePolicy,
    /// Present until an install has overwritten that system.
    pub origin: Option<Origin>,
    pub installer_waits: bool,
    pub only_leaves: bool,
}

/// `origin` is the allocation's.
pub fn present_origin(host: &Host, origin: Option<Origin>) -> Option<Origin> {
    origin.filter(|_| !matches!(DiskRecord::read(host), Ok(Some(it)) if matches!(it.state, DiskState::Written | DiskState::Erasing)))
}

/// Whether a release erases nothing unless it is asked to: the system is not ours, or only it can start the server.
pub fn only_leaves(host: &Host, origin: Option<Origin>) -> bool {
    host.spec.ssh.is_some() && (!host.has_bmc() || present_origin(host, origin).is_some())
}

/// Each step goes to the first provider that declares its action. `None` if a step has none.
pub fn steps(spec: &MachineOperationSpec, situation: Situation, providers: &[&Description]) -> Option<Vec<StepStatus>> {
    let Situation { erase, origin, installer_waits, only_leaves } = situation;
    let able = |action| providers.iter().find(|provider| provider.actions.contains(&action));
    let if_able = |step: &'static [Step]| if action(step[0]).and_then(able).is_some() { step } else { &[] };
    let in_cloud = providers.iter().any(|provider| provider.connection == ConnectionKind::Instance);
    let mounts = spec.is_set(MachineOperationSpec::MOUNT);
    let by_provider = able(Action::AttachInstaller).is_none() && able(Action::Install).is_some();
    let by_kexec = able(Action::AttachInstaller).is_none() && able(Action::StartInstaller).is_some() && !by_provider;
    // Also where no provider can leave: that is a refusal, and never a reason to erase.
    let leaves = (only_leaves || by_kexec) && !spec.is_set(MachineOperationSpec::ERASE);
    let unless_waiting = |step: &'static [Step]| if installer_waits { &[] } else { step };
    let (stage, start) = (unless_waiting(&[StageInstaller]), unless_waiting(&[StartInstaller]));
    let parts: &[&[Step]] = match (spec.operation_kind, &spec.quarantine) {
        (OperationKind::HostCheck, _) if in_cloud || providers.is_empty() => return None,
        (OperationKind::HostCheck, _) if mounts => &[&[MountMedia, AwaitFetch, UnmountMedia]],
        (OperationKind::HostCheck, _) => &[],
        (OperationKind::HostRelease, _) if spec.is_set(MachineOperationSpec::ONLY_HOOKS) => &[],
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
        (OperationKind::HostAllocate, _) if origin == Some(Origin::Adopted) => &[&[BindNode]],
        (OperationKind::HostAllocate, _) if origin.is_some() => &[&[Join, JoinNode, RevokeToken]],
        (OperationKind::HostAllocate, _) if by_provider => &[&[ProviderInstall, JoinNode, RevokeToken]],
        (OperationKind::HostReplace, _) if by_provider => {
            &[&[Drain, ProviderInstall, DeleteNode, JoinNode, RevokeToken]]
        }
        (OperationKind::HostAllocate, _) if by_kexec => &[stage, start, &[WriteImage, JoinNode, RevokeToken]],
        // The write shows that the old system has gone. The new one has no token until its Node is awaited.
        (OperationKind::HostReplace, _) if by_kexec => {
            &[stage, &[Drain], start, &[WriteImage, DeleteNode, JoinNode, RevokeToken]]
        }
        (OperationKind::HostRelease, None) if leaves => &[&[Drain], unless_waiting(&[Leave]), &[DeleteNode]],
        (OperationKind::HostRelease, None) if by_kexec => &[stage, &[Drain], start, &[EraseDisk, DeleteNode]],
        (OperationKind::HostAllocate, _) => &[&[PowerOff], &RUN_INSTALLER, &[WriteImage], &LEAVE_INSTALLER, &JOIN],
        (OperationKind::HostReplace, _) => &[&REMOVE_NODE, &RUN_INSTALLER, &[WriteImage], &LEAVE_INSTALLER, &JOIN],
        (OperationKind::HostRelease, None) if erase == ErasePolicy::None => &[&REMOVE_NODE],
        (OperationKind::HostRelease, None) if by_provider => &[&[Drain, ProviderErase, DeleteNode]],
        (OperationKind::HostRelease, None) => &[&REMOVE_NODE, &RUN_INSTALLER, &[EraseDisk], &LEAVE_INSTALLER],
        (OperationKind::HostRelease, Some(quarantine)) => match quarantine.assumed_off_by {
            Some(_) => &[&[AssumeOff, FreeVolumes, DeleteNode]],
            None => &[&[Drain, PowerOff, FreeVolumes, DeleteNode]],
        },
        // The power steps are dropped once the host is back.
        (OperationKind::HostSoftReboot, _) if spec.parameters.contains_key(MachineOperationSpec::ESCALATE_AFTER) => {
            &[&[SoftReboot, PowerOff, PowerOn]]
        }
        (OperationKind::HostSoftReboot, _) => &[&[SoftReboot]],
        (OperationKind::NodeReboot, _) => &[&[RestartNode, AwaitKubelet]],
        (OperationKind::AgentUpgrade, _) => &[&[UpgradeKubelet, AwaitKubelet]],
        (OperationKind::AgentReset, _) => &[&[Drain, Leave, DeleteNode]],
        (OperationKind::HostExec, _) => &[&[Exec]],
        (OperationKind::HostErase, _) if by_provider => &[&[ProviderErase]],
        (OperationKind::HostErase, _) if by_kexec => &[stage, start, &[EraseDisk]],
        (OperationKind::HostErase, _) => &[&[PowerOff], &RUN_INSTALLER, &[EraseDisk], &LEAVE_INSTALLER],
    };
    let assign = |name: Step| match action(name) {
        Some(action) => Some(planned(name, Some(able(action)?.name.clone()))),
        None => Some(planned(name, None)),
    };
    let first = if spec.operation_kind == OperationKind::HostCheck { CheckHost } else { Preflight };
    [first].into_iter().chain(parts.concat()).map(assign).collect()
}

pub fn planned(name: Step, provider: Option<String>) -> StepStatus {
    StepStatus { name, provider, started_at: None, ended_at: None, failed: false, sent: false }
}

/// A step that is added later goes to the provider that has the same action in the plan, or the one that it undoes.
fn added(target: &TargetStatus, name: Step) -> StepStatus {
    let model = match name {
        RevertKubelet => UpgradeKubelet,
        UnstageInstaller => StageInstaller,
        name => name,
    };
    let like = target.steps.iter().find(|step| action(step.name) == action(model));
    planned(name, like.and_then(|step| step.provider.clone()))
}

/// Pods that a drain gave up on are deleted by force, but only after a step that shows the old system to be off.
pub fn free_volumes_later(target: &mut TargetStatus) {
    if let Some(stop) = stops_pods(target).filter(|_| !target.plans(FreeVolumes)) {
        target.steps.insert(stop + 1, planned(FreeVolumes, None));
    }
}

/// The position of the first step after which no pod of the old Node runs, if that comes before the Node goes.
pub fn stops_pods(target: &TargetStatus) -> Option<usize> {
    let mut early = target.steps.iter().take_while(|step| step.name != DeleteNode);
    early.position(|step| {
        matches!(
            step.name,
            PowerOff | DeleteInstance | Leave | WriteImage | EraseDisk | ProviderInstall | ProviderErase
        )
    })
}

/// An installer may be running that nothing but a new job can end.
pub fn may_have_left_installer(target: &TargetStatus) -> bool {
    let came_back = target.failure.as_ref().is_some_and(|failure| failure.reason == "KexecFailed");
    let was_started = !target.plans(StageInstaller) || (target.has_started(StartInstaller) && !came_back);
    let has_no_bmc = target.plans(StageInstaller) || target.installs_without_bmc();
    has_no_bmc && was_started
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

/// The installer will start the new system once its media has been taken away.
pub fn skip_power_cycle(target: &mut TargetStatus) {
    target.steps.retain(|step| !matches!(step.name, StopInstaller | PowerOn));
}

/// Until then the power may yet be cut, which a system must be spared in its first boot.
pub fn may_start_by_kexec(target: &TargetStatus) -> bool {
    let mut since_attached = target.steps.iter().rev().take_while(|step| step.name != AttachInstaller);
    let is_detached =
        since_attached.any(|step| step.name == DetachInstaller && step.ended_at.is_some() && !step.failed);
    target.installs_without_bmc() || (is_detached && !target.plans(StopInstaller))
}

/// The new system was started by kexec, and has not been through the firmware since.
pub fn relies_on_kexec(target: &TargetStatus) -> bool {
    target.install.as_ref().is_some_and(|install| install.kexec) && !target.plans(StopInstaller)
}

/// What was skipped, in place of a step that a kexec needs and that did not work. `None` without a BMC, and the second time.
pub fn power_cycle_after_all(target: &TargetStatus) -> Option<Vec<StepStatus>> {
    let steps: &[Step] = match target.current()?.name {
        DetachInstaller => &[StopInstaller, DetachInstaller, PowerOn],
        // A Node that registered at the last moment would look Ready while its host is in its firmware.
        JoinNode => &[StopInstaller, DeleteNode, PowerOn, JoinNode],
        _ => return None,
    };
    let steps = steps.iter().map(|step| added(target, *step));
    (relies_on_kexec(target) && !target.installs_without_bmc() && target.failure.is_none()).then(|| steps.collect())
}

/// What undoes the steps so far. A host whose install was cut short is left off, with no media.
pub fn clean_up(target: &TargetStatus, keep_cordon: bool) -> Vec<StepStatus> {
    let last = |names: &[Step], counts: fn(&StepStatus) -> bool| {
        target.steps.iter().rposition(|step| names.contains(&step.name) && counts(step))
    };
    let attached = last(&[AttachInstaller], |step| step.started_at.is_some());
    let since_attached = |names: &[Step]| attached > last(names, |step| step.ended_at.is_some() && !step.failed);
    let disturbed = [PowerOff, CreateInstance, RebuildInstance, ProviderInstall, Join, JoinNode]
        .iter()
        .any(|step| target.has_started(*step));
    let old_system_runs = !target.has_completed(PowerOff)
        && ![DeleteInstance, Leave, ProviderInstall, ProviderErase].iter().any(|step| target.has_started(*step))
        && !may_have_left_installer(target);
    let needed = [
        // For a kexec, it is detached without having been stopped.
        (StopInstaller, since_attached(&[StopInstaller, ResetHost, DetachInstaller])),
        (DetachInstaller, since_attached(&[DetachInstaller])),
        (UnmountMedia, target.has_started(MountMedia) && !target.has_started(UnmountMedia)),
        // With the out-of-service taint, the Node must not come back.
        (DeleteNode, target.has_started(FreeVolumes) && !target.has_started(DeleteNode)),
        (RevokeToken, disturbed && target.plans(RevokeToken)),
        (Uncordon, target.has_started(Drain) && old_system_runs && !keep_cordon),
        (UnstageInstaller, target.has_started(StageInstaller) && old_system_runs),
        (RevertKubelet, target.has_started(UpgradeKubelet)),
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
        ProviderInstall => Some(Action::Install),
        ProviderErase => Some(Action::Erase),
        Join => Some(Action::Join),
        Leave => Some(Action::Leave),
        RestartNode => Some(Action::RestartNode),
        SoftReboot => Some(Action::SoftReboot),
        UpgradeKubelet => Some(Action::UpgradeKubelet),
        RevertKubelet => Some(Action::RevertKubelet),
        Exec => Some(Action::Exec),
        RunJob => Some(Action::RunJob),
        StageInstaller => Some(Action::StageInstaller),
        StartInstaller => Some(Action::StartInstaller),
        UnstageInstaller => Some(Action::UnstageInstaller),
        BindNode | AwaitKubelet | Preflight | CheckHost | AwaitFetch | Drain | AssumeOff | FreeVolumes | DeleteNode
        | WriteImage | EraseDisk | RecordInstance | JoinNode | RevokeToken | Uncordon | CallWebhook | Probe => None,
    }
}

/// Whether the step takes a running Node's pods or its system away.
pub fn disturbs(step: Step) -> bool {
    let ends_system = [PowerOff, Reboot, SoftReboot, StartInstaller, ProviderInstall, ProviderErase];
    let ends_node = [Drain, AssumeOff, Leave, RestartNode, UpgradeKubelet, RebuildInstance, DeleteInstance];
    ends_system.contains(&step) || ends_node.contains(&step)
}

/// With the state that it was to reach.
fn last_power_step(target: &TargetStatus) -> Option<(&StepStatus, PowerState)> {
    let mut taken = target.steps.iter().rev().filter(|step| step.started_at.is_some() && step.ended_at.is_some());
    taken.find_map(|step| match action(step.name)? {
        Action::PowerOn | Action::Reboot | Action::Install => Some((step, PowerState::On)),
        Action::PowerOff => Some((step, PowerState::Off)),
        _ => None,
    })
}

/// The state that the last power step reached, if it reached one.
pub fn power_left(target: &TargetStatus) -> Option<PowerState> {
    last_power_step(target).filter(|(step, _)| !step.failed).map(|(_, state)| state)
}

/// A power-on was sent, and was not watched to its end. An install does not count: it also fails where someone else
/// has powered the host on.
pub fn may_yet_come_on(target: &TargetStatus) -> bool {
    last_power_step(target).is_some_and(|(step, _)| matches!(step.name, PowerOn | Reboot) && step.sent && step.failed)
}
