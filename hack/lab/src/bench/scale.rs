//! The cases with hundreds and thousands of Hosts.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use kube::Api;
use machineops_crds::{Host, MachineAllocation};
use tokio::time::sleep;

use super::fleet::{Fleet, metric};
use super::usage::peak_growth;
use super::{Figures, IDLE_PERIOD, until};
use crate::bmc::Quirk;
use crate::net;

const BATCH: usize = 100;
const BOOT_IMAGE_BYTES: u64 = 64 << 20;

pub async fn growth(operator: &Path, delay: Duration) -> Result<Figures> {
    let mut fleet = Fleet::start(operator).await?;
    // The first Hosts bring in code and buffers that the others share.
    fleet.grow_to(BATCH, delay).await?;
    let (first_memory, mut figures) = (fleet.operator.memory_mib()?, Figures::new());
    for (size, per_host, per_operation) in
        [(1000, "1000.memory.host", "1000.cpu.operation"), (10_000, "10000.memory.host", "10000.cpu.operation")]
    {
        fleet.grow_to(size, delay).await?;
        let (writes, cpu, store_cpu) =
            (fleet.api_writes().await?, fleet.operator.cpu_seconds(), fleet.store.cpu_seconds());
        sleep(IDLE_PERIOD).await;
        let (idle_cpu, memory) = (fleet.operator.cpu_seconds() - cpu, fleet.operator.memory_mib()?);
        if size == 10_000 {
            figures.extend([
                ("10000.memory", memory),
                ("10000.cpu", idle_cpu),
                ("10000.cpu.store", fleet.store.cpu_seconds() - store_cpu),
                ("10000.memory.store", fleet.store.memory_mib()?),
                ("10000.writes", fleet.api_writes().await? - writes),
            ]);
        }
        // Over a whole period, since the polls of idle BMCs go on, and are not spread evenly.
        let cpu = fleet.operator.cpu_seconds();
        let work = async {
            for first in (size - 5 * BATCH..size).step_by(BATCH) {
                fleet.power_on(first..first + BATCH).await?;
            }
            anyhow::Ok(())
        };
        let start = std::time::Instant::now();
        tokio::join!(work, sleep(IDLE_PERIOD)).0?;
        let own = fleet.operator.cpu_seconds() - cpu - idle_cpu * start.elapsed().div_duration_f64(IDLE_PERIOD);
        ensure!(own > 0.0, "the idle polls' CPU varied by more than the operations took");
        figures.extend([
            (per_host, (memory - first_memory) * 1024.0 / (size - BATCH) as f64),
            (per_operation, own * 1000.0 / (5 * BATCH) as f64),
        ]);
    }
    Ok(figures)
}

/// Each such BMC costs a connection that stays open.
pub async fn streams(operator: &Path) -> Result<Figures> {
    const COUNT: usize = 1000;
    let mut fleet = Fleet::start(operator).await?;
    fleet.quirks = &[Quirk::EventStream];
    let mut memory_with = async |size| {
        fleet.grow_to(size, Duration::ZERO).await?;
        until("each BMC is listened to", || fleet.bmcs.iter().all(|bmc| bmc.open_streams() > 0)).await?;
        fleet.operator.memory_mib()
    };
    let (first, all) = (memory_with(BATCH).await?, memory_with(COUNT).await?);
    Ok(vec![("streams.memory.host", (all - first) * 1024.0 / (COUNT - BATCH) as f64)])
}

pub async fn hang(operator: &Path, delay: Duration) -> Result<Figures> {
    let mut fleet = Fleet::start(operator).await?;
    fleet.grow_to(2000, delay).await?;
    let well = fleet.power_on(0..BATCH).await?;
    let (asked, stalled) = (Vec::from_iter(fleet.bmcs[1000..].iter().map(|bmc| bmc.requests())), &fleet.bmcs[1000..]);
    stalled.iter().for_each(|bmc| bmc.set_stalled(true));
    until("each has a request hanging", || stalled.iter().zip(&asked).all(|(bmc, asked)| bmc.requests() > *asked))
        .await?;
    Ok(vec![("hang.seconds.well", well), ("hang.seconds", fleet.power_on(BATCH..2 * BATCH).await?)])
}

fn host_of(allocation: &MachineAllocation) -> Option<String> {
    allocation.status.as_ref()?.snapshot.as_ref()?.host_name.clone()
}

pub async fn claims(operator: &Path, delay: Duration) -> Result<Figures> {
    const COUNT: usize = 500;
    let mut fleet = Fleet::start(operator).await?;
    fleet.grow_to(COUNT, delay).await?;
    fleet.allocate(COUNT, |it| host_of(it).is_some()).await?;
    let hosts = Api::<Host>::all(fleet.lab.client()).list(&Default::default()).await?;
    let claims: BTreeSet<_> =
        hosts.into_iter().map(|it| (it.spec.claim_ref.map(|claim| claim.name), it.metadata.name)).collect();
    let allocations = Api::<MachineAllocation>::all(fleet.lab.client()).list(&Default::default()).await?;
    let holdings: BTreeSet<_> = allocations.iter().map(|it| (it.metadata.name.clone(), host_of(it))).collect();
    Ok(vec![
        ("claims.wrong", claims.symmetric_difference(&holdings).count() as f64),
        ("claims.attempts", metric(&fleet.lab, "claim_attempts_total").await? / COUNT as f64),
    ])
}

pub async fn media(operator: &Path) -> Result<Figures> {
    const COUNT: usize = 200;
    let lab = Fleet::lab().await?;
    File::options().write(true).open(lab.dir().join("installer.iso"))?.set_len(BOOT_IMAGE_BYTES)?;
    // Or its log would count as written.
    std::os::unix::fs::symlink("/dev/null", lab.operator_log())?;
    let mut fleet = Fleet::start_in(lab, operator).await?;
    fleet.grow_to(COUNT, Duration::ZERO).await?;
    let client = net::http_client()?;
    let read = async |url: String| {
        let (mut reply, mut bytes) = (client.get(url).send().await?.error_for_status()?, 0);
        while let Some(chunk) = reply.chunk().await? {
            bytes += chunk.len() as u64;
        }
        ensure!(bytes == BOOT_IMAGE_BYTES, "a boot image had {bytes} bytes");
        Ok(())
    };
    let written = fleet.operator.bytes_written_to_files()?;
    let all = async {
        fleet.allocate(COUNT, |_| true).await?;
        until("each BMC has its image", || fleet.bmcs.iter().all(|bmc| bmc.media().is_some())).await?;
        try_join_all(fleet.bmcs.iter().filter_map(|bmc| bmc.media()).map(read)).await.map(drop)
    };
    let growth = peak_growth(|| fleet.operator.memory_mib(), all).await?;
    Ok(vec![("media.memory", growth), ("media.written", fleet.operator.bytes_written_to_files()? - written)])
}
