use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{NAME_PATTERN, SHA256_PATTERN, is_false};
use crate::{ConfigurationRef, NameRef, Taint, UidRef};

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "Machine", category = "machineops")]
#[kube(status = "MachineStatus", shortname = "mach", derive = "PartialEq", doc = "One life of a host as a Node.")]
#[kube(printcolumn(name = "Host", type_ = "string", json_path = ".spec.host.name"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "K8s Version", type_ = "string", json_path = ".status.kubeletVersion"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[x_kube(validation = Rule::new(
    "has(self.allocationRef) == has(oldSelf.allocationRef) && (!has(self.allocationRef) || self.allocationRef == oldSelf.allocationRef)"
).message("allocationRef is set at creation or never"))]
#[x_kube(validation = Rule::new("!(has(oldSelf.fenced) && oldSelf.fenced) || (has(self.fenced) && self.fenced)")
    .message("a fence cannot be lifted"))]
#[x_kube(validation = Rule::new("!(has(self.fenced) && self.fenced) || has(self.allocationRef)")
    .message("fenced needs allocationRef"))]
#[serde(rename_all = "camelCase")]
pub struct MachineSpec {
    #[serde(default)]
    pub host: MachineHost,
    /// These win over the configuration's.
    #[serde(default)]
    pub kubernetes: MachineKubernetes,
    pub configuration_ref: Option<ConfigurationRef>,
    pub allocation_ref: Option<UidRef>,
    /// Its allocation is over. No operation but the release starts on it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub fenced: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineHost {
    /// The Host.
    #[schemars(length(max = 253), pattern(NAME_PATTERN))]
    pub name: Option<String>,
    /// What the next replace installs, in place of the configuration's image. Editing it starts nothing.
    pub image: Option<String>,
    #[schemars(pattern(SHA256_PATTERN))]
    pub image_checksum: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineKubernetes {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_labels: BTreeMap<String, String>,
    /// As the kubelet's flag spells them: `key=value:NoSchedule`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub register_with_taints: Vec<String>,
    /// Set at each registration, for another controller to remove.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub startup_taints: Vec<Taint>,
    pub node_ref: Option<NameRef>,
    /// The Node's provider ID. A Node of the same name with another one is not this Machine's, and is left alone.
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineStatus {
    pub observed_generation: Option<i64>,
    pub phase: MachinePhase,
    pub message: Option<String>,
    pub kubelet_version: Option<String>,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MachinePhase {
    #[default]
    Pending,
    Provisioning,
    Joining,
    Ready,
    Rebooting,
    Failed,
}
