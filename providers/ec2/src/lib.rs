//! Amazon EC2, through its Query API.

mod api;
mod config;
mod identity;
mod instances;
mod launch;
mod offerings;
mod power;
mod remove;

use machineops_provider_sdk::web::{Clients, Options};
use machineops_provider_sdk::*;

use self::api::{Account, Api};
use self::config::Config;
use self::instances::{Instances, ProviderId};

type Result<T, E = ProviderError> = std::result::Result<T, E>;

pub struct Ec2 {
    options: Options,
    accounts: Clients<Account>,
}

impl Ec2 {
    pub fn new(options: Options) -> Self {
        Self { options, accounts: Clients::default() }
    }

    fn api(&self, credentials: &Credentials, region: &str) -> Result<Api> {
        let settings = Settings::of_credentials(credentials, &self.options.environment, identity::KEYS)?;
        let is_own = credentials.source.is_empty();
        Api::new(self.accounts.get(credentials, settings, |settings| Account::new(settings, is_own))?, region)
    }

    fn instances(&self, target: &Target) -> Result<Instances> {
        let connection = target.instance()?;
        let id = ProviderId::parse(connection.provider_id.as_deref().unwrap_or_default())?;
        let api = self.api(&target.credentials, &id.region)?;
        Ok(Instances { api, id, allocation_id: connection.allocation_id.clone() })
    }

    async fn advance(&self, request: &StepRequest, checkpoint: Option<&Checkpoint>) -> Result<Progress> {
        let instances = self.instances(&request.target)?;
        match (request.action, checkpoint) {
            (Action::Allocate | Action::Replace, None) => launch::begin(&instances, request).await,
            (Action::Allocate | Action::Replace, Some(it)) => {
                launch::poll(&instances, it.to_json()?, &self.options).await
            }
            (Action::Release | Action::CleanUp, _) => {
                let state = checkpoint.map_or_else(|| Ok(remove::State::new(request)), Checkpoint::to_json)?;
                remove::advance(&instances, request, state, &self.options)
                    .await
                    .map_err(ProviderError::waiting_out_auth)
            }
            _ => {
                let state = checkpoint.map(Checkpoint::to_json).transpose()?.unwrap_or_default();
                power::advance(&instances, request, state, &self.options).await
            }
        }
    }
}

#[async_trait]
impl Provider for Ec2 {
    fn describe(&self) -> Description {
        use Action::*;
        Description::new(
            "EC2",
            ConnectionKind::Instance,
            [Allocate, Replace, CleanUp, Release, PowerOn, PowerOff, Reboot],
        )
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(self)
    }

    async fn inventory(&self, target: &Target, _: Depth) -> Result<Observation> {
        let mut seen = Observation::default();
        if let Some(instance) = self.instances(target)?.named().await? {
            (seen.power, seen.native_id) = (instance.power(), Some(instance.instance_id));
        }
        Ok(seen)
    }

    async fn preflight(&self, target: &Target, steps: &[StepRequest]) -> Result<()> {
        let instances = self.instances(target)?;
        for step in steps {
            match step.action {
                Action::Allocate | Action::Replace => launch::rehearse(&instances, step).await?,
                Action::Release | Action::CleanUp => drop(instances.owned().await?),
                _ => power::preflight(&instances, step).await?,
            }
        }
        Ok(())
    }

    async fn begin(&self, request: &StepRequest) -> Result<Progress> {
        self.advance(request, None).await
    }

    async fn poll(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress> {
        self.advance(request, Some(checkpoint)).await.map_err(ProviderError::waiting_out_auth)
    }

    async fn list_owned(&self, target: &Target, _: &str) -> Result<Vec<OwnedResource>> {
        let instances = self.instances(target)?;
        instances.resources(&instances.owned().await?).await
    }
}

#[async_trait]
impl Capacity for Ec2 {
    async fn resolve_class(&self, request: &ClassRequest) -> Result<Vec<Offering>> {
        let config = Config::read(&request.config)?;
        offerings::list(&self.api(&request.credentials, &config.region)?, &config).await
    }

    async fn list_instances(&self, request: &ClassRequest) -> Result<Vec<Instance>> {
        let Some(installation) = &request.installation else { return Ok(Vec::new()) };
        let api = self.api(&request.credentials, &Config::read(&request.config)?.region)?;
        instances::of_installation(&api, installation).await
    }

    async fn plan(&self, request: &PlanRequest) -> Result<Plan> {
        let mut plan = Plan::default();
        plan.provider_id = ProviderId::spell(request.offering.zone.as_deref().unwrap_or_default(), ProviderId::PLANNED);
        plan.image = request.image.clone().or(Config::read(&request.config)?.image);
        Ok(plan)
    }
}
