//! The steps that deal with the cluster. Each looks at what is there, and asks for the one change that is missing.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{Failure, Flavor, Installed, Machine, NodeInput, Record, Step, TargetStatus, keys};

use super::{Facts, Verdict, removal, say, spell};
use crate::engine::api::edited;
use crate::machine::node;
use crate::operation::effect::Effect;
use crate::operation::node_state::{self, NodeState};
use crate::operation::wording;
use crate::operation::{Outcome, plan};

const SLOWEST_DRAIN_POLL: Duration = Duration::from_secs(5);

pub fn decide(facts: &Facts, target: &mut TargetStatus, step: Step) -> Verdict {
    let Some(input) = &facts.target.input.node else {
        return Verdict::Fail(Failure::new("RequestBuildFailed", "the operation's status names no Node"));
    };
    let limit = match step {
        Step::Drain => removal::drain_timeout(facts),
        Step::JoinNode => facts.timing.join_timeout,
        Step::AwaitKubelet if !facts.operation.spec.operation_kind.tends_node() => facts.timing.join_timeout,
        _ => facts.timing.step_timeout,
    };
    let own_node = facts.node.as_ref().filter(|node| node::has_provider_id(node, input.provider_id.as_deref()));
    let progress = match (facts.outcome(), step) {
        (Some(Outcome::Error(error)), _) => Err(error.message.clone()),
        (_, Step::Drain) => removal::drain(facts, target, own_node, limit),
        (_, Step::AssumeOff) => removal::assume_off(own_node),
        (_, Step::FreeVolumes) => removal::free_volumes(facts, own_node, limit),
        (_, Step::RecordInstance) => Ok(record_instance(facts, target)),
        (_, Step::DeleteNode) => removal::delete_node(facts, target, own_node),
        (_, Step::JoinNode) => join_node(facts, target, input, own_node),
        (_, Step::BindNode) => Ok(bind_node(facts, input)),
        (_, Step::AwaitKubelet) => await_kubelet(facts, target, own_node),
        (_, Step::Uncordon) => {
            Ok(own_node.map_or(Verdict::Done, |node| update_node(node, node_state::uncordoned(node))))
        }
        (None, _) => Ok(Effect::RevokeToken.into()),
        (Some(_), _) => Ok(Verdict::Done),
    };
    progress.unwrap_or_else(|obstacle| {
        if facts.step_age() > limit {
            let (reason, fix) = match step {
                Step::Drain => {
                    ("DrainTimeout", ". Allow longer with --drain-timeout, or go on regardless with --force-drain")
                }
                Step::AssumeOff => ("HostStillOn", ". Cut its power, or leave out --assume-off"),
                Step::JoinNode if plan::relies_on_kexec(target) => {
                    ("JoinTimeout", ". It was started by kexec: cycle its power, and unset its class's spec.kexec")
                }
                Step::JoinNode => ("JoinTimeout", ". The host is left on: see its console and its kubelet's log"),
                Step::AwaitKubelet => ("NodeNotReady", ". See `journalctl -u kubelet` on the host"),
                _ => ("StepTimeout", ""),
            };
            let message = format!("the step \"{}\" took over {}: {obstacle}{fix}", wording::title(step), spell(limit));
            return Verdict::Fail(Failure::new(reason, message));
        }
        say(target, obstacle);
        let poll = if step == Step::Drain { facts.poll_delay().min(SLOWEST_DRAIN_POLL) } else { facts.poll_delay() };
        Verdict::Go(facts.wait(poll.min(limit - facts.step_age()).min(facts.timing.join_token_ttl / 4)))
    })
}

/// What to do, or what the step is waiting for.
pub type StepProgress = Result<Verdict, String>;

pub fn update_machine(current: &Machine, edit: impl FnOnce(&mut Machine)) -> Verdict {
    match edited(current, edit) {
        wanted if wanted == *current => Verdict::Done,
        wanted => Effect::UpdateMachine { current: current.clone().into(), wanted: wanted.into() }.into(),
    }
}

pub fn update_node(current: &Node, wanted: Node) -> Verdict {
    if *current == wanted {
        Verdict::Done
    } else {
        Effect::UpdateNode { current: current.clone().into(), wanted: wanted.into() }.into()
    }
}

/// The Machine learns what its provider has made, before anything relies on that.
fn record_instance(facts: &Facts, target: &mut TargetStatus) -> Verdict {
    let Some(report) = &facts.target.instance else { return Verdict::Done };
    let is_own = |machine: &&Machine| machine.metadata.uid.as_ref() == Some(&facts.target.input.host_uid);
    let (Some(machine), Some(node)) = (facts.machine.as_ref().filter(is_own), &mut target.input.node) else {
        return Verdict::Fail(Failure::new("MachineNotFound", "the Machine was deleted while its instance was made"));
    };
    if node.external_cloud_provider {
        node.provider_id = report.node_provider_id.clone().or(node.provider_id.take());
    }
    update_machine(machine, |machine| {
        report.write(machine);
        machine.annotations_mut().remove(keys::UNFINISHED_REPLACE);
        report.provider_id.iter().for_each(|id| machine.set_instance_id(id));
        machine.spec.kubernetes.provider_id = node.provider_id.clone();
    })
}

/// One write, which neither the kubelet nor a pod notices.
fn bind_node(facts: &Facts, input: &NodeInput) -> Verdict {
    let is_free = |node: &&Node| node.spec.iter().flat_map(|spec| &spec.provider_id).all(String::is_empty);
    let node =
        facts.node.as_ref().filter(|node| is_free(node) || node::has_provider_id(node, input.provider_id.as_deref()));
    let Some(node) = node else {
        let message = format!("Node {} has gone, or has just been given another provider ID", input.name);
        return Verdict::Fail(Failure::new("NodeConflict", message));
    };
    let bound = edited(node, |node| {
        node.labels_mut().insert(keys::MACHINE.to_owned(), input.name.clone());
        node.spec.get_or_insert_default().provider_id = input.provider_id.clone();
    });
    update_node(node, bound)
}

/// A Node stays Ready for a while after its kubelet has died, so only a new heartbeat counts.
fn await_kubelet(facts: &Facts, target: &mut TargetStatus, node: Option<&Node>) -> StepProgress {
    let latest = facts.heartbeat.clone().unwrap_or(MicroTime(Timestamp::UNIX_EPOCH));
    let is_back = *target.heartbeat.get_or_insert(latest.clone()) != latest;
    match node {
        None => Err("the Machine has no Node".to_owned()),
        Some(_) if !is_back => Err("the kubelet has sent no heartbeat since its restart".to_owned()),
        Some(node) if !node::is_ready(node) => Err(format!("the Node is not Ready: {}", node::readiness(node))),
        Some(_) => Ok(Verdict::Done),
    }
}

fn join_node(facts: &Facts, target: &mut TargetStatus, input: &NodeInput, node: Option<&Node>) -> StepProgress {
    if let Some(Outcome::TokenMinted { expires_at }) = facts.outcome() {
        target.token_expires_at = Some(expires_at.clone());
    }
    // Only this operation's user data gives a Node this label.
    let is_new = |node: &&Node| {
        node.labels().get(keys::OPERATION_UID) == facts.operation.metadata.uid.as_ref()
            && node::boot_id(node) != target.boot_id.as_deref()
    };
    let name = &input.name;
    let obstacle = match (node.filter(is_new), &facts.node) {
        (Some(node), _) if node::is_ready(node) => return Ok(finish_node(facts, input, node)),
        (Some(node), _) => {
            format!("Node {name} has registered, but is not Ready: {}", node::readiness(node))
        }
        (None, Some(found)) if is_new(&found) => {
            format!("Node {name} has registered, but no cloud controller manager has given it its provider ID")
        }
        (None, Some(_)) => format!("a Node {name} exists, but it does not come from this install"),
        (None, None) if let Some(twin) = &facts.twin => {
            format!("Node {name} has not registered, but its server has as Node {twin}: the image sets another name")
        }
        (None, None) => format!("Node {name} has not registered"),
    };
    let lasts =
        target.token_expires_at.as_ref().is_some_and(|expiry| expiry.0 > facts.now + facts.timing.join_token_ttl / 2);
    if !lasts && facts.outcome().is_none() && facts.step_age() <= facts.timing.join_timeout {
        return Ok(Effect::MintToken.into());
    }
    Err(obstacle)
}

fn finish_node(facts: &Facts, input: &NodeInput, node: &Node) -> Verdict {
    let saved = match facts.machine.as_ref().map(NodeState::read).transpose() {
        Ok(saved) => saved.flatten(),
        Err(error) => return Verdict::Fail(error.into()),
    };
    match (&facts.machine, saved) {
        (_, saved) if !node.annotations().contains_key(keys::APPLIED) => {
            update_node(node, node_state::restored(node, input, &saved.unwrap_or_default()))
        }
        (Some(machine), _) => update_machine(machine, |machine| {
            machine.annotations_mut().remove(keys::SAVED_NODE);
            installed(&facts.target).write(machine);
        }),
        (None, _) => Verdict::Done,
    }
}

fn installed(TargetStatus { input, .. }: &TargetStatus) -> Installed {
    Installed {
        configuration: input.configuration.clone(),
        class_revision: input.class_revision.clone(),
        image: input.host_image.clone(),
        isolation: input.bootstrap.as_ref().filter(|it| it.recipe.flavor == Flavor::Agent).map(|it| it.isolation),
    }
}
