//! The JSON bodies that travel over TLS. The operator's messages refuse unknown fields, as the job does.

use std::time::Duration;

use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::{Log, Mac};

pub const REDEEM_PATH: &str = "/v1/redeem";
pub const REPORT_PATH: &str = "/v1/report";
pub const NEXT_JOB_PATH: &str = "/v1/next";

/// The time between two [`Event::Progress`] reports. Each costs a write to the API server.
pub const REPORT_INTERVAL: Duration = Duration::from_secs(5);

/// One boot of one job.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    pub operation: String,
    #[serde(serialize_with = "crate::expose")]
    pub ticket: SecretString,
    /// Random, and drawn once for each boot. The operator serves only the first that it sees.
    #[serde(serialize_with = "crate::expose")]
    pub boot: SecretString,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Redeem {
    pub caller: Caller,
    pub machine: MachineIdentity,
    pub survey: Survey,
}

/// The reply is a [`crate::Job`], or `null` while there is none.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NextJob {
    pub host: String,
    /// Of the job with which this installer was started.
    #[serde(serialize_with = "crate::expose")]
    pub ticket: SecretString,
}

/// All that the installer found, including what it must not write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Survey {
    pub disks: Vec<Disk>,
    pub nics: Vec<Nic>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Disk {
    /// The kernel's name, good for this boot only.
    pub name: String,
    pub identity: DiskIdentity,
    pub sector_bytes: u64,
    pub rotational: bool,
    pub removable: bool,
    pub read_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Nic {
    /// The kernel's name, good for this boot only.
    pub name: String,
    pub mac: Mac,
    pub driver: Option<String>,
    pub has_link: bool,
}

/// As the machine's own firmware gives it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineIdentity {
    pub uuid: Option<String>,
    /// The product's and the board's. Not the chassis's, which blades share.
    pub serials: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Order {
    pub task: Task,
    /// All must hold, for exactly one fixed, writable disk.
    pub hints: DiskHints,
    /// The disk that an earlier install chose. If given, no other disk will do.
    pub recorded_disk: Option<DiskIdentity>,
    /// Disks that may hold data. An erase of all disks fails if it cannot write one of them.
    #[serde(default)]
    pub used_disks: Vec<DiskIdentity>,
    /// The operator's time, in seconds since 1970. With a wrong clock, the image server's certificate is refused.
    pub now: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    Install(Box<Install>),
    Erase(Erase),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Erase {
    pub method: EraseMethod,
    /// Every fixed, writable disk, and not the root disk alone.
    pub all_disks: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum EraseMethod {
    /// Partition tables and file system signatures.
    #[default]
    Metadata,
    Full,
    /// The drive's own erase.
    Secure,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Install {
    pub image: ImageSource,
    /// The files of the NoCloud seed.
    #[serde(serialize_with = "crate::expose")]
    pub user_data: SecretString,
    pub meta_data: String,
    pub network_config: Option<String>,
    /// Start the new system by kexec, if its kernel can be found and loaded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub kexec: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImageSource {
    pub url: String,
    /// `sha256:<64 hex digits>`, of the file as served.
    pub checksum: String,
    /// For a registry: the value of that header. Once it has run out, redeeming again gives a new one.
    #[serde(serialize_with = "crate::expose_any")]
    pub authorization: Option<SecretString>,
    pub proxy: Option<String>,
    /// As the variable `NO_PROXY` has it.
    pub no_proxy: String,
    /// PEM certificates to trust beside the public ones.
    pub ca_bundle: String,
}

impl ImageSource {
    pub const MOST_REDIRECTS: u32 = 10;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DiskHints {
    pub serial: Option<String>,
    pub wwn: Option<String>,
    pub model: Option<String>,
    pub by_path: Option<String>,
    pub min_bytes: Option<u64>,
    pub max_bytes: Option<u64>,
    pub rotational: Option<bool>,
}

/// What finds a disk again after a reboot. Kernel names such as `nvme0n1` do not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DiskIdentity {
    pub serial: Option<String>,
    pub wwn: Option<String>,
    pub model: Option<String>,
    pub by_path: Option<String>,
    pub size_bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub caller: Caller,
    pub event: Event,
    pub log: Log,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    /// Asks for leave to write this disk. Nothing is written until the operator has stored it and answered.
    DiskChosen(DiskIdentity),
    /// Bytes of the disk image after decompression, or of the disks to fill. With no total, it is only a sign of life.
    Progress { done_bytes: u64, total_bytes: u64 },
    /// All is flushed. Unless the job has `standby_for`, the installer now waits, and the operator cuts the power.
    Done,
    /// All is flushed. Once it has its answer, the installer starts the new system, so the power must stay on.
    DoneWithKexec,
    /// `reason` is one CamelCase word.
    Failed { reason: String, message: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub message: String,
}
