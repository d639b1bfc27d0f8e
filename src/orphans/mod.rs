//! The sweep for what this installation owns and no object accounts for.

mod find;
mod remove;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use machineops_crds::{Finding, Orphan, OrphanKind};
use machineops_provider_sdk::locks::lock;

use self::find::Found;
use crate::engine::{Context, conditions};

const MOST_LISTED: usize = 1000;

/// When each was first seen, as removable or not. It lives in memory, so a restart begins every grace period anew.
#[derive(Default)]
pub struct Sightings(Mutex<BTreeMap<(OrphanKind, String, bool), Timestamp>>);

impl Sightings {
    pub fn count(&self, kind: OrphanKind) -> usize {
        lock(&self.0).keys().filter(|(own, ..)| *own == kind).count()
    }

    /// One that was not found this time is forgotten.
    fn update(&self, found: &[Found], now: Timestamp) -> Vec<Timestamp> {
        let mut known = lock(&self.0);
        let keys = || found.iter().map(|it| (it.kind, it.name.clone(), it.removal.is_ok()));
        let times: Vec<_> = keys().map(|key| known.get(&key).copied().unwrap_or(now)).collect();
        *known = keys().zip(times.clone()).collect();
        times
    }
}

pub async fn sweep(ctx: Arc<Context>) -> Result<()> {
    loop {
        tokio::time::sleep(ctx.options.timing.orphan_sweep_interval).await;
        ctx.term.within(sweep_once(&ctx)).await;
    }
}

async fn sweep_once(ctx: &Context) {
    let (found, gaps) = find::all(ctx).await;
    gaps.iter().for_each(|gap| tracing::warn!("the sweep for orphans left out {}: {}", gap.topic, gap.message));
    let now = Timestamp::now();
    for (orphan, first_seen) in found.iter().zip(ctx.sightings.update(&found, now)) {
        let is_due = ctx.options.remove_orphans_after.is_some_and(|grace| first_seen + grace <= now);
        let (kind, name, detail) = (orphan.kind, &orphan.name, &orphan.detail);
        match &orphan.removal {
            Ok(removal) if is_due => match remove::remove(ctx, removal).await {
                Ok(()) => tracing::info!(?kind, name, "an orphan is being removed: {detail}"),
                Err(error) => tracing::warn!(?kind, name, "an orphan could not be removed: {error:#}"),
            },
            _ => tracing::warn!(?kind, name, "an orphan: {detail}"),
        }
    }
}

/// A sweep that removes nothing, with what it could not examine.
pub async fn list(ctx: &Context) -> (Vec<Orphan>, Vec<Finding>) {
    let (found, gaps) = find::all(ctx).await;
    let times = ctx.sightings.update(&found, Timestamp::now());
    let describe = |(Found { kind, name, detail, removal }, first_seen): (Found, Timestamp)| {
        let fate = match (removal, ctx.options.remove_orphans_after) {
            (Err(why), _) => format!("kept, since {why}"),
            (Ok(_), None) => "kept, without --remove-orphans-after".to_owned(),
            (Ok(_), Some(grace)) => {
                format!("removed by the first sweep after {}", conditions::seconds(first_seen + grace).0)
            }
        };
        Orphan { kind, name, detail, first_seen: conditions::seconds(first_seen), fate }
    };
    (found.into_iter().zip(times).map(describe).take(MOST_LISTED).collect(), gaps)
}
