//! The kernel that the firmware would start from the new disk, where that is beyond doubt.
//!
//! That is so for systemd-boot with one entry of the Boot Loader Specification. GRUB's choice is a program's result.

use std::io::{self, Cursor, Read, Seek, SeekFrom};

use fatfs::{FileSystem, FsOptions};

use crate::disk::SECTOR;
use crate::platform::{BootEntry, Kernel};

const LOADER: &str = "EFI/BOOT/BOOTX64.EFI";
/// By this, `bootctl` knows its own loader too.
const LOADER_MARK: &[u8] = b"#### LoaderInfo: systemd-boot ";
const ENTRIES: &str = "loader/entries";
/// The loader offers each of these as an entry too.
const UNIFIED_KERNELS: &str = "EFI/Linux";
const KEYS_FOR_THE_MENU: [&str; 5] = ["title", "version", "machine-id", "sort-key", "architecture"];

/// It works on a copy of the partition, so nothing here can write to the disk.
pub fn find(disk: &mut (impl Read + Seek), esp: &BootEntry, memory_bytes: u64) -> io::Result<Kernel> {
    let esp_bytes = esp.sectors * SECTOR;
    // The files are copied out of it, and once more for the kernel.
    if esp_bytes > memory_bytes / 3 {
        return Err(io::Error::other("the EFI system partition is too large for this host's memory"));
    }
    let mut copy = vec![0; esp_bytes as usize];
    disk.seek(SeekFrom::Start(esp.first_sector * SECTOR))?;
    disk.read_exact(&mut copy)?;
    let volume = FileSystem::new(Cursor::new(copy), FsOptions::new())?;
    let read = |path: &str| {
        let mut content = Vec::new();
        let copied = volume.root_dir().open_file(path).and_then(|file| file.take(esp_bytes).read_to_end(&mut content));
        copied.map(|_| content).map_err(|error| io::Error::other(format!("{path:.200} cannot be read: {error}")))
    };
    let names = |folder: &str, ending: &str| -> Vec<String> {
        let files = volume.root_dir().open_dir(folder).into_iter().flat_map(|it| it.iter()).map_while(Result::ok);
        files.map(|file| file.file_name()).filter(|name| name.to_lowercase().ends_with(ending)).take(2).collect()
    };
    if memchr::memmem::find(&read(LOADER)?, LOADER_MARK).is_none() {
        return Err(io::Error::other("the image's loader is not systemd-boot"));
    }
    match (&names(ENTRIES, ".conf")[..], &names(UNIFIED_KERNELS, ".efi")[..]) {
        ([name], []) if name.contains('+') => Err(io::Error::other("the image's loader counts its tries to boot")),
        ([name], []) => of_entry(&String::from_utf8_lossy(&read(&format!("{ENTRIES}/{name}"))?), read),
        _ => Err(io::Error::other(format!("the image needs one entry in {ENTRIES}, and none in {UNIFIED_KERNELS}"))),
    }
}

fn of_entry(entry: &str, read: impl Fn(&str) -> io::Result<Vec<u8>>) -> io::Result<Kernel> {
    let (mut image, mut initrd, mut options) = (None, Vec::new(), Vec::new());
    for line in entry.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (key, value) = line.split_once([' ', '\t']).map_or((line, ""), |(key, value)| (key, value.trim()));
        match key {
            "linux" => image = Some(read(value)?),
            "initrd" => {
                // The kernel looks for each further archive at a multiple of four.
                initrd.resize(initrd.len().next_multiple_of(4), 0);
                initrd.extend(read(value)?);
            }
            // The loader takes these quotes off.
            "options" => options.push(value.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(value)),
            _ if KEYS_FOR_THE_MENU.contains(&key) => {}
            _ => return Err(io::Error::other(format!("only the loader can follow the entry's key {key:.40}"))),
        }
    }
    let image = image.ok_or(io::Error::other("the entry names no kernel"))?;
    Ok(Kernel { image, initrd, command_line: options.join(" ") })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const SYSTEMD_BOOT: (&str, &str) = (LOADER, "MZ #### LoaderInfo: systemd-boot 252 ####");
    const ENTRY: (&str, &str) = ("loader/entries/node.conf", "linux /vmlinuz");

    fn find_among(files: &[(&str, &str)], memory_bytes: u64) -> io::Result<Kernel> {
        let mut disk = Cursor::new(vec![0; 1 << 20]);
        fatfs::format_volume(&mut disk, fatfs::FormatVolumeOptions::new())?;
        disk.rewind()?;
        let volume = FileSystem::new(&mut disk, FsOptions::new())?;
        for (path, content) in files.iter().chain(&[("vmlinuz", "kernel"), ("ucode.img", "u"), ("initrd.img", "main")])
        {
            path.match_indices('/').try_for_each(|(end, _)| volume.root_dir().create_dir(&path[..end]).map(drop))?;
            volume.root_dir().create_file(path)?.write_all(content.as_bytes())?;
        }
        volume.unmount()?;
        let esp = BootEntry { partition_number: 1, partition_guid: uuid::Uuid::nil(), first_sector: 0, sectors: 2048 };
        find(&mut disk, &esp, memory_bytes)
    }

    #[test]
    fn the_only_entry_gives_what_the_loader_would_start() {
        let entry = "# A node\r\ntitle  Node\r\n\r\nlinux\t/VMLINUZ\r\ninitrd /ucode.img\r\ninitrd /initrd.img\r\n\
                     options root=UUID=1  ro\r\noptions \"quiet\"\r\n";
        let kernel = find_among(&[SYSTEMD_BOOT, ("loader/entries/Node.CONF", entry)], 1 << 30).unwrap();
        assert_eq!((&kernel.image[..], &kernel.initrd[..]), (&b"kernel"[..], &b"u\0\0\0main"[..]));
        assert_eq!(kernel.command_line, "root=UUID=1  ro quiet");
    }

    #[test]
    fn any_doubt_leaves_the_choice_to_the_loader() {
        for (files, cause) in [
            (&[(LOADER, "GRUB"), ENTRY][..], "not systemd-boot"),
            (&[SYSTEMD_BOOT], "needs one entry"),
            (&[SYSTEMD_BOOT, ENTRY, ("loader/entries/rescue.conf", ENTRY.1)], "needs one entry"),
            (&[SYSTEMD_BOOT, ENTRY, ("EFI/Linux/newer.efi", "")], "needs one entry"),
            (&[SYSTEMD_BOOT, ("loader/entries/node+3.conf", ENTRY.1)], "counts its tries"),
            (&[SYSTEMD_BOOT, (ENTRY.0, "linux /vmlinuz\ndevicetree /board.dtb")], "key devicetree"),
            (&[SYSTEMD_BOOT, (ENTRY.0, "linux /gone")], "/gone cannot be read"),
            (&[SYSTEMD_BOOT, (ENTRY.0, "title Empty")], "names no kernel"),
        ] {
            let error = find_among(files, 1 << 30).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
        assert!(find_among(&[SYSTEMD_BOOT, ENTRY], 2 << 20).err().unwrap().to_string().contains("too large"));
    }
}
