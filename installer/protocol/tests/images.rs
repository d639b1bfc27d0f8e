//! `images/make` writes the files.
#![allow(clippy::unwrap_used, reason = "fixtures fail as their tests do")]

use std::io::Read;

use machineops_install_protocol::image::{self, ImageError};

const MEMORY: u64 = 64 << 20;

fn file(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/images/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn unpacked(name: &str) -> Vec<u8> {
    zstd::decode_all(&file(&format!("{name}.zst"))[..]).unwrap()
}

fn read(file: &[u8]) -> Result<(u64, Vec<u8>), ImageError> {
    let (image, mut content) = (image::open(file, MEMORY)?, Vec::new());
    image.content.take(MEMORY).read_to_end(&mut content).map_err(ImageError::Read)?;
    Ok((image.disk_bytes, content))
}

#[test]
fn every_format_gives_the_same_disk() {
    let disk = unpacked("disk.raw");
    let packed = ["disk.raw.gz", "disk.raw.xz", "disk.raw.zst", "parallel.raw.zst", "plain.qcow2.gz", "zstd.qcow2.zst"];
    let plain = ["plain", "deflate", "zstd", "version2", "large-clusters", "zeroed"].map(|it| format!("{it}.qcow2"));
    let plain = plain.iter().map(String::as_str).chain(["disk.raw"]).map(|name| (name, unpacked(name)));
    for (name, file) in packed.map(|name| (name, file(name))).into_iter().chain(plain) {
        assert!(read(&file).unwrap() == (disk.len() as u64, disk.clone()), "{name}");
        assert_eq!(image::inspect(&file).unwrap(), disk.len() as u64, "{name}");
    }
}

#[test]
fn what_cannot_be_installed_is_refused_by_name_in_the_preflight_too() {
    let changed = |name, offset: usize, bytes: &[u8]| {
        let mut file = unpacked(name);
        file[offset..][..bytes.len()].copy_from_slice(bytes);
        file
    };
    let at = |offset, bytes: &[u8]| [&vec![0; offset], bytes].concat();
    let table_in_qcow2 = unpacked("plain.qcow2").windows(8).position(|bytes| bytes == b"EFI PART").unwrap();
    for (file, words) in [
        (file("backed.qcow2.zst"), "backing file"),
        (unpacked("external.qcow2"), "external data file"),
        (unpacked("encrypted.qcow2"), "encrypted"),
        (unpacked("subclusters.qcow2"), "subclusters"),
        (changed("plain.qcow2", 79, &[2]), "corrupt"),
        (changed("plain.qcow2", 23, &[64]), "damaged"),
        (changed("plain.qcow2", table_in_qcow2, b"gone"), "no GPT"),
        (b"QFI\xfb\0\0\0\x03".into(), "cut short"),
        (changed("disk.raw", 1024, b"data"), "no EFI system partition"),
        (at(4096, b"EFI PART"), "4096-byte sectors"),
        (at(257, b"ustar"), "tar archive"),
        (at(0x8001, b"CD001"), "an ISO"),
        (b"BZh9".into(), "bzip2"),
        (at(512, b"EFI PART"), "not a disk"),
        (b"<html>Not found</html>".into(), "not a disk"),
        (Vec::new(), "not a disk"),
    ] {
        for refusal in [read(&file).map(drop), image::inspect(&file).map(drop)] {
            let message = refusal.err().map(|error| error.to_string()).unwrap_or_default();
            assert!(message.contains(words), "{words}: {message}");
        }
    }
}

#[test]
fn a_qcow2_file_must_fit_in_memory_and_a_raw_one_need_not() {
    let (qcow2, raw) = (unpacked("plain.qcow2"), unpacked("disk.raw"));
    assert!(image::open(&qcow2[..], qcow2.len() as u64).is_ok());
    assert!(matches!(image::open(&qcow2[..], qcow2.len() as u64 - 1), Err(ImageError::TooLarge(_))));
    assert!(image::open(&raw[..], 0).is_ok());
}

#[test]
fn a_file_that_is_cut_short_never_reads_as_whole() {
    for file in [unpacked("plain.qcow2"), unpacked("deflate.qcow2"), file("disk.raw.gz"), file("disk.raw.xz")] {
        for tenths in 1..10 {
            assert!(read(&file[..file.len() * tenths / 10]).is_err(), "{tenths}");
        }
    }
}

#[test]
fn a_table_beyond_what_the_preflight_keeps_is_left_to_the_installer() {
    let mut qcow2 = unpacked("plain.qcow2");
    qcow2[40..48].copy_from_slice(&(2 * image::INSPECTED_BYTES as u64).to_be_bytes());
    assert!(image::inspect(&qcow2).is_err());
    qcow2.resize(image::INSPECTED_BYTES, 0);
    assert_eq!(image::inspect(&qcow2).unwrap(), unpacked("disk.raw").len() as u64);
}
