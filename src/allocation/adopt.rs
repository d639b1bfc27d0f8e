//! The choice of an allocation that adopts a Node: its Host is given, and is in use.

use std::sync::Arc;

use kube::ResourceExt;
use machineops_crds::{Adopt, Failure, Host, Management, keys};

use super::facts::Facts;
use crate::engine::api::is_deleting;
use crate::host::identity;
use crate::machine::node;

/// The Host to claim, or `None` while it has not been read. Whether it is that Node is for the preflight to see.
pub fn host<'a>(facts: &Facts, adopt: &Adopt, selected: &'a [Arc<Host>]) -> Result<Option<&'a Host>, Failure> {
    let Adopt { node_name, host_name } = adopt;
    let refusal = |why: String| Err(Failure::new("InvalidRequest", why));
    let Some(node) = &facts.node else { return refusal(format!("Node {node_name} does not exist")) };
    if node::runs_control_plane(node) {
        return refusal(format!("Node {node_name} runs the control plane, and a replace would make it a worker"));
    }
    let Some(host) = selected.iter().find(|host| host.name_any() == *host_name) else { return Ok(None) };
    if let Some(claim) = host.spec.claim_ref.as_ref().filter(|claim| claim.id != facts.id()) {
        return refusal(format!("Host {host_name} is held by the allocation {}", claim.name));
    }
    if host.spec.management != Management::Managed || is_deleting(&**host) {
        return refusal(format!("Host {host_name} is not Managed, or is being deleted"));
    }
    if host.annotations().contains_key(keys::QUARANTINE) {
        return refusal(format!("Host {host_name} is quarantined: remove its annotation {}", keys::QUARANTINE));
    }
    if let Some(why) = crate::tenant::objection(host, facts.allocation.spec.tenant.as_deref()) {
        return refusal(why);
    }
    Ok(identity::pinned(host).map(|_| &**host))
}
