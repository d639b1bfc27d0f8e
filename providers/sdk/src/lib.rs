//! The interface between the machineops engine and its providers.
//!
//! A provider knows how to do single things to a host: turn it off, attach the installer. The engine knows
//! in which order, and owns waiting, retries, deadlines and concurrency. Every request and reply is plain data,
//! so that a provider can live in another process.

mod capacity;
mod check;
#[cfg(feature = "plugin")]
pub mod conformance;
mod error;
mod identity;
mod inventory;
#[doc(hidden)]
pub mod locks;
mod logins;
#[cfg(feature = "plugin")]
pub mod plugin;
mod settings;
mod step;
mod system;
mod target;
#[cfg(feature = "web")]
pub mod web;

pub use async_trait::async_trait;
pub use capacity::{Capacity, ClassRequest, Instance, Offering, Plan, PlanRequest, Price, Report, Resources};
pub use check::{Finding, Verdict};
pub use error::{Advice, ProviderError, reason};
pub use identity::HardwareIdentity;
pub use inventory::{Depth, Disk, Health, Inventory, Observation, PowerState};
pub use logins::{LoginRecord, RefusedLogin};
pub use secrecy::{ExposeSecret, SecretString};
pub use settings::Settings;
pub use step::{Action, Checkpoint, Operation, OwnedResource, Progress, StepRequest};
pub use system::{Access, BootFiles, Download, Output, RunningSystem, SystemDisk, Uplink};
pub use target::{
    Connection, ConnectionKind, Credentials, ExternalConnection, InstanceConnection, ProviderObject, RedfishConnection,
    SshConnection, SshServer, Target, Trust,
};

/// Each item says that a host may have changed, and no more. It ends when the connection does.
pub type Cues = futures::stream::BoxStream<'static, ()>;

/// What a provider can do. The engine reads it once, when it starts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// The name that `MachineClass.spec.provider` uses.
    pub name: String,
    /// The part of a Host's or a Machine's spec through which this provider reaches it.
    pub connection: ConnectionKind,
    pub actions: Vec<Action>,
    /// Those whose `begin` cannot tell that it has run before. After a crash or a lost reply they are not begun again,
    /// and the operation fails with `BeginOutcomeUnknown`. [`Action::Reboot`] is always one of them.
    pub not_repeatable: Vec<Action>,
    /// The API group and kind that a Machine's `host.external.machineRef` may name.
    pub machine_kind: Option<(String, String)>,
}

impl Description {
    pub fn new(name: impl Into<String>, connection: ConnectionKind, actions: impl Into<Vec<Action>>) -> Self {
        Self { name: name.into(), connection, actions: actions.into(), not_repeatable: Vec::new(), machine_kind: None }
    }

    pub fn may_repeat(&self, action: Action) -> bool {
        action != Action::Reboot && !self.not_repeatable.contains(&action)
    }
}

/// A way to observe and change hosts.
///
/// The engine makes one call at a time for each [`Target::endpoint`], and drops a call that is late: by default,
/// after a minute.
/// It may be restarted between any two calls, so whatever a provider keeps in memory is only a cache.
/// No checkpoint and no error may hold a credential, user data or the installer's URL.
#[async_trait]
pub trait Provider: Send + Sync + 'static {
    fn describe(&self) -> Description;

    /// Present if the provider makes hosts on demand.
    fn capacity(&self) -> Option<&dyn Capacity> {
        None
    }

    /// Reads the host's present state. Changes nothing.
    async fn inventory(&self, target: &Target, depth: Depth) -> Result<Observation, ProviderError>;

    /// Checks that these steps can work, before the host's Node is disturbed. Changes nothing.
    ///
    /// Those of `Allocate`, `Replace` and `Install` are as their `begin` will get them, user data included.
    async fn preflight(&self, target: &Target, steps: &[StepRequest]) -> Result<(), ProviderError>;

    /// Says what can be done for this host, and what will not work. Changes nothing.
    ///
    /// An error means that the host could not be examined at all.
    async fn check(&self, _target: &Target) -> Result<Vec<Finding>, ProviderError> {
        Ok(Vec::new())
    }

    /// Starts to listen for the host's events, if it offers any. Changes nothing. The engine polls all the same.
    async fn listen(&self, _target: &Target) -> Result<Option<Cues>, ProviderError> {
        Ok(None)
    }

    /// What a new system needs for this provider to reach it. It contacts no host, and equal seeds give equal answers.
    async fn access(&self, _target: &Target, _seed: &[u8; 32]) -> Result<Option<Access>, ProviderError> {
        Ok(None)
    }

    /// Starts an action, and returns without waiting for the host.
    ///
    /// It is called again after an error or a crash, until a checkpoint is stored. So it looks at the host first,
    /// and sends nothing that has already taken effect.
    async fn begin(&self, request: &StepRequest) -> Result<Progress, ProviderError>;

    /// Carries an action on from the last stored checkpoint, which it may be given more than once.
    async fn poll(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress, ProviderError>;

    /// Called in place of `poll` once the operation is to stop, until the action is over. One that was called off gives
    /// up with [`reason::CANCELLED`]. The default lets the action run to its end.
    ///
    /// After a `begin` whose reply was lost, it is called with an empty checkpoint: once for `Join`, `Exec`,
    /// `UpgradeKubelet` and `StageInstaller`, and until it answers for all actions on a [`Connection::External`].
    async fn cancel(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress, ProviderError> {
        run_to_end(self, request, checkpoint).await
    }

    /// Lists what this installation has left on a Host, whose media URLs start with `media_base`, or all that exists
    /// for an instance's allocation. A release ends only once that is nothing.
    async fn list_owned(&self, target: &Target, media_base: &str) -> Result<Vec<OwnedResource>, ProviderError>;

    /// Ends sessions, when the operator stops.
    async fn close(&self) {}
}

async fn run_to_end<P: Provider + ?Sized>(
    provider: &P,
    request: &StepRequest,
    checkpoint: &Checkpoint,
) -> Result<Progress, ProviderError> {
    match checkpoint.0.is_empty() {
        true => Err(ProviderError::give_up(reason::CANCELLED, "it was called off")),
        false => provider.poll(request, checkpoint).await,
    }
}

/// Checks that a provider's name can stand in a spec and a label.
pub fn check_name(name: &str) -> Result<(), String> {
    match (1..=63).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        true => Ok(()),
        false => Err(format!("the provider name {name:.80?} is not valid: use up to 63 letters, digits and '-'")),
    }
}

/// Checks that a provider's description can work, and returns it.
pub fn register(provider: &dyn Provider) -> Result<Description, String> {
    let description = provider.describe();
    let Description { name, actions, connection, .. } = &description;
    let has = |action| actions.contains(&action);
    let capacity = [has(Action::Allocate), has(Action::Release), provider.capacity().is_some()];
    let fits = |action: &&Action| match action {
        Action::PowerOn | Action::PowerOff | Action::Reboot => true,
        Action::Allocate | Action::Replace | Action::CleanUp | Action::Release => {
            *connection == ConnectionKind::Instance
        }
        Action::Install | Action::Erase | Action::RunJob => *connection == ConnectionKind::External,
        _ => *connection != ConnectionKind::Instance,
    };
    let boots_installer = [Action::DetachInstaller, Action::PowerOn, Action::PowerOff].into_iter().all(has);
    check_name(name)?;
    if actions.is_empty() {
        Err(format!("the provider {name} declares no action"))
    } else if capacity.contains(&true) && (capacity.contains(&false) || *connection != ConnectionKind::Instance) {
        Err(format!("the provider {name} must have all or none of: Capacity, Allocate and Release, for instances"))
    } else if let Some(action) = actions.iter().find(|action| !fits(action)) {
        Err(format!("the provider {name} cannot have the action {action:?} with the connection {connection:?}"))
    } else if has(Action::Install) != has(Action::Erase) {
        Err(format!("the provider {name} must have both or neither of Install and Erase"))
    } else if has(Action::AttachInstaller) && !boots_installer {
        Err(format!("the provider {name} has AttachInstaller, and so needs DetachInstaller, PowerOn and PowerOff"))
    } else {
        Ok(description)
    }
}
