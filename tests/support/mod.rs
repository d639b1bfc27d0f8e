//! A lab with an operator in it, and short ways to drive and read it.

pub mod cloud;
mod command;
mod in_process;
mod objects;
mod pods;
pub mod services;
mod ssh;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use machineops_lab::bmc::{Bmc, Change};
use machineops_lab::faults::Faults;
use machineops_lab::{Lab, LabConfig, Operator, Pace, Server, Servers, SimHost};

pub use self::command::{Finished, PLUGIN, offline};
pub use self::in_process::InProcess;
pub use self::objects::{message, reason};
pub use self::ssh::ssh_spec;

pub const OPERATOR: &str = env!("CARGO_BIN_EXE_machineops");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const HOST: &str = "r1-01";

/// What a BMC is asked for when it runs the installer once, from off to off.
pub const INSTALLER_RUN: [Change; 5] =
    [Change::InsertMedia, Change::BootOverride, Change::PowerOn, Change::PowerOff, Change::EjectMedia];

/// As on a real BMC, a reply comes before the change, so power steps store a checkpoint and are polled.
const POWER_DELAY: Duration = Duration::from_millis(200);

/// Only a hang meets this limit. It says nothing about speed.
const PATIENCE: Duration = Duration::from_secs(90);

pub struct World {
    operator: Option<Operator>,
    pub lab: Lab,
}

impl World {
    /// No operator and no objects yet.
    pub async fn empty(config: LabConfig) -> Self {
        Self::with_power_delay(config, POWER_DELAY).await
    }

    pub async fn with_power_delay(config: LabConfig, power_delay: Duration) -> Self {
        let pace = Pace { power_delay, ..Pace::default() };
        Self { operator: None, lab: Lab::start_paced(config, pace).await.unwrap() }
    }

    /// An API server with our CRDs and roles, and nothing else.
    pub async fn bare(chart_values: serde_json::Value) -> Self {
        Self::empty(LabConfig { servers: Servers::Simulated(0), chart_values, ..LabConfig::default() }).await
    }

    /// The quick start, with every Host Available.
    pub async fn start(servers: usize, flags: &[&str]) -> Self {
        let mut world = Self::empty(LabConfig { servers: Servers::Simulated(servers), ..LabConfig::default() }).await;
        world.start_operator(flags).await;
        world.quick_start().await;
        world
    }

    /// The same behind the fault proxies, with no fault yet.
    pub async fn with_faults(servers: usize, flags: &[&str]) -> (Self, Arc<Faults>) {
        let mut world = Self::empty(LabConfig { servers: Servers::Simulated(servers), ..LabConfig::default() }).await;
        let faults = world.lab.inject_faults().await.unwrap();
        world.start_operator(flags).await;
        world.quick_start().await;
        (world, faults)
    }

    /// One server, allocated as `web`. Returns its Node's name too.
    pub async fn allocated(flags: &[&str]) -> (Self, String) {
        let world = Self::start(1, flags).await;
        let node = world.allocate("web").await;
        (world, node)
    }

    pub async fn quick_start(&self) {
        self.lab.apply(&self.lab.manifests()).await.unwrap();
        for server in self.lab.servers() {
            self.host_becomes(&server.name, machineops_crds::HostState::Available).await;
        }
    }

    pub async fn start_operator(&mut self, flags: &[&str]) {
        self.operator = Some(self.lab.start_operator(&command::program(OPERATOR), flags).await.unwrap());
    }

    pub async fn kill_operator(&mut self) {
        self.operator.take().unwrap().kill().await;
    }

    pub async fn stop_operator(&mut self) {
        self.operator.take().unwrap().stop().await.unwrap();
    }

    pub fn operator(&self) -> &Operator {
        self.operator.as_ref().unwrap()
    }

    pub fn bmc(&self) -> &Bmc {
        &self.lab.servers()[0].bmc
    }

    pub fn sim(&self) -> &SimHost {
        self.lab.servers()[0].simulated().unwrap()
    }

    pub fn server_of(&self, node: &str) -> &Server {
        self.lab.servers().iter().find(|server| node.starts_with(&server.name)).unwrap()
    }

    /// For each server: the requests that changed it, and the boots that wrote its disk.
    pub fn all_changes(&self) -> Vec<(Vec<Change>, usize)> {
        self.lab.servers().iter().map(|it| (it.bmc.changes(), it.simulated().unwrap().disk_writes())).collect()
    }

    pub fn is_on(&self) -> bool {
        self.lab.servers()[0].hardware.is_on()
    }

    pub fn has_partition_table(&self) -> bool {
        self.lab.servers()[0].has_partition_table().unwrap()
    }
}

/// That a generated file is current, as far as its `meaning` goes.
pub fn assert_committed<T: PartialEq>(path: &str, generated: &str, meaning: impl Fn(&str) -> T) {
    let file = Path::new(ROOT).join(path);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&file, generated).unwrap();
    }
    let is_current = std::fs::read_to_string(file).is_ok_and(|found| meaning(&found) == meaning(generated));
    assert!(is_current, "{path} is stale: run `UPDATE_GENERATED=1 hack/test the_committed_`");
}

pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, async || holds().then_some(())).await;
}
