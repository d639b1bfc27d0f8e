//! One try at a probe, on the address that the Machine's Node reports.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use machineops_crds::{HttpProbe, Probe};
use machineops_provider_sdk::{ConnectionKind, ProviderError, web};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::TcpStream;

use super::Caller;
use crate::disruption::Standing;
use crate::machine::node;

const ONE_TRY: Duration = Duration::from_secs(10);
const GREETING_BYTES: u64 = 4096;

impl Caller<'_> {
    pub(super) async fn probe(&self) -> Result<(), ProviderError> {
        let probe = self.target.current_probe().cloned().unwrap_or_default();
        let host = self.target.host_ref.as_ref().and_then(|name| self.ctx.cache.hosts.get(name));
        let login = host.and_then(|host| self.ctx.providers.at(&host, ConnectionKind::Ssh));
        let failed = |why: String| ProviderError::retry("ProbeFailed", why);
        if let Some(provider) = login.filter(|_| probe.ssh.is_some()) {
            return self.checked_turn(&provider.name).await.map(drop).map_err(|error| failed(error.message));
        }
        let tried = tokio::time::timeout(ONE_TRY, async { try_once(&probe, self.node_address()?).await }).await;
        tried.context("the probe got no answer").flatten().map_err(|error| failed(format!("{error:#}")))
    }

    fn node_address(&self) -> Result<IpAddr> {
        let machine = self.target.machine_ref.as_ref().and_then(|name| self.ctx.cache.machines.get(name));
        let found = machine.and_then(|machine| Standing::of(self.ctx, machine).node);
        let address = found.as_deref().and_then(node::internal_ip).context("the Node has no InternalIP to probe")?;
        ensure!(may_probe(address), "the Node's address {address} is link-local or not one host's, and is not probed");
        Ok(address)
    }
}

/// A kubelet chooses its own address, and must not be able to point the operator at a cloud's metadata service.
fn may_probe(address: IpAddr) -> bool {
    let is_local = match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_unicast_link_local() || address.segments()[..2] == [0xfd00, 0xec2],
    };
    !is_local && !address.is_unspecified() && !address.is_multicast()
}

async fn try_once(probe: &Probe, address: IpAddr) -> Result<()> {
    let at = |port: i32| Ok::<_, anyhow::Error>(SocketAddr::new(address, port.try_into()?));
    if let Some(http) = &probe.http {
        return get(http, at(http.port)?).await;
    }
    let at = at(probe.tcp.as_ref().map(|it| it.port).or(probe.ssh.as_ref().and_then(|it| it.port)).unwrap_or(22))?;
    let stream = TcpStream::connect(at).await.with_context(|| format!("cannot connect to {at}"))?;
    if probe.ssh.is_some() {
        // A server may send other lines before its version.
        let mut lines = BufReader::new(stream.take(GREETING_BYTES)).split(b'\n');
        let ended = || format!("{at} does not greet as an SSH server");
        while !lines.next_segment().await?.with_context(ended)?.starts_with(b"SSH-") {}
    }
    Ok(())
}

async fn get(probe: &HttpProbe, at: SocketAddr) -> Result<()> {
    let scheme = if probe.tls == Some(true) { "https" } else { "http" };
    let url = format!("{scheme}://{at}{}", probe.path.as_deref().unwrap_or("/"));
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let reply = client.tls_danger_accept_invalid_certs(true).build()?.get(&url).send().await;
    let status = reply.map_err(|error| anyhow::anyhow!("no answer from {url}: {}", web::root_cause(&error)))?.status();
    ensure!(status.is_success() || status.is_redirection(), "{url} answered {status}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_local_address_is_never_probed() {
        for (address, want) in
            [("192.0.2.7", true), ("169.254.1.1", false), ("::ffff:169.254.1.1", false), ("fe80::1", false)]
        {
            assert_eq!(may_probe(address.parse().unwrap()), want, "{address}");
        }
    }
}
