//! Calls to providers. They run outside the reconcile slots, after their intent has been stored.

mod check;
mod hook;
mod instance;
mod overwrite;
mod preflight;
mod probe;
mod system;

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use machineops_crds::{EraseScope, Failure, Host, MachineOperation, OperationKind, Step, TargetStatus, keys};
use machineops_provider_sdk::{
    Action, Advice, Checkpoint, Depth, Observation, Progress, ProviderError, StepRequest, reason,
};
use tokio_util::sync::CancellationToken;

use super::{Outcome, plan, run, safety};
use crate::bootstrap::{self, token};
use crate::engine::providers::{self, PROVIDER_NOT_FOUND, Turn, cluster_error, give_up};
use crate::engine::{Context, api, connection};

#[derive(Clone, Debug, PartialEq)]
pub enum HostCall {
    Preflight,
    Check,
    Webhook,
    Probe,
    Step(StepCall),
}

#[derive(Clone, Debug, PartialEq)]
pub enum StepCall {
    Begin,
    Poll(Checkpoint),
    Cancel(Checkpoint),
}

pub fn step_id(operation: &MachineOperation, position: usize) -> String {
    format!("{}-{}", operation.uid().unwrap_or_default(), position)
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
    if call == HostCall::Step(StepCall::Begin) {
        interrupted.run_until_cancelled(tokio::time::sleep(caller.wait_in_rack())).await?;
    }
    let result = match call {
        HostCall::Webhook => {
            interrupted.run_until_cancelled(ctx.term.within(caller.webhook())).await??.map(|()| Progress::Done)
        }
        HostCall::Probe => interrupted.run_until_cancelled(caller.probe()).await?.map(|()| Progress::Done),
        HostCall::Preflight => interrupted.run_until_cancelled(caller.preflight()).await?.map(|()| Progress::Done),
        HostCall::Check => {
            let findings = interrupted.run_until_cancelled(caller.check()).await?;
            return Some(findings.map_or_else(Outcome::Error, Outcome::Findings));
        }
        HostCall::Step(call) => match interrupted.run_until_cancelled(caller.prepare(&call)).await? {
            Ok((turn, request)) => match ctx.term.within(caller.send_with_records(&turn, request, &call)).await? {
                Err(error) if caller.is_sold_out(&error) && call != StepCall::Begin => {
                    match caller.owned(&turn).await {
                        Ok(left) if left.is_empty() => return Some(Outcome::NothingMade(error)),
                        Ok(_) => Err(error),
                        Err(unknown) => Err(unknown.waiting_out_auth()),
                    }
                }
                reply => reply,
            },
            Err(error) if is_lack_of_access(&error) => return Some(Outcome::NoAccess(error)),
            Err(error) => Err(error.of_a_read()),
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

    /// Takes a place among the power-ons of the Host's rack, if the step is one.
    fn wait_in_rack(&self) -> Duration {
        let action = self.target.current().and_then(|step| plan::action(step.name));
        let starts = matches!(action, Some(Action::PowerOn | Action::Reboot | Action::Install));
        let host = self.target.host_ref.as_ref().filter(|_| starts).and_then(|name| self.ctx.cache.hosts.get(name));
        let rack = host.as_deref().and_then(|host| Some((api::label(host, keys::SITE), api::label(host, keys::RACK)?)));
        let interval = self.ctx.options.timing.rack_power_on_interval;
        rack.map_or(Duration::ZERO, |rack| self.ctx.power_ons.reserve(&format!("{rack:?}"), interval, Instant::now()))
    }

    async fn live_host(&self) -> Result<Host, ProviderError> {
        let _place = self.ctx.live_reads.acquire().await;
        safety::live_host(self.ctx, self.operation, self.target).await.map_err(cluster_error)?.map_err(give_up)
    }

    /// The provider's turn at the host, once that has been seen to be the right one.
    async fn checked_turn(&self, provider: &str) -> Result<Turn, ProviderError> {
        if let Some(instance) = &self.target.input.instance {
            return self.instance_turn(instance).await;
        }
        // Only a read rests on the cached Host, and its outcome counts only if that turns out to be the live one.
        let cached = self.target.host_ref.as_ref().and_then(|name| self.ctx.cache.hosts.get(name));
        let mut host = match cached.filter(|host| safety::check(self.ctx, host, self.operation, self.target).is_ok()) {
            Some(cached) => Host::clone(&cached),
            None => self.live_host().await?,
        };
        loop {
            let looked = self.look(provider, &host).await;
            // Afterwards, since the wait for the turn may have been long.
            let live = self.live_host().await?;
            if connection::inputs(&live) == connection::inputs(&host) {
                let (turn, seen) = looked?;
                return safety::check_machine(&live, self.kind(), self.target, &seen).map_err(give_up).map(|()| turn);
            }
            host = live;
        }
    }

    async fn look(&self, provider: &str, host: &Host) -> Result<(Turn, Observation), ProviderError> {
        let mut turn = providers::turn(self.ctx, provider, host).await?;
        turn.target.shares_reading = true;
        let seen = self.ctx.providers.inventory(&turn, Depth::State).await;
        // A pool's service may lose sight of a server while it works on it, and that work must still be watched.
        let is_at_work = turn.target.external().is_ok() && self.target.provider_operation.is_some();
        let seen =
            seen.map_err(|error| match is_at_work && error.advice == Advice::GiveUp && !is_lack_of_access(&error) {
                true => ProviderError::retry(error.reason, error.message),
                false => error,
            })?;
        Ok((turn, seen))
    }

    async fn prepare(&self, call: &StepCall) -> Result<(Turn, StepRequest), ProviderError> {
        let step = self.target.current().and_then(|step| step.provider.as_ref().zip(plan::action(step.name)));
        let (provider, action) =
            step.ok_or_else(|| ProviderError::give_up("RequestBuildFailed", "the step has no provider"))?;
        // Before polls too: one may send what `begin` had to put off.
        let turn = match self.target.current_hook().and_then(|hook| hook.job.as_ref()) {
            Some(job) => self.job_turn(job).await?,
            None => self.checked_turn(provider).await?,
        };
        // A plugin may have described itself only since the decision.
        if *call == StepCall::Begin && self.target.unsure && !turn.provider.describe().may_repeat(action) {
            return Err(give_up(run::begin_outcome_unknown()));
        }
        let mut request = self.request(&turn, action, self.target.position().unwrap_or_default(), call).await?;
        request.unsure = self.target.unsure;
        self.describe_work(call, &mut request).await?;
        Ok((turn, request))
    }

    /// For the step at this position of the plan.
    async fn request(
        &self,
        turn: &Turn,
        action: Action,
        position: usize,
        call: &StepCall,
    ) -> Result<StepRequest, ProviderError> {
        let mut request = StepRequest::new(action, turn.target.clone(), step_id(self.operation, position));
        let uid = self.operation.uid().unwrap_or_default();
        if matches!(
            action,
            Action::AttachInstaller | Action::DetachInstaller | Action::MountMedia | Action::UnmountMedia
        ) {
            let url = || Ok(self.ctx.installer()?.media_url(self.ctx.key()?, &uid));
            request.installer_url = Some(url().map_err(unprepared("InstallerMissing"))?);
        }
        (request.operation.name, request.operation.uid) = (self.operation.name_any(), uid);
        request.operation.kind = format!("{:?}", self.kind());
        request.operation.created_at = self.operation.creation_timestamp().map(|created| created.0.into());
        request.operation.parameters = self.operation.spec.parameters.clone();
        if let Some(hook) = self.target.hook_at(position) {
            request.job = hook.job.as_ref().map(|job| job.template.clone());
            request.operation.parameters = self.hook_details(hook);
            return Ok(request);
        }
        let input = &self.target.input;
        (request.image, request.image_checksum) = (input.host_image.clone(), input.host_image_checksum.clone());
        request.erase_policy = input.erase_policy().map(|policy| format!("{policy:?}"));
        request.erases_all_disks = input.erase.is_some_and(|erase| erase.disks == Some(EraseScope::All));
        if let Some(instance) = &self.target.input.instance {
            self.describe_instance(instance, call, &mut request).await?;
        }
        Ok(request)
    }

    fn is_sold_out(&self, error: &ProviderError) -> bool {
        self.target.plans(Step::CreateInstance)
            && error.advice == Advice::GiveUp
            && [reason::INSUFFICIENT_CAPACITY, reason::QUOTA_EXCEEDED].contains(&error.reason.as_str())
    }

    async fn send(&self, turn: &Turn, mut request: StepRequest, call: &StepCall) -> Result<Progress, ProviderError> {
        loop {
            let (what, reply) = match call {
                StepCall::Begin => ("begin", turn.provider.begin(&request)),
                StepCall::Poll(checkpoint) => ("poll", turn.provider.poll(&request, checkpoint)),
                StepCall::Cancel(checkpoint) => ("cancel", turn.provider.cancel(&request, checkpoint)),
            };
            match self.ctx.providers.in_time(&turn.name, what, reply).await? {
                Progress::NeedsUserData if request.user_data.is_none() && self.kind().installs() => {
                    let seed = bootstrap::seed_for(self.ctx, self.operation).await;
                    request.user_data = Some(seed.map_err(unprepared("BootstrapDataFailed"))?.user_data);
                    // A step that is being stopped may finish, but its host must not join. Nor may it join as the old Node.
                    let has_old_node =
                        self.target.plans(Step::DeleteNode) && !self.target.has_completed(Step::DeleteNode);
                    if self.target.stopping_since.is_none() && !has_old_node {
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
                Progress::Ran(_) if request.action != Action::Exec => {
                    let message = format!("the provider ended {:?} with a script's output", request.action);
                    return Err(ProviderError::verify(reason::BAD_REPLY, message));
                }
                Progress::Done | Progress::Made(_) if request.action == Action::Release => {
                    return self.confirm_gone(turn).await;
                }
                Progress::Made(_) if !matches!(request.action, Action::Allocate | Action::Replace) => {
                    return Ok(Progress::Done);
                }
                progress => return Ok(progress),
            }
        }
    }
}
