//! A Machine's phase and conditions.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{
    Installed, Machine, MachineOperation, MachinePhase, MachineStatus, OperationKind, OperationPhase, Record, Step,
    TargetStatus, Template, keys,
};

use super::node;
use crate::engine::api::{has_finalizer, is_deleting};
use crate::engine::conditions::{self, Conditions};
use crate::{allocation, config_map};

pub struct Facts<'a> {
    pub machine: &'a Machine,
    pub node: Option<Arc<Node>>,
    pub operations: Vec<Arc<MachineOperation>>,
    pub next_template: Option<Template>,
    pub now: Timestamp,
}

pub fn status(facts: &Facts) -> MachineStatus {
    let Facts { machine, node, .. } = facts;
    let (phase, message) = phase(node.as_deref(), &facts.operations);
    let (word, installed) = (format!("{phase:?}"), Installed::read(*machine).ok().flatten());

    let mut list = machine.conditions().to_vec();
    let mut conditions = Conditions::new(&mut list, machine.metadata.generation, facts.now);
    conditions.set("Ready", phase == MachinePhase::Ready, &word, &message);
    let is_installing = matches!(phase, MachinePhase::Provisioning | MachinePhase::Joining);
    conditions.set("Provisioning", is_installing, &word, "");
    conditions.set("Provisioned", !is_installing && (installed.is_some() || node.is_some()), &word, "");
    match installed.as_ref().map(|installed| difference(facts, installed)) {
        None => conditions.set("Synced", None, "NotInstalled", ""),
        Some(None) => conditions.set("Synced", true, "UpToDate", ""),
        Some(Some((reason, what))) => {
            let message =
                format!("{what} has changed. To apply it, run `kubectl machine replace {}`", machine.name_any());
            conditions.set("Synced", false, reason, &message);
        }
    }
    let isolation = installed.and_then(|installed| installed.isolation);
    if let Some(isolation) = isolation {
        let differs = machine.spec.isolation.is_some_and(|wanted| wanted != isolation);
        conditions.set("IsolationDrift", differs, if differs { "IsolationChanged" } else { "UpToDate" }, "");
    }
    if is_deleting(*machine) && has_finalizer(*machine, keys::ALLOCATION_FINALIZER) {
        let holder = machine.spec.allocation_ref.clone().unwrap_or_default().name;
        let message = allocation::how_to_end(&holder, &format!("machine/{}", machine.name_any()));
        conditions.set("DeletionBlocked", true, "Allocated", &message);
    }
    MachineStatus {
        observed_generation: machine.metadata.generation,
        phase,
        message: conditions::message(&message).filter(|message| !message.is_empty()),
        kubelet_version: node.as_deref().and_then(node::info).map(|info| info.kubelet_version.clone()),
        control_plane: node.as_deref().is_some_and(node::runs_control_plane),
        isolation,
        conditions: list,
    }
}

/// What a replace would change.
fn difference(
    Facts { machine, next_template, .. }: &Facts,
    installed: &Installed,
) -> Option<(&'static str, &'static str)> {
    let next_hash = next_template.as_ref().map(config_map::hash);
    if machine.spec.host.image.is_some() && machine.spec.host.image != installed.image {
        Some(("ImageChanged", "spec.host.image"))
    } else if next_hash.is_some() && next_hash.as_ref() != installed.configuration.as_ref().map(|version| &version.hash)
    {
        Some(("ConfigurationChanged", "its configuration"))
    } else {
        None
    }
}

fn phase(node: Option<&Node>, operations: &[Arc<MachineOperation>]) -> (MachinePhase, String) {
    // Until its preflight has passed, an operation has disturbed nothing.
    let running =
        operations.iter().filter(|operation| operation.phase() == OperationPhase::InProgress).find_map(|operation| {
            let disturbs = |target: &&TargetStatus| target.has_completed(Step::Preflight) && !target.plans(Step::Exec);
            Some((operation, operation.target().filter(disturbs)?))
        });
    if let Some((operation, target)) = running {
        let phase = match operation.spec.operation_kind {
            kind if kind.installs() && target.has_started(Step::JoinNode) => MachinePhase::Joining,
            kind if kind.installs() => MachinePhase::Provisioning,
            OperationKind::HostHardReboot
            | OperationKind::HostPowerOn
            | OperationKind::HostSoftReboot
            | OperationKind::NodeReboot => MachinePhase::Rebooting,
            _ => MachinePhase::Pending,
        };
        return (phase, format!("{:?} {} is running", operation.spec.operation_kind, operation.name_any()));
    }
    let installs = operations.iter().filter(|operation| operation.spec.operation_kind.changes_node());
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
