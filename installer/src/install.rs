//! Writes an image so that the disk boots either all of it, verified, or nothing.

use std::io::{self, Read};
use std::ops::Range;

use machineops_install_protocol::Install;
use machineops_install_protocol::image::{self, Image, ImageError};

use crate::disk::{Leave, MIB, SECTOR};
use crate::download::Download;
use crate::operator::Operator;
use crate::platform::Disk;
use crate::progress::Progress;
use crate::table::Table;
use crate::{Error, Finished, choose, erase, kernel, seed};

pub fn install(install: &Install, disk: &Disk, operator: &Operator, progress: &Progress) -> Result<Finished, Error> {
    let (console, platform) = (operator.console, operator.console.platform);
    let write_failed = |source| operator.explain_write_error(disk, source);

    // All that can fail without a write comes first, and leaves the old system whole.
    if disk.sector_bytes != SECTOR {
        return Err(Error::SectorSize { disk: choose::describe(disk), sector_bytes: disk.sector_bytes });
    }
    let seed_volume = seed::build(install).map_err(Error::Seed)?;
    let memory_bytes = platform.spare_memory_bytes().map_err(Error::Inspect)?;
    console.log(format!("fetching the image {}", install.image.checksum));
    let mut download = Download::start(&install.image, operator)?;
    let Image { disk_bytes: image_bytes, content } = image::open(&mut download, memory_bytes).map_err(unreadable)?;
    let needed_bytes = seed::disk_bytes_needed(image_bytes);
    if disk.identity.size_bytes < needed_bytes {
        return Err(Error::DiskTooSmall { disk: choose::describe(disk), needed_bytes });
    }
    let chunks = Chunks::start(content)?;
    let mut table = Table::of_image(&chunks.current).map_err(Error::ImageTable)?;

    let mut root = Leave::ask(disk, operator)?.open(disk).map_err(write_failed)?;
    console.log(format!("writing {image_bytes} bytes"));
    progress.start(image_bytes);
    erase::metadata(&mut root).map_err(write_failed)?;
    let write_at = |offset, bytes: &[u8]| root.write_at(offset, bytes).map_err(write_failed);
    let found_bytes = chunks.copy(table.data(), image_bytes, progress, write_at)?;
    root.sync().map_err(write_failed)?;
    // The checksum is checked at the file's end, which may lie beyond the disk's.
    io::copy(&mut download, &mut io::sink()).map_err(|source| unreadable(ImageError::Read(source)))?;
    if found_bytes < image_bytes {
        return Err(Error::ImageTruncated { found_bytes, expected_bytes: image_bytes });
    }
    console.log("the checksum holds: adding the seed and the partition tables");

    let seed_place = seed::place(root.size_bytes);
    root.write_at(seed_place.start, &seed_volume).map_err(write_failed)?;
    root.sync().map_err(write_failed)?;
    table.add_partition(seed::NAME, seed_place);
    table.write(&mut root).map_err(write_failed)?;

    // Without an entry, most firmware still finds the loader at its default path.
    let esp = || table.boot_entry().ok_or(io::Error::other("the image has no EFI system partition"));
    if let Err(error) = esp().and_then(|esp| platform.add_boot_entry(&esp)) {
        console.log(format!("no boot entry was added: {error}"));
    }
    if !install.kexec {
        return Ok(Finished::Install);
    }
    let found = match table.has_extended_boot_partition() {
        true => Err(io::Error::other("the image has an extended boot loader partition")),
        false => esp().and_then(|esp| kernel::find(&mut root, &esp, memory_bytes)),
    };
    let loaded = found.and_then(|kernel| platform.load_kernel(&kernel));
    let loaded = loaded.inspect_err(|why| console.log(format!("no kexec, so the firmware will start it: {why}")));
    Ok(if loaded.is_ok() { Finished::InstallWithKernel } else { Finished::Install })
}

/// The download's own errors come through the decoders inside I/O errors.
fn unreadable(error: ImageError) -> Error {
    match error {
        ImageError::Read(source) => source.downcast().unwrap_or_else(|source| Error::Image(ImageError::Read(source))),
        error => Error::Image(error),
    }
}

/// The raw image, one MiB at a time.
struct Chunks<'a> {
    content: Box<dyn Read + 'a>,
    current: Vec<u8>,
}

impl<'a> Chunks<'a> {
    fn start(content: Box<dyn Read + 'a>) -> Result<Self, Error> {
        let mut chunks = Self { content, current: Vec::with_capacity(MIB as usize) };
        chunks.advance()?;
        Ok(chunks)
    }

    fn advance(&mut self) -> Result<(), Error> {
        self.current.clear();
        let read = self.content.by_ref().take(MIB).read_to_end(&mut self.current);
        read.map(drop).map_err(|source| unreadable(ImageError::Read(source)))
    }

    /// Reads to the end or past `image_bytes`, writes only what lies in `wanted`, and returns how much it read.
    fn copy(
        mut self,
        wanted: Range<u64>,
        image_bytes: u64,
        progress: &Progress,
        mut write_at: impl FnMut(u64, &[u8]) -> Result<(), Error>,
    ) -> Result<u64, Error> {
        let mut offset = 0;
        while !self.current.is_empty() && offset <= image_bytes {
            let next = offset + self.current.len() as u64;
            let (start, end) = (wanted.start.max(offset), wanted.end.min(next));
            if start < end {
                write_at(start, &self.current[(start - offset) as usize..(end - offset) as usize])?;
            }
            progress.add(next - offset);
            offset = next;
            self.advance()?;
        }
        Ok(offset)
    }
}
