//! Reading a Node.

use k8s_openapi::api::core::v1::{Node, NodeSystemInfo, Taint};
use kube::ResourceExt;
use machineops_crds::{Machine, keys};

pub fn info(node: &Node) -> Option<&NodeSystemInfo> {
    node.status.as_ref()?.node_info.as_ref()
}

pub fn system_uuid(node: &Node) -> Option<&str> {
    info(node).map(|info| info.system_uuid.as_str())
}

pub fn boot_id(node: &Node) -> Option<&str> {
    info(node).map(|info| info.boot_id.as_str())
}

/// A name proves nothing: a Node is a Machine's only if it has that Machine's provider ID.
pub fn has_provider_id(node: &Node, provider_id: Option<&str>) -> bool {
    provider_id.is_some() && node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref()) == provider_id
}

/// An allocated Machine has none only until its provider has reported one.
pub fn provider_id_of(machine: &Machine) -> Option<String> {
    let default =
        || machine.spec.allocation_ref.is_none().then(|| format!("machineops:///machines/{}", machine.name_any()));
    machine.spec.kubernetes.provider_id.clone().or_else(default)
}

/// The control plane has stopped hearing from its kubelet.
pub fn is_silent(node: &Node) -> bool {
    ready_condition(node).is_some_and(|ready| ready.status == "Unknown")
}

pub fn is_ready(node: &Node) -> bool {
    ready_condition(node).is_some_and(|ready| ready.status == "True")
}

/// What the kubelet says of its readiness.
pub fn readiness(node: &Node) -> &str {
    ready_condition(node).and_then(|ready| ready.message.as_deref()).unwrap_or("it has reported nothing yet")
}

/// When it stopped being Ready, or, if it never was, when it registered.
pub fn down_since(node: &Node) -> Option<k8s_openapi::jiff::Timestamp> {
    let changed = ready_condition(node).and_then(|ready| ready.last_transition_time.clone());
    changed.or(node.creation_timestamp()).filter(|_| !is_ready(node)).map(|time| time.0)
}

pub fn internal_ip(node: &Node) -> Option<std::net::IpAddr> {
    let addresses = node.status.as_ref()?.addresses.as_ref()?;
    addresses.iter().filter(|it| it.type_ == "InternalIP").find_map(|it| it.address.parse().ok())
}

fn ready_condition(node: &Node) -> Option<&k8s_openapi::api::core::v1::NodeCondition> {
    node.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == "Ready")
}

pub fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

pub fn taints(node: &Node) -> &[Taint] {
    node.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default()
}

/// No install has finished setting it up.
pub fn is_starting(node: &Node) -> bool {
    taints(node).iter().any(|taint| taint.key == keys::STARTUP_TAINT)
}

pub fn runs_control_plane(node: &Node) -> bool {
    machineops_crds::keys::CONTROL_PLANE.iter().any(|key| kube::ResourceExt::labels(node).contains_key(*key))
}
