//! Runs on a host and writes or erases its disks.

mod choose;
mod connect;
mod console;
mod disk;
mod download;
mod erase;
mod error;
mod install;
mod kernel;
mod operator;
pub mod platform;
mod progress;
mod retry;
mod seed;
mod table;

use machineops_install_protocol::{Event, Job, Survey, Task};

use console::Console;
pub use error::Error;
use operator::Operator;
use platform::Platform;

/// One whole boot's work: joins the network, redeems the job, chooses the disk, writes or erases it, and reports the
/// outcome.
///
/// Nothing is written before the operator has acknowledged the disk, or after it has refused a report.
/// Blocks, so it must not be called on an async runtime's own threads.
pub fn run(job: &Job, platform: &dyn Platform) -> Result<(), Error> {
    // Fails only if a provider is already installed.
    #[allow(deprecated, reason = "ring is the one TLS provider of this workspace")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    connect_and_work(job, platform)
}

fn connect_and_work(first: &Job, platform: &dyn Platform) -> Result<(), Error> {
    let console = &Console::new(platform);
    console.log(format!("operation {}, reporting to {}", first.operation, first.report_url));
    let operator = Operator::new(first, console)?;
    let mut ending = connect::connect(first.network.as_ref(), console).and_then(|()| attempt(&operator));
    let Some(host) = &first.standby_for else {
        return match ending? {
            // If this fails, the operator cycles the power in the end.
            Finished::InstallWithKernel => start_kernel(platform).map_err(Error::Interrupted),
            Finished::Install | Finished::Erase => Ok(()),
        };
    };
    if let Err(error @ (Error::NoCard { .. } | Error::Network(_) | Error::Unreachable { .. })) = &ending
        && !operator.has_given_order()
    {
        // No job could reach it here, and the disks are as they were.
        platform.log(&format!("going back to the old system: {}", error.with_causes()));
        return platform.restart().map_err(Error::Interrupted);
    }
    // Nothing else could start this server, so it stays up until it has a system.
    loop {
        match ending {
            Ok(Finished::Install) => return platform.restart().map_err(Error::Interrupted),
            Ok(Finished::InstallWithKernel) => {
                return start_kernel(platform).or_else(|_| platform.restart()).map_err(Error::Interrupted);
            }
            Err(error @ Error::Interrupted(_)) => return Err(error),
            Err(error) => platform.log(&format!("stopped: {}", error.with_causes())),
            Ok(Finished::Erase) => {}
        }
        let console = &Console::new(platform);
        let job = Operator::new(first, console)?.await_job(host)?;
        console.log(format!("operation {}", job.operation));
        ending = Operator::new(&job, console).and_then(|operator| attempt(&operator));
    }
}

fn start_kernel(platform: &dyn Platform) -> std::io::Result<()> {
    platform.log("starting the new system by kexec");
    platform.start_kernel().inspect_err(|error| platform.log(&format!("kexec failed: {error}")))
}

#[derive(PartialEq)]
enum Finished {
    Install,
    /// The new system's kernel is loaded, and is started once the operator knows.
    InstallWithKernel,
    Erase,
}

fn attempt(operator: &Operator) -> Result<Finished, Error> {
    let console = operator.console;
    match work(operator) {
        Ok(finished) => {
            console.log("all is on the disk");
            let done = if finished == Finished::InstallWithKernel { Event::DoneWithKexec } else { Event::Done };
            operator.report(done).map(|()| finished)
        }
        Err(error) => {
            if let Some(reason) = error.reason() {
                let failed = Event::Failed { reason: reason.into(), message: error.with_causes() };
                console.log(format!("failed: {}", error.with_causes()));
                if let Err(unreported) = operator.report(failed) {
                    console.log(unreported.with_causes());
                }
            }
            Err(error)
        }
    }
}

fn work(operator: &Operator) -> Result<Finished, Error> {
    let (console, platform) = (operator.console, operator.console.platform);
    let disks = platform.disks().map_err(Error::Inspect)?;
    let nics = platform.nics().map_err(Error::Inspect)?;
    disks.iter().for_each(|disk| console.log(format!("found the disk {}", choose::describe(disk))));
    console.log(format!("found these network cards: {}", connect::list(&nics)));

    let order = operator.redeem(Survey { disks: disks.clone(), nics })?;
    if let Err(error) = platform.set_clock(order.now) {
        console.log(format!("the clock stays as it is: {error}"));
    }
    let root = choose::root_disk(&disks, &order.hints, order.recorded_disk.as_ref())?;
    console.log(format!("the root disk is {}", root.name));
    progress::reporting(operator, |progress| match &order.task {
        Task::Install(install) => {
            seed::refuse_rivals(platform, disks.iter().filter(|other| other.name != root.name))?;
            install::install(install, root, operator, progress)
        }
        Task::Erase(task) => {
            choose::require_writable(&disks, if task.all_disks { &order.used_disks } else { &[] })?;
            erase::erase(*task, root, &disks, operator, progress).map(|()| Finished::Erase)
        }
    })
}
