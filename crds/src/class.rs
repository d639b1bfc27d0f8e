use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, Time};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{TENANT_PATTERN, is_false, unchanged};
use crate::{
    ClassBootstrap, ConfigMapRef, ConfigurationRef, ContentRef, Erase, NameRef, Network, RootDisk, UidRef, UserData,
    VersionRef,
};

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "MachineClass", category = "machineops")]
#[kube(status = "MachineClassStatus", shortname = "mcls", doc = "A source of hosts, and what to install on them.")]
#[kube(printcolumn(name = "Site", type_ = "string", json_path = ".spec.siteRef.name"))]
#[kube(printcolumn(name = "Provider", type_ = "string", json_path = ".spec.provider"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
#[kube(printcolumn(name = "Free", type_ = "integer", json_path = ".status.freeHosts"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[x_kube(validation = Rule::new(unchanged(&["siteRef"])).message("siteRef cannot be changed"))]
#[x_kube(validation = Rule::new(unchanged(&["tenant"])).message("tenant cannot be changed"))]
#[serde(rename_all = "camelCase")]
pub struct MachineClassSpec {
    pub site_ref: Option<NameRef>,
    #[schemars(length(min = 1, max = 63))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("provider cannot be changed"))]
    pub provider: String,
    /// For a cloud provider: its settings.
    pub provider_config_ref: Option<ProviderConfigRef>,
    /// For a provider of Hosts: those that this class may claim. An empty selector takes all.
    pub host_selector: Option<LabelSelector>,
    pub configuration_ref: ConfigurationRef,
    /// The default is `Join` for a provider that can, such as `SSH`.
    pub on_allocate: Option<OnAllocate>,
    /// For Hosts that have no `rootDisk` of their own.
    pub root_disk: Option<RootDisk>,
    /// Defaults for a Host's `network`: `gateway`, `gateway6`, `dns`, `vlan`, `mtu`, `bond.mode` and `addressPoolRef`.
    #[x_kube(validation = Rule::new(
        "!has(self.mac) && !has(self.addresses) && (!has(self.bond) || self.bond.macs.size() == 0)"
    ).message("Hosts cannot share mac, addresses or bond.macs: set them in each Host's spec.network"))]
    pub network: Option<Network>,
    /// Defaults for a Host's `erase`.
    pub erase: Option<Erase>,
    /// The installer starts the new system by kexec where it can, which saves a boot through the firmware.
    #[serde(default, skip_serializing_if = "is_false")]
    pub kexec: bool,
    pub bootstrap: Option<ClassBootstrap>,
    pub user_data: Option<UserData>,
    /// A Host with less, or of which that is not known, is not offered.
    pub minimum: Option<Minimum>,
    pub disruption: Option<crate::Disruption>,
    /// If present, a Node that stays NotReady is repaired.
    pub repair: Option<crate::Repair>,
    /// They must pass before an install, a reboot or a power-on ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub probes: Vec<crate::Probe>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub hooks: Vec<crate::Hook>,
    /// The only tenant that may allocate from it.
    #[schemars(length(max = 63), pattern(TENANT_PATTERN))]
    pub tenant: Option<String>,
    /// The most allocations that each tenant may hold. `*` stands for any that is not listed, and for those with none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Quota>")]
    pub quotas: BTreeMap<String, i32>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only lends its schema")]
struct Quota(#[schemars(range(min = 0, max = 999_999))] i32);

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Minimum {
    #[schemars(range(min = 0))]
    pub cpu_threads: Option<i64>,
    /// Such as `256Gi`.
    pub memory: Option<Quantity>,
}

/// `Join`: a Host's running system becomes a Node. `Reimage`: its root disk is overwritten first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnAllocate {
    Join,
    Reimage,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderConfigRef {
    /// It must be empty.
    pub api_group: Option<String>,
    /// It can only be `ConfigMap`.
    pub kind: Option<String>,
    #[serde(flatten)]
    pub config_map: ConfigMapRef,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineClassStatus {
    pub observed_generation: Option<i64>,
    /// A hash of all that decides what is installed. No UID is in it, so a restore does not change it.
    pub resolved_revision: Option<String>,
    pub site: Option<UidRef>,
    pub credential: Option<UidRef>,
    pub provider_config: Option<ContentRef>,
    pub bootstrap_files: Option<ContentRef>,
    pub configuration: Option<VersionRef>,
    pub free_hosts: Option<i64>,
    pub offerings: Vec<Offering>,
    pub conditions: Vec<Condition>,
}

/// One shape of free Host or of cloud instance, in one zone.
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
    pub overhead: Option<Overhead>,
    pub price: Option<Price>,
    pub observed_at: Option<Time>,
    /// An offering of Hosts does not expire.
    pub valid_until: Option<Time>,
    /// How many Hosts of this shape are free.
    pub count: Option<i64>,
}

/// What pods cannot use of the capacity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Overhead {
    pub kube_reserved: BTreeMap<String, Quantity>,
    pub system_reserved: BTreeMap<String, Quantity>,
    pub eviction_threshold: BTreeMap<String, Quantity>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    pub currency: String,
    /// A decimal number.
    pub per_hour: String,
    pub source: Option<String>,
    pub observed_at: Option<Time>,
}

impl MachineClass {
    pub fn site(&self) -> Option<&str> {
        self.spec.site_ref.as_ref().map(|site| site.name.as_str())
    }

    pub fn conditions(&self) -> &[Condition] {
        self.status.as_ref().map_or(&[], |status| &status.conditions)
    }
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
