//! A server that is a QEMU virtual machine, with real firmware and the virtual CD as its only way in.

mod qemu;
mod shell;
mod switch;

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;

use crate::hardware::{Boot, Hardware, Nameplate};
use crate::lock;
use crate::net::Port;
use qemu::Qemu;

/// Where the guest finds the forwarded ports of this machine's loopback. It exists only inside QEMU.
pub const GUEST_GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 100);

const DISK_BYTES: u64 = 8 << 30;
const MEMORY_BYTES: u64 = 1536 << 20;
const CPU_THREADS: u32 = 2;
pub const DISK_SERIAL: &str = "LABDISK0";
/// The second card is there only on a trunk.
pub const MACS: [&str; 2] = ["52:54:00:12:34:56", "52:54:00:12:34:57"];

#[derive(Clone, Debug)]
pub struct VmConfig {
    /// Holds the disk, the firmware's variables and the logs.
    pub dir: PathBuf,
    pub serial: String,
    /// The guest reaches 127.0.0.1:PORT as [`GUEST_GATEWAY`]:PORT for these ports, and nothing else.
    pub forwarded_ports: Vec<u16>,
}

#[derive(Clone, Default)]
struct Cabling {
    vlan: Option<u16>,
    /// A port of this machine, and the guest's address that it leads to.
    ssh: Option<(Arc<Port>, Ipv4Addr)>,
}

pub struct VmHost {
    config: VmConfig,
    nameplate: Mutex<Nameplate>,
    cabling: Mutex<Cabling>,
    qemu: Mutex<Option<Qemu>>,
    /// Held while the power changes, so that two machines never share the disk.
    switching: tokio::sync::Mutex<()>,
}

impl VmHost {
    /// A machine that is off, with a blank disk and fresh firmware variables.
    pub fn create(config: VmConfig) -> anyhow::Result<Self> {
        let nameplate = Nameplate {
            manufacturer: "QEMU".into(),
            model: "Lab VM".into(),
            serial: config.serial.clone(),
            uuid: uuid::Uuid::new_v4(),
            cpu_sockets: 1,
            cpu_threads: CPU_THREADS,
            memory_bytes: MEMORY_BYTES,
            mac: MACS[0].into(),
            disks: vec![(DISK_SERIAL.into(), DISK_BYTES)],
        };
        let host = Self {
            config,
            nameplate: nameplate.into(),
            cabling: Mutex::default(),
            qemu: Mutex::default(),
            switching: Default::default(),
        };
        let dir = &host.config.dir;
        fs::create_dir_all(dir)
            .and_then(|()| File::create(host.console_log()))
            .and_then(|_| File::create(host.disk_path())?.set_len(DISK_BYTES))
            .with_context(|| format!("cannot create the VM's files in {}", dir.display()))?;
        qemu::prepare(dir)?;
        Ok(host)
    }

    pub fn disk_path(&self) -> PathBuf {
        self.config.dir.join(qemu::disk_file(0))
    }

    /// From the next power-on, the machine has another blank disk, which the guest finds before the first.
    /// Returns its file.
    pub fn add_disk(&self, serial: &str, bytes: u64) -> anyhow::Result<PathBuf> {
        let mut nameplate = lock(&self.nameplate);
        let path = self.config.dir.join(qemu::disk_file(nameplate.disks.len()));
        File::create(&path)?.set_len(bytes)?;
        nameplate.disks.push((serial.into(), bytes));
        Ok(path)
    }

    /// From the next power-on, both cards of [`MACS`] lead to a switch that carries only this VLAN, tagged, and no
    /// DHCP. The network is 10.0.2.0/24, with the router 10.0.2.2.
    pub fn connect_to_trunk(&self, vlan: u16) {
        lock(&self.cabling).vlan = Some(vlan);
    }

    /// From the next power-on, the returned address leads to port 22 at this address of the guest's.
    pub fn forward_ssh(&self, guest: Ipv4Addr) -> anyhow::Result<SocketAddr> {
        Ok(lock(&self.cabling).ssh.insert((Port::reserve()?.into(), guest)).0.address())
    }

    /// The serial console of every boot so far.
    pub fn console_log(&self) -> PathBuf {
        self.config.dir.join(qemu::CONSOLE_LOG)
    }

    /// Runs `command` as root in a lab image, waiting for it to boot, and returns all its output.
    /// A non-zero exit status is an error.
    pub async fn shell(&self, command: &str) -> anyhow::Result<String> {
        let shell = self.qemu().as_ref().map(|qemu| Arc::clone(&qemu.shell));
        shell
            .context("the VM is off")?
            .run(command)
            .await
            .with_context(|| format!("`{command}` failed in the VM, whose console is {:?}", self.console_log()))
    }

    fn qemu(&self) -> MutexGuard<'_, Option<Qemu>> {
        lock(&self.qemu)
    }
}

#[async_trait]
impl Hardware for VmHost {
    fn nameplate(&self) -> Nameplate {
        lock(&self.nameplate).clone()
    }

    fn is_on(&self) -> bool {
        self.qemu().as_mut().is_some_and(Qemu::is_running)
    }

    async fn power_on(&self, mut boot: Boot) -> anyhow::Result<()> {
        let _switching = self.switching.lock().await;
        if self.is_on() {
            return Ok(());
        }
        // A server starts even if its CD cannot be read. QEMU would not.
        if let Some(url) = &boot.cd
            && let Err(error) = probe(url).await
        {
            tracing::warn!("the VM starts with an empty CD drive: {error:#}");
            boot.cd = None;
        }
        let cabling = lock(&self.cabling).clone();
        let qemu = Qemu::start(&self.config, &self.nameplate(), &cabling, &boot).await?;
        *self.qemu() = Some(qemu);
        Ok(())
    }

    async fn power_off(&self) {
        let _switching = self.switching.lock().await;
        let qemu = self.qemu().take();
        if let Some(qemu) = qemu {
            qemu.kill().await;
        }
    }
}

async fn probe(url: &str) -> anyhow::Result<()> {
    crate::net::install_tls_provider();
    let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(10)).build()?;
    let reply = client.head(url).send().await.and_then(reqwest::Response::error_for_status);
    reply.map_err(reqwest::Error::without_url)?;
    Ok(())
}
