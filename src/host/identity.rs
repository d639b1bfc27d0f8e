//! Which physical machine a Host or a Node is.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use machineops_crds::{Host, Identity, Record};
use machineops_provider_sdk::HardwareIdentity;

use crate::engine::cache::{Cache, hardware};
use crate::machine::node;

pub fn load(identity: &Identity) -> HardwareIdentity {
    HardwareIdentity::new(identity.uuid.as_deref(), &identity.serials)
}

pub fn store(identity: &HardwareIdentity) -> Identity {
    Identity { uuid: identity.uuid(), serials: identity.serials().map(str::to_owned).collect() }
}

/// What the Host was on first contact.
pub fn pinned(host: &Host) -> Option<HardwareIdentity> {
    Identity::read(host).ok().flatten().as_ref().map(load)
}

pub fn host_is(host: &Host, identity: &HardwareIdentity) -> bool {
    pinned(host).is_some_and(|pinned| pinned.is_same_machine(identity))
}

pub fn of_node(node: &Node) -> HardwareIdentity {
    // On a machine with no SMBIOS, the kubelet gives the firmware's serial there.
    let given = node::system_uuid(node);
    let by_uuid = HardwareIdentity::new(given, None::<&str>);
    if by_uuid.is_unknown() && given.is_some_and(|it| it.len() < 32) {
        HardwareIdentity::new(None, given)
    } else {
        by_uuid
    }
}

/// A machine that tells nothing about itself can only be seen to go on telling nothing.
pub fn is_unchanged(expected: &HardwareIdentity, seen: &HardwareIdentity) -> bool {
    expected.is_same_machine(seen) || (expected.is_unknown() && seen.is_unknown())
}

/// The names of other objects that are the same machine as a Host.
#[derive(Clone, Debug, Default)]
pub struct Twins {
    pub hosts: Vec<String>,
    pub nodes: Vec<String>,
}

impl Twins {
    pub fn find(cache: &Cache, host: &Host, identity: &HardwareIdentity) -> Self {
        let is_twin = |other: &Host| other.metadata.name != host.metadata.name && host_is(other, identity);
        let (hosts, nodes) = (cache.hosts.among(&hardware(identity), is_twin), cache.nodes_on(identity));
        let mut twins = Self {
            hosts: hosts.iter().map(|host| host.name_any()).collect(),
            nodes: nodes.iter().map(|node| node.name_any()).collect(),
        };
        twins.nodes.sort();
        twins
    }
}
