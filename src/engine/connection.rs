//! From a Host's spec, pins and Secrets to what a provider needs to reach it.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use machineops_crds::{self as api, ExternalHost, Host, Record, RedfishSpec, SecretKeyRef, SshPins, SshSpec, keys};
use machineops_provider_sdk::{
    Connection, ConnectionKind, ExternalConnection, ProviderError, RedfishConnection, SshConnection, SshServer, Target,
    Trust, reason,
};
use sha2::{Digest, Sha256};

use super::Context;
use super::providers::{cluster_error, give_up};
use crate::credential;
use crate::host::logins;

/// As upstream.
const DEFAULT_USER: &str = "azureuser";
const DEFAULT_KEY: &str = "ssh-privatekey";

/// The one that decides whether the Host can be used, and whose operator it is.
pub fn main_kind(host: &Host) -> ConnectionKind {
    if !host.has_bmc() && host.spec.ssh.is_some() { ConnectionKind::Ssh } else { bmc_kind(host) }
}

pub fn bmc_kind(host: &Host) -> ConnectionKind {
    if host.spec.external.is_some() { ConnectionKind::External } else { ConnectionKind::Redfish }
}

/// All of a Host that a reading depends on, as a digest.
pub fn inputs(host: &Host) -> String {
    let pins = [keys::TLS_PIN, keys::SSH_PINS, keys::IDENTITY].map(|key| host.annotations().get(key));
    let (spec, site) = (&host.spec, host.labels().get(keys::SITE));
    let all = (&host.metadata.uid, &spec.redfish, &spec.ssh, &spec.external, spec.management, site, pins);
    hex::encode(&Sha256::digest(format!("{all:?}"))[..16])
}

pub async fn target(ctx: &Context, provider: &str, host: &Host) -> Result<Target, ProviderError> {
    match (ctx.providers.describe(provider).map(|it| it.connection), &host.spec.redfish, &host.spec.ssh) {
        (Some(ConnectionKind::Redfish), Some(redfish), _) => to_bmc(ctx, host, redfish).await,
        (Some(ConnectionKind::Ssh), _, Some(ssh)) => to_system(ctx, host, ssh).await,
        (Some(ConnectionKind::External), ..)
            if let Some(external) = host.spec.external.as_ref().filter(|it| it.provider == provider) =>
        {
            to_pool(ctx, host, external).await
        }
        _ => {
            ctx.providers.get(provider)?;
            let message = format!("the provider {provider} cannot reach Host {}", host.name_any());
            Err(ProviderError::give_up(reason::UNSUPPORTED, message))
        }
    }
}

async fn to_bmc(ctx: &Context, host: &Host, redfish: &RedfishSpec) -> Result<Target, ProviderError> {
    let mut connection = RedfishConnection::new(&redfish.url, redfish.system.clone(), trust(ctx, host, redfish).await?);
    connection.boot_target = redfish.boot_target.clone();
    let credentials = credential::known_secret(ctx, &redfish.credentials_ref.name).await.map_err(cluster_error)?;
    let mut target = Target::new(host.name_any(), Connection::Redfish(connection), credentials);
    target.logins = logins::load(&ctx.cache, host);
    Ok(target)
}

async fn to_pool(ctx: &Context, host: &Host, external: &ExternalHost) -> Result<Target, ProviderError> {
    let mut connection = ExternalConnection::default();
    (connection.id, connection.site) = (external.id.clone(), host.labels().get(keys::SITE).cloned());
    let credential =
        credential::find(ctx, connection.site.as_deref(), &external.provider).await.map_err(cluster_error)?;
    Ok(Target::new(host.name_any(), Connection::External(connection), credential.values))
}

async fn to_system(ctx: &Context, host: &Host, ssh: &SshSpec) -> Result<Target, ProviderError> {
    let pins = SshPins::read(host).map_err(|error| give_up(error.into()))?.unwrap_or_default();
    let key = ssh.server.private_key_ref.as_ref().ok_or_else(|| {
        ProviderError::give_up(reason::INVALID_SPEC, "spec.ssh.privateKeyRef is missing: name the key's Secret")
    })?;
    let server = ssh_server(ctx, &ssh.server, key, pins.host_key(ssh)).await?;
    let bastion = match &ssh.bastion {
        Some(hop) => {
            let host_key = hop.host_key.as_ref().or(pins.bastion.as_ref());
            Some(ssh_server(ctx, hop, hop.private_key_ref.as_ref().unwrap_or(key), host_key).await?)
        }
        None => None,
    };
    let credentials = server.credentials.clone();
    Ok(Target::new(host.name_any(), Connection::Ssh(SshConnection::new(server, bastion).into()), credentials))
}

async fn ssh_server(
    ctx: &Context,
    spec: &api::SshServer,
    key: &SecretKeyRef,
    host_key: Option<&String>,
) -> Result<SshServer, ProviderError> {
    let allowed = &ctx.options.credential_secret_namespace;
    if key.namespace.as_ref().is_some_and(|namespace| namespace != allowed) {
        let message = format!("privateKeyRef names a Secret outside {allowed}: move it there");
        return Err(ProviderError::give_up("AuthSecretForbidden", message));
    }
    let credentials = credential::secret(ctx, &key.name).await.map_err(cluster_error)?;
    let (user, name) = (spec.username.as_deref().unwrap_or(DEFAULT_USER), key.key.as_deref().unwrap_or(DEFAULT_KEY));
    let mut server = SshServer::new(&spec.host, user, credentials, name);
    server.host_key = host_key.cloned();
    Ok(server)
}

/// Whether the Host's spec leaves the choice of certificate to a pin.
pub fn relies_on_pin(redfish: &RedfishSpec) -> bool {
    redfish.tls.as_ref().is_none_or(|tls| *tls == Default::default())
}

async fn trust(ctx: &Context, host: &Host, redfish: &RedfishSpec) -> Result<Trust, ProviderError> {
    let tls = redfish.tls.clone().unwrap_or_default();
    if tls.insecure {
        return Ok(Trust::Insecure);
    }
    if let Some(bundle) = tls.ca_bundle_ref {
        let namespace = &ctx.options.credential_secret_namespace;
        let maps = Api::<ConfigMap>::namespaced(ctx.home.clone(), namespace);
        let pem = maps.get_opt(&bundle.name).await.map_err(cluster_error)?.and_then(|map| map.data?.remove("ca.crt"));
        let message = format!("caBundleRef needs a ConfigMap {namespace}/{} with the key ca.crt", bundle.name);
        return pem.map(Trust::CaBundle).ok_or_else(|| ProviderError::give_up(reason::INVALID_SPEC, message));
    }
    let pin = host.annotations().get(keys::TLS_PIN).filter(|pin| *pin != keys::PIN_SYSTEM_ROOTS);
    Ok(tls.fingerprint.as_ref().or(pin).map_or(Trust::SystemRoots, |pin| Trust::Fingerprint(pin.to_lowercase())))
}
