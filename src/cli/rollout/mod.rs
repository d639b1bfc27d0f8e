//! The commands for rollouts.

mod flags;
mod show;
mod steer;
mod undo;

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use kube::api::{ObjectMeta, PostParams};
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Host, Machine, MachineAllocation, MachineOperation, MachineOperationSpec, keys};

pub use self::flags::Arguments;
pub use self::show::{describe, progress};
pub use self::steer::{Steering, steer};
pub use self::undo::{Undoing, undo};
use super::flags::Care;
use super::operate::{self, Limits, wording};
use super::terminal::say;
use super::{output, preview};
use crate::engine::api;
use crate::rollout::targets::{self, Candidate};

/// A rollout is the record that `undo` works from.
const KEEP_SECONDS: i32 = 7 * 24 * 3600;

/// The flags that it shares with an operation on one host.
pub struct Manner {
    pub name: Option<String>,
    pub care: Care,
    pub wait: bool,
    pub limits: Limits,
}

pub async fn start(client: &Client, arguments: Arguments, manner: Manner, asked: MachineOperationSpec) -> Result<()> {
    let mut spec = manner.limits.apply(arguments.apply(asked));
    spec.ttl_seconds_after_finished = spec.ttl_seconds_after_finished.map(|ttl| ttl.max(KEEP_SECONDS));
    let generate_name = Some(format!("{}-", wording(spec.operation_kind).command.replace(' ', "-")));
    let metadata = ObjectMeta { name: manner.name, generate_name, ..ObjectMeta::default() };
    let mut rollout = MachineOperation { metadata, spec, status: None };
    let (count, first) = rehearse(client, &mut rollout).await?;
    if manner.care.dry_run.is_set() {
        say("");
        say("The first of them, as it stands now:");
        return preview::run(
            client,
            vec![preview::of_operation(&MachineOperationSpec { machine_ref: first, ..rollout.spec })],
        )
        .await;
    }
    operate::ask(
        manner.care.force,
        &count.to_string(),
        rollout.spec.operation_kind,
        &format!("each of these {count} Machines"),
    )?;
    launch(client, &rollout, manner.wait).await
}

async fn launch(client: &Client, rollout: &MachineOperation, wait: bool) -> Result<()> {
    let rollout = Api::all(client.clone()).create(&PostParams::default(), rollout).await?;
    say(format!("machineoperation/{} created", rollout.name_any()));
    let ending = if wait { operate::follow_to_the_end(client, &rollout).await } else { Ok(()) };
    output::latest(client, &rollout).await.and(ending)
}

/// Shows the waves, and binds the rollout to the Machines in them. Returns how many those are, and the first.
async fn rehearse(client: &Client, rollout: &mut MachineOperation) -> Result<(usize, Option<String>)> {
    let apis = (Api::<Machine>::all(client.clone()), Api::<Host>::all(client.clone()), Api::all(client.clone()));
    let (machines, hosts, allocations) =
        tokio::try_join!(api::all(&apis.0), api::all(&apis.1), api::all::<MachineAllocation>(&apis.2))?;
    let hosts: HashMap<_, _> = hosts.iter().map(|it| (it.name_any(), it)).collect();
    let allocations: HashMap<_, _> = allocations.iter().map(|it| (it.name_any(), it)).collect();
    let selector = Selector::try_from(rollout.spec.machine_selector.clone().unwrap_or_default())?;
    let candidates = machines.iter().filter(|it| selector.matches(it.labels())).map(|machine| Candidate {
        machine,
        host: machine.spec.host.name.as_ref().and_then(|name| hosts.get(name).copied()),
        allocation: machine.spec.allocation_ref.as_ref().and_then(|it| allocations.get(&it.name).copied()),
    });
    let tenants: BTreeSet<_> =
        candidates.clone().map(|it| it.allocation.and_then(|it| it.spec.tenant.clone())).collect();
    if rollout.spec.tenant.is_none() && tenants.len() == 1 {
        rollout.spec.tenant = tenants.into_iter().flatten().next();
    }
    let (targets, skipped) = targets::select(&rollout.spec, candidates)?;
    show::waves(&rollout.spec.rollout.clone().unwrap_or_default(), &targets, &skipped)?;
    rollout.annotations_mut().insert(keys::SHOWN_TARGETS.to_owned(), targets::fingerprint(&targets));
    Ok((targets.len(), targets.first().and_then(|it| it.machine_ref.clone())))
}
