//! A base boot image with the real one's layout and no kernel, so that the lab needs no image build.

use machineops_install_protocol::{JOB_PATH, empty_job_slot};

use super::{
    BOOT_RECORD_MARK, BOOT_RECORD_SECTOR, BOOTABLE, CATALOGUE_POINTER, ENTRY_BYTES, PLATFORM_EFI, SECTOR_BYTES,
    VALIDATION_ENTRY, word_sum,
};
use crate::fat::{self, LOADER_PATH};

const PRIMARY_SECTOR: u32 = 16;
const TERMINATOR_SECTOR: u32 = 18;
const PATH_TABLE_SECTORS: [u32; 2] = [19, 20];
const ROOT_SECTOR: u32 = 21;
const CATALOGUE_SECTOR: u32 = 22;
const FAT_SECTOR: u32 = 23;
const FAT_BYTES: usize = 1 << 20;

pub const COMMAND_LINE: &str = "machineops.installer quiet";
pub const INITRAMFS: &str = "no initramfs.";
pub const KERNEL: &str = "no kernel";

/// An ISO 9660 image whose El Torito entry is a FAT volume with an empty job slot.
pub fn stand_in() -> anyhow::Result<Vec<u8>> {
    let files: [(_, &[u8]); 2] = [(LOADER_PATH, &kernel_image()), (JOB_PATH, &empty_job_slot())];
    let volume = fat::build("INSTALLER", FAT_BYTES, &files)?;
    let mut image = vec![0; FAT_SECTOR as usize * SECTOR_BYTES + FAT_BYTES];
    for (sector, content) in [
        (PRIMARY_SECTOR, primary_descriptor((image.len() / SECTOR_BYTES) as u32)),
        (BOOT_RECORD_SECTOR, boot_record()),
        (TERMINATOR_SECTOR, b"\xffCD001\x01".to_vec()),
        (PATH_TABLE_SECTORS[0], [&[1, 0], &ROOT_SECTOR.to_le_bytes()[..], &[1, 0]].concat()),
        (PATH_TABLE_SECTORS[1], [&[1, 0], &ROOT_SECTOR.to_be_bytes()[..], &[0, 1]].concat()),
        (ROOT_SECTOR, root_folder()),
        (CATALOGUE_SECTOR, catalogue()),
        (FAT_SECTOR, volume),
    ] {
        put(&mut image, sector as usize * SECTOR_BYTES, &content);
    }
    Ok(image)
}

/// A PE file with no code, and the sections of a unified kernel image.
fn kernel_image() -> Vec<u8> {
    const HEADER: usize = 0x40;
    let sections = [(".cmdline", COMMAND_LINE), (".initrd", INITRAMFS), (".linux", KERNEL)];
    let mut file = vec![0; 512 * (sections.len() + 1)];
    put(&mut file, 0, b"MZ");
    put(&mut file, 0x3c, &(HEADER as u32).to_le_bytes());
    put(&mut file, HEADER, b"PE\0\0\x64\x86");
    put(&mut file, HEADER + 6, &(sections.len() as u16).to_le_bytes());
    for (index, (name, content)) in sections.into_iter().enumerate() {
        let (header, start) = (HEADER + 24 + 40 * index, 512 * (index + 1));
        put(&mut file, header, name.as_bytes());
        // Its size and its place, in memory and in the file.
        put(
            &mut file,
            header + 8,
            &[content.len(), start * 8, 512, start].map(|it| (it as u32).to_le_bytes()).concat(),
        );
        put(&mut file, start, content.as_bytes());
    }
    file
}

fn primary_descriptor(sectors: u32) -> Vec<u8> {
    let mut descriptor = vec![0; SECTOR_BYTES];
    put(&mut descriptor, 0, b"\x01CD001\x01");
    put(&mut descriptor, 8, format!("{:32}{:32}", "", "MACHINEOPS").as_bytes());
    put(&mut descriptor, 80, &both32(sectors));
    // Volume 1 of 1, the sector size, and the size of a path table that holds only the root.
    put(&mut descriptor, 120, &[both16(1), both16(1), both16(SECTOR_BYTES as u16)].concat());
    put(&mut descriptor, 132, &both32(10));
    put(&mut descriptor, 140, &PATH_TABLE_SECTORS[0].to_le_bytes());
    put(&mut descriptor, 148, &PATH_TABLE_SECTORS[1].to_be_bytes());
    put(&mut descriptor, 156, &folder_record(b"\0", ROOT_SECTOR, SECTOR_BYTES, true));
    let file_structure_version = 881;
    descriptor[file_structure_version] = 1;
    descriptor
}

fn root_folder() -> Vec<u8> {
    [
        folder_record(b"\0", ROOT_SECTOR, SECTOR_BYTES, true),
        folder_record(b"\x01", ROOT_SECTOR, SECTOR_BYTES, true),
        folder_record(b"EFI.IMG;1", FAT_SECTOR, FAT_BYTES, false),
    ]
    .concat()
}

fn folder_record(name: &[u8], sector: u32, bytes: usize, is_folder: bool) -> Vec<u8> {
    let mut record = vec![0; (33 + name.len()).next_multiple_of(2)];
    record[0] = record.len() as u8;
    put(&mut record, 2, &[both32(sector), both32(bytes as u32)].concat());
    record[25] = if is_folder { 2 } else { 0 };
    put(&mut record, 28, &both16(1));
    record[32] = name.len() as u8;
    put(&mut record, 33, name);
    record
}

fn boot_record() -> Vec<u8> {
    let mut record = BOOT_RECORD_MARK.to_vec();
    record.resize(CATALOGUE_POINTER, 0);
    record.extend(CATALOGUE_SECTOR.to_le_bytes());
    record
}

fn catalogue() -> Vec<u8> {
    let mut validation = [0; ENTRY_BYTES];
    put(&mut validation, 0, &[VALIDATION_ENTRY, PLATFORM_EFI]);
    put(&mut validation, 30, &[0x55, 0xaa]);
    let checksum = word_sum(&validation).wrapping_neg();
    put(&mut validation, 28, &checksum.to_le_bytes());

    let mut entry = [0; ENTRY_BYTES];
    entry[0] = BOOTABLE;
    put(&mut entry, 6, &((FAT_BYTES / 512) as u16).to_le_bytes());
    put(&mut entry, 8, &FAT_SECTOR.to_le_bytes());
    [validation, entry].concat()
}

fn put(target: &mut [u8], offset: usize, bytes: &[u8]) {
    target[offset..][..bytes.len()].copy_from_slice(bytes);
}

/// ISO 9660 stores most numbers in both byte orders.
fn both32(number: u32) -> Vec<u8> {
    [number.to_le_bytes(), number.to_be_bytes()].concat()
}

fn both16(number: u16) -> Vec<u8> {
    [number.to_le_bytes(), number.to_be_bytes()].concat()
}
