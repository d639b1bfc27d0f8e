//! What the installer needs from the machine. On a server that is Linux; in the lab it is a sparse file.

use std::io::{self, Read, Seek, Write};
use std::time::Duration;

use machineops_install_protocol::{DiskIdentity, MachineIdentity};

pub trait Platform: Sync {
    fn identity(&self) -> io::Result<MachineIdentity>;

    /// Every whole disk, including those that must not be written.
    fn disks(&self) -> io::Result<Vec<Disk>>;

    fn open(&self, disk: &Disk) -> io::Result<Box<dyn BlockDevice>>;

    /// Makes the firmware try this partition first.
    fn add_boot_entry(&self, entry: &BootEntry) -> io::Result<()>;

    /// Waits between two tries. An error ends the run: the lab uses that when it cuts the power.
    fn pause(&self, duration: Duration) -> io::Result<()>;

    /// One line for the console.
    fn log(&self, line: &str);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disk {
    /// The kernel's name, good for this boot only.
    pub name: String,
    pub identity: DiskIdentity,
    pub sector_bytes: u64,
    pub rotational: bool,
    pub removable: bool,
    pub read_only: bool,
}

pub trait BlockDevice: Read + Write + Seek + Send + std::fmt::Debug {
    /// Returns once all that was written would survive a power cut.
    fn sync(&mut self) -> io::Result<()>;
}

/// An EFI system partition, whose loader is `\EFI\BOOT\BOOTX64.EFI`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BootEntry {
    /// From 1.
    pub partition_number: u32,
    pub partition_guid: uuid::Uuid,
    pub first_sector: u64,
    pub sectors: u64,
}
