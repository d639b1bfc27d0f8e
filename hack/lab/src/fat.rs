//! FAT volumes, as they lie inside boot images and disks.

use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use anyhow::Context;
use fatfs::{FileSystem, FormatVolumeOptions, FsOptions};

/// The file that UEFI firmware starts.
pub(crate) const LOADER_PATH: &str = "EFI/BOOT/BOOTX64.EFI";

/// Each file lies in one piece, since nothing was ever deleted.
pub(crate) fn build(label: &str, bytes: usize, files: &[(&str, &[u8])]) -> anyhow::Result<Vec<u8>> {
    let label = format!("{label:11}").as_bytes().try_into().context("the label is too long")?;
    let mut volume = Cursor::new(vec![0; bytes]);
    fatfs::format_volume(&mut volume, FormatVolumeOptions::new().volume_label(label))?;
    volume.rewind()?;
    let file_system = FileSystem::new(&mut volume, FsOptions::new())?;
    for (path, content) in files {
        for (end, _) in path.match_indices('/') {
            file_system.root_dir().create_dir(&path[..end])?;
        }
        file_system.root_dir().create_file(path)?.write_all(content)?;
    }
    file_system.unmount()?;
    Ok(volume.into_inner())
}

pub(crate) trait Medium {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
}

impl Medium for std::fs::File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        std::os::unix::fs::FileExt::read_at(self, buffer, offset)
    }
}

/// A read-only FAT volume.
pub(crate) struct Volume<'a>(FileSystem<Window<'a>>);

impl<'a> Volume<'a> {
    pub(crate) fn open(medium: &'a dyn Medium, extent: Range<u64>) -> io::Result<Self> {
        FileSystem::new(Window::new(medium, extent), FsOptions::new()).map(Self)
    }

    /// The one in the root folder, which is where Linux looks.
    pub(crate) fn label(&self) -> Option<String> {
        self.0.read_volume_label_from_root_dir().ok().flatten()
    }

    pub(crate) fn require(&self, path: &str) -> anyhow::Result<()> {
        self.0.root_dir().open_file(path).map(drop).with_context(|| format!("cannot open {path}"))
    }

    pub(crate) fn read(&self, path: &str) -> anyhow::Result<Vec<u8>> {
        let mut content = Vec::new();
        let file = self.0.root_dir().open_file(path);
        file.and_then(|mut file| file.read_to_end(&mut content)).with_context(|| format!("cannot read {path}"))?;
        Ok(content)
    }
}

/// Part of a medium, as a read-only stream.
pub(crate) struct Window<'a> {
    medium: &'a dyn Medium,
    extent: Range<u64>,
    position: u64,
}

impl<'a> Window<'a> {
    pub(crate) fn new(medium: &'a dyn Medium, extent: Range<u64>) -> Self {
        Self { medium, extent, position: 0 }
    }

    fn len(&self) -> u64 {
        self.extent.end.saturating_sub(self.extent.start)
    }
}

impl Read for Window<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.len().saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let read = self.medium.read_at(&mut buffer[..wanted], self.extent.start + self.position)?;
        self.position += read as u64;
        Ok(read)
    }
}

impl Seek for Window<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.len().checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

impl Write for Window<'_> {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
