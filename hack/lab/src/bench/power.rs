//! 100 hosts under machineops, and then under Ironic.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::fleet::{self, Fleet};
use super::ironic::Ironic;
use super::{Figures, IDLE_PERIOD};

const HOSTS: usize = 100;

pub async fn beside_ironic(operator: &Path, python: &Path, delay: Duration) -> Result<Figures> {
    Ok([ours(operator, delay).await?, theirs(python, delay).await?].concat())
}

async fn ours(operator: &Path, delay: Duration) -> Result<Figures> {
    let mut fleet = Fleet::start(operator).await?;
    fleet.grow_to(HOSTS, delay).await?;
    let used = || [fleet.operator.cpu_seconds(), fleet.store.cpu_seconds(), fleet::requests(&fleet.bmcs)];
    let before = used();
    let seconds = fleet.power_on(0..HOSTS).await?;
    // For the writes that follow an operation's end.
    sleep(Duration::from_secs(1)).await;
    let settled = used();
    sleep(IDLE_PERIOD).await;
    let rested = used();
    Ok(vec![
        ("power.seconds", seconds - delay.as_secs_f64()),
        ("power.cpu", settled[0] - before[0]),
        ("power.cpu.all", settled[0] + settled[1] - before[0] - before[1]),
        ("power.requests", settled[2] - before[2]),
        ("idle.memory", fleet.operator.memory_mib()?),
        ("idle.memory.store", fleet.store.memory_mib()?),
        ("idle.cpu", rested[0] - settled[0]),
        ("idle.cpu.store", rested[1] - settled[1]),
    ])
}

async fn theirs(python: &Path, delay: Duration) -> Result<Figures> {
    let (bmcs, ironic) = (fleet::start_bmcs(0..HOSTS, delay).await?, Ironic::start(python).await?);
    ironic.enrol(&bmcs).await?;
    // It logs in to each BMC here, as the operator does when a Host is registered.
    ironic.switch_all(HOSTS, "power off").await?;
    let used = || [ironic.programs().cpu_seconds(), fleet::requests(&bmcs)];
    let before = used();
    let seconds = ironic.switch_all(HOSTS, "power on").await?;
    let after = used();
    sleep(IDLE_PERIOD).await;
    Ok(vec![
        ("ironic.power.seconds", seconds - delay.as_secs_f64()),
        ("ironic.power.cpu", after[0] - before[0]),
        ("ironic.power.requests", after[1] - before[1]),
        ("ironic.idle.cpu", used()[0] - after[0]),
        ("ironic.idle.memory", ironic.programs().memory_mib()?),
    ])
}
