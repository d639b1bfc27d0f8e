//! The interface between the machineops engine and its providers.
//!
//! A provider knows how to do single things to a host: turn it off, attach the installer. The engine knows
//! in which order, and owns waiting, retries, deadlines and concurrency. Every request and reply is plain data,
//! so that a provider can live in another process.

mod error;
mod identity;
mod inventory;
mod step;
mod target;

pub use async_trait::async_trait;
pub use error::{Advice, ProviderError, reason};
pub use identity::HardwareIdentity;
pub use inventory::{Depth, Disk, Health, Inventory, Observation, PowerState};
pub use secrecy::{ExposeSecret, SecretString};
pub use step::{Action, Checkpoint, OwnedResource, Progress, StepRequest};
pub use target::{Connection, ConnectionKind, Credentials, RedfishConnection, Target, Trust};

/// What a provider can do. The engine reads it once, when it starts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// The name that `MachineClass.spec.provider` uses.
    pub name: String,
    /// The part of a Host's spec through which this provider reaches it.
    pub connection: ConnectionKind,
    pub actions: Vec<Action>,
}

impl Description {
    pub fn new(name: impl Into<String>, connection: ConnectionKind, actions: impl Into<Vec<Action>>) -> Self {
        Self { name: name.into(), connection, actions: actions.into() }
    }
}

/// A way to observe and change hosts.
///
/// The engine makes one call at a time for each [`Target::endpoint`], and drops a call that takes over a minute.
/// It may be restarted between any two calls, so whatever a provider keeps in memory is only a cache.
/// No checkpoint and no error may hold a credential, user data or the installer's URL.
#[async_trait]
pub trait Provider: Send + Sync + 'static {
    fn describe(&self) -> Description;

    /// Reads the host's present state. Changes nothing.
    async fn inventory(&self, target: &Target, depth: Depth) -> Result<Observation, ProviderError>;

    /// Checks that these actions can work on this host, before its Node is disturbed. Changes nothing.
    async fn preflight(&self, target: &Target, actions: &[Action]) -> Result<(), ProviderError>;

    /// Starts an action, and returns without waiting for the host.
    ///
    /// It is called again after an error or a crash, until a checkpoint is stored. So it looks at the host first,
    /// and sends nothing that has already taken effect.
    async fn begin(&self, request: &StepRequest) -> Result<Progress, ProviderError>;

    /// Carries an action on from the last stored checkpoint, which it may be given more than once.
    async fn poll(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress, ProviderError>;

    /// Called in place of `poll` once the operation is to stop. `Done` means that nothing more will happen to the
    /// host because of this action. The default lets the action run to its end.
    async fn cancel(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress, ProviderError> {
        self.poll(request, checkpoint).await
    }

    /// Lists what this installation has left on the host. An installation's media URLs start with `media_base`.
    async fn list_owned(&self, target: &Target, media_base: &str) -> Result<Vec<OwnedResource>, ProviderError>;

    /// Ends sessions, when the operator stops.
    async fn close(&self) {}
}
