//! The steps that deal with the cluster. Each looks at what is there, and asks for the one change that is missing.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use machineops_crds::{Failure, NodeInput, Record, Step, TargetStatus, keys};

use super::{Facts, Verdict, say, spell};
use crate::engine::api::{edited, is_deleting};
use crate::machine::node;
use crate::operation::effect::Effect;
use crate::operation::node_state::{self, NodeState};
use crate::operation::{Outcome, drain, plan};
use crate::options;

const DEFAULT_DRAIN_TIMEOUT: Duration = Duration::from_secs(600);
const SLOWEST_DRAIN_POLL: Duration = Duration::from_secs(5);

pub fn decide(facts: &Facts, target: &mut TargetStatus, step: Step) -> Verdict {
    let Some(input) = &facts.target.input.node else {
        return Verdict::Fail(Failure::new("RequestBuildFailed", "the operation's status names no Node"));
    };
    let limit = match step {
        Step::Drain => drain_timeout(facts),
        Step::JoinNode => facts.timing.join_timeout,
        _ => facts.timing.step_timeout,
    };
    let own_node = facts.node.as_ref().filter(|node| node::has_provider_id(node, &input.provider_id));
    let progress = match (facts.outcome(), step) {
        (Some(Outcome::Error(error)), _) => Err(error.message.clone()),
        (_, Step::Drain) => drain_node(facts, own_node, limit),
        (_, Step::DeleteNode) => delete_node(facts, target, own_node),
        (_, Step::JoinNode) => join_node(facts, target, input, own_node),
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
                Step::JoinNode => ("JoinTimeout", ". The host is left on: see its console and its kubelet's log"),
                _ => ("StepTimeout", ""),
            };
            let message = format!("the step \"{}\" took over {}: {obstacle}{fix}", plan::title(step), spell(limit));
            return Verdict::Fail(Failure::new(reason, message));
        }
        say(target, obstacle);
        let poll = if step == Step::Drain { facts.poll_delay().min(SLOWEST_DRAIN_POLL) } else { facts.poll_delay() };
        Verdict::Go(facts.wait(poll.min(limit - facts.step_age()).min(facts.timing.join_token_ttl / 4)))
    })
}

/// What to do, or what the step is waiting for.
type StepProgress = Result<Verdict, String>;

fn update_node(current: &Node, wanted: Node) -> Verdict {
    if *current == wanted {
        Verdict::Done
    } else {
        Effect::UpdateNode { current: current.clone().into(), wanted: wanted.into() }.into()
    }
}

fn drain_timeout(facts: &Facts) -> Duration {
    let given = facts.operation.spec.drain.as_ref().and_then(|drain| options::duration(drain.timeout.as_deref()?).ok());
    given.unwrap_or(DEFAULT_DRAIN_TIMEOUT)
}

fn drain_node(facts: &Facts, node: Option<&Node>, limit: Duration) -> StepProgress {
    let options = facts.operation.spec.drain.clone().unwrap_or_default();
    let Some(node) = node else { return Ok(Verdict::Done) };
    if !node::is_cordoned(node) {
        return Ok(update_node(node, node_state::cordoned(node, &facts.operation.name_any())));
    }
    let staying: Vec<_> = facts.pods.iter().filter(|pod| drain::must_leave(pod)).collect();
    if options.skip || staying.is_empty() {
        return Ok(Verdict::Done);
    }
    let to_evict: Vec<_> = staying.iter().filter(|pod| !is_deleting(**pod)).map(|pod| (*pod).clone()).collect();
    let blocked = match facts.outcome() {
        Some(Outcome::Evicted { blocked }) => blocked.as_slice(),
        _ if !to_evict.is_empty() => return Ok(Effect::Evict(to_evict).into()),
        _ => &[],
    };
    // No pod is deleted by force. Those that are left go with the Node, once the host is known to be off.
    if options.force && facts.step_age() > limit {
        return Ok(Verdict::Done);
    }
    Err(drain::describe(&staying, blocked))
}

fn delete_node(facts: &Facts, target: &mut TargetStatus, node: Option<&Node>) -> StepProgress {
    let Some(node) = node else { return Ok(Verdict::Done) };
    target.boot_id = node::boot_id(node).map(str::to_owned);
    // A Node that never got its predecessor's state has none worth saving over it.
    if let Some(machine) = facts.machine.as_ref().filter(|_| facts.operation.spec.operation_kind.installs())
        && !(node::is_starting(node) && machine.annotations().contains_key(keys::SAVED_NODE))
    {
        let wanted = edited(machine, |machine| node_state::save(node).write(machine));
        if wanted != *machine {
            return Ok(Effect::UpdateMachine { current: machine.clone().into(), wanted: wanted.into() }.into());
        }
    }
    if is_deleting(node) {
        return Err(format!("Node {} is held by the finalizers {}", node.name_any(), node.finalizers().join(", ")));
    }
    Ok(Effect::DeleteNode(node.clone().into()).into())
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
        (None, Some(_)) => format!("a Node {name} exists, but it does not come from this install"),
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
        (Some(machine), Some(_)) => {
            let wanted = edited(machine, |machine| drop(machine.annotations_mut().remove(keys::SAVED_NODE)));
            Effect::UpdateMachine { current: machine.clone().into(), wanted: wanted.into() }.into()
        }
        _ => Verdict::Done,
    }
}
