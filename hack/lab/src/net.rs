//! The lab's network, which is loopback and nothing else.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, bail, ensure};
use url::{Host, Url};

/// Below Linux's ephemeral range, so that the kernel never gives one to another socket.
const PORTS: Range<u16> = 20_000..32_000;

/// A TCP port for a child process. It stays ours while that child starts or restarts.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) number: u16,
    /// The UDP port of the same number tells other labs that this one is taken.
    _claim: UdpSocket,
}

impl Port {
    pub(crate) fn reserve() -> anyhow::Result<Self> {
        let start = getrandom::u32()? as usize % PORTS.len();
        for number in PORTS.cycle().skip(start).take(PORTS.len()) {
            let address = (Ipv4Addr::LOCALHOST, number);
            if let Ok(claim) = UdpSocket::bind(address)
                && TcpListener::bind(address).is_ok()
            {
                return Ok(Self { number, _claim: claim });
            }
        }
        bail!("no port in {PORTS:?} is free on 127.0.0.1: check that loopback is up")
    }

    pub(crate) fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}

/// Keeps a simulated server from calling an example address that a test gave to the operator.
pub(crate) fn require_loopback(url: &str) -> anyhow::Result<()> {
    let parsed = Url::parse(url).with_context(|| format!("{url:?} is not a URL"))?;
    let host = parsed.host().with_context(|| format!("{url:?} names no host"))?;
    let is_loopback = match host {
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
        Host::Domain(name) => name == "localhost",
    };
    ensure!(is_loopback, "no route to {host}: a simulated server reaches only loopback");
    Ok(())
}

pub(crate) fn http_client() -> anyhow::Result<reqwest::Client> {
    install_tls_provider();
    let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([]);
    builder.build().context("cannot build an HTTP client")
}

pub(crate) async fn kube_client(kubeconfig: kube::config::Kubeconfig) -> anyhow::Result<kube::Client> {
    install_tls_provider();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    require_loopback(&config.cluster_url.to_string())?;
    config.proxy_url = None;
    Ok(config.try_into()?)
}

#[allow(deprecated, reason = "ring is the one TLS provider of this workspace")]
pub(crate) fn install_tls_provider() {
    // An error means that one is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// ring makes no RSA keys, which many BMCs and clusters have. Of those that it makes, these are as quick to verify.
pub(crate) fn generate_key() -> Result<rcgen::KeyPair, rcgen::Error> {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_urls_have_a_route() {
        for url in ["http://127.0.0.1:80/a", "https://[::1]", "https://localhost:6443"] {
            assert!(require_loopback(url).is_ok(), "{url}");
        }
        for url in ["https://192.0.2.7", "http://images.example.com/a", "127.0.0.1:80"] {
            assert!(require_loopback(url).is_err(), "{url}");
        }
    }
}
