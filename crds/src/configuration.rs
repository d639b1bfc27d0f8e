use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{NAME_PATTERN, SHA256_PATTERN};
use crate::{NameRef, UserData, keys};

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "MachineConfiguration", category = "machineops")]
#[kube(shortname = "mc", doc = "What to install. An edit reaches a Machine at its next replace.")]
#[kube(status = "MachineConfigurationStatus", derive = "PartialEq")]
#[kube(printcolumn(name = "Latest Version", type_ = "integer", json_path = ".status.latestVersion"))]
#[kube(printcolumn(name = "Update Strategy", type_ = "string", json_path = ".spec.updateStrategy.type"))]
#[kube(printcolumn(name = "Image", type_ = "string", json_path = ".spec.template.host.image", priority = "1"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(validation = Rule::new("self.metadata.name.size() <= 63").message("the name must fit in a label: use at most 63 characters"))]
#[serde(rename_all = "camelCase")]
pub struct MachineConfigurationSpec {
    pub template: Template,
    /// The Machines that get this configuration if they name none and have no class.
    pub machine_selector: Option<LabelSelector>,
    /// Of several that select a Machine, the highest wins, and then the first by name.
    #[serde(default)]
    pub priority: i32,
    /// How many old versions to keep that nothing uses.
    #[serde(default = "default_history_limit")]
    #[schemars(range(min = 0))]
    pub revision_history_limit: i32,
    #[serde(default)]
    pub update_strategy: UpdateStrategy,
}

fn default_history_limit() -> i32 {
    10
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UpdateStrategy {
    #[serde(default, rename = "type")]
    pub type_: UpdateStrategyType,
}

/// `OnDelete`: drift is only reported. `RollingUpdate`: pools with no strategy of their own replace their Nodes in place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpdateStrategyType {
    #[default]
    OnDelete,
    RollingUpdate,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineConfigurationStatus {
    pub observed_generation: Option<i64>,
    /// The highest number ever given out.
    pub latest_version: Option<i32>,
    /// The version that an edit would rewrite. Absent once that one is deployed.
    pub current_version: Option<i32>,
    pub conditions: Vec<Condition>,
}

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "MachineConfigurationVersion", category = "machineops")]
#[kube(shortname = "mcv", doc = "One version of a configuration, named <configuration>-v<version>.")]
#[kube(status = "MachineConfigurationVersionStatus", derive = "PartialEq")]
#[kube(printcolumn(
    name = "Configuration",
    type_ = "string",
    json_path = r".metadata.labels.machineops\.dev/machine-configuration"
))]
#[kube(printcolumn(name = "Version", type_ = "integer", json_path = ".spec.version"))]
#[kube(printcolumn(name = "Deployed", type_ = "boolean", json_path = ".status.deployed"))]
#[kube(printcolumn(name = "Machines", type_ = "integer", json_path = ".status.deployedMachines"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(validation = Rule::new("!oldSelf.?status.?deployed.orValue(false) || self.spec == oldSelf.spec")
    .message("a deployed version cannot be changed: edit its MachineConfiguration"))]
pub struct MachineConfigurationVersionSpec {
    #[schemars(range(min = 1))]
    pub version: i32,
    pub template: Template,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineConfigurationVersionStatus {
    /// It has been used for a host, so it never changes again.
    pub deployed: bool,
    /// How many Machines run it now.
    pub deployed_machines: i64,
}

impl MachineConfigurationVersion {
    pub fn is_deployed(&self) -> bool {
        self.annotations().contains_key(keys::DEPLOYED) || self.status.as_ref().is_some_and(|status| status.deployed)
    }

    pub fn configuration(&self) -> Option<&str> {
        self.labels().get(keys::CONFIGURATION).map(String::as_str)
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigurationRef {
    #[schemars(length(max = 63), pattern(NAME_PATTERN))]
    pub name: String,
    /// If absent, the latest.
    #[schemars(range(min = 1))]
    pub version: Option<i32>,
}

/// A version, with the SHA-256 of its template.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VersionRef {
    pub name: String,
    pub version: i32,
    pub version_name: String,
    pub uid: String,
    pub hash: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Template {
    pub host: HostTemplate,
    pub kubernetes: KubernetesTemplate,
    pub agent: Option<AgentTemplate>,
    pub user_data: Option<UserData>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentTemplate {
    /// For the flavor `Agent`: the OCI image of the node's root file system.
    pub image: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostTemplate {
    /// For a Host, a raw or qcow2 disk at an `http(s)://` URL or at `oci://REGISTRY/REPOSITORY@sha256:DIGEST`. In a
    /// cloud, the provider's name for one.
    #[schemars(length(max = 4096))]
    pub image: Option<String>,
    /// Of the file as served. An `oci://` image needs none.
    #[schemars(pattern(SHA256_PATTERN))]
    pub image_checksum: Option<String>,
    /// For an `oci://` image: a `docker-registry` Secret in the operator's namespace.
    pub image_pull_secret_ref: Option<NameRef>,
    pub provisioning_format: Option<ProvisioningFormat>,
}

/// `Ignition` is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProvisioningFormat {
    CloudInit,
    Ignition,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct KubernetesTemplate {
    /// For the flavor `Agent`, and for templates. If absent, the cluster's.
    pub version: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_labels: BTreeMap<String, String>,
    /// As the kubelet's flag spells them: `key=value:NoSchedule`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub register_with_taints: Vec<String>,
}
