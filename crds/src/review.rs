use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{NAME_PATTERN, TENANT_PATTERN, is_false};
use crate::{Drain, Erase, Failure, Finding, NameRef, OperationKind, ReleaseRequest, Step};

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "MachineReview", status = "MachineReviewStatus")]
#[kube(
    doc = "A question to the operator, behind `--dry-run`, `doctor` and `orphans`. It changes nothing, and lasts an hour at most."
)]
#[x_kube(validation = Rule::new(
    "[has(self.operation), has(self.allocate), has(self.spareFor), has(self.release), has(self.doctor), has(self.orphans)]\
     .filter(x, x).size() == 1"
).message("give exactly one of operation, allocate, spareFor, release, doctor and orphans"))]
#[serde(rename_all = "camelCase")]
pub struct MachineReviewSpec {
    /// What would this operation do?
    pub operation: Option<ReviewedOperation>,
    /// What would an allocation of this MachineClass do?
    pub allocate: Option<NameRef>,
    /// What would the spare of this MachineAllocation do?
    pub spare_for: Option<NameRef>,
    /// What would this release do?
    pub release: Option<ReviewedRelease>,
    /// Does the operator reach all that it needs?
    pub doctor: Option<DoctorRequest>,
    /// What does this installation own that no object accounts for?
    pub orphans: Option<DoctorRequest>,
    /// With `allocate`: for this tenant.
    #[schemars(length(max = 63), pattern(TENANT_PATTERN))]
    pub tenant: Option<String>,
}

/// The fields are those of a MachineOperation.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReviewedOperation {
    pub operation_kind: OperationKind,
    #[schemars(length(max = 253), pattern(NAME_PATTERN))]
    pub machine_ref: Option<String>,
    #[schemars(length(max = 253), pattern(NAME_PATTERN))]
    pub host_ref: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
    pub drain: Option<Drain>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReviewedRelease {
    pub allocation_ref: NameRef,
    #[serde(default)]
    pub request: ReleaseRequest,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DoctorRequest {
    /// Only the operator of this Site answers. If absent, any.
    pub site_name: Option<String>,
}

/// It is present once an operator is at work on the answer.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineReviewStatus {
    #[serde(skip_serializing_if = "is_false")]
    pub done: bool,
    pub preview: Option<Preview>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// The first 1,000. What could not be examined is in `findings`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub orphans: Vec<Orphan>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Orphan {
    pub kind: OrphanKind,
    pub name: String,
    pub detail: String,
    /// By the operator that runs now.
    pub first_seen: k8s_openapi::apimachinery::pkg::apis::meta::v1::Time,
    /// When it will be removed, or why it will not.
    pub fate: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum OrphanKind {
    Instance,
    Token,
    Media,
    Claim,
}

/// What the engine would decide now.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Preview {
    pub host: Option<String>,
    pub serial: Option<String>,
    /// For an allocation: the other free Hosts that it is as likely to take.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub equal_hosts: Vec<String>,
    pub instance: Option<String>,
    pub node: Option<String>,
    /// Why it would not be done.
    pub refusal: Option<Failure>,
    /// What it would wait for before its first step.
    pub waits_for: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// The disks whose contents would be lost.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disks: Vec<String>,
    pub erase: Option<Erase>,
    pub image_before: Option<String>,
    pub image_after: Option<String>,
    /// The pods that would have to leave the Node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<LeavingPod>,
    pub drain: Option<Drain>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LeavingPod {
    /// With its namespace.
    pub name: String,
    /// Why the API server would refuse its eviction.
    pub blocked_by: Option<String>,
    /// Nothing would start it again elsewhere.
    #[serde(default, skip_serializing_if = "is_false")]
    pub unowned: bool,
}
