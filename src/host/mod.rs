//! The Host controller. It only ever reads from a host.

mod decide;
pub mod identity;
mod offer;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use machineops_crds::{Host, Management, keys};
use machineops_provider_sdk::{Depth, Observation, ProviderError, reason};

pub use self::decide::BMC_REACHABLE;
pub use self::offer::{is_being_discovered, is_free};
use crate::engine::calls::Call;
use crate::engine::{Context, api, providers};

pub type Reading = Result<Observation, ProviderError>;

pub async fn reconcile(host: Arc<Host>, ctx: Arc<Context>) -> Result<Action> {
    if !ctx.serves_host(&host) {
        return Ok(Action::await_change());
    }
    // A reading that began before the Host last changed may be older than what an operation wrote there.
    let call = ctx.host_calls.state(&host.name_any(), &host.resource_version().unwrap_or_default());
    let reading = match &call {
        Call::Ended(reading) => Some(reading),
        Call::Idle | Call::Running => None,
    };
    let seen = reading.and_then(|reading| reading.as_ref().ok()).map(|seen| seen.identity.clone());
    let identity = identity::pinned(&host).or(seen).unwrap_or_default();
    let facts = decide::Facts {
        host: &host,
        reading,
        twins: identity::Twins::find(&ctx.cache, &host, &identity),
        operations: ctx.cache.operations.filter(|operation| {
            !operation.is_finished() && operation.labels().get(keys::HOST_UID) == host.metadata.uid.as_ref()
        }),
        may_pin: !ctx.options.require_pins && !ctx.options.paused,
        paused: ctx.options.paused,
        now: Timestamp::now(),
    };
    let wanted = decide::decide(&facts);
    let stored = api::update(&ctx.api(), &*host, &wanted).await?;
    if api::is_deleting(&stored) && stored.finalizers().is_empty() {
        return Ok(Action::await_change());
    }
    let stored = api::update_status(&ctx.api(), &stored, wanted.status.unwrap_or_default()).await?;
    ctx.events.tell_changes(&stored, host.conditions(), stored.conditions()).await;

    if let Some(reading) = reading {
        ctx.host_calls.forget(&host.name_any());
        // A new pin calls for a reading at once, as does any other change to what the last one rested on.
        let read_as = if reading.is_ok() { &stored } else { &*host };
        let waits = Duration::ZERO..=ctx.options.timing.host_poll_interval;
        ctx.host_schedule.record(&host.name_any(), inputs(read_as), reading.is_ok(), waits);
    }
    if call == Call::Running || stored.spec.management == Management::Unmanaged {
        return Ok(Action::await_change());
    }
    let has_inventory = stored.status.as_ref().is_some_and(|status| status.inventory.is_some());
    match ctx.host_schedule.wait(&host.name_any(), &inputs(&stored)) {
        Some(wait) if !wait.is_zero() => return Ok(Action::requeue(wait)),
        Some(_) if has_inventory => start_reading(&ctx, stored, Depth::State),
        _ => start_reading(&ctx, stored, Depth::Full),
    }
    Ok(Action::await_change())
}

/// All that a reading depends on.
fn inputs(host: &Host) -> String {
    let pins = [keys::TLS_PIN, keys::IDENTITY].map(|key| host.annotations().get(key));
    format!("{:?}", (&host.metadata.uid, &host.spec.redfish, host.spec.management, pins))
}

fn start_reading(ctx: &Arc<Context>, host: Host, depth: Depth) {
    let (name, version, task_ctx) = (host.name_any(), host.resource_version().unwrap_or_default(), ctx.clone());
    ctx.host_calls.start(name, version, |interrupted| async move {
        interrupted.run_until_cancelled(read(&task_ctx, &host, depth)).await
    });
}

async fn read(ctx: &Context, host: &Host, depth: Depth) -> Reading {
    let provider = ctx.providers.reaching(host).first().map(|description| description.name.clone());
    let provider = provider
        .ok_or_else(|| ProviderError::give_up(reason::INVALID_SPEC, "no provider can reach it: set spec.redfish"))?;
    let turn = providers::turn(ctx, &provider, host).await?;
    providers::with_deadline(turn.provider.inventory(&turn.target, depth)).await
}
