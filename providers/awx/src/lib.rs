//! AWX and Ansible Automation Platform: each kind of operation is a job or workflow template, run on one host.

mod api;
mod host;
mod job;
mod log;
mod run;
mod template;

use std::sync::Arc;

use machineops_provider_sdk::web::{Clients, Options};
use machineops_provider_sdk::*;

use self::api::Api;
use self::host::Host;
use self::run::Run;
use self::template::{KINDS, Template};

type Result<T, E = ProviderError> = std::result::Result<T, E>;

pub struct Awx {
    options: Options,
    clients: Clients<Api>,
}

impl Awx {
    pub fn new(options: Options) -> Self {
        Self { options, clients: Clients::default() }
    }

    fn api(&self, Target { credentials, .. }: &Target) -> Result<Arc<Api>> {
        if credentials.source.is_empty() {
            let message = "AWX needs a MachineOperationCredential with a Secret: create one";
            return Err(ProviderError::give_up("AuthNotFound", message));
        }
        let keys = [&api::KEYS[..], &KINDS].concat();
        self.clients.get(
            credentials,
            Settings::of_credentials(credentials, &self.options.environment, &keys)?,
            Api::new,
        )
    }

    fn run<'a>(&'a self, request: &'a StepRequest) -> Result<Run<'a>> {
        Ok(Run { api: self.api(&request.target)?, request, options: &self.options })
    }
}

#[async_trait]
impl Provider for Awx {
    fn describe(&self) -> Description {
        use Action::*;
        Description::new("AWX", ConnectionKind::External, [Install, Erase, PowerOn, PowerOff, Reboot, RunJob])
    }

    async fn inventory(&self, target: &Target, depth: Depth) -> Result<Observation> {
        let api = self.api(target)?;
        Host::find(&api, target).await?.observe(&api, depth).await
    }

    async fn preflight(&self, target: &Target, steps: &[StepRequest]) -> Result<()> {
        for step in steps {
            self.run(step)?.prepare().await?;
        }
        self.api(target).map(drop)
    }

    async fn check(&self, target: &Target) -> Result<Vec<Finding>> {
        let (api, mut findings) = (self.api(target)?, Vec::new());
        let host = Host::find(&api, target).await?;
        for kind in KINDS {
            findings.push(match Template::for_kind(&api, kind, &host, 0).await {
                Ok(template) => Finding::new(kind, Verdict::Works, format!("it runs {template}")),
                Err(error) if error.advice != Advice::GiveUp => return Err(error),
                Err(error) if api.settings.get(kind).is_none() => Finding::new(kind, Verdict::Warning, error.message),
                Err(error) => Finding::new(kind, Verdict::Broken, error.message),
            });
        }
        Ok(findings)
    }

    async fn begin(&self, request: &StepRequest) -> Result<Progress> {
        self.run(request)?.begin().await
    }

    async fn poll(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress> {
        async { self.run(request)?.poll(checkpoint.to_json()?, false).await }
            .await
            .map_err(ProviderError::waiting_out_auth)
    }

    async fn cancel(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress> {
        let state = if checkpoint.0.is_empty() { run::State::lost() } else { checkpoint.to_json()? };
        async { self.run(request)?.poll(state, true).await }.await.map_err(ProviderError::waiting_out_auth)
    }

    async fn list_owned(&self, target: &Target, _: &str) -> Result<Vec<OwnedResource>> {
        let active = job::active_on(&*self.api(target)?, &target.external()?.id).await?;
        Ok(active.iter().map(|job| OwnedResource { id: job.to_string(), native_id: None }).collect())
    }
}
