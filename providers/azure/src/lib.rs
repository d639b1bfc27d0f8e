//! Azure virtual machines, through Resource Manager.

mod arm;
mod build;
mod config;
mod image;
mod machine;
mod model;
mod offerings;
mod power;
mod remove;
mod state;

use machineops_provider_sdk::web::{Clients, Options};
use machineops_provider_sdk::*;

use self::arm::Arm;
use self::config::Config;
use self::machine::{Machine, VmId};
use self::state::State;

type Result<T, E = ProviderError> = std::result::Result<T, E>;

pub struct AzureVm {
    options: Options,
    clients: Clients<Arm>,
}

impl AzureVm {
    pub fn new(options: Options) -> Self {
        Self { options, clients: Clients::default() }
    }

    fn arm(&self, credentials: &Credentials) -> Result<std::sync::Arc<Arm>> {
        let settings = Settings::of_credentials(credentials, &self.options.environment, arm::KEYS)?;
        self.clients.get(credentials, settings, |settings| Arm::new(&settings, credentials.source.is_empty()))
    }

    fn machine(&self, target: &Target) -> Result<Machine> {
        let connection = target.instance()?;
        let id = VmId::parse(connection.provider_id.as_deref().unwrap_or_default())?;
        Ok(Machine { arm: self.arm(&target.credentials)?, id, allocation_id: connection.allocation_id.clone() })
    }
}

#[async_trait]
impl Provider for AzureVm {
    fn describe(&self) -> Description {
        use Action::*;
        Description::new("AzureVM", ConnectionKind::Instance, [Allocate, Replace, Release, PowerOn, PowerOff, Reboot])
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(self)
    }

    async fn inventory(&self, target: &Target, _: Depth) -> Result<Observation> {
        let mut seen = Observation::default();
        if let Some(vm) = self.machine(target)?.own_vm().await? {
            (seen.power, seen.native_id) = (model::power(&vm), model::text(&vm, "/properties/vmId"));
        }
        Ok(seen)
    }

    async fn preflight(&self, target: &Target, steps: &[StepRequest]) -> Result<()> {
        let machine = self.machine(target)?;
        for step in steps {
            match step.action {
                Action::Allocate | Action::Replace => drop(build::prepare(&machine, step).await?),
                Action::Release => drop(machine.owned().await?),
                _ => power::preflight(&machine, step).await?,
            }
        }
        Ok(())
    }

    async fn begin(&self, request: &StepRequest) -> Result<Progress> {
        let machine = self.machine(&request.target)?;
        match request.action {
            // All that follows rests on this checkpoint, so it is stored before anything is sent.
            Action::Allocate | Action::Replace => Ok(build::prepare(&machine, request).await?.noted()),
            Action::Release => Ok(State::default().noted()),
            _ => power::advance(&machine, request, State::default(), &self.options).await,
        }
    }

    async fn poll(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress> {
        let (machine, state) =
            (self.machine(&request.target).map_err(ProviderError::waiting_out_auth)?, checkpoint.to_json()?);
        let progress = match request.action {
            Action::Allocate | Action::Replace => build::advance(&machine, request, state, &self.options).await,
            Action::Release => remove::advance(&machine, state, &self.options).await,
            _ => power::advance(&machine, request, state, &self.options).await,
        };
        progress.map_err(ProviderError::waiting_out_auth)
    }

    async fn cancel(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress> {
        let machine = self.machine(&request.target).map_err(ProviderError::waiting_out_auth)?;
        if request.makes_system()
            && build::may_stop(&machine, request, &checkpoint.to_json()?)
                .await
                .map_err(ProviderError::waiting_out_auth)?
        {
            return Err(ProviderError::give_up(reason::CANCELLED, "it was called off before the VM was touched"));
        }
        self.poll(request, checkpoint).await
    }

    async fn list_owned(&self, target: &Target, _: &str) -> Result<Vec<OwnedResource>> {
        self.machine(target)?.owned().await
    }
}

#[async_trait]
impl Capacity for AzureVm {
    async fn resolve_class(&self, request: &ClassRequest) -> Result<Vec<Offering>> {
        offerings::list(&*self.arm(&request.credentials)?, &Config::read(&request.config)?).await
    }

    async fn list_instances(&self, request: &ClassRequest) -> Result<Vec<Instance>> {
        let Some(installation) = &request.installation else { return Ok(Vec::new()) };
        machine::of_installation(&*self.arm(&request.credentials)?, Config::read(&request.config)?, installation).await
    }

    async fn plan(&self, request: &PlanRequest) -> Result<Plan> {
        let (config, mut plan) = (Config::read(&request.config)?, Plan::default());
        let id = VmId { subscription: config.subscription, group: config.group, name: request.host_name.clone() };
        plan.provider_id = format!("azure://{}", id.vm());
        (plan.image, plan.sets_node_provider_id) =
            (request.image.clone().or(config.image), config.has_cloud_controller);
        Ok(plan)
    }
}
