//! A pool's status.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{Failure, MachinePool, MachinePoolStatus, PoolUpdate, keys};

use super::decide::{MOST_FAILED, Member, State, count, failures};
use super::gather::Roster;
use super::update::Update;
use crate::engine::conditions::{self, Conditions};

pub fn unusable(pool: &MachinePool, fault: &Failure, now: Timestamp) -> MachinePoolStatus {
    let mut status =
        MachinePoolStatus { observed_generation: pool.metadata.generation, ..pool.status.clone().unwrap_or_default() };
    Conditions::new(&mut status.conditions, pool.metadata.generation, now).set(
        "Ready",
        false,
        &fault.reason,
        &fault.message,
    );
    status
}

pub fn status(
    pool: &MachinePool,
    strategy: PoolUpdate,
    roster: &Roster,
    update: &Update,
    now: Timestamp,
) -> MachinePoolStatus {
    let members = &roster.members;
    let workers = |test: fn(&Member) -> bool| count(members, |it| !it.is_spare && it.is_live() && test(it)) as i32;
    let mut status = MachinePoolStatus {
        observed_generation: pool.metadata.generation,
        replicas: workers(|_| true),
        ready_replicas: workers(|it| it.state == State::Up),
        updated_replicas: workers(|it| it.is_installed() && !it.is_stale),
        ready_spares: count(members, |it| it.is_spare && it.state == State::Up) as i32,
        selector: Some(format!("{}={}", keys::POOL, pool.name_any())),
        rollout: roster.rollout.as_ref().map(|(_, rollout)| rollout.name_any()),
        conditions: pool.conditions().to_vec(),
    };
    // What a member says of itself.
    let word_of = |state, type_| {
        let member = members.iter().find(|it| it.state == state)?;
        let said = conditions::find(roster.allocations.get(&member.name)?.conditions(), type_)?;
        Some(format!("MachineAllocation {}: {}", member.name, conditions::cut(&said.message, 1024)))
    };
    let counts = (status.replicas, status.ready_replicas, status.ready_spares);
    let mut conditions = Conditions::new(&mut status.conditions, pool.metadata.generation, now);
    let failed = word_of(State::Failed, "Allocated").unwrap_or_default();
    match word_of(State::Stranded, "Released") {
        Some(why) => conditions.set("Ready", false, "MemberStranded", &why),
        None if counts == (pool.spec.replicas, pool.spec.replicas, pool.spec.spares) => {
            conditions.set("Ready", true, "Scaled", "")
        }
        None if failures(members) >= MOST_FAILED => {
            let message =
                format!("{MOST_FAILED} members have failed, so no more are made until they are released. {failed}");
            conditions.set("Ready", false, "MembersFailing", &message);
        }
        None => {
            let held = (counts.0 > pool.spec.replicas).then(|| {
                match members.iter().find(|it| it.is_live() && !it.is_movable) {
                    Some(it) => format!("MachineAllocation {} is busy, or must not be disrupted", it.name),
                    None => "it releases Nodes as its class's disruption budget allows".to_owned(),
                }
            });
            conditions.set(
                "Ready",
                false,
                "Scaling",
                &word_of(State::Waiting, "Allocated").or(held).unwrap_or_default(),
            );
        }
    }
    let stale = count(members, |it| it.is_live() && it.is_stale);
    let rollout = roster.rollout.as_ref().map(|(_, rollout)| rollout);
    let said = rollout.map(|it| {
        format!(
            "MachineOperation {}: {}",
            it.name_any(),
            it.status.iter().flat_map(|it| it.message.clone()).collect::<String>()
        )
    });
    let (reason, message) = match strategy {
        _ if stale == 0 => ("UpToDate", String::new()),
        PoolUpdate::OnDelete => {
            ("ClassRevisionChanged", format!("{stale} are out of date, and the strategy is OnDelete"))
        }
        _ if pool.spec.paused => ("Paused", format!("{stale} are out of date")),
        _ if *update == Update::Stopped => {
            ("UpdateStopped", format!("{}. Undo it, or delete it to try again", said.unwrap_or_default()))
        }
        PoolUpdate::OntoSpares if failures(members) > pool.spec.update_strategy.rollout.tolerated_failures() => {
            ("UpdateStopped", format!("{failed}. Undo it, or release that one to try again"))
        }
        _ => ("Updating", format!("{stale} are out of date")),
    };
    conditions.set("Drifted", stale > 0, reason, &message);
    status
}
