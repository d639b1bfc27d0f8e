//! The platform of a real host.

mod block;
mod efi;
mod network;
mod own_erase;

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use machineops_install_protocol::{MachineIdentity, Network, Nic};
use machineops_installer::platform::{BlockDevice, BootEntry, Disk, Kernel, OwnErase, Platform};
use rustix::fs::{Advice, OFlags};
use rustix::time::{ClockId, Timespec};

pub use block::wait_for_disks;

/// For the decompressor, and for pages on their way to the disk.
const WORKING_MEMORY_BYTES: u64 = 192 << 20;

pub struct Linux;

impl Platform for Linux {
    fn identity(&self) -> io::Result<MachineIdentity> {
        let dmi = |name| {
            let text = fs::read_to_string(Path::new("/sys/class/dmi/id").join(name)).ok()?;
            Some(text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        let serials = ["product_serial", "board_serial"].into_iter().filter_map(dmi).collect();
        Ok(MachineIdentity { uuid: dmi("product_uuid"), serials })
    }

    fn disks(&self) -> io::Result<Vec<Disk>> {
        block::disks()
    }

    fn nics(&self) -> io::Result<Vec<Nic>> {
        network::nics(Path::new(network::LINKS))
    }

    fn connect(&self, network: &Network, cards: &[Nic]) -> io::Result<()> {
        network::connect(network, cards)
    }

    fn start_dhcp_on_every_card(&self) -> io::Result<()> {
        network::start_dhcp(None)
    }

    fn set_clock(&self, now: i64) -> io::Result<()> {
        Ok(rustix::time::clock_settime(ClockId::Realtime, Timespec { tv_sec: now, tv_nsec: 0 })?)
    }

    fn spare_memory_bytes(&self) -> io::Result<u64> {
        let memory = rustix::system::sysinfo();
        Ok((memory.freeram * u64::from(memory.mem_unit)).saturating_sub(WORKING_MEMORY_BYTES))
    }

    fn open(&self, disk: &Disk) -> io::Result<Box<dyn BlockDevice>> {
        // On a block device, O_EXCL fails if anything has it mounted or assembled.
        let file = OpenOptions::new()
            .read(true)
            .write(!disk.read_only)
            .custom_flags(OFlags::EXCL.bits().cast_signed())
            .open(Path::new("/dev").join(&disk.name))?;
        rustix::fs::fadvise(&file, 0, None, Advice::DontNeed)?;
        Ok(Box::new(file))
    }

    fn own_erase(&self, disk: &Disk) -> io::Result<Box<dyn OwnErase>> {
        Ok(Box::new(own_erase::find(&disk.name)?))
    }

    fn add_boot_entry(&self, entry: &BootEntry) -> io::Result<()> {
        efi::add_boot_entry(Path::new("/sys/firmware/efi/efivars"), entry)
    }

    fn restart(&self) -> io::Result<()> {
        Ok(rustix::system::reboot(rustix::system::RebootCommand::Restart)?)
    }

    fn load_kernel(&self, kernel: &Kernel) -> io::Result<()> {
        let (image, initrd) = ("/run/vmlinuz", "/run/initrd");
        fs::write(image, &kernel.image)?;
        fs::write(initrd, &kernel.initrd)?;
        let options = [format!("--command-line={}", kernel.command_line), format!("--initrd={initrd}")];
        // With this system call the running kernel lays out the new one, and passes on the firmware's tables.
        let mut words = vec!["kexec", "--kexec-file-syscall", "--load", image, &options[0]];
        words.extend((!kernel.initrd.is_empty()).then_some(&*options[1]));
        output_of(&words).map(drop)
    }

    fn start_kernel(&self) -> io::Result<()> {
        Ok(rustix::system::reboot(rustix::system::RebootCommand::Kexec)?)
    }

    fn pause(&self, duration: Duration) -> io::Result<()> {
        std::thread::sleep(duration);
        Ok(())
    }

    /// Through the kernel, which prints to the screen and the serial port alike.
    fn log(&self, line: &str) {
        // The kernel refuses a record of about 1 KiB.
        for part in line.as_bytes().chunks(800) {
            let record = [b"<2>machineops-installer: ", part, b"\n"].concat();
            if fs::write("/dev/kmsg", &record).is_err() {
                let _ = io::stderr().write_all(&record);
            }
        }
    }
}

/// What a program of the boot image prints.
fn output_of(words: &[&str]) -> io::Result<Vec<u8>> {
    let failed = |why: &str| io::Error::other(format!("`{}` failed: {}", words.join(" "), why.trim()));
    let output = Command::new(words[0]).args(&words[1..]).output().map_err(|error| failed(&error.to_string()))?;
    if output.status.success() { Ok(output.stdout) } else { Err(failed(&String::from_utf8_lossy(&output.stderr))) }
}

fn text_of(words: &[&str]) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&output_of(words)?).into())
}
