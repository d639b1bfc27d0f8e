//! A server of the lab, with its BMC.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::bmc::{Bmc, BmcConfig};
use crate::hardware::Hardware;
use crate::sim::SimHost;
use crate::vm::{VmConfig, VmHost};
use crate::{ServedImage, disk, sample_image};

const RACK_SIZE: usize = 20;

pub struct Server {
    /// The name of its Host.
    pub name: String,
    pub bmc: Bmc,
    pub hardware: Arc<dyn Hardware>,
    back_end: BackEnd,
}

enum BackEnd {
    Simulated(Arc<SimHost>),
    Vm(Arc<VmHost>),
}

impl Server {
    pub(crate) async fn start_simulated(lab_dir: &Path, number: usize, power_delay: Duration) -> anyhow::Result<Self> {
        let host = SimHost::create(&lab_dir.join(name(number)), &serial(number))?;
        let bmc = Bmc::start(host.clone(), BmcConfig { power_delay, ..Default::default() }).await?;
        let back_end = BackEnd::Simulated(host.clone());
        Ok(Self { name: name(number), bmc, hardware: host, back_end })
    }

    pub(crate) async fn start_vm(lab_dir: &Path, forwarded_ports: Vec<u16>) -> anyhow::Result<Self> {
        let dir = lab_dir.join(name(1));
        std::fs::create_dir_all(&dir)?;
        let host = Arc::new(VmHost::create(VmConfig { dir, serial: serial(1), forwarded_ports })?);
        let bmc = Bmc::start(host.clone(), BmcConfig::default()).await?;
        Ok(Self { name: name(1), bmc, hardware: host.clone(), back_end: BackEnd::Vm(host) })
    }

    pub fn rack(&self) -> &str {
        self.name.split('-').next().unwrap_or_default()
    }

    pub fn simulated(&self) -> Option<&SimHost> {
        match &self.back_end {
            BackEnd::Simulated(host) => Some(host),
            BackEnd::Vm(_) => None,
        }
    }

    pub fn vm(&self) -> Option<&VmHost> {
        match &self.back_end {
            BackEnd::Simulated(_) => None,
            BackEnd::Vm(host) => Some(host),
        }
    }

    /// The first disk, as a raw image.
    pub fn disk_path(&self) -> PathBuf {
        match &self.back_end {
            BackEnd::Simulated(host) => host.disk_path(),
            BackEnd::Vm(host) => host.disk_path(),
        }
    }

    /// For one of the lab's sample images.
    pub fn has_image(&self, image: &ServedImage) -> anyhow::Result<bool> {
        sample_image::is_on_disk(&std::fs::read(&image.path)?, &self.disk_path())
    }

    /// Whether the first disk has an MBR, a primary GPT or a backup GPT.
    pub fn has_partition_table(&self) -> io::Result<bool> {
        disk::has_partition_table(&self.disk_path())
    }
}

impl Drop for Server {
    /// The BMC's tasks hold the hardware until the runtime gets round to dropping them.
    fn drop(&mut self) {
        if let Some(host) = self.simulated() {
            host.unplug();
        }
    }
}

fn name(number: usize) -> String {
    format!("r{}-{:02}", number.div_ceil(RACK_SIZE), (number - 1) % RACK_SIZE + 1)
}

fn serial(number: usize) -> String {
    format!("LAB{number:04}")
}
