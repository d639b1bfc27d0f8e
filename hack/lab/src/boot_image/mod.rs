//! Reads a boot image as a BMC and its server's firmware do: boot catalogue, FAT volume, job.

mod remote;
mod stand_in;

use std::io::Read;
use std::ops::Range;

use anyhow::{Context, bail, ensure};
use machineops_install_protocol::{JOB_PATH, Job};

use crate::fat::{LOADER_PATH, Medium, Volume, Window};
use remote::RemoteFile;
pub use stand_in::stand_in;
pub(crate) use stand_in::{COMMAND_LINE, INITRAMFS, KERNEL};

// From ECMA-119 (ISO 9660) and the El Torito specification.
const SECTOR_BYTES: usize = 2048;
const BOOT_RECORD_SECTOR: u32 = 17;
const BOOT_RECORD_MARK: &[u8] = b"\0CD001\x01EL TORITO SPECIFICATION";
const CATALOGUE_POINTER: usize = 0x47;
const ENTRY_BYTES: usize = 32;
const VALIDATION_ENTRY: u8 = 0x01;
const SECTION_HEADERS: [u8; 2] = [0x90, 0x91];
const BOOTABLE: u8 = 0x88;
const PLATFORM_EFI: u8 = 0xef;

/// Uses only HEAD and Range requests, and only on loopback.
pub async fn read_job(url: &str) -> anyhow::Result<Job> {
    Ok(Job::from_slot(&read_job_slot(url).await?)?)
}

/// Fails if firmware could not boot the image.
pub(crate) async fn read_job_slot(url: &str) -> anyhow::Result<Vec<u8>> {
    let mut image = RemoteFile::open(url).await?;
    let size = image.size();
    image
        .parse(|image| {
            let volume =
                Volume::open(image, efi_extent(image, size)?).context("the EFI boot entry is not a FAT volume")?;
            volume.require(LOADER_PATH)?;
            volume.read(JOB_PATH)
        })
        .await
}

fn efi_extent(image: &dyn Medium, size: u64) -> anyhow::Result<Range<u64>> {
    let record = read_sector(image, BOOT_RECORD_SECTOR)?;
    ensure!(record.starts_with(BOOT_RECORD_MARK), "the image has no El Torito boot record");
    let catalogue = read_sector(image, le32(&record[CATALOGUE_POINTER..]))?;
    let validation = &catalogue[..ENTRY_BYTES];
    ensure!(
        validation[0] == VALIDATION_ENTRY && validation.ends_with(&[0x55, 0xaa]) && word_sum(validation) == 0,
        "the boot catalogue is damaged"
    );

    let mut platform = validation[1];
    for entry in catalogue.chunks_exact(ENTRY_BYTES).skip(1) {
        if SECTION_HEADERS.contains(&entry[0]) {
            platform = entry[1];
        } else if entry[0] == BOOTABLE && platform == PLATFORM_EFI {
            let start = sector_offset(le32(&entry[8..]));
            // UEFI reads a count of 0 or 1 as "to the end of the disc".
            return Ok(match u16::from_le_bytes([entry[6], entry[7]]) {
                0 | 1 => start..size,
                count => start..start + u64::from(count) * 512,
            });
        }
    }
    bail!("the boot catalogue has no EFI entry")
}

fn read_sector(image: &dyn Medium, sector: u32) -> anyhow::Result<[u8; SECTOR_BYTES]> {
    let mut content = [0; SECTOR_BYTES];
    Window::new(image, sector_offset(sector)..u64::MAX)
        .read_exact(&mut content)
        .with_context(|| format!("cannot read sector {sector} of the image"))?;
    Ok(content)
}

fn sector_offset(sector: u32) -> u64 {
    u64::from(sector) * SECTOR_BYTES as u64
}

fn le32(bytes: &[u8]) -> u32 {
    u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])
}

fn word_sum(entry: &[u8]) -> u16 {
    let words = entry.chunks_exact(2).map(|word| u16::from_le_bytes([word[0], word[1]]));
    words.fold(0, u16::wrapping_add)
}
