//! TLS bootstrapping: a token buys a client certificate.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use kube::api::PostParams;
use kube::config::{AuthInfo, Kubeconfig};
use kube::runtime::wait::await_condition;
use kube::{Api, Client, ResourceExt};
use rcgen::{CertificateParams, KeyPair};
use secrecy::SecretString;
use serde_json::json;

use crate::control_plane::pki::subject;
use crate::net;

/// Both parts are PEM in base64, as a kubeconfig holds them.
#[derive(Clone, Debug)]
pub(in crate::sim) struct ClientCertificate {
    certificate: String,
    key: SecretString,
}

impl ClientCertificate {
    /// Waits for as long as the request is not approved.
    pub(super) async fn request(token_client: &Client, node_name: &str) -> anyhow::Result<Self> {
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::default();
        params.distinguished_name = subject(&format!("system:node:{node_name}"), Some("system:nodes"));
        let request = serde_json::from_value(json!({
            "metadata": {"generateName": "csr-"},
            "spec": {
                "request": BASE64_STANDARD.encode(params.serialize_request(&key)?.pem()?),
                "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
                "usages": ["digital signature", "client auth"],
            },
        }))?;
        let api = Api::<CertificateSigningRequest>::all(token_client.clone());
        let name = api.create(&PostParams::default(), &request).await?.name_any();

        let is_settled = |request: Option<&_>| request.is_none_or(|r| issued(r).is_some());
        let request = await_condition(api, &name, is_settled).await?;
        let certificate = request.as_ref().and_then(issued).context("the request was deleted")?;
        Ok(Self {
            certificate: BASE64_STANDARD.encode(&certificate.0),
            key: BASE64_STANDARD.encode(key.serialize_pem()).into(),
        })
    }

    /// A client of the bootstrap kubeconfig's cluster that shows this certificate and no token.
    pub(super) async fn client(&self, mut kubeconfig: Kubeconfig) -> anyhow::Result<Client> {
        for user in &mut kubeconfig.auth_infos {
            user.auth_info = Some(AuthInfo {
                client_certificate_data: Some(self.certificate.clone()),
                client_key_data: Some(self.key.clone()),
                ..Default::default()
            });
        }
        net::kube_client(kubeconfig).await
    }
}

fn issued(request: &CertificateSigningRequest) -> Option<&ByteString> {
    request.status.as_ref()?.certificate.as_ref()
}
