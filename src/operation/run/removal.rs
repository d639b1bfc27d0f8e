//! The steps that take a Node out of the cluster.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use kube::ResourceExt;
use machineops_crds::{OperationKind, Record, TargetStatus, keys};

use super::cluster_steps::{StepProgress, update_machine, update_node};
use super::{Facts, Verdict};
use crate::engine::api::{edited, is_deleting};
use crate::machine::node;
use crate::operation::effect::Effect;
use crate::operation::{Outcome, drain, node_state, plan};
use crate::options;

const DEFAULT_DRAIN_TIMEOUT: Duration = Duration::from_secs(600);
/// With it, the control plane detaches a volume without waiting for the kubelet to unmount it.
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

pub fn drain_timeout(facts: &Facts) -> Duration {
    let given = facts.operation.spec.drain.as_ref().and_then(|drain| options::duration(drain.timeout.as_deref()?).ok());
    given.unwrap_or(DEFAULT_DRAIN_TIMEOUT)
}

pub fn drain(facts: &Facts, target: &mut TargetStatus, node: Option<&Node>, limit: Duration) -> StepProgress {
    let options = facts.operation.spec.drain.clone().unwrap_or_default();
    let Some(node) = node else { return Ok(Verdict::Done) };
    if !node::is_cordoned(node) {
        return Ok(update_node(node, node_state::cordoned(node, &facts.operation.name_any())));
    }
    let staying: Vec<_> = facts.pods.iter().filter(|pod| drain::must_leave(pod)).collect();
    // Setting dead hardware aside is a request to force: nothing there could stop a pod.
    let is_dead_hardware = facts.operation.spec.quarantine.is_some() && node::is_silent(node);
    // Deleting the Node deletes its pods by force, and elsewhere they would start beside those that still run.
    let may_leave_pods = plan::stops_pods(target).is_some();
    if (options.skip && may_leave_pods) || staying.is_empty() || is_dead_hardware {
        return Ok(Verdict::Done);
    }
    let to_evict: Vec<_> = staying.iter().filter(|pod| !is_deleting(**pod)).map(|pod| (*pod).clone()).collect();
    let blocked = match facts.outcome() {
        Some(Outcome::Evicted { blocked }) => blocked.as_slice(),
        _ if !to_evict.is_empty() => return Ok(Effect::Evict(to_evict).into()),
        _ => &[],
    };
    if options.force && may_leave_pods && facts.step_age() > limit {
        plan::free_volumes_later(target);
        return Ok(Verdict::Done);
    }
    let mut obstacle = drain::describe(&staying, blocked);
    if !may_leave_pods {
        obstacle += ". Its provider cannot power it off, so this drain can be neither forced nor skipped";
    }
    if node::is_silent(node) {
        obstacle += ". The Node does not answer, so no pod can stop there";
        if target.host_ref.is_some() {
            obstacle +=
                &format!(". If its server is dead, run `kubectl machine replace {} --to-spare`", node.name_any());
        }
    }
    Err(obstacle)
}

/// A volume that moves while the server still writes to it is lost, so its kubelet must at least have fallen silent.
pub fn assume_off(node: Option<&Node>) -> StepProgress {
    match node.filter(|node| !node::is_silent(node)) {
        Some(node) => Err(format!("the control plane has not yet lost touch with Node {}", node.name_any())),
        None => Ok(Verdict::Done),
    }
}

/// Only ever follows a step that shows the host to be off.
pub fn free_volumes(facts: &Facts, node: Option<&Node>, limit: Duration) -> StepProgress {
    let Some(node) = node else { return Ok(Verdict::Done) };
    if !node::taints(node).iter().any(|taint| taint.key == OUT_OF_SERVICE) {
        let (key, value, effect) = (OUT_OF_SERVICE.into(), Some("nodeshutdown".into()), "NoExecute".into());
        let taint = Taint { key, value, effect, time_added: None };
        let tainted = edited(node, |node| node.spec.get_or_insert_default().taints.get_or_insert_default().push(taint));
        return Ok(update_node(node, tainted));
    }
    // One with no grace left is only waiting for its finalizers.
    let stays = |pod: &&Pod| drain::must_leave(pod) && pod.metadata.deletion_grace_period_seconds != Some(0);
    let staying: Vec<_> = facts.pods.iter().filter(stays).collect();
    let attached = node.status.iter().flat_map(|status| status.volumes_attached.iter().flatten()).count();
    match facts.outcome() {
        // Deleting the Node frees the rest, though more slowly.
        _ if facts.step_age() > limit || (staying.is_empty() && attached == 0) => Ok(Verdict::Done),
        _ if staying.is_empty() => Err(format!("volumes still attached: {attached}")),
        Some(Outcome::Evicted { blocked }) => Err(drain::describe(&staying, blocked)),
        _ => Ok(Effect::ForceDelete(staying.into_iter().cloned().collect()).into()),
    }
}

pub fn delete_node(facts: &Facts, target: &mut TargetStatus, node: Option<&Node>) -> StepProgress {
    let Some(node) = node else { return Ok(Verdict::Done) };
    target.boot_id = node::boot_id(node).map(str::to_owned);
    let kind = facts.operation.spec.operation_kind;
    // A Node that never got its predecessor's state has none worth saving over it.
    if let Some(machine) = facts.machine.as_ref().filter(|_| kind.installs() || kind == OperationKind::AgentReset)
        && !(node::is_starting(node) && machine.annotations().contains_key(keys::SAVED_NODE))
        && let saving @ Verdict::Go(_) = update_machine(machine, |machine| node_state::save(node).write(machine))
    {
        return Ok(saving);
    }
    if is_deleting(node) {
        return Err(format!("Node {} is held by the finalizers {}", node.name_any(), node.finalizers().join(", ")));
    }
    Ok(Effect::DeleteNode(node.clone().into()).into())
}
