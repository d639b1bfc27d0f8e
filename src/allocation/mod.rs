//! The MachineAllocation controller: claims a Host or chooses an offering, makes the Machine, and gives both back. It
//! changes no host itself.

mod adopt;
mod choose;
mod decide;
mod facts;
mod fall_back;
mod fit;
mod gather;
pub mod holds;
mod objects;
mod quota;
mod rehearse;
mod release;
mod status;

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::PostParams;
use kube::runtime::controller::Action;
use machineops_crds::{Failure, MachineAllocation, MachineAllocationStatus};
use machineops_provider_sdk::{Plan, PlanRequest, ProviderError};

pub use self::facts::abandoned_by;
use self::facts::{Facts, Next};
pub use self::fall_back::HOST_FAULTS;
pub use self::objects::{allocate_name, operation_stem, release_name, shortened, spare, spare_name, unclaim};
pub use self::rehearse::{Rehearsal, rehearse};
pub use self::release::{how_to_end, way_out};
use crate::bootstrap::token;
use crate::engine::calls::Call;
use crate::engine::{Context, api};
use crate::{configuration, feedback, tenant};

pub type PlanAnswer = Result<Plan, ProviderError>;

pub async fn reconcile(cached: Arc<MachineAllocation>, ctx: Arc<Context>) -> Result<Action> {
    if gather::cached_facts(&ctx, &cached).is_some_and(|facts| is_at_rest(&ctx, &facts)) {
        return Ok(Action::await_change());
    }
    let (allocations, name) = (ctx.api::<MachineAllocation>(), cached.name_any());
    loop {
        // Read live: an out-of-date copy would claim a second Host, or make an operation again.
        let Some(allocation) = allocations.get_opt(&name).await? else { return Ok(Action::await_change()) };
        let records = match gather::records(&allocation) {
            Ok(records) => records,
            Err(error) => {
                store(&ctx, &allocation, status::unreadable(&allocation, &error, Timestamp::now())).await?;
                return Ok(Action::await_change());
            }
        };
        // Otherwise many would take the last seat together, and all give it up again.
        let class = ctx.cache.classes.get(&allocation.spec.class_ref.name).filter(|_| records.snapshot.is_none());
        let _in_turn = match class.filter(|class| !class.spec.quotas.is_empty()) {
            Some(_) => Some(ctx.admissions.acquire(&tenant::seat(&allocation)).await),
            None => None,
        };
        let Some(mut facts) = gather::facts(&ctx, allocation, records).await? else {
            return Ok(Action::await_change());
        };
        if let Some(operation_uid) = decide::orphaned_token(&facts) {
            token::revoke(&ctx, operation_uid).await?;
        }
        let mut next = decide::decide(&facts);
        if let Next::Plan { request, .. } = &next
            && let Call::Ended(answer) = ctx.plan_calls.state(&name, &format!("{request:?}"))
        {
            facts.plan = Some(answer);
            next = decide::decide(&facts);
            if !matches!(next, Next::Deploy(_)) {
                ctx.plan_calls.forget(&name);
            }
        }
        let post = PostParams::default();
        match next {
            Next::Update(wanted) => drop(api::update(&allocations, &facts.allocation, &wanted).await?),
            Next::UpdateHost { current, wanted } => {
                ctx.metrics.claim_attempts.inc_by(wanted.spec.claim_ref.is_some().into());
                ctx.cache.hosts.recent.wrote(api::update(&ctx.api(), &*current, &wanted).await)?;
            }
            Next::Plan { provider, request } => return Ok(start_plan(&ctx, name, provider, *request)),
            Next::Deploy(version) => configuration::deploy(&ctx, &version).await?,
            Next::CreateMachine(machine) => drop(ctx.api().create(&post, &*machine).await?),
            Next::UpdateMachine { current, wanted } => drop(api::update(&ctx.api(), &*current, &wanted).await?),
            Next::DeleteMachine(machine) => api::delete(&ctx.api(), &*machine).await?,
            Next::CreateOperation(operation) => match ctx.api().create(&post, &*operation).await {
                // It lacks this allocation's label, or it would have been among the facts.
                Err(kube::Error::Api(status)) if status.is_already_exists() => {
                    return rest(&ctx, &facts, Some(decide::name_taken(&operation.name_any()))).await;
                }
                result => drop(ctx.cache.operations.recent.wrote(result.map_err(Into::into))?),
            },
            Next::UpdateOperation { current, wanted } => {
                ctx.cache.operations.recent.wrote(api::update(&ctx.api(), &*current, &wanted).await)?;
            }
            Next::CreateSpare(spare) => drop(allocations.create(&post, &spare).await?),
            Next::Rest(hold) => return rest(&ctx, &facts, hold).await,
        }
    }
}

fn is_at_rest(ctx: &Context, facts: &Facts) -> bool {
    let mut status = status::status(facts, None);
    feedback::note(ctx, &facts.allocation, &mut status);
    decide::decide(facts) == Next::Rest(None) && facts.allocation.status == Some(status)
}

fn start_plan(ctx: &Arc<Context>, name: String, provider: String, request: PlanRequest) -> Action {
    let (task_ctx, question) = (ctx.clone(), format!("{request:?}"));
    if ctx.plan_calls.state(&name, &question) == Call::Idle {
        let ask = async move { plan(&task_ctx, &provider, &request).await };
        ctx.plan_calls.start(name, question, |interrupted| interrupted.run_until_cancelled_owned(ask));
    }
    Action::await_change()
}

async fn plan(ctx: &Context, provider: &str, request: &PlanRequest) -> PlanAnswer {
    ctx.providers.in_time(provider, "plan", ctx.providers.capacity(provider)?.plan(request)).await
}

async fn rest(ctx: &Context, facts: &Facts, hold: Option<Failure>) -> Result<Action> {
    store(ctx, &facts.allocation, status::status(facts, hold.as_ref())).await?;
    // Its finalizer may have been waiting for that status alone.
    let is_unsettled = hold.is_some() || (facts.records.ledger.closed && facts.owes_events);
    Ok(if is_unsettled { Action::requeue(ctx.options.timing.allocation_recheck) } else { Action::await_change() })
}

async fn store(ctx: &Context, allocation: &MachineAllocation, mut status: MachineAllocationStatus) -> Result<()> {
    feedback::note(ctx, allocation, &mut status);
    ctx.store_status(allocation, status, MachineAllocation::conditions).await.map(drop)
}
