//! A host whose disks are sparse files.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use machineops_install_protocol::{DiskIdentity, MachineIdentity, Network, Nic};
use machineops_installer::platform::{BlockDevice, BootEntry, Disk, Kernel, OwnErase, Platform};

pub const MIB: usize = 1 << 20;
pub const DISK_BYTES: usize = 16 * MIB;
pub const SCRAMBLED: u8 = 0xa5;

#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    Write { offset: u64 },
    Sync,
}

pub struct Host {
    folder: tempfile::TempDir,
    pub disks: Vec<Disk>,
    pub accesses: Arc<Mutex<Vec<Access>>>,
    pub boot_entries: Mutex<Vec<BootEntry>>,
    pub paused: Mutex<Duration>,
    pub firmware_is_full: bool,
    pub power_is_cut: bool,
    pub disk_is_failing: bool,
    pub memory_bytes: u64,
    /// By disk. One that has no entry cannot erase itself.
    pub firmware: Vec<Firmware>,
    /// What its job says.
    pub network: Option<Network>,
    /// The names of the cards that were set up, or `DHCP`.
    pub connected: Mutex<Vec<String>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Firmware {
    Scrambles,
    Fails,
    OnlySaysSo,
}

struct DriveErase(Firmware, PathBuf);

impl OwnErase for DriveErase {
    fn run(&self) -> io::Result<()> {
        match self.0 {
            Firmware::Scrambles => fs::write(&self.1, vec![SCRAMBLED; DISK_BYTES]),
            Firmware::Fails => Err(io::Error::other("command aborted")),
            Firmware::OnlySaysSo => Ok(()),
        }
    }
}

impl std::fmt::Display for DriveErase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("scramble")
    }
}

impl Host {
    /// Each disk starts and ends with its serial, so that clearing it shows.
    pub fn with_disks(serials: &[&str]) -> Self {
        let disk = |(index, serial): (usize, &&str)| Disk {
            name: format!("nvme{index}n1"),
            identity: DiskIdentity {
                serial: Some(serial.to_string()),
                size_bytes: DISK_BYTES as u64,
                ..DiskIdentity::default()
            },
            sector_bytes: 512,
            rotational: false,
            removable: false,
            read_only: false,
        };
        let host = Self {
            folder: tempfile::tempdir().unwrap(),
            disks: serials.iter().enumerate().map(disk).collect(),
            accesses: Arc::default(),
            boot_entries: Mutex::default(),
            paused: Mutex::default(),
            firmware_is_full: false,
            power_is_cut: false,
            disk_is_failing: false,
            memory_bytes: DISK_BYTES as u64,
            firmware: Vec::new(),
            network: None,
            connected: Mutex::default(),
        };
        for (index, serial) in serials.iter().enumerate() {
            File::create(host.path(index)).unwrap();
            host.put(index, 0, serial.as_bytes());
            host.put(index, DISK_BYTES - serial.len(), serial.as_bytes());
        }
        host
    }

    pub fn path(&self, disk: usize) -> PathBuf {
        self.folder.path().join(disk.to_string())
    }

    pub fn put(&self, disk: usize, offset: usize, bytes: &[u8]) {
        let file = File::options().write(true).open(self.path(disk)).unwrap();
        file.write_all_at(bytes, offset as u64).unwrap();
    }

    pub fn content(&self, disk: usize) -> Vec<u8> {
        fs::read(self.path(disk)).unwrap()
    }

    pub fn contents(&self) -> Vec<Vec<u8>> {
        (0..self.disks.len()).map(|disk| self.content(disk)).collect()
    }

    pub fn has_partition_table(&self, disk: usize) -> bool {
        let content = self.content(disk);
        content[510..512] == [0x55, 0xaa] || content.chunks(512).any(|s| s.starts_with(b"EFI PART"))
    }
}

impl Platform for Host {
    fn restart(&self) -> io::Result<()> {
        Err(io::Error::other("restarted"))
    }

    fn load_kernel(&self, _: &Kernel) -> io::Result<()> {
        panic!("no order here allows kexec")
    }

    fn start_kernel(&self) -> io::Result<()> {
        panic!("no order here allows kexec")
    }

    fn identity(&self) -> io::Result<MachineIdentity> {
        Ok(MachineIdentity { uuid: None, serials: vec!["HOST-1".into()] })
    }

    fn disks(&self) -> io::Result<Vec<Disk>> {
        Ok(self.disks.clone())
    }

    fn nics(&self) -> io::Result<Vec<Nic>> {
        let nic = |(name, mac): (&str, &str)| Nic {
            name: name.into(),
            mac: mac.parse().unwrap(),
            driver: None,
            has_link: true,
        };
        Ok([("eth1", "02:00:00:00:00:01"), ("eth0", "02:00:00:00:00:02")].map(nic).into())
    }

    fn connect(&self, _: &Network, cards: &[Nic]) -> io::Result<()> {
        self.connected.lock().unwrap().extend(cards.iter().map(|card| card.name.clone()));
        Ok(())
    }

    fn start_dhcp_on_every_card(&self) -> io::Result<()> {
        self.connected.lock().unwrap().push("DHCP".into());
        Ok(())
    }

    fn set_clock(&self, _: i64) -> io::Result<()> {
        Ok(())
    }

    fn spare_memory_bytes(&self) -> io::Result<u64> {
        Ok(self.memory_bytes)
    }

    fn own_erase(&self, disk: &Disk) -> io::Result<Box<dyn OwnErase>> {
        let index = self.disks.iter().position(|known| known == disk).unwrap();
        let firmware = self.firmware.get(index).ok_or(io::Error::other("it is too old"))?;
        Ok(Box::new(DriveErase(*firmware, self.path(index))))
    }

    fn open(&self, disk: &Disk) -> io::Result<Box<dyn BlockDevice>> {
        let path = self.path(self.disks.iter().position(|known| known == disk).unwrap());
        let file = File::options().read(true).write(!self.disk_is_failing && !disk.read_only).open(path)?;
        Ok(Box::new(Device { file, accesses: self.accesses.clone() }))
    }

    fn add_boot_entry(&self, entry: &BootEntry) -> io::Result<()> {
        if self.firmware_is_full {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.boot_entries.lock().unwrap().push(entry.clone());
        Ok(())
    }

    fn pause(&self, duration: Duration) -> io::Result<()> {
        *self.paused.lock().unwrap() += duration;
        if self.power_is_cut { Err(io::Error::other("no power")) } else { Ok(()) }
    }

    fn log(&self, line: &str) {
        assert!(!line.contains("SECRET"), "{line}");
    }
}

#[derive(Debug)]
struct Device {
    file: File,
    accesses: Arc<Mutex<Vec<Access>>>,
}

impl BlockDevice for Device {
    fn sync(&mut self) -> io::Result<()> {
        self.accesses.lock().unwrap().push(Access::Sync);
        Ok(())
    }
}

impl Write for Device {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let offset = self.file.stream_position()?;
        self.accesses.lock().unwrap().push(Access::Write { offset });
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Device {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

impl Seek for Device {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}
