//! Writes an image so that the disk boots either all of it, verified, or nothing.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use machineops_install_protocol::Install;
use machineops_install_protocol::image::{self, Image, ImageError};

use crate::disk::{MIB, RootDisk};
use crate::download::Download;
use crate::operator::Operator;
use crate::platform::{Disk, Platform};
use crate::table::Table;
use crate::{Error, choose, erase, progress, seed};

pub fn install(install: &Install, disk: &Disk, operator: &Operator, platform: &dyn Platform) -> Result<(), Error> {
    let write_failed = |source| operator.explain_write_error(source);

    // All that can fail without a write comes first, and leaves the old system whole.
    let seed_volume = seed::build(install).map_err(Error::Seed)?;
    let mut download = Download::start(&install.image_url, platform)?;
    let Image { disk_bytes: image_bytes, content } = image::open(&mut download).map_err(Error::Image)?;
    let needed_bytes = seed::disk_bytes_needed(image_bytes);
    if disk.identity.size_bytes < needed_bytes {
        return Err(Error::DiskTooSmall { disk: choose::describe(disk), needed_bytes });
    }
    let chunks = Chunks::start(content)?;
    let mut table = Table::of_image(&chunks.current).map_err(Error::ImageTable)?;

    let mut root = RootDisk::acquire(disk, operator, platform)?;
    platform.log(&format!("writing {image_bytes} bytes"));
    let found_bytes = progress::reporting(operator, image_bytes, |done| {
        erase::erase(&mut root).map_err(write_failed)?;
        let found_bytes =
            chunks.copy(table.data(), done, |offset, bytes| root.write_at(offset, bytes).map_err(write_failed))?;
        root.sync().map_err(write_failed)?;
        Ok(found_bytes)
    })?;
    download.verify(&install.image_checksum)?;
    if found_bytes < image_bytes {
        return Err(Error::ImageTruncated { found_bytes, expected_bytes: image_bytes });
    }

    let seed_place = seed::place(root.size_bytes);
    root.write_at(seed_place.start, &seed_volume).map_err(write_failed)?;
    root.sync().map_err(write_failed)?;
    table.add_partition(seed::NAME, seed_place);
    table.write(&mut root).map_err(write_failed)?;

    // Without an entry, most firmware still finds the loader at its default path.
    let entry = table.boot_entry().ok_or(io::Error::other("the image has no EFI system partition"));
    if let Err(error) = entry.and_then(|entry| platform.add_boot_entry(&entry)) {
        platform.log(&format!("no boot entry was added: {error}"));
    }
    Ok(())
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
        read.map(drop).map_err(|source| Error::Image(ImageError::Read(source)))
    }

    /// Reads to the end, writes only what lies in `wanted`, and returns the image's length.
    fn copy(
        mut self,
        wanted: Range<u64>,
        done: &AtomicU64,
        mut write_at: impl FnMut(u64, &[u8]) -> Result<(), Error>,
    ) -> Result<u64, Error> {
        let mut offset = 0;
        while !self.current.is_empty() {
            let next = offset + self.current.len() as u64;
            let (start, end) = (wanted.start.max(offset), wanted.end.min(next));
            if start < end {
                write_at(start, &self.current[(start - offset) as usize..(end - offset) as usize])?;
            }
            offset = next;
            done.store(offset, Ordering::Relaxed);
            self.advance()?;
        }
        Ok(offset)
    }
}
