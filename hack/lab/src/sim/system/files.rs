//! The system's files: as it is installed, as cloud-init would change them, and those of each boot.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, ensure};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::{Mood, System};
use crate::hardware::Nameplate;

pub const KUBELET_IS_ENABLED: &str = "/etc/lab/kubelet-is-enabled";
const SEED: &str = "/etc/lab/user-data";
const STAND_INS: [&str; 8] = ["sudo", "systemctl", "kexec", "modprobe", "sysctl", "swapoff", "ip", "lsblk"];
const KUBELET_FILES: [&str; 4] = [
    "/etc/kubernetes/pki/ca.crt",
    "/etc/kubernetes/bootstrap-kubelet.conf",
    "/var/lib/kubelet/config.yaml",
    "/etc/systemd/system/kubelet.service.d/20-machineops.conf",
];
/// It notes the session's process, so that a stand-in can drop the connection.
const SHELL: &str = "#!/bin/bash\necho $PPID >\"/run/session-${SSH_CONNECTION// /-}\"\nexec /bin/sh \"$@\"\n";

impl System {
    pub(super) fn install(&self) -> io::Result<()> {
        let _ = fs::remove_dir_all(&self.root);
        let config = format!(
            "Port {}\nListenAddress 127.0.0.1\nListenAddress ::1\nPermitOpen 127.0.0.1:*\nPidFile none\nStrictModes no\n\
             HostKey /etc/ssh/ed25519\nHostKey /etc/ssh/ecdsa\nHostKey /etc/ssh/rsa\nPasswordAuthentication no\n\
             AuthorizedKeysFile /etc/ssh/authorized_keys\nSetEnv PATH=/usr/local/sbin:/usr/bin:/bin\n",
            self.port.number
        );
        self.write("/etc/ssh/sshd_config", config)?;
        self.write(
            "/etc/passwd",
            [Self::USER, "root"].map(|it| format!("{it}:x:1000:1000::/root:/usr/local/sbin/shell\n")).concat(),
        )?;
        self.write("/etc/group", format!("{}:x:1000:\n", Self::USER))?;
        // No name is ever looked up at that example address.
        self.write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nshadow: files\nhosts: files\n")?;
        self.write("/etc/resolv.conf", "nameserver 192.0.2.53\n")?;
        self.write("/etc/systemd/system/kubelet.service", "[Service]\nExecStart=kubelet\n")?;
        for folder in ["/root", "/tmp", "/var/lib"] {
            fs::create_dir_all(self.path(folder))?;
        }
        self.write_program("/usr/local/sbin/shell", SHELL)?;
        for name in STAND_INS {
            self.write_program(&format!("/usr/local/sbin/{name}"), include_str!("program.sh"))?;
        }
        ["containerd", "kubelet"]
            .iter()
            .try_for_each(|it| self.write_program(&format!("/usr/local/bin/{it}"), "#!/bin/sh\n"))
    }

    fn write_program(&self, path: &str, text: &str) -> io::Result<()> {
        self.write(path, text)?;
        fs::set_permissions(self.path(path), Permissions::from_mode(0o755))
    }

    /// A new seed means a new system. As on any simulated server, its commands are not run.
    pub(super) fn take_seed(&self, user_data: &SecretString) -> anyhow::Result<()> {
        let text = user_data.expose_secret();
        if self.read(SEED) == text {
            return Ok(());
        }
        self.install()?;
        self.new_host_keys()?;
        let config: Value =
            serde_saphyr::from_str(text).map_err(|error| anyhow::anyhow!("{}", error.without_snippet()))?;
        let entries = |key: &str| config[key].as_array().cloned().unwrap_or_default();
        for (key, path) in [("ed25519_private", "/etc/ssh/ed25519"), ("ed25519_public", "/etc/ssh/ed25519.pub")] {
            config["ssh_keys"][key].as_str().map(|content| self.write(path, content)).transpose()?;
        }
        for user in entries("users").iter().filter(|user| user["name"] == Self::USER && user["sudo"].is_string()) {
            self.authorize(user["ssh_authorized_keys"][0].as_str().context("the user has no key")?)?;
        }
        for file in entries("write_files") {
            self.write(
                file["path"].as_str().context("a file has no path")?,
                file["content"].as_str().unwrap_or_default(),
            )?;
        }
        for path in [KUBELET_IS_ENABLED, "/var/lib/machineops/may-join"] {
            self.write(path, "")?;
        }
        Ok(self.write(SEED, text)?)
    }

    pub(super) fn prepare_boot(&self, nameplate: &Nameplate, lab_port: u16) -> io::Result<()> {
        let _ = fs::remove_dir_all(self.path("/run"));
        let lockdown = if self.mood() == Mood::Lockdown { "none [integrity]" } else { "[none] integrity" };
        for (path, content) in [
            ("/run/lab-port", lab_port.to_string()),
            ("/run/systemd/system/.keep", String::new()),
            ("/proc/mounts", String::new()),
            ("/proc/meminfo", format!("MemTotal: {} kB\n", nameplate.memory_bytes >> 10)),
            ("/proc/sys/kernel/random/boot_id", uuid::Uuid::new_v4().to_string()),
            ("/sys/class/dmi/id/product_uuid", nameplate.uuid.to_string()),
            ("/sys/class/dmi/id/product_serial", nameplate.serial.clone()),
            ("/sys/class/dmi/id/product_name", nameplate.model.clone()),
            ("/sys/class/dmi/id/sys_vendor", nameplate.manufacturer.clone()),
            ("/sys/firmware/efi/fw_platform_size", "64".into()),
            ("/sys/kernel/kexec_loaded", "0".into()),
            ("/sys/kernel/security/lockdown", lockdown.into()),
        ] {
            self.write(path, content)?;
        }
        for cpu in 0..nameplate.cpu_threads {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id");
            self.write(&path, (cpu % nameplate.cpu_sockets).to_string())?;
        }
        (self.mood() == Mood::DiskIsFull).then(|| self.write("/run/full", "")).transpose().map(drop)
    }

    /// What the kubelet would find on the disk, in the form that the simulated one reads.
    pub(super) fn kubelet_settings(&self) -> anyhow::Result<SecretString> {
        ensure!(self.path("/var/lib/machineops/may-join").exists(), "its unit's first command fails");
        ensure!(!self.read("/usr/local/bin/kubelet").contains("crashes"), "it crashes");
        let files = KUBELET_FILES.map(|path| json!({"path": path, "content": self.read(path)}));
        let config = json!({"hostname": "localhost", "write_files": files, "runcmd": ["systemctl start kubelet"]});
        Ok(format!("#cloud-config\n{config}").into())
    }
}
