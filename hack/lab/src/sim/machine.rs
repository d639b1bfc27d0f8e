//! What a simulated server keeps from one boot to the next.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};

use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::kubelet::ClientCertificate;
use super::system::System;
use crate::hardware::Nameplate;
use crate::lock;

pub(super) const DISK_BYTES: u64 = 1 << 30;

#[derive(Debug)]
pub(super) struct Drive {
    pub(super) serial: String,
    pub(super) path: PathBuf,
    /// The one file that the installed system writes. It is lost when an installer writes this disk.
    pub(super) kubelet_certificate: Mutex<Option<ClientCertificate>>,
}

impl Drive {
    fn create(dir: &Path, index: usize, serial: &str) -> io::Result<Arc<Self>> {
        let path = dir.join(format!("disk{index}.raw"));
        File::create(&path)?.set_len(DISK_BYTES)?;
        Ok(Arc::new(Self { serial: serial.into(), path, kubelet_certificate: Mutex::default() }))
    }

    /// A file that was made larger is a larger disk.
    pub(super) fn size_bytes(&self) -> u64 {
        self.path.metadata().map_or(0, |file| file.len()).max(DISK_BYTES)
    }

    /// It follows its file's permissions.
    pub(super) fn is_read_only(&self) -> bool {
        self.path.metadata().is_ok_and(|file| file.permissions().readonly())
    }
}

/// What comes of the installer's kexec into the new system.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kexec {
    #[default]
    Works,
    CannotLoad,
    CannotStart,
    Hangs,
}

#[derive(Debug)]
pub(super) struct Machine {
    pub(super) dir: PathBuf,
    serial: String,
    pub(super) first_drive: Arc<Drive>,
    added_drives: Mutex<Vec<Arc<Drive>>>,
    pub(super) names_are_reversed: AtomicBool,
    pub(super) kexec: Mutex<Kexec>,
    /// In this boot, the installer has written the disk and loaded its kernel.
    pub(super) has_left_cd: AtomicBool,
    pub(super) firmware_boots: AtomicUsize,
    pub(super) installer_boots: AtomicUsize,
    pub(super) boots_that_wrote: AtomicUsize,
    pub(super) installer_held: watch::Sender<bool>,
    pub(super) kubelet_held: watch::Sender<bool>,
    pub(super) console: Mutex<Vec<String>>,
    pub(super) system: OnceLock<System>,
    console_file: File,
}

impl Machine {
    pub(super) fn create(dir: &Path, serial: &str) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        Ok(Self {
            dir: dir.into(),
            serial: serial.into(),
            first_drive: Drive::create(dir, 0, &format!("{serial}-DISK"))?,
            added_drives: Mutex::default(),
            names_are_reversed: AtomicBool::default(),
            kexec: Mutex::default(),
            has_left_cd: AtomicBool::default(),
            firmware_boots: AtomicUsize::default(),
            installer_boots: AtomicUsize::default(),
            boots_that_wrote: AtomicUsize::default(),
            installer_held: watch::Sender::new(false),
            kubelet_held: watch::Sender::new(false),
            console: Mutex::default(),
            system: OnceLock::new(),
            console_file: File::create(dir.join("console.log"))?,
        })
    }

    /// The UUID and the MAC address follow from the serial.
    pub(super) fn nameplate(&self) -> Nameplate {
        let hash = Sha256::digest(&self.serial);
        let uuid = uuid::Builder::from_random_bytes(std::array::from_fn(|index| hash[index]));
        let mac: String = hash[16..21].iter().map(|byte| format!(":{byte:02x}")).collect();
        Nameplate {
            manufacturer: "machineops".into(),
            model: "Simulated".into(),
            serial: self.serial.clone(),
            uuid: uuid.into_uuid(),
            cpu_sockets: 2,
            cpu_threads: 64,
            memory_bytes: 256 << 30,
            mac: format!("02{mac}"),
            disks: self.drives().iter().map(|drive| (drive.serial.clone(), drive.size_bytes())).collect(),
        }
    }

    pub(super) fn drives(&self) -> Vec<Arc<Drive>> {
        [&self.first_drive].into_iter().chain(&*lock(&self.added_drives)).cloned().collect()
    }

    pub(super) fn add_drive(&self, serial: &str) -> io::Result<PathBuf> {
        let mut added = lock(&self.added_drives);
        let drive = Drive::create(&self.dir, added.len() + 1, serial)?;
        added.push(drive.clone());
        Ok(drive.path.clone())
    }

    /// Leaves out a line that repeats the last, as retries do.
    pub(super) fn log(&self, line: impl Into<String>) {
        let (line, mut console) = (line.into(), lock(&self.console));
        if console.last() != Some(&line) {
            let now = k8s_openapi::jiff::Timestamp::now();
            let _ = writeln!(&self.console_file, "{now:.3} {line}");
            console.push(line);
        }
    }
}
