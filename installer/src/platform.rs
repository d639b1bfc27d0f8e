//! What the installer needs from the machine. On a server that is Linux; in the lab it is a sparse file.

use std::io::{self, Read, Seek, Write};
use std::time::Duration;

pub use machineops_install_protocol::Disk;
use machineops_install_protocol::{MachineIdentity, Network, Nic};

pub trait Platform: Sync {
    fn identity(&self) -> io::Result<MachineIdentity>;

    /// Every whole disk, including those that must not be written.
    fn disks(&self) -> io::Result<Vec<Disk>>;

    fn nics(&self) -> io::Result<Vec<Nic>>;

    /// `cards` are those of the network's that were found.
    fn connect(&self, network: &Network, cards: &[Nic]) -> io::Result<()>;

    /// Returns without waiting for a lease.
    fn start_dhcp_on_every_card(&self) -> io::Result<()>;

    /// In seconds since 1970.
    fn set_clock(&self, now: i64) -> io::Result<()>;

    /// How much the installer may take for a qcow2 file.
    fn spare_memory_bytes(&self) -> io::Result<u64>;

    /// Reads come from the disk itself, not from what an earlier `open` left in a cache.
    fn open(&self, disk: &Disk) -> io::Result<Box<dyn BlockDevice>>;

    /// Changes no data. The error says why the drive cannot erase itself.
    fn own_erase(&self, disk: &Disk) -> io::Result<Box<dyn OwnErase>>;

    /// Makes the firmware try this partition first.
    fn add_boot_entry(&self, entry: &BootEntry) -> io::Result<()>;

    /// For a host that has no BMC to do it.
    fn restart(&self) -> io::Result<()>;

    /// Readies it for [`Self::start_kernel`]. An error changes nothing.
    fn load_kernel(&self, kernel: &Kernel) -> io::Result<()>;

    /// Hands the machine over to the loaded kernel, without the firmware.
    fn start_kernel(&self) -> io::Result<()>;

    /// Waits between two tries. An error ends the run: the lab uses that when it cuts the power.
    fn pause(&self, duration: Duration) -> io::Result<()>;

    /// One line for the console.
    fn log(&self, line: &str);
}

/// The best erase that a drive's firmware offers, which reaches its spare blocks too.
pub trait OwnErase: std::fmt::Display + Send + Sync {
    /// Returns once it is over. The disk is not open meanwhile.
    fn run(&self) -> io::Result<()>;
}

pub trait BlockDevice: Read + Write + Seek + Send + std::fmt::Debug {
    /// Returns once all that was written would survive a power cut.
    fn sync(&mut self) -> io::Result<()>;
}

pub struct Kernel {
    pub image: Vec<u8>,
    pub initrd: Vec<u8>,
    pub command_line: String,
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

impl BlockDevice for std::fs::File {
    fn sync(&mut self) -> io::Result<()> {
        self.sync_all()
    }
}
