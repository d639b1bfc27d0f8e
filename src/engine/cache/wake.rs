//! Whom a change wakes, besides the object itself.

use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use kube::core::PartialObjectMeta;
use kube::{Resource, ResourceExt};
use machineops_crds::{
    FailedAttempt, Failure, Host, Machine, MachineAllocation, MachineClass, MachineConfiguration,
    MachineConfigurationVersion, MachineOperation, MachineOperationCredential, OperationPhase, PowerState, Site, keys,
};

use super::{By, Change, Context, hardware, wake_fleet};
use crate::engine::api::{edited, label};
use crate::engine::conditions;
use crate::host::identity;
use crate::machine::node;
use crate::{config_map, configuration};

pub fn wake_waiting_allocations(ctx: &Context) {
    ctx.cache.allocations.wake_among(&[By::Choosing], |_| true);
}

/// All that may be waiting for an input of a class.
fn wake_users_of_inputs(ctx: &Context) {
    ctx.cache.classes.wake_each(|_| true);
    wake_waiting_allocations(ctx);
    ctx.cache.operations.wake_each(|operation| operation.phase() == OperationPhase::Pending);
}

/// The external Hosts of these providers, unless they answer.
pub fn read_pools_again(ctx: &Context, is_meant: impl Fn(&str) -> bool) {
    let is_cut_off = |host: &Host| {
        host.spec.external.as_ref().is_some_and(|external| is_meant(&external.provider))
            && !conditions::is_true(host.conditions(), crate::host::reach::BMC_REACHABLE)
    };
    for host in ctx.cache.hosts.filter(is_cut_off) {
        ctx.host_schedule.expire(&host.name_any());
        ctx.cache.hosts.wake(&host.name_any());
    }
}

fn wake_users_of_credentials(ctx: &Context) {
    read_pools_again(ctx, |_| true);
    ctx.cache.credentials.wake_each(|_| true);
    ctx.cache.operations.wake_each(|operation| operation.phase() == OperationPhase::InProgress);
}

/// The allocation and the open operations that share this object's allocation ID.
fn wake_family(ctx: &Context, member: &impl Resource) {
    let Some(id) = label(member, keys::ALLOCATION_ID).filter(|id| !id.is_empty()) else { return };
    let family = [By::label(keys::ALLOCATION_ID, id)];
    ctx.cache.allocations.wake_among(&family, |_| true);
    ctx.cache.operations.wake_among(&family, |other| !other.is_finished() || !other.finalizers().is_empty());
}

fn wake_queue(ctx: &Context, host_uid: Option<&str>) {
    let Some(uid) = host_uid else { return };
    ctx.cache.operations.wake_among(&[By::label(keys::HOST_UID, uid)], |it| it.phase() == OperationPhase::Pending);
}

pub fn on_host(ctx: &Context, change: &Change<Host>) {
    wake_fleet::on_host(ctx, change);
    let host = change.latest;
    ctx.cache.hosts.wake(&host.name_any());
    if change.new.is_none() {
        ctx.host_calls.forget(&host.name_any());
        ctx.host_schedule.forget(&host.name_any());
        ctx.inventory_schedule.forget(&host.name_any());
        ctx.host_listeners.forget(&host.name_any());
    }
    if change.touches(|host| host.annotations().get(keys::IDENTITY)) {
        for identity in [change.old, change.new].into_iter().flatten().filter_map(identity::pinned) {
            ctx.cache.hosts.wake_among(&hardware(&identity), |_| true);
        }
    }
    if change.touches(|host| &host.spec.claim_ref) {
        [change.old, change.new].into_iter().flatten().for_each(|host| wake_family(ctx, host));
    }
    // A class goes through all its Hosts, and their power is nothing to it.
    if change.touches(apart_from_power) {
        ctx.cache.classes.wake_each(|class| class.spec.host_selector.is_some());
        wake_waiting_allocations(ctx);
    }
    wake_queue(ctx, host.metadata.uid.as_deref());
}

fn apart_from_power(host: &Host) -> Host {
    edited(host, |host| {
        host.metadata.resource_version = None;
        if let Some(it) = &mut host.status {
            (it.power_state, it.last_power_state, it.power_on_expected_until) = (PowerState::Unknown, None, None);
        }
    })
}

pub fn on_class(ctx: &Context, change: &Change<MachineClass>) {
    wake_fleet::on_class(ctx, change);
    let name = change.latest.name_any();
    ctx.cache.classes.wake(&name);
    if change.new.is_none() {
        ctx.class_calls.forget(&name);
        ctx.class_schedule.forget(&name);
    }
    wake_waiting_allocations(ctx);
    if change.touches(|class| class.status.as_ref().map(|status| &status.resolved_revision)) {
        ctx.cache.allocations.wake_each(|allocation| allocation.spec.class_ref.name == name);
        ctx.cache.machines.wake_each(|machine| label(machine, keys::CLASS) == Some(&name));
    }
}

pub fn on_configuration(ctx: &Context, change: &Change<MachineConfiguration>) {
    ctx.cache.configurations.wake(&change.latest.name_any());
    if change.touches(|it| (it.metadata.generation, it.annotations().get(keys::LATEST_VERSION))) {
        wake_users_of_inputs(ctx);
        ctx.cache.machines.wake_each(|_| true);
    }
}

pub fn on_version(ctx: &Context, change: &Change<MachineConfigurationVersion>) {
    ctx.cache.versions.wake(&change.latest.name_any());
    change.latest.configuration().inspect(|parent| ctx.cache.configurations.wake(parent));
    if change.touches(|version| (version.metadata.generation, version.labels())) {
        wake_users_of_inputs(ctx);
    }
}

pub fn on_review(ctx: &Context, change: &Change<machineops_crds::MachineReview>) {
    ctx.cache.reviews.wake(&change.latest.name_any());
}

pub fn on_site(ctx: &Context, _: &Change<Site>) {
    wake_users_of_inputs(ctx);
}

pub fn on_credential(ctx: &Context, change: &Change<MachineOperationCredential>) {
    if change.touches(|credential| (&credential.metadata.uid, credential.metadata.generation)) {
        wake_users_of_inputs(ctx);
        wake_users_of_credentials(ctx);
    }
}

pub fn on_config_map(ctx: &Context, change: &Change<PartialObjectMeta<ConfigMap>>) {
    ctx.cache.config_maps.wake(&change.latest.name_any());
    // Each install puts a finalizer on and takes it off, which is news to nobody.
    if change.old.is_none() || !change.touches(|map| map.finalizers()) {
        wake_users_of_inputs(ctx);
    }
}

pub fn on_allocation(ctx: &Context, change: &Change<MachineAllocation>) {
    wake_fleet::on_allocation(ctx, change);
    let allocation = change.latest;
    if change.new.is_none() {
        ctx.plan_calls.forget(&allocation.name_any());
    }
    // Its own status tells an allocation nothing new.
    if change.touches(|it| (it.metadata.generation, &it.metadata.uid, it.annotations(), it.labels(), it.finalizers())) {
        ctx.cache.allocations.wake(&allocation.name_any());
        wake_family(ctx, allocation);
    }
    // Unless its finalizer waits for that, or a pass has just judged the status that this one replaces to be right.
    if ["Allocated", "Released"].iter().any(|type_| conditions::is_true(allocation.conditions(), type_)) {
        ctx.cache.allocations.wake(&allocation.name_any());
    }
    if let Some(replaced) = label(allocation, keys::SPARE_FOR) {
        ctx.cache.allocations.wake_among(&[By::label(keys::ALLOCATION_ID, replaced)], |_| true);
    }
}

pub fn on_machine(ctx: &Context, change: &Change<Machine>) {
    wake_fleet::on_machine(ctx, change);
    ctx.cache.machines.wake(&change.latest.name_any());
    if change.touches(|machine| (machine.metadata.generation, machine.annotations().get(keys::INSTALLED))) {
        wake_family(ctx, change.latest);
        for version in [change.old, change.new].into_iter().flatten().filter_map(configuration::installed_on) {
            ctx.cache.versions.wake(&version.version_name);
            ctx.cache.configurations.wake(&version.name);
        }
    }
}

pub fn on_operation(ctx: &Context, change: &Change<MachineOperation>) {
    wake_fleet::on_operation(ctx, change);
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
        ctx.cache
            .operations
            .wake_among(&[By::DependsOn(&operation.name_any())], |it| it.phase() == OperationPhase::Pending);
        if let Some(host) = operation.target().and_then(|target| target.host_ref.as_ref()) {
            // An operation that failed may have met a fault that the Host does not show yet.
            let has_ssh = || ctx.cache.hosts.get(host).is_some_and(|host| host.spec.ssh.is_some());
            if operation.failure().is_some() || (operation.is_finished() && has_ssh()) {
                ctx.host_schedule.expire(host);
            }
            ctx.cache.hosts.wake(host);
        }
    }
    // Only a reading stores the BMC's failed logins, and a restart must not forget this one.
    if change.touches(last_refusal)
        && last_refusal(operation).is_some()
        && let Some(host) = operation.target().and_then(|target| target.host_ref.as_ref())
    {
        ctx.host_schedule.expire(host);
        ctx.cache.hosts.wake(host);
    }
    if change.touches(config_map::is_needed_by) {
        let maps = operation.target().into_iter().flat_map(|target| target.input.config_maps());
        maps.for_each(|map| ctx.cache.config_maps.wake(&map.name));
    }
}

fn last_refusal(operation: &MachineOperation) -> Option<(Option<&FailedAttempt>, Option<&Failure>)> {
    let target = operation.target()?;
    let retried = target.history.last().filter(|attempt| attempt.reason.contains("Auth"));
    let last = target.failure.as_ref().filter(|failure| failure.reason.contains("Auth"));
    (retried.is_some() || last.is_some()).then_some((retried, last))
}

pub fn on_node(ctx: &Context, change: &Change<Node>) {
    wake_fleet::on_node(ctx, change);
    if change.touches(node::system_uuid) {
        for identity in [change.old, change.new].into_iter().flatten().map(identity::of_node) {
            ctx.cache.hosts.wake_among(&hardware(&identity), |_| true);
        }
    }
    if (change.touches(|node| (&node.metadata.uid, &node.spec, node::is_ready(node), node::boot_id(node)))
        || change.touches(node::runs_control_plane))
        && let Some(machine) = ctx.cache.machines.get(&change.latest.name_any())
    {
        ctx.cache.machines.wake(&machine.name_any());
        wake_family(ctx, &*machine);
        ctx.cache.operations.wake_among(&[By::Target(&machine.name_any())], |it| !it.is_finished());
    }
}

pub fn on_secret(ctx: &Context, change: &Change<PartialObjectMeta<Secret>>) {
    let name = change.latest.name_any();
    ctx.known_secrets.forget(&name);
    let names_it = |host: &Host| {
        let servers = host.spec.ssh.iter().flat_map(|ssh| ssh.bastion.iter().chain([&ssh.server]));
        let keys = servers.filter_map(|server| server.private_key_ref.as_ref()).map(|key| &key.name);
        keys.chain(host.spec.redfish.iter().map(|bmc| &bmc.credentials_ref.name)).any(|secret| *secret == name)
    };
    for host in ctx.cache.hosts.filter(names_it) {
        ctx.host_schedule.expire(&host.name_any());
        ctx.cache.hosts.wake(&host.name_any());
    }
    // A class that works has no reason to ask its provider again.
    for class in ctx.cache.classes.filter(|class| !conditions::is_true(class.conditions(), "Ready")) {
        ctx.class_schedule.expire(&class.name_any());
        ctx.cache.classes.wake(&class.name_any());
    }
    wake_users_of_credentials(ctx);
}
