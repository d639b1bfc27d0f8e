//! What the operator keeps in a Host's annotations.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Record, keys};

/// What tells one physical machine from another.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Identity {
    pub uuid: Option<String>,
    pub serials: Vec<String>,
}

impl Record for Identity {
    const KEY: &'static str = keys::IDENTITY;
}

/// A disk as the installer saw it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChosenDisk {
    pub serial: Option<String>,
    pub wwn: Option<String>,
    pub model: Option<String>,
    pub by_path: Option<String>,
    pub size_bytes: i64,
}

impl Record for ChosenDisk {
    const KEY: &'static str = keys::ROOT_DISK;
}

/// The last change to the root disk. `Written` and `Erasing` are stored before the first write, `Erased` after the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiskRecord {
    pub state: DiskState,
    pub operation: String,
    pub at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DiskState {
    Written,
    Erasing,
    Erased,
    /// Released under the erase policy `None`.
    Kept,
}

impl Record for DiskRecord {
    const KEY: &'static str = keys::DISK_STATE;
}
