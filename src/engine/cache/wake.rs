//! Whom a change wakes, besides the object itself.

use k8s_openapi::api::core::v1::{Node, Secret};
use kube::core::PartialObjectMeta;
use kube::{Resource, ResourceExt};
use machineops_crds::{
    Host, Machine, MachineAllocation, MachineClass, MachineConfiguration, MachineOperation, OperationPhase, keys,
};

use super::{Change, Context};
use crate::host::identity;
use crate::machine::node;
use crate::operation::depends;

fn label<'a>(object: &'a impl Resource, key: &str) -> Option<&'a str> {
    object.labels().get(key).map(String::as_str)
}

fn wake_waiting_allocations(ctx: &Context) {
    ctx.cache.allocations.wake_each(|allocation| {
        [keys::SNAPSHOT, keys::LEDGER].iter().all(|key| !allocation.annotations().contains_key(*key))
    });
}

/// The allocation and the unfinished operations that share this object's allocation ID.
fn wake_family(ctx: &Context, member: &impl Resource) {
    let Some(id) = label(member, keys::ALLOCATION_ID).filter(|id| !id.is_empty()) else { return };
    ctx.cache.allocations.wake_each(|allocation| allocation.id() == Some(id));
    ctx.cache.operations.wake_each(|other| !other.is_finished() && label(other, keys::ALLOCATION_ID) == Some(id));
}

fn wake_queue(ctx: &Context, host_uid: Option<&str>) {
    ctx.cache
        .operations
        .wake_each(|other| other.phase() == OperationPhase::Pending && label(other, keys::HOST_UID) == host_uid);
}

pub fn on_host(ctx: &Context, change: &Change<Host>) {
    let host = change.latest;
    ctx.cache.hosts.wake(&host.name_any());
    if change.new.is_none() {
        ctx.host_calls.forget(&host.name_any());
        ctx.host_schedule.forget(&host.name_any());
    }
    if change.touches(|host| host.annotations().get(keys::IDENTITY)) {
        for identity in [change.old, change.new].into_iter().flatten().filter_map(identity::pinned) {
            ctx.cache.hosts.wake_each(|other| identity::host_is(other, &identity));
        }
    }
    if change.touches(|host| &host.spec.claim_ref) {
        [change.old, change.new].into_iter().flatten().for_each(|host| wake_family(ctx, host));
    }
    ctx.cache.classes.wake_each(|_| true);
    wake_waiting_allocations(ctx);
    wake_queue(ctx, host.metadata.uid.as_deref());
}

pub fn on_class(ctx: &Context, change: &Change<MachineClass>) {
    ctx.cache.classes.wake(&change.latest.name_any());
    wake_waiting_allocations(ctx);
}

pub fn on_configuration(ctx: &Context, _: &Change<MachineConfiguration>) {
    ctx.cache.classes.wake_each(|_| true);
    wake_waiting_allocations(ctx);
}

pub fn on_allocation(ctx: &Context, change: &Change<MachineAllocation>) {
    // Its own status tells an allocation nothing new.
    if change.touches(|it| (it.metadata.generation, &it.metadata.uid, it.annotations(), it.labels(), it.finalizers())) {
        ctx.cache.allocations.wake(&change.latest.name_any());
        wake_family(ctx, change.latest);
    }
}

pub fn on_machine(ctx: &Context, change: &Change<Machine>) {
    ctx.cache.machines.wake(&change.latest.name_any());
    if change.touches(|machine| machine.metadata.generation) {
        wake_family(ctx, change.latest);
    }
}

pub fn on_operation(ctx: &Context, change: &Change<MachineOperation>) {
    let operation = change.latest;
    ctx.cache.operations.wake(&operation.name_any());
    if change.new.is_none() {
        ctx.operation_calls.forget(&operation.name_any());
    }
    if let Some(machine) = operation.target().and_then(|target| target.machine_ref.as_ref()) {
        ctx.cache.machines.wake(machine);
    }
    if change.touches(MachineOperation::phase) {
        wake_family(ctx, operation);
        wake_queue(ctx, label(operation, keys::HOST_UID));
        ctx.cache.operations.wake_each(|other| depends::is_waiting_for(other, &operation.name_any()));
        if let Some(target) = operation.target() {
            // An operation that failed may have met a fault that the Host does not show yet.
            if operation.failure().is_some() {
                ctx.host_schedule.expire(&target.host_ref);
            }
            ctx.cache.hosts.wake(&target.host_ref);
        }
    }
}

pub fn on_node(ctx: &Context, change: &Change<Node>) {
    if change.touches(node::system_uuid) {
        for identity in [change.old, change.new].into_iter().flatten().map(identity::of_node) {
            ctx.cache.hosts.wake_each(|host| identity::host_is(host, &identity));
        }
    }
    if change.touches(|node| (&node.metadata.uid, &node.spec, node::is_ready(node), node::boot_id(node)))
        && let Some(machine) = ctx.cache.machines.get(&change.latest.name_any())
    {
        ctx.cache.machines.wake(&machine.name_any());
        wake_family(ctx, &*machine);
    }
}

pub fn on_secret(ctx: &Context, change: &Change<PartialObjectMeta<Secret>>) {
    let name = change.latest.name_any();
    for host in ctx.cache.hosts.filter(|host| host.spec.redfish.iter().any(|bmc| bmc.credentials_ref.name == name)) {
        ctx.host_schedule.expire(&host.name_any());
        ctx.cache.hosts.wake(&host.name_any());
    }
}
