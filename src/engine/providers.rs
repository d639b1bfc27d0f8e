//! The providers, and how a Host is handed to one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use machineops_crds::{Failure, Host, RedfishSpec, keys};
use machineops_provider_sdk::{
    Capacity, Connection, ConnectionKind, Description, Provider, ProviderError, RedfishConnection, Target, Trust,
    reason,
};
use tokio::sync::OwnedMutexGuard;

use super::Context;
use super::locks::Locks;
use crate::credential;
use crate::host::logins;

pub const PROVIDER_NOT_FOUND: &str = "ProviderNotFound";
const CALL_DEADLINE: Duration = Duration::from_secs(60);

pub struct Providers {
    all: Vec<(Description, Arc<dyn Provider>)>,
    endpoints: Locks,
}

impl Providers {
    pub fn new(providers: Vec<Arc<dyn Provider>>, only: Option<&str>) -> Result<Self> {
        let (mut all, mut names) = (Vec::new(), Vec::new());
        for provider in providers {
            let description = machineops_provider_sdk::register(&*provider).map_err(anyhow::Error::msg)?;
            ensure!(!names.contains(&description.name), "two providers are named {}", description.name);
            names.push(description.name.clone());
            if only.is_none_or(|name| name == description.name) {
                all.push((description, provider));
            }
        }
        ensure!(!all.is_empty(), "--provider must be one of: {}", names.join(", "));
        Ok(Self { all, endpoints: Locks::default() })
    }

    pub fn describe(&self, name: &str) -> Option<&Description> {
        self.all.iter().map(|(description, _)| description).find(|description| description.name == name)
    }

    pub fn get(&self, name: &str) -> Result<&Arc<dyn Provider>, ProviderError> {
        let found = self.all.iter().find(|(description, _)| description.name == name);
        let missing = || ProviderError::give_up(PROVIDER_NOT_FOUND, format!("the operator has no provider {name}"));
        found.map(|(_, provider)| provider).ok_or_else(missing)
    }

    pub fn capacity(&self, name: &str) -> Result<&dyn Capacity, ProviderError> {
        let none = || ProviderError::give_up(reason::UNSUPPORTED, format!("the provider {name} makes no instances"));
        self.get(name)?.capacity().ok_or_else(none)
    }

    /// Waits for the target's endpoint.
    pub async fn turn(&self, name: &str, target: Target) -> Result<Turn, ProviderError> {
        let provider = self.get(name)?.clone();
        Ok(Turn { _queue: self.endpoints.acquire(&target.endpoint()).await, provider, target })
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
    let Some(redfish) = &host.spec.redfish else {
        let message = format!("the provider {provider} cannot reach Host {}", host.name_any());
        return Err(ProviderError::give_up(reason::UNSUPPORTED, message));
    };
    let mut connection = RedfishConnection::new(&redfish.url, redfish.system.clone(), trust(ctx, host, redfish).await?);
    connection.boot_target = redfish.boot_target.clone();
    let credentials = credential::secret(ctx, &redfish.credentials_ref.name).await.map_err(cluster_error)?;
    let mut target = Target::new(host.name_any(), Connection::Redfish(connection), credentials);
    target.logins = logins::load(&ctx.cache, host);
    ctx.providers.turn(provider, target).await
}

/// A call that is cut off may still have reached the host.
pub async fn with_deadline<T>(call: impl Future<Output = Result<T, ProviderError>>) -> Result<T, ProviderError> {
    let late = |_| ProviderError::verify(reason::UNREACHABLE, "the provider did not answer within a minute");
    tokio::time::timeout(CALL_DEADLINE, call).await.map_err(late)?
}

pub fn give_up(failure: Failure) -> ProviderError {
    ProviderError::give_up(failure.reason, failure.message)
}

/// A [`Failure`] is final. Anything else is the cluster's trouble, and may pass.
pub fn cluster_error(error: impl Into<anyhow::Error>) -> ProviderError {
    let error = match error.into().downcast() {
        Ok(failure) => return give_up(failure),
        Err(error) => error,
    };
    // The client's own words for a refusal hold the whole reply in debug form.
    let words = |cause: &(dyn std::error::Error + 'static)| match cause.downcast_ref() {
        Some(kube::Error::Api(status)) => (status.message.clone(), true),
        _ => (cause.to_string(), false),
    };
    let causes: Vec<_> = error.chain().map(words).collect();
    let shown = causes.split_inclusive(|(_, is_last)| *is_last).next().unwrap_or_default();
    ProviderError::retry("ClusterError", shown.iter().map(|(text, _)| text.as_str()).collect::<Vec<_>>().join(": "))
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
