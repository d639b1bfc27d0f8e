//! A pool's members and rollouts. The caches say whether there is anything to do, and a live read says what.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{
    Ending, Installed, Ledger, Lifecycle, Machine, MachineAllocation, MachineClass, MachineOperation, MachinePool,
    Record, ReleaseRequest, Snapshot, keys,
};

use super::decide::{Member, State};
use crate::allocation::{holds, spare_name};
use crate::class::installed_part;
use crate::disruption::{self, Standing};
use crate::engine::api::{is_deleting, label};
use crate::engine::{Context, Kind, api, cache::Watched, conditions};

const RETRY_AFTER: Duration = Duration::from_secs(300);
const ZONE: &str = "topology.kubernetes.io/zone";

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Cache,
    Live,
}

pub struct Roster {
    /// Oldest first.
    pub members: Vec<Member>,
    pub allocations: BTreeMap<String, Arc<MachineAllocation>>,
    /// By allocation.
    pub standings: BTreeMap<String, Standing>,
    /// The latest, with its number.
    pub rollout: Option<(u32, Arc<MachineOperation>)>,
    pub earlier_rollouts: Vec<Arc<MachineOperation>>,
}

pub fn topology_key<'a>(pool: &'a MachinePool, class: &MachineClass) -> &'a str {
    pool.spec.topology_key.as_deref().unwrap_or(if class.spec.host_selector.is_some() { keys::RACK } else { ZONE })
}

pub fn revision(class: &MachineClass) -> Option<&str> {
    class.status.as_ref()?.resolved_revision.as_deref().map(installed_part)
}

async fn labelled<K: Kind>(ctx: &Context, watched: &Watched<K>, pool: &str, source: Source) -> Result<Vec<Arc<K>>> {
    Ok(match source {
        Source::Cache => watched.labelled(keys::POOL, pool),
        Source::Live => api::labelled(&ctx.api(), keys::POOL, pool).await?.into_iter().map(Arc::new).collect(),
    })
}

pub async fn roster(ctx: &Context, pool: &MachinePool, class: &MachineClass, source: Source) -> Result<Roster> {
    let name = pool.name_any();
    // The rollouts go first: one that is seen to have ended has left its mark on the Machines that are read after it.
    let rollouts = labelled(ctx, &ctx.cache.operations, &name, source).await?.into_iter().filter(|it| it.is_rollout());
    let mut rollouts: BTreeMap<u32, _> =
        rollouts.filter_map(|it| Some((it.name_any().rsplit_once('-')?.1.parse().ok()?, it))).collect();
    let mut allocations = labelled(ctx, &ctx.cache.allocations, &name, source).await?;
    allocations.retain(|it| it.spec.class_ref.name == pool.spec.class_ref.name && it.spec.tenant == pool.spec.tenant);
    allocations.sort_by_key(|it| (it.creation_timestamp(), it.name_any()));
    let machines = labelled::<Machine>(ctx, &ctx.cache.machines, &name, source).await?;
    let holder = |machine: Arc<Machine>| Some((machine.spec.allocation_ref.clone()?.name, Standing::of(ctx, machine)));
    let standings: BTreeMap<_, _> = machines.into_iter().filter_map(holder).collect();
    let busy = disruption::busy(ctx, &class.name_any());
    let describe = |allocation: &Arc<MachineAllocation>| {
        let standing = standings.get(&allocation.name_any());
        let install =
            allocation.status.as_ref().and_then(|it| ctx.cache.operations.get(&it.operations.allocate.as_ref()?.name));
        let ended_at = install.and_then(|it| Some(it.status.as_ref()?.completed_at.as_ref()?.0));
        let member = member(allocation, standing, ended_at, class, topology_key(pool, class));
        // A Machine that lacks the pool's label is not known here, so nothing says that it may be touched.
        let is_movable = standing.map_or(!member.is_installed(), |it| {
            let is_busy = member.is_installed() && busy.contains(&it.machine.name_any());
            !it.is_off_limits() && !is_busy
        });
        Member { is_movable, ..member }
    };
    let is_owed_a_spare = |it: &&Arc<MachineAllocation>| {
        let is_asked_for = matches!(ReleaseRequest::read(&***it), Ok(Some(ReleaseRequest { spare: true, .. })));
        let is_to_come = matches!(Ledger::read(&***it), Ok(Some(Ledger { spare: None, closed: false, .. })));
        is_asked_for && is_to_come && !allocations.iter().any(|other| other.name_any() == spare_name(it))
    };
    // `replace --to-spare` brings its own replacement, and the pool must not make another.
    let promised =
        allocations.iter().filter(is_owed_a_spare).map(|it| Member { name: spare_name(it), ..Member::default() });
    let members = allocations.iter().map(describe).chain(promised).collect();
    Ok(Roster {
        members,
        allocations: allocations.into_iter().map(|it| (it.name_any(), it)).collect(),
        standings,
        rollout: rollouts.pop_last(),
        earlier_rollouts: rollouts.into_values().collect(),
    })
}

/// `ended_at` is when its install ended.
fn member(
    allocation: &MachineAllocation,
    standing: Option<&Standing>,
    ended_at: Option<Timestamp>,
    class: &MachineClass,
    key: &str,
) -> Member {
    let ledger = Ledger::read(allocation).ok().flatten().unwrap_or_default();
    let snapshot = Snapshot::read(allocation).ok().flatten();
    let ending = ledger.allocate.as_ref().and_then(|entry| entry.ending.as_ref());
    let condition = |type_| conditions::find(allocation.conditions(), type_);
    let is_stuck =
        condition("Released").is_some_and(|it| holds::needs_a_person(&it.reason) || it.reason == "AwaitingSpare");
    let state = match ending {
        _ if ledger.closed => State::Closed,
        _ if allocation.spec.lifecycle == Lifecycle::Released && !is_stuck => State::Leaving,
        _ if is_stuck || is_deleting(allocation) || standing.is_some_and(Standing::is_retired) => State::Stranded,
        Some(Ending::Complete) if standing.is_some_and(Standing::is_up) => State::Up,
        Some(Ending::Complete) => State::Down,
        Some(_) => State::Failed,
        None if ledger.refusal.is_some() => State::Failed,
        None if snapshot.is_some() => State::Launching,
        None => State::Waiting,
    };
    let machine = standing.map(|it| &*it.machine);
    let installed = machine.and_then(|it| Installed::read(it).ok()??.class_revision);
    let own = installed.as_ref().or(snapshot.as_ref().map(|it| &it.class_revision));
    let is_pinned = machine.is_some_and(|it| it.spec.configuration_ref.is_some());
    // That condition has been false since the allocation was made.
    let failed_at = ended_at.or(condition("Allocated").map(|it| it.last_transition_time.0));
    let on_host = standing.and_then(|it| label(it.host.as_deref()?, key));
    let wished = allocation.annotations().get(keys::PREFER).and_then(|it| it.strip_prefix(key)?.strip_prefix('='));
    Member {
        name: allocation.name_any(),
        is_spare: allocation.labels().contains_key(keys::SPARE),
        is_stale: !is_pinned && own.zip(revision(class)).is_some_and(|(own, current)| installed_part(own) != current),
        is_movable: false,
        may_retry: !matches!(ending, Some(Ending::Failed(_)))
            && failed_at.is_some_and(|at| at + RETRY_AFTER < Timestamp::now()),
        domain: on_host
            .or(snapshot.as_ref().and_then(|it| Some(&**it.offering.labels.get(key)?)))
            .or(wished)
            .map(str::to_owned),
        state,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn member_with(type_: &str, reason: &str, ended_at: Option<Timestamp>) -> Member {
        let condition = json!({"type": type_, "status": "False", "reason": reason, "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let mut allocation = MachineAllocation::new("web-1", Default::default());
        allocation.status.get_or_insert_default().conditions.push(serde_json::from_value(condition).unwrap());
        if type_ == "Released" {
            allocation.spec.lifecycle = Lifecycle::Released;
        }
        let class = json!({"provider": "Redfish", "configurationRef": {"name": "worker"}});
        member(&allocation, None, ended_at, &MachineClass::new("workers", serde_json::from_value(class).unwrap()), ZONE)
    }

    #[test]
    fn the_wait_before_a_retry_runs_from_the_end_of_the_install() {
        let may_retry = |ago| member_with("Allocated", "Failed", Some(Timestamp::now() - ago)).may_retry;
        assert_eq!([RETRY_AFTER / 2, RETRY_AFTER * 2].map(may_retry), [false, true]);
    }

    #[test]
    fn a_release_that_needs_a_person_strands_its_member() {
        assert_eq!(member_with("Released", "Releasing", None).state, State::Leaving);
        for reason in ["ReleaseFailed", "ProviderConflict", "SnapshotMissing"] {
            assert_eq!(member_with("Released", reason, None).state, State::Stranded, "{reason}");
        }
    }
}
