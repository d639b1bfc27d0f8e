//! What the operator keeps in a Host's annotations.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{ErasePolicy, Network, Record, RootDisk, SshSpec, Survey, keys};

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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsedDisks(pub Vec<ChosenDisk>);

impl UsedDisks {
    /// A disk with neither serial nor WWN could not be told from its replacement, or found in another slot.
    pub fn add(&mut self, survey: &Survey) {
        let writable = survey.disks.iter().filter(|it| !it.removable && !it.read_only && it.identity.size_bytes > 0);
        for disk in writable.map(|it| &it.identity).filter(|it| it.serial.is_some() || it.wwn.is_some()) {
            if !self.0.iter().any(|known| (&known.serial, &known.wwn) == (&disk.serial, &disk.wwn)) {
                self.0.push(ChosenDisk { model: None, by_path: None, ..disk.clone() });
            }
        }
    }
}

impl Record for UsedDisks {
    const KEY: &'static str = keys::USED_DISKS;
}

/// The last change to the root disk. `Written` and `Erasing` are stored before the first write, `Erased` after the last.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiskRecord {
    pub state: DiskState,
    /// For a release.
    pub policy: Option<ErasePolicy>,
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

/// OpenSSH public key lines.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SshPins {
    pub host: Option<String>,
    /// The `spec.ssh.hostKey` of the system that an install has overwritten. Any other value there wins over `host`.
    pub replaces: Option<String>,
    pub bastion: Option<String>,
}

impl SshPins {
    pub fn host_key<'a>(&'a self, spec: &'a SshSpec) -> Option<&'a String> {
        self.named_by(spec).or(self.host.as_ref())
    }

    pub fn named_by<'a>(&self, spec: &'a SshSpec) -> Option<&'a String> {
        spec.server.host_key.as_ref().filter(|key| Some(*key) != self.replaces.as_ref())
    }
}

impl Record for SshPins {
    const KEY: &'static str = keys::SSH_PINS;
}

/// How the running system is set up. An install uses it where the Host's spec is silent.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FoundSetup {
    pub network: Option<Network>,
    /// Why there is no `network`.
    pub network_problem: Option<String>,
    pub root_disk: Option<RootDisk>,
}

impl Record for FoundSetup {
    const KEY: &'static str = keys::FOUND_SETUP;
}

/// Written with a claim, and removed by a full or secure erase of all disks.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LastTenant {
    pub tenant: Option<String>,
    /// The ID of the first allocation since that erase.
    pub since: String,
}

impl Record for LastTenant {
    const KEY: &'static str = keys::LAST_TENANT;
}
