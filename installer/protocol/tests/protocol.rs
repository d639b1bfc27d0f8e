use machineops_install_protocol::{JOB_PATH, JOB_SLOT_BYTES, Job, JobError, empty_job_slot};
use secrecy::ExposeSecret;

fn job() -> Job {
    Job {
        standby_for: None,
        operation: "replace-1".into(),
        ticket: "the-ticket".into(),
        report_url: "https://192.0.2.1:8443".into(),
        report_ca: "line one\nline two\n".into(),
        network: None,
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
