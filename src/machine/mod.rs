//! The Machine controller: sums up a Machine's Node and operations in its status.

pub mod node;

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use machineops_crds::{
    Machine, MachineOperation, MachinePhase, MachineStatus, OperationKind, OperationPhase, Step, keys,
};

use crate::engine::conditions::{self, Conditions};
use crate::engine::{Context, api};

pub async fn reconcile(machine: Arc<Machine>, ctx: Arc<Context>) -> Result<Action> {
    let name = machine.name_any();
    if ctx.serves_site(machine.labels().get(keys::SITE).map(String::as_str)) {
        let provider_id = machine.spec.kubernetes.provider_id.as_deref().unwrap_or_default();
        let node = ctx.cache.nodes.get(&name).filter(|node| node::has_provider_id(node, provider_id));
        let operations = ctx.cache.operations.filter(|operation| {
            operation.spec.machine_ref.as_ref().or(operation.target().and_then(|target| target.machine_ref.as_ref()))
                == Some(&name)
        });
        let status = status(&machine, node.as_deref(), &operations, Timestamp::now());
        api::update_status(&ctx.api(), &*machine, status).await?;
    }
    Ok(Action::await_change())
}

fn status(
    machine: &Machine,
    node: Option<&Node>,
    operations: &[Arc<MachineOperation>],
    now: Timestamp,
) -> MachineStatus {
    let mut status = machine.status.clone().unwrap_or_default();
    let (phase, message) = phase(node, operations);
    let ready = phase == MachinePhase::Ready;
    Conditions::new(&mut status.conditions, machine.metadata.generation, now).set(
        "Ready",
        ready,
        &format!("{phase:?}"),
        &message,
    );
    MachineStatus {
        observed_generation: machine.metadata.generation,
        phase,
        message: conditions::message(&message).filter(|message| !message.is_empty()),
        kubelet_version: node.and_then(node::info).map(|info| info.kubelet_version.clone()),
        ..status
    }
}

fn phase(node: Option<&Node>, operations: &[Arc<MachineOperation>]) -> (MachinePhase, String) {
    // Until its preflight has passed, an operation has disturbed nothing.
    let running =
        operations.iter().filter(|operation| operation.phase() == OperationPhase::InProgress).find_map(|operation| {
            Some((operation, operation.target().filter(|target| target.has_completed(Step::Preflight))?))
        });
    if let Some((operation, target)) = running {
        let phase = match operation.spec.operation_kind {
            kind if kind.installs() && target.has_started(Step::JoinNode) => MachinePhase::Joining,
            kind if kind.installs() => MachinePhase::Provisioning,
            OperationKind::HostHardReboot | OperationKind::HostPowerOn => MachinePhase::Rebooting,
            _ => MachinePhase::Pending,
        };
        return (phase, format!("{:?} {} is running", operation.spec.operation_kind, operation.name_any()));
    }
    let installs = operations.iter().filter(|operation| operation.spec.operation_kind.overwrites_disk());
    let failure = installs.max_by_key(|operation| operation.creation_timestamp()).and_then(|last| last.failure());
    match (node, failure) {
        (Some(node), _) if node::is_ready(node) && node::is_starting(node) => (
            MachinePhase::Failed,
            format!(
                "its Node turned Ready only after the install had failed, so it lacks some labels and keeps the taint {}. \
                 Replace it, or, if its allocation failed, release it",
                keys::STARTUP_TAINT
            ),
        ),
        (Some(node), _) if node::is_ready(node) => (MachinePhase::Ready, String::new()),
        (_, Some(failure)) => (MachinePhase::Failed, failure.message),
        (Some(node), None) => (MachinePhase::Pending, format!("its Node is not Ready: {}", node::readiness(node))),
        (None, None) => (MachinePhase::Pending, "it has no Node".to_owned()),
    }
}
