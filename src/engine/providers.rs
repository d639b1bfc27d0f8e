//! The providers, and how a Host is handed to one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt};
use machineops_crds::{Host, RedfishSpec, keys};
use machineops_provider_sdk::{
    Connection, ConnectionKind, Credentials, Description, Provider, ProviderError, RedfishConnection, Target, Trust,
    reason,
};
use tokio::sync::OwnedMutexGuard;

use super::Context;
use super::locks::Locks;

const CALL_DEADLINE: Duration = Duration::from_secs(60);

pub struct Providers {
    all: Vec<(Description, Arc<dyn Provider>)>,
    endpoints: Locks,
}

impl Providers {
    pub fn new(providers: Vec<Arc<dyn Provider>>, only: Option<&str>) -> Result<Self> {
        let mut all: Vec<_> = providers.into_iter().map(|provider| (provider.describe(), provider)).collect();
        let names: Vec<_> = all.iter().map(|(description, _)| description.name.clone()).collect();
        all.retain(|(description, _)| only.is_none_or(|name| name == description.name));
        ensure!(!all.is_empty(), "--provider must be one of: {}", names.join(", "));
        Ok(Self { all, endpoints: Locks::default() })
    }

    pub fn names(&self) -> Vec<&str> {
        self.all.iter().map(|(description, _)| description.name.as_str()).collect()
    }

    /// Those for which the Host's spec has a connection.
    pub fn reaching(&self, host: &Host) -> Vec<&Description> {
        let reaches = |description: &&Description| match description.connection {
            ConnectionKind::Redfish => host.spec.redfish.is_some(),
            _ => false,
        };
        self.all.iter().map(|(description, _)| description).filter(reaches).collect()
    }

    pub async fn close(&self) {
        futures::future::join_all(self.all.iter().map(|(_, provider)| provider.close())).await;
    }
}

/// A provider, and its turn at a Host's endpoint. Others wait until this is dropped.
pub struct Turn {
    pub provider: Arc<dyn Provider>,
    pub target: Target,
    _queue: OwnedMutexGuard<()>,
}

/// Reads the Host's credentials afresh, and waits for its endpoint.
pub async fn turn(ctx: &Context, provider: &str, host: &Host) -> Result<Turn, ProviderError> {
    let found = ctx.providers.all.iter().find(|(description, _)| description.name == provider);
    let (target, provider) = match (found, &host.spec.redfish) {
        (Some((Description { connection: ConnectionKind::Redfish, .. }, provider)), Some(redfish)) => {
            let connection =
                RedfishConnection::new(&redfish.url, redfish.system.clone(), trust(ctx, host, redfish).await?);
            let credentials = credentials(ctx, &redfish.credentials_ref.name).await?;
            (Target::new(host.name_any(), Connection::Redfish(connection), credentials), provider.clone())
        }
        _ => {
            let message = format!("the provider {provider} cannot reach Host {}", host.name_any());
            return Err(ProviderError::give_up(reason::UNSUPPORTED, message));
        }
    };
    Ok(Turn { _queue: ctx.providers.endpoints.acquire(target.endpoint()).await, provider, target })
}

/// A call that is cut off may still have reached the host.
pub async fn with_deadline<T>(call: impl Future<Output = Result<T, ProviderError>>) -> Result<T, ProviderError> {
    let late = |_| ProviderError::verify(reason::UNREACHABLE, "the provider did not answer within a minute");
    tokio::time::timeout(CALL_DEADLINE, call).await.map_err(late)?
}

pub fn cluster_error(error: impl Into<anyhow::Error>) -> ProviderError {
    // The client's own words for a refusal hold the whole reply in debug form.
    let error = error.into();
    let words = |cause: &(dyn std::error::Error + 'static)| match cause.downcast_ref() {
        Some(kube::Error::Api(status)) => (status.message.clone(), true),
        _ => (cause.to_string(), false),
    };
    let causes: Vec<_> = error.chain().map(words).collect();
    let shown = causes.split_inclusive(|(_, is_last)| *is_last).next().unwrap_or_default();
    ProviderError::retry("ClusterError", shown.iter().map(|(text, _)| text.as_str()).collect::<Vec<_>>().join(": "))
}

async fn credentials(ctx: &Context, name: &str) -> Result<Credentials, ProviderError> {
    let namespace = &ctx.options.credential_secret_namespace;
    let source = format!("Secret {namespace}/{name}");
    let secret = Api::<Secret>::namespaced(ctx.home.clone(), namespace).get_opt(name).await.map_err(cluster_error)?;
    let secret = secret.ok_or_else(|| {
        ProviderError::give_up(
            "AuthSecretNotFound",
            format!("{source} does not exist: create it, or correct credentialsRef"),
        )
    })?;
    let text =
        |(key, value): (String, k8s_openapi::ByteString)| (key, String::from_utf8_lossy(&value.0).as_ref().into());
    Ok(Credentials { source, values: secret.data.into_iter().flatten().map(text).collect() })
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
