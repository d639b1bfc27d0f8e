//! How a cloud instance is handed to its provider.

use kube::ResourceExt;
use machineops_crds::{Failure, InstanceInput, Machine, ProviderObject, keys};
use machineops_provider_sdk::{
    self as sdk, Action, Checkpoint, Connection, InstanceConnection, Progress, ProviderError, StepRequest, Target,
};

use super::{Caller, StepCall};
use crate::engine::api;
use crate::engine::providers::{Turn, cluster_error, give_up};
use crate::operation::{safety, sources};
use crate::{class, config_map};

impl Caller<'_> {
    pub(super) async fn instance_turn(&self, frozen: &InstanceInput) -> Result<Turn, ProviderError> {
        let machine = self.live_machine(frozen).await.map_err(cluster_error)?;
        let (site, input) = (frozen.site_name.as_deref(), &self.target.input);
        let (authority, credential) =
            sources::authority(self.ctx, site, &frozen.provider).await.map_err(cluster_error)?;

        let mut connection = InstanceConnection::default();
        connection.provider_id = machine.instance().and_then(|instance| instance.provider_id);
        (connection.machine_uid, connection.site) = (input.host_uid.clone(), frozen.site_name.clone());
        connection.first_provider_id = frozen.provider_id.clone();
        connection.machine_generation = self.target.observed_generation;
        connection.allocation_id = input.allocation_id.clone();
        connection.installation = Some(self.ctx.key().map_err(cluster_error)?.installation());
        connection.object =
            input.provider_ref.clone().map(|ProviderObject { api_group, kind, name, uid, generation }| {
                sdk::ProviderObject { api_group, kind, name, uid, generation }
            });
        let target = Target::new(machine.name_any(), Connection::Instance(connection), credential.values);
        let turn = self.ctx.providers.turn(&frozen.provider, target).await?;
        if frozen.authority.as_ref().is_some_and(|frozen| *frozen != authority) {
            self.prove_authority(&turn).await?;
        }
        Ok(turn)
    }

    async fn live_machine(&self, frozen: &InstanceInput) -> anyhow::Result<Machine> {
        let (name, input) = (self.target.machine_ref.as_deref().unwrap_or_default(), &self.target.input);
        let machine = self.ctx.api::<Machine>().get_opt(name).await?;
        let machine = machine.ok_or_else(|| Failure::new("MachineNotFound", format!("Machine {name} was deleted")))?;
        if (machine.metadata.uid.as_ref(), machine.allocation_id())
            != (Some(&input.host_uid), input.allocation_id.as_deref())
        {
            return Err(safety::claim_changed(&format!("Machine {name}")).into());
        }
        if machine.instance().is_none_or(|instance| instance.provider != frozen.provider) {
            let message = format!("the provider {} has begun this, but the Machine now names another", frozen.provider);
            return Err(Failure::new("ProviderOperationMismatch", message).into());
        }
        Ok(machine)
    }

    pub(super) async fn describe_instance(
        &self,
        frozen: &InstanceInput,
        call: &StepCall,
        request: &mut StepRequest,
    ) -> Result<(), ProviderError> {
        let owned = frozen.owned_resources.iter().cloned();
        request.owned = owned.map(|it| sdk::OwnedResource { id: it.id, native_id: it.native_id }).collect();
        if request.action == Action::Replace {
            self.keep_unfinished(frozen, call, request).await.map_err(cluster_error)?;
        }
        if request.makes_system() && *call == StepCall::Begin {
            request.offering = frozen.offering.as_ref().map(class::for_provider);
            if let Some(config) = &frozen.provider_config {
                request.config = config_map::read_again(self.ctx, config).await.map_err(cluster_error)?;
            }
        }
        Ok(())
    }

    /// A replace may delete all else that describes the instance, so its checkpoint outlasts the operation.
    async fn keep_unfinished(
        &self,
        frozen: &InstanceInput,
        call: &StepCall,
        request: &mut StepRequest,
    ) -> anyhow::Result<()> {
        let machine = self.live_machine(frozen).await?;
        match call {
            StepCall::Begin => {
                request.unfinished = machine.annotations().get(keys::UNFINISHED_REPLACE).cloned().map(Checkpoint)
            }
            StepCall::Poll(checkpoint) | StepCall::Cancel(checkpoint) => {
                let noted = api::edited(&machine, |machine| {
                    machine.annotations_mut().insert(keys::UNFINISHED_REPLACE.into(), checkpoint.0.clone());
                });
                api::update(&self.ctx.api(), &machine, &noted).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn owned(&self, turn: &Turn) -> Result<Vec<sdk::OwnedResource>, ProviderError> {
        self.ctx.providers.in_time(&turn.name, "list_owned", turn.provider.list_owned(&turn.target, "")).await
    }

    /// A new credential may be for another account, where the instance would seem to be gone. Seeing it proves otherwise.
    pub(super) async fn prove_authority(&self, turn: &Turn) -> Result<(), ProviderError> {
        if self.owned(turn).await?.is_empty() {
            let message = "its Site or credential has been replaced, and the new one sees nothing of this allocation. If it \
                           is for another account, put the old one back";
            return Err(give_up(Failure::new("AuthorityReplaced", message)));
        }
        Ok(())
    }

    /// A provider that was told "not found" once may be wrong.
    pub(super) async fn confirm_gone(&self, turn: &Turn) -> Result<Progress, ProviderError> {
        match self.owned(turn).await?.first() {
            Some(left) => Err(ProviderError::retry("ResourcesRemain", format!("{} still exists", left.id))),
            None => Ok(Progress::Done),
        }
    }
}
