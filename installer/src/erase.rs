//! Erases the disks that a policy names, in the way that it names.

use std::collections::BTreeMap;
use std::io;
use std::thread;

use machineops_install_protocol::{Erase, EraseMethod};

use crate::disk::{Leave, MIB, OpenDisk, SECTOR, read_at};
use crate::operator::Operator;
use crate::platform::{Disk, OwnErase, Platform};
use crate::progress::Progress;
use crate::{Error, choose, seed, table};

/// File system, RAID and LVM signatures lie within this distance of a volume's start or end.
const EDGE: u64 = MIB;
const FILL_BYTES: u64 = 4 * MIB;
const MARKS: u64 = 16;

/// All drives are erased at once, since each may take hours. One that fails does not stop the others.
pub fn erase(task: Erase, root: &Disk, all: &[Disk], operator: &Operator, progress: &Progress) -> Result<(), Error> {
    let console = operator.console;
    let is_named = |disk: &&Disk| disk.name == root.name || (task.all_disks && choose::is_fixed_and_writable(disk));
    let (named, spared): (Vec<_>, Vec<_>) = all.iter().partition(is_named);
    spared.iter().for_each(|disk| console.log(format!("{} is left as it is", choose::describe(disk))));

    // If one disk cannot have what was asked for, none is touched.
    let is_secure = task.method == EraseMethod::Secure;
    let prepare = |disk: &&Disk| is_secure.then(|| own_erase(disk, &spared, console.platform)).transpose();
    let own_erases = named.iter().map(prepare).collect::<Result<Vec<_>, _>>()?;

    let leave = Leave::ask(root, operator)?;
    if task.method == EraseMethod::Full {
        progress.start(named.iter().map(|disk| disk.identity.size_bytes).sum());
    }
    let erase_one = |disk: &Disk, own_erase: Option<&dyn OwnErase>| {
        let way = own_erase.map_or(format!("{:?}", task.method), ToString::to_string);
        console.log(format!("erasing {}: {way}", disk.name));
        let write_failed = |source| operator.explain_write_error(disk, source);
        // First, so that a longer erase that is cut short leaves nothing that boots.
        let mut open = leave.open(disk).map_err(write_failed)?;
        metadata(&mut open).map_err(write_failed)?;
        match own_erase {
            Some(own_erase) => run_checked(own_erase, open, disk, leave).map_err(|source| {
                operator.consent().err().unwrap_or(Error::OwnEraseFailed { disk: choose::describe(disk), source })
            })?,
            None if task.method == EraseMethod::Full => fill(&mut open, progress).map_err(write_failed)?,
            None => {}
        }
        console.log(format!("{} is erased", disk.name));
        Ok(())
    };
    // The namespaces of one drive, or two paths to it, take turns: its own erase reaches them all.
    let mut drives = BTreeMap::<_, Vec<_>>::new();
    for (disk, own_erase) in named.iter().zip(&own_erases) {
        drives.entry(disk.identity.serial.as_ref().unwrap_or(&disk.name)).or_default().push((disk, own_erase));
    }
    thread::scope(|scope| {
        let running: Vec<_> = drives
            .values()
            .map(|disks| scope.spawn(|| disks.iter().try_for_each(|(disk, own)| erase_one(disk, own.as_deref()))))
            .collect();
        running.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(|it| std::panic::resume_unwind(it)))
    })
}

fn own_erase(disk: &Disk, spared: &[&Disk], platform: &dyn Platform) -> Result<Box<dyn OwnErase>, Error> {
    let unsupported = |why| Error::NoOwnErase { disk: choose::describe(disk), why };
    // The namespaces of an NVMe drive have its serial, and its erase may reach them all.
    let serial = &disk.identity.serial;
    if let Some(other) = spared.iter().find(|other| serial.is_some() && other.identity.serial == *serial) {
        return Err(unsupported(format!("it is on the same drive as {}, which must stay", other.name)));
    }
    platform.own_erase(disk).map_err(|why| unsupported(why.to_string()))
}

/// Removes what makes a disk boot or mount. The data in between stays.
pub fn metadata(disk: &mut OpenDisk) -> io::Result<()> {
    let (size_bytes, sector_bytes) = (disk.size_bytes, disk.sector_bytes);
    // The tables go last, so that an erase that was cut short finds the partitions again.
    for bytes in table::old_partitions(disk, size_bytes, sector_bytes) {
        disk.zero(bytes.start..bytes.end.min(bytes.start + EDGE))?;
        disk.zero(bytes.start.max(bytes.end.saturating_sub(EDGE))..bytes.end)?;
    }
    disk.sync()?;
    disk.zero(0..EDGE)?;
    // The seed holds a token, and is there even if its install never came to write a table.
    disk.zero(seed::place(size_bytes).start..size_bytes)?;
    disk.sync()
}

fn fill(disk: &mut OpenDisk, progress: &Progress) -> io::Result<()> {
    for start in (0..disk.size_bytes).step_by(FILL_BYTES as usize) {
        disk.zero(start..start + FILL_BYTES)?;
        progress.add(FILL_BYTES.min(disk.size_bytes - start));
    }
    disk.sync()
}

/// Some drives and controllers report success and erase nothing, so marks are left across the disk and looked for.
fn run_checked(own_erase: &dyn OwnErase, mut open: OpenDisk, disk: &Disk, leave: Leave) -> io::Result<()> {
    let last_sector = (open.size_bytes / SECTOR).saturating_sub(1);
    let places = || (0..MARKS).map(|index| last_sector * index / (MARKS - 1) * SECTOR);
    let mark = uuid::Uuid::new_v4().into_bytes();
    places().try_for_each(|offset| open.write_at(offset, &mark))?;
    open.sync()?;
    drop(open);

    leave.run(own_erase)?;

    let mut open = leave.open(disk)?;
    for offset in places() {
        if read_at(&mut open, offset)?.starts_with(&mark) {
            return Err(io::Error::other(format!("it reported success, but still holds the data at byte {offset}")));
        }
    }
    Ok(())
}
