//! The few kilobytes that make the constant boot image one operation's own.

use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::Network;

/// Where the job lies in the boot image's FAT volume. systemd-stub hands the files of this folder to the initramfs,
/// so the installer needs no driver for the virtual CD.
pub const JOB_PATH: &str = "loader/credentials/machineops-job.cred";

/// Where the installer then finds it.
pub const JOB_PATH_IN_INITRAMFS: &str = "/.extra/global_credentials/machineops-job.cred";

/// The size of that file. It never changes, so the operator can lay a job over it without touching the file system.
pub const JOB_SLOT_BYTES: usize = 16 * 1024;

const EMPTY_SLOT_MARK: &[u8] = b"machineops job slot, format 1\n";

/// What the base image holds at [`JOB_PATH`], in one piece. The operator finds the place by these bytes.
pub fn empty_job_slot() -> Vec<u8> {
    pad(EMPTY_SLOT_MARK.to_vec())
}

fn pad(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(JOB_SLOT_BYTES, b' ');
    bytes
}

/// Unknown fields are refused: an installer that is older than its operator must not skip part of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Job {
    /// The MachineOperation's name.
    pub operation: String,
    /// The one secret on the media.
    #[serde(serialize_with = "crate::expose")]
    pub ticket: SecretString,
    /// `https://`, with no trailing slash.
    pub report_url: String,
    /// The only certificate authority to trust at `report_url`, as PEM.
    pub report_ca: String,
    /// If absent, DHCP on every card.
    pub network: Option<Network>,
    /// The name of a Host that has no BMC. Its installer restarts the machine after an install, and asks for another
    /// job after any other end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby_for: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error("this boot image holds no job: boot the image that the operator serves, not its base")]
    Empty,
    #[error("the job takes {0} bytes, over the limit of {JOB_SLOT_BYTES}")]
    TooLarge(usize),
    #[error("the job cannot be read: build the installer from the same release as the operator")]
    Malformed(#[source] serde_json::Error),
}

impl Job {
    pub fn to_slot(&self) -> Result<Vec<u8>, JobError> {
        let json = serde_json::to_vec(self).map_err(JobError::Malformed)?;
        if json.len() > JOB_SLOT_BYTES {
            return Err(JobError::TooLarge(json.len()));
        }
        Ok(pad(json))
    }

    pub fn from_slot(slot: &[u8]) -> Result<Self, JobError> {
        if slot.len() > JOB_SLOT_BYTES {
            return Err(JobError::TooLarge(slot.len()));
        }
        if slot.starts_with(EMPTY_SLOT_MARK) {
            return Err(JobError::Empty);
        }
        serde_json::from_slice(slot).map_err(JobError::Malformed)
    }
}
