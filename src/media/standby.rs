//! The calls of an installer that has no BMC behind it, and waits for a job.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{MachineOperation, keys};
use machineops_install_protocol::{Job, NextJob};
use secrecy::ExposeSecret;

use super::installer_calls;
use crate::engine::key::Purpose;
use crate::engine::{Context, api};
use crate::host;

/// The inner error is a refusal. The job is checked once more when it is redeemed.
pub async fn next_job(ctx: &Context, call: &NextJob) -> Result<Result<Option<Job>, String>> {
    let key = ctx.key()?;
    let host = ctx.cache.hosts.get(&call.host).filter(|host| {
        let starter = host.annotations().get(keys::INSTALLER_STARTED_BY);
        starter.is_some_and(|uid| key.accepts(Purpose::Ticket, uid, call.ticket.expose_secret()))
    });
    let Some(host) = host else { return Ok(Err("no Host has this name and ticket".to_owned())) };
    let is_open = |operation: &Arc<MachineOperation>| {
        installer_calls::open_target(operation).is_ok_and(|it| it.installs_without_bmc() && it.install.is_none())
    };
    if let Some(operation) =
        ctx.cache.operations.labelled(keys::HOST_UID, &host.uid().unwrap_or_default()).into_iter().find(is_open)
    {
        return Ok(Ok(ctx.installer()?.job(key, &operation)));
    }
    if let Some(status) = host::system::with_waiting_installer(&host, Timestamp::now()) {
        api::update_status(&ctx.api(), &*host, status).await?;
    }
    Ok(Ok(None))
}
