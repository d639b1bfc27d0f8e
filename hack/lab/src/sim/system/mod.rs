//! A running Linux system on a simulated server: a real sshd, shell and Python, shut into a folder.
//!
//! systemd, kexec, sudo and the hardware's tools are stand-ins that ask the lab.

mod boot;
mod files;
mod kexec;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

pub(super) use self::boot::Ending;
use super::machine::Machine;
use crate::faults::Faults;
use crate::lock;
use crate::net::Port;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mood {
    #[default]
    Well,
    SudoWantsPassword,
    /// It takes the command, and stays up.
    IgnoresReboot,
    /// From the next boot.
    DiskIsFull,
    /// From the next boot.
    Lockdown,
}

pub struct System {
    root: PathBuf,
    port: Port,
    login_key: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    mood: Mood,
    links: Value,
    changes: Vec<&'static str>,
    faults: Arc<Faults>,
}

impl std::fmt::Debug for System {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the system in {}", self.root.display())
    }
}

/// Makes a key pair at `path`, in place of any that is there. Returns the public line.
pub fn keygen(path: &Path, options: &[&str]) -> anyhow::Result<String> {
    let _ = fs::remove_file(path);
    let made = Command::new("ssh-keygen").args(["-q", "-N", ""]).args(options).arg("-f").arg(path).output();
    ensure!(
        made.context("cannot run ssh-keygen: hack/test sets it up")?.status.success(),
        "ssh-keygen {options:?} failed"
    );
    Ok(fs::read_to_string(path.with_added_extension("pub"))?)
}

impl System {
    pub const USER: &str = "admin";

    pub(super) fn create(machine: &Machine) -> anyhow::Result<Self> {
        let address = json!({"local": "192.0.2.7", "prefixlen": 24, "scope": "global"});
        let card = json!({"ifname": "eth0", "link_type": "ether", "address": machine.nameplate().mac, "mtu": 1500, "addr_info": [address]});
        let system = Self {
            root: machine.dir.join("root"),
            port: Port::reserve()?,
            login_key: machine.dir.join("login-key"),
            state: Mutex::new(State { links: json!([card]), ..State::default() }),
        };
        system.install()?;
        system.authorize(&keygen(&system.login_key, &["-t", "ed25519"])?)?;
        system.new_host_keys()?;
        Ok(system)
    }

    /// Also at `[::1]`.
    pub fn address(&self) -> std::net::SocketAddr {
        self.port.address()
    }

    pub fn login_key(&self) -> io::Result<String> {
        fs::read_to_string(&self.login_key)
    }

    pub fn authorize(&self, line: &str) -> io::Result<()> {
        let path = "/etc/ssh/authorized_keys";
        self.write(path, format!("{}{line}\n", self.read(path)))
    }

    /// `ed25519`, `ecdsa` or `rsa`.
    pub fn host_key(&self, kind: &str) -> String {
        self.read(&format!("/etc/ssh/{kind}.pub"))
    }

    /// From the next boot.
    pub fn new_host_keys(&self) -> anyhow::Result<()> {
        for (kind, bits) in [("ed25519", "256"), ("ecdsa", "256"), ("rsa", "2048")] {
            keygen(&self.path(&format!("/etc/ssh/{kind}")), &["-t", kind, "-b", bits])?;
        }
        Ok(())
    }

    /// Where a path of the system lies on this machine.
    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/').replacen("usr/local", "local", 1))
    }

    /// Empty if there is no such file.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> io::Result<()> {
        let path = self.path(path);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, content)
    }

    pub fn set_mood(&self, mood: Mood) {
        lock(&self.state).mood = mood;
    }

    /// What `ip -j -d address` prints. The last link has the default route, and a tunnel all others.
    pub fn set_links(&self, links: Value) {
        lock(&self.state).links = links;
    }

    pub fn links(&self) -> Value {
        lock(&self.state).links.clone()
    }

    /// Each time that it was told to start or stop its kubelet, to reboot, or to kexec.
    pub fn changes(&self) -> Vec<&'static str> {
        lock(&self.state).changes.clone()
    }

    pub(crate) fn inject_faults(&self, faults: Arc<Faults>) {
        lock(&self.state).faults = faults;
    }

    fn mood(&self) -> Mood {
        lock(&self.state).mood
    }
}
