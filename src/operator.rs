//! Starts the operator's parts, and stops them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use kube::{Client, Config};
use machineops_provider_sdk::Provider;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::engine::leader::Election;
use crate::engine::{Context, cache, consumers, plugins, probes, target};
use crate::options::Options;
use crate::{
    address, allocation, class, config_map, configuration, credential, feedback, host, machine, media, operation,
    orphans, pool, repair, review,
};

const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// Runs until SIGTERM or SIGINT, or until the Lease is lost or handed on.
pub async fn run(options: Options, providers: Vec<Arc<dyn Provider>>) -> Result<()> {
    let config = Config::infer().await.context("no cluster found: set KUBECONFIG, or run in a pod")?;
    run_in(config, options, providers).await
}

/// As [`run`], in a cluster of the caller's choice.
pub async fn run_in(mut config: Config, options: Options, providers: Vec<Arc<dyn Provider>>) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    crate::tls::install();
    // The engine owns retries. The client's own would sit on an eviction that a budget refuses with 429.
    config.default_retry = false;
    let client = Client::try_from(config)?;
    let (ctx, writers) = Context::new(client, options, providers).await?;

    let mut parts = JoinSet::new();
    probes::serve(&ctx, &mut parts).await?;
    cache::watch(&ctx, writers, &mut parts);
    consumers::watch(&ctx, &mut parts);
    parts.spawn(target::guard(ctx.clone()));
    let election = ctx.options.leader_elect.then(|| Election::new(&ctx.home, &ctx.options)).transpose()?.map(Arc::new);
    let work = async {
        plugins::greet(&ctx, &mut parts).await?;
        ctx.cache.filled().await?;
        media::serve(&ctx, &mut parts)?;
        ctx.set_ready();
        if let Some(election) = election.clone() {
            tracing::info!("waiting for the Lease");
            election.win(&ctx.term).await?;
            let ctx = ctx.clone();
            parts.spawn(async move { election.hold(&ctx.term).await });
        }
        start_controllers(&ctx, &mut parts);
        parts.join_next().await.transpose()?.transpose()?;
        if ctx.term.has_successor() { Ok(()) } else { Err(anyhow!("a part of the operator stopped")) }
    };
    let result = tokio::select! {
        result = work => result,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };

    parts.shutdown().await;
    let calls_ended = tokio::time::timeout(SHUTDOWN_GRACE, ctx.close()).await.is_ok();
    // Otherwise the Lease is left to run out, which makes the next leader wait for what may be on its way.
    if let Some(election) = election.filter(|_| calls_ended && !ctx.term.is_over() && ctx.term.quiet_time().is_zero()) {
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, election.hand_over()).await;
    }
    result
}

fn start_controllers(ctx: &Arc<Context>, parts: &mut JoinSet<Result<()>>) {
    host::spread_first_readings(ctx);
    parts.spawn(ctx.control(&ctx.cache.hosts, host::reconcile));
    parts.spawn(ctx.control(&ctx.cache.classes, class::reconcile));
    parts.spawn(ctx.control(&ctx.cache.machines, machine::reconcile));
    parts.spawn(ctx.control(&ctx.cache.credentials, credential::reconcile));
    parts.spawn(ctx.control(&ctx.cache.versions, configuration::reconcile_version));
    parts.spawn(ctx.control(&ctx.cache.reviews, review::reconcile));
    if !ctx.options.paused {
        parts.spawn(ctx.control(&ctx.cache.configurations, configuration::reconcile));
        parts.spawn(ctx.control(&ctx.cache.config_maps, config_map::reconcile));
        parts.spawn(ctx.control(&ctx.cache.allocations, allocation::reconcile));
        parts.spawn(ctx.control(&ctx.cache.operations, operation::reconcile));
        parts.spawn(ctx.control(&ctx.cache.pools, pool::reconcile));
        parts.spawn(ctx.control(&ctx.cache.address_pools, address::reconcile));
        parts.spawn(ctx.control(&ctx.cache.repairs, repair::reconcile));
        parts.spawn(ctx.control(&ctx.cache.host_feedback, feedback::deliver));
        parts.spawn(ctx.control(&ctx.cache.allocation_feedback, feedback::deliver));
        parts.spawn(ctx.control(&ctx.cache.operation_feedback, feedback::deliver));
        parts.spawn(orphans::sweep(ctx.clone()));
    }
    ctx.metrics.start_leading();
    tracing::info!(paused = ctx.options.paused, "controllers started");
}
