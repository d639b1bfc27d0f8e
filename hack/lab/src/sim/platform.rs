//! One boot of a simulated server, as the installer's own code sees it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use machineops_install_protocol::{DiskIdentity, MachineIdentity};
use machineops_installer::platform::{BlockDevice, BootEntry, Disk, Platform};

use super::machine::{DISK_BYTES, Drive, Machine};
use super::power::Power;
use crate::lock;

#[derive(Clone, Debug)]
pub(super) struct SimPlatform {
    machine: Arc<Machine>,
    power: Arc<Power>,
    has_written: Arc<AtomicBool>,
}

impl SimPlatform {
    pub(super) fn new(machine: Arc<Machine>, power: Arc<Power>) -> Self {
        Self { machine, power, has_written: Arc::default() }
    }
}

impl Platform for SimPlatform {
    fn identity(&self) -> io::Result<MachineIdentity> {
        let nameplate = self.machine.nameplate();
        let uuid = Some(nameplate.uuid.to_string());
        Ok(MachineIdentity { uuid, serials: vec![nameplate.serial] })
    }

    fn disks(&self) -> io::Result<Vec<Disk>> {
        let drives = self.machine.drives();
        Ok(drives.iter().enumerate().map(|(index, drive)| describe(index, drive)).collect())
    }

    fn open(&self, disk: &Disk) -> io::Result<Box<dyn BlockDevice>> {
        let mut drives = self.machine.drives().into_iter().enumerate();
        let found = drives.find(|(index, drive)| describe(*index, drive) == *disk);
        let (_, drive) = found.ok_or(io::ErrorKind::NotFound)?;
        let file = File::options().read(true).write(true).open(&drive.path)?;
        Ok(Box::new(Device { file, drive, boot: self.clone() }))
    }

    fn add_boot_entry(&self, entry: &BootEntry) -> io::Result<()> {
        self.power.run(|| {
            self.machine.log(format!("firmware: boot entry for {}", entry.partition_guid));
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

fn describe(index: usize, drive: &Drive) -> Disk {
    Disk {
        name: format!("nvme{index}n1"),
        identity: DiskIdentity {
            serial: Some(drive.serial.clone()),
            wwn: None,
            model: Some("Sparse file".into()),
            by_path: Some(format!("pci-0000:{:02x}:00.0-nvme-1", index + 1)),
            size_bytes: DISK_BYTES,
        },
        sector_bytes: 512,
        rotational: false,
        removable: false,
        read_only: false,
    }
}

#[derive(Debug)]
struct Device {
    file: File,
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
            if self.file.stream_position()? + bytes.len() as u64 > DISK_BYTES {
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
