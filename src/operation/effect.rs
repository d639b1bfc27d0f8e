//! Changes to the cluster that a step asks for.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, ResourceExt};
use machineops_crds::{
    DiskRecord, DiskState, ErasePolicy, Host, HostStatus, Machine, MachineOperation, OperationKind, Record, Step,
    TargetStatus, keys,
};

use super::{Outcome, drain, plan};
use crate::bootstrap::token;
use crate::engine::{Context, api, conditions};
use crate::machine::node;
use crate::tenant;

/// For this long after the operation, someone else's power-on passes for ours, as it does during the operation.
const LONGEST_WAIT_FOR_LATE_POWER: Duration = Duration::from_secs(2 * 60);

#[derive(Debug, PartialEq)]
pub enum Effect {
    UpdateNode {
        current: Box<Node>,
        wanted: Box<Node>,
    },
    UpdateMachine {
        current: Box<Machine>,
        wanted: Box<Machine>,
    },
    DeleteNode(Box<Node>),
    Evict(Vec<Pod>),
    /// Only for a host that is known to be off.
    ForceDelete(Vec<Pod>),
    MintToken,
    RevokeToken,
}

/// There is an outcome only where the next look at the cluster would not show it.
pub async fn apply(ctx: &Context, operation: &MachineOperation, effect: Effect) -> Result<Option<Outcome>> {
    let (nodes, uid) = (Api::<Node>::all(ctx.target.clone()), operation.uid().unwrap_or_default());
    match effect {
        Effect::UpdateNode { current, wanted } => {
            let stored = api::update(&nodes, &current, &wanted).await?;
            // Otherwise the step would ask for the same change for ever, without a pause.
            anyhow::ensure!(
                stored.resource_version() != current.resource_version(),
                "a webhook undid the change to the Node"
            );
        }
        Effect::UpdateMachine { current, wanted } => drop(api::update(&ctx.api(), &*current, &wanted).await?),
        Effect::DeleteNode(node) => api::delete(&nodes, &node).await?,
        Effect::Evict(pods) => {
            return Ok(Some(Outcome::Evicted { blocked: drain::evict(&ctx.target, pods).await? }));
        }
        Effect::ForceDelete(pods) => {
            return Ok(Some(Outcome::Evicted { blocked: drain::force_delete(&ctx.target, pods).await? }));
        }
        Effect::MintToken => {
            return Ok(Some(Outcome::TokenMinted { expires_at: token::mint(ctx, &uid).await? }));
        }
        Effect::RevokeToken => {
            return token::revoke(ctx, &uid).await.map(|()| Some(Outcome::TokenRevoked));
        }
    }
    Ok(None)
}

/// Before the operation ends, so that the Host controller never takes our power-on for someone else's, and never
/// offers a disk that was not erased as its policy says.
pub async fn note_on_host(
    ctx: &Context,
    operation: &MachineOperation,
    target: &TargetStatus,
    now: Timestamp,
) -> Result<()> {
    let (power, disk) = (plan::power_left(target), disk_left(target));
    let may_yet_come_on = plan::may_yet_come_on(target);
    let has_switched = power.is_some() || may_yet_come_on;
    let Some(name) = target.host_ref.as_ref().filter(|_| has_switched || disk.is_some()) else { return Ok(()) };
    let host = ctx.api::<Host>().get_opt(name).await?;
    let Some(mut host) = host.filter(|host| host.metadata.uid.as_ref() == Some(&target.input.host_uid)) else {
        return Ok(());
    };
    if let Some(state) = disk.filter(|_| host.claim_id() == target.input.allocation_id.as_deref()) {
        let record = DiskRecord {
            state,
            policy: target.input.erase_policy(),
            operation: operation.name_any(),
            at: conditions::seconds(now),
        };
        let mut wanted = api::edited(&host, |host| record.write(host));
        tenant::note_erase(&mut wanted, target.input.erase.filter(|_| state == DiskState::Erased));
        host = api::update(&ctx.api(), &host, &wanted).await?;
    }
    if !has_switched {
        return Ok(());
    }
    // One interval for the power to come on, and one for a poll to see that. A later sight withdraws the Host.
    let wait = ctx.options.timing.host_poll_interval.saturating_mul(2).min(LONGEST_WAIT_FOR_LATE_POWER);
    let power_on_expected_until = may_yet_come_on.then(|| conditions::seconds(now + wait));
    let mut status = HostStatus { power_on_expected_until, ..host.status.clone().unwrap_or_default() };
    if let Some(power) = power {
        (status.power_state, status.last_power_state) = (power, Some(power));
    }
    api::update_status(&ctx.api(), &host, status).await.map(drop)
}

/// So that repair does not switch on what a person has switched off.
pub async fn note_power_off(ctx: &Context, operation: &MachineOperation, target: &TargetStatus) -> Result<()> {
    let is_meant = operation.spec.operation_kind == OperationKind::HostPowerOff && target.has_started(Step::PowerOff);
    let Some(name) = target.machine_ref.as_ref().filter(|_| is_meant) else { return Ok(()) };
    let Some((machine, found)) = ctx.api::<Machine>().get_opt(name).await?.zip(ctx.cache.nodes.get(name)) else {
        return Ok(());
    };
    let boot = node::boot_id(&found).unwrap_or_default().to_owned();
    let wanted =
        api::edited(&machine, |machine| drop(machine.annotations_mut().insert(keys::POWERED_OFF.into(), boot)));
    api::update(&ctx.api(), &machine, &wanted).await.map(drop)
}

/// Where no report of an installer has said so.
fn disk_left(target: &TargetStatus) -> Option<DiskState> {
    if target.has_started(Step::EraseDisk) && target.install.as_ref().is_none_or(|install| !install.done) {
        return Some(DiskState::Erasing);
    }
    if target.has_completed(Step::ProviderErase) {
        return Some(DiskState::Erased);
    }
    let keeps = target.input.erase_policy() == Some(ErasePolicy::None);
    (keeps && (target.failure.is_none() || target.is_work_done())).then_some(DiskState::Kept)
}
