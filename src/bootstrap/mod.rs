//! All that a new host needs to join the cluster.

pub(crate) mod access;
mod cloud_config;
pub(crate) mod cluster_info;
mod downloads;
mod quote;
pub(crate) mod recipe;
mod registration;
pub(crate) mod settings;
mod site;
pub(crate) mod token;
mod user_data;

use anyhow::{Context as _, Result};
use kube::ResourceExt;
use machineops_crds::MachineOperation;
use secrecy::ExposeSecret;

pub use self::cluster_info::ClusterInfo;
pub use self::registration::Registration;
pub use self::user_data::{Contents, Seed, render};
use crate::engine::Context;

/// The seed for an operation's Node. Its token is worth nothing until [`token::mint`].
pub(crate) async fn seed_for(ctx: &Context, operation: &MachineOperation) -> Result<Seed> {
    let input = operation.target().and_then(|target| target.input.node.as_ref().zip(target.input.bootstrap.as_ref()));
    let (node, bootstrap) = input.context("this operation makes no Node")?;
    let operation_uid = &operation.uid().unwrap_or_default();
    let (mut cluster, mut contents) =
        tokio::try_join!(cluster_info::read(&ctx.target, &ctx.options), recipe::contents(ctx, &bootstrap.recipe))?;
    if bootstrap.site.proxy.is_some() {
        cluster.networks = cluster_info::networks(&ctx.target).await?;
    }
    if let Some(name) = operation.target().filter(|target| target.overwrites_disk()).and_then(|it| it.host_ref.as_ref())
        && let Some(host) = ctx.cache.hosts.get(name)
        && let Some(access) = access::for_new_system(ctx, operation, &host).await?
    {
        contents.cloud_configs.push(("for SSH".to_owned(), access.cloud_config.expose_secret().to_owned()));
    }
    let token = &token::JoinToken::derive(ctx.key()?, operation_uid).bearer();
    render(&Registration { cluster: &cluster, node, bootstrap, operation_uid, token }, &contents)
}
