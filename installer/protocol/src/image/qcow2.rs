//! Reads the disk in a qcow2 file, as QEMU's `docs/interop/qcow2.rst` describes it.
//!
//! The `imago` crate cannot read clusters that are compressed with zstd.

use std::io::{self, Cursor, Read};

use super::ImageError;

pub const MAGIC: &[u8] = b"QFI\xfb";

const OFFSET_BITS: u64 = 0x00ff_ffff_ffff_fe00;
const READS_AS_ZEROES: u64 = 1;
const COMPRESSED: u64 = 1 << 62;

/// Among the incompatible features. A dirty file has only stale reference counts, which a reader does not use.
const DIRTY: u64 = 1;
const CORRUPT: u64 = 1 << 1;
const EXTERNAL_DATA: u64 = 1 << 2;
const OTHER_COMPRESSION: u64 = 1 << 3;
const ZSTD: u8 = 1;

#[derive(Clone, Copy)]
pub struct Header {
    pub disk_bytes: u64,
    cluster_bits: u64,
    l1_offset: u64,
    is_zstd: bool,
}

impl Header {
    pub fn parse(head: &[u8]) -> Result<Self, ImageError> {
        let refuse = |why| Err(ImageError::Qcow2(why));
        let Some(head) = head.get(..112) else { return refuse("is cut short") };
        let number = |offset: usize, bytes: usize| big_endian(&head[offset..][..bytes]);
        let (version, cluster_bits, disk_bytes) = (number(4, 4), number(20, 4), number(24, 8));
        let features = if version == 3 { number(72, 8) } else { 0 };
        let is_zstd = features & OTHER_COMPRESSION != 0;
        if !(2..=3).contains(&version) {
            refuse("is not of version 2 or 3")
        } else if number(8, 8) != 0 {
            refuse("has a backing file")
        } else if features & EXTERNAL_DATA != 0 {
            refuse("has an external data file")
        } else if number(32, 4) != 0 {
            refuse("is encrypted")
        } else if features & CORRUPT != 0 {
            refuse("is marked as corrupt")
        } else if features & !(DIRTY | OTHER_COMPRESSION) != 0 || (is_zstd && head[104] != ZSTD) {
            refuse("has subclusters or a newer feature")
        } else if !(9..=21).contains(&cluster_bits) || number(36, 4) < disk_bytes.div_ceil(1 << (2 * cluster_bits - 3))
        {
            refuse("has a damaged header")
        } else {
            Ok(Self { disk_bytes, cluster_bits, l1_offset: number(40, 8), is_zstd })
        }
    }
}

pub struct Disk {
    header: Header,
    file: Vec<u8>,
    next_cluster: u64,
    cluster: Cursor<Vec<u8>>,
}

impl Disk {
    pub fn new(header: Header, file: Vec<u8>) -> Self {
        Self { header, file, next_cluster: 0, cluster: Cursor::default() }
    }

    fn bytes(&self, offset: u64, length: usize) -> io::Result<&[u8]> {
        let found = self.file.get(offset as usize..).and_then(|rest| rest.get(..length));
        found.ok_or_else(|| io::Error::new(io::ErrorKind::UnexpectedEof, "a qcow2 table points past the file's end"))
    }

    fn entry(&self, table: u64, index: u64) -> io::Result<u64> {
        self.bytes(table.saturating_add(index * 8), 8).map(big_endian)
    }

    /// `content` is all zeroes, and as long as the part of the cluster that lies on the disk.
    fn fill(&self, number: u64, content: &mut [u8]) -> io::Result<()> {
        let Header { cluster_bits, l1_offset, is_zstd, .. } = self.header;
        let per_table = 1 << (cluster_bits - 3);
        let entry = match self.entry(l1_offset, number / per_table)? & OFFSET_BITS {
            0 => 0,
            table => self.entry(table, number % per_table)?,
        };
        if entry & COMPRESSED != 0 {
            // The bits above the offset give a length in sectors, but both kinds of stream know their own end.
            let offset = entry & ((1 << (70 - cluster_bits)) - 1);
            self.bytes(offset, 1)?;
            let packed = &self.file[offset as usize..];
            return match is_zstd {
                true => zstd::Decoder::with_buffer(packed)?.single_frame().read_exact(content),
                false => flate2::bufread::DeflateDecoder::new(packed).read_exact(content),
            };
        }
        if entry & READS_AS_ZEROES == 0 && entry & OFFSET_BITS != 0 {
            content.copy_from_slice(self.bytes(entry & OFFSET_BITS, content.len())?);
        }
        Ok(())
    }
}

impl Read for Disk {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let cluster_bytes = 1 << self.header.cluster_bits;
        let left = self.header.disk_bytes.saturating_sub(self.next_cluster.saturating_mul(cluster_bytes));
        if self.cluster.position() == self.cluster.get_ref().len() as u64 && left > 0 {
            let mut content = vec![0; left.min(cluster_bytes) as usize];
            self.fill(self.next_cluster, &mut content)?;
            (self.cluster, self.next_cluster) = (Cursor::new(content), self.next_cluster + 1);
        }
        self.cluster.read(buffer)
    }
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}
