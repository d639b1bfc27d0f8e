//! Which Nodes of a class get which remedy. All that is remembered is in the operations that were made.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use machineops_crds::{Amount, Failure, Remedy, Repair};

use crate::options::duration_or;

/// A Node that stayed up for so long was cured, and starts again with the mildest remedy.
const CURE: Duration = Duration::from_secs(3600);
const RETRY_PREVENTED: Duration = Duration::from_secs(15 * 60);
const DEFAULT_UNHEALTHY_SHARE: u32 = 20;

#[derive(Clone, Debug, Default)]
pub struct Patient {
    pub machine: String,
    pub down_since: Option<Timestamp>,
    /// Someone else's operation runs on it.
    pub is_busy: bool,
    pub is_left_alone: bool,
    pub last: Option<Attempt>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attempt {
    Waiting,
    Running,
    Ended { remedy: Remedy, at: Timestamp, fate: Fate },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Tried,
    /// By a hook, or by a fault that is not the host's, such as an image server that is down.
    Prevented,
    Cancelled,
}

pub struct Facts<'a> {
    pub policy: &'a Repair,
    pub patients: &'a [Patient],
    /// The class's disruption budget, less the replacements that are being installed.
    pub room: usize,
    /// The installs that gave no lasting Node, since the last that did.
    pub failures: &'a [String],
    pub now: Timestamp,
}

#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    pub stop: Option<Failure>,
    pub start: Vec<(String, Remedy)>,
    /// The Machines whose waiting operation is no longer wanted.
    pub withdraw: Vec<String>,
    /// Those that are still down after the last remedy allowed.
    pub given_up: Vec<String>,
    pub next_due: Option<Timestamp>,
}

pub fn decide(facts: &Facts) -> Decision {
    let mut decision = Decision { stop: stop(facts), ..Decision::default() };
    let (mut under_way, mut due) = (0, Vec::new());
    for patient in facts.patients {
        let since = patient.down_since.filter(|_| !patient.is_left_alone && !patient.is_busy);
        match (patient.last, since.filter(|_| decision.stop.is_none())) {
            (Some(Attempt::Waiting), None) => decision.withdraw.push(patient.machine.clone()),
            (Some(Attempt::Waiting | Attempt::Running), _) => under_way += 1,
            (_, None) => {}
            (last, Some(since)) => {
                match next_remedy(last, since).filter(|it| facts.policy.up_to.is_none_or(|last| *it <= last)) {
                    Some(remedy) => due.push((due_at(facts.policy, last, since), &patient.machine, remedy)),
                    None => decision.given_up.push(patient.machine.clone()),
                }
            }
        }
    }
    due.sort();
    decision.next_due = due.iter().map(|(at, ..)| *at).find(|at| *at > facts.now);
    let overdue = due.into_iter().filter(|(at, ..)| *at <= facts.now).take(facts.room.saturating_sub(under_way));
    decision.start = overdue.map(|(_, machine, remedy)| (machine.clone(), remedy)).collect();
    decision
}

fn due_at(policy: &Repair, last: Option<Attempt>, down_since: Timestamp) -> Timestamp {
    let overdue = down_since + duration_or(policy.after.as_ref(), 10);
    match last {
        Some(Attempt::Ended { at, fate: Fate::Prevented, .. }) => overdue.max(at + RETRY_PREVENTED),
        _ => overdue,
    }
}

fn next_remedy(last: Option<Attempt>, down_since: Timestamp) -> Option<Remedy> {
    let Some(Attempt::Ended { remedy, at, fate }) = last else { return Some(Remedy::SoftReboot) };
    match remedy {
        _ if down_since > at + CURE => Some(Remedy::SoftReboot),
        _ if fate == Fate::Cancelled => Some(Remedy::SoftReboot).filter(|_| down_since > at),
        _ if fate == Fate::Prevented => Some(remedy),
        Remedy::SoftReboot => Some(Remedy::PowerCycle),
        Remedy::PowerCycle => Some(Remedy::Replace),
        Remedy::Replace | Remedy::Quarantine => Some(Remedy::Quarantine),
    }
}

/// Many Nodes that are down, or new ones that never join, point to a fault that is not in the hosts.
fn stop(Facts { policy, patients, failures, .. }: &Facts) -> Option<Failure> {
    let (total, down) = (patients.len(), patients.iter().filter(|it| it.down_since.is_some() && !it.is_busy).count());
    let most = policy.max_unhealthy.clone().unwrap_or(Amount::percent(DEFAULT_UNHEALTHY_SHARE)).of(total);
    if down > most {
        let message =
            format!("{down} of {total} Nodes are down, and maxUnhealthy allows {most}. Look for a common cause");
        return Some(Failure::new("TooManyUnhealthy", message));
    }
    (failures.len() > policy.max_failures.unwrap_or(1).try_into().unwrap_or(0)).then(|| {
        let (count, named) = (failures.len(), failures.iter().take(5).cloned().collect::<Vec<_>>().join(", "));
        let message = format!("{count} installs gave no lasting Node: see {named}. Repair goes on once one does");
        Failure::new("ReplacementsFailing", message)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(n: i64) -> Timestamp {
        Timestamp::from_second(n * 60).unwrap()
    }

    #[test]
    fn each_remedy_follows_the_last_unless_that_cured_it_or_a_person_stopped_it() {
        let ended = |remedy, fate| Some(Attempt::Ended { remedy, at: minute(100), fate });
        for (last, down_since, want) in [
            (None, 0, Some(Remedy::SoftReboot)),
            (ended(Remedy::SoftReboot, Fate::Tried), 0, Some(Remedy::PowerCycle)),
            (ended(Remedy::PowerCycle, Fate::Tried), 130, Some(Remedy::Replace)),
            (ended(Remedy::Replace, Fate::Tried), 90, Some(Remedy::Quarantine)),
            (ended(Remedy::Replace, Fate::Tried), 161, Some(Remedy::SoftReboot)),
            (ended(Remedy::PowerCycle, Fate::Cancelled), 0, None),
            (ended(Remedy::PowerCycle, Fate::Cancelled), 101, Some(Remedy::SoftReboot)),
            (ended(Remedy::Replace, Fate::Prevented), 90, Some(Remedy::Replace)),
        ] {
            assert_eq!(next_remedy(last, minute(down_since)), want, "{last:?} {down_since}");
        }
        let due = |fate| due_at(&Repair::default(), ended(Remedy::Replace, fate), minute(0));
        assert_eq!([Fate::Tried, Fate::Prevented].map(due), [minute(10), minute(115)]);
    }

    #[test]
    fn no_more_is_started_than_there_is_room_for_and_nothing_past_a_breaker() {
        let mut started = 0;
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let patient = |n: usize| Patient {
                machine: n.to_string(),
                down_since: (random.u8(..5) == 0).then(|| minute(random.i64(0..30))),
                is_busy: random.u8(..8) == 0,
                is_left_alone: random.u8(..8) == 0,
                last: [Some(Attempt::Waiting), Some(Attempt::Running)].get(random.usize(..40)).copied().flatten(),
            };
            let patients: Vec<_> = (0..20).map(patient).collect();
            let (room, failures) = (random.usize(..5), vec![String::new(); random.usize(..3)]);
            let facts =
                Facts { policy: &Repair::default(), patients: &patients, room, failures: &failures, now: minute(30) };
            let Decision { start, withdraw, .. } = decide(&facts);
            let under_way = patients.iter().filter(|it| it.last.is_some()).count() - withdraw.len();
            let down = patients.iter().filter(|it| it.down_since.is_some() && !it.is_busy).count();
            assert!(
                start.is_empty() || (start.len() + under_way <= room && down <= 4 && failures.len() <= 1),
                "seed {seed}"
            );
            for (machine, _) in &start {
                let it = &patients[machine.parse::<usize>().unwrap()];
                assert!(it.down_since.unwrap() <= minute(20) && !it.is_busy && !it.is_left_alone && it.last.is_none());
            }
            started += start.len();
        }
        assert!(started > 500);
    }
}
