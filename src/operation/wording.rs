//! What a step is called in status, Events and commands.

use machineops_crds::Step::*;
use machineops_crds::{Stage, Step, TargetStatus};

/// The coarser view of `status.targets[].stage`.
pub fn stage(target: &TargetStatus) -> Option<Stage> {
    Some(match (target.current()?.name, target.provider_operation.is_some()) {
        (Preflight | CheckHost | StageInstaller, _) => Stage::Preflight,
        (MountMedia | AwaitFetch | UnmountMedia, _) => Stage::WaitingProviderOperation,
        (Drain, _) => Stage::Draining,
        (PowerOff | StopInstaller | ResetHost, false) => Stage::PoweringOff,
        (PowerOff | StopInstaller | ResetHost, true) | (AssumeOff, _) => Stage::WaitingOff,
        (PowerOn | BootInstaller, false) => Stage::PoweringOn,
        (PowerOn | BootInstaller, true) => Stage::WaitingOn,
        (AttachInstaller | StartInstaller, _) => Stage::RepaveRequested,
        (WriteImage | EraseDisk | ProviderInstall | ProviderErase, _) => Stage::WaitingRepave,
        (DetachInstaller | Reboot | CreateInstance | RebuildInstance | CleanUpInstance | DeleteInstance, _) => {
            Stage::WaitingProviderOperation
        }
        (Join | Leave | RestartNode | SoftReboot | UpgradeKubelet | RevertKubelet | Exec | UnstageInstaller, _) => {
            Stage::WaitingProviderOperation
        }
        (CallWebhook | RunJob, _) => Stage::WaitingProviderOperation,
        (JoinNode | AwaitKubelet | Probe, _) => Stage::WaitingNode,
        (BindNode | FreeVolumes | DeleteNode | RecordInstance | RevokeToken | Uncordon, _) => Stage::UpdatingCluster,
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
        BindNode => "Adopt the Node",
        Join => "Run the join",
        Leave => "Undo the join",
        RestartNode => "Restart the kubelet",
        SoftReboot => "Reboot from inside",
        UpgradeKubelet => "Swap the kubelet",
        RevertKubelet => "Put the old one back",
        AwaitKubelet => "Wait for the kubelet",
        ProviderInstall => "Have it installed",
        ProviderErase => "Have it erased",
        Exec => "Run the script",
        CallWebhook => "Call a webhook",
        RunJob => "Run a hook's job",
        Probe => "Probe the Node",
        StageInstaller => "Stage the installer",
        StartInstaller => "Start the installer",
        UnstageInstaller => "Remove the installer",
    }
}
