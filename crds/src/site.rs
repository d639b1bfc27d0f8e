use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::NamespacedRef;

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "Site", category = "machineops", shortname = "st")]
#[kube(doc = "A place with hosts in it. An operator may be limited to one.")]
pub struct SiteSpec {}

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "MachineOperationCredential", category = "machineops")]
#[kube(shortname = "mocred", doc = "A cloud provider's credential for one Site. A Host names its own Secret instead.")]
#[kube(printcolumn(name = "Site", type_ = "string", json_path = ".spec.siteName"))]
#[kube(printcolumn(name = "Provider", type_ = "string", json_path = ".spec.provider"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct MachineOperationCredentialSpec {
    pub site_name: String,
    pub provider: String,
    pub auth: Auth,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Auth {
    pub mode: AuthMode,
    pub secret_ref: Option<NamespacedRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AuthMode {
    WorkloadIdentity,
    ExternalPlugin,
}
