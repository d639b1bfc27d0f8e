//! The NoCloud seed: a FAT volume labelled CIDATA that carries the user data to cloud-init.

use std::io::{self, Cursor, Read, Seek, Write};
use std::ops::Range;

use fatfs::{FileSystem, FormatVolumeOptions, FsOptions};
use machineops_install_protocol::Install;
use secrecy::ExposeSecret;

use crate::disk::{MIB, read_at};
use crate::platform::{Disk, Platform};
use crate::{Error, choose, table};

pub const NAME: &str = "CIDATA";
pub const BYTES: u64 = 2 * MIB;
const LABEL: [u8; 11] = *b"CIDATA     ";

/// The offset of a volume's label in FAT12 and FAT16, FAT32, and ISO 9660.
const LABEL_PLACES: [u64; 3] = [43, 71, 32808];

/// At the very end, so that the image's last partition can grow. The MiB after it holds the backup table.
pub fn place(disk_bytes: u64) -> Range<u64> {
    let end = (disk_bytes / MIB).saturating_sub(1) * MIB;
    end.saturating_sub(BYTES)..end
}

/// The smallest disk on which [`place`] lies behind the image.
pub fn disk_bytes_needed(image_bytes: u64) -> u64 {
    image_bytes.div_ceil(MIB).saturating_mul(MIB).saturating_add(BYTES + MIB)
}

pub fn build(install: &Install) -> io::Result<Vec<u8>> {
    let mut volume = Cursor::new(vec![0; BYTES as usize]);
    fatfs::format_volume(&mut volume, FormatVolumeOptions::new().volume_label(LABEL))?;
    volume.rewind()?;
    let files = FileSystem::new(&mut volume, FsOptions::new())?;
    let always = [("user-data", install.user_data.expose_secret()), ("meta-data", &install.meta_data)];
    for (name, text) in always.into_iter().chain(install.network_config.as_deref().map(|it| ("network-config", it))) {
        let mut file = files.root_dir().create_file(name)?;
        file.write_all(text.as_bytes())?;
        file.flush()?;
    }
    files.unmount()?;
    Ok(volume.into_inner())
}

/// cloud-init finds its seed by label alone, so one left on another disk could win. Only reads.
pub fn refuse_rivals<'a>(platform: &dyn Platform, others: impl Iterator<Item = &'a Disk>) -> Result<(), Error> {
    for disk in others {
        // What cannot be read here cannot be read by cloud-init either.
        let Ok(mut device) = platform.open(disk) else { continue };
        let partitions = table::old_partitions(&mut device, disk.identity.size_bytes, disk.sector_bytes);
        let mut starts = partitions.iter().map(|bytes| bytes.start).chain([0]);
        if starts.any(|start| is_seed(&mut device, start)) {
            return Err(Error::RivalSeed { disk: choose::describe(disk) });
        }
    }
    Ok(())
}

fn is_seed(device: &mut (impl Read + Seek), start: u64) -> bool {
    let is_label = |bytes: &[u8]| bytes[..LABEL.len()].eq_ignore_ascii_case(&LABEL);
    LABEL_PLACES.iter().any(|offset| read_at(device, start + offset).is_ok_and(|bytes| is_label(&bytes)))
}
