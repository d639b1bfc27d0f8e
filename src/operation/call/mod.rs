//! Calls to providers. They run outside the reconcile slots, after their intent has been stored.

mod check;
mod instance;
mod preflight;
mod system;

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use machineops_crds::{Failure, Host, MachineOperation, OperationKind, TargetStatus};
use machineops_provider_sdk::{Action, Advice, Checkpoint, Depth, Progress, ProviderError, StepRequest, reason};
use tokio_util::sync::CancellationToken;

use super::{Outcome, plan, safety};
use crate::bootstrap::{self, token};
use crate::engine::Context;
use crate::engine::providers::{self, PROVIDER_NOT_FOUND, Turn, cluster_error, give_up, with_deadline};

#[derive(Clone, Debug, PartialEq)]
pub enum HostCall {
    Preflight,
    Check,
    Step(StepCall),
}

#[derive(Clone, Debug, PartialEq)]
pub enum StepCall {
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
        HostCall::Check => {
            let findings = interrupted.run_until_cancelled(caller.check()).await?;
            return Some(findings.map_or_else(Outcome::Error, Outcome::Findings));
        }
        HostCall::Step(call) => match interrupted.run_until_cancelled(caller.prepare(&call)).await? {
            Ok((turn, request)) => ctx.term.within(caller.send(&turn, request, &call)).await?,
            Err(error) if is_lack_of_access(&error) => return Some(Outcome::NoAccess(error)),
            // Only reads were sent so far, so there is nothing to verify.
            Err(mut error) if error.advice == Advice::Verify => {
                error.advice = Advice::Retry { after: None };
                Err(error)
            }
            Err(error) => Err(error),
        },
    };
    Some(result.map_or_else(Outcome::Error, Outcome::Progress))
}

/// The provider could not be asked at all, for a cause that a person can put right.
fn is_lack_of_access(error: &ProviderError) -> bool {
    error.advice == Advice::GiveUp && (error.reason.starts_with("Auth") || error.reason == PROVIDER_NOT_FOUND)
}

struct Caller<'a> {
    ctx: &'a Context,
    operation: &'a MachineOperation,
    target: &'a TargetStatus,
}

/// Any fault but the cluster's is final, under `reason` unless it has its own.
fn unprepared(reason: &'static str) -> impl Fn(anyhow::Error) -> ProviderError {
    move |error| match error.is::<Failure>() || error.chain().any(|cause| cause.is::<kube::Error>()) {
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

    /// The provider's turn at the host, once that has been seen to be the right one.
    async fn checked_turn(&self, provider: &str) -> Result<Turn, ProviderError> {
        if let Some(instance) = &self.target.input.instance {
            return self.instance_turn(instance).await;
        }
        let turn = providers::turn(self.ctx, provider, &self.live_host().await?).await?;
        let seen = with_deadline(turn.provider.inventory(&turn.target, Depth::State)).await?;
        // The claim is read once more, since the wait for the turn may have been long.
        safety::check_machine(&self.live_host().await?, self.kind(), self.target, &seen).map_err(give_up)?;
        Ok(turn)
    }

    async fn prepare(&self, call: &StepCall) -> Result<(Turn, StepRequest), ProviderError> {
        let step = self.target.current().and_then(|step| step.provider.as_ref().zip(plan::action(step.name)));
        let (provider, action) =
            step.ok_or_else(|| ProviderError::give_up("RequestBuildFailed", "the step has no provider"))?;
        // Before polls too: one may send what `begin` had to put off.
        let turn = self.checked_turn(provider).await?;
        let mut request = StepRequest::new(action, turn.target.clone(), step_id(self.operation, self.target));
        let uid = self.operation.uid().unwrap_or_default();
        if matches!(
            action,
            Action::AttachInstaller | Action::DetachInstaller | Action::MountMedia | Action::UnmountMedia
        ) {
            let url = || Ok(self.ctx.installer()?.media_url(self.ctx.key()?, &uid));
            request.installer_url = Some(url().map_err(unprepared("InstallerMissing"))?);
        }
        (request.operation.name, request.operation.uid) = (self.operation.name_any(), uid);
        request.unsure = self.target.unsure;
        request.operation.kind = format!("{:?}", self.kind());
        request.operation.parameters = self.operation.spec.parameters.clone();
        if let Some(instance) = &self.target.input.instance {
            self.describe_instance(instance, call, &mut request).await?;
        }
        self.describe_work(call, &mut request).await?;
        Ok((turn, request))
    }

    async fn send(&self, turn: &Turn, mut request: StepRequest, call: &StepCall) -> Result<Progress, ProviderError> {
        loop {
            let reply = match call {
                StepCall::Begin => turn.provider.begin(&request),
                StepCall::Poll(checkpoint) => turn.provider.poll(&request, checkpoint),
                StepCall::Cancel(checkpoint) => turn.provider.cancel(&request, checkpoint),
            };
            match with_deadline(reply).await? {
                Progress::NeedsUserData if request.user_data.is_none() && self.kind().installs() => {
                    let seed = bootstrap::seed_for(self.ctx, self.operation).await;
                    request.user_data = Some(seed.map_err(unprepared("BootstrapDataFailed"))?.user_data);
                    // A step that is being stopped may finish, but its host must not join.
                    if self.target.stopping_since.is_none() {
                        token::mint(self.ctx, &request.operation.uid).await.map_err(cluster_error)?;
                    }
                }
                Progress::NeedsUserData => {
                    let message = "the provider asked for user data that it cannot have";
                    return Err(ProviderError::give_up(reason::BAD_REPLY, message));
                }
                Progress::Running { checkpoint, .. } if checkpoint.0.len() > Checkpoint::MAX_BYTES => {
                    // The step has begun all the same.
                    return Err(ProviderError::verify(
                        reason::BAD_REPLY,
                        format!("the provider's checkpoint is over {} bytes", Checkpoint::MAX_BYTES),
                    ));
                }
                Progress::Done if request.action == Action::Release => return instance::confirm_gone(turn).await,
                progress => return Ok(progress),
            }
        }
    }
}
