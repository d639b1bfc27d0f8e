//! Removes what makes a disk boot or mount. The data in between stays.

use std::io;

use crate::disk::{MIB, RootDisk};
use crate::{seed, table};

/// File system, RAID and LVM signatures lie within this distance of a volume's start or end.
const EDGE: u64 = MIB;

pub fn erase(disk: &mut RootDisk) -> io::Result<()> {
    let size_bytes = disk.size_bytes;
    // The tables go last, so that an erase that was cut short finds the partitions again.
    for bytes in table::old_partitions(disk, size_bytes) {
        disk.zero(bytes.start..bytes.end.min(bytes.start + EDGE))?;
        disk.zero(bytes.start.max(bytes.end.saturating_sub(EDGE))..bytes.end)?;
    }
    disk.sync()?;
    disk.zero(0..EDGE)?;
    // The seed holds a token, and is there even if its install never came to write a table.
    disk.zero(seed::place(size_bytes).start..size_bytes)?;
    disk.sync()
}
