//! All that a new host needs to join the cluster.

mod cluster_info;
pub(crate) mod settings;
pub(crate) mod token;
mod user_data;

use anyhow::{Context as _, Result};
use kube::ResourceExt;
use machineops_crds::MachineOperation;

pub use self::cluster_info::ClusterInfo;
pub use self::user_data::{Seed, render};
use crate::engine::Context;

/// The seed for an operation's Node. Its token is worth nothing until [`token::mint`].
pub(crate) async fn seed_for(ctx: &Context, operation: &MachineOperation) -> Result<Seed> {
    let node = operation.target().and_then(|target| target.input.node.as_ref());
    let node = node.context("this operation makes no Node")?;
    let uid = operation.uid().unwrap_or_default();
    let cluster = cluster_info::read(&ctx.target, &ctx.options).await?;
    render(&cluster, node, &uid, &token::JoinToken::derive(ctx.key()?, &uid).bearer())
}
