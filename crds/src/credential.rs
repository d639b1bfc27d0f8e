use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "MachineOperationCredential", category = "machineops")]
#[kube(shortname = "mocred", doc = "A cloud provider's credential for one Site. A Host names its own Secret instead.")]
#[kube(status = "CredentialStatus")]
#[kube(printcolumn(name = "Site", type_ = "string", json_path = ".spec.siteName"))]
#[kube(printcolumn(name = "Provider", type_ = "string", json_path = ".spec.provider"))]
#[kube(printcolumn(name = "Mode", type_ = "string", json_path = ".spec.auth.mode"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct MachineOperationCredentialSpec {
    /// If absent, it is for the classes and Machines that have no Site.
    pub site_name: Option<String>,
    pub provider: String,
    #[serde(default)]
    pub auth: Auth,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Auth {
    pub mode: Option<AuthMode>,
    /// For `ExternalPlugin`. Only the provider knows what its keys mean.
    pub secret_ref: Option<SecretRef>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    pub namespace: Option<String>,
    pub name: Option<String>,
}

/// `WorkloadIdentity` is the operator's own identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AuthMode {
    WorkloadIdentity,
    ExternalPlugin,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CredentialStatus {
    pub observed_generation: Option<i64>,
    pub conditions: Vec<Condition>,
}
