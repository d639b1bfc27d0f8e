//! What a provider sees of, and needs for, a system that runs on a host.

use std::ops::Range;

use secrecy::SecretString;
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RunningSystem {
    /// The link that has the default route, or why that cannot be put in these terms.
    pub uplink: Option<Result<Uplink, String>>,
    /// Every whole disk.
    pub disks: Vec<SystemDisk>,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Uplink {
    /// One, unless they are bonded.
    pub macs: Vec<String>,
    pub bond_mode: Option<String>,
    pub vlan: Option<u16>,
    pub mtu: Option<u16>,
    /// Each with its prefix length. With none, DHCP.
    pub addresses: Vec<String>,
    /// IPv4 first.
    pub gateways: Vec<String>,
    pub dns: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct SystemDisk {
    pub name: String,
    pub serial: Option<String>,
    pub wwn: Option<String>,
    pub model: Option<String>,
    pub by_path: Option<String>,
    pub size_bytes: u64,
    pub sector_bytes: u64,
    pub rotational: bool,
    /// It is neither removable nor read-only.
    pub is_usable: bool,
    /// The root file system lies on it, or a part of that.
    pub holds_root: bool,
    /// A volume on it has the label by which cloud-init finds its user data.
    pub has_seed: bool,
}

/// A file that the host is to fetch, and its way there.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Download {
    pub url: String,
    /// The value of that header, for the URL's own server only.
    pub authorization: Option<SecretString>,
    pub proxy: Option<String>,
    /// As the variable `NO_PROXY` has it.
    pub no_proxy: String,
    /// PEM certificates to trust beside the public ones.
    pub ca_bundle: String,
}

/// Where in [`crate::StepRequest::installer_url`] a running system finds what it needs to start the installer.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BootFiles {
    /// The only certificate authority to trust at that URL, as PEM.
    pub ca: String,
    pub kernel: Range<u64>,
    pub initramfs: Range<u64>,
    pub job: Range<u64>,
    /// Where the job must lie in the initramfs.
    pub job_path: String,
    pub command_line: String,
}

/// How a script ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Output {
    /// Absent if it was stopped at its time limit. A signal gives 128 and its number.
    pub exit_code: Option<i32>,
    /// The last [`Self::TAIL_BYTES`] of each.
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub const TAIL_BYTES: usize = 16 * 1024;
}

/// What lets a provider into a system that is yet to be installed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Access {
    /// One more layer of its user data.
    pub cloud_config: SecretString,
    /// The line of the SSH key that it will show.
    pub host_key: String,
}

impl Access {
    pub fn new(cloud_config: SecretString, host_key: String) -> Self {
        Self { cloud_config, host_key }
    }
}
