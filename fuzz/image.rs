//! OS images, as the operator inspects them and the installer unpacks them.
#![no_main]

use std::io::{self, Read};

use machineops_install_protocol::image;

const MEMORY_BYTES: u64 = 4 << 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let inspected = image::inspect(bytes);
    if let Ok(opened) = image::open(bytes, MEMORY_BYTES) {
        assert_eq!(inspected.ok(), Some(opened.disk_bytes));
        let _ = io::copy(&mut opened.content.take(MEMORY_BYTES), &mut io::sink());
    }
});
