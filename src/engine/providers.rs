//! The providers, and their turns at each endpoint.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use machineops_crds::{Failure, Host};
use machineops_provider_sdk::{Capacity, ConnectionKind, Description, Provider, ProviderError, Target, reason};
use tokio::sync::OwnedMutexGuard;

use super::locks::Locks;
use super::{Context, connection};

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
            ConnectionKind::Ssh => host.spec.ssh.is_some(),
            _ => false,
        };
        self.all.iter().map(|(description, _)| description).filter(reaches).collect()
    }

    pub fn at(&self, host: &Host, kind: ConnectionKind) -> Option<&Description> {
        self.reaching(host).into_iter().find(|description| description.connection == kind)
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
    ctx.providers.turn(provider, connection::target(ctx, provider, host).await?).await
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
