//! A Site's proxy, CA bundle and NTP servers, as the installed system takes them.

use anyhow::{Context as _, Result, ensure};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use url::Url;

use super::Registration;

/// The host itself, and a cloud's metadata service. Single addresses too, for the programs that know no networks.
const LOCAL: [&str; 6] = ["localhost", "127.0.0.1", "127.0.0.0/8", "::1", "169.254.169.254", "169.254.0.0/16"];

/// What `templates/` sees as `site`.
pub fn context(registration: &Registration) -> Result<Value> {
    let site = &registration.bootstrap.site;
    let ca_bundle = site.ca_bundle.as_deref().map(str::trim).filter(|pem| !pem.is_empty());
    ca_bundle.map(check_certificates).transpose().context("cannot use the Site's caBundle")?;
    let variables = site.proxy.iter().flat_map(|proxy| {
        [("http_proxy", proxy.clone()), ("https_proxy", proxy.clone()), ("no_proxy", no_proxy(registration))]
    });
    Ok(json!({
        "variables": variables.collect::<Vec<_>>(),
        // Debian joins the files of its trust store end to end.
        "ca_bundle": ca_bundle.map(|pem| format!("{pem}\n")).unwrap_or_default(),
        "ntp_servers": site.ntp_servers,
    }))
}

fn check_certificates(pem: &str) -> Result<()> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        let added = certificate.ok().and_then(|certificate| roots.add(certificate).ok());
        added.with_context(|| format!("certificate {} is damaged", roots.len() + 1))?;
    }
    ensure!(!roots.is_empty(), "it must hold PEM text, from -----BEGIN CERTIFICATE----- on");
    Ok(())
}

/// CNI plugins inherit containerd's environment, and some call the API server at its Service's address.
fn no_proxy(registration: &Registration) -> String {
    let Registration { cluster, node, bootstrap, .. } = registration;
    let server = Url::parse(&registration.server()).ok();
    let server = server.as_ref().and_then(Url::host_str).map(|host| host.trim_matches(['[', ']']));
    let domain = cluster.kubelet_config.get("clusterDomain").and_then(Value::as_str).filter(|it| !it.is_empty());
    let domain = format!(".{}", domain.unwrap_or("cluster.local"));
    let listed = cluster.networks.iter().chain(&bootstrap.site.no_proxy).map(String::as_str);
    let entries: Vec<_> = LOCAL.into_iter().chain(server).chain([&node.name, ".svc", &domain]).chain(listed).collect();
    entries.join(",")
}
