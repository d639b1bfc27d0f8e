//! When each Host is read next. It lives in memory: after a restart, every Host is simply due.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use kube::ResourceExt;
use machineops_crds::{Host, keys};
use tokio::time::Instant;

use crate::engine::locks::lock;

#[derive(Default)]
pub struct Schedule(Mutex<HashMap<String, Entry>>);

struct Entry {
    /// All that a reading depends on. When it changes, the Host is due at once.
    inputs: String,
    due: Instant,
    failures: u32,
}

fn inputs(host: &Host) -> String {
    let pins = [keys::TLS_PIN, keys::IDENTITY].map(|key| host.annotations().get(key));
    format!("{:?}", (&host.metadata.uid, &host.spec.redfish, host.spec.management, pins))
}

impl Schedule {
    /// `None` if it has not been read as it now stands.
    pub fn wait(&self, host: &Host) -> Option<Duration> {
        let entries = lock(&self.0);
        let entry = entries.get(&host.name_any()).filter(|entry| entry.inputs == inputs(host))?;
        Some(entry.due.saturating_duration_since(Instant::now()))
    }

    /// After a failure the next reading comes soon, then less and less so.
    pub fn record(&self, host: &Host, succeeded: bool, interval: Duration) {
        let mut entries = lock(&self.0);
        let before = entries.get(&host.name_any()).map_or(0, |entry| entry.failures);
        let (failures, wait) = match succeeded {
            true => (0, interval),
            false => (before.saturating_add(1), interval.min(Duration::from_secs(1 << before.min(16)))),
        };
        entries.insert(host.name_any(), Entry { inputs: inputs(host), due: Instant::now() + wait, failures });
    }

    pub fn expire(&self, name: &str) {
        if let Some(entry) = lock(&self.0).get_mut(name) {
            entry.due = Instant::now();
        }
    }

    pub fn forget(&self, name: &str) {
        lock(&self.0).remove(name);
    }
}
