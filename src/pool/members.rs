//! The writes that make a pool's allocations, and turn a spare into a worker.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use machineops_crds::{
    MachineAllocation, MachineAllocationSpec, MachineClass, MachineOperation, MachinePool, OperationPhase,
    PoolTemplate, Taint, TaintEffect, UidRef, keys,
};

use super::decide::{self, Moves, State};
use super::gather::{Roster, topology_key};
use crate::class::Resolved;
use crate::engine::{Context, api, conditions};
use crate::feedback::Subject;
use crate::machine::node;
use crate::{host, tenant};

pub async fn add(
    ctx: &Context,
    pool: &MachinePool,
    class: &MachineClass,
    resolved: Option<&Resolved>,
    roster: &Roster,
    moves: &Moves,
    mut crowds: BTreeMap<String, usize>,
) -> Result<()> {
    let (key, mut free) = (topology_key(pool, class), BTreeMap::new());
    let hosts = resolved.iter().flat_map(|it| it.hosts.iter().flatten());
    let hosts = hosts.filter(|it| host::is_free(it) && tenant::objection(it, pool.spec.tenant.as_deref()).is_none());
    hosts.filter_map(|it| it.labels().get(key)).for_each(|domain| *free.entry(domain.clone()).or_default() += 1);
    let offerings = class.status.iter().flat_map(|it| &it.offerings).filter(|_| class.spec.host_selector.is_none());
    free.extend(offerings.filter_map(|it| Some((it.labels.get(key)?.clone(), usize::MAX))));
    // The lowest free numbers, so that a request which lands late collides with its repetition.
    let names = (1..).map(|number| format!("{}-{number}", pool.name_any()));
    let names =
        names.filter(|name| !roster.allocations.contains_key(name) && ctx.cache.allocations.get(name).is_none());
    for (made, name) in names.take(moves.new_workers + moves.new_spares).enumerate() {
        let mut allocation = allocation(pool, &name, made >= moves.new_workers);
        let wish =
            decide::place(&mut crowds, &mut free).map(|domain| (keys::PREFER.to_owned(), format!("{key}={domain}")));
        allocation.annotations_mut().extend(wish);
        ctx.api().create(&PostParams::default(), &allocation).await?;
    }
    Ok(())
}

/// It has no owner reference: deleting or restoring a pool must not take its Nodes away.
fn allocation(pool: &MachinePool, name: &str, is_spare: bool) -> MachineAllocation {
    let PoolTemplate { resources, requirements, node_template } = pool.spec.template.clone();
    let (class_ref, tenant) = (UidRef { name: pool.spec.class_ref.name.clone(), uid: None }, pool.spec.tenant.clone());
    let spec =
        MachineAllocationSpec { class_ref, tenant, resources, requirements, node_template, ..Default::default() };
    let mut allocation = MachineAllocation::new(name, spec);
    allocation.labels_mut().insert(keys::POOL.to_owned(), pool.name_any());
    if is_spare {
        allocation.labels_mut().insert(keys::SPARE.to_owned(), "true".to_owned());
        let taint = Taint { key: keys::SPARE.to_owned(), value: None, effect: TaintEffect::NoSchedule };
        allocation.spec.node_template.get_or_insert_default().startup_taints.push(taint);
    }
    allocation
}

/// [`tidy`] does the rest.
pub async fn promote(ctx: &Context, allocation: &MachineAllocation) -> Result<()> {
    let wanted = api::edited(allocation, |it| drop(it.labels_mut().remove(keys::SPARE)));
    api::update(&ctx.api(), allocation, &wanted).await.map(drop)
}

/// It failed, and is no longer the record of why one of the Machines in `down` is broken.
fn is_made_good(rollout: &MachineOperation, down: &[String]) -> bool {
    let failed = rollout.targets().iter().filter(|it| it.phase == OperationPhase::Failed);
    rollout.failure().is_some() && !failed.filter_map(|it| it.machine_ref.as_ref()).any(|name| down.contains(name))
}

/// Lifts the taint from workers that were spares, and deletes the allocations and rollouts that are over.
pub async fn tidy(ctx: &Context, roster: &Roster) -> Result<()> {
    // One that failed is kept for ever, and would pass for the latest once a later one had expired.
    if roster.rollout.as_ref().is_some_and(|(_, latest)| latest.phase() == OperationPhase::Complete) {
        let is_told = |it: &MachineOperation| ctx.options.events_url.is_none() || !it.has_unsent();
        let down = roster.members.iter().filter(|it| it.state == State::Down);
        let down: Vec<_> = down.filter_map(|it| Some(roster.standings.get(&it.name)?.machine.name_any())).collect();
        for rollout in roster.earlier_rollouts.iter().filter(|it| is_made_good(it, &down) && is_told(it)) {
            api::delete(&ctx.api(), &**rollout).await?;
        }
    }
    for member in &roster.members {
        if let Some(standing) = roster.standings.get(&member.name).filter(|_| !member.is_spare && member.is_installed())
        {
            if standing.is_spare() {
                let wanted = api::edited(&*standing.machine, |it| {
                    it.spec.kubernetes.startup_taints.retain(|it| it.key != keys::SPARE)
                });
                api::update(&ctx.api(), &*standing.machine, &wanted).await?;
            }
            if let Some(found) =
                standing.node.as_deref().filter(|it| node::taints(it).iter().any(|it| it.key == keys::SPARE))
            {
                let wanted = api::edited(found, |it| {
                    it.spec
                        .iter_mut()
                        .flat_map(|spec| &mut spec.taints)
                        .for_each(|all| all.retain(|it| it.key != keys::SPARE));
                });
                api::update(&Api::<Node>::all(ctx.target.clone()), found, &wanted).await?;
            }
        }
        let is_told = |it: &&MachineAllocation| {
            conditions::is_true(it.conditions(), "Released") && (ctx.options.events_url.is_none() || !it.has_unsent())
        };
        let allocation = roster.allocations.get(&member.name).map(|it| &**it).filter(|_| member.state == State::Closed);
        if let Some(allocation) = allocation.filter(is_told) {
            api::delete(&ctx.api(), allocation).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_failed_rollout_is_kept_while_a_machine_that_it_broke_is_down() {
        let at = "2026-01-01T00:00:00Z";
        let failed = json!({"type": "Completed", "status": "False", "reason": "TooManyFailed", "message": "", "lastTransitionTime": at});
        let targets = json!([{"machineRef": "broken", "phase": "Failed"}, {"machineRef": "done", "phase": "Complete"}]);
        let rollout = json!({
            "metadata": {},
            "spec": {"operationKind": "HostReplace", "machineSelector": {}},
            "status": {"phase": "Failed", "conditions": [failed], "targets": targets},
        });
        let rollout = serde_json::from_value(rollout).unwrap();
        assert_eq!(["broken", "done"].map(|down| is_made_good(&rollout, &[down.into()])), [false, true]);
    }
}
