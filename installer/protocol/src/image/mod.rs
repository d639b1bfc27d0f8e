//! The image formats that the installer can write. The operator's preflight uses the same code.

mod qcow2;

use std::io::{self, Cursor, Read};

const SECTOR: usize = 512;
/// Holds a partition table.
const HEAD_BYTES: usize = 64 * 1024;
/// As a GPT stores it.
const EFI_PARTITION_TYPE: &[u8] = b"\x28\x73\x2a\xc1\x1f\xf8\xd2\x11\xba\x4b\x00\xa0\xc9\x3e\xc9\x3b";
/// Twice what `xz -9` needs.
const XZ_MEMORY_KIB: u32 = 130 * 1024;
const QCOW2_GROWTH_BYTES: u64 = 16 << 20;

/// So much of a file is enough for [`inspect`].
pub const INSPECTED_BYTES: usize = 8 << 20;

/// Formats that people will try, so that the error can name them: an offset, the bytes there, and the name.
const OTHER_FORMATS: &[(usize, &[u8], &str)] = &[
    (0, b"BZh", "compressed with bzip2"),
    (0, b"PK\x03\x04", "a zip archive"),
    (257, b"ustar", "a tar archive"),
    (0, b"KDMV", "a VMDK"),
    (0, b"vhdxfile", "a VHDX"),
    (0x8001, b"CD001", "an ISO"),
    (4096, b"EFI PART", "made for 4096-byte sectors"),
    (510, b"\x55\xaa", "a disk with no GPT"),
];

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("the image cannot be read")]
    Read(#[source] io::Error),
    #[error(
        "the image is {0}: use a raw or qcow2 disk with a GPT, an EFI system partition and 512-byte sectors, \
         plain or compressed with gzip, xz or zstd"
    )]
    Unsupported(&'static str),
    #[error("the qcow2 image {0}: make a plain copy with `qemu-img convert -O qcow2`")]
    Qcow2(&'static str),
    #[error("the qcow2 image does not fit in the {0} bytes of free memory: use a raw image, which is streamed")]
    TooLarge(u64),
}

pub struct Image<'a> {
    /// The size of the disk that the image's partition table describes.
    pub disk_bytes: u64,
    /// The raw disk, from its first byte.
    pub content: Box<dyn Read + 'a>,
}

/// Reads only the start of a raw image. A qcow2 file is not in the order of its disk, so all of it is read into at
/// most `memory_bytes`.
pub fn open<'a>(file: impl Read + 'a, memory_bytes: u64) -> Result<Image<'a>, ImageError> {
    let (head, content) = decompress(file)?;
    if !head.starts_with(qcow2::MAGIC) {
        return Ok(Image { disk_bytes: disk_bytes(&head)?, content });
    }
    let header = qcow2::Header::parse(&head)?;
    let (head, content) = peek(qcow2::Disk::new(header, load(content, memory_bytes)?))?;
    Ok(Image { disk_bytes: disk_bytes(&head)?, content })
}

/// What [`open`] would say of the disk's size, as far as the start of the file shows.
pub fn inspect(start: &[u8]) -> Result<u64, ImageError> {
    let (head, content) = decompress(start)?;
    if !head.starts_with(qcow2::MAGIC) {
        return disk_bytes(&head);
    }
    let (header, mut known) = (qcow2::Header::parse(&head)?, Vec::new());
    let is_whole = content.take(INSPECTED_BYTES as u64).read_to_end(&mut known).is_ok_and(|it| it < INSPECTED_BYTES);
    match peek(qcow2::Disk::new(header, known)) {
        Ok((head, _)) => disk_bytes(&head),
        Err(ImageError::Read(error)) if error.kind() == io::ErrorKind::UnexpectedEof && !is_whole => {
            Ok(header.disk_bytes)
        }
        Err(error) => Err(error),
    }
}

type Peeked<'a> = (Vec<u8>, Box<dyn Read + 'a>);

fn decompress<'a>(file: impl Read + 'a) -> Result<Peeked<'a>, ImageError> {
    let (head, file) = peek(file)?;
    match head[..] {
        // The second is a skippable frame, with which pzstd starts.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            peek(zstd::Decoder::new(file).map_err(ImageError::Read)?)
        }
        [0x1f, 0x8b, ..] => peek(flate2::read::MultiGzDecoder::new(file)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            peek(lzma_rust2::XzReader::new_mem_limit(io::BufReader::new(file), true, XZ_MEMORY_KIB))
        }
        _ => Ok((head, file)),
    }
}

fn peek<'a>(mut stream: impl Read + 'a) -> Result<Peeked<'a>, ImageError> {
    let mut head = Vec::new();
    stream.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(ImageError::Read)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

/// Grows in even steps, since doubling could ask for twice the limit.
fn load(mut stream: impl Read, memory_bytes: u64) -> Result<Vec<u8>, ImageError> {
    let mut file = Vec::new();
    loop {
        let step = QCOW2_GROWTH_BYTES.min(memory_bytes.saturating_add(1) - file.len() as u64);
        file.try_reserve_exact(step as usize).map_err(|_| ImageError::TooLarge(memory_bytes))?;
        let count = stream.by_ref().take(step).read_to_end(&mut file).map_err(ImageError::Read)?;
        if file.len() as u64 > memory_bytes {
            return Err(ImageError::TooLarge(memory_bytes));
        }
        if (count as u64) < step {
            return Ok(file);
        }
    }
}

fn disk_bytes(head: &[u8]) -> Result<u64, ImageError> {
    let has = |offset: usize, magic: &[u8]| head.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    let field = |offset: usize| Some(u64::from_le_bytes(*head.get(SECTOR + offset..)?.first_chunk()?));
    // The header gives the sector of its backup, which is the last of the disk.
    let (true, Some(last_sector), Some(entries_sector)) = (has(SECTOR, b"EFI PART"), field(32), field(72)) else {
        let known = OTHER_FORMATS.iter().find(|(offset, magic, _)| has(*offset, magic));
        return Err(ImageError::Unsupported(known.map_or("not a disk with a GPT", |(_, _, name)| name)));
    };
    let entries = head.get((entries_sector as usize).saturating_mul(SECTOR)..).unwrap_or_default();
    if !entries.chunks(128).take(128).any(|entry| entry.starts_with(EFI_PARTITION_TYPE)) {
        return Err(ImageError::Unsupported("a disk with no EFI system partition"));
    }
    Ok(last_sector.saturating_add(1).saturating_mul(SECTOR as u64))
}
