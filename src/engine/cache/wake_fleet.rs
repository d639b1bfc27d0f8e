//! Whom a change wakes among rollouts, pools, repair, addresses and feedback.

use k8s_openapi::api::core::v1::Node;
use kube::{Resource, ResourceExt};
use machineops_crds::{
    AddressPool, Host, Machine, MachineAllocation, MachineClass, MachineOperation, MachinePool, OperationKind,
    OperationPhase, keys,
};

use super::wake::wake_waiting_allocations;
use super::{By, Change, Context, Watched};
use crate::disruption;
use crate::engine::Kind;
use crate::engine::api::label;
use crate::feedback::Subject;
use crate::machine::node;

/// All that count the Nodes of this object's class.
fn wake_counters(ctx: &Context, member: &impl Resource) {
    let Some(class) = label(member, keys::CLASS).or(label(member, keys::OPEN_IN_CLASS)) else { return };
    ctx.cache.repairs.wake(class);
    ctx.cache.pools.wake_each(|pool| pool.spec.class_ref.name == class);
    wake_gated(ctx, |operation| label(operation, keys::OPEN_IN_CLASS) == Some(class));
}

fn wake_gated(ctx: &Context, is_meant: impl Fn(&MachineOperation) -> bool) {
    ctx.cache.operations.wake_among(&[By::Gated], is_meant);
}

fn wake_rollouts(ctx: &Context) {
    ctx.cache.operations.wake_among(&[By::OpenRollout], |_| true);
}

fn wake_feedback<K: Kind + Subject>(ctx: &Context, watched: &Watched<K>, change: &Change<K>) {
    match change.new {
        Some(object) if object.has_unsent() => watched.wake(&object.name_any()),
        Some(_) => {}
        None => ctx.feedback_schedule.forget(&change.latest.uid().unwrap_or_default()),
    }
}

pub fn on_pool(ctx: &Context, change: &Change<MachinePool>) {
    ctx.cache.pools.wake(&change.latest.name_any());
}

pub fn on_address_pool(ctx: &Context, _: &Change<AddressPool>) {
    ctx.cache.address_pools.wake_each(|_| true);
}

pub fn on_class(ctx: &Context, change: &Change<MachineClass>) {
    let name = change.latest.name_any();
    ctx.cache.repairs.wake(&name);
    ctx.cache.pools.wake_each(|pool| pool.spec.class_ref.name == name);
    if change.touches(|class| class.metadata.generation) {
        ctx.cache.address_pools.wake_each(|_| true);
        wake_gated(ctx, |operation| label(operation, keys::OPEN_IN_CLASS) == Some(&name));
    }
}

pub fn on_host(ctx: &Context, change: &Change<Host>) {
    wake_feedback(ctx, &ctx.cache.host_feedback, change);
    let address_records = [keys::LEASE, keys::QUARANTINE, keys::FOUND_SETUP];
    if change.touches(|host| (host.metadata.generation, address_records.map(|key| host.annotations().get(key)))) {
        ctx.cache.address_pools.wake_each(|_| true);
    }
    if change.touches(|host| (host.spec.management, host.power_state(), label(host, keys::RACK)))
        && let Some(claim) = &change.latest.spec.claim_ref
        && let Some(allocation) = ctx.cache.allocations.get(&claim.name)
    {
        wake_counters(ctx, &*allocation);
        let machine = allocation.status.as_ref().and_then(|status| status.machine_ref.as_ref());
        machine.inspect(|machine| ctx.cache.machines.wake(&machine.name));
    }
}

pub fn on_allocation(ctx: &Context, change: &Change<MachineAllocation>) {
    wake_feedback(ctx, &ctx.cache.allocation_feedback, change);
    wake_counters(ctx, change.latest);
    if change.old.is_some() && change.touches(|allocation| label(allocation, keys::QUOTA_SEAT)) {
        wake_waiting_allocations(ctx);
    }
    if change.old.is_none() {
        ctx.cache.address_pools.wake_each(|_| true);
    }
}

pub fn on_machine(ctx: &Context, change: &Change<Machine>) {
    if change.touches(|machine| (machine.metadata.generation, machine.annotations())) {
        wake_counters(ctx, change.latest);
    }
    if change.touches(disruption::is_protected) {
        wake_rollouts(ctx);
    }
}

pub fn on_node(ctx: &Context, change: &Change<Node>) {
    if change.touches(|it| (node::is_ready(it), node::taints(it), disruption::is_protected(it)))
        && let Some(machine) = ctx.cache.machines.get(&change.latest.name_any())
    {
        wake_counters(ctx, &*machine);
    }
    if [change.old, change.new].into_iter().flatten().any(disruption::is_protected) {
        wake_rollouts(ctx);
    }
}

pub fn on_operation(ctx: &Context, change: &Change<MachineOperation>) {
    let operation = change.latest;
    wake_feedback(ctx, &ctx.cache.operation_feedback, change);
    if operation.is_rollout() {
        wake_gated(ctx, |child| label(child, keys::PARENT_UID) == operation.metadata.uid.as_deref());
    }
    if !change.touches(|operation| (operation.phase(), operation.spec.suspend, waits_for(operation))) {
        return;
    }
    if label(operation, keys::PARENT_UID).is_some() {
        operation.owner_references().iter().for_each(|parent| ctx.cache.operations.wake(&parent.name));
    }
    if change.touches(MachineOperation::phase) {
        wake_counters(ctx, operation);
        label(operation, keys::POOL).inspect(|pool| ctx.cache.pools.wake(pool));
        if operation.spec.operation_kind == OperationKind::HostErase {
            ctx.cache.address_pools.wake_each(|_| true);
        }
    }
}

fn waits_for(operation: &MachineOperation) -> Option<&str> {
    let is_in_line = operation.phase() == OperationPhase::Pending && !operation.spec.suspend;
    operation.status.as_ref().filter(|_| is_in_line)?.message.as_deref()
}
