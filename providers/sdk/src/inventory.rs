use std::collections::BTreeMap;

use crate::{HardwareIdentity, LoginRecord, RunningSystem};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Identity, power and health. Asked before every change, so it must be cheap, and fresh.
    State,
    /// The hardware list as well.
    Full,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Observation {
    pub identity: HardwareIdentity,
    pub power: PowerState,
    pub health: Option<Health>,
    /// The provider's own name for the host, such as the path of a Redfish System.
    pub native_id: Option<String>,
    /// `sha256:<hex>` of the certificate that the endpoint showed, or the line of its SSH key.
    pub peer_fingerprint: Option<String>,
    /// Present for [`Depth::Full`].
    pub inventory: Option<Inventory>,
    /// For [`Depth::Full`], from a provider that looks from inside the host.
    pub system: Option<RunningSystem>,
    pub logins: LoginRecord,
}

/// A host between the two states is `Unknown`, never `Off`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PowerState {
    On,
    Off,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Ok,
    Warning,
    Critical,
}

/// What is unknown is left out.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Inventory {
    pub manufacturer: Option<String>,
    pub model: Option<String>,
    pub serial: Option<String>,
    /// As Kubernetes spells it: `amd64`, `arm64`.
    pub architecture: Option<String>,
    pub cpu_sockets: Option<u32>,
    pub cpu_threads: Option<u32>,
    pub memory_bytes: Option<u64>,
    pub gpus: Option<u32>,
    /// Lower case, with colons.
    pub macs: Vec<String>,
    pub disks: Vec<Disk>,
    /// Versions by component: `bios`, `bmc`.
    pub firmware: BTreeMap<String, String>,
    /// Some part could not be read just now, so it is worth asking again.
    pub incomplete: bool,
}

impl Inventory {
    /// From DMI's serial, which may be a placeholder, and what `uname -m` prints.
    pub fn take_from_linux(&mut self, serial: Option<String>, machine: Option<&str>) {
        self.serial = serial.filter(|it| !HardwareIdentity::new(None, [it]).is_unknown());
        self.architecture = machine.map(|it| it.replace("x86_64", "amd64").replace("aarch64", "arm64"));
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Disk {
    pub serial: Option<String>,
    pub size_bytes: Option<u64>,
}
