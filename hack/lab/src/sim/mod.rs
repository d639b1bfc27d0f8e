//! A server that runs the installer's own code on sparse files, then plays a kubelet.

mod firmware;
mod kubelet;
mod machine;
mod platform;
mod power;
mod system;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use anyhow::Context;
use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use tokio::task::JoinSet;

use crate::hardware::{Boot, Hardware, Nameplate};
use crate::{disk, lock};
pub use machine::Kexec;
use machine::Machine;
use power::Power;
pub use system::{Mood, System, keygen};

#[derive(Debug)]
pub struct SimHost {
    machine: Arc<Machine>,
    running: Mutex<Option<Running>>,
}

/// Dropping it cuts the power.
#[derive(Debug)]
struct Running {
    power: Arc<Power>,
    task: JoinSet<()>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.power.cut();
    }
}

impl SimHost {
    /// Powered off, with one blank disk of 1 GiB. `dir` is this server's alone, and is created.
    pub fn create(dir: &Path, serial: &str) -> anyhow::Result<Arc<Self>> {
        let machine =
            Machine::create(dir, serial).with_context(|| format!("cannot create a server in {}", dir.display()))?;
        Ok(Arc::new(Self { machine: Arc::new(machine), running: Mutex::default() }))
    }

    /// From the next power-on, it runs a system with a real SSH server, as if someone else had installed that.
    pub fn give_system(&self) -> anyhow::Result<&System> {
        let system = System::create(&self.machine)?;
        Ok(self.machine.system.get_or_init(|| system))
    }

    pub fn system(&self) -> Option<&System> {
        self.machine.system.get()
    }

    /// The first disk.
    pub fn disk_path(&self) -> PathBuf {
        self.machine.first_drive.path.clone()
    }

    /// Adds a blank disk, and returns its file. It is read-only if that file is.
    pub fn add_disk(&self, serial: &str) -> io::Result<PathBuf> {
        self.machine.add_drive(serial)
    }

    /// As when the controllers come up in another order.
    pub fn reverse_disk_names(&self, reversed: bool) {
        self.machine.names_are_reversed.store(reversed, Ordering::SeqCst);
    }

    /// The number of boots that wrote to any disk.
    pub fn disk_writes(&self) -> usize {
        self.machine.boots_that_wrote.load(Ordering::SeqCst)
    }

    pub fn set_kexec(&self, outcome: Kexec) {
        *lock(&self.machine.kexec) = outcome;
    }

    pub fn firmware_boots(&self) -> usize {
        self.machine.firmware_boots.load(Ordering::SeqCst)
    }

    /// Includes a boot that is held.
    pub fn installer_boots(&self) -> usize {
        self.machine.installer_boots.load(Ordering::SeqCst)
    }

    /// From the seed of the first disk that would boot.
    pub fn user_data(&self) -> Option<String> {
        let drives = self.machine.drives();
        let user_data = drives.iter().find_map(|drive| disk::bootable_user_data(&drive.path).ok());
        user_data.map(|text| text.expose_secret().to_owned())
    }

    /// From the first disk's seed.
    pub fn network_config(&self) -> anyhow::Result<String> {
        Ok(String::from_utf8(disk::from_seed(&self.disk_path(), "network-config")?)?)
    }

    /// While held, a booted installer waits before it starts.
    pub fn hold_installer(&self, held: bool) {
        self.machine.installer_held.send_replace(held);
    }

    /// While held, a booted system waits before it joins.
    pub fn hold_kubelet(&self, held: bool) {
        self.machine.kubelet_held.send_replace(held);
    }

    /// The console's lines, from all boots.
    pub fn log(&self) -> Vec<String> {
        lock(&self.machine.console).clone()
    }

    /// Starts a new system with this user data and no installer, as a cloud would.
    pub fn boot_with(&self, user_data: SecretString) {
        self.unplug();
        lock(&self.machine.first_drive.kubelet_certificate).take();
        self.boot_again(user_data);
    }

    /// Starts the system that [`Self::boot_with`] made, which still has its kubelet's certificate.
    pub fn boot_again(&self, user_data: SecretString) {
        self.unplug();
        let (machine, mut task) = (self.machine.clone(), JoinSet::new());
        task.spawn(async move { firmware::run_system(&machine, &machine.first_drive, &user_data).await });
        *lock(&self.running) = Some(Running { power: Arc::default(), task });
    }

    /// Power-off for code that cannot wait.
    pub fn unplug(&self) {
        lock(&self.running).take();
    }
}

#[async_trait]
impl Hardware for SimHost {
    fn nameplate(&self) -> Nameplate {
        self.machine.nameplate()
    }

    fn is_on(&self) -> bool {
        lock(&self.running).is_some()
    }

    fn may_read_cd(&self) -> bool {
        self.is_on() && !self.machine.has_left_cd.load(Ordering::SeqCst)
    }

    async fn power_on(&self, boot: Boot) -> anyhow::Result<()> {
        lock(&self.running).get_or_insert_with(|| {
            self.machine.log("power: on");
            self.machine.has_left_cd.store(false, Ordering::SeqCst);
            let (power, mut task) = (Arc::new(Power::default()), JoinSet::new());
            task.spawn(firmware::boot(self.machine.clone(), power.clone(), boot));
            Running { power, task }
        });
        Ok(())
    }

    async fn power_off(&self) {
        // Cut before `is_on` can say so.
        let running = lock(&self.running).take_if(|running| {
            running.power.cut();
            true
        });
        if let Some(mut running) = running {
            running.task.shutdown().await;
            self.machine.log("power: off");
        }
    }
}
