//! `pause` and `resume`.

use anyhow::{Result, bail, ensure};
use clap::Args;
use kube::Client;
use machineops_crds::{MachineOperation, MachinePool, keys};
use serde_json::{Value, json};

use crate::cli::flags::DryRun;
use crate::cli::lookup::{named, without_group};
use crate::cli::terminal::say;
use crate::cli::{output, write};
use crate::engine::Kind;
use crate::engine::api::label;

#[derive(Args)]
pub struct Steering {
    /// A rollout's MachineOperation, or a MachinePool
    #[arg(value_name = "NAME")]
    rollout: String,
    #[command(flatten)]
    dry_run: DryRun,
}

/// A rollout with its pool, if it has one. Or a pool with its latest rollout, if it has one.
pub async fn look_up(client: &Client, typed: &str) -> Result<(Option<MachineOperation>, Option<MachinePool>)> {
    let typed = typed.trim().to_lowercase();
    let (kind, name) = typed.split_once('/').unwrap_or(("", &typed));
    let as_kind = |kinds: &[&str]| if kind.is_empty() || kinds.contains(&without_group(kind)) { name } else { "" };
    let operation = named::<MachineOperation>(client, as_kind(&["operation", "machineoperation", "mop"])).await?;
    match (
        operation.filter(MachineOperation::is_rollout),
        named::<MachinePool>(client, as_kind(&["pool", "machinepool", "mpool"])).await?,
    ) {
        (Some(_), Some(_)) => bail!("several things are named {name}: write operation/{name} or pool/{name}"),
        (None, None) => {
            bail!("no rollout or pool is named {typed:?}: see `kubectl get machineoperations,machinepools`")
        }
        (Some(rollout), None) => {
            let pool = named(client, label(&rollout, keys::POOL).unwrap_or_default()).await?;
            Ok((Some(rollout), pool))
        }
        (None, Some(pool)) => {
            let latest = pool.status.as_ref().and_then(|status| status.rollout.as_deref());
            Ok((named(client, latest.unwrap_or_default()).await?, Some(pool)))
        }
    }
}

pub async fn patch_spec<K: Kind>(client: &Client, object: &K, spec: Value) -> Result<K> {
    write::patch(client, object, json!({"spec": spec})).await
}

pub async fn steer(client: &Client, Steering { rollout: name, dry_run }: Steering, pause: bool) -> Result<()> {
    let (rollout, pool) = look_up(client, &name).await?;
    let running = rollout.filter(|it| !it.is_finished());
    ensure!(running.is_some() || pool.is_some(), "{name} has ended");
    // The pool goes first, or it would put its rollout back.
    if let Some(pool) = pool.as_ref().filter(|_| !dry_run.is_set()) {
        patch_spec(client, pool, json!({"paused": pause})).await?;
    }
    if let Some(rollout) = running.as_ref().filter(|_| !dry_run.is_set()) {
        patch_spec(client, rollout, json!({"suspend": pause})).await?;
    }
    let state = if pause { "is paused. What has started runs to its end" } else { "goes on" };
    say(format!("{name} {state}{}.", dry_run.suffix()));
    match (pool, running) {
        (Some(pool), _) => output::latest(client, &pool).await,
        (None, Some(rollout)) => output::latest(client, &rollout).await,
        (None, None) => Ok(()),
    }
}
