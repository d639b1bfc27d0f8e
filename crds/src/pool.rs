use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{TENANT_PATTERN, is_false, unchanged};
use crate::{Drain, NameRef, NodeTemplate, Requirement, Rollout};

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "MachinePool", category = "machineops")]
#[kube(status = "MachinePoolStatus", shortname = "mpool", derive = "PartialEq")]
#[kube(doc = "Keeps a number of allocations of one class. Deleting it leaves them as they are.")]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.replicas",
    label_selector_path = ".status.selector"
))]
#[kube(validation = Rule::new("self.metadata.name.size() <= 63").message("the name must fit in a label: use at most 63 characters"))]
#[kube(printcolumn(name = "Class", type_ = "string", json_path = ".spec.classRef.name"))]
#[kube(printcolumn(name = "Wanted", type_ = "integer", json_path = ".spec.replicas"))]
#[kube(printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"))]
#[kube(printcolumn(name = "Updated", type_ = "integer", json_path = ".status.updatedReplicas"))]
#[kube(printcolumn(name = "Spares", type_ = "integer", json_path = ".status.readySpares"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[x_kube(validation = Rule::new(unchanged(&["tenant"])).message("tenant cannot be changed"))]
#[serde(rename_all = "camelCase")]
pub struct MachinePoolSpec {
    #[x_kube(validation = Rule::new("self == oldSelf").message("classRef cannot be changed"))]
    pub class_ref: NameRef,
    #[schemars(length(max = 63), pattern(TENANT_PATTERN))]
    pub tenant: Option<String>,
    /// Lowering it drains and releases Nodes, which erases their disks.
    #[schemars(range(min = 0, max = 2000))]
    pub replicas: i32,
    /// Further Nodes that are kept Ready behind the taint `machineops.dev/spare`, to take over at once.
    #[serde(default)]
    #[schemars(range(min = 0, max = 2000))]
    pub spares: i32,
    /// The label of Hosts or offerings to spread over. The default is `machineops.dev/rack`, and in a cloud the zone.
    #[schemars(length(min = 1, max = 317))]
    pub topology_key: Option<String>,
    /// For new allocations.
    #[serde(default)]
    pub template: PoolTemplate,
    #[serde(default)]
    pub update_strategy: PoolUpdateStrategy,
    /// No update goes on. Scaling does.
    #[serde(default, skip_serializing_if = "is_false")]
    pub paused: bool,
    /// For updates and for scaling down.
    pub drain: Option<Drain>,
}

/// The fields are those of a MachineAllocation.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolTemplate {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, Quantity>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<Requirement>,
    pub node_template: Option<NodeTemplate>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PoolUpdateStrategy {
    /// The default is `OnDelete`, or `InPlace` if the class's configuration has the strategy `RollingUpdate`.
    #[serde(rename = "type")]
    pub type_: Option<PoolUpdate>,
    #[serde(default)]
    pub rollout: Rollout,
}

/// `OnDelete` only reports drift. `InPlace` replaces each Node. `OntoSpares` has a new Node Ready before it releases an old
/// one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PoolUpdate {
    OnDelete,
    InPlace,
    OntoSpares,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachinePoolStatus {
    pub observed_generation: Option<i64>,
    /// Without spares, and without those that have failed or are being released.
    pub replicas: i32,
    pub ready_replicas: i32,
    /// Those that run what the class would install now.
    pub updated_replicas: i32,
    pub ready_spares: i32,
    /// Of its allocations and Machines.
    pub selector: Option<String>,
    /// The MachineOperation of its latest update.
    pub rollout: Option<String>,
    pub conditions: Vec<Condition>,
}

impl MachinePool {
    pub fn conditions(&self) -> &[Condition] {
        self.status.as_ref().map_or(&[], |status| &status.conditions)
    }
}
