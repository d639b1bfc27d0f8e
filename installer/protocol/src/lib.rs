//! What the operator and the installer say to each other.
//!
//! The boot image carries a [`Job`]. The installer posts a [`Redeem`] and gets an [`Order`], then posts a [`Report`]
//! for each [`Event`]. Every request may be repeated. A 5xx reply or none means "try again". Any 4xx reply
//! carries a [`Refusal`], and the installer must then write nothing more.

mod disk_match;
pub mod image;
mod job;
mod messages;

pub use job::{JOB_PATH, JOB_SLOT_BYTES, Job, JobError, empty_job_slot};
pub use messages::{
    Caller, DiskHints, DiskIdentity, Event, Install, MachineIdentity, Order, REDEEM_PATH, REPORT_INTERVAL, REPORT_PATH,
    Redeem, Refusal, Report, Task,
};

/// Secrets are written out only here, on their way to the one party that needs them.
fn expose<S: serde::Serializer>(secret: &secrecy::SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(secrecy::ExposeSecret::expose_secret(secret))
}
