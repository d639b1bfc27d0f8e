//! What the operator and the installer say to each other.
//!
//! The boot image carries a [`Job`]. The installer posts a [`Redeem`] and gets an [`Order`], then posts a [`Report`]
//! for each [`Event`]. Every request may be repeated. A 5xx reply or none means "try again". Any 4xx reply
//! carries a [`Refusal`], and the installer must then write nothing more.

mod disk_match;
pub mod image;
mod job;
mod log;
mod messages;
mod network;

pub use job::{JOB_PATH, JOB_PATH_IN_INITRAMFS, JOB_SLOT_BYTES, Job, JobError, empty_job_slot};
pub use log::Log;
pub use messages::{
    Caller, Disk, DiskHints, DiskIdentity, Erase, EraseMethod, Event, ImageSource, Install, MachineIdentity,
    NEXT_JOB_PATH, NextJob, Nic, Order, REDEEM_PATH, REPORT_INTERVAL, REPORT_PATH, Redeem, Refusal, Report, Survey,
    Task,
};
pub use network::{BondMode, Mac, Network};

/// Secrets are written out only here, on their way to the one party that needs them.
fn expose<S: serde::Serializer>(secret: &secrecy::SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(secrecy::ExposeSecret::expose_secret(secret))
}

fn expose_any<S: serde::Serializer>(secret: &Option<secrecy::SecretString>, serializer: S) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&secret.as_ref().map(secrecy::ExposeSecret::expose_secret), serializer)
}
