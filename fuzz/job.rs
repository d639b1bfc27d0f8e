//! What the installer is told: the job in its boot image, and the order that it redeems.
#![no_main]

use machineops_install_protocol::{Job, JobError, Order};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(job) = Job::from_slot(bytes) {
        match job.to_slot() {
            Ok(slot) => assert_eq!(Job::from_slot(&slot).and_then(|again| again.to_slot()).ok(), Some(slot)),
            Err(error) => assert!(matches!(error, JobError::TooLarge(_)), "{error}"),
        }
    }
    if let Ok(Order { hints, recorded_disk: Some(disk), .. }) = serde_json::from_slice(bytes) {
        assert!(disk.is_recorded_as(&disk));
        assert!(!hints.admit(&disk) || hints.could_still_name(&disk));
    }
});
