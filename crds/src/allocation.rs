use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{NAME_PATTERN, TENANT_PATTERN, unchanged};
use crate::{CapacityType, NameRef, OwnedResource, Snapshot, Taint, UidRef, UserData, keys};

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
#[x_kube(validation = Rule::new(unchanged(&["consumerRef", "resources", "requirements", "nodeTemplate", "userData", "adopt", "tenant"]))
    .message("the spec cannot be changed, but for lifecycle"))]
#[serde(rename_all = "camelCase")]
pub struct MachineAllocationSpec {
    #[x_kube(validation = Rule::new("self == oldSelf").message("classRef cannot be changed"))]
    pub class_ref: UidRef,
    /// Whom it is for. If the class has a tenant, it must be that one.
    #[schemars(length(max = 63), pattern(TENANT_PATTERN))]
    pub tenant: Option<String>,
    /// Who asked for it. If the operator watches that kind, the allocation is fenced when the consumer goes.
    pub consumer_ref: Option<ConsumerRef>,
    /// The least that the offering must leave for pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, Quantity>,
    /// On the labels of the Host and of its offering.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<Requirement>,
    pub node_template: Option<NodeTemplate>,
    /// The last layer of user data.
    pub user_data: Option<UserData>,
    /// Take over a running Node as it is, in place of making one.
    pub adopt: Option<Adopt>,
    /// Only `Released` gives the host back, and erases it. Deleting the allocation merely fences it.
    #[serde(default)]
    #[x_kube(validation = Rule::new("oldSelf != 'Released' || self == 'Released'").message("a release cannot be undone"))]
    pub lifecycle: Lifecycle,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Adopt {
    /// The Machine takes this name, which must fit in a label.
    #[schemars(length(max = 63), pattern(NAME_PATTERN))]
    pub node_name: String,
    /// The Host that is that Node.
    #[schemars(length(max = 253), pattern(NAME_PATTERN))]
    pub host_name: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConsumerRef {
    #[serde(default)]
    pub api_group: String,
    #[schemars(length(min = 1))]
    pub kind: String,
    #[schemars(length(min = 1))]
    pub name: String,
    /// If absent, any object of that name.
    #[schemars(length(min = 1))]
    pub uid: Option<String>,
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
    #[serde(rename = "allocationID")]
    pub allocation_id: Option<String>,
    pub snapshot: Option<Snapshot>,
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    #[serde(rename = "providerResourceID")]
    pub provider_resource_id: Option<String>,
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
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owned_resources: Vec<OwnedResource>,
    pub failure_reason: Option<FailureReason>,
    pub failure_message: Option<String>,
    pub outbox: Option<crate::Outbox>,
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

impl MachineAllocation {
    pub fn id(&self) -> Option<&str> {
        self.labels().get(keys::ALLOCATION_ID).map(String::as_str)
    }

    pub fn conditions(&self) -> &[Condition] {
        self.status.as_ref().map_or(&[], |status| &status.conditions)
    }
}
