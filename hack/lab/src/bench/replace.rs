//! One simulated server: the writes that its operations take, and the time that is not the server's.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use machineops_crds::MachineAllocation;
use serde_json::json;
use tokio::time::sleep;

use super::fleet::{create_and_await, operate};
use super::{Figures, until};
use crate::bmc::Change;
use crate::{Lab, LabConfig, Pace};

/// For each of its two boots.
const BOOT: Duration = Duration::from_secs(46);
/// Long enough for all that follows an operation's end.
const AFTERMATH: Duration = Duration::from_secs(3);

pub async fn allocate(lab: &Lab) -> Result<()> {
    let allocation = json!({"metadata": {"name": "web"}, "spec": {"classRef": {"name": "workers"}}});
    let is_ready =
        |it: &MachineAllocation| Ok(it.conditions().iter().any(|it| it.type_ == "Allocated" && it.status == "True"));
    create_and_await(lab, vec![allocation], is_ready).await
}

pub async fn run(operator: &Path, power_delay: Duration) -> Result<Figures> {
    let mut lab = Lab::start_paced(LabConfig::default(), Pace { power_delay, ..Pace::default() }).await?;
    let faults = lab.inject_faults().await?;
    let _operator = lab.start_operator(operator, &[]).await?;
    lab.apply(&lab.manifests()).await?;
    let server = &lab.servers()[0];
    let sim = server.simulated().context("the server is not simulated")?;
    let counted = async |kind| {
        sleep(AFTERMATH).await;
        faults.begin(None);
        let seconds = operate(&lab, kind, [server.name.clone()].into_iter()).await?;
        sleep(AFTERMATH).await;
        let writes = faults.trace().api_writes;
        let mut counts = BTreeMap::<_, usize>::new();
        writes.iter().for_each(|write| *counts.entry(write).or_default() += 1);
        eprintln!("  {kind} wrote {counts:?}");
        anyhow::Ok((seconds, writes.len() as f64))
    };
    let (_, power_writes) = counted("HostPowerOn").await?;
    counted("HostPowerOff").await?;
    allocate(&lab).await?;

    let (changes, lines) = (server.bmc.changes().len(), sim.log().len());
    let boot_slowly = async {
        let mut held = Duration::ZERO;
        for (sign, hold) in [
            ("booting the CD", crate::SimHost::hold_installer as fn(&_, _)),
            ("booting disk", crate::SimHost::hold_kubelet),
        ] {
            hold(sim, true);
            until(sign, || sim.log()[lines..].iter().any(|line| line.contains(sign))).await?;
            let start = Instant::now();
            sleep(BOOT).await;
            hold(sim, false);
            held += start.elapsed();
        }
        anyhow::Ok(held)
    };
    let ((seconds, writes), held) = tokio::try_join!(counted("HostReplace"), boot_slowly)?;
    let switches =
        server.bmc.changes()[changes..].iter().filter(|it| matches!(it, Change::PowerOn | Change::PowerOff)).count();
    let hosts_own = (held + power_delay * switches as u32).as_secs_f64();
    Ok(vec![
        ("power.writes", power_writes),
        ("replace.writes", writes),
        ("replace.seconds.ours", seconds - hosts_own),
        ("replace.seconds", seconds),
    ])
}
