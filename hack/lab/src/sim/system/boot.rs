//! One boot of the system: its sshd, and the answers to its stand-ins.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{bail, ensure};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::files::KUBELET_IS_ENABLED;
use super::{Mood, System, kexec};
use crate::faults::{Faults, Place};
use crate::process::{self, Process};
use crate::sim::firmware;
use crate::sim::machine::{DISK_BYTES, Machine};
use crate::{disk, lock};

const KUBELET_IDENTITY: &str = "/etc/kubernetes/kubelet.conf";

pub enum Ending {
    Reboot,
    /// With the installer's job.
    Kexec(Vec<u8>),
}

struct Boot<'a> {
    system: &'a System,
    machine: &'a Arc<Machine>,
    kubelet: JoinSet<()>,
    loaded: Option<Vec<u8>>,
    ending: Option<Ending>,
}

impl System {
    /// All that runs on it ends with this.
    pub(in crate::sim) async fn run(&self, machine: &Arc<Machine>) -> anyhow::Result<Ending> {
        if machine.boots_that_wrote.load(Ordering::SeqCst) > 0 {
            self.take_seed(&disk::bootable_user_data(&machine.first_drive.path)?)?;
        }
        let stand_ins = TcpListener::bind("127.0.0.1:0").await?;
        self.prepare_boot(&machine.nameplate(), stand_ins.local_addr()?.port())?;
        // The last boot's processes may still be dying.
        while TcpListener::bind(self.address()).await.is_err() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        let _sshd = self.start_sshd(machine)?;
        let (mut boot, mut commands) =
            (Boot { system: self, machine, kubelet: JoinSet::new(), loaded: None, ending: None }, JoinSet::new());
        if self.path(KUBELET_IS_ENABLED).exists() {
            boot.start_kubelet();
        }
        loop {
            let (mut caller, mut line) = (BufReader::new(stand_ins.accept().await?.0), String::new());
            let _ = caller.read_line(&mut line).await;
            let words: Vec<_> = line.trim_end().split('\t').collect();
            if words.starts_with(&["sudo", "-n"]) && self.mood() != Mood::SudoWantsPassword {
                let request = format!("ssh {}", words[words.len() - 1]);
                commands.spawn(let_run(caller, request, lock(&self.state).faults.clone()));
                continue;
            }
            let reply =
                boot.answer(&words).map_or_else(|error| format!("1\n{error}\n"), |printed| format!("0\n{printed}"));
            let _ = caller.write_all(reply.as_bytes()).await;
            if let Some(ending) = boot.ending.take() {
                return Ok(ending);
            }
        }
    }

    fn start_sshd(&self, machine: &Machine) -> anyhow::Result<Process> {
        let mut command = process::tethered(&process::find_program("unshare")?);
        // As a user other than root, sshd needs no account or folder of its own.
        command.args(["--map-user=1000", "--map-group=1000", "--keep-caps", "--mount", "--pid", "--kill-child"]);
        command.args(["sh", "-c", include_str!("enter.sh"), "enter"]);
        command.arg(&self.root).arg(fs::canonicalize(process::find_program("sshd")?)?);
        command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        Process::spawn("sshd", command, machine.dir.join("sshd.log"))
    }
}

/// Hanging up makes the stand-in drop the SSH connection.
async fn let_run(mut sudo: BufReader<TcpStream>, request: String, faults: Arc<Faults>) {
    let run = async {
        let _ = sudo.write_all(b"run\n").await;
        let _ = sudo.read_line(&mut String::new()).await;
    };
    if faults.pass(Place::Ssh, request, run).await.is_ok() {
        let _ = sudo.write_all(b"reply\n").await;
    }
}

impl Boot<'_> {
    /// What it does not know is an error, so that it never hides a change.
    fn answer(&mut self, words: &[&str]) -> anyhow::Result<String> {
        let links = lock(&self.system.state).links.clone();
        match words {
            ["sudo", ..] => bail!("sudo: a password is required"),
            ["ip", "-j", "-d", "address"] => return Ok(links.to_string()),
            ["ip", "-j", "-4", "route", "show", "default"] => {
                let link = links.as_array().and_then(|links| links.last()).map(|link| &link["ifname"]);
                return Ok(json!([{"dst": "default", "gateway": "192.0.2.1", "dev": link}]).to_string());
            }
            ["ip", "-j", "route", "get", _] => {
                let all = links.as_array().into_iter().flatten();
                let link = all.clone().find(|link| link["link_type"] == "none").or(all.last());
                return Ok(json!([{"dev": link.map(|link| &link["ifname"])}]).to_string());
            }
            ["systemctl", "show", "--property=ExecStart", "kubelet"] => {
                return Ok("ExecStart={ path=kubelet ; argv[]=kubelet ; ignore_errors=no }".into());
            }
            ["ip", "-j", "-6", "route", "show", "default"] => return Ok("[]".into()),
            ["lsblk", "--json", "--bytes", "--output", _] => return Ok(self.disks().to_string()),
            ["kexec", "--kexec-syscall-auto", "--unload"] => {
                self.loaded = None;
                self.system.write("/sys/kernel/kexec_loaded", "0")?;
            }
            ["kexec", "--kexec-syscall-auto", "--load", kernel, options @ ..] => {
                ensure!(self.system.mood() != Mood::Lockdown, "kexec_file_load failed: Operation not permitted");
                self.loaded = Some(kexec::load(self.system, kernel, options)?);
                self.system.write("/sys/kernel/kexec_loaded", "1")?;
            }
            ["modprobe" | "sysctl" | "swapoff", ..] => {}
            ["systemctl", words @ ..] => self.systemctl(words)?,
            _ => bail!("the lab does not know {words:?}"),
        }
        Ok(String::new())
    }

    fn systemctl(&mut self, words: &[&str]) -> anyhow::Result<()> {
        let change = match words {
            ["cat", "kubelet"] if !self.system.path("/etc/systemd/system/kubelet.service").exists() => {
                bail!("No files found for kubelet.service.")
            }
            ["is-active", "--quiet", "containerd"]
            | ["cat" | "reset-failed", "kubelet"]
            | ["daemon-reload"]
            | ["enable" | "start" | "restart" | "try-restart", "containerd"]
            | ["stop", "kubepods.slice"] => return Ok(()),
            ["enable", "kubelet"] => return Ok(self.system.write(KUBELET_IS_ENABLED, "")?),
            ["restart", .., "kubelet"] => {
                self.start_kubelet();
                "start kubelet"
            }
            ["disable", "--now", "kubelet"] => {
                self.kubelet.abort_all();
                let _ = fs::remove_file(self.system.path(KUBELET_IS_ENABLED));
                "stop kubelet"
            }
            ["reboot"] => {
                self.ending = (self.system.mood() != Mood::IgnoresReboot).then_some(Ending::Reboot);
                "reboot"
            }
            ["kexec"] if let Some(job) = self.loaded.take() => {
                self.ending = Some(Ending::Kexec(job));
                "kexec"
            }
            _ => bail!("systemctl {words:?} failed"),
        };
        lock(&self.system.state).changes.push(change);
        Ok(())
    }

    fn start_kubelet(&mut self) {
        self.kubelet.abort_all();
        let (machine, system) = (self.machine.clone(), self.system);
        let started = system.kubelet_settings().and_then(|settings| {
            if !system.path(KUBELET_IDENTITY).exists() {
                lock(&machine.first_drive.kubelet_certificate).take();
                system.write(KUBELET_IDENTITY, "")?;
            }
            Ok(settings)
        });
        match started {
            Ok(settings) => {
                self.kubelet
                    .spawn(async move { firmware::run_system(&machine, &machine.first_drive, &settings).await });
            }
            Err(error) => machine.log(format!("kubelet: does not start: {error}")),
        }
    }

    fn disks(&self) -> Value {
        let entry = |name: String, kind: &str, mountpoint: Option<&str>| {
            json!({
                "name": name, "type": kind, "size": DISK_BYTES, "serial": null, "wwn": null, "model": "Sparse file",
                "rota": false, "rm": false, "ro": false, "log-sec": 512, "tran": "nvme", "maj:min": "-",
                "mountpoint": mountpoint, "label": null,
            })
        };
        let disks = self.machine.drives().into_iter().enumerate().map(|(index, drive)| {
            let mut disk = entry(format!("nvme{index}n1"), "disk", None);
            disk["serial"] = drive.serial.as_str().into();
            disk["children"] = json!([entry(format!("nvme{index}n1p1"), "part", (index == 0).then_some("/"))]);
            disk["children"][0]["label"] = self.system.read(&format!("/etc/lab/label-of-disk-{index}")).into();
            disk
        });
        json!({"blockdevices": disks.collect::<Vec<_>>()})
    }
}
