//! An allocation counts against a quota by a label, its seat. It takes the seat first and counts the others afterwards,
//! so of two that go for the last one, at least one sees the other.

use kube::ResourceExt;
use machineops_crds::{MachineAllocation, MachineClass, keys};

use super::facts::{Facts, Next};
use crate::engine::api::{edited, label};
use crate::engine::conditions;
use crate::tenant;

pub fn seat(allocation: &mut MachineAllocation) {
    let seat = tenant::seat(allocation);
    allocation.labels_mut().insert(keys::QUOTA_SEAT.to_owned(), seat);
}

pub fn holds(allocation: &MachineAllocation) -> bool {
    conditions::find(allocation.conditions(), "Allocated").is_some_and(|it| it.reason == "QuotaExceeded")
}

#[derive(Debug, PartialEq)]
enum Move {
    Sit,
    Stay,
    Rise,
    Wait,
}

fn next_move(is_seated: bool, others: usize, quota: usize) -> Move {
    match (is_seated, others < quota) {
        (false, true) => Move::Sit,
        (true, true) => Move::Stay,
        (true, false) => Move::Rise,
        (false, false) => Move::Wait,
    }
}

/// `None` once it may choose.
pub fn obstacle(facts: &Facts, class: &MachineClass) -> Option<Next> {
    let (allocation, owner) = (&facts.allocation, facts.allocation.spec.tenant.as_deref());
    let quota = tenant::quota(class, owner).filter(|_| facts.claimed.is_empty())?;
    let is_seated = label(allocation, keys::QUOTA_SEAT) == Some(&tenant::seat(allocation));
    match next_move(is_seated, facts.other_seats, quota) {
        Move::Stay => None,
        Move::Sit => Some(Next::Update(edited(allocation, seat).into())),
        Move::Rise => {
            Some(Next::Update(edited(allocation, |it| drop(it.labels_mut().remove(keys::QUOTA_SEAT))).into()))
        }
        Move::Wait => Some(Next::hold(
            "QuotaExceeded",
            format!(
                "MachineClass {} allows {quota} for {}, and all are in use: release one, or raise spec.quotas",
                class.name_any(),
                tenant::describe(owner)
            ),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Any number of others act between an allocation's count and what it does about it.
    #[test]
    fn no_order_of_counts_and_writes_exceeds_a_quota() {
        let mut filled = 0;
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let quota = random.usize(0..4);
            let (mut seated, mut launched, mut decided) = ([false; 6], [false; 6], [const { None }; 6]);
            for _ in 0..300 {
                let it = random.usize(..6);
                match decided[it].take() {
                    _ if launched[it] => (launched[it], seated[it]) = [(true, true), (false, false)][random.usize(..2)],
                    None => {
                        let others = (0..6).filter(|other| *other != it && seated[*other]).count();
                        decided[it] = Some(next_move(seated[it], others, quota));
                    }
                    Some(Move::Stay) => launched[it] = true,
                    Some(other) => seated[it] = other == Move::Sit,
                }
                let running = launched.iter().filter(|it| **it).count();
                assert!(running <= quota, "seed {seed}");
                filled += usize::from(running == quota && quota > 0);
            }
        }
        assert!(filled > 1000);
    }
}
