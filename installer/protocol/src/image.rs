//! The image formats that the installer can write. The operator's preflight uses the same code.

use std::io::{self, Cursor, Read};

const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
const GPT_HEADER: usize = 512;
const HEAD_BYTES: usize = 1024;

/// Formats that people will try, so that the error can name them.
const OTHER_FORMATS: &[(&[u8], &str)] =
    &[(b"QFI\xfb", "a qcow2 image"), (b"\x1f\x8b", "compressed with gzip"), (b"\xfd7zXZ", "compressed with xz")];

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("the image cannot be read")]
    Read(#[source] io::Error),
    #[error("the image is {0}: use a raw disk image with a GPT and 512-byte sectors, plain or compressed with zstd")]
    Unsupported(&'static str),
}

pub struct Image<'a> {
    /// The size of the disk that the image's partition table describes.
    pub disk_bytes: u64,
    /// The raw disk, from its first byte.
    pub content: Box<dyn Read + 'a>,
}

/// Reads only the start of `file`.
pub fn open<'a>(file: impl Read + 'a) -> Result<Image<'a>, ImageError> {
    let (mut head, mut content) = peek(file)?;
    if head.starts_with(ZSTD_MAGIC) {
        (head, content) = peek(zstd::Decoder::new(content).map_err(ImageError::Read)?)?;
    }
    if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(ImageError::Unsupported(format));
    }
    // The header gives the sector of its backup, which is the last of the disk.
    let header = head.get(GPT_HEADER..).filter(|header| header.starts_with(b"EFI PART"));
    let last_sector = header.and_then(|header| header.get(32..)?.first_chunk()).map(|le| u64::from_le_bytes(*le));
    let last_sector = last_sector.ok_or(ImageError::Unsupported("not a disk with a GPT"))?;
    Ok(Image { disk_bytes: last_sector.saturating_add(1).saturating_mul(512), content })
}

fn peek<'a>(mut stream: impl Read + 'a) -> Result<(Vec<u8>, Box<dyn Read + 'a>), ImageError> {
    let mut head = Vec::new();
    stream.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(ImageError::Read)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}
