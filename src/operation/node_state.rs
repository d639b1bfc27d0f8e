//! What people and other controllers have put on a Node, carried across its replacement.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;
use machineops_crds::{NodeInput, Record, keys};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::engine::api::edited;
use crate::machine::node::{self, taints};

/// The kubelet sets these itself, for the system that it runs on now.
const KUBELET_LABELS: [&str; 5] = [
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
];
/// These follow from a Node's conditions and cordon.
const AUTOMATIC_TAINTS: [&str; 2] = ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeState {
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
    cordoned: bool,
    #[serde(rename = "doNotDisrupt", skip_serializing_if = "Option::is_none")]
    do_not_disrupt: Option<String>,
}

impl Record for NodeState {
    const KEY: &'static str = keys::SAVED_NODE;
}

pub fn cordoned(node: &Node, operation: &str) -> Node {
    edited(node, |node| {
        node.spec.get_or_insert_default().unschedulable = Some(true);
        node.annotations_mut().insert(keys::CORDONED_BY.to_owned(), operation.to_owned());
    })
}

/// A person's cordon stays.
pub fn uncordoned(node: &Node) -> Node {
    let mut node = node.clone();
    if node.annotations().contains_key(keys::CORDONED_BY) {
        node.annotations_mut().remove(keys::CORDONED_BY);
        node.spec.get_or_insert_default().unschedulable = None;
    }
    node
}

/// What came from the configuration is left out, so that a change to the configuration takes effect.
pub fn save(node: &Node) -> NodeState {
    let applied = node.annotations().get(keys::APPLIED).and_then(|json| serde_json::from_str::<NodeState>(json).ok());
    let applied = applied.unwrap_or_default();
    let mut labels = node.labels().clone();
    labels.retain(|key, value| {
        applied.labels.get(key) != Some(value) && !KUBELET_LABELS.contains(&key.as_str()) && key != keys::OPERATION_UID
    });
    let added = |taint: &Taint| {
        let automatic = AUTOMATIC_TAINTS.iter().any(|prefix| taint.key.starts_with(prefix));
        !automatic && taint.key != keys::STARTUP_TAINT && !applied.taints.contains(taint)
    };
    NodeState {
        labels,
        taints: taints(node).iter().map(|taint| Taint { time_added: None, ..taint.clone() }).filter(added).collect(),
        cordoned: node::is_cordoned(node) && !node.annotations().contains_key(keys::CORDONED_BY),
        do_not_disrupt: node.annotations().get(keys::DO_NOT_DISRUPT).cloned(),
    }
}

/// The new Node with all its labels and what was saved. The same write lifts the start-up taint.
pub fn restored(node: &Node, input: &NodeInput, saved: &NodeState) -> Node {
    let configured: Vec<_> = input.taints.iter().chain(&input.startup_taints).collect();
    let mut all = taints(node).to_vec();
    all.retain(|taint| {
        taint.key != keys::STARTUP_TAINT
            && !saved.taints.iter().any(|own| (&own.key, &own.effect) == (&taint.key, &taint.effect))
    });
    all.extend(saved.taints.clone());
    edited(node, |node| {
        node.labels_mut().extend(input.labels.clone().into_iter().chain(saved.labels.clone()));
        node.annotations_mut()
            .insert(keys::APPLIED.to_owned(), json!({"labels": input.labels, "taints": configured}).to_string());
        node.annotations_mut().extend(saved.do_not_disrupt.clone().map(|why| (keys::DO_NOT_DISRUPT.to_owned(), why)));
        let spec = node.spec.get_or_insert_default();
        spec.taints = Some(all).filter(|all| !all.is_empty());
        spec.unschedulable = spec.unschedulable.or(saved.cordoned.then_some(true));
    })
}
