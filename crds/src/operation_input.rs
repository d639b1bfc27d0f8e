use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::is_false;
use crate::{
    Agent, ContentRef, Erase, ErasePolicy, Identity, Isolation, NameRef, Network, Offering, OwnedResource,
    ProvisioningFormat, Recipe, RootDisk, SiteAccess, Taint, UidRef, VersionRef,
};

/// Frozen at the start. Later edits to the Machine, its Host or its configuration do not reach it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Input {
    /// Of the Host, or of a cloud instance's Machine.
    #[serde(rename = "hostUID")]
    pub host_uid: String,
    /// The claim that the host must still have before each change to it.
    #[serde(rename = "allocationID")]
    pub allocation_id: Option<String>,
    /// The hardware that must answer before each change to a Host.
    pub identity: Identity,
    pub instance: Option<InstanceInput>,
    pub provider_ref: Option<ProviderObject>,
    pub host_image: Option<String>,
    pub host_image_checksum: Option<String>,
    pub image_pull_secret_ref: Option<NameRef>,
    pub provisioning_format: Option<ProvisioningFormat>,
    pub root_disk: Option<RootDisk>,
    pub network: Option<Network>,
    pub erase: Option<Erase>,
    /// As in the MachineClass.
    #[serde(skip_serializing_if = "is_false")]
    pub kexec: bool,
    pub node: Option<NodeInput>,
    pub bootstrap: Option<BootstrapInput>,
    pub configuration: Option<VersionRef>,
    pub class_revision: Option<String>,
    /// For a HostExec.
    pub script: Option<ContentRef>,
    /// The system was joined as it is, so leaving undoes only what that join did.
    #[serde(skip_serializing_if = "is_false")]
    pub was_joined: bool,
    /// Each in the order of its steps.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<AsInClass>")]
    pub hooks: Vec<crate::Hook>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<AsInClass>")]
    pub probes: Vec<crate::Probe>,
}

/// A copy of what was validated in a spec. Its rules would be over the cost limit in a list of targets.
#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true), description = "As in a MachineClass.")]
struct AsInClass {}

impl Input {
    /// For a release.
    pub fn erase_policy(&self) -> Option<ErasePolicy> {
        self.erase.map(|erase| erase.policy.unwrap_or_default())
    }

    /// The ConfigMaps that must last until the host has its user data.
    pub fn config_maps(&self) -> impl Iterator<Item = &ContentRef> {
        let provider_config = self.instance.iter().flat_map(|instance| &instance.provider_config);
        self.bootstrap.iter().flat_map(|bootstrap| bootstrap.recipe.config_maps()).chain(provider_config)
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct InstanceInput {
    pub provider: String,
    pub site_name: Option<String>,
    /// The provider's name for the instance at the start. Each call reads the present one from the Machine.
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    /// For an allocated instance: the Site and the credential at the start.
    pub authority: Option<Authority>,
    /// They are not those under which the instance was made.
    #[serde(skip_serializing_if = "is_false")]
    pub authority_replaced: bool,
    pub provider_config: Option<ContentRef>,
    pub offering: Option<Offering>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owned_resources: Vec<OwnedResource>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Authority {
    #[serde(rename = "siteUID")]
    pub site_uid: Option<String>,
    pub credential: Option<UidRef>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderObject {
    pub api_group: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub generation: Option<i64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeInput {
    pub name: String,
    /// Absent until a provider that gives its own has reported it.
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    /// A cloud controller manager sets the provider ID, and not the kubelet.
    #[serde(skip_serializing_if = "is_false")]
    pub external_cloud_provider: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub startup_taints: Vec<Taint>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BootstrapInput {
    pub recipe: Recipe,
    pub site: SiteAccess,
    pub kubernetes_version: Option<String>,
    pub agent: Agent,
    pub isolation: Isolation,
    /// The operator allowed `isolation: container` at the start.
    #[serde(skip_serializing_if = "is_false")]
    pub container_isolation: bool,
    /// The host keeps its system, and with that any kubelet that it has.
    #[serde(skip_serializing_if = "is_false")]
    pub as_is: bool,
}
