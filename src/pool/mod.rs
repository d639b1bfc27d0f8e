//! The MachinePool controller. It makes and releases allocations, and starts rollouts. It changes no host itself.

mod decide;
mod gather;
mod members;
mod status;
mod update;

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::PostParams;
use kube::runtime::controller::Action;
use machineops_crds::{
    Failure, MachineClass, MachinePool, MachinePoolStatus, PoolUpdate, ReleaseRequest, UpdateStrategyType,
};

use self::decide::{Member, Moves};
use self::gather::{Roster, Source};
use self::update::Update;
use crate::class;
use crate::disruption::{self, Standing, budget, window};
use crate::engine::{Context, api};

pub async fn reconcile(cached: Arc<MachinePool>, ctx: Arc<Context>) -> Result<Action> {
    let (class_name, again) = (&cached.spec.class_ref.name, Action::requeue(ctx.options.timing.allocation_recheck));
    let class = ctx.cache.classes.get(class_name);
    if api::is_deleting(&*cached) || class.as_ref().is_some_and(|it| !ctx.serves(it.site(), &it.spec.provider)) {
        return Ok(Action::await_change());
    }
    let class = match check(&cached, class) {
        Ok(class) => class,
        Err(fault) => {
            return store(&ctx, &cached, status::unusable(&cached, &fault, Timestamp::now())).await.map(|()| again);
        }
    };
    let seen = Outlook::of(&ctx, &cached, &class, Source::Cache).await?;
    members::tidy(&ctx, &seen.roster).await?;
    if seen.moves != Moves::default() || matches!(seen.update, Update::Start | Update::Steer(_)) {
        // An out-of-date count would make too many, or erase one too many.
        let pool = ctx.api::<MachinePool>().get_opt(&cached.name_any()).await?;
        if let Some(pool) = pool.filter(|pool| pool.metadata.uid == cached.metadata.uid) {
            act(&ctx, &pool, &class, Outlook::of(&ctx, &pool, &class, Source::Live).await?).await?;
        }
    }
    store(&ctx, &cached, status::status(&cached, seen.strategy, &seen.roster, &seen.update, Timestamp::now())).await?;
    Ok(again)
}

fn check(pool: &MachinePool, class: Option<Arc<MachineClass>>) -> Result<Arc<MachineClass>, Failure> {
    let not_ready =
        |why: &str| Failure::new("ClassNotReady", format!("MachineClass {} {why}", pool.spec.class_ref.name));
    let class = class.ok_or_else(|| not_ready("does not exist"))?;
    if let Some(window) = &pool.spec.update_strategy.rollout.maintenance_window {
        window::next_opening(window, Timestamp::now()).map_err(|why| Failure::new("InvalidSpec", why))?;
    }
    match class.spec.tenant.as_ref().filter(|own| pool.spec.tenant.as_ref() != Some(own)) {
        Some(own) => Err(not_ready(&format!("belongs to the tenant {own}: name that in spec.tenant"))),
        None => Ok(class),
    }
}

struct Outlook {
    roster: Roster,
    strategy: PoolUpdate,
    moves: Moves,
    update: Update,
}

impl Outlook {
    async fn of(ctx: &Context, pool: &MachinePool, class: &MachineClass, source: Source) -> Result<Self> {
        let roster = gather::roster(ctx, pool, class, source).await?;
        let configuration = ctx.cache.configurations.get(&class.spec.configuration_ref.name);
        let rolls = configuration.is_some_and(|it| it.spec.update_strategy.type_ == UpdateStrategyType::RollingUpdate);
        let strategy =
            pool.spec.update_strategy.type_.unwrap_or(if rolls { PoolUpdate::InPlace } else { PoolUpdate::OnDelete });
        let window = pool.spec.update_strategy.rollout.maintenance_window.as_ref();
        let (mut serving, busy) =
            (Standing::in_class(ctx, &class.name_any()), disruption::busy(ctx, &class.name_any()));
        serving.retain(|it| it.has_served() && !it.is_spare());
        let is_unavailable =
            |it: &&Standing| !it.is_retired() && (!it.is_up() || busy.contains(&it.machine.name_any()));
        let moves = decide::decide(&decide::Facts {
            spec: &pool.spec,
            strategy,
            members: &roster.members,
            budget: budget::limit(Some(class), serving.len(), 0),
            unavailable: serving.iter().filter(is_unavailable).count(),
            may_update: !pool.spec.paused
                && window.is_none_or(|it| window::next_opening(it, Timestamp::now()) == Ok(None)),
        });
        let update = update::decide(pool, strategy, &roster, gather::revision(class));
        Ok(Self { roster, strategy, moves, update })
    }
}

async fn act(ctx: &Context, pool: &MachinePool, class: &MachineClass, outlook: Outlook) -> Result<()> {
    let Outlook { roster, moves, update, .. } = outlook;
    if let (Update::Steer(wanted), Some((_, current))) = (&update, &roster.rollout) {
        api::update(&ctx.api(), &**current, wanted).await?;
    }
    // What is out of date was judged by the class's status, which may not show an edit yet.
    let resolved = api::split(class::resolve(ctx, class, &class.spec.configuration_ref).await)?.ok();
    if resolved
        .as_ref()
        .is_some_and(|resolved| Some(class::installed_part(&resolved.revision)) != gather::revision(class))
    {
        return Ok(());
    }
    for allocation in moves.promote.iter().filter_map(|name| roster.allocations.get(name)) {
        members::promote(ctx, allocation).await?;
    }
    for allocation in moves.release.iter().filter_map(|name| roster.allocations.get(name)) {
        let request = ReleaseRequest { drain: pool.spec.drain.clone(), ..ReleaseRequest::default() };
        disruption::release(ctx, allocation, request).await?;
    }
    let stays = |it: &&Member| it.is_live() && !moves.release.contains(&it.name);
    let crowds = decide::crowds(roster.members.iter().filter(stays));
    members::add(ctx, pool, class, resolved.as_ref(), &roster, &moves, crowds).await?;
    if let Some(resolved) = resolved.filter(|_| update == Update::Start && moves.release.is_empty()) {
        ctx.api().create(&PostParams::default(), &update::rollout(pool, &roster, &resolved)).await?;
    }
    Ok(())
}

async fn store(ctx: &Context, pool: &MachinePool, status: MachinePoolStatus) -> Result<()> {
    ctx.store_status(pool, status, MachinePool::conditions).await.map(drop)
}
