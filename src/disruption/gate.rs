//! The last question before an automatic operation starts.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{Failure, MachineOperation, Management, OperationPhase, keys};

use super::budget::{self, Census};
use super::{Standing, disturbed_by, is_automatic};
use crate::engine::Context;
use crate::engine::api::label;
use crate::machine::node;
use crate::operation::Subject;
use crate::rollout;

/// What to hold from [`obstacle`] until the start is stored.
pub fn lock_name(operation: &MachineOperation) -> String {
    format!("budget of {}", label(operation, keys::OPEN_IN_CLASS).unwrap_or_default())
}

/// What it must wait for. A [`Failure`] ends it.
pub async fn obstacle(
    ctx: &Context,
    operation: &MachineOperation,
    subject: &Subject,
    disturbs: bool,
) -> Result<Option<String>> {
    let mut asked = 0;
    if let Some(uid) = label(operation, keys::PARENT_UID) {
        // Read live: nothing may start once a pause or a cancel has been confirmed.
        let parent = match operation.owner_references().first() {
            Some(owner) => ctx.api::<MachineOperation>().get_opt(&owner.name).await?,
            None => None,
        };
        let Some(parent) = parent.filter(|it| it.metadata.uid.as_deref() == Some(uid) && !it.is_finished()) else {
            bail!(Failure::new(rollout::STOPPED, "its rollout is over"));
        };
        if let Some(why) = rollout::halt(&parent, Timestamp::now()) {
            return Ok(Some(format!("its rollout {why}")));
        }
        asked = parent.spec.rollout.clone().unwrap_or_default().width(parent.targets().len());
    }
    if let Some(host) = subject.host.as_ref().filter(|host| host.spec.management != Management::Managed) {
        let why = format!("Host {} has spec.management {:?}", host.name_any(), host.spec.management);
        // A rollout passes over it. A release has fenced its Machine, and can only wait.
        return match label(operation, keys::PARENT_UID) {
            Some(_) => Err(Failure::new("HostManual", why).into()),
            None => Ok(Some(why)),
        };
    }
    let Some(machine) = &subject.machine else { return Ok(None) };
    let (own, name) = (Standing::with_live_node(ctx, Arc::new(machine.clone())).await?, machine.name_any());
    if own.is_protected() {
        return Ok(Some(format!("{name} has the annotation {}", keys::DO_NOT_DISRUPT)));
    }
    if label(operation, keys::REPAIR_OF).is_some() && own.node.as_deref().is_some_and(node::is_ready) {
        return Ok(Some(format!("Node {name} is Ready again")));
    }
    let Some(class) = label(operation, keys::OPEN_IN_CLASS).filter(|_| disturbs) else { return Ok(None) };
    let census = census(ctx, class).await?;
    let limit = budget::limit(ctx.api().get_opt(class).await?.as_ref(), census.serving.len(), asked);
    let wait = |why| format!("waiting for the disruption budget of MachineClass {class}: {why}");
    Ok(census.obstacle(&name, limit).map(wait))
}

async fn census(ctx: &Context, class: &str) -> Result<Census> {
    let live = ctx.cache.operations.recent.labelled::<MachineOperation>(&ctx.api(), keys::OPEN_IN_CLASS, class).await?;
    // One that has just ended counts until the caches have caught up with what it left.
    let cached = ctx.cache.operations.labelled(keys::OPEN_IN_CLASS, class);
    let disturbed: BTreeSet<_> = live.iter().chain(cached.iter().map(Arc::as_ref)).filter_map(disturbed_by).collect();
    let runs = |it: &&MachineOperation| it.phase() == OperationPhase::InProgress && disturbed_by(it).is_some();
    let mut census =
        Census { automatic: live.iter().filter(runs).filter(|it| is_automatic(it)).count(), ..Census::default() };
    for member in Standing::in_class(ctx, class).iter().filter(|it| it.has_served() && !it.is_spare()) {
        let name = member.machine.name_any();
        let is_disturbed = disturbed.contains(name.as_str());
        // A dead Node that has been given up must not hold the budget for ever.
        if member.is_retired() && !member.is_up() && !is_disturbed {
            continue;
        }
        if is_disturbed || !member.is_up() {
            census.unavailable.insert(name.clone());
        }
        census.serving.insert(name);
    }
    Ok(census)
}
