//! The disruption budget of a class.

use std::collections::BTreeSet;

use machineops_crds::{Amount, MachineClass};

const DEFAULT_SHARE: u32 = 10;
const NAMED: usize = 3;

/// `asked` is how many a rollout wants to work on at once.
pub fn limit(class: Option<&MachineClass>, total: usize, asked: usize) -> usize {
    match class.and_then(|class| class.spec.disruption.as_ref()?.max_unavailable.as_ref()) {
        Some(amount) => amount.of(total),
        None => Amount::percent(DEFAULT_SHARE).of(total).max(asked),
    }
}

#[derive(Debug, Default)]
pub struct Census {
    /// The Machines that should be serving pods.
    pub serving: BTreeSet<String>,
    /// Those of them that are down, or that an operation is taking down.
    pub unavailable: BTreeSet<String>,
    /// How many automatic operations run.
    pub automatic: usize,
}

impl Census {
    /// Why automatic work on this Machine must wait. Work on one that serves nothing takes no further Node away.
    pub fn obstacle(&self, machine: &str, limit: usize) -> Option<String> {
        let costs_a_node = self.serving.contains(machine) && !self.unavailable.contains(machine);
        if limit == 0 {
            Some("its maxUnavailable is 0".to_owned())
        } else if self.automatic >= limit {
            Some(format!("it allows {limit} at once, and as many automatic operations are running"))
        } else if costs_a_node && self.unavailable.len() >= limit {
            let names = self.unavailable.iter().take(NAMED).cloned().collect::<Vec<_>>().join(", ");
            let more = if self.unavailable.len() > NAMED { " and others" } else { "" };
            Some(format!("it allows {limit} to be unavailable, and these are: {names}{more}"))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nodes fail and recover by themselves, while automatic work is tried on any of them.
    #[test]
    fn automatic_work_never_takes_a_class_past_its_budget() {
        let mut started = 0;
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (total, limit) = (random.usize(1..30), random.usize(0..6));
            let (mut broken, mut working) = (BTreeSet::new(), BTreeSet::new());
            for _ in 0..200 {
                let machine = random.usize(..total).to_string();
                let census = Census {
                    serving: (0..total).map(|it| it.to_string()).collect(),
                    unavailable: &broken | &working,
                    automatic: working.len(),
                };
                match random.u8(..10) {
                    0 => drop(broken.insert(machine)),
                    1..=2 => drop(broken.remove(&machine)),
                    3..=5 => drop(working.remove(&machine)),
                    _ if census.obstacle(&machine, limit).is_none() => {
                        working.insert(machine);
                        started += 1;
                        assert!(working.len() <= limit, "seed {seed}");
                        assert!((&broken | &working).len() <= limit.max(census.unavailable.len()), "seed {seed}");
                    }
                    _ => assert!(census.unavailable.len() >= limit, "seed {seed}: refused with room to spare"),
                }
            }
        }
        assert!(started > 1000);
    }
}
