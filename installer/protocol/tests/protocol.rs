use std::io::Read;

use machineops_install_protocol::image::{self, ImageError};
use machineops_install_protocol::{JOB_PATH, JOB_SLOT_BYTES, Job, JobError, empty_job_slot};
use secrecy::ExposeSecret;

fn job() -> Job {
    Job {
        operation: "replace-1".into(),
        ticket: "the-ticket".into(),
        report_url: "https://192.0.2.1:8443".into(),
        report_ca: "line one\nline two\n".into(),
    }
}

#[test]
fn a_job_fills_its_slot_exactly_and_is_read_back() {
    let slot = job().to_slot().unwrap();
    assert_eq!(slot.len(), JOB_SLOT_BYTES);
    let read = Job::from_slot(&slot).unwrap();
    assert_eq!(read.ticket.expose_secret(), "the-ticket");
    assert_eq!(read.to_slot().unwrap(), slot);
    assert!(!format!("{read:?}").contains("the-ticket"));
}

#[test]
fn a_job_too_large_for_the_slot_is_refused_and_not_cut() {
    let job = Job { report_ca: "x".repeat(JOB_SLOT_BYTES), ..job() };
    assert!(matches!(job.to_slot(), Err(JobError::TooLarge(_))));
}

#[test]
fn the_base_image_has_no_job() {
    assert!(matches!(Job::from_slot(&empty_job_slot()), Err(JobError::Empty)));
}

#[test]
fn a_job_from_a_newer_operator_is_refused() {
    let mut json = serde_json::to_value(job()).unwrap();
    json["vlan"] = 7.into();
    assert!(matches!(Job::from_slot(json.to_string().as_bytes()), Err(JobError::Malformed(_))));
}

#[test]
fn the_image_script_writes_the_slot_that_the_operator_looks_for() {
    let script = include_str!("../../../hack/image-files/installer.sh");
    let value = |name| script.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let mark = format!("{}\n", value("JOB_SLOT_MARK=").trim_matches('\''));
    let bytes: usize = value("JOB_SLOT_BYTES=").parse().unwrap();
    assert_eq!(format!("{mark:bytes$}").into_bytes(), empty_job_slot());
    assert_eq!(value("JOB_PATH="), JOB_PATH);
}

#[test]
fn an_image_is_read_whole_and_sized_by_its_table_whether_compressed_or_not() {
    let mut raw = vec![7; 8192];
    raw[512..520].copy_from_slice(b"EFI PART");
    raw[544..552].copy_from_slice(&15u64.to_le_bytes());
    for file in [raw.clone(), zstd::encode_all(&raw[..], 0).unwrap()] {
        let mut image = image::open(&file[..]).unwrap();
        let mut content = Vec::new();
        image.content.read_to_end(&mut content).unwrap();
        assert_eq!((image.disk_bytes, &content), (8192, &raw));
    }
}

#[test]
fn other_files_are_refused_by_name() {
    let compressed_qcow2 = zstd::encode_all(&b"QFI\xfb"[..], 0).unwrap();
    let cut_off_header = [&[0; 512][..], b"EFI PART"].concat();
    for (file, name) in [
        (&b"QFI\xfb\0\0\0\x03"[..], "qcow2"),
        (&compressed_qcow2, "qcow2"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"\xfd7zXZ\0", "xz"),
        (b"<html>Not found</html>", "GPT"),
        (&cut_off_header, "GPT"),
        (b"", "GPT"),
    ] {
        let refused = image::open(file).err();
        assert!(matches!(refused, Some(ImageError::Unsupported(what)) if what.contains(name)), "{name}");
    }
}
