//! The MachineOperation controller: the only code that changes a host, apart from the removal of orphans.
//!
//! `admit` decides whether an operation may start, and freezes its input and plan. `run` decides each step from then
//! on. Both return the status to store and what to do next, and this file always stores before it does.

mod admit;
mod call;
pub mod depends;
mod drain;
mod effect;
mod freeze;
mod gates;
mod gather;
mod host_setup;
mod ledger;
mod node_state;
mod parameters;
mod plan;
mod preview;
mod run;
pub mod safety;
mod sources;
pub mod status;
mod subject;
mod wording;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use kube::runtime::events::EventType;
use machineops_crds::{Finding, MachineOperation, MachineOperationStatus, OperationPhase, Step, TargetStatus, keys};
use machineops_provider_sdk::{Progress, ProviderError};

use self::admit::Admission;
pub use self::admit::{check_spec, is_copy, stamped};
pub use self::host_setup::HostSetup;
pub use self::plan::{disturbs, may_start_by_kexec, only_leaves};
pub use self::preview::preview;
use self::run::Then;
pub use self::subject::Subject;
pub use self::wording::title;
use crate::disruption::{self, gate};
use crate::engine::cache::By;
use crate::engine::calls::Call;
use crate::engine::{Context, api, providers};
use crate::feedback::{self, Subject as _};
use crate::{configuration, rollout};

/// What came of the last thing that a decision asked for.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Progress(Progress),
    Error(ProviderError),
    /// The provider was not asked, for want of a credential.
    NoAccess(ProviderError),
    /// A cloud gave up on an instance, and has nothing left of it.
    NothingMade(ProviderError),
    /// Why each pod that could not be evicted could not.
    Evicted {
        blocked: Vec<String>,
    },
    TokenMinted {
        expires_at: Time,
    },
    TokenRevoked,
    Findings(Vec<Finding>),
}

pub async fn reconcile(cached: Arc<MachineOperation>, ctx: Arc<Context>) -> Result<Action> {
    if cached.is_finished() {
        return retire(&ctx, &cached).await;
    }
    // Its rollout has marked it, and may have thousands more. A write here would only get in that one's way.
    if is_held_back(&cached) && cached.labels().contains_key(keys::PARENT_UID) {
        return Ok(Action::await_change());
    }
    if let Some(wait) = wait_for_call(&ctx, &cached).await {
        return Ok(Action::requeue(wait));
    }
    // Read live: an out-of-date copy would repeat a step that is over.
    let Some(mut operation) = ctx.api::<MachineOperation>().get_opt(&cached.name_any()).await? else {
        return Ok(Action::await_change());
    };
    if operation.is_finished() {
        return Ok(Action::await_change());
    }
    if operation.is_rollout() {
        return rollout::reconcile(&ctx, operation).await;
    }
    if operation.target().is_none() || admit::is_copy(&operation) {
        match start(&ctx, operation).await? {
            Some(started) => operation = started,
            None => return Ok(Action::requeue(ctx.options.timing.poll_interval)),
        }
    }
    if !operation.target().is_some_and(|target| is_served(&ctx, target)) {
        return Ok(Action::await_change());
    }
    advance(&ctx, operation).await
}

/// Each of its own writes wakes it. While a call runs, the cache is enough to see that there is nothing to do.
async fn wait_for_call(ctx: &Context, cached: &MachineOperation) -> Option<Duration> {
    let target = cached.target().filter(|_| ctx.operation_calls.state(&cached.name_any(), "") == Call::Running)?;
    target.current().filter(|step| step.provider.is_some() || step.name == Step::Preflight)?;
    let facts = gather::for_step(ctx, cached, target.clone(), Call::Running).await;
    let (wanted, Some(Then::Wait(wait))) = run::decide(&facts) else { return None };
    (cached.status == Some(status::of_target(cached, wanted, &ctx.options.timing, facts.now))).then_some(wait)
}

fn is_held_back(operation: &MachineOperation) -> bool {
    let is_called_off = operation.spec.cancel || api::is_deleting(operation) || admit::is_copy(operation);
    operation.spec.suspend && operation.phase() == OperationPhase::Pending && !operation.is_rollout() && !is_called_off
}

/// One that has not started counts for every operator that could be the one to start it.
pub fn is_own(ctx: &Context, operation: &MachineOperation) -> bool {
    operation.target().is_none_or(|target| is_served(ctx, target))
}

fn is_served(ctx: &Context, target: &TargetStatus) -> bool {
    match (&target.input.instance, target.host_ref.as_ref().and_then(|name| ctx.cache.hosts.get(name))) {
        (Some(instance), _) => ctx.serves(instance.site_name.as_deref(), &instance.provider),
        (None, host) => host.is_none_or(|host| ctx.serves_host(&host)),
    }
}

/// Returns the operation if it has started.
async fn start(ctx: &Context, mut operation: MachineOperation) -> Result<Option<MachineOperation>> {
    let subject = Subject::of(ctx, &operation).await?;
    // Any operator may end one that will never start.
    if !subject.is_served(ctx) && !api::is_deleting(&operation) && !operation.spec.cancel {
        return Ok(None);
    }
    let stamped = api::update(&ctx.api(), &operation, &admit::stamped(&operation, &subject)).await;
    operation = ctx.cache.operations.recent.wrote(stamped)?;

    let host_uid = operation.labels().get(keys::HOST_UID).cloned().unwrap_or_default();
    let _alone = ctx.admissions.acquire(&host_uid).await;
    let facts = gather::for_admission(ctx, &operation, subject).await?;
    let now = Timestamp::now();
    let mut admission = admit::decide(&facts, now);
    let mut _counting = None;
    if let Admission::Start(target) = &admission
        && disruption::is_automatic(&operation)
    {
        _counting = Some(ctx.admissions.acquire(&gate::lock_name(&operation)).await);
        let disturbs = target.steps.iter().any(|step| plan::disturbs(step.name));
        admission = match api::split(gate::obstacle(ctx, &operation, &facts.subject, disturbs).await)? {
            Ok(obstacle) => obstacle.map_or(admission, Admission::Wait),
            Err(failure) => Admission::Refuse(failure),
        };
    }
    let status = match admission {
        Admission::Wait(why) => status::waiting(&operation, &why, now),
        Admission::Refuse(failure) => status::refused(&operation, &failure, now),
        Admission::Start(target) => {
            if let Some(version) = facts.sources.install.iter().flatten().find_map(|install| install.version.as_ref()) {
                configuration::deploy(ctx, version).await?;
            }
            status::of_target(&operation, *target, &ctx.options.timing, now)
        }
    };
    let stored = record(ctx, &operation, status).await?;
    Ok(Some(stored).filter(|stored| stored.phase() == OperationPhase::InProgress))
}

/// Takes steps until there is something to wait for.
async fn advance(ctx: &Arc<Context>, mut operation: MachineOperation) -> Result<Action> {
    let name = operation.name_any();
    let mut target = operation.target().cloned().unwrap_or_default();
    let mut last = ctx.operation_calls.state(&name, &question(&operation, &target));
    loop {
        let facts = gather::for_step(ctx, &operation, target, std::mem::replace(&mut last, Call::Idle)).await;
        let (call_runs, now) = (facts.last == Call::Running, facts.now);
        if facts.awaits_successor() && !is_needed_by_an_installer(ctx) {
            ctx.term.seek_successor(ctx.options.timing.poll_interval * 2);
        }
        let (wanted, then) = run::decide(&facts);
        target = wanted;
        let Some(then) = then else { continue };
        if then == Then::Finish {
            effect::note_on_host(ctx, &operation, &target, now).await?;
            effect::note_power_off(ctx, &operation, &target).await?;
        }
        // Record, then act. If this write conflicts, the pass ends here and nothing is done.
        let status = status::of_target(&operation, target.clone(), &ctx.options.timing, now);
        operation = record(ctx, &operation, status).await?;
        if !call_runs || then == Then::Interrupt {
            ctx.operation_calls.forget(&name);
        }
        match then {
            Then::Finish => return Ok(Action::await_change()),
            Then::Interrupt => return Ok(Action::requeue(ctx.options.timing.poll_interval)),
            Then::Wait(wait) => return Ok(Action::requeue(wait)),
            Then::Call { call, after } => {
                let (task_ctx, question) = (ctx.clone(), question(&operation, &target));
                let wait = run::next_pass(&operation, &target, now, ctx.options.timing.poll_interval);
                ctx.operation_calls
                    .start(name, question, |interrupted| call::perform(task_ctx, operation, call, after, interrupted));
                return Ok(Action::requeue(wait));
            }
            Then::Apply(effect) => {
                last = match effect::apply(ctx, &operation, *effect).await {
                    Ok(outcome) => outcome.map_or(Call::Idle, Call::Ended),
                    Err(error) if api::is_stale(&error) => return Err(error),
                    Err(error) => Call::Ended(Outcome::Error(providers::cluster_error(error))),
                };
            }
        }
    }
}

/// Without both URLs, hosts were given this replica's own address, and no other can take its place.
fn is_needed_by_an_installer(ctx: &Context) -> bool {
    let calls_back = |target: &TargetStatus| {
        let has =
            |steps: [Step; 2], test: fn(&TargetStatus, Step) -> bool| steps.iter().any(|step| test(target, *step));
        has([Step::AttachInstaller, Step::StageInstaller], TargetStatus::has_started)
            && !has([Step::WriteImage, Step::EraseDisk], TargetStatus::has_completed)
            && is_served(ctx, target)
    };
    (ctx.options.media_url.is_none() || ctx.options.report_url.is_none())
        && !ctx.cache.operations.filter(|it| !it.is_finished() && it.target().is_some_and(calls_back)).is_empty()
}

/// Names one try at one step, so that an answer is never taken for another's.
fn question(operation: &MachineOperation, target: &TargetStatus) -> String {
    format!("{:?}", (&operation.metadata.uid, target.position(), target.attempts))
}

pub async fn record(
    ctx: &Context,
    operation: &MachineOperation,
    mut status: MachineOperationStatus,
) -> Result<MachineOperation> {
    feedback::note(ctx, operation, &mut status);
    let stored = ctx.cache.operations.recent.wrote(api::update_status(&ctx.api(), operation, status).await)?;
    let step = |operation: &MachineOperation| operation.target().and_then(TargetStatus::current).map(|step| step.name);
    if let Some(failure) = stored.failure() {
        ctx.events.tell(&stored, EventType::Warning, &failure.reason, &failure.message).await;
    } else if stored.is_finished() {
        ctx.events.tell(&stored, EventType::Normal, "Succeeded", "the operation is complete").await;
    } else if let Some(started) = step(&stored).filter(|now| Some(*now) != step(operation)) {
        ctx.events.tell(&stored, EventType::Normal, &format!("{started:?}"), title(started)).await;
    }
    if let Some(stall) = status::stall(&stored).filter(|_| status::stall(operation).is_none()) {
        ctx.events.tell(&stored, EventType::Warning, status::STALLED, &stall.message).await;
    }
    ctx.metrics.count(operation, &stored);
    Ok(stored)
}

fn is_awaited(ctx: &Context, name: &str) -> bool {
    !ctx.cache.operations.among(&[By::DependsOn(name)], |other| depends::is_waiting_for(other, name)).is_empty()
}

/// Lets go of a finished operation, and deletes it when its time is up.
async fn retire(ctx: &Context, operation: &MachineOperation) -> Result<Action> {
    // If it went before its allocation had read the outcome, that would have to assume the worst.
    if let Some(holder) = operation.spec.allocation_ref.as_ref().filter(|_| !operation.finalizers().is_empty())
        && ctx.api().get_opt(&holder.name).await?.is_some_and(|holder| ledger::awaits_ending(&holder, operation))
    {
        return Ok(Action::requeue(ctx.options.timing.poll_interval));
    }
    let wanted = api::edited(operation, |operation| {
        api::set_finalizer(operation, keys::OPERATION_FINALIZER, false);
        operation.labels_mut().remove(keys::OPEN_IN_CLASS);
    });
    api::update(&ctx.api(), operation, &wanted).await?;
    match status::time_to_live(operation, Timestamp::now()) {
        _ if ctx.options.events_url.is_some() && operation.has_unsent() => {}
        // Its outcome is still needed.
        Some(Duration::ZERO) if is_awaited(ctx, &operation.name_any()) => {
            return Ok(Action::requeue(ctx.options.timing.poll_interval));
        }
        Some(Duration::ZERO) => api::delete(&ctx.api(), operation).await?,
        Some(left) => return Ok(Action::requeue(left.min(Duration::from_secs(24 * 3600)))),
        None => {}
    }
    Ok(Action::await_change())
}
