use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Record, keys};

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "AddressPool", category = "machineops")]
#[kube(status = "AddressPoolStatus", shortname = "apool", derive = "PartialEq")]
#[kube(doc = "Static addresses for Hosts. Each gets one of every family that the pool has.")]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
#[kube(printcolumn(name = "Leases", type_ = "integer", json_path = ".status.leases"))]
#[kube(printcolumn(name = "Free IPv4", type_ = "integer", json_path = ".status.ipv4.free"))]
#[kube(printcolumn(name = "Free IPv6", type_ = "integer", json_path = ".status.ipv6.free"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct AddressPoolSpec {
    #[schemars(length(min = 1, max = 64))]
    pub ranges: Vec<AddressRange>,
    /// Addresses, networks, and spans such as `192.0.2.10-192.0.2.19`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024), inner(length(max = 100)))]
    pub exclude: Vec<String>,
    /// For Hosts whose own network settings and whose class name none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 50)))]
    pub dns: Vec<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AddressRange {
    /// The network, such as `192.0.2.0/24`. Hosts get its prefix length.
    #[schemars(length(max = 50))]
    pub cidr: String,
    /// The first and the last address to give out. The default is all that a host can have.
    #[schemars(length(max = 50))]
    pub start: Option<String>,
    #[schemars(length(max = 50))]
    pub end: Option<String>,
    /// It is never given out.
    #[schemars(length(max = 50))]
    pub gateway: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AddressPoolStatus {
    pub observed_generation: Option<i64>,
    /// How many Hosts hold addresses.
    pub leases: i64,
    pub ipv4: Option<AddressCounts>,
    pub ipv6: Option<AddressCounts>,
    pub conditions: Vec<Condition>,
}

/// A count stops at 2^53 - 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AddressCounts {
    /// Without exclusions and gateways.
    pub total: i64,
    /// Leased, or known to be some Host's own.
    pub used: i64,
    pub free: i64,
}

impl AddressPool {
    pub fn conditions(&self) -> &[Condition] {
        self.status.as_ref().map_or(&[], |status| &status.conditions)
    }
}

/// Addresses with their prefix lengths, by Host. Writing an entry is the lease.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leases(pub BTreeMap<String, Vec<String>>);

impl Record for Leases {
    const KEY: &'static str = keys::LEASES;
}

/// A Host's copy of its entry, with all else that its network settings take from the pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AddressLease {
    pub pool: String,
    pub addresses: Vec<String>,
    pub gateways: Vec<String>,
    pub dns: Vec<String>,
}

impl Record for AddressLease {
    const KEY: &'static str = keys::LEASE;
}
