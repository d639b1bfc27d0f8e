//! Starts the operator's parts, and stops them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use kube::{Client, Config};
use kube_lease_manager::LeaseManagerBuilder;
use machineops_provider_sdk::Provider;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::engine::{Context, cache, probes};
use crate::options::Options;
use crate::{allocation, class, host, machine, media, operation};

const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// Runs until SIGTERM or SIGINT, or until the Lease is lost.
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
    let (ctx, writers) = Context::new(client.clone(), client, options, providers).await?;

    let mut parts = JoinSet::new();
    probes::serve(&ctx, &mut parts).await?;
    cache::watch(&ctx, writers, &mut parts);
    let mut lease = None;
    let work = async {
        ctx.cache.filled().await?;
        media::serve(&ctx, &mut parts)?;
        ctx.set_ready();
        if ctx.options.leader_elect {
            let (mut leading, renewal) = lease_for(&ctx).await?.watch().await;
            lease = Some((leading.clone(), renewal));
            tracing::info!("waiting for the Lease");
            leading.wait_for(|leading| *leading).await?;
            parts.spawn(async move {
                leading.wait_for(|leading| !leading).await?;
                bail!("another replica took the Lease")
            });
        }
        start_controllers(&ctx, &mut parts);
        parts.join_next().await.transpose()?.transpose()?;
        Err(anyhow!("a part of the operator stopped"))
    };
    let result = tokio::select! {
        result = work => result,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };

    parts.shutdown().await;
    // Calls under way end before the Lease is given up, so that the next leader never overlaps with them.
    let _ = tokio::time::timeout(SHUTDOWN_GRACE, ctx.close()).await;
    if let Some((held, renewal)) = lease {
        drop(held);
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, renewal).await;
    }
    result
}

fn start_controllers(ctx: &Arc<Context>, parts: &mut JoinSet<Result<()>>) {
    parts.spawn(ctx.control(&ctx.cache.hosts, host::reconcile));
    parts.spawn(ctx.control(&ctx.cache.classes, class::reconcile));
    parts.spawn(ctx.control(&ctx.cache.machines, machine::reconcile));
    if !ctx.options.paused {
        parts.spawn(ctx.control(&ctx.cache.allocations, allocation::reconcile));
        parts.spawn(ctx.control(&ctx.cache.operations, operation::reconcile));
    }
    tracing::info!(paused = ctx.options.paused, "controllers started");
}

async fn lease_for(ctx: &Context) -> Result<kube_lease_manager::LeaseManager> {
    let Options { site, provider, leader_elect_namespace: namespace, .. } = &ctx.options;
    let name = [Some("machineops"), site.as_deref(), provider.as_deref()].into_iter().flatten().collect::<Vec<_>>();
    LeaseManagerBuilder::new(ctx.home.clone(), name.join("-").to_lowercase())
        .with_namespace(namespace)
        .with_duration(15)
        .with_grace(5)
        .build()
        .await
        .with_context(|| format!("cannot use a Lease in the namespace {namespace} (--leader-elect-namespace)"))
}
