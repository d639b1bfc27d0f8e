//! Disks, as sysfs and udev describe them. Their serials and paths are thus those that `lsblk` and /dev/disk show.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use machineops_install_protocol::DiskIdentity;
use machineops_installer::platform::Disk;

use super::text_of;

/// Controllers announce their disks one by one, and the first must not be taken for the only one.
const QUIET_TIME: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(90);

pub fn wait_for_disks() -> io::Result<()> {
    let deadline = Instant::now() + LONGEST_WAIT;
    let mut known = folders()?;
    loop {
        std::thread::sleep(QUIET_TIME);
        text_of(&["udevadm", "settle"])?;
        let now = folders()?;
        if (now == known && !now.is_empty()) || Instant::now() > deadline {
            return Ok(());
        }
        known = now;
    }
}

pub fn disks() -> io::Result<Vec<Disk>> {
    let describe =
        |folder: &PathBuf| disk(folder, &text_of(&["udevadm", "info", "--query=property", &folder.to_string_lossy()])?);
    folders()?.iter().map(describe).collect()
}

/// Leaves out what has no hardware behind it, and the hidden single paths to an NVMe namespace.
fn folders() -> io::Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for entry in fs::read_dir("/sys/block")? {
        let folder = entry?.path();
        if folder.join("device").exists() && number(&folder, "hidden")? == 0 {
            folders.push(folder);
        }
    }
    folders.sort();
    Ok(folders)
}

fn disk(folder: &Path, udev_properties: &str) -> io::Result<Disk> {
    let property = |name: &str| {
        let value = udev_properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    };
    Ok(Disk {
        name: folder.file_name().unwrap_or_default().to_string_lossy().into(),
        identity: DiskIdentity {
            serial: ["ID_SCSI_SERIAL", "ID_SERIAL_SHORT", "ID_SERIAL"].into_iter().find_map(property),
            wwn: ["ID_WWN_WITH_EXTENSION", "ID_WWN"].into_iter().find_map(property),
            model: property("ID_MODEL"),
            by_path: property("ID_PATH"),
            // sysfs counts in 512 bytes, whatever the sector size.
            size_bytes: number(folder, "size")?.saturating_mul(512),
        },
        sector_bytes: number(folder, "queue/logical_block_size")?,
        rotational: number(folder, "queue/rotational")? != 0,
        removable: number(folder, "removable")? != 0,
        read_only: number(folder, "ro")? != 0,
    })
}

fn number(folder: &Path, attribute: &str) -> io::Result<u64> {
    let path = folder.join(attribute);
    fs::read_to_string(&path)
        .and_then(|text| text.trim().parse().map_err(io::Error::other))
        .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_has_its_own_serial_its_full_wwn_and_its_size_in_bytes() {
        let sysfs = tempfile::tempdir().unwrap();
        let folder = sysfs.path().join("sdb");
        fs::create_dir_all(folder.join("queue")).unwrap();
        for (attribute, value) in [
            ("size", "2048\n"),
            ("queue/logical_block_size", "4096\n"),
            ("queue/rotational", "1\n"),
            ("removable", "0\n"),
            ("ro", "1\n"),
        ] {
            fs::write(folder.join(attribute), value).unwrap();
        }
        let udev = "ID_SERIAL=Model_S1\nID_SERIAL_SHORT=S1\nID_MODEL=\nID_WWN=0x60\n\
                    ID_WWN_WITH_EXTENSION=0x60ff\nID_PATH_TAG=tag\nID_PATH=pci-0000:00:17.0-ata-1\n";

        let disk = disk(&folder, udev).unwrap();

        let identity = DiskIdentity {
            serial: Some("S1".into()),
            wwn: Some("0x60ff".into()),
            model: None,
            by_path: Some("pci-0000:00:17.0-ata-1".into()),
            size_bytes: 1 << 20,
        };
        assert_eq!((disk.name.as_str(), disk.identity), ("sdb", identity));
        assert_eq!(disk.sector_bytes, 4096);
        assert!(disk.rotational && disk.read_only && !disk.removable);
    }
}
