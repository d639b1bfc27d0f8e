//! Runs on a host and writes or erases its disk.

mod choose;
mod disk;
mod download;
mod erase;
mod error;
mod install;
mod operator;
pub mod platform;
mod progress;
mod retry;
mod seed;
mod table;

use machineops_install_protocol::{Event, Job, Task};

pub use error::Error;
use operator::Operator;
use platform::Platform;

/// One whole boot's work: redeems the job, chooses the disk, writes or erases it, and reports the outcome.
///
/// Nothing is written before the operator has acknowledged the disk, or after it has refused a report.
/// Blocks, so it must not be called on an async runtime's own threads.
pub fn run(job: &Job, platform: &dyn Platform) -> Result<(), Error> {
    // Fails only if a provider is already installed.
    #[allow(deprecated, reason = "ring is the one TLS provider of this workspace")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let operator = Operator::new(job, platform)?;
    match work(&operator, platform) {
        Ok(()) => operator.report(Event::Done),
        Err(error) => {
            if let Some(reason) = error.reason() {
                let failed = Event::Failed { reason: reason.into(), message: error.with_causes() };
                platform.log(&format!("failed: {}", error.with_causes()));
                if let Err(unreported) = operator.report(failed) {
                    platform.log(&unreported.with_causes());
                }
            }
            Err(error)
        }
    }
}

fn work(operator: &Operator, platform: &dyn Platform) -> Result<(), Error> {
    let order = operator.redeem(platform.identity().map_err(Error::Inspect)?)?;
    let disks = platform.disks().map_err(Error::Inspect)?;
    let disk = choose::root_disk(&disks, &order.hints, order.recorded_disk.as_ref())?;
    platform.log(&format!("the root disk is {}", choose::describe(disk)));
    match &order.task {
        Task::Install(install) => {
            seed::refuse_rivals(platform, disks.iter().filter(|other| other.name != disk.name))?;
            install::install(install, disk, operator, platform)
        }
        Task::Erase => erase::erase(&mut disk::RootDisk::acquire(disk, operator, platform)?)
            .map_err(|source| operator.explain_write_error(source)),
    }
}
