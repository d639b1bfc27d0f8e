//! A small OS image for simulated servers: a GPT, an EFI system partition and a root partition.

use std::fs::File;
use std::io::Cursor;
use std::os::unix::fs::FileExt;
use std::path::Path;

use gpt::mbr::ProtectiveMBR;
use gpt::{GptConfig, partition_types};

use crate::fat::{self, LOADER_PATH};

const MIB: usize = 1 << 20;
const SECTOR_BYTES: usize = 512;
const DISK_BYTES: usize = 16 * MIB;
const ESP: std::ops::Range<usize> = MIB..2 * MIB;
const ROOT: std::ops::Range<usize> = 2 * MIB..15 * MIB;

/// Raw, compressed with zstd. No two are alike.
pub fn sample_image() -> anyhow::Result<Vec<u8>> {
    build(&[(LOADER_PATH, b"no kernel")])
}

/// It is written without a fault, and has nothing to boot.
pub fn image_without_loader() -> anyhow::Result<Vec<u8>> {
    build(&[])
}

/// Whether the disk has this very image's root partition.
pub(crate) fn is_on_disk(image: &[u8], disk: &Path) -> anyhow::Result<bool> {
    let (plain, mut found) = (zstd::bulk::decompress(image, DISK_BYTES)?, vec![0; ROOT.len()]);
    File::open(disk)?.read_exact_at(&mut found, ROOT.start as u64)?;
    Ok(plain.get(ROOT) == Some(&found))
}

fn build(boot_files: &[(&str, &[u8])]) -> anyhow::Result<Vec<u8>> {
    let mut disk = vec![0; DISK_BYTES];
    disk[ESP].copy_from_slice(&fat::build("ESP", ESP.len(), boot_files)?);
    // Evenly spread noise makes the write advance in step with the download.
    for part in disk[ROOT].chunks_mut(MIB / 4) {
        getrandom::fill(&mut part[..MIB / 64])?;
    }

    let mut disk = Cursor::new(disk);
    ProtectiveMBR::with_lb_size((DISK_BYTES / SECTOR_BYTES - 1) as u32).overwrite_lba0(&mut disk)?;
    let mut table = GptConfig::new().writable(true).create_from_device(disk, None)?;
    for (number, name, extent, kind) in
        [(1, "esp", ESP, partition_types::EFI), (2, "root", ROOT, partition_types::LINUX_FS)]
    {
        let (first, sectors) = (extent.start / SECTOR_BYTES, extent.len() / SECTOR_BYTES);
        table.add_partition_at(name, number, first as u64, sectors as u64, kind, 0)?;
    }
    Ok(zstd::bulk::compress(table.write()?.get_ref(), 1)?)
}
