//! One boot of a simulated server, as the installer's own code sees it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use machineops_install_protocol::{DiskIdentity, MachineIdentity, Network, Nic};
use machineops_installer::platform::{BlockDevice, BootEntry, Disk, Kernel, OwnErase, Platform};

use super::machine::{Drive, Kexec, Machine};
use super::power::Power;
use crate::{lock, sample_image};

#[derive(Clone, Debug)]
pub(super) struct SimPlatform {
    machine: Arc<Machine>,
    power: Arc<Power>,
    has_written: Arc<AtomicBool>,
    has_kernel: Arc<AtomicBool>,
    has_handed_over: Arc<AtomicBool>,
}

impl SimPlatform {
    pub(super) fn new(machine: Arc<Machine>, power: Arc<Power>) -> Self {
        let (has_written, has_kernel, has_handed_over) = Default::default();
        Self { machine, power, has_written, has_kernel, has_handed_over }
    }

    /// To the new system, by kexec.
    pub(super) fn has_handed_over(&self) -> bool {
        self.has_handed_over.load(Ordering::SeqCst)
    }

    pub(super) fn hangs(&self) -> bool {
        self.has_handed_over() && *lock(&self.machine.kexec) == Kexec::Hangs
    }

    fn named_drives(&self) -> Vec<(Disk, Arc<Drive>)> {
        let mut slots: Vec<_> = self.machine.drives().into_iter().enumerate().collect();
        if self.machine.names_are_reversed.load(Ordering::SeqCst) {
            slots.reverse();
        }
        slots.into_iter().enumerate().map(|(number, (slot, drive))| (describe(number, slot, &drive), drive)).collect()
    }
}

impl Platform for SimPlatform {
    fn identity(&self) -> io::Result<MachineIdentity> {
        let nameplate = self.machine.nameplate();
        let uuid = Some(nameplate.uuid.to_string());
        Ok(MachineIdentity { uuid, serials: vec![nameplate.serial] })
    }

    fn disks(&self) -> io::Result<Vec<Disk>> {
        Ok(self.named_drives().into_iter().map(|(disk, _)| disk).collect())
    }

    fn nics(&self) -> io::Result<Vec<Nic>> {
        let mac = self.machine.nameplate().mac.parse().map_err(io::Error::other)?;
        Ok(vec![Nic { name: "eth0".into(), mac, driver: None, has_link: true }])
    }

    /// A simulated server is on loopback, whatever its addresses.
    fn connect(&self, _: &Network, _: &[Nic]) -> io::Result<()> {
        Ok(())
    }

    fn start_dhcp_on_every_card(&self) -> io::Result<()> {
        Ok(())
    }

    fn set_clock(&self, _: i64) -> io::Result<()> {
        Ok(())
    }

    fn spare_memory_bytes(&self) -> io::Result<u64> {
        Ok(1 << 30)
    }

    fn own_erase(&self, _: &Disk) -> io::Result<Box<dyn OwnErase>> {
        Err(io::Error::other("it is a file"))
    }

    fn open(&self, disk: &Disk) -> io::Result<Box<dyn BlockDevice>> {
        // By name alone, as the kernel does.
        let found = self.named_drives().into_iter().find(|(known, _)| known.name == disk.name);
        let (_, drive) = found.ok_or(io::ErrorKind::NotFound)?;
        let file = File::options().read(true).write(!drive.is_read_only()).open(&drive.path)?;
        Ok(Box::new(Device { file, size_bytes: drive.size_bytes(), drive, boot: self.clone() }))
    }

    fn add_boot_entry(&self, entry: &BootEntry) -> io::Result<()> {
        self.power.run(|| {
            self.machine.log(format!("firmware: boot entry for {}", entry.partition_guid));
            Ok(())
        })
    }

    /// The firmware takes over once the installer has returned.
    fn restart(&self) -> io::Result<()> {
        self.power.run(|| Ok(()))
    }

    fn load_kernel(&self, kernel: &Kernel) -> io::Result<()> {
        let is_whole = kernel.image == sample_image::KERNEL && kernel.command_line.contains("root=");
        if !is_whole || *lock(&self.machine.kexec) == Kexec::CannotLoad {
            return Err(io::Error::other("Exec format error"));
        }
        self.has_kernel.store(true, Ordering::SeqCst);
        self.machine.has_left_cd.store(true, Ordering::SeqCst);
        Ok(())
    }

    fn start_kernel(&self) -> io::Result<()> {
        if !self.has_kernel.load(Ordering::SeqCst) || *lock(&self.machine.kexec) == Kexec::CannotStart {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        self.power.run(|| {
            self.has_handed_over.store(true, Ordering::SeqCst);
            Ok(())
        })
    }

    fn pause(&self, duration: Duration) -> io::Result<()> {
        self.power.sleep(duration)
    }

    fn log(&self, line: &str) {
        let _ = self.power.run(|| {
            self.machine.log(format!("installer: {line}"));
            Ok(())
        });
    }
}

fn describe(number: usize, slot: usize, drive: &Drive) -> Disk {
    Disk {
        name: format!("nvme{number}n1"),
        identity: DiskIdentity {
            serial: Some(drive.serial.clone()),
            wwn: None,
            model: Some("Sparse file".into()),
            by_path: Some(format!("pci-0000:{:02x}:00.0-nvme-1", slot + 1)),
            size_bytes: drive.size_bytes(),
        },
        sector_bytes: 512,
        rotational: false,
        removable: false,
        read_only: drive.is_read_only(),
    }
}

#[derive(Debug)]
struct Device {
    file: File,
    size_bytes: u64,
    drive: Arc<Drive>,
    boot: SimPlatform,
}

impl Read for Device {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.boot.power.run(|| self.file.read(buffer))
    }
}

impl Write for Device {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.boot.power.run(|| {
            // A file would grow, and a disk does not.
            if self.file.stream_position()? + bytes.len() as u64 > self.size_bytes {
                return Err(io::ErrorKind::StorageFull.into());
            }
            if !self.boot.has_written.swap(true, Ordering::SeqCst) {
                self.boot.machine.boots_that_wrote.fetch_add(1, Ordering::SeqCst);
            }
            *lock(&self.drive.kubelet_certificate) = None;
            self.file.write(bytes)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Device {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.file.seek(target)
    }
}

impl BlockDevice for Device {
    /// The file keeps every write through a simulated power cut.
    fn sync(&mut self) -> io::Result<()> {
        self.boot.power.run(|| Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_write_lands_after_the_power_is_cut() {
        let dir = tempfile::tempdir().unwrap();
        let machine = Arc::new(Machine::create(dir.path(), "SN1").unwrap());
        let power = Arc::new(Power::default());
        let platform = SimPlatform::new(machine.clone(), power.clone());
        let mut device = platform.open(&platform.disks().unwrap()[0]).unwrap();
        device.write_all(b"a").unwrap();
        device.write_all(b"b").unwrap();

        power.cut();

        assert!(device.write_all(b"c").is_err());
        assert!(platform.pause(Duration::from_secs(3600)).is_err());
        let mut start = [0; 3];
        File::open(&machine.first_drive.path).unwrap().read_exact(&mut start).unwrap();
        assert_eq!(&start, b"ab\0");
        assert_eq!(machine.boots_that_wrote.load(Ordering::SeqCst), 1);
    }
}
