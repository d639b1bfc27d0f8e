//! All that can be known before the Node is disturbed.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};
use machineops_crds::{ChosenDisk, Management, OperationKind, Record, Step, StepStatus, keys};
use machineops_install_protocol::DiskHints;
use machineops_provider_sdk::{Depth, PowerState, ProviderError, SecretString, reason};

use super::{Caller, StepCall, unprepared};
use crate::bootstrap::{self, settings};
use crate::engine::providers::{self, cluster_error, give_up};
use crate::host::identity;
use crate::machine::node;
use crate::operation::{plan, safety};
use crate::{config_map, media};

impl Caller<'_> {
    pub(super) async fn preflight(&self) -> Result<(), ProviderError> {
        if safety::needs_no_contact(self.operation) {
            return self.check_not_seen_on().await;
        }
        if self.target.plans(Step::BindNode) {
            return self.check_adoption().await;
        }
        self.check_hooks().await?;
        if self.target.runs_installer() {
            self.ctx.installer().map_err(unprepared("InstallerMissing"))?;
        }
        let user_data = match self.kind().installs() {
            true => Some(self.check_join().await?),
            false => None,
        };
        let mut actions = BTreeMap::<_, Vec<_>>::new();
        // A system that hangs is what the power steps behind a soft reboot are for.
        let may_hang = |step: &StepStatus| step.name == Step::SoftReboot && self.target.plans(Step::PowerOff);
        for (position, step) in
            self.target.steps.iter().enumerate().filter(|(_, step)| !may_hang(step) && step.name != Step::RunJob)
        {
            if let (Some(provider), Some(action)) = (&step.provider, plan::action(step.name)) {
                actions.entry(provider).or_default().push((position, action));
            }
        }
        for (provider, actions) in actions {
            let (turn, mut steps) = (self.checked_turn(provider).await?, Vec::new());
            if self.target.input.instance.as_ref().is_some_and(|instance| instance.authority_replaced) {
                self.prove_authority(&turn).await?;
            }
            for (position, action) in actions {
                let mut step = self.request(&turn, action, position, &StepCall::Begin).await?;
                step.user_data = user_data.clone().filter(|_| step.makes_system());
                steps.push(step);
            }
            self.ctx.providers.in_time(&turn.name, "preflight", turn.provider.preflight(&turn.target, &steps)).await?;
        }
        if self.target.runs_installer() {
            self.check_disk().await?;
        }
        Ok(())
    }

    /// A person's word counts only where the BMC cannot say otherwise.
    async fn check_not_seen_on(&self) -> Result<(), ProviderError> {
        let host = self.live_host().await?;
        let providers = self.ctx.providers.reaching(&host);
        let Some(provider) = providers.first().filter(|_| host.spec.management != Management::Unmanaged) else {
            return Ok(());
        };
        let look = async {
            let turn = providers::turn(self.ctx, &provider.name, &host).await?;
            self.ctx.providers.inventory(&turn, Depth::State).await
        };
        let expected = identity::load(&self.target.input.identity);
        match look.await {
            Ok(seen) if seen.power == PowerState::On && expected.is_same_machine(&seen.identity) => {
                let message = format!(
                    "Host {} answers over {}, and says that it is on: leave out --assume-off",
                    host.name_any(),
                    provider.name
                );
                Err(ProviderError::give_up("HostStillOn", message))
            }
            _ => Ok(()),
        }
    }

    /// Returns the user data. Its token is not yet valid.
    async fn check_join(&self) -> Result<SecretString, ProviderError> {
        for map in self.target.input.config_maps() {
            config_map::protect(self.ctx, map, self.operation).await.map_err(cluster_error)?;
        }
        let seed = bootstrap::seed_for(self.ctx, self.operation).await.map_err(unprepared("BootstrapDataFailed"))?;
        let Some(own) = &self.target.input.node else { return Ok(seed.user_data) };
        let found = Api::<Node>::all(self.ctx.target.clone()).get_opt(&own.name).await.map_err(cluster_error)?;
        let is_ours = |found: Node| {
            self.kind() != OperationKind::HostAllocate && node::has_provider_id(&found, own.provider_id.as_deref())
        };
        if found.is_none_or(is_ours) {
            return Ok(seed.user_data);
        }
        let message = format!("Node {} exists, and is not this Machine's: compare their provider IDs", own.name);
        Err(ProviderError::give_up("NodeConflict", message))
    }

    async fn check_disk(&self) -> Result<(), ProviderError> {
        let input = &self.target.input;
        let recorded = ChosenDisk::read(&self.live_host().await?).map_err(|error| give_up(error.into()))?;
        // An erase is for the disk that was written, whatever the hints have been changed to since.
        let hints =
            settings::disk_hints(input.root_disk.as_ref().filter(|_| self.kind().installs() || recorded.is_none()))
                .map_err(|why| ProviderError::give_up(reason::INVALID_SPEC, why))?;
        let needed = match self.kind().installs() {
            true => Some(self.check_image(&hints, recorded.clone()).await?),
            false => None,
        };
        let stage = self.target.steps.iter().find(|step| step.name == Step::StageInstaller);
        match stage.and_then(|step| step.provider.as_ref()) {
            Some(provider) => self.check_running_disks(provider, &hints, recorded, needed).await,
            None => Ok(()),
        }
    }

    /// Returns the size of its disk.
    async fn check_image(&self, hints: &DiskHints, recorded: Option<ChosenDisk>) -> Result<u64, ProviderError> {
        let (input, recorded) = (&self.target.input, recorded.map(media::load_disk));
        if recorded.as_ref().is_some_and(|disk| !hints.could_still_name(disk)) {
            let message = format!(
                "rootDisk does not match the disk in the Host's annotation {}. Correct it, or, to move to another disk \
                 and leave this one as it is, remove the annotation",
                keys::ROOT_DISK
            );
            return Err(ProviderError::give_up("RootDiskNotFound", message));
        }
        let needed = self.ctx.images.verify(&media::image_source::locate(self.ctx, input).await?).await?;
        match recorded.filter(|disk| disk.size_bytes < needed) {
            Some(disk) => Err(ProviderError::give_up(
                "RootDiskTooSmall",
                format!("the image needs {needed} bytes, but the root disk has {}", disk.size_bytes),
            )),
            None => Ok(needed),
        }
    }
}
