//! Random operations and faults under one operator, and what they leave behind in it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use machineops_crds::{Host, HostState, Machine, MachineAllocation, MachineOperation};
use serde_json::json;
use tokio::time::sleep;

use super::fleet::{Kind, metric};
use super::usage::Programs;
use super::{Figures, IDLE_PERIOD};
use crate::bmc::{Bmc, Change};
use crate::{Lab, LabConfig, Pace, Server, Servers};

const HOSTS: usize = 1000;
const LENGTH: Duration = Duration::from_secs(30 * 60);
/// For what is under way at the end, and for the connections to the API server that are kept for a while.
const WINDING_DOWN: Duration = Duration::from_secs(4 * 60);
const ALLOCATIONS_AT_ONCE: usize = 4;
const FAULTS_AT_ONCE: usize = 8;

struct Soak<'a> {
    lab: &'a Lab,
    plugin: &'a Path,
    end: Instant,
    /// Allocations for which a command failed.
    setbacks: Cell<u32>,
    writes_asked: Cell<u32>,
    /// The reasons of the power operations and checks that failed and were not cancelled, by their names.
    failures: RefCell<BTreeMap<String, String>>,
}

fn one_of<T>(choices: &[T]) -> Result<&T> {
    choices.get(getrandom::u32()? as usize % choices.len()).context("there is no choice")
}

async fn all<K: Kind>(lab: &Lab) -> Result<Vec<K>> {
    Ok(Api::all(lab.client()).list(&ListParams::default()).await?.items)
}

/// Returns the count once it is zero, or what it is when the time is up.
async fn remaining(count: impl AsyncFn() -> Result<f64>) -> Result<f64> {
    let start = Instant::now();
    loop {
        match count().await? {
            left if left <= 0.0 || start.elapsed() > WINDING_DOWN => return Ok(left.max(0.0)),
            _ => sleep(Duration::from_secs(3)).await,
        }
    }
}

pub async fn run(operator: &Path, power_delay: Duration) -> Result<Figures> {
    let config = LabConfig { servers: Servers::Simulated(HOSTS), ..LabConfig::default() };
    let lab = &Lab::start_paced(config, Pace { power_delay, ..Pace::default() }).await?;
    let running = lab.start_operator(operator, &[&format!("--host-poll-interval={}s", IDLE_PERIOD.as_secs())]).await?;
    let process = Programs(vec![running.process_id()]);
    // Until its controllers have started.
    ensure!(remaining(async || Ok(1.0 - metric(lab, "leader").await?)).await? == 0.0, "the operator never led");
    let (tasks, sockets) = (metric(lab, "tasks").await?, process.sockets());
    lab.apply(&lab.manifests()).await?;
    let unsettled = async || {
        let (hosts, operations) = (all::<Host>(lab).await?, all::<MachineOperation>(lab).await?);
        let hosts = hosts.iter().filter(|host| host.state() != HostState::Available).count();
        let held = all::<MachineAllocation>(lab).await?.len() + all::<Machine>(lab).await?.len();
        Ok((hosts + held + operations.iter().filter(|it| !it.is_finished()).count()) as f64)
    };
    ensure!(remaining(unsettled).await? == 0.0, "not every Host became available");

    let soak = Soak {
        lab,
        plugin: &operator.with_file_name("kubectl-machine"),
        end: Instant::now() + LENGTH,
        setbacks: 0.into(),
        writes_asked: 0.into(),
        failures: RefCell::default(),
    };
    let samples = Cell::new(Vec::new());
    let sample = async |_| {
        samples.set([samples.take(), vec![process.memory_mib()?]].concat());
        soak.clear_away().await
    };
    let (operations, allocations, faults, _) = tokio::try_join!(
        soak.repeat(1, async |_| soak.operate().await),
        soak.repeat(ALLOCATIONS_AT_ONCE, async |name| soak.hold_a_host(name).await),
        soak.repeat(FAULTS_AT_ONCE, async |_| soak.disturb().await),
        soak.repeat(1, sample),
    )?;
    let stuck = remaining(unsettled).await?;
    soak.clear_away().await?;
    let failures = soak.failures.take();
    eprintln!("  Failures: {:?}", failures.values().collect::<Vec<_>>());
    let writes: usize = lab.servers().iter().filter_map(Server::simulated).map(|it| it.disk_writes()).sum();
    let bmcs = || lab.servers().iter().map(|server| &server.bmc);
    let untidy = bmcs().filter(|bmc| bmc.has_leftovers() || !bmc.complaints().is_empty()).count();

    Api::<Host>::all(lab.client()).delete_collection(&Default::default(), &Default::default()).await?;
    let sessions = remaining(async || Ok(bmcs().map(Bmc::open_sessions).sum::<usize>() as f64)).await?;
    let more_sockets = remaining(async || Ok(process.sockets() - sockets)).await?;
    let more_tasks = remaining(async || Ok(metric(lab, "tasks").await? - tasks)).await?;
    running.stop().await?;
    let samples = samples.take();
    eprintln!("  MiB over time: {:.0?}", samples.iter().step_by(6).collect::<Vec<_>>());
    let third = |n: usize| {
        samples[n * samples.len() / 3..][..samples.len() / 3].iter().sum::<f64>() / (samples.len() / 3) as f64
    };
    Ok(vec![
        ("soak.operations", operations),
        ("soak.failures", failures.len() as f64),
        ("soak.writes", writes as f64),
        ("soak.writes.asked", soak.writes_asked.get().into()),
        ("soak.allocations", allocations),
        ("soak.setbacks", soak.setbacks.get().into()),
        ("soak.faults", faults),
        ("soak.memory.before", third(1)),
        ("soak.memory", third(2)),
        ("soak.stuck", stuck),
        ("soak.untidy", untidy as f64),
        ("soak.tasks", more_tasks),
        ("soak.sockets", more_sockets),
        ("soak.sessions", sessions),
    ])
}

impl Soak<'_> {
    /// Gives each round a name of its own, and returns how many there were.
    async fn repeat(&self, at_once: usize, round: impl AsyncFn(String) -> Result<()>) -> Result<f64> {
        let rounds = Cell::new(0);
        let work = async |_| {
            while Instant::now() < self.end {
                round(format!("soak-{}", rounds.replace(rounds.get() + 1))).await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..at_once).map(work)).await?;
        Ok(rounds.get().into())
    }

    /// One in four is cancelled, or deleted, while it runs.
    async fn operate(&self) -> Result<()> {
        let (api, host) = (Api::<MachineOperation>::all(self.lab.client()), &one_of(self.lab.servers())?.name);
        let kind = one_of(&["HostPowerOn", "HostPowerOff", "HostHardReboot", "HostCheck"])?;
        let operation = json!({
            "apiVersion": "machineops.dev/v1alpha1",
            "kind": "MachineOperation",
            "metadata": {"generateName": "soak-"},
            "spec": {"operationKind": kind, "hostRef": host},
        });
        let name = api.create(&Default::default(), &serde_json::from_value(operation)?).await?.name_any();
        sleep(Duration::from_millis(getrandom::u64()? % 1000)).await;
        let cancel = kube::api::Patch::Merge(json!({"spec": {"cancel": true}}));
        // It may be over, and gone.
        match getrandom::u32()? % 8 {
            0 => drop(api.patch(&name, &Default::default(), &cancel).await),
            1 => drop(api.delete(&name, &Default::default()).await),
            _ => {}
        }
        Ok(())
    }

    /// A fault may fail any of these commands. As a person would, it insists only on the release.
    async fn hold_a_host(&self, name: String) -> Result<()> {
        let succeeds = async |words: &[&str]| {
            self.writes_asked.update(|count| count + u32::from(words[0] != "reboot"));
            let mut command = tokio::process::Command::from(self.lab.command(self.plugin));
            let ended = tokio::time::timeout(WINDING_DOWN, command.args(words).kill_on_drop(true).output()).await;
            anyhow::Ok(ended.ok().transpose()?.is_some_and(|output| output.status.success()))
        };
        let mut went_well = succeeds(&["allocate", "--class", "workers", "--name", &name]).await?
            && succeeds(&[one_of(&["replace", "reboot"])?, &name, "--force"]).await?;
        for _ in 0..5 {
            if succeeds(&["release", &name, "--force"]).await? {
                break;
            }
            went_well = false;
            sleep(Duration::from_secs(10)).await;
        }
        self.setbacks.update(|count| count + u32::from(!went_well));
        // One that is not released stays, and counts as stuck.
        let _ = Api::<MachineAllocation>::all(self.lab.client()).delete(&name, &Default::default()).await;
        Ok(())
    }

    /// Half of the faults are aimed at a BMC that is in use.
    async fn disturb(&self) -> Result<()> {
        let in_use: Vec<_> = self.lab.servers().iter().filter(|server| server.bmc.media().is_some()).collect();
        let Server { bmc, .. } = match getrandom::u32()? % 2 == 0 && !in_use.is_empty() {
            true => one_of(&in_use)?,
            false => one_of(self.lab.servers())?,
        };
        match getrandom::u32()? % 4 {
            0 => bmc.set_reachable(false),
            1 => bmc.set_stalled(true),
            2 => bmc.expire_sessions(),
            _ => bmc.lose_reply_to(*one_of(&[Change::PowerOn, Change::PowerOff, Change::EjectMedia])?),
        }
        // Some outlast the wait for a reply.
        sleep(Duration::from_secs(*one_of(&[1, 2, 5, 25])?)).await;
        bmc.set_reachable(true);
        bmc.set_stalled(false);
        sleep(Duration::from_secs(10)).await;
        Ok(())
    }

    /// Finished operations are kept on purpose, which would look like a leak.
    async fn clear_away(&self) -> Result<()> {
        let (api, operations) =
            (Api::<MachineOperation>::all(self.lab.client()), all::<MachineOperation>(self.lab).await?);
        for operation in operations.iter().filter(|it| it.is_finished() && it.spec.allocation_ref.is_none()) {
            let is_stopped = operation.spec.cancel || operation.metadata.deletion_timestamp.is_some();
            if let Some(failure) = operation.failure().filter(|_| !is_stopped && operation.spec.host_ref.is_some()) {
                self.failures.borrow_mut().insert(operation.name_any(), failure.reason.clone());
            }
            let _ = api.delete(&operation.name_any(), &Default::default()).await;
        }
        sleep(Duration::from_secs(10)).await;
        Ok(())
    }
}
