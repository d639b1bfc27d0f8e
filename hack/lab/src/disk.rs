//! Looks at a server's disk file, with none of the installer's code.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, ensure};
use gpt::{GptConfig, partition_types};
use secrecy::SecretString;

use crate::fat::{LOADER_PATH, Volume};

const SECTOR_BYTES: u64 = 512;
const MBR_SIGNATURE: [u8; 2] = [0x55, 0xaa];
const MBR_ENTRIES: std::ops::Range<usize> = 446..510;
const PROTECTIVE_TYPE: u8 = 0xee;

/// Any of an MBR, a primary GPT and a backup GPT.
pub(crate) fn has_partition_table(path: &Path) -> io::Result<bool> {
    let disk = File::open(path)?;
    let last = (disk.metadata()?.len() / SECTOR_BYTES).saturating_sub(1);
    let is_gpt = |sector| read_sector(&disk, sector).map(|bytes| bytes.starts_with(b"EFI PART"));
    Ok(read_sector(&disk, 0)?.ends_with(&MBR_SIGNATURE) || is_gpt(1)? || is_gpt(last)?)
}

/// The user data of a disk that would boot. The error says why it would not.
pub(crate) fn bootable_user_data(path: &Path) -> anyhow::Result<SecretString> {
    Ok(String::from_utf8(from_seed(path, "user-data")?).context("user-data is not UTF-8")?.into())
}

pub(crate) fn from_seed(path: &Path, name: &str) -> anyhow::Result<Vec<u8>> {
    let disk = File::open(path)?;
    let mbr = read_sector(&disk, 0)?;
    let is_protective = mbr[MBR_ENTRIES].chunks(16).any(|entry| entry[4] == PROTECTIVE_TYPE);
    ensure!(mbr.ends_with(&MBR_SIGNATURE) && is_protective, "no protective MBR");
    let table = GptConfig::new().only_valid_headers(true).open(path).context("no valid GPT")?;
    let volumes = || {
        table.partitions().values().filter_map(|partition| {
            let start = partition.first_lba.saturating_mul(SECTOR_BYTES);
            let end = partition.last_lba.saturating_add(1).saturating_mul(SECTOR_BYTES);
            Some((&partition.part_type_guid, Volume::open(&disk, start..end).ok()?))
        })
    };

    let esp = volumes().find(|(kind, _)| **kind == partition_types::EFI);
    esp.context("no EFI system partition")?.1.require(LOADER_PATH)?;

    let seed = volumes().find(|(_, volume)| matches!(volume.label().as_deref(), Some("CIDATA" | "cidata")));
    let (_, seed) = seed.context("no CIDATA seed")?;
    seed.require("meta-data")?;
    seed.read(name)
}

fn read_sector(disk: &File, sector: u64) -> io::Result<[u8; SECTOR_BYTES as usize]> {
    let mut bytes = [0; SECTOR_BYTES as usize];
    disk.read_exact_at(&mut bytes, sector * SECTOR_BYTES)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_one_remnant_counts_as_a_partition_table() {
        let remnants: [(u64, &[u8], bool); 4] =
            [(0, b"", false), (510, &MBR_SIGNATURE, true), (512, b"EFI PART", true), (8192 - 512, b"EFI PART", true)];
        for (offset, bytes, expected) in remnants {
            let disk = tempfile::NamedTempFile::new().unwrap();
            disk.as_file().set_len(8192).unwrap();
            disk.as_file().write_all_at(bytes, offset).unwrap();
            assert_eq!(has_partition_table(disk.path()).unwrap(), expected, "at {offset}");
        }
    }
}
