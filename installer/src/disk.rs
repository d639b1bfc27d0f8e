//! The only way to write to a disk.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use machineops_install_protocol::Event;

use crate::Error;
use crate::operator::Operator;
use crate::platform::{BlockDevice, Disk, Platform};

pub const SECTOR: u64 = 512;
pub const MIB: u64 = 1024 * 1024;

/// A disk that the operator has acknowledged. Every write fails once the operator has refused a report.
pub struct RootDisk<'a> {
    device: Box<dyn BlockDevice>,
    operator: &'a Operator<'a>,
    pub size_bytes: u64,
}

impl<'a> RootDisk<'a> {
    pub fn acquire(disk: &Disk, operator: &'a Operator<'a>, platform: &dyn Platform) -> Result<Self, Error> {
        let device = platform.open(disk).map_err(Error::Write)?;
        operator.report(Event::DiskChosen(disk.identity.clone()))?;
        Ok(Self { device, operator, size_bytes: disk.identity.size_bytes })
    }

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

impl Write for RootDisk<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.operator.consent().map_err(io::Error::other)?;
        self.device.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.device.flush()
    }
}

impl Read for RootDisk<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.device.read(buffer)
    }
}

impl Seek for RootDisk<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.device.seek(position)
    }
}

impl std::fmt::Debug for RootDisk<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.device.fmt(formatter)
    }
}

pub fn read_sector(device: &mut (impl Read + Seek), sector: u64) -> io::Result<[u8; SECTOR as usize]> {
    let mut bytes = [0; SECTOR as usize];
    device.seek(SeekFrom::Start(sector.saturating_mul(SECTOR)))?;
    device.read_exact(&mut bytes)?;
    Ok(bytes)
}
