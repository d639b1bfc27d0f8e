//! What a kernel makes of the files that it is given to start.

use std::fs;

use anyhow::{Context, bail, ensure};
use machineops_install_protocol::JOB_PATH_IN_INITRAMFS;

use super::System;
use crate::boot_image::{COMMAND_LINE, INITRAMFS, KERNEL};

const HEADER_BYTES: usize = 110;

/// Returns the job.
pub fn load(system: &System, kernel: &str, options: &[&str]) -> anyhow::Result<Vec<u8>> {
    let option = |name: &str| options.iter().find_map(|it| it.strip_prefix(name)).with_context(|| format!("no {name}"));
    ensure!(system.read(kernel) == KERNEL, "that is no kernel");
    ensure!(option("--command-line=")? == COMMAND_LINE, "the command line is not the installer's");
    let initramfs = fs::read(system.path(option("--initrd=")?))?;
    ensure!(initramfs.starts_with(INITRAMFS.as_bytes()), "that is no initramfs");
    let (mut at, mut folders) = (INITRAMFS.len().next_multiple_of(4), vec![String::new()]);
    while let Some(header) = initramfs.get(at..at + HEADER_BYTES).filter(|header| header.starts_with(b"070701")) {
        let field =
            |index: usize| anyhow::Ok(usize::from_str_radix(str::from_utf8(&header[6 + 8 * index..][..8])?, 16)?);
        let name_end = at + HEADER_BYTES + field(11)?;
        let (start, size) = (name_end.next_multiple_of(4), field(6)?);
        let name =
            format!("/{}", str::from_utf8(initramfs.get(at + HEADER_BYTES..name_end - 1).context("cut short")?)?);
        ensure!(
            name.rsplit_once('/').is_some_and(|(folder, _)| folders.iter().any(|it| it == folder)),
            "{name} has no folder"
        );
        if name == JOB_PATH_IN_INITRAMFS {
            return Ok(initramfs.get(start..start + size).context("cut short")?.to_vec());
        }
        folders.push(name);
        at = (start + size).next_multiple_of(4);
    }
    bail!("the initramfs holds no job")
}
