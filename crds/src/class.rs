use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{ConfigurationRef, NameRef, RootDisk};

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "MachineClass", category = "machineops")]
#[kube(status = "MachineClassStatus", shortname = "mcls", doc = "A source of hosts, and what to install on them.")]
#[kube(printcolumn(name = "Site", type_ = "string", json_path = ".spec.siteRef.name"))]
#[kube(printcolumn(name = "Provider", type_ = "string", json_path = ".spec.provider"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
#[kube(printcolumn(name = "Free", type_ = "integer", json_path = ".status.freeHosts"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[x_kube(validation = Rule::new(
    "has(self.siteRef) == has(oldSelf.siteRef) && (!has(self.siteRef) || self.siteRef == oldSelf.siteRef)"
).message("siteRef cannot be changed"))]
#[serde(rename_all = "camelCase")]
pub struct MachineClassSpec {
    pub site_ref: Option<NameRef>,
    #[schemars(length(min = 1, max = 63))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("provider cannot be changed"))]
    pub provider: String,
    /// The Hosts that this class may claim. An empty selector takes all.
    pub host_selector: Option<LabelSelector>,
    pub configuration_ref: ConfigurationRef,
    /// For Hosts that have no `rootDisk` of their own.
    pub root_disk: Option<RootDisk>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineClassStatus {
    pub observed_generation: Option<i64>,
    pub free_hosts: i64,
    pub offerings: Vec<Offering>,
    pub conditions: Vec<Condition>,
}

/// One shape of free Host, in one zone.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Offering {
    pub name: String,
    pub instance_type: String,
    pub zone: Option<String>,
    /// They reach the Node.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    pub capacity_type: CapacityType,
    pub availability: Availability,
    #[serde(default)]
    pub capacity: BTreeMap<String, Quantity>,
    #[serde(default)]
    pub count: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CapacityType {
    OnDemand,
    Spot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Availability {
    Available,
    Unavailable,
    Unknown,
}
