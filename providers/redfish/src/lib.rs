//! Drives servers through their BMC's Redfish service.
//!
//! From the bottom up: `tls` and `transport` reach one origin, `endpoint` holds a BMC's session, `directory` finds it
//! for a URL, and `bmc` reads and writes resources for the length of one call. The other modules speak Redfish
//! through that.

mod bmc;
mod boot;
mod bootable;
mod check;
mod checkpoint;
mod directory;
mod discovery;
mod endpoint;
mod events;
#[doc(hidden)]
pub mod fuzzing;
mod installer;
mod inventory;
mod leftovers;
mod lenient;
mod logins;
mod media;
mod model;
mod mount;
mod origin;
mod power;
mod processors;
mod redact;
mod reply;
mod task;
mod tls;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use machineops_provider_sdk::locks::lock;
use machineops_provider_sdk::{
    Action, Checkpoint, Connection, ConnectionKind, Cues, Depth, Description, ExposeSecret, Finding, Observation,
    OwnedResource, Progress, Provider, ProviderError, StepRequest, Target, async_trait, reason,
};

use crate::bmc::Bmc;
use crate::checkpoint::Mark;
use crate::directory::Directory;
use crate::installer::Drives;
use crate::mount::Others;
use crate::power::Power;

type Result<T, E = ProviderError> = std::result::Result<T, E>;

#[derive(Clone)]
pub struct Options {
    /// An `http://` proxy for all BMC traffic. Proxy variables in the environment are never read.
    pub proxy: Option<String>,
    /// A BMC that has not been asked anything for so long is logged out of, and forgotten.
    pub idle_time: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self { proxy: None, idle_time: Duration::from_secs(3 * 60) }
    }
}

pub struct Redfish {
    directory: Arc<Directory>,
}

impl Redfish {
    pub fn new(options: Options) -> Result<Self> {
        let proxy = options.proxy.as_deref().map(transport::proxy).transpose()?;
        Ok(Self { directory: Directory::new(proxy, options.idle_time) })
    }

    async fn open(&self, target: &Target) -> Result<Bmc> {
        let Connection::Redfish(connection) = &target.connection else {
            let message = format!("Host {} has no BMC: set spec.redfish", target.name);
            return Err(ProviderError::invalid(message));
        };
        Bmc::open(&self.directory, target, connection).await
    }

    async fn advance(&self, request: &StepRequest, mark: &Mark) -> Result<Progress> {
        let mut bmc = self.open(&request.target).await?;
        bmc.is_unsure = request.unsure;
        let image = request.installer_url.as_ref().map(ExposeSecret::expose_secret);
        image.inspect(|image| bmc.redactor.hide_url(image));
        let image = image.ok_or_else(|| {
            let message = format!("{:?} was asked for without an installer URL", request.action);
            ProviderError::invalid(message)
        });
        let progress = match request.action {
            Action::PowerOn => power::advance(&mut bmc, Power::On, mark).await,
            Action::PowerOff => power::advance(&mut bmc, Power::Off, mark).await,
            Action::AttachInstaller => installer::attach(&mut bmc, image?, mark).await,
            Action::DetachInstaller => installer::detach(&mut bmc, image?, mark).await,
            Action::MountMedia => installer::mount(&mut bmc, image?, mark).await,
            Action::UnmountMedia => installer::unmount(&mut bmc, image?, mark).await,
            other => Err(unknown_action(other)),
        };
        bmc.conclude(progress)
    }
}

async fn preflight(bmc: &mut Bmc, actions: &[Action]) -> Result<()> {
    let system = discovery::system(bmc).await?;
    for (index, action) in actions.iter().enumerate() {
        match action {
            _ if actions[..index].contains(action) => {}
            Action::PowerOn => power::preflight(bmc, &system, Power::On).await?,
            Action::PowerOff => power::preflight(bmc, &system, Power::Off).await?,
            Action::AttachInstaller => {
                bootable::require(bmc, &system).await?;
                Drives::read(bmc, &system).await?.route(bmc, &system).await?;
            }
            Action::MountMedia => {
                let slots = Drives::read(bmc, &system).await?.slots;
                mount::candidates(bmc, &slots, Others::Leave)?;
            }
            // Where nothing can be attached, there is nothing to detach.
            Action::DetachInstaller | Action::UnmountMedia => {}
            other => return Err(unknown_action(*other)),
        }
    }
    Ok(())
}

#[async_trait]
impl Provider for Redfish {
    fn describe(&self) -> Description {
        use Action::{AttachInstaller, DetachInstaller, MountMedia, PowerOff, PowerOn, UnmountMedia};
        let actions = [PowerOn, PowerOff, AttachInstaller, DetachInstaller, MountMedia, UnmountMedia];
        Description::new("Redfish", ConnectionKind::Redfish, actions)
    }

    async fn inventory(&self, target: &Target, depth: Depth) -> Result<Observation> {
        let mut bmc = self.open(target).await?;
        let observation = inventory::observe(&mut bmc, target, depth).await;
        // Otherwise it is a poll, and the next is a long way off.
        if !target.shares_reading {
            bmc.transport.hang_up();
        }
        bmc.conclude(observation)
    }

    async fn preflight(&self, target: &Target, steps: &[StepRequest]) -> Result<()> {
        let actions: Vec<_> = steps.iter().map(|step| step.action).collect();
        let mut bmc = self.open(target).await?;
        let outcome = preflight(&mut bmc, &actions).await;
        bmc.conclude(outcome)
    }

    async fn check(&self, target: &Target) -> Result<Vec<Finding>> {
        let mut bmc = self.open(target).await?;
        let findings = check::run(&mut bmc).await;
        bmc.conclude(findings)
    }

    async fn listen(&self, target: &Target) -> Result<Option<Cues>> {
        let mut bmc = self.open(target).await?;
        let cues = events::listen(&mut bmc).await;
        bmc.conclude(cues)
    }

    async fn begin(&self, request: &StepRequest) -> Result<Progress> {
        self.advance(request, &Mark::default()).await
    }

    async fn poll(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress> {
        self.advance(request, &Mark::parse(checkpoint)?).await
    }

    async fn list_owned(&self, target: &Target, media_base: &str) -> Result<Vec<OwnedResource>> {
        let mut bmc = self.open(target).await?;
        let owned = installer::list_owned(&mut bmc, media_base).await;
        bmc.conclude(owned)
    }

    async fn close(&self) {
        self.directory.log_out().await;
    }
}

fn unknown_action(action: Action) -> ProviderError {
    ProviderError::give_up(reason::UNSUPPORTED, format!("Redfish cannot do {action:?}"))
}
