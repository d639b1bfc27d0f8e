//! The Host controller. It only ever reads from a host.

mod decide;
pub mod identity;
mod inventory;
mod listen;
pub mod logins;
mod offer;
pub mod reach;
pub mod system;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use machineops_crds::{Host, HostStatus, Management, keys};
use machineops_provider_sdk::{ConnectionKind, Depth, Observation, ProviderError, reason};

pub use self::listen::Listeners;
pub use self::offer::{is_being_discovered, is_free, suits};
use self::reach::BMC_REACHABLE;
use crate::engine::calls::Call;
use crate::engine::connection::inputs;
use crate::engine::providers::Turn;
use crate::engine::{Context, api, conditions, connection, providers};

/// So few need not wait their turn after a start.
const READ_AT_ONCE: usize = 8;
/// Parts are swapped, and some BMCs learn of them only once the host has run.
const INVENTORY_REFRESH: Duration = Duration::from_secs(60 * 60);

pub type Reading = Result<Observation, ProviderError>;

/// One for each of the Host's connections.
#[derive(Clone, Debug, PartialEq)]
pub struct Readings {
    pub bmc: Option<Reading>,
    pub system: Option<Reading>,
}

impl Readings {
    fn main(&self) -> Option<&Observation> {
        self.bmc.as_ref().or(self.system.as_ref())?.as_ref().ok()
    }
}

/// At the start. Reading every BMC at once would hold up the operations that were running, and again at each poll.
pub fn spread_first_readings(ctx: &Context) {
    let is_known = |host: &Host| {
        let is_current = |it: &HostStatus| it.observed_generation == host.metadata.generation && it.inventory.is_some();
        host.status.as_ref().is_some_and(is_current) && reach::fault(host, host.conditions()).is_none()
    };
    let known = ctx.cache.hosts.filter(|host| ctx.serves_host(host) && is_known(host));
    for (place, host) in known.iter().enumerate().skip(READ_AT_ONCE) {
        let (name, share) = (host.name_any(), place as f64 / known.len() as f64);
        ctx.host_schedule.assume(&name, inputs(host), ctx.options.timing.host_poll_interval.mul_f64(share));
        ctx.inventory_schedule.assume(&name, inputs(host), INVENTORY_REFRESH.mul_f64(share));
    }
}

pub async fn reconcile(host: Arc<Host>, ctx: Arc<Context>) -> Result<Action> {
    if !ctx.serves_host(&host) {
        ctx.host_listeners.forget(&host.name_any());
        return Ok(Action::await_change());
    }
    // A reading that began before the Host last changed may be older than what an operation wrote there.
    let call = ctx.host_calls.state(&host.name_any(), &host.resource_version().unwrap_or_default());
    let reading = match &call {
        Call::Ended(reading) => Some(reading),
        Call::Idle | Call::Running => None,
    };
    let seen = reading.and_then(Readings::main).map(|seen| seen.identity.clone());
    let identity = identity::pinned(&host).or(seen).unwrap_or_default();
    let mut operations = ctx.cache.operations.labelled(keys::HOST_UID, &host.uid().unwrap_or_default());
    operations.retain(|operation| !operation.is_finished());
    let facts = decide::Facts {
        host: &host,
        reading,
        twins: identity::Twins::find(&ctx.cache, &host, &identity),
        operations,
        may_pin: !ctx.options.require_pins && !ctx.options.paused,
        paused: ctx.options.paused,
        now: Timestamp::now(),
    };
    let wanted = decide::decide(&facts);
    let stored = api::update(&ctx.api(), &*host, &wanted).await?;
    if api::is_deleting(&stored) && stored.finalizers().is_empty() {
        return Ok(Action::await_change());
    }
    let mut status = wanted.status.unwrap_or_default();
    crate::feedback::note(&ctx, &stored, &mut status);
    let stored = ctx.store_status(&stored, status, Host::conditions).await?;

    if let Some(reading) = reading {
        ctx.host_calls.forget(&host.name_any());
        // A new pin calls for a reading at once, as does any other change to what the last one rested on.
        let is_whole = reading.bmc.iter().chain(&reading.system).all(Result::is_ok);
        let read_as = if is_whole { &stored } else { &*host };
        let waits = Duration::ZERO..=ctx.options.timing.host_poll_interval;
        let found = reading.main().and_then(|seen| seen.inventory.as_ref());
        let stands = reading.main().is_some() && found.is_none_or(|found| !found.incomplete);
        ctx.host_schedule.record(&host.name_any(), inputs(read_as), stands, waits);
        if found.is_some() {
            let waits = Duration::ZERO..=INVENTORY_REFRESH;
            ctx.inventory_schedule.record(&host.name_any(), inputs(read_as), stands, waits);
        }
    }
    if !conditions::is_true(stored.conditions(), BMC_REACHABLE) {
        ctx.host_listeners.forget(&host.name_any());
    } else if ctx.host_schedule.has_answer(&host.name_any(), &inputs(&stored)) {
        ctx.host_listeners.keep(&ctx, &stored, inputs(&stored));
    }
    if call == Call::Running || stored.spec.management == Management::Unmanaged {
        return Ok(Action::await_change());
    }
    let has_inventory = stored.status.as_ref().is_some_and(|status| status.inventory.is_some());
    let is_fresh = ctx.inventory_schedule.wait(&host.name_any(), &inputs(&stored)).is_some_and(|wait| !wait.is_zero());
    if ctx.host_listeners.take_cue(&host.name_any()) {
        ctx.host_schedule.expire(&host.name_any());
    }
    match ctx.host_schedule.wait(&host.name_any(), &inputs(&stored)) {
        Some(wait) if !wait.is_zero() => return Ok(Action::requeue(wait)),
        Some(_) if has_inventory && is_fresh => start_reading(&ctx, stored, Depth::State),
        _ => start_reading(&ctx, stored, Depth::Full),
    }
    Ok(Action::await_change())
}

fn start_reading(ctx: &Arc<Context>, host: Host, depth: Depth) {
    let (name, version, task_ctx) = (host.name_any(), host.resource_version().unwrap_or_default(), ctx.clone());
    ctx.host_calls.start(name, version, |interrupted| async move {
        interrupted.run_until_cancelled(read(&task_ctx, &host, depth)).await
    });
}

async fn read(ctx: &Context, host: &Host, depth: Depth) -> Readings {
    let through = async |kind, depth| {
        let is_wanted = kind == connection::main_kind(host) || ctx.providers.at(host, kind).is_some();
        let reading = async {
            let turn = turn(ctx, host, kind).await?;
            ctx.providers.inventory(&turn, depth).await
        };
        if is_wanted { Some(reading.await) } else { None }
    };
    // A system is read in full each time: that is cheap, and an install must not go by an old address.
    let (bmc, system) =
        tokio::join!(through(connection::bmc_kind(host), depth), through(ConnectionKind::Ssh, Depth::Full));
    Readings { bmc, system }
}

async fn turn(ctx: &Context, host: &Host, kind: ConnectionKind) -> Result<Turn, ProviderError> {
    if let Some(external) = host.spec.external.as_ref().filter(|_| kind == ConnectionKind::External) {
        return providers::turn(ctx, &external.provider, host).await;
    }
    let none =
        || ProviderError::give_up(reason::INVALID_SPEC, "no provider can reach it: set spec.redfish, ssh or external");
    providers::turn(ctx, &ctx.providers.at(host, kind).ok_or_else(none)?.name, host).await
}
