//! Finds the plugins. One that is not there keeps nothing else from starting.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use machineops_provider_sdk::plugin::{Endpoint, Plugin};
use machineops_provider_sdk::{ConnectionKind, Description, Provider, register};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Context;

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// So that a restart of the operator does not show the classes of a healthy plugin as not ready.
const HEAD_START: Duration = Duration::from_secs(2);

/// Returns once each has been asked, or has had its head start.
pub async fn greet(ctx: &Arc<Context>, parts: &mut JoinSet<Result<()>>) -> Result<()> {
    let mut first_tries = Vec::new();
    for (name, address) in ctx.options.plugin.iter().filter(|(name, _)| ctx.providers.has(name)) {
        let endpoint = Endpoint::new(address, ctx.options.plugin_tls.as_deref());
        let endpoint = endpoint.map_err(|error| anyhow::anyhow!("--plugin {name}: {error} (see --help)"))?;
        let (tried, first_try) = oneshot::channel();
        first_tries.push(first_try);
        parts.spawn(keep_greeting(ctx.clone(), name.clone(), endpoint, tried));
    }
    let _ = timeout(HEAD_START, futures::future::join_all(first_tries)).await;
    Ok(())
}

async fn keep_greeting(ctx: Arc<Context>, name: String, endpoint: Endpoint, tried: oneshot::Sender<()>) -> Result<()> {
    let (mut wait, mut tried) = (FIRST_WAIT, Some(tried));
    while let Some(before) = ctx.providers.absence(&name) {
        ctx.providers.note_greeting(&name, describe(&name, &endpoint, ctx.options.timing.provider_timeout).await);
        tried.take();
        match ctx.providers.absence(&name) {
            Some(why) if why == before => sleep(wait).await,
            Some(why) => {
                tracing::warn!(plugin = name, "{why}");
                wake_its_users(&ctx, &name);
                sleep(wait).await;
            }
            None => wake_its_users(&ctx, &name),
        }
        wait = (wait * 2).min(LONGEST_WAIT);
    }
    // A part that ends stops the operator.
    std::future::pending().await
}

async fn describe(
    name: &str,
    endpoint: &Endpoint,
    deadline: Duration,
) -> Result<(Description, Arc<dyn Provider>), String> {
    let plugin = Plugin::connect(endpoint.clone(), deadline).await.map_err(|error| error.message)?;
    match register(&plugin)? {
        Description { connection: kind @ (ConnectionKind::Redfish | ConnectionKind::Ssh), .. } => {
            Err(format!("the plugin at {endpoint} would be sent every Host's {kind:?} login: make it an EXTERNAL one"))
        }
        description if description.name == name => Ok((description, Arc::new(plugin))),
        other => Err(format!("the plugin at {endpoint} is {}, and not {name}: correct --plugin", other.name)),
    }
}

fn wake_its_users(ctx: &Context, name: &str) {
    ctx.cache.classes.wake_each(|class| class.spec.provider == name);
    ctx.cache.operations.wake_each(|operation| !operation.is_finished());
    super::cache::read_pools_again(ctx, |provider| provider == name);
}
