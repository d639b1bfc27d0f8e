//! Spaces the power-ons of a rack, since servers draw most as they start.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use machineops_provider_sdk::locks::lock;

/// When each rack's next may go.
#[derive(Default)]
pub struct PowerOns(Mutex<HashMap<String, Instant>>);

impl PowerOns {
    /// Takes the rack's next free moment, and returns how far off that is.
    pub fn reserve(&self, rack: &str, interval: Duration, now: Instant) -> Duration {
        let mut racks = lock(&self.0);
        racks.retain(|_, next| *next > now);
        let next = racks.entry(rack.to_owned()).or_insert(now);
        let wait = *next - now;
        *next += interval;
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rack_has_its_own_pace() {
        let (power_ons, start, second) = (PowerOns::default(), Instant::now(), Duration::from_secs(1));
        let asked = [("a", 0), ("a", 0), ("b", 0), ("a", 1), ("a", 20)];
        let waits = asked.map(|(rack, at)| power_ons.reserve(rack, second * 2, start + second * at).as_secs());
        assert_eq!(waits, [0, 2, 0, 3, 0]);
    }
}
