use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::is_false;
use crate::{ChosenDisk, Input, MachineOperation, Record, keys};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineOperationStatus {
    pub phase: OperationPhase,
    pub message: Option<String>,
    pub started_at: Option<Time>,
    pub completed_at: Option<Time>,
    pub observed_machine_generation: Option<i64>,
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<TargetStatus>,
    /// For a HostAllocate in a cloud.
    pub allocation: Option<InstanceReport>,
    pub rollout: Option<crate::RolloutStatus>,
    pub outbox: Option<crate::Outbox>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OperationPhase {
    #[default]
    Pending,
    InProgress,
    Complete,
    Failed,
}

/// The work on one host. It is the checkpoint from which a restarted operator carries on. A rollout has a short one for
/// each Machine.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TargetStatus {
    pub machine_ref: Option<String>,
    /// Absent for a cloud instance.
    pub host_ref: Option<String>,
    /// The Machine's generation at the start.
    pub observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    pub phase: OperationPhase,
    pub stage: Option<Stage>,
    pub message: Option<String>,
    pub started_at: Option<Time>,
    pub completed_at: Option<Time>,
    pub input: Input,
    /// The plan, fixed at the start, with the times of each step. A failure puts clean-up in place of the rest.
    pub steps: Vec<StepStatus>,
    /// How often the current step was begun. It is raised before each try.
    pub attempts: i32,
    /// When it was last begun. While a Node is awaited after a kexec, when the last part of that wait began.
    pub last_attempt_at: Option<Time>,
    /// A try at the current step may have taken effect, with no reply to show it.
    #[serde(skip_serializing_if = "is_false")]
    pub unsure: bool,
    /// When the provider was first asked to stop the current step.
    pub stopping_since: Option<Time>,
    /// The last ten errors after which a step was tried again. One that repeats is listed once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<FailedAttempt>,
    /// The provider's checkpoint for the current step.
    pub provider_operation: Option<ProviderOperation>,
    /// The boot ID of the Node that was deleted.
    #[serde(rename = "bootID")]
    pub boot_id: Option<String>,
    /// How much of the boot image the BMC has fetched. It is not followed once the installer has called.
    pub media_fetched: Option<MediaFetched>,
    pub install: Option<InstallStatus>,
    /// For a HostCheck.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    pub instance: Option<InstanceReport>,
    /// For a HostExec.
    pub output: Option<ScriptOutput>,
    /// The Node's last heartbeat from before its kubelet was awaited.
    pub heartbeat: Option<MicroTime>,
    /// Why the last boot of the installer that was turned away was turned away.
    pub refused_boot: Option<String>,
    /// When the join token that was minted last runs out.
    pub token_expires_at: Option<Time>,
    /// Why the operation will fail, once its clean-up is over.
    pub failure: Option<Failure>,
    pub rollout: Option<crate::RolloutTarget>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Stage {
    Preflight,
    Draining,
    PoweringOff,
    WaitingOff,
    PoweringOn,
    WaitingOn,
    RepaveRequested,
    WaitingRepave,
    WaitingCloudInit,
    WaitingNode,
    WaitingProviderOperation,
    UpdatingCluster,
}

/// What a cloud provider says that it has made.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct InstanceReport {
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    #[serde(rename = "nodeProviderID")]
    pub node_provider_id: Option<String>,
    #[serde(rename = "nativeID")]
    pub native_id: Option<String>,
    pub instance_type: Option<String>,
    pub zone: Option<String>,
    pub image: Option<String>,
    pub owned_resources: Vec<OwnedResource>,
}

impl Record for InstanceReport {
    const KEY: &'static str = keys::INSTANCE;
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OwnedResource {
    pub id: String,
    /// Tells a re-created resource from the original.
    #[serde(rename = "nativeID")]
    pub native_id: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepStatus {
    pub name: Step,
    /// The provider that performs it, if any.
    pub provider: Option<String>,
    pub started_at: Option<MicroTime>,
    pub ended_at: Option<MicroTime>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub failed: bool,
    /// It may have changed or created a host.
    #[serde(default, skip_serializing_if = "is_false")]
    pub sent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Step {
    Preflight,
    CheckHost,
    MountMedia,
    AwaitFetch,
    UnmountMedia,
    Drain,
    PowerOff,
    AssumeOff,
    FreeVolumes,
    DeleteNode,
    AttachInstaller,
    BootInstaller,
    WriteImage,
    EraseDisk,
    ResetHost,
    StopInstaller,
    DetachInstaller,
    PowerOn,
    Reboot,
    CreateInstance,
    RebuildInstance,
    DeleteInstance,
    RecordInstance,
    CleanUpInstance,
    JoinNode,
    RevokeToken,
    Uncordon,
    BindNode,
    Join,
    Leave,
    RestartNode,
    SoftReboot,
    UpgradeKubelet,
    RevertKubelet,
    AwaitKubelet,
    Exec,
    StageInstaller,
    StartInstaller,
    UnstageInstaller,
    ProviderInstall,
    ProviderErase,
    CallWebhook,
    RunJob,
    Probe,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScriptOutput {
    /// Absent if it was stopped at its time limit. A signal gives 128 and its number.
    pub exit_code: Option<i32>,
    /// The last 16 KiB of each.
    pub stdout: String,
    pub stderr: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderOperation {
    pub provider: String,
    #[serde(rename = "operationID")]
    pub operation_id: String,
    pub resume_token: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailedAttempt {
    pub step: Step,
    pub at: Time,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum MediaFetched {
    Little,
    Most,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub topic: String,
    pub verdict: Verdict,
    pub message: String,
}

/// `Warning`: it works with a limit, or it cannot be told. `Broken`: an operation that needs it will fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Verdict {
    Works,
    Warning,
    Broken,
}

/// The last 16 KiB.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstallLog {
    /// How many lines came before these.
    pub dropped: i64,
    pub lines: Vec<String>,
}

/// What the one accepted boot of the installer has said.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstallStatus {
    /// The SHA-256 of that boot's random number. Any other boot is refused.
    pub boot_digest: String,
    pub last_report_at: Time,
    pub disk: Option<ChosenDisk>,
    pub done_bytes: Option<i64>,
    pub total_bytes: Option<i64>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub done: bool,
    /// It has loaded the new system's kernel, and starts that by kexec once the media has been taken away.
    #[serde(default, skip_serializing_if = "is_false")]
    pub kexec: bool,
    pub failure: Option<Failure>,
    #[serde(default)]
    pub log: InstallLog,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{reason}: {message}")]
pub struct Failure {
    pub reason: String,
    pub message: String,
}

impl Failure {
    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
}

impl Step {
    pub fn is_hook(self) -> bool {
        matches!(self, Self::CallWebhook | Self::RunJob)
    }
}

impl TargetStatus {
    /// The position of the first step that has not ended.
    pub fn position(&self) -> Option<usize> {
        self.steps.iter().position(|step| step.ended_at.is_none())
    }

    pub fn current(&self) -> Option<&StepStatus> {
        self.steps.iter().find(|step| step.ended_at.is_none())
    }

    /// The hook that the step at this position calls.
    pub fn hook_at(&self, position: usize) -> Option<&crate::Hook> {
        let is_hook = |step: &&StepStatus| step.name.is_hook();
        self.steps.get(position).filter(is_hook)?;
        self.input.hooks.get(self.steps[..position].iter().filter(is_hook).count())
    }

    pub fn current_hook(&self) -> Option<&crate::Hook> {
        self.hook_at(self.position()?)
    }

    pub fn current_probe(&self) -> Option<&crate::Probe> {
        let earlier = self.steps.iter().filter(|step| step.name == Step::Probe && step.ended_at.is_some()).count();
        self.current().filter(|step| step.name == Step::Probe).and(self.input.probes.get(earlier))
    }

    pub fn plans(&self, name: Step) -> bool {
        self.steps.iter().any(|step| step.name == name)
    }

    /// Whether the operation writes a Host's disks.
    pub fn overwrites_disk(&self) -> bool {
        self.runs_installer() || self.plans(Step::ProviderInstall) || self.plans(Step::ProviderErase)
    }

    pub fn runs_installer(&self) -> bool {
        self.plans(Step::WriteImage) || self.plans(Step::EraseDisk)
    }

    /// No BMC starts or stops its installer.
    pub fn installs_without_bmc(&self) -> bool {
        self.runs_installer() && !self.plans(Step::AttachInstaller)
    }

    pub fn is_host_touched(&self) -> bool {
        self.steps.iter().any(|step| step.sent) || self.install.as_ref().is_some_and(|install| install.disk.is_some())
    }

    /// It has got as far as a hook that comes after all else. A failure takes the steps behind it out of the plan.
    pub fn is_work_done(&self) -> bool {
        (0..self.steps.len()).any(|position| {
            self.steps[position].ended_at.is_some()
                && self.hook_at(position).is_some_and(|hook| hook.when == crate::HookTime::After)
        })
    }

    pub fn has_started(&self, name: Step) -> bool {
        self.steps.iter().any(|step| step.name == name && step.started_at.is_some())
    }

    pub fn has_completed(&self, name: Step) -> bool {
        self.steps.iter().any(|step| step.name == name && step.ended_at.is_some() && !step.failed)
    }
}

impl MachineOperation {
    pub fn phase(&self) -> OperationPhase {
        self.status.as_ref().map(|status| status.phase).unwrap_or_default()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase(), OperationPhase::Complete | OperationPhase::Failed)
    }

    pub fn is_rollout(&self) -> bool {
        self.spec.machine_selector.is_some()
    }

    /// A rollout has none: it touches no host itself.
    pub fn target(&self) -> Option<&TargetStatus> {
        self.status.as_ref().filter(|_| !self.is_rollout())?.targets.first()
    }

    pub fn targets(&self) -> &[TargetStatus] {
        self.status.as_ref().map_or(&[], |status| &status.targets)
    }

    /// Why it failed, if it has.
    pub fn failure(&self) -> Option<Failure> {
        let status = self.status.as_ref().filter(|status| status.phase == OperationPhase::Failed)?;
        let completed = status.conditions.iter().find(|condition| condition.type_ == "Completed");
        let reason = completed.map_or("Failed", |condition| &condition.reason);
        Some(Failure::new(reason, status.message.clone().unwrap_or_default()))
    }
}
