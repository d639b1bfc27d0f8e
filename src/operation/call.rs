//! Calls to providers. They run outside the reconcile slots, after their intent has been stored.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};
use machineops_crds::{ChosenDisk, Failure, Host, MachineOperation, OperationKind, Record, TargetStatus, keys};
use machineops_provider_sdk::{Action, Checkpoint, Depth, Progress, ProviderError, StepRequest, reason};
use tokio_util::sync::CancellationToken;

use super::{Outcome, plan, safety};
use crate::bootstrap::{self, settings, token};
use crate::engine::Context;
use crate::engine::providers::{self, Turn, cluster_error, with_deadline};
use crate::machine::node;
use crate::media;

#[derive(Clone, Debug, PartialEq)]
pub enum HostCall {
    Preflight,
    Begin,
    Poll(Checkpoint),
    Cancel(Checkpoint),
}

pub fn step_id(operation: &MachineOperation, target: &TargetStatus) -> String {
    format!("{}-{}", operation.uid().unwrap_or_default(), target.position().unwrap_or_default())
}

/// `None` if it was interrupted before anything was sent that changes the host, or if this replica's term ended.
pub async fn perform(
    ctx: Arc<Context>,
    operation: MachineOperation,
    call: HostCall,
    after: Duration,
    interrupted: CancellationToken,
) -> Option<Outcome> {
    let caller = Caller { ctx: &ctx, operation: &operation, target: operation.target()? };
    interrupted.run_until_cancelled(tokio::time::sleep(after)).await?;
    let result = match call {
        HostCall::Preflight => interrupted.run_until_cancelled(caller.preflight()).await?.map(|()| Progress::Done),
        _ => match interrupted.run_until_cancelled(caller.prepare()).await? {
            Ok((turn, request)) => ctx.term.within(caller.send(&turn, request, &call)).await?,
            Err(error) => Err(error),
        },
    };
    Some(result.map_or_else(Outcome::Error, Outcome::Progress))
}

struct Caller<'a> {
    ctx: &'a Context,
    operation: &'a MachineOperation,
    target: &'a TargetStatus,
}

fn give_up(failure: Failure) -> ProviderError {
    ProviderError::give_up(failure.reason, failure.message)
}

fn unprepared(reason: &'static str) -> impl Fn(anyhow::Error) -> ProviderError {
    move |error| match error.chain().any(|cause| cause.is::<kube::Error>()) {
        true => cluster_error(error),
        false => ProviderError::give_up(reason, format!("{error:#}")),
    }
}

impl Caller<'_> {
    fn kind(&self) -> OperationKind {
        self.operation.spec.operation_kind
    }

    async fn live_host(&self) -> Result<Host, ProviderError> {
        safety::live_host(self.ctx, self.operation, self.target).await.map_err(cluster_error)?.map_err(give_up)
    }

    /// Asks the endpoint who it is, then reads the claim once more, since the wait for the turn may have been long.
    async fn verify(&self, turn: &Turn) -> Result<(), ProviderError> {
        let seen = with_deadline(turn.provider.inventory(&turn.target, Depth::State)).await?;
        safety::check_machine(&self.live_host().await?, self.kind(), self.target, &seen).map_err(give_up)
    }

    /// All that can be known before the Node is disturbed.
    async fn preflight(&self) -> Result<(), ProviderError> {
        if self.kind().overwrites_disk() {
            self.ctx.installer().map_err(unprepared("InstallerMissing"))?;
        }
        let host = self.live_host().await?;
        let mut actions = BTreeMap::<_, Vec<Action>>::new();
        for step in &self.target.steps {
            if let (Some(provider), Some(action)) = (&step.provider, plan::action(step.name)) {
                actions.entry(provider).or_default().push(action);
            }
        }
        for (provider, actions) in actions {
            let turn = providers::turn(self.ctx, provider, &host).await?;
            self.verify(&turn).await?;
            with_deadline(turn.provider.preflight(&turn.target, &actions)).await?;
        }
        let root_disk = ChosenDisk::read(&host).map_err(|error| give_up(error.into()));
        match self.kind() {
            kind if kind.installs() => self.check_install(root_disk?).await,
            kind if kind.overwrites_disk() => root_disk.map(drop),
            _ => Ok(()),
        }
    }

    async fn check_install(&self, root_disk: Option<ChosenDisk>) -> Result<(), ProviderError> {
        let input = &self.target.input;
        bootstrap::seed_for(self.ctx, self.operation).await.map_err(unprepared("BootstrapDataFailed"))?;
        if let Some(own) = &input.node {
            let found = Api::<Node>::all(self.ctx.target.clone()).get_opt(&own.name).await.map_err(cluster_error)?;
            if found.is_some_and(|found| {
                self.kind() == OperationKind::HostAllocate || !node::has_provider_id(&found, &own.provider_id)
            }) {
                return Err(ProviderError::give_up(
                    "NodeConflict",
                    format!("Node {} exists, and is not this Machine's", own.name),
                ));
            }
        }
        let (url, checksum) = (input.host_image.as_deref(), input.host_image_checksum.as_deref());
        let needed = self.ctx.images.verify(url.unwrap_or_default(), checksum.unwrap_or_default()).await?;
        let hints = settings::disk_hints(input.root_disk.as_ref())
            .map_err(|why| ProviderError::give_up(reason::INVALID_SPEC, why))?;
        match root_disk.map(media::load_disk) {
            Some(disk) if !hints.could_still_name(&disk) => Err(ProviderError::give_up(
                "RootDiskNotFound",
                format!(
                    "rootDisk does not match the disk in the Host's annotation {}. Correct it, or, to move to another \
                     disk and leave this one as it is, remove the annotation",
                    keys::ROOT_DISK
                ),
            )),
            Some(disk) if disk.size_bytes < needed => Err(ProviderError::give_up(
                "RootDiskTooSmall",
                format!("the image needs {needed} bytes, but the root disk has {}", disk.size_bytes),
            )),
            _ => Ok(()),
        }
    }

    async fn prepare(&self) -> Result<(Turn, StepRequest), ProviderError> {
        let step = self.target.current().and_then(|step| step.provider.as_ref().zip(plan::action(step.name)));
        let (provider, action) =
            step.ok_or_else(|| ProviderError::give_up("RequestBuildFailed", "the step has no provider"))?;
        let turn = providers::turn(self.ctx, provider, &self.live_host().await?).await?;
        // Before polls too: one may send what `begin` had to put off.
        self.verify(&turn).await?;
        let mut request = StepRequest::new(action, turn.target.clone(), step_id(self.operation, self.target));
        if matches!(action, Action::AttachInstaller | Action::DetachInstaller) {
            let url =
                || Ok(self.ctx.installer()?.media_url(self.ctx.key()?, &self.operation.uid().unwrap_or_default()));
            request.installer_url = Some(url().map_err(unprepared("InstallerMissing"))?);
        }
        Ok((turn, request))
    }

    async fn send(&self, turn: &Turn, mut request: StepRequest, call: &HostCall) -> Result<Progress, ProviderError> {
        loop {
            let reply = match call {
                HostCall::Poll(checkpoint) => turn.provider.poll(&request, checkpoint),
                HostCall::Cancel(checkpoint) => turn.provider.cancel(&request, checkpoint),
                HostCall::Begin | HostCall::Preflight => turn.provider.begin(&request),
            };
            match with_deadline(reply).await? {
                Progress::NeedsUserData if request.user_data.is_none() && self.kind().installs() => {
                    let seed = bootstrap::seed_for(self.ctx, self.operation)
                        .await
                        .map_err(unprepared("BootstrapDataFailed"))?;
                    token::mint(self.ctx, &self.operation.uid().unwrap_or_default()).await.map_err(cluster_error)?;
                    request.user_data = Some(seed.user_data);
                }
                Progress::NeedsUserData => {
                    return Err(ProviderError::give_up(
                        reason::BAD_REPLY,
                        "the provider asked for user data that it cannot have",
                    ));
                }
                Progress::Running { checkpoint, .. } if checkpoint.0.len() > Checkpoint::MAX_BYTES => {
                    let message = format!("the provider's checkpoint is over {} bytes", Checkpoint::MAX_BYTES);
                    return Err(ProviderError::give_up(reason::BAD_REPLY, message));
                }
                progress => return Ok(progress),
            }
        }
    }
}
