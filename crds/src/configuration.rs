use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{NAME_PATTERN, SHA256_PATTERN};

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "MachineConfiguration", category = "machineops")]
#[kube(shortname = "mc", doc = "What to install. An edit reaches a Machine at its next replace.")]
#[kube(printcolumn(name = "Image", type_ = "string", json_path = ".spec.template.host.image"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct MachineConfigurationSpec {
    pub template: Template,
}

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "MachineConfigurationVersion", category = "machineops")]
#[kube(shortname = "mcv", doc = "One version of a configuration, named <configuration>-v<version>.")]
#[kube(printcolumn(name = "Version", type_ = "integer", json_path = ".spec.version"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct MachineConfigurationVersionSpec {
    #[schemars(range(min = 1))]
    pub version: i32,
    pub template: Template,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigurationRef {
    #[schemars(length(max = 240), pattern(NAME_PATTERN))]
    pub name: String,
    /// If absent, the configuration as it stands.
    #[schemars(range(min = 1))]
    pub version: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Template {
    pub host: HostTemplate,
    pub kubernetes: KubernetesTemplate,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostTemplate {
    /// The URL of a raw disk image, plain or compressed with zstd.
    #[schemars(length(max = 4096))]
    pub image: Option<String>,
    /// Of the file as served.
    #[schemars(pattern(SHA256_PATTERN))]
    pub image_checksum: Option<String>,
    pub provisioning_format: Option<ProvisioningFormat>,
}

/// `Ignition` is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProvisioningFormat {
    CloudInit,
    Ignition,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct KubernetesTemplate {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_labels: BTreeMap<String, String>,
    /// As the kubelet's flag spells them: `key=value:NoSchedule`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub register_with_taints: Vec<String>,
}
