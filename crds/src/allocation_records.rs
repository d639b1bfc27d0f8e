//! What the operator and the plugin keep in an allocation's annotations.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::is_false;
use crate::{
    ContentRef, Drain, Erase, Failure, MachineAllocation, Network, Offering, Quarantine, Recipe, Record, RootDisk,
    Template, UidRef, VersionRef, keys,
};

/// What was chosen for an allocation. It changes only while nothing has been created.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    #[serde(rename = "classUID")]
    pub class_uid: String,
    pub class_generation: Option<i64>,
    pub class_revision: String,
    pub provider: String,
    pub site_name: Option<String>,
    #[serde(rename = "siteUID")]
    pub site_uid: Option<String>,
    pub credential: Option<UidRef>,
    pub provider_config: Option<ContentRef>,
    /// The Host. In a cloud there is none.
    pub host_name: Option<String>,
    /// In a cloud: what the provider planned to call the instance.
    #[serde(rename = "hostProviderID")]
    pub host_provider_id: Option<String>,
    pub host_image: Option<String>,
    /// The provider gives the Node its provider ID.
    #[serde(rename = "providerSetsNodeID", default, skip_serializing_if = "is_false")]
    pub provider_sets_node_id: bool,
    /// Absent if the Node gets a new system.
    pub origin: Option<Origin>,
    /// The one that an adopted Node already had, which can never change.
    #[serde(rename = "nodeProviderID")]
    pub node_provider_id: Option<String>,
    pub offering: Offering,
    pub configuration: VersionRef,
    pub template: Template,
    pub root_disk: Option<RootDisk>,
    /// The class's defaults, for when the class is gone.
    pub network: Option<Network>,
    pub erase: Option<Erase>,
    #[serde(flatten)]
    pub recipe: Recipe,
}

/// How a system that we did not install came to be the allocation's Node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Origin {
    Joined,
    Adopted,
}

impl Origin {
    pub fn of(allocation: Option<&MachineAllocation>) -> Result<Option<Self>, crate::RecordError> {
        Ok(allocation.map(Snapshot::read).transpose()?.flatten().and_then(|snapshot| snapshot.origin))
    }
}

impl Record for Snapshot {
    const KEY: &'static str = keys::SNAPSHOT;
}

/// An allocation's operations. One runs only if it is entered here, and one that is entered is never made again.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// Why the allocation failed with no operation to show for it.
    pub refusal: Option<Failure>,
    /// The Hosts or offerings that were given up before anything was created.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tried: Vec<Tried>,
    pub allocate: Option<LedgerEntry>,
    /// A signal that retired the allocation, and that could go away again.
    pub retired: Option<String>,
    /// The allocation that was made to take this one's place.
    pub spare: Option<String>,
    pub release: Option<LedgerEntry>,
    /// The [`ReleaseRequest::retry`] that came with a restore. That permission may be long out of date.
    pub restored_retry: Option<u32>,
    /// The Machine is gone and the Host is given back.
    pub closed: bool,
}

impl Record for Ledger {
    const KEY: &'static str = keys::LEDGER;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tried {
    pub name: String,
    pub failure: Failure,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LedgerEntry {
    pub operation: UidRef,
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Complete,
    Failed(Failure),
    /// It failed before anything was sent that could change or create a host.
    Untouched(Failure),
}

impl Ending {
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Complete => None,
            Self::Failed(failure) | Self::Untouched(failure) => Some(failure),
        }
    }
}

impl LedgerEntry {
    pub fn failure(&self) -> Option<&Failure> {
        self.ending.as_ref()?.failure()
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ReleaseRequest {
    /// Raising it tries a failed release again.
    #[schemars(with = "i32", range(min = 0))]
    pub retry: u32,
    pub drain: Option<Drain>,
    /// Set the Host aside instead of erasing it.
    pub quarantine: Option<Quarantine>,
    /// Erase a Host that would otherwise only leave the cluster.
    #[serde(skip_serializing_if = "is_false")]
    pub erase: bool,
    /// First claim another Host, with an allocation like this one.
    #[serde(skip_serializing_if = "is_false")]
    pub spare: bool,
    /// Go ahead although the Node runs the control plane.
    #[serde(skip_serializing_if = "is_false")]
    pub allow_control_plane: bool,
    /// A pool or a repair asked for it, so it keeps to the class's disruption budget.
    #[serde(skip_serializing_if = "is_false")]
    pub automatic: bool,
}

impl Record for ReleaseRequest {
    const KEY: &'static str = keys::RELEASE;
}
