//! The operator under test, as a child process.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, anyhow};
use rustix::process::Signal;

use crate::lock;
use crate::net::{self, Port};
use crate::process::{self, Process};

/// A running operator. Killed when it or its lab is dropped.
#[derive(Debug)]
#[must_use = "dropping it kills the operator"]
pub struct Operator(Arc<Process>);

impl Operator {
    /// SIGKILL.
    pub async fn kill(self) {
        self.0.kill();
    }

    /// SIGTERM. Fails unless the operator then exits 0.
    pub async fn stop(self) -> anyhow::Result<()> {
        self.0.terminate().await
    }

    /// SIGSTOP, or SIGCONT.
    pub fn set_frozen(&self, frozen: bool) -> anyhow::Result<()> {
        self.0.signal(if frozen { Signal::STOP } else { Signal::CONT })
    }

    /// Waits for the operator to end by itself, and says how it did.
    pub async fn crashed(&self) -> anyhow::Error {
        match self.0.exited().await {
            Ok(status) => anyhow!(self.0.explain(&format!("ended with {status}"))),
            Err(error) => error,
        }
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.0.kill();
    }
}

/// What stays the same from one start of the operator to the next.
pub(crate) struct Launcher {
    pub(crate) report: Port,
    pub(crate) log: PathBuf,
    probe: Port,
    _media: Port,
    pub(crate) environment: Vec<(&'static str, std::ffi::OsString)>,
    started: Mutex<Vec<Arc<Process>>>,
}

impl Launcher {
    /// `advertised` is the address at which the servers reach this machine's loopback.
    pub(crate) fn new(
        dir: &Path,
        kubeconfig: &Path,
        installer: &Path,
        advertised: Ipv4Addr,
        http_proxy: Option<String>,
    ) -> anyhow::Result<Self> {
        let [media, report, probe] = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let mut environment = vec![
            ("KUBECONFIG", kubeconfig.into()),
            ("MACHINEOPS_INSTALLER", installer.into()),
            ("MACHINEOPS_MEDIA_BIND_ADDRESS", media.address().to_string().into()),
            ("MACHINEOPS_MEDIA_URL", format!("http://{}", media.address()).into()),
            ("MACHINEOPS_REPORT_BIND_ADDRESS", report.address().to_string().into()),
            ("MACHINEOPS_REPORT_URL", format!("https://{advertised}:{}", report.number).into()),
            ("MACHINEOPS_HEALTH_PROBE_BIND_ADDRESS", probe.address().to_string().into()),
            ("MACHINEOPS_METRICS_BIND_ADDRESS", "0".into()),
            ("MACHINEOPS_LEADER_ELECT", "false".into()),
        ];
        environment.extend(http_proxy.map(|proxy| ("HTTP_PROXY", proxy.into())));
        let log = dir.join("operator.log");
        Ok(Self { report, log, probe, _media: media, environment, started: Mutex::default() })
    }

    pub(crate) async fn start(&self, binary: &Path, args: &[&str]) -> anyhow::Result<Operator> {
        let binary = binary
            .canonicalize()
            .with_context(|| format!("there is no operator at {}: build it with `cargo build`", binary.display()))?;
        let mut command = process::tethered(&binary);
        command.arg("run").args(args).envs(self.environment.clone());
        let operator = Operator(Arc::new(Process::spawn("the operator", command, self.log.clone())?));
        lock(&self.started).push(operator.0.clone());

        let (client, url) = (net::http_client()?, format!("http://{}/readyz", self.probe.address()));
        let is_ready = || async { client.get(&url).send().await.is_ok_and(|reply| reply.status().is_success()) };
        operator.0.wait_until(is_ready).await?;
        Ok(operator)
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        lock(&self.started).iter().for_each(|process| process.kill());
    }
}
