//! The only way to write to a disk.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use machineops_install_protocol::Event;

use crate::Error;
use crate::operator::Operator;
use crate::platform::{BlockDevice, Disk, OwnErase};

pub const SECTOR: u64 = 512;
pub const MIB: u64 = 1024 * 1024;

/// The operator's leave to write, which it gives once it has stored the root disk.
#[derive(Clone, Copy)]
pub struct Leave<'a> {
    operator: &'a Operator<'a>,
}

impl<'a> Leave<'a> {
    pub fn ask(root: &Disk, operator: &'a Operator<'a>) -> Result<Self, Error> {
        operator.report(Event::DiskChosen(root.identity.clone()))?;
        Ok(Self { operator })
    }

    pub fn open(self, disk: &Disk) -> io::Result<OpenDisk<'a>> {
        let device = self.operator.console.platform.open(disk)?;
        let (size_bytes, sector_bytes) = (disk.identity.size_bytes, disk.sector_bytes);
        Ok(OpenDisk { device, operator: self.operator, size_bytes, sector_bytes })
    }

    pub fn run(self, erase: &dyn OwnErase) -> io::Result<()> {
        self.operator.consent().map_err(io::Error::other)?;
        erase.run()
    }
}

/// Every write fails once the operator has refused a report.
pub struct OpenDisk<'a> {
    device: Box<dyn BlockDevice>,
    operator: &'a Operator<'a>,
    pub size_bytes: u64,
    pub sector_bytes: u64,
}

impl OpenDisk<'_> {
    pub fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset))?;
        self.write_all(bytes)
    }

    /// For a few MiB at most. What lies beyond the disk is skipped.
    pub fn zero(&mut self, bytes: Range<u64>) -> io::Result<()> {
        match bytes.end.min(self.size_bytes).saturating_sub(bytes.start) {
            0 => Ok(()),
            length => self.write_at(bytes.start, &vec![0; length as usize]),
        }
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.device.sync()
    }
}

impl Write for OpenDisk<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.operator.consent().map_err(io::Error::other)?;
        self.device.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.device.flush()
    }
}

impl Read for OpenDisk<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.device.read(buffer)
    }
}

impl Seek for OpenDisk<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.device.seek(position)
    }
}

impl std::fmt::Debug for OpenDisk<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.device.fmt(formatter)
    }
}

/// As much as the smallest sector holds.
pub fn read_at(device: &mut (impl Read + Seek), offset: u64) -> io::Result<[u8; SECTOR as usize]> {
    let mut bytes = [0; SECTOR as usize];
    device.seek(SeekFrom::Start(offset))?;
    device.read_exact(&mut bytes)?;
    Ok(bytes)
}
