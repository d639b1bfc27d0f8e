//! What a provider offers that makes hosts on demand.

use std::collections::BTreeMap;
use std::time::SystemTime;

use async_trait::async_trait;

use crate::{Credentials, ProviderError};

/// It comes as a set with [`crate::Action::Allocate`] and [`crate::Action::Release`].
#[async_trait]
pub trait Capacity: Send + Sync {
    /// Lists what a class can make. Creates nothing.
    async fn resolve_class(&self, request: &ClassRequest) -> Result<Vec<Offering>, ProviderError>;

    /// Equal requests give equal plans. It asks no service, and reserves nothing.
    async fn plan(&self, request: &PlanRequest) -> Result<Plan, ProviderError>;

    /// Those that are marked with [`ClassRequest::installation`], wherever this class makes them. Changes nothing.
    ///
    /// Without it, the sweep for orphans finds none of this provider's.
    async fn list_instances(&self, _request: &ClassRequest) -> Result<Vec<Instance>, ProviderError> {
        Ok(Vec::new())
    }
}

/// Enough for [`crate::Action::Release`] to delete it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub provider_id: String,
    pub allocation_id: String,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ClassRequest {
    pub name: String,
    pub uid: String,
    pub site: Option<String>,
    /// The data of the class's `providerConfigRef`.
    pub config: BTreeMap<String, String>,
    pub credentials: Credentials,
    /// For `list_instances`.
    pub installation: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PlanRequest {
    pub allocation_name: String,
    pub allocation_id: String,
    /// The name of the Machine, and of its Node.
    pub host_name: String,
    pub config: BTreeMap<String, String>,
    pub offering: Offering,
    /// The configuration's image, if it names one.
    pub image: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// What later calls get as [`crate::InstanceConnection::provider_id`], until a report names another.
    pub provider_id: String,
    /// If absent, the request's.
    pub image: Option<String>,
    /// A cloud controller manager gives the Node its provider ID, and [`Report::node_provider_id`] says which.
    pub sets_node_provider_id: bool,
}

/// Amounts by resource, as Kubernetes spells them: `memory` and `16Gi`.
pub type Resources = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Offering {
    /// Unique in its class.
    pub name: String,
    pub instance_type: String,
    pub zone: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub spot: bool,
    /// `None` if it is not known. Only `Some(true)` is ever chosen.
    pub available: Option<bool>,
    pub capacity: Resources,
    pub kube_reserved: Resources,
    pub system_reserved: Resources,
    pub eviction_threshold: Resources,
    pub price: Option<Price>,
    pub observed_at: Option<SystemTime>,
    /// Required. The class is resolved again by then.
    pub valid_until: Option<SystemTime>,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Price {
    /// Three capitals.
    pub currency: String,
    /// A decimal number, such as `0.096`.
    pub per_hour: String,
    pub source: Option<String>,
    pub observed_at: Option<SystemTime>,
}

/// The instance as it is after [`crate::Action::Allocate`] or [`crate::Action::Replace`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// If it has changed.
    pub provider_id: Option<String>,
    pub node_provider_id: Option<String>,
    pub native_id: Option<String>,
    pub instance_type: Option<String>,
    pub zone: Option<String>,
    pub image: Option<String>,
    pub owned: Vec<crate::OwnedResource>,
}
