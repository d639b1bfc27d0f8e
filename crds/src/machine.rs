use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{NAME_PATTERN, SHA256_PATTERN, is_false, unchanged};
use crate::{Agent, ConfigurationRef, Isolation, NameRef, Record, Taint, UidRef, VersionRef, keys};

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "Machine", category = "machineops")]
#[kube(status = "MachineStatus", shortname = "mach", derive = "PartialEq", doc = "One life of a host as a Node.")]
#[kube(printcolumn(name = "Host", type_ = "string", json_path = ".spec.host.name"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "K8s Version", type_ = "string", json_path = ".status.kubeletVersion"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[x_kube(validation = Rule::new(unchanged(&["allocationRef"])).message("allocationRef is set at creation or never"))]
#[x_kube(validation = Rule::new("!(has(oldSelf.fenced) && oldSelf.fenced) || (has(self.fenced) && self.fenced)")
    .message("a fence cannot be lifted"))]
#[x_kube(validation = Rule::new("!(has(self.fenced) && self.fenced) || has(self.allocationRef)")
    .message("fenced needs allocationRef"))]
#[x_kube(validation = Rule::new(
    "[has(self.host.name), has(self.host.external), has(self.host.azure), has(self.provider) || has(self.providerID)]\
     .filter(x, x).size() <= 1"
).message("give only one of host.name, host.external, host.azure, and provider with providerID"))]
#[x_kube(validation = Rule::new(unchanged(&["host.azure"])).message("host.azure cannot be changed"))]
#[serde(rename_all = "camelCase")]
pub struct MachineSpec {
    #[serde(default)]
    pub host: MachineHost,
    /// These win over the configuration's.
    #[serde(default)]
    pub kubernetes: MachineKubernetes,
    /// What the next replace installs. If absent, its class's configuration, or else the one that selects this Machine.
    pub configuration_ref: Option<ConfigurationRef>,
    pub agent: Option<Agent>,
    /// For the flavor `Agent`. The default is `nspawn`.
    pub isolation: Option<Isolation>,
    /// Deprecated: use `host.external`.
    pub provider: Option<String>,
    /// Deprecated: use `host.external`.
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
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
    /// A cloud instance, in place of a Host.
    pub external: Option<ExternalInstance>,
    /// The same as `external` with the provider `AzureVM`.
    pub azure: Option<AzureInstance>,
    /// What the next replace installs, in place of the configuration's image. Editing it starts nothing.
    pub image: Option<String>,
    #[schemars(pattern(SHA256_PATTERN))]
    pub image_checksum: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalInstance {
    #[schemars(length(min = 1, max = 63))]
    pub provider: String,
    /// The provider's name for the instance. A replace may change it.
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    /// A cluster-scoped object of the provider's own that describes the instance.
    pub machine_ref: Option<ProviderObjectRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderObjectRef {
    pub api_group: String,
    pub kind: String,
    #[schemars(length(max = 253), pattern(NAME_PATTERN))]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AzureInstance {
    #[serde(rename = "resourceID")]
    #[schemars(length(min = 1, max = 2048))]
    pub resource_id: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineKubernetes {
    /// For the flavor `Agent`, and for templates.
    pub version: Option<String>,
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
    /// Its Node runs the control plane.
    #[serde(skip_serializing_if = "crate::common::is_false")]
    pub control_plane: bool,
    /// What its Node was installed with, if that was the flavor `Agent`.
    pub isolation: Option<Isolation>,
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

/// What the last install that ended well put on a Machine.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Installed {
    pub configuration: Option<VersionRef>,
    pub class_revision: Option<String>,
    pub image: Option<String>,
    pub isolation: Option<Isolation>,
}

impl Record for Installed {
    const KEY: &'static str = keys::INSTALLED;
}

impl Machine {
    /// Its cloud instance, however the spec spells that.
    pub fn instance(&self) -> Option<ExternalInstance> {
        let MachineSpec { host, provider, provider_id, .. } = &self.spec;
        let azure = host.azure.as_ref().map(|azure| ("AzureVM".to_owned(), Some(azure.resource_id.clone())));
        let spelt_otherwise = azure.or(provider.clone().map(|provider| (provider, provider_id.clone())));
        let external = |(provider, provider_id)| ExternalInstance { provider, provider_id, machine_ref: None };
        host.external.clone().or(spelt_otherwise.map(external))
    }

    /// `host.azure` cannot change, and keeps its ID.
    pub fn set_instance_id(&mut self, id: &str) {
        match &mut self.spec.host.external {
            Some(external) => external.provider_id = Some(id.to_owned()),
            None if self.spec.provider.is_some() => self.spec.provider_id = Some(id.to_owned()),
            None => {}
        }
    }

    pub fn allocation_id(&self) -> Option<&str> {
        self.labels().get(keys::ALLOCATION_ID).map(String::as_str)
    }

    pub fn site(&self) -> Option<&str> {
        self.labels().get(keys::SITE).map(String::as_str)
    }

    pub fn conditions(&self) -> &[Condition] {
        self.status.as_ref().map_or(&[], |status| &status.conditions)
    }
}
