//! The operator under test, as a child process.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, anyhow};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::balancer::{self, Balancer};
use crate::control_plane::ControlPlane;
use crate::net::{self, Port};
use crate::process::{self, Process};
use crate::{chart, lock};

/// A running operator. Killed when it or its lab is dropped.
#[derive(Debug)]
#[must_use = "dropping it kills the operator"]
pub struct Operator(Arc<Process>);

impl Operator {
    pub(crate) fn process_id(&self) -> u32 {
        self.0.id()
    }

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
    pub(crate) kubeconfig: PathBuf,
    /// From `run` on.
    pub(crate) args: Vec<String>,
    pub(crate) metrics: Port,
    probe: Port,
    media: Port,
    http_proxy: Option<String>,
    started: Mutex<Vec<Arc<Process>>>,
}

impl Launcher {
    /// `advertised` is the address at which the servers reach this machine's loopback.
    pub(crate) async fn new(
        dir: &Path,
        cluster: &ControlPlane,
        installer: &Path,
        advertised: Ipv4Addr,
        chart_values: Value,
        http_proxy: Option<String>,
    ) -> anyhow::Result<Self> {
        let [media, report, probe, metrics] = [Port::reserve()?, Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let own_values = json!({
            "installer": installer,
            "media": {"interface": "lo", "port": media.number, "url": format!("http://{}", media.address())},
            "reports": {"interface": "lo", "port": report.number, "url": format!("https://{advertised}:{}", report.number)},
            "extraArgs": [
                format!("--health-probe-bind-address={}", probe.address()),
                format!("--metrics-bind-address={}", metrics.address()),
                // Tests kill the operator often, and each start would wait for the Lease to run out.
                "--leader-elect=false",
                "--rack-power-on-interval=10ms",
            ],
        });
        let args = chart::install(&cluster.client, dir, &[own_values, chart_values]).await?;
        let (log, kubeconfig) = (dir.join("operator.log"), dir.join("operator-kubeconfig"));
        fs::write(&kubeconfig, chart::operator_kubeconfig(&cluster.client, &cluster.kubeconfig).await?)?;
        Ok(Self { report, log, kubeconfig, args, metrics, probe, media, http_proxy, started: Mutex::default() })
    }

    pub(crate) async fn start(&self, binary: &Path, args: &[&str]) -> anyhow::Result<Operator> {
        self.start_with(binary, args, &self.probe, self.log.clone()).await
    }

    /// Its ports are its own.
    pub(crate) async fn start_replica(&self, binary: &Path, args: &[&str], log: PathBuf) -> anyhow::Result<Replica> {
        let [media, report, probe] = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let binds = [("media", &media), ("report", &report), ("health-probe", &probe)];
        let binds = binds.map(|(name, port)| format!("--{name}-bind-address={}", port.address()));
        let args: Vec<_> =
            binds.iter().map(String::as_str).chain(["--metrics-bind-address=0"]).chain(args.to_vec()).collect();
        let operator = self.start_with(binary, &args, &probe, log.clone()).await?;
        Ok(Replica { operator, log, ports: [media, report], _probe: probe })
    }

    /// Listens where the operator's URLs lead.
    pub(crate) async fn balance(&self, replicas: &[&Replica]) -> anyhow::Result<Balancer> {
        let mut tasks = JoinSet::new();
        for (index, front) in [&self.media, &self.report].into_iter().enumerate() {
            let backends = replicas.iter().map(|replica| replica.ports[index].address()).collect();
            tasks.spawn(balancer::serve(TcpListener::bind(front.address()).await?, backends));
        }
        Ok(Balancer { _tasks: tasks })
    }

    async fn start_with(&self, binary: &Path, args: &[&str], probe: &Port, log: PathBuf) -> anyhow::Result<Operator> {
        let binary = binary
            .canonicalize()
            .with_context(|| format!("there is no operator at {}: build it with `cargo build`", binary.display()))?;
        let mut command = process::tethered(&binary);
        command.args(&self.args).args(args).env("KUBECONFIG", &self.kubeconfig);
        command.envs(self.http_proxy.iter().map(|proxy| ("HTTP_PROXY", proxy)));
        let operator = Operator(Arc::new(Process::spawn("the operator", command, log)?));
        lock(&self.started).push(operator.0.clone());

        let (client, url) = (net::http_client()?, format!("http://{}/readyz", probe.address()));
        let is_ready = || async { client.get(&url).send().await.is_ok_and(|reply| reply.status().is_success()) };
        operator.0.wait_until(is_ready).await?;
        Ok(operator)
    }
}

/// One of several operators behind a [`Balancer`].
pub struct Replica {
    pub operator: Operator,
    pub log: PathBuf,
    /// Media, then reports.
    ports: [Port; 2],
    _probe: Port,
}

impl Drop for Launcher {
    fn drop(&mut self) {
        lock(&self.started).iter().for_each(|process| process.kill());
    }
}
