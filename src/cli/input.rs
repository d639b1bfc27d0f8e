//! A file that a person names, or standard input.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};

const MOST_BYTES: u64 = 8 << 20;

/// UTF-8, or what a byte order mark names. Bytes that fit neither become U+FFFD.
pub fn read(path: &Path) -> Result<String> {
    let context = || format!("cannot read {}", path.display());
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(File::open(path).with_context(context)?)
    };
    let mut bytes = Vec::new();
    source.take(MOST_BYTES + 1).read_to_end(&mut bytes).with_context(context)?;
    ensure!(bytes.len() as u64 <= MOST_BYTES, "{} is over 8 MiB: split it", path.display());
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
