use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    CapacityType, ConfigurationRef, Drain, Failure, NameRef, Offering, Record, RootDisk, Taint, Template, UidRef, keys,
};

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "MachineAllocation", category = "machineops")]
#[kube(status = "MachineAllocationStatus", shortname = "malloc", derive = "PartialEq", doc = "A claim on one host.")]
#[kube(printcolumn(name = "Class", type_ = "string", json_path = ".spec.classRef.name"))]
#[kube(printcolumn(name = "Lifecycle", type_ = "string", json_path = ".spec.lifecycle"))]
#[kube(printcolumn(
    name = "Allocated",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Allocated")].status"#
))]
#[kube(printcolumn(name = "Node", type_ = "string", json_path = ".status.nodeRef.name"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct MachineAllocationSpec {
    #[x_kube(validation = Rule::new("self == oldSelf").message("classRef cannot be changed"))]
    pub class_ref: UidRef,
    /// Who asked for it.
    pub consumer_ref: Option<ConsumerRef>,
    /// The least that the Host must have: `cpu`, `memory`, or a name that ends in `/gpu`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, Quantity>,
    /// On the labels of the Host and of its offering.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<Requirement>,
    /// Read once, when the Machine is made.
    pub node_template: Option<NodeTemplate>,
    /// Only `Released` gives the host back, and erases it. Deleting the allocation merely fences it.
    #[serde(default)]
    #[x_kube(validation = Rule::new("oldSelf != 'Released' || self == 'Released'").message("a release cannot be undone"))]
    pub lifecycle: Lifecycle,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConsumerRef {
    #[serde(default)]
    pub api_group: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Requirement {
    pub key: String,
    pub operator: RequirementOperator,
    pub values: Option<Vec<String>>,
    #[schemars(range(min = 1))]
    pub min_values: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RequirementOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeTemplate {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// Set at each registration, for another controller to remove.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub startup_taints: Vec<Taint>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Lifecycle {
    #[default]
    Active,
    Released,
}

/// All of it is worked out from the allocation's annotations and the objects that they name.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineAllocationStatus {
    pub observed_generation: Option<i64>,
    pub snapshot: Option<Snapshot>,
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    pub instance_type: Option<String>,
    pub zone: Option<String>,
    pub capacity_type: Option<CapacityType>,
    pub image: Option<String>,
    pub operations: AllocationOperations,
    pub machine_ref: Option<NameRef>,
    pub node_ref: Option<NameRef>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub capacity: BTreeMap<String, Quantity>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub allocatable: BTreeMap<String, Quantity>,
    pub failure_reason: Option<FailureReason>,
    pub failure_message: Option<String>,
    pub conditions: Vec<Condition>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AllocationOperations {
    pub allocate: Option<UidRef>,
    pub release: Option<UidRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailureReason {
    InsufficientCapacity,
    QuotaExceeded,
    InvalidRequest,
    AuthFailed,
    ProviderConflict,
    ProviderFailed,
}

/// What was chosen for an allocation. Later edits to the class do not reach it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    #[serde(rename = "classUID")]
    pub class_uid: String,
    pub class_generation: Option<i64>,
    pub provider: String,
    pub site_name: Option<String>,
    pub host_name: String,
    pub offering: Option<Offering>,
    pub configuration: ConfigurationRef,
    pub template: Template,
    pub root_disk: Option<RootDisk>,
}

impl Record for Snapshot {
    const KEY: &'static str = keys::SNAPSHOT;
}

/// An allocation's operations. One runs only if it is entered here, and one that is entered is never made again.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// Why the allocation was refused before any operation was made.
    pub refusal: Option<Failure>,
    pub allocate: Option<LedgerEntry>,
    pub release: Option<LedgerEntry>,
    /// The Machine is gone and the Host is given back.
    pub closed: bool,
}

impl Record for Ledger {
    const KEY: &'static str = keys::LEDGER;
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LedgerEntry {
    pub operation: UidRef,
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Complete,
    Failed(Failure),
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReleaseRequest {
    /// Raising it tries a failed release again.
    pub retry: u32,
    pub drain: Option<Drain>,
}

impl Record for ReleaseRequest {
    const KEY: &'static str = keys::RELEASE;
}

impl MachineAllocation {
    pub fn id(&self) -> Option<&str> {
        self.labels().get(keys::ALLOCATION_ID).map(String::as_str)
    }

    pub fn conditions(&self) -> &[Condition] {
        self.status.as_ref().map_or(&[], |status| &status.conditions)
    }
}
