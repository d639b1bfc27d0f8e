//! Where the parts of the unified kernel image lie in the boot image. kexec takes them one by one.

use std::ops::Range;

/// A file on a FAT volume starts at a sector.
const SECTOR_BYTES: usize = 512;
// From the PE format's specification.
const SIGNATURE_POINTER: usize = 0x3c;
const FILE_HEADER_BYTES: usize = 24;
const SECTION_HEADER_BYTES: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub struct KernelImage {
    pub kernel: Range<u64>,
    pub initramfs: Range<u64>,
    pub command_line: String,
}

pub fn find(image: &[u8]) -> Option<KernelImage> {
    (0..image.len()).step_by(SECTOR_BYTES).filter(|start| image[*start..].starts_with(b"MZ")).find_map(|start| {
        let section = |name| section(&image[start..], name).map(|it| start + it.start..start + it.end);
        let wide = |range: Range<usize>| range.start as u64..range.end as u64;
        let command_line = str::from_utf8(&image[section(".cmdline")?]).ok()?.to_owned();
        Some(KernelImage { kernel: wide(section(".linux")?), initramfs: wide(section(".initrd")?), command_line })
    })
}

fn section(file: &[u8], name: &str) -> Option<Range<usize>> {
    let number = |at: usize, bytes: usize| {
        Some(file.get(at..at + bytes)?.iter().rev().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    };
    let header = number(SIGNATURE_POINTER, 4).filter(|at| file.get(*at..at + 4) == Some(b"PE\0\0"))?;
    let (count, first) = (number(header + 6, 2)?, header + FILE_HEADER_BYTES + number(header + 20, 2)?);
    let padded = format!("{name:\0<8}");
    let mut headers = (0..count).map(|index| first + index * SECTION_HEADER_BYTES);
    let own = headers.find(|at| file.get(*at..at + 8) == Some(padded.as_bytes()))?;
    let (size, start) = (number(own + 8, 4)?, number(own + 20, 4)?);
    Some(start..start + size).filter(|range| range.end <= file.len())
}
