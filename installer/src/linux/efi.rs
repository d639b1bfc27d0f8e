//! The firmware's boot menu, through efivarfs: a variable is a file of four attribute bytes and its value.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use machineops_installer::platform::BootEntry;

const GLOBAL_VARIABLES: &str = "8be4df61-93ca-11d2-aa0d-00e098032b8c";
/// Non-volatile, and visible both while booting and afterwards.
const ATTRIBUTES: [u8; 4] = 7u32.to_le_bytes();
const DESCRIPTION: &str = "machineops";
/// In a load option, after its attributes and the length of its path.
const DESCRIPTION_OFFSET: usize = 6;
const LOADER: &str = r"\EFI\BOOT\BOOTX64.EFI";

/// Reuses the entry of an earlier install, since the firmware's store is small.
pub fn add_boot_entry(efivars: &Path, entry: &BootEntry) -> io::Result<()> {
    let name = |number: u16| format!("Boot{number:04X}");
    let order = read(efivars, "BootOrder")?.unwrap_or_default();
    let mut order: Vec<_> = order.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();

    let is_ours = |number: &u16| {
        let option = read(efivars, &name(*number)).ok().flatten().unwrap_or_default();
        option.get(DESCRIPTION_OFFSET..).is_some_and(|rest| rest.starts_with(&utf16(DESCRIPTION)))
    };
    let number = (order.iter().copied().find(is_ours))
        .or_else(|| (0..=u16::MAX).find(|n| is_ours(n) || !path(efivars, &name(*n)).exists()))
        .ok_or(io::Error::other("the boot menu is full"))?;
    write(efivars, &name(number), &load_option(entry))?;

    order.retain(|other| *other != number);
    order.insert(0, number);
    write(efivars, "BootOrder", &order.iter().flat_map(|n| n.to_le_bytes()).collect::<Vec<_>>())
}

/// An EFI_LOAD_OPTION whose path is a hard drive node and a file node.
fn load_option(entry: &BootEntry) -> Vec<u8> {
    const ACTIVE: [u8; 4] = 1u32.to_le_bytes();
    const GPT_WITH_GUID: [u8; 2] = [2, 2];
    let partition = [
        &entry.partition_number.to_le_bytes()[..],
        &entry.first_sector.to_le_bytes(),
        &entry.sectors.to_le_bytes(),
        &entry.partition_guid.to_bytes_le(),
        &GPT_WITH_GUID,
    ];
    let path = [node(4, 1, &partition.concat()), node(4, 4, &utf16(LOADER)), node(0x7f, 0xff, &[])];
    let path = path.concat();
    [&ACTIVE[..], &(path.len() as u16).to_le_bytes(), &utf16(DESCRIPTION), &path].concat()
}

fn node(kind: u8, subtype: u8, data: &[u8]) -> Vec<u8> {
    [&[kind, subtype], &(4 + data.len() as u16).to_le_bytes(), data].concat()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect()
}

fn path(efivars: &Path, name: &str) -> PathBuf {
    efivars.join(format!("{name}-{GLOBAL_VARIABLES}"))
}

fn read(efivars: &Path, name: &str) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path(efivars, name)) {
        Ok(bytes) => Ok(bytes.get(ATTRIBUTES.len()..).map(Vec::from)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// One write replaces the whole variable.
fn write(efivars: &Path, name: &str, value: &[u8]) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create(true).truncate(false).open(path(efivars, name))?;
    file.write_all(&[&ATTRIBUTES, value].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reinstall_reuses_its_entry_and_keeps_the_others_behind_it() {
        let efivars = tempfile::tempdir().unwrap();
        let efivars = efivars.path();
        write(efivars, "Boot0000", b"the vendor's network boot").unwrap();
        write(efivars, "BootOrder", &[0, 0]).unwrap();
        let entry = |partition_number| BootEntry {
            partition_number,
            partition_guid: uuid::Uuid::nil(),
            first_sector: 2048,
            sectors: 4096,
        };

        add_boot_entry(efivars, &entry(1)).unwrap();
        add_boot_entry(efivars, &entry(15)).unwrap();

        let value = |name| read(efivars, name).unwrap();
        assert_eq!(value("BootOrder").unwrap(), [1, 0, 0, 0]);
        assert_eq!(value("Boot0000").unwrap(), b"the vendor's network boot");
        assert_eq!(value("Boot0001").unwrap(), load_option(&entry(15)));
        assert_eq!(value("Boot0002"), None);
    }
}
