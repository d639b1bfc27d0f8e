//! The providers, and their turns at each endpoint.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use machineops_crds::{Failure, Host};
use machineops_provider_sdk::{
    Capacity, ConnectionKind, Depth, Description, Observation, Provider, ProviderError, Target, reason,
};
use tokio::sync::OwnedMutexGuard;

use super::metrics::ProviderCalls;
use super::{Context, connection};
use crate::options::Options;
use machineops_provider_sdk::locks::{Locks, lock};

pub const PROVIDER_NOT_FOUND: &str = "ProviderNotFound";
/// A plugin's own deadline comes first, and says more.
const DEADLINE_GRACE: Duration = Duration::from_secs(1);

pub struct Providers {
    all: Vec<Entry>,
    endpoints: Locks,
    deadline: Duration,
    pub measured: ProviderCalls,
}

struct Entry {
    name: String,
    /// A plugin's is empty until it has first described itself.
    known: OnceLock<(Description, Arc<dyn Provider>)>,
    why_unknown: Mutex<String>,
}

impl Providers {
    pub fn new(built_in: Vec<Arc<dyn Provider>>, options: &Options) -> Result<Self> {
        let mut all = Vec::new();
        for provider in built_in {
            let description = machineops_provider_sdk::register(&*provider).map_err(anyhow::Error::msg)?;
            let name = description.name.clone();
            all.push(Entry { name, known: (description, provider).into(), why_unknown: Mutex::default() });
        }
        for (name, _) in &options.plugin {
            let why_unknown = format!("the plugin {name} has not answered yet").into();
            all.push(Entry { name: name.clone(), known: OnceLock::new(), why_unknown });
        }
        let names: Vec<_> = all.iter().map(|entry| entry.name.clone()).collect();
        for (index, name) in names.iter().enumerate() {
            ensure!(!names[..index].contains(name), "two providers are named {name}");
        }
        all.retain(|entry| options.provider.as_ref().is_none_or(|only| *only == entry.name));
        ensure!(!all.is_empty(), "--provider must be one of: {}", names.join(", "));
        Ok(Self {
            all,
            endpoints: Locks::default(),
            deadline: options.timing.provider_timeout,
            measured: ProviderCalls::new(),
        })
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        self.all.iter().find(|entry| entry.name == name)
    }

    fn known(&self) -> impl Iterator<Item = &(Description, Arc<dyn Provider>)> {
        self.all.iter().filter_map(|entry| entry.known.get())
    }

    /// Also a plugin that has not answered yet.
    pub fn has(&self, name: &str) -> bool {
        self.entry(name).is_some()
    }

    /// Why this plugin has not described itself, if it has not.
    pub fn absence(&self, name: &str) -> Option<String> {
        self.entry(name).filter(|entry| entry.known.get().is_none()).map(|entry| lock(&entry.why_unknown).clone())
    }

    /// The first description stands until the operator ends.
    pub fn note_greeting(&self, name: &str, outcome: Result<(Description, Arc<dyn Provider>), String>) {
        match (self.entry(name), outcome) {
            (Some(entry), Ok(known)) => drop(entry.known.set(known)),
            (Some(entry), Err(why)) => *lock(&entry.why_unknown) = why,
            (None, _) => {}
        }
    }

    pub fn describe(&self, name: &str) -> Option<&Description> {
        self.entry(name)?.known.get().map(|(description, _)| description)
    }

    pub fn get(&self, name: &str) -> Result<&Arc<dyn Provider>, ProviderError> {
        let entry = self.entry(name).ok_or_else(|| {
            let message = format!("there is no provider {name:?}: use one of {}", self.names().join(", "));
            ProviderError::give_up(PROVIDER_NOT_FOUND, message)
        })?;
        let absent = || ProviderError::retry(reason::PLUGIN_UNAVAILABLE, lock(&entry.why_unknown).clone());
        entry.known.get().map(|(_, provider)| provider).ok_or_else(absent)
    }

    /// A call that is cut off may still have reached the host.
    pub async fn in_time<T>(
        &self,
        provider: &str,
        what: &str,
        call: impl Future<Output = Result<T, ProviderError>>,
    ) -> Result<T, ProviderError> {
        let limit = humantime::format_duration(self.deadline);
        let late =
            |_| ProviderError::verify(reason::UNREACHABLE, format!("the provider did not answer within {limit}"));
        let began = Instant::now();
        let result = tokio::time::timeout(self.deadline + DEADLINE_GRACE, call).await.map_err(late).flatten();
        self.measured.count(provider, what, began.elapsed(), result.as_ref().err());
        result
    }

    pub async fn inventory(&self, turn: &Turn, depth: Depth) -> Result<Observation, ProviderError> {
        self.in_time(&turn.name, "inventory", turn.provider.inventory(&turn.target, depth)).await
    }

    pub fn capacity(&self, name: &str) -> Result<&dyn Capacity, ProviderError> {
        let none = || ProviderError::give_up(reason::UNSUPPORTED, format!("the provider {name} makes no instances"));
        self.get(name)?.capacity().ok_or_else(none)
    }

    /// Waits for the target's endpoint.
    pub async fn turn(&self, name: &str, target: Target) -> Result<Turn, ProviderError> {
        let provider = self.get(name)?.clone();
        // Two pools may each have a server of the same name.
        let endpoint = format!("{name} {}", target.endpoint());
        Ok(Turn { _queue: self.endpoints.acquire(&endpoint).await, name: name.to_owned(), provider, target })
    }

    pub fn names(&self) -> Vec<&str> {
        self.all.iter().map(|entry| entry.name.as_str()).collect()
    }

    /// Those for which the Host's spec has a connection.
    pub fn reaching(&self, host: &Host) -> Vec<&Description> {
        let reaches = |description: &&Description| match description.connection {
            ConnectionKind::Redfish => host.spec.redfish.is_some(),
            ConnectionKind::Ssh => host.spec.ssh.is_some(),
            ConnectionKind::External => host.spec.external.as_ref().is_some_and(|it| it.provider == description.name),
            _ => false,
        };
        self.known().map(|(description, _)| description).filter(reaches).collect()
    }

    pub fn at(&self, host: &Host, kind: ConnectionKind) -> Option<&Description> {
        self.reaching(host).into_iter().find(|description| description.connection == kind)
    }

    pub async fn close(&self) {
        futures::future::join_all(self.known().map(|(_, provider)| provider.close())).await;
    }
}

/// A provider, and its turn at a Host's endpoint. Others wait until this is dropped.
pub struct Turn {
    pub name: String,
    pub provider: Arc<dyn Provider>,
    pub target: Target,
    _queue: OwnedMutexGuard<()>,
}

/// Finds the Host's credentials, and waits for its endpoint.
pub async fn turn(ctx: &Context, provider: &str, host: &Host) -> Result<Turn, ProviderError> {
    ctx.providers.turn(provider, connection::target(ctx, provider, host).await?).await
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
