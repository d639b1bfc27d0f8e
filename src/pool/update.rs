//! A pool's update in place: one rollout at a time, for the members that are out of date.

use kube::ResourceExt;
use machineops_crds::{
    ConfigurationRef, MachineOperation, MachineOperationSpec, MachinePool, OperationKind, PoolUpdate, keys,
};

use super::gather::Roster;
use crate::class::{Resolved, installed_part};
use crate::configuration;
use crate::engine::api::edited;
use crate::rollout::pace;
use crate::rollout::targets::of_allocations;

/// That of a rollout which succeeded. One that failed stays, since it is what stops the next.
const KEPT_SECONDS: i32 = 7 * 24 * 3600;
const FOR_YEARS: i32 = i32::MAX;

#[derive(Debug, PartialEq)]
pub enum Update {
    Rest,
    Start,
    Steer(Box<MachineOperation>),
    /// The last rollout for this revision did not get through.
    Stopped,
}

pub fn decide(pool: &MachinePool, strategy: PoolUpdate, roster: &Roster, revision: Option<&str>) -> Update {
    let is_due = strategy == PoolUpdate::InPlace && roster.members.iter().any(|it| it.is_due_for_update());
    let latest = roster.rollout.as_ref().map(|(_, rollout)| &**rollout);
    let is_current = |rollout: &MachineOperation| {
        revision.is_none() || rollout.annotations().get(keys::CLASS_REVISION).map(|it| installed_part(it)) == revision
    };
    match latest {
        Some(running) if !running.is_finished() => {
            let wanted = edited(running, |wanted| {
                wanted.spec.cancel |= !is_current(running) || strategy != PoolUpdate::InPlace;
                wanted.spec.suspend = pool.spec.paused;
                wanted.spec.rollout = Some(pool.spec.update_strategy.rollout.clone());
            });
            if wanted == *running { Update::Rest } else { Update::Steer(wanted.into()) }
        }
        Some(last) if is_due && is_current(last) && last.targets().iter().any(pace::was_stopped) => Update::Stopped,
        Some(last) if is_due && is_current(last) && last.failure().is_some() => Update::Stopped,
        _ if is_due && !pool.spec.paused && revision.is_some() => Update::Start,
        _ => Update::Rest,
    }
}

pub fn rollout(pool: &MachinePool, roster: &Roster, resolved: &Resolved) -> MachineOperation {
    let due = roster.members.iter().filter(|it| it.is_due_for_update());
    let ids = due.filter_map(|it| Some(roster.allocations.get(&it.name)?.id()?.to_owned()));
    let version = configuration::reference_to(&resolved.version);
    let spec = MachineOperationSpec {
        machine_selector: Some(of_allocations(ids.collect())),
        rollout: Some(pool.spec.update_strategy.rollout.clone()),
        configuration_ref: Some(ConfigurationRef { name: version.name, version: Some(version.version) }),
        tenant: pool.spec.tenant.clone(),
        drain: pool.spec.drain.clone(),
        ttl_seconds_after_finished: Some(KEPT_SECONDS),
        ttl_seconds_after_failed: Some(FOR_YEARS),
        ..MachineOperationSpec::new(OperationKind::HostReplace)
    };
    let number = roster.rollout.as_ref().map_or(1, |(last, _)| last.saturating_add(1));
    let mut rollout = MachineOperation::new(&format!("{}-update-{number}", pool.name_any()), spec);
    rollout.labels_mut().insert(keys::POOL.to_owned(), pool.name_any());
    rollout.annotations_mut().insert(keys::CLASS_REVISION.to_owned(), resolved.revision.clone());
    rollout
}
