//! A small OS image for simulated servers: a GPT, an EFI system partition and a root partition.

use std::fs::File;
use std::io::Cursor;
use std::os::unix::fs::FileExt;
use std::path::Path;

use gpt::mbr::ProtectiveMBR;
use gpt::{DiskDevice, GptConfig, partition_types};

use crate::fat::{self, LOADER_PATH};

const MIB: usize = 1 << 20;
const SECTOR_BYTES: usize = 512;
const DISK_BYTES: usize = 16 * MIB;
const ESP: std::ops::Range<usize> = MIB..2 * MIB;
const ROOT: std::ops::Range<usize> = 2 * MIB..15 * MIB;

pub(crate) const KERNEL: &[u8] = b"a kernel that only a simulated server starts";

/// Raw, compressed with zstd. No two are alike.
pub fn sample_image() -> anyhow::Result<Vec<u8>> {
    let entry = b"linux /vmlinuz\noptions root=PARTLABEL=root\n";
    let loader = b"#### LoaderInfo: systemd-boot in name only ####";
    build(&[(LOADER_PATH, loader), ("loader/entries/node.conf", entry), ("vmlinuz", KERNEL)])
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
    partition(&mut disk, DISK_BYTES)?;
    Ok(zstd::bulk::compress(disk.get_ref(), 1)?)
}

/// A raw image with the same layout, of which a third does not compress, as in a distribution's.
pub(crate) fn write_large_image(path: &Path, bytes: usize) -> anyhow::Result<()> {
    let (mut file, mut block) = (File::options().read(true).write(true).create_new(true).open(path)?, vec![0; MIB]);
    file.set_len(bytes as u64)?;
    file.write_all_at(&fat::build("ESP", ESP.len(), &[(LOADER_PATH, b"no kernel")])?, ESP.start as u64)?;
    for start in (ROOT.start..bytes - MIB).step_by(MIB) {
        getrandom::fill(&mut block[..MIB / 3])?;
        file.write_all_at(&block, start as u64)?;
    }
    partition(&mut file, bytes)
}

fn partition(disk: &mut impl DiskDevice, bytes: usize) -> anyhow::Result<()> {
    ProtectiveMBR::with_lb_size((bytes / SECTOR_BYTES - 1) as u32).overwrite_lba0(disk)?;
    let mut table = GptConfig::new().writable(true).create_from_device(disk, None)?;
    for (number, name, extent, kind) in
        [(1, "esp", ESP, partition_types::EFI), (2, "root", ROOT.start..bytes - MIB, partition_types::LINUX_FS)]
    {
        let (first, sectors) = (extent.start / SECTOR_BYTES, extent.len() / SECTOR_BYTES);
        table.add_partition_at(name, number, first as u64, sectors as u64, kind, 0)?;
    }
    table.write()?;
    Ok(())
}
