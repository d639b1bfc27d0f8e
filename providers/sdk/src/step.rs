use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use secrecy::SecretString;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{BootFiles, Download, Offering, Output, ProviderError, Report, Target};

/// One thing that a provider does to a host. All but `Reboot` name a state to reach, or leave a record on the host under
/// the step's ID, so that doing one twice is doing it once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Done when the host is seen to be on.
    PowerOn,
    /// Cuts a Host's power at once, and stops an instance in its cloud's usual way. Done when the host is seen to be off.
    PowerOff,
    /// With the host off, makes its next boot, and only that one, start [`StepRequest::installer_url`].
    AttachInstaller,
    /// Undoes `AttachInstaller`, however far that got. Other media stays attached. The host is off, except before a
    /// kexec: a provider that then gives up is asked again with the host off.
    DetachInstaller,
    /// Inserts [`StepRequest::installer_url`] with the host in any power state. It touches neither the power nor the
    /// boot override, and ejects no other media.
    MountMedia,
    /// Undoes `MountMedia`, however far that got. Other media stays attached.
    UnmountMedia,
    /// A power cycle in one request. Without it, a reboot is `PowerOff` and `PowerOn`, with a record between them.
    Reboot,
    /// Makes an instance, marked with its allocation's ID, and ends in [`Progress::Made`]. Its `begin` gives up only
    /// if it has created nothing.
    Allocate,
    /// Puts a new system on an instance, or a new instance in its place. It leaves that on, and ends in
    /// [`Progress::Made`].
    Replace,
    /// After a replace, once the Machine has the new provider ID: removes what is left of the old instance.
    CleanUp,
    /// Deletes all that is marked with the allocation's ID, even if no report listed it. A name proves nothing.
    Release,
    /// Puts a new system with the user data on a Host, by the provider's own means, and leaves it on. It must not wait
    /// for the Node, which cannot join before this is done.
    Install,
    /// Erases a Host by the provider's own means. Afterwards the old system neither runs nor can start.
    Erase,
    /// Runs the user data on the system that the host already has.
    Join,
    /// Stops the kubelet and its pods, and takes away its settings and its identity.
    Leave,
    /// Restarts the container runtime and the kubelet.
    RestartNode,
    /// Done when the host has another boot ID.
    SoftReboot,
    /// Puts [`StepRequest::download`], if it has the digest in the parameter `sha256`, in the kubelet's place.
    UpgradeKubelet,
    /// Undoes the same operation's `UpgradeKubelet`, however far that got.
    RevertKubelet,
    /// Runs [`StepRequest::script`] as root, and ends in [`Progress::Ran`].
    Exec,
    /// Fetches [`StepRequest::boot_files`], and proves that they can be started and that [`StepRequest::download`] can be
    /// reached. The running system is not disturbed.
    StageInstaller,
    /// Has the running system hand over to what was staged. It is never done: the installer's call ends the step.
    StartInstaller,
    /// Removes what was staged.
    UnstageInstaller,
    /// For a hook: runs [`StepRequest::job`] on the target, which need not be a Host. The operation's parameters say
    /// which host it is about.
    RunJob,
}

/// The MachineOperation that a step belongs to.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Operation {
    pub name: String,
    pub uid: String,
    pub kind: String,
    pub created_at: Option<SystemTime>,
    pub parameters: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepRequest {
    pub action: Action,
    pub target: Target,
    /// The same for every call of one step, and never used for another: an idempotency key.
    pub step_id: String,
    pub operation: Operation,
    /// An earlier `begin` of this step may have taken effect, with no reply to show it.
    pub unsure: bool,
    /// For `Allocate`, `Replace` and `Install`. If absent, a replace keeps the present image.
    pub image: Option<String>,
    pub image_checksum: Option<String>,
    /// For `Erase`: the Host's `erase.policy`, and whether that is for every disk and not the root disk alone.
    pub erase_policy: Option<String>,
    pub erases_all_disks: bool,
    /// For the `begin` of `Allocate` and `Replace`: what was chosen, and the data of the class's `providerConfigRef`.
    /// An instance that no allocation made has neither.
    pub offering: Option<Offering>,
    pub config: BTreeMap<String, String>,
    /// For the `begin` of `Replace`: the last checkpoint of an earlier one that failed. It may hold all that is still
    /// known of the instance.
    pub unfinished: Option<Checkpoint>,
    /// For `Release`: what was reported.
    pub owned: Vec<OwnedResource>,
    /// The boot image, for the installer and media actions. Whoever has this URL can read the job's ticket.
    pub installer_url: Option<SecretString>,
    pub boot_files: Option<BootFiles>,
    pub download: Option<Download>,
    pub script: Option<SecretString>,
    /// For `RunJob`: the name of its template.
    pub job: Option<String>,
    /// For `Leave`: the system was to be joined by `Join`. If that never began, there is nothing to undo.
    pub was_joined: bool,
    /// How long the work may take on the host, where it goes on without the operator.
    pub time_limit: Duration,
    /// Present only in a preflight, and in the call that follows [`Progress::NeedsUserData`].
    pub user_data: Option<SecretString>,
}

impl StepRequest {
    pub fn new(action: Action, target: Target, step_id: impl Into<String>) -> Self {
        Self {
            action,
            target,
            step_id: step_id.into(),
            operation: Operation::default(),
            unsure: false,
            image: None,
            image_checksum: None,
            erase_policy: None,
            erases_all_disks: false,
            offering: None,
            config: BTreeMap::new(),
            unfinished: None,
            owned: Vec::new(),
            installer_url: None,
            boot_files: None,
            download: None,
            script: None,
            job: None,
            was_joined: false,
            time_limit: Duration::from_secs(300),
            user_data: None,
        }
    }

    /// Whether the step gives its host a new system, and so needs user data.
    pub fn makes_system(&self) -> bool {
        matches!(self.action, Action::Allocate | Action::Replace | Action::Install)
    }
}

/// All that a provider needs to carry an action on, in a form of its own. It is stored in the operation's status,
/// where anyone may read it, and later versions of the provider must understand it. It is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint(pub String);

impl Checkpoint {
    pub const MAX_BYTES: usize = 32 * 1024;

    pub fn from_json(state: &impl Serialize) -> Self {
        Self(serde_json::json!(state).to_string())
    }

    pub fn to_json<T: DeserializeOwned>(&self) -> Result<T, ProviderError> {
        serde_json::from_str(&self.0).map_err(|error| {
            let message = format!("the checkpoint cannot be read ({error}): it is a newer version's, or was edited");
            ProviderError::give_up("CheckpointInvalid", message)
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    Done,
    /// Done, and this is what exists now.
    Made(Box<Report>),
    /// Done, and this is how the script ended.
    Ran(Box<Output>),
    /// The engine stores the checkpoint before it polls. Each new checkpoint costs one write to the API server.
    Running {
        checkpoint: Checkpoint,
        poll_after: Option<Duration>,
        /// What is being waited for. A new one costs a write too.
        message: Option<String>,
    },
    /// Nothing was changed. The engine mints a join token and repeats the call with user data.
    NeedsUserData,
}

impl Progress {
    pub fn running(checkpoint: impl Into<String>) -> Self {
        Self::Running { checkpoint: Checkpoint(checkpoint.into()), poll_after: None, message: None }
    }

    /// With `state` as a JSON checkpoint.
    pub fn waiting(state: &impl Serialize, message: impl Into<String>) -> Self {
        Self::Running { checkpoint: Checkpoint::from_json(state), poll_after: None, message: Some(message.into()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnedResource {
    pub id: String,
    /// Tells a re-created resource from the original.
    pub native_id: Option<String>,
}
