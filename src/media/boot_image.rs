//! The constant base image, with one job laid over it as it is read.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use machineops_install_protocol::empty_job_slot;

use super::kernel_image::{self, KernelImage};

const MAX_BYTES: u64 = 1 << 30;

pub struct BaseImage {
    /// Held open, so that a new file at the same path does not change an image that a BMC is reading.
    file: File,
    pub size: u64,
    pub slot_start: u64,
    pub kernel_image: Option<KernelImage>,
}

impl BaseImage {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let size = file.metadata()?.len();
        ensure!(size <= MAX_BYTES, "it is over 1 GiB: give the ISO that `hack/images installer` builds");
        let mut bytes = Vec::new();
        file.by_ref().take(size).read_to_end(&mut bytes)?;
        match memchr::memmem::find_iter(&bytes, &empty_job_slot()).collect::<Vec<_>>()[..] {
            [start] => Ok(Self { file, size, slot_start: start as u64, kernel_image: kernel_image::find(&bytes) }),
            _ => bail!("it does not have one place for a job: give the ISO that `hack/images installer` builds"),
        }
    }

    /// `range` lies within the image. This blocks.
    pub fn read(&self, range: Range<u64>, job: &[u8]) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file.read_exact_at(&mut bytes, range.start)?;
        let overlap = range.start.max(self.slot_start)..range.end.min(self.slot_start + job.len() as u64);
        if !overlap.is_empty() {
            let from = |start: u64| (overlap.start - start) as usize..(overlap.end - start) as usize;
            bytes[from(range.start)].copy_from_slice(&job[from(self.slot_start)]);
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use machineops_install_protocol::JOB_SLOT_BYTES;

    use super::*;

    fn open(parts: &[&[u8]]) -> Result<BaseImage> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, parts.concat())?;
        BaseImage::open(file.path())
    }

    #[test]
    fn every_range_shows_the_job_in_its_slot_and_the_base_elsewhere() {
        let job: Vec<u8> = (0..JOB_SLOT_BYTES).map(|index| (index % 251) as u8).collect();
        let base = open(&[&[1; 100], &empty_job_slot(), &[2; 100]]).unwrap();
        let whole = [&[1; 100][..], &job, &[2; 100]].concat();
        let end = 100 + JOB_SLOT_BYTES;
        let edges = [0, 99, 100, 101, 5000, end - 1, end, end + 1, end + 100];
        for (start, end) in
            edges.iter().flat_map(|start| edges.map(|end| (*start, end))).filter(|(start, end)| start <= end)
        {
            assert!(base.read(start as u64..end as u64, &job).unwrap() == whole[start..end], "{start}..{end}");
        }
    }

    #[test]
    fn a_file_with_no_slot_or_two_is_refused() {
        assert!(open(&[b"some other ISO"]).is_err());
        assert!(open(&[&empty_job_slot(), &empty_job_slot()]).is_err());
    }
}
