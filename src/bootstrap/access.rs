//! What lets the providers back into a Host after an install. Its host key is derived, so it is known beforehand.

use anyhow::Result;
use kube::ResourceExt;
use machineops_crds::{Failure, Host, MachineOperation, Record, SshPins};
use machineops_provider_sdk::{Access, Advice, ConnectionKind, ProviderError};

use crate::engine::key::Purpose;
use crate::engine::{Context, connection};

pub async fn for_new_system(ctx: &Context, operation: &MachineOperation, host: &Host) -> Result<Option<Access>> {
    let Some(provider) = ctx.providers.at(host, ConnectionKind::Ssh) else { return Ok(None) };
    let seed = ctx.key()?.derive(Purpose::HostKey, &operation.uid().unwrap_or_default());
    let ask = async {
        let target = connection::target(ctx, &provider.name, host).await?;
        ctx.providers.get(&provider.name)?.access(&target, &seed).await
    };
    ask.await.map_err(|error: ProviderError| match error.advice {
        Advice::GiveUp => Failure::new(error.reason, error.message).into(),
        _ => error.into(),
    })
}

/// The old system ends with an install's first write, and so does the trust in its key.
pub async fn pin_new_key(ctx: &Context, operation: &MachineOperation, host: &mut Host) -> Result<()> {
    if operation.spec.operation_kind.installs()
        && let Some(access) = for_new_system(ctx, operation, host).await?
    {
        let mut pins = SshPins::read(host)?.unwrap_or_default();
        pins.replaces = host.spec.ssh.as_ref().and_then(|ssh| ssh.server.host_key.clone());
        pins.host = Some(access.host_key);
        pins.write(host);
    }
    Ok(())
}
