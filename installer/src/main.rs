//! The program that the boot image starts.

mod linux;

use std::fs;
use std::process::ExitCode;

use anyhow::Context;
use machineops_install_protocol::{JOB_PATH_IN_INITRAMFS, Job};
use machineops_installer::platform::Platform;

use linux::Linux;

/// The boot image's kernel command line has this word, and no running system's should.
const BOOT_FLAG: &str = "machineops.installer";

fn main() -> ExitCode {
    if !booted_as_installer(&fs::read_to_string("/proc/cmdline").unwrap_or_default()) {
        eprintln!(
            "machineops-installer overwrites disks, and runs only from its boot image \
             (the kernel command line lacks {BOOT_FLAG}): build that with `hack/images installer`"
        );
        return ExitCode::FAILURE;
    }
    match work() {
        Ok(()) => Linux.log("done"),
        Err(error) => Linux.log(&format!("stopped: {error:#}")),
    }
    // A reboot could find the CD still in the drive, and come back here for ever.
    Linux.log("waiting for the power to be cut");
    loop {
        std::thread::park();
    }
}

fn work() -> anyhow::Result<()> {
    let path = JOB_PATH_IN_INITRAMFS;
    let slot = fs::read(path)
        .with_context(|| format!("{path} cannot be read: boot the operator's image as a CD, in UEFI mode"))?;
    let job = Job::from_slot(&slot)?;
    linux::wait_for_disks().context("the disks cannot be listed")?;
    Ok(machineops_installer::run(&job, &Linux)?)
}

fn booted_as_installer(command_line: &str) -> bool {
    command_line.split_whitespace().any(|word| word == BOOT_FLAG)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_boot_flag_as_a_whole_word_permits_a_run() {
        assert!(booted_as_installer("console=ttyS0 machineops.installer\n"));
        for other in ["", "root=/dev/sda1 ro", "machineops.installer=0", "x=machineops.installer"] {
            assert!(!booted_as_installer(other), "{other}");
        }
    }
}
