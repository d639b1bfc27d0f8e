//! When a provider is next asked about each object. It lives in memory, and one that is not in it is due.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use machineops_provider_sdk::locks::lock;

#[derive(Default)]
pub struct Schedule(Mutex<HashMap<String, Entry>>);

struct Entry {
    /// All that an answer depends on. When it changes, the object is due at once.
    inputs: String,
    due: Instant,
    failures: u32,
    is_assumed: bool,
}

impl Schedule {
    /// `None` if there is no answer for these inputs.
    pub fn wait(&self, name: &str, inputs: &str) -> Option<Duration> {
        let entries = lock(&self.0);
        let entry = entries.get(name).filter(|entry| entry.inputs == inputs)?;
        Some(entry.due.saturating_duration_since(Instant::now()))
    }

    /// Returns the wait: the longest after an answer that stands, and a short one that grows after each failure.
    pub fn record(&self, name: &str, inputs: String, stands: bool, waits: RangeInclusive<Duration>) -> Duration {
        let mut entries = lock(&self.0);
        let before = entries.get(name).map_or(0, |entry| entry.failures);
        let (failures, wait) = match stands {
            true => (0, *waits.end()),
            false => (before.saturating_add(1), Duration::from_secs(1 << before.min(16)).min(*waits.end())),
        };
        let wait = wait.max(*waits.start());
        entries.insert(name.to_owned(), Entry { inputs, due: Instant::now() + wait, failures, is_assumed: false });
        wait
    }

    /// Whether these inputs have been asked about since the start.
    pub fn has_answer(&self, name: &str, inputs: &str) -> bool {
        lock(&self.0).get(name).is_some_and(|entry| entry.inputs == inputs && !entry.is_assumed)
    }

    /// For an answer from before the start.
    pub fn assume(&self, name: &str, inputs: String, wait: Duration) {
        lock(&self.0)
            .insert(name.to_owned(), Entry { inputs, due: Instant::now() + wait, failures: 0, is_assumed: true });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_back_off_within_the_bounds_and_the_floor_beats_the_ceiling() {
        let schedule = Schedule::default();
        let record = |stands, floor, ceiling| {
            let waits = Duration::from_secs(floor)..=Duration::from_secs(ceiling);
            schedule.record("a", "inputs".into(), stands, waits).as_secs()
        };
        assert_eq!([false; 6].map(|stands| record(stands, 3, 20)), [3, 3, 4, 8, 16, 20]);
        assert_eq!([record(true, 3, 20), record(false, 3, 20), record(true, 10, 2)], [20, 3, 10]);
        assert!(schedule.wait("a", "inputs").is_some() && schedule.wait("a", "others").is_none());
    }
}
