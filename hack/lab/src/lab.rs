//! Puts the parts together.

use std::ffi::OsStr;
use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::future::{join_all, try_join_all};
use kube::config::Kubeconfig;
use tokio::io::AsyncWriteExt;

use crate::control_plane::ControlPlane;
use crate::faults::{ApiProxy, Faults};
use crate::folder::Folder;
use crate::image_server::{self, ImageServer, ServedImage};
use crate::operator::{Launcher, Operator, Replica};
use crate::{Balancer, Server, boot_image, chart, manifests, net, process, sample_image, vm};

const IMAGE_NAME: &str = "worker.raw.zst";

#[derive(Clone, Debug)]
pub struct LabConfig {
    /// A new or empty folder, which is kept. `None` is a temporary one.
    pub dir: Option<PathBuf>,
    pub servers: Servers,
    /// Whether the cluster has the Service `kube-system/kube-dns`.
    pub kube_dns: bool,
    /// An object. They win over the lab's own.
    pub chart_values: serde_json::Value,
}

impl Default for LabConfig {
    fn default() -> Self {
        Self { dir: None, servers: Servers::Simulated(1), kube_dns: true, chart_values: serde_json::json!({}) }
    }
}

#[derive(Clone, Debug)]
pub enum Servers {
    Simulated(usize),
    /// One virtual machine, with the images that `hack/images` builds.
    Vm {
        installer: PathBuf,
        node_image: PathBuf,
    },
}

/// Slows simulated servers down, so that a person can follow them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    pub power_delay: Duration,
    /// For each 64 KiB of the image, which has fourteen.
    pub image_chunk_delay: Duration,
}

/// Everything stops on drop, in the order of the fields.
pub struct Lab {
    launcher: Launcher,
    api_proxy: Option<ApiProxy>,
    servers: Vec<Server>,
    image: ServedImage,
    _image_server: ImageServer,
    pub(crate) control_plane: ControlPlane,
    folder: Folder,
}

impl Lab {
    pub async fn start(config: LabConfig) -> anyhow::Result<Self> {
        Self::start_paced(config, Pace::default()).await
    }

    pub async fn start_paced(config: LabConfig, pace: Pace) -> anyhow::Result<Self> {
        let folder = Folder::create(config.dir.as_deref())?;
        let dir = folder.path.as_path();
        let is_vm = matches!(config.servers, Servers::Vm { .. });
        let advertised = if is_vm { vm::GUEST_GATEWAY } else { Ipv4Addr::LOCALHOST };

        let images = dir.join("images");
        fs::create_dir(&images)?;
        let name = match &config.servers {
            Servers::Simulated(_) => IMAGE_NAME,
            Servers::Vm { node_image, .. } => node_image.file_name().and_then(OsStr::to_str).unwrap_or(IMAGE_NAME),
        };
        let (installer, path) = (dir.join("installer.iso"), images.join(name));
        provide_images(&config.servers, &installer, &path)?;
        let image_server = ImageServer::start(&images, pace.image_chunk_delay).await?;
        let image_port = image_server.address().port();
        let url = format!("http://{advertised}:{image_port}/{name}");
        let image = ServedImage { url, checksum: image_server::checksum(&path)?, path };

        let control_plane = ControlPlane::start(dir, advertised, config.kube_dns).await?;
        // Outside the guest, the gateway's address may be a stranger's. The proxy keeps the
        // operator's own download of the image from going there.
        let proxy = is_vm.then(|| format!("http://{}", image_server.address()));
        let launcher = Launcher::new(dir, &control_plane, &installer, advertised, config.chart_values, proxy).await?;

        let servers = match config.servers {
            Servers::Simulated(count) => {
                let start = |number| Server::start_simulated(dir, number, pace.power_delay);
                try_join_all((1..=count).map(start)).await?
            }
            Servers::Vm { .. } => {
                let ports = vec![control_plane.api_port, launcher.report.number, image_port];
                vec![Server::start_vm(dir, ports).await?]
            }
        };
        Ok(Self { launcher, api_proxy: None, servers, image, _image_server: image_server, control_plane, folder })
    }

    /// Puts the returned faults before every BMC and SSH server, and between the API server and the operators started from now on.
    pub async fn inject_faults(&mut self) -> anyhow::Result<Arc<Faults>> {
        let (faults, kubeconfig) = (Arc::<Faults>::default(), self.dir().join("kubeconfig-with-faults"));
        let as_operator = net::kube_client(Kubeconfig::read_from(self.operator_kubeconfig())?).await?;
        self.api_proxy = Some(ApiProxy::start(as_operator, faults.clone(), &kubeconfig).await?);
        self.launcher.kubeconfig = kubeconfig;
        for server in &self.servers {
            server.bmc.inject_faults(faults.clone());
            server.simulated().and_then(|sim| sim.system()).inspect(|system| system.inject_faults(faults.clone()));
        }
        Ok(faults)
    }

    /// SIGKILL for etcd and the API server. Returns once both serve again.
    pub async fn restart_control_plane(&mut self) -> anyhow::Result<()> {
        self.control_plane.restart().await
    }

    /// Like drop, but returns only once every server is off.
    pub async fn stop(self) {
        join_all(self.servers.iter().map(|server| server.hardware.power_off())).await;
    }

    /// A cluster administrator.
    pub fn client(&self) -> kube::Client {
        self.control_plane.client.clone()
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.control_plane.kubeconfig
    }

    pub fn dir(&self) -> &Path {
        &self.folder.path
    }

    pub fn servers(&self) -> &[Server] {
        &self.servers
    }

    pub fn image(&self) -> &ServedImage {
        &self.image
    }

    /// Serves another beside it.
    pub fn add_image(&self, name: &str, bytes: &[u8]) -> anyhow::Result<ServedImage> {
        let (path, url) = (self.image.path.with_file_name(name), url::Url::parse(&self.image.url)?.join(name)?);
        fs::write(&path, bytes)?;
        Ok(ServedImage { url: url.into(), checksum: image_server::checksum(&path)?, path })
    }

    /// The quick start: the Secret `bmc`, a Host for each server, the MachineConfiguration `worker`
    /// and the MachineClass `workers`.
    pub fn manifests(&self) -> String {
        manifests::quick_start(&self.servers, &self.image)
    }

    /// A command that sees the lab's cluster, and no inherited cluster, proxy or operator setting.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = process::isolated(program);
        command.env("KUBECONFIG", self.kubeconfig());
        command.env("KUBECACHEDIR", self.dir().join("kubectl-cache"));
        // The user's kubectl preferences could make `apply` do something else.
        command.env("KUBERC", "off");
        command
    }

    /// `kubectl apply`. The error holds its message.
    pub async fn apply(&self, yaml: &str) -> anyhow::Result<()> {
        let mut kubectl = tokio::process::Command::from(self.command(process::find_program("kubectl")?));
        kubectl.args(["apply", "--filename=-"]).kill_on_drop(true);
        kubectl.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = kubectl.spawn().context("cannot start kubectl")?;
        let mut stdin = child.stdin.take().context("kubectl has no input")?;
        let feed = async move { stdin.write_all(yaml.as_bytes()).await };
        let (fed, output) = tokio::join!(feed, child.wait_with_output());
        let output = output?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "kubectl apply failed: {}", stderr.trim_end());
        Ok(fed?)
    }

    /// Helm, for the lab's cluster.
    pub fn helm(&self) -> anyhow::Result<Command> {
        let mut command = chart::helm(self.dir())?;
        command.env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.dir().join("kubectl-cache"));
        Ok(command)
    }

    /// Runs `binary` with the chart's arguments and then `extra_args`, under the chart's ServiceAccount, and waits for
    /// `/readyz`. The ports are the same at every start.
    pub async fn start_operator(&self, binary: &Path, extra_args: &[&str]) -> anyhow::Result<Operator> {
        self.launcher.start(binary, extra_args).await
    }

    /// The same on other ports, with a log of this name. BMCs and servers reach it only through [`Lab::balance`].
    pub async fn start_replica(&self, name: &str, binary: &Path, extra_args: &[&str]) -> anyhow::Result<Replica> {
        self.launcher.start_replica(binary, extra_args, self.dir().join(format!("{name}.log"))).await
    }

    pub async fn balance(&self, replicas: &[&Replica]) -> anyhow::Result<Balancer> {
        self.launcher.balance(replicas).await
    }

    /// The chart's, from `run` on.
    pub fn operator_args(&self) -> &[String] {
        &self.launcher.args
    }

    pub fn operator_kubeconfig(&self) -> &Path {
        &self.launcher.kubeconfig
    }

    pub async fn metrics(&self) -> anyhow::Result<String> {
        let url = format!("http://{}/metrics", self.launcher.metrics.address());
        Ok(net::http_client()?.get(url).send().await?.error_for_status()?.text().await?)
    }

    /// The output of every start so far.
    pub fn operator_log(&self) -> PathBuf {
        self.launcher.log.clone()
    }

    /// The operator's report endpoint, on loopback.
    pub fn report_url(&self) -> String {
        format!("https://{}", self.launcher.report.address())
    }
}

fn provide_images(servers: &Servers, boot_path: &Path, os_path: &Path) -> anyhow::Result<()> {
    match servers {
        Servers::Simulated(_) => {
            fs::write(boot_path, boot_image::stand_in()?)?;
            fs::write(os_path, sample_image()?)?;
        }
        Servers::Vm { installer, node_image } => {
            for (image, link) in [(installer, boot_path), (node_image, os_path)] {
                let image = image
                    .canonicalize()
                    .with_context(|| format!("cannot find {}: build it with hack/images", image.display()))?;
                std::os::unix::fs::symlink(image, link)?;
            }
        }
    }
    Ok(())
}
