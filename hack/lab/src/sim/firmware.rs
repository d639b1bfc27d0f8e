//! From power-on to the installer or the installed system.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use machineops_install_protocol::Job;
use machineops_installer::platform::Platform;
use secrecy::SecretString;
use tokio::sync::{oneshot, watch};

use super::kubelet;
use super::machine::{Drive, Machine};
use super::platform::SimPlatform;
use super::power::Power;
use super::system::{Ending, System};
use crate::hardware::Boot;
use crate::{boot_image, disk, net};

/// Tries each device in the boot order. Whatever boots, the server then stays on.
pub(super) async fn boot(machine: Arc<Machine>, power: Arc<Power>, boot: Boot) {
    machine.firmware_boots.fetch_add(1, Ordering::SeqCst);
    let cd = boot.cd.as_deref();
    let booted = (boot.cd_first && from_cd(&machine, &power, cd).await)
        || from_disk(&machine, &power).await
        || (!boot.cd_first && from_cd(&machine, &power, cd).await);
    if !booted {
        machine.log("firmware: nothing to boot");
    }
}

async fn from_cd(machine: &Arc<Machine>, power: &Arc<Power>, url: Option<&str>) -> bool {
    let Some(url) = url else { return false };
    let slot = match boot_image::read_job_slot(url).await {
        Ok(slot) => slot,
        Err(error) => {
            machine.log(format!("firmware: cannot boot the CD: {error:#}"));
            return false;
        }
    };
    machine.log("firmware: booting the CD");
    if play_installer(machine, power, slot).await == Some(Start::ByKexec) {
        from_disk(machine, power).await;
    }
    true
}

#[derive(PartialEq)]
enum Start {
    ByFirmware,
    ByKexec,
}

/// How the system on the disk is started next, unless the machine stays as it is until its power is cut.
async fn play_installer(machine: &Arc<Machine>, power: &Arc<Power>, slot: Vec<u8>) -> Option<Start> {
    machine.installer_boots.fetch_add(1, Ordering::SeqCst);
    released(&machine.installer_held).await;
    let (platform, (ended, ending)) = (SimPlatform::new(machine.clone(), power.clone()), oneshot::channel());
    let its_own = platform.clone();
    // Not one of the runtime's blocking threads, since its shutdown would wait for that.
    std::thread::spawn(move || ended.send(run_installer(&slot, &its_own)));
    if let Err(error) = ending.await.ok()? {
        platform.log(&format!("stopped: {error:#}"));
        return None;
    }
    platform.log("finished");
    (!platform.hangs()).then(|| if platform.has_handed_over() { Start::ByKexec } else { Start::ByFirmware })
}

fn run_installer(slot: &[u8], platform: &SimPlatform) -> anyhow::Result<()> {
    let job = Job::from_slot(slot)?;
    net::require_loopback(&job.report_url)?;
    Ok(machineops_installer::run(&job, platform)?)
}

async fn from_disk(machine: &Arc<Machine>, power: &Arc<Power>) -> bool {
    if let Some(system) = machine.system.get() {
        return with_system(machine, power, system).await;
    }
    for drive in machine.drives() {
        match disk::bootable_user_data(&drive.path) {
            Ok(user_data) => {
                machine.log(format!("firmware: booting disk {}", drive.serial));
                run_system(machine, &drive, &user_data).await;
                return true;
            }
            Err(error) => {
                machine.log(format!("firmware: cannot boot disk {}: {error:#}", drive.serial));
            }
        }
    }
    false
}

/// Such a system can restart the machine, and start an installer that does.
async fn with_system(machine: &Arc<Machine>, power: &Arc<Power>, system: &System) -> bool {
    loop {
        let slot = match system.run(machine).await {
            Ok(Ending::Reboot) => {
                machine.firmware_boots.fetch_add(1, Ordering::SeqCst);
                continue;
            }
            Ok(Ending::Kexec(slot)) => slot,
            Err(error) => {
                machine.log(format!("firmware: cannot boot the system: {error:#}"));
                return false;
            }
        };
        match play_installer(machine, power, slot).await {
            Some(Start::ByFirmware) => drop(machine.firmware_boots.fetch_add(1, Ordering::SeqCst)),
            Some(Start::ByKexec) => {}
            None => return true,
        }
    }
}

pub(super) async fn run_system(machine: &Machine, drive: &Drive, user_data: &SecretString) {
    released(&machine.kubelet_held).await;
    if let Err(error) = kubelet::run(machine, drive, user_data).await {
        machine.log(format!("kubelet: stopped: {error:#}"));
    }
}

async fn released(held: &watch::Sender<bool>) {
    // Fails only without a sender, and this is one.
    let _ = held.subscribe().wait_for(|is_held| !is_held).await;
}
