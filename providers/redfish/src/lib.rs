//! Drives servers through their BMC's Redfish service.
//!
//! From the bottom up: `tls` and `transport` reach one origin, `endpoint` holds its session, and `bmc` reads and
//! writes resources for the length of one call. The other modules speak Redfish through that.

mod bmc;
mod boot;
mod checkpoint;
mod discovery;
mod endpoint;
mod installer;
mod inventory;
mod leftovers;
mod lenient;
mod media;
mod model;
mod origin;
mod power;
mod redact;
mod reply;
mod tls;
mod transport;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use machineops_provider_sdk::{
    Action, Checkpoint, Connection, ConnectionKind, Depth, Description, ExposeSecret, Observation, OwnedResource,
    Progress, Provider, ProviderError, StepRequest, Target, async_trait, reason,
};

use crate::bmc::Bmc;
use crate::checkpoint::Stage;
use crate::endpoint::Endpoint;
use crate::origin::Origin;
use crate::power::Power;

const LOGOUT_TIMEOUT: Duration = Duration::from_secs(5);
const LOGOUTS_AT_ONCE: usize = 256;

type Result<T, E = ProviderError> = std::result::Result<T, E>;

#[derive(Clone, Default)]
pub struct Options {
    /// An `http://` proxy for all BMC traffic. Proxy variables in the environment are never read.
    pub proxy: Option<String>,
}

pub struct Redfish {
    proxy: Option<reqwest::Proxy>,
    endpoints: Mutex<HashMap<Origin, Arc<tokio::sync::Mutex<Endpoint>>>>,
}

impl Redfish {
    pub fn new(options: Options) -> Result<Self> {
        let proxy = options.proxy.as_deref().map(transport::proxy).transpose()?;
        Ok(Self { proxy, endpoints: Mutex::default() })
    }

    /// Waits until no other call uses the target's BMC.
    async fn open(&self, target: &Target) -> Result<Bmc> {
        let Connection::Redfish(connection) = &target.connection else {
            let message = format!("Host {} has no BMC: set spec.redfish", target.name);
            return Err(ProviderError::give_up(reason::INVALID_SPEC, message));
        };
        let origin = Origin::parse(&connection.url, &connection.trust)?;
        let endpoint = lock(&self.endpoints).entry(origin.clone()).or_default().clone();
        let mut endpoint = endpoint.lock_owned().await;
        let transport = endpoint.transport(origin, &connection.trust, self.proxy.as_ref())?;
        Bmc::new(endpoint, transport, &target.credentials, connection.system.as_deref())
    }

    async fn advance(&self, request: &StepRequest, stage: Stage) -> Result<Progress> {
        let mut bmc = self.open(&request.target).await?;
        let image = request.installer_url.as_ref().map(ExposeSecret::expose_secret);
        image.inspect(|image| bmc.redactor.hide_url(image));
        let image = image.ok_or_else(|| {
            let message = format!("{:?} was asked for without an installer URL", request.action);
            ProviderError::give_up(reason::INVALID_SPEC, message)
        });
        let progress = match request.action {
            Action::PowerOn => power::advance(&mut bmc, Power::On, stage).await,
            Action::PowerOff => power::advance(&mut bmc, Power::Off, stage).await,
            Action::AttachInstaller => installer::attach(&mut bmc, image?, stage).await,
            Action::DetachInstaller => installer::detach(&mut bmc, image?, stage).await,
            other => Err(unknown_action(other)),
        };
        progress.map_err(|error| bmc.account_for_writes(error))
    }
}

#[async_trait]
impl Provider for Redfish {
    fn describe(&self) -> Description {
        let actions = [Action::PowerOn, Action::PowerOff, Action::AttachInstaller, Action::DetachInstaller];
        Description::new("Redfish", ConnectionKind::Redfish, actions)
    }

    async fn inventory(&self, target: &Target, depth: Depth) -> Result<Observation> {
        inventory::observe(&mut self.open(target).await?, depth).await
    }

    async fn preflight(&self, target: &Target, actions: &[Action]) -> Result<()> {
        let mut bmc = self.open(target).await?;
        let system = discovery::system(&mut bmc).await?;
        for action in actions {
            match action {
                Action::PowerOn => power::preflight(&mut bmc, &system, Power::On).await?,
                Action::PowerOff => power::preflight(&mut bmc, &system, Power::Off).await?,
                Action::AttachInstaller => installer::preflight(&mut bmc, &system).await?,
                // Where nothing can be attached, there is nothing to detach.
                Action::DetachInstaller => {}
                other => return Err(unknown_action(*other)),
            }
        }
        Ok(())
    }

    async fn begin(&self, request: &StepRequest) -> Result<Progress> {
        self.advance(request, Stage::Unsent).await
    }

    async fn poll(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress> {
        self.advance(request, Stage::parse(checkpoint)?).await
    }

    async fn list_owned(&self, target: &Target, media_base: &str) -> Result<Vec<OwnedResource>> {
        installer::list_owned(&mut self.open(target).await?, media_base).await
    }

    async fn close(&self) {
        let endpoints: Vec<_> = lock(&self.endpoints).values().cloned().collect();
        futures::stream::iter(endpoints)
            .for_each_concurrent(LOGOUTS_AT_ONCE, |endpoint| async move {
                let log_out = async { endpoint.lock().await.log_out().await };
                if tokio::time::timeout(LOGOUT_TIMEOUT, log_out).await.is_err() {
                    tracing::debug!("a BMC's session is left to expire");
                }
            })
            .await;
    }
}

fn unknown_action(action: Action) -> ProviderError {
    ProviderError::give_up(reason::UNSUPPORTED, format!("Redfish cannot do {action:?}"))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
