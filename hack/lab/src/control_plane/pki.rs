//! The cluster's certificate authority, and what it signs at start-up.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

pub(super) struct Pki {
    ca: CertifiedIssuer<'static, KeyPair>,
}

impl Pki {
    /// Writes the files that the API server and the controller manager read.
    pub(super) fn create(dir: &Path, advertised: Ipv4Addr) -> anyhow::Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name = subject("kubernetes", None);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let ca = CertifiedIssuer::self_signed(params, crate::net::generate_key()?)?;

        let names = ["localhost".into(), Ipv4Addr::LOCALHOST.to_string(), advertised.to_string()];
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name = subject("kube-apiserver", None);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let server_key = crate::net::generate_key()?;
        let service_account_key = crate::net::generate_key()?;

        fs::create_dir_all(dir)?;
        for (name, pem) in [
            ("ca.crt", ca.pem()),
            ("ca.key", ca.key().serialize_pem()),
            ("apiserver.crt", params.signed_by(&server_key, &ca)?.pem()),
            ("apiserver.key", server_key.serialize_pem()),
            ("sa.pub", service_account_key.public_key_pem()),
            ("sa.key", service_account_key.serialize_pem()),
        ] {
            fs::write(dir.join(name), pem)?;
        }
        Ok(Self { ca })
    }

    pub(super) fn ca_base64(&self) -> String {
        BASE64_STANDARD.encode(self.ca.pem())
    }

    pub(super) fn write_admin_kubeconfig(&self, path: &Path, server: &str) -> anyhow::Result<()> {
        let mut params = CertificateParams::default();
        params.distinguished_name = subject("lab-admin", Some("system:masters"));
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        let key = crate::net::generate_key()?;
        let certificate = params.signed_by(&key, &self.ca)?.pem();
        let key = SecretString::from(BASE64_STANDARD.encode(key.serialize_pem()));
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
            "clusters": [{"name": "lab", "cluster": {
                "server": server,
                "certificate-authority-data": self.ca_base64(),
            }}],
            "users": [{"name": "admin", "user": {
                "client-certificate-data": BASE64_STANDARD.encode(certificate),
                "client-key-data": key.expose_secret(),
            }}],
        });
        Ok(fs::write(path, serde_json::to_vec_pretty(&kubeconfig)?)?)
    }
}

/// Kubernetes takes the user from the common name, and the group from the organization.
pub(crate) fn subject(user: &str, group: Option<&str>) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    if let Some(group) = group {
        name.push(DnType::OrganizationName, group);
    }
    name.push(DnType::CommonName, user);
    name
}
