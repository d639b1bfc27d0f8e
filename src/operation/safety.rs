//! The checks before every change to a host: that it is still the same Host, held by the same allocation, and the same
//! physical machine.

use anyhow::{Context as _, Result};
use kube::ResourceExt;
use machineops_crds::{
    Failure, Host, MachineOperation, Management, OperationKind, PowerState, Step, TargetStatus, keys,
};
use machineops_provider_sdk::{self as sdk, Observation};

use crate::engine::Context;
use crate::host::identity::{self, Twins};

/// The Host as it is now, if the operation may still act on it. The outer error is the API server's.
pub async fn live_host(
    ctx: &Context,
    operation: &MachineOperation,
    target: &TargetStatus,
) -> Result<Result<Host, Failure>> {
    let name = target.host_ref.as_deref().context("the operation has no Host")?;
    let Some(host) = ctx.api::<Host>().get_opt(name).await? else {
        return Ok(Err(Failure::new("HostNotFound", format!("Host {name} was deleted"))));
    };
    Ok(check(ctx, &host, operation, target).map(|()| host))
}

pub fn check(ctx: &Context, host: &Host, operation: &MachineOperation, target: &TargetStatus) -> Result<(), Failure> {
    check_host(host, operation, target, &Twins::find(&ctx.cache, host, &identity::load(&target.input.identity)))
}

pub fn claim_changed(subject: &str) -> Failure {
    Failure::new("ClaimChanged", format!("{subject} is no longer held by whoever held it when this was asked for"))
}

pub fn control_plane_refusal(node: &str) -> Failure {
    let why = format!("Node {node} runs the control plane, and nothing here looks after etcd's quorum");
    Failure::new("ControlPlaneNode", format!("{why}. To go ahead all the same, add --allow-control-plane"))
}

/// A person's word stands in for the BMC.
pub fn needs_no_contact(operation: &MachineOperation) -> bool {
    operation.spec.quarantine.as_ref().is_some_and(|quarantine| quarantine.assumed_off_by.is_some())
}

pub fn check_management(host: &Host) -> Result<(), Failure> {
    match host.spec.management {
        Management::Unmanaged => {
            Err(Failure::new("HostUnmanaged", format!("Host {} has spec.management Unmanaged", host.name_any())))
        }
        Management::Managed | Management::Manual => Ok(()),
    }
}

fn check_host(host: &Host, operation: &MachineOperation, target: &TargetStatus, twins: &Twins) -> Result<(), Failure> {
    let (name, input, kind) = (host.name_any(), &target.input, operation.spec.operation_kind);
    if host.metadata.uid.as_ref() != Some(&input.host_uid) || host.claim_id() != input.allocation_id.as_deref() {
        return Err(claim_changed(&format!("Host {name}")));
    }
    if needs_no_contact(operation) {
        return Ok(());
    }
    check_management(host)?;
    // What is left after the write, or after a failure, only makes the host safer.
    if target.failure.is_some() || target.install.as_ref().is_some_and(|install| install.done) {
        return Ok(());
    }
    if let Some(twin) = twins.hosts.first() {
        return Err(Failure::new(
            "HostConflict",
            format!("Hosts {name} and {twin} are the same machine: delete one of the two"),
        ));
    }
    if !kind.changes_node() && kind != OperationKind::HostErase {
        return Ok(());
    }
    if let Some(node) = twins.nodes.iter().find(|node| input.node.as_ref().is_none_or(|own| own.name != **node)) {
        if let Some(own) = input.node.as_ref().filter(|_| target.plans(Step::BindNode)) {
            let message = format!("Host {name} is not Node {}, but Node {node}: name another Host", own.name);
            return Err(Failure::new("NodeMismatch", message));
        }
        return Err(Failure::new(
            "HostInUse",
            format!("Host {name} is running as Node {node}. If that Node is dead, delete it"),
        ));
    }
    if !target.overwrites_disk() {
        return Ok(());
    }
    if identity::load(&input.identity).is_unknown() {
        let message =
            format!("Host {name} has no known UUID or serial, so the installer could not tell it from another machine");
        return Err(Failure::new("IdentityUnknown", message));
    }
    let withdrawn = host.annotations().get(keys::WITHDRAWN).filter(|_| takes_free_host(kind));
    match withdrawn.map(String::as_str).or((!host.spec.allow_erase).then_some("spec.allowErase is not set")) {
        Some(why) => Err(Failure::new(
            "EraseNotAllowed",
            format!(
                "Host {name} may not be overwritten, because {why}. To allow it, run `kubectl machine host offer {name}`"
            ),
        )),
        None => Ok(()),
    }
}

/// Then nothing shows that what runs there is ours.
fn takes_free_host(kind: OperationKind) -> bool {
    matches!(kind, OperationKind::HostAllocate | OperationKind::HostErase)
}

/// Checks what the endpoint has just said of the machine.
pub fn check_machine(
    host: &Host,
    kind: OperationKind,
    target: &TargetStatus,
    seen: &Observation,
) -> Result<(), Failure> {
    let (name, expected) = (host.name_any(), identity::load(&target.input.identity));
    if !identity::is_unchanged(&expected, &seen.identity) {
        let message = format!(
            "another machine answers for Host {name}: {}, not {expected}. Correct its address, or, if the hardware was \
             changed on purpose, run `kubectl machine host trust {name}`",
            seen.identity
        );
        return Err(Failure::new("IdentityChanged", message));
    }
    // The Host controller withdraws such a Host, but may not have looked since.
    let was_off = host.status.as_ref().is_some_and(|status| status.last_power_state == Some(PowerState::Off));
    let is_ours_to_stop = target.plans(Step::PowerOff) && !target.has_completed(Step::PowerOff);
    // Once it is sent, an install or an erase may power the server on itself.
    let is_to_come = |step| target.plans(step) && !target.has_completed(step);
    let awaits_install = (is_to_come(Step::ProviderInstall) || is_to_come(Step::ProviderErase))
        && target.provider_operation.is_none()
        && !target.unsure;
    if takes_free_host(kind) && (is_ours_to_stop || awaits_install) && was_off && seen.power != sdk::PowerState::Off {
        return Err(Failure::new("HostInUse", format!("someone else has just powered Host {name} on")));
    }
    Ok(())
}
