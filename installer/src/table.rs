//! Reads and writes partition tables.
//!
//! This uses the parts of the `gpt` crate and not its `GptDisk`, which renumbers partitions when it writes
//! (cloud images use 1, 14 and 15) and panics on an unusual entry size.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read, Seek};
use std::ops::Range;

use gpt::disk::LogicalBlockSize::{Lb512, Lb4096};
use gpt::header::{Header, HeaderBuilder};
use gpt::mbr::{PartRecord, ProtectiveMBR};
use gpt::partition::Partition;
use gpt::partition_types;

use crate::disk::{OpenDisk, SECTOR, read_at};
use crate::platform::BootEntry;

const ENTRIES: u32 = 128;
const ENTRY_BYTES: u32 = 128;
const MAX_ENTRIES_READ: u32 = 4096;
/// The MBR, the header and the entries of the tables that we write.
const FIRST_USABLE: u64 = 34;
const MBR_RECORDS: Range<usize> = 446..510;
const MBR_SIGNATURE: [u8; 2] = [0x55, 0xaa];
const MBR_PROTECTIVE_TYPE: u8 = 0xee;
const EXTENDED_BOOT: uuid::Uuid = uuid::uuid!("bc13c2ff-59e6-4262-a352-b275fd6f7172");

/// An image's table, on its way to a larger disk.
pub struct Table {
    mbr: [u8; SECTOR as usize],
    header: Header,
    partitions: BTreeMap<u32, Partition>,
}

impl Table {
    /// `head` is the start of the image.
    pub fn of_image(head: &[u8]) -> io::Result<Self> {
        let mut head = Cursor::new(head);
        let (header, partitions) = read_gpt(&mut head, 1, SECTOR)?;
        let table = Self { mbr: read_at(&mut head, 0)?, header, partitions };
        if table.header.last_usable >= table.header.backup_lba {
            return Err(io::Error::other("its usable area runs past the end of the image"));
        }
        if table.partitions.is_empty() || table.next_number() > ENTRIES {
            return Err(io::Error::other("it needs a partition, and a free entry after the last"));
        }
        let usable = table.header.first_usable.max(FIRST_USABLE)..=table.header.last_usable;
        for (number, Partition { first_lba, last_lba, .. }) in &table.partitions {
            if first_lba > last_lba || !usable.contains(first_lba) || !usable.contains(last_lba) {
                let message = format!("partition {number} lies outside the usable area");
                return Err(io::Error::other(message));
            }
        }
        Ok(table)
    }

    /// The bytes of the image that lie between its two tables.
    pub fn data(&self) -> Range<u64> {
        byte_range(self.header.first_usable.max(FIRST_USABLE), self.header.last_usable, SECTOR)
    }

    pub fn add_partition(&mut self, name: &str, bytes: Range<u64>) {
        let partition = Partition {
            part_type_guid: partition_types::BASIC,
            part_guid: uuid::Uuid::new_v4(),
            first_lba: bytes.start / SECTOR,
            last_lba: bytes.end / SECTOR - 1,
            flags: 0,
            name: name.into(),
        };
        self.partitions.insert(self.next_number(), partition);
    }

    fn next_number(&self) -> u32 {
        self.partitions.last_key_value().map_or(1, |(number, _)| number + 1)
    }

    /// systemd-boot reads entries from such a partition too.
    pub fn has_extended_boot_partition(&self) -> bool {
        self.partitions.values().any(|partition| partition.part_type_guid.guid == EXTENDED_BOOT)
    }

    pub fn boot_entry(&self) -> Option<BootEntry> {
        let (number, esp) =
            self.partitions.iter().find(|(_, partition)| partition.part_type_guid.guid == partition_types::EFI.guid)?;
        Some(BootEntry {
            partition_number: *number,
            partition_guid: esp.part_guid,
            first_sector: esp.first_lba,
            sectors: esp.last_lba - esp.first_lba + 1,
        })
    }

    /// Writes both copies, sized to the disk. The MBR goes last: firmware ignores a GPT without it.
    pub fn write(&self, disk: &mut OpenDisk) -> io::Result<()> {
        let last_sector = disk.size_bytes / SECTOR - 1;
        let mut builder = HeaderBuilder::new();
        builder.disk_guid(self.header.disk_guid).backup_lba(last_sector).num_parts(ENTRIES);
        let mut backup = builder.primary(false).build(Lb512).map_err(io::Error::other)?;
        self.write_entries(disk, backup.part_start)?;
        backup.write_backup(disk, Lb512).map_err(io::Error::other)?;
        let mut primary = builder.primary(true).build(Lb512).map_err(io::Error::other)?;
        self.write_entries(disk, primary.part_start)?;
        primary.write_primary(disk, Lb512).map_err(io::Error::other)?;
        disk.sync()?;

        let mut mbr = ProtectiveMBR::with_lb_size(last_sector.try_into().unwrap_or(u32::MAX)).to_bytes();
        mbr[..MBR_RECORDS.start].copy_from_slice(&self.mbr[..MBR_RECORDS.start]);
        disk.write_at(0, &mbr)?;
        disk.sync()
    }

    fn write_entries(&self, disk: &mut OpenDisk, sector: u64) -> io::Result<()> {
        let mut entries = Cursor::new(vec![0; (ENTRIES * ENTRY_BYTES) as usize]);
        for (number, partition) in &self.partitions {
            partition.write_to_device(&mut entries, u64::from(number - 1), 0, Lb512, ENTRY_BYTES)?;
        }
        disk.write_at(sector * SECTOR, entries.get_ref())
    }
}

/// The byte ranges of the partitions in either GPT or the MBR. A table that cannot be read names none.
pub fn old_partitions(device: &mut (impl Read + Seek), size_bytes: u64, sector_bytes: u64) -> Vec<Range<u64>> {
    let mut found = Vec::new();
    for sector in [1, (size_bytes / sector_bytes.max(1)).saturating_sub(1)] {
        if let Ok((_, partitions)) = read_gpt(device, sector, sector_bytes) {
            found.extend(partitions.values().map(|part| byte_range(part.first_lba, part.last_lba, sector_bytes)));
        }
    }
    if let Ok(mbr) = read_at(device, 0)
        && mbr.ends_with(&MBR_SIGNATURE)
    {
        let records = mbr[MBR_RECORDS].chunks(16).flat_map(PartRecord::from_bytes);
        for record in records.filter(|record| ![0, MBR_PROTECTIVE_TYPE].contains(&record.os_type)) {
            let start = u64::from(record.lb_start) * sector_bytes;
            found.push(start..start + u64::from(record.lb_size) * sector_bytes);
        }
    }
    found.retain(|bytes| bytes.start < bytes.end.min(size_bytes));
    found.sort_by_key(|bytes| (bytes.start, bytes.end));
    found.dedup();
    found
}

fn read_gpt(
    device: &mut (impl Read + Seek),
    sector: u64,
    sector_bytes: u64,
) -> io::Result<(Header, BTreeMap<u32, Partition>)> {
    // The crate looks for a header only in the second sector.
    let mut start = Cursor::new([[0; SECTOR as usize], read_at(device, sector * sector_bytes)?].concat());
    let header = gpt::header::read_header_from_arbitrary_device(&mut start, Lb512).map_err(io::Error::other)?;
    if header.part_size != ENTRY_BYTES || header.num_parts > MAX_ENTRIES_READ {
        return Err(io::Error::other("its entries are of an unusual size or number"));
    }
    let block_size = if sector_bytes == 4096 { Lb4096 } else { Lb512 };
    let mut partitions = gpt::partition::file_read_partitions(device, &header, block_size)?;
    partitions.retain(|_, partition| partition.is_used());
    Ok((header, partitions))
}

fn byte_range(first_sector: u64, last_sector: u64, sector_bytes: u64) -> Range<u64> {
    first_sector.saturating_mul(sector_bytes)..last_sector.saturating_add(1).saturating_mul(sector_bytes)
}
