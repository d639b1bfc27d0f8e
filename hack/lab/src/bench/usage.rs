//! What processes use, from `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// `/proc` counts in hundredths of a second on every architecture that the lab runs on.
const TICKS_PER_SECOND: f64 = 100.0;

/// Programs with their children, by the IDs of their process groups.
#[derive(Clone)]
pub struct Programs(pub Vec<u32>);

impl Programs {
    /// Each one's ID, and the fields of its `stat` from the third on.
    fn members(&self) -> Vec<(String, Vec<u64>)> {
        let read = |entry: fs::DirEntry| {
            let id = entry.file_name().into_string().ok().filter(|it| it.parse::<u32>().is_ok())?;
            let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
            Some((id, stat.rsplit_once(") ")?.1.split(' ').map(|it| it.parse().unwrap_or(0)).collect::<Vec<_>>()))
        };
        let all = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read);
        all.filter(|(_, stat)| self.0.iter().any(|group| stat.get(2) == Some(&u64::from(*group)))).collect()
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.members().iter().flat_map(|(_, stat)| &stat[11..=14]).sum::<u64>() as f64 / TICKS_PER_SECOND
    }

    /// The proportional set size.
    pub fn memory_mib(&self) -> Result<f64> {
        self.members().iter().map(|(id, _)| memory_mib(id)).sum()
    }

    pub fn sockets(&self) -> f64 {
        let folders = self.members().into_iter().flat_map(|(id, _)| fs::read_dir(format!("/proc/{id}/fd")));
        let targets = folders.flatten().flatten().flat_map(|entry| fs::read_link(entry.path()));
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count() as f64
    }

    pub fn bytes_written_to_files(&self) -> Result<f64> {
        self.members().iter().map(|(id, _)| field(id, "io", "write_bytes:")).sum()
    }
}

/// `process` is an ID, or `self`.
pub fn memory_mib(process: &str) -> Result<f64> {
    Ok(field(process, "smaps_rollup", "Pss:")? / 1024.0)
}

fn field(process: &str, file: &str, name: &str) -> Result<f64> {
    let text = fs::read_to_string(format!("/proc/{process}/{file}"))?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
    value.with_context(|| format!("/proc/{process}/{file} has no {name}"))
}

/// By how much `measure` rose at most while `work` ran.
pub async fn peak_growth(measure: impl Fn() -> Result<f64>, work: impl Future<Output = Result<()>>) -> Result<f64> {
    let (before, mut work) = (measure()?, std::pin::pin!(work));
    let mut peak = before;
    loop {
        let ended = tokio::time::timeout(Duration::from_millis(100), &mut work).await;
        peak = peak.max(measure()?);
        if let Ok(result) = ended {
            return result.map(|()| peak - before);
        }
    }
}
