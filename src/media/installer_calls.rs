//! Whether to accept a call from an installer, and what it changes. This is what lets only one boot of only the right
//! machine write a disk.

use k8s_openapi::jiff::Timestamp;
use machineops_crds::{
    ChosenDisk, Failure, InstallLog, InstallStatus, MachineOperation, Step, Survey, SurveyedDisk, SurveyedNic,
    TargetStatus,
};
use machineops_install_protocol::{self as protocol, DiskIdentity, Event, Log, MachineIdentity, Report};
use machineops_provider_sdk::HardwareIdentity;

use crate::engine::api::is_deleting;
use crate::engine::conditions::{MESSAGE_BYTES, cut, reason_or, seconds};
use crate::host::identity;

const ANOTHER_BOOT: &str = "another boot of the installer has already taken this job";

/// The operation's target, if it is waiting for an installer.
pub fn open_target(operation: &MachineOperation) -> Result<&TargetStatus, String> {
    let is_open = |target: &&TargetStatus| {
        let step = target.current().filter(|step| step.started_at.is_some()).map(|step| step.name);
        target.failure.is_none()
            && matches!(step, Some(Step::BootInstaller | Step::StartInstaller | Step::WriteImage | Step::EraseDisk))
    };
    let stopping = operation.spec.cancel || is_deleting(operation);
    operation.target().filter(is_open).filter(|_| !stopping).ok_or_else(|| "this job is over".to_owned())
}

pub fn redeem(
    target: &TargetStatus,
    boot_digest: &str,
    machine: &MachineIdentity,
    now: Timestamp,
) -> Result<InstallStatus, String> {
    let expected = identity::load(&target.input.identity);
    let caller = HardwareIdentity::new(machine.uuid.as_deref(), &machine.serials);
    if !expected.is_same_machine(&caller) {
        return Err(format!("this job is for the machine with {expected}, but it was booted by one with {caller}"));
    }
    match &target.install {
        Some(install) if install.boot_digest != boot_digest => Err(ANOTHER_BOOT.to_owned()),
        Some(install) if install.done || install.failure.is_some() => Err("this job is over".to_owned()),
        Some(install) => Ok(install.clone()),
        None => Ok(InstallStatus {
            boot_digest: boot_digest.to_owned(),
            last_report_at: seconds(now),
            disk: None,
            done_bytes: None,
            total_bytes: None,
            done: false,
            kexec: false,
            failure: None,
            log: InstallLog::default(),
        }),
    }
}

pub fn report(
    operation: &MachineOperation,
    boot_digest: &str,
    Report { event, log, .. }: &Report,
    now: Timestamp,
) -> Result<InstallStatus, String> {
    let install = operation.target().and_then(|target| target.install.as_ref());
    let mut install = install.filter(|install| install.boot_digest == boot_digest).ok_or(ANOTHER_BOOT)?.clone();
    if install.done || install.failure.is_some() {
        // The reply to the last report may have been lost. Nothing else may follow it.
        return match event {
            Event::Done | Event::DoneWithKexec | Event::Failed { .. } => Ok(install),
            _ => Err("this job is over".to_owned()),
        };
    }
    let target = open_target(operation)?;
    install.last_report_at = seconds(now);
    let Log { dropped, lines } = log.within_limits();
    install.log = InstallLog { dropped: dropped.into(), lines };
    match event {
        Event::DiskChosen(disk) => {
            let disk = store_disk(disk);
            if *install.disk.get_or_insert(disk.clone()) != disk {
                return Err("this job has already chosen another disk".to_owned());
            }
        }
        Event::Progress { total_bytes: 0, .. } => {}
        Event::Progress { done_bytes, total_bytes } => {
            (install.done_bytes, install.total_bytes) =
                (i64::try_from(*done_bytes).ok(), i64::try_from(*total_bytes).ok());
        }
        Event::Done | Event::DoneWithKexec if install.disk.is_none() => {
            return Err("no disk was chosen, so none can be done".to_owned());
        }
        Event::DoneWithKexec if !target.input.kexec => return Err("this job allows no kexec".to_owned()),
        Event::Done | Event::DoneWithKexec => {
            (install.done, install.done_bytes) = (true, install.total_bytes);
            install.kexec = *event == Event::DoneWithKexec;
        }
        Event::Failed { reason, message } => {
            install.failure = Some(Failure::new(reason_or(reason, "InstallFailed"), cut(message, MESSAGE_BYTES)));
        }
    }
    Ok(install)
}

pub fn store_survey(survey: &protocol::Survey) -> Survey {
    let disk = |disk: &protocol::Disk| SurveyedDisk {
        name: disk.name.clone(),
        identity: store_disk(&disk.identity),
        sector_bytes: i64::try_from(disk.sector_bytes).unwrap_or(i64::MAX),
        rotational: disk.rotational,
        removable: disk.removable,
        read_only: disk.read_only,
    };
    let nic = |nic: &protocol::Nic| SurveyedNic {
        mac: nic.mac.to_string(),
        driver: nic.driver.clone(),
        has_link: nic.has_link,
    };
    Survey { disks: survey.disks.iter().map(disk).collect(), nics: survey.nics.iter().map(nic).collect() }
}

fn store_disk(disk: &DiskIdentity) -> ChosenDisk {
    let DiskIdentity { serial, wwn, model, by_path, size_bytes } = disk.clone();
    ChosenDisk { serial, wwn, model, by_path, size_bytes: i64::try_from(size_bytes).unwrap_or(i64::MAX) }
}

pub fn load_disk(ChosenDisk { serial, wwn, model, by_path, size_bytes }: ChosenDisk) -> DiskIdentity {
    DiskIdentity { serial, wwn, model, by_path, size_bytes: u64::try_from(size_bytes).unwrap_or_default() }
}
