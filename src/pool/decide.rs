//! What a pool adds, promotes and gives back.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use machineops_crds::{MachinePoolSpec, PoolUpdate};

/// With so many failed members, a pool makes no more: the fault is probably not in the hosts.
pub const MOST_FAILED: usize = 3;

/// In the order in which they are given back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// It has no host yet.
    #[default]
    Waiting,
    Down,
    Launching,
    Up,
    Failed,
    Leaving,
    /// Fenced, or its release is stuck. It needs a person.
    Stranded,
    Closed,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub name: String,
    pub state: State,
    pub is_spare: bool,
    /// The class would now install something else.
    pub is_stale: bool,
    /// Nothing forbids disrupting it, and no operation but its first install runs on it.
    pub is_movable: bool,
    /// It failed with its host untouched, and long enough ago for another try.
    pub may_retry: bool,
    pub domain: Option<String>,
}

impl Member {
    pub fn is_live(&self) -> bool {
        self.state <= State::Up
    }

    pub fn is_installed(&self) -> bool {
        matches!(self.state, State::Up | State::Down)
    }

    pub fn is_due_for_update(&self) -> bool {
        self.is_installed() && self.is_stale && self.is_movable
    }
}

pub struct Facts<'a> {
    pub spec: &'a MachinePoolSpec,
    pub strategy: PoolUpdate,
    /// Oldest first.
    pub members: &'a [Member],
    /// The class's disruption budget.
    pub budget: usize,
    /// How many of the class's Nodes count against that, beside those that are being released.
    pub unavailable: usize,
    /// The pool is not paused, and its window is open.
    pub may_update: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Moves {
    pub new_workers: usize,
    pub new_spares: usize,
    pub promote: Vec<String>,
    pub release: Vec<String>,
}

pub fn count(members: &[Member], test: impl Fn(&Member) -> bool) -> usize {
    members.iter().filter(|member| test(member)).count()
}

pub fn failures(members: &[Member]) -> usize {
    count(members, |it| it.state == State::Failed && !it.is_stale && !it.may_retry)
}

pub fn decide(facts: &Facts) -> Moves {
    let Facts { spec, members, .. } = facts;
    let (pace, failures) = (&spec.update_strategy.rollout, failures(members));
    let [replicas, spares] = [spec.replicas, spec.spares].map(|it| usize::try_from(it).unwrap_or(0));
    let mut plan = Plan {
        live: members.iter().filter(|it| it.is_live()).cloned().collect(),
        room: facts.budget.saturating_sub(count(members, |it| it.state == State::Leaving)),
        unavailable: facts.unavailable,
        moves: Moves::default(),
    };
    let spent = members.iter().filter(|it| it.state == State::Failed && it.is_movable && (it.is_stale || it.may_retry));
    plan.moves.release.extend(spent.map(|it| it.name.clone()));

    let is_old = |it: &Member| facts.strategy == PoolUpdate::OntoSpares && it.is_due_for_update();
    let canaries = pace.canaries().saturating_sub(count(&plan.live, |it| it.state == State::Up && !it.is_stale));
    let width = if canaries > 0 { canaries.min(pace.width(replicas)) } else { pace.width(replicas) };
    let goes_on = facts.may_update && failures <= if canaries > 0 { 0 } else { pace.tolerated_failures() };
    // An old Node goes only when the others are enough without it.
    while goes_on
        && plan.workers(|it| it.state == State::Up || is_old(it)) > replicas
        && plan.release_one(|it| !it.is_spare && is_old(it), pace.topology_key.is_some())
    {}
    // An update that stands still keeps what it has brought in, and no more.
    let surge = plan.workers(is_old).min(width).min(if goes_on { usize::MAX } else { plan.workers(|it| !it.is_stale) });
    let surge = surge.min(replicas);
    while plan.workers(|_| true) > replicas + surge && plan.release_one(|it| !it.is_spare, false) {}

    let wanted = replicas + if goes_on { surge } else { 0 };
    while plan.workers(|_| true) < wanted && plan.promote_one(plan.workers(|_| true) < replicas) {}
    while count(&plan.live, |it| it.is_spare) > spares && plan.release_one(|it| it.is_spare, false) {}
    let renews_spare = goes_on
        && count(members, |it| it.is_spare && matches!(it.state, State::Waiting | State::Launching | State::Leaving))
            == 0;
    if renews_spare {
        plan.release_one(|it| it.is_spare && is_old(it), false);
    }
    let allowance = if failures < MOST_FAILED { usize::MAX } else { 0 };
    Moves {
        new_workers: wanted.saturating_sub(plan.workers(|_| true)).min(allowance),
        new_spares: spares.saturating_sub(count(&plan.live, |it| it.is_spare)).min(allowance),
        ..plan.moves
    }
}

struct Plan {
    live: Vec<Member>,
    /// How many more Nodes may be drained at once.
    room: usize,
    /// So much of the room is only for those that are down themselves. A release cannot be taken back, so none is asked
    /// for that would have to wait.
    unavailable: usize,
    moves: Moves,
}

impl Plan {
    fn workers(&self, test: impl Fn(&Member) -> bool) -> usize {
        count(&self.live, |it| !it.is_spare && test(it))
    }

    /// The least healthy goes, then one that is out of date, then the youngest of the fullest domain.
    fn release_one(&mut self, is_meant: impl Fn(&Member) -> bool, by_domain: bool) -> bool {
        let crowds = crowds(self.live.iter().filter(|it| is_meant(it)));
        let candidates = self.live.iter().enumerate().filter(|(_, it)| it.is_movable && is_meant(it));
        let chosen = candidates.min_by_key(|(age, it)| {
            let crowd = it.domain.as_ref().and_then(|domain| crowds.get(domain));
            (it.state, !it.is_stale, it.domain.as_ref().filter(|_| by_domain), Reverse(crowd), Reverse(*age))
        });
        let fits = |it: &Member| match it.state {
            State::Up if !it.is_spare => self.room > self.unavailable,
            _ => self.room > 0 || !it.is_installed(),
        };
        let Some((position, member)) = chosen.filter(|(_, it)| fits(it)) else { return false };
        self.room -= usize::from(member.is_installed());
        self.unavailable = self.unavailable.saturating_sub((member.state == State::Down && !member.is_spare).into());
        self.moves.release.push(self.live.remove(position).name);
        true
    }

    /// One that is out of date fills a gap, but is no use to an update.
    fn promote_one(&mut self, any_version: bool) -> bool {
        let crowds = crowds(self.live.iter().filter(|it| !it.is_spare));
        let ready = self.live.iter_mut().filter(|it| it.is_spare && it.state == State::Up && it.is_movable);
        let rank = |it: &&mut Member| (it.is_stale, it.domain.as_ref().and_then(|domain| crowds.get(domain)).copied());
        let Some(member) = ready.filter(|it| any_version || !it.is_stale).min_by_key(rank) else { return false };
        member.is_spare = false;
        self.moves.promote.push(member.name.clone());
        true
    }
}

/// How many each domain has.
pub fn crowds<'a>(members: impl Iterator<Item = &'a Member>) -> BTreeMap<String, usize> {
    let mut crowds = BTreeMap::new();
    members.filter_map(|member| member.domain.clone()).for_each(|domain| *crowds.entry(domain).or_default() += 1);
    crowds
}

/// The emptiest domain that has a host to offer. Both counts are brought up to date.
pub fn place(crowds: &mut BTreeMap<String, usize>, free: &mut BTreeMap<String, usize>) -> Option<String> {
    let (domain, left) =
        free.iter_mut().filter(|(_, left)| **left > 0).min_by_key(|(domain, _)| crowds.get(*domain))?;
    *left -= 1;
    *crowds.entry(domain.clone()).or_default() += 1;
    Some(domain.clone())
}

#[cfg(test)]
mod tests;
