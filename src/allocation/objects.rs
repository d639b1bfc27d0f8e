//! What an allocation makes. Each is a pure function of its ID and snapshot, so a second try makes the same.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use machineops_crds::{
    ClaimRef, Drain, Host, Machine, MachineAllocation, MachineHost, MachineKubernetes, MachineOperation,
    MachineOperationSpec, MachineSpec, OperationKind, Snapshot, UidRef, keys,
};

use crate::bootstrap::settings::spell_taint;
use crate::engine::api::{edited, set_finalizer};
use crate::engine::conditions::cut;

/// It is the Node's name, a host name and a label value, so it has no dots and at most 63 characters.
pub fn machine_name(snapshot: &Snapshot, id: &str) -> String {
    format!("{}-{}", cut(&snapshot.host_name, 56).replace('.', "-"), cut(id, 6))
}

pub fn provider_id(id: &str) -> String {
    format!("machineops:///machineallocations/{id}")
}

pub fn allocate_name(machine: &str) -> String {
    format!("{machine}-allocate")
}

pub fn release_name(machine: &str, retry: u32) -> String {
    match retry {
        0 => format!("{machine}-release"),
        _ => format!("{machine}-release-{retry}"),
    }
}

pub fn claim(host: &Host, allocation: &MachineAllocation, id: &str) -> Host {
    edited(host, |host| {
        host.spec.claim_ref = Some(ClaimRef { name: allocation.name_any(), id: id.to_owned() });
        host.labels_mut().insert(keys::ALLOCATION_ID.to_owned(), id.to_owned());
        set_finalizer(host, keys::HOST_FINALIZER, true);
    })
}

pub fn unclaim(host: &Host) -> Host {
    edited(host, |host| {
        host.spec.claim_ref = None;
        host.labels_mut().remove(keys::ALLOCATION_ID);
        set_finalizer(host, keys::HOST_FINALIZER, false);
    })
}

fn labels(allocation: &MachineAllocation, snapshot: &Snapshot) -> BTreeMap<String, String> {
    let labels = [
        (keys::ALLOCATION_ID, allocation.id()),
        (keys::CLASS, Some(&*allocation.spec.class_ref.name)),
        (keys::SITE, snapshot.site_name.as_deref()),
    ];
    labels.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned()))).collect()
}

/// It has no owner reference: after a restore, a stale one would have the garbage collector delete it.
pub fn machine(allocation: &MachineAllocation, snapshot: &Snapshot, id: &str) -> Machine {
    let mut node = allocation.spec.node_template.clone().unwrap_or_default();
    node.labels.extend(snapshot.offering.iter().flat_map(|offering| offering.labels.clone()));
    Machine {
        metadata: ObjectMeta {
            name: Some(machine_name(snapshot, id)),
            labels: Some(labels(allocation, snapshot)),
            finalizers: Some(vec![keys::ALLOCATION_FINALIZER.to_owned()]),
            ..ObjectMeta::default()
        },
        spec: MachineSpec {
            host: MachineHost { name: Some(snapshot.host_name.clone()), ..MachineHost::default() },
            kubernetes: MachineKubernetes {
                node_labels: node.labels,
                register_with_taints: node.taints.iter().map(spell_taint).collect(),
                startup_taints: node.startup_taints,
                node_ref: None,
                provider_id: Some(provider_id(id)),
            },
            configuration_ref: Some(snapshot.configuration.clone()),
            allocation_ref: Some(UidRef::to(allocation)),
            fenced: false,
        },
        status: None,
    }
}

pub fn operation(
    allocation: &MachineAllocation,
    snapshot: &Snapshot,
    name: &str,
    kind: OperationKind,
    drain: Option<Drain>,
) -> MachineOperation {
    MachineOperation {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some(labels(allocation, snapshot)),
            owner_references: allocation.owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        spec: MachineOperationSpec {
            machine_ref: allocation.id().map(|id| machine_name(snapshot, id)),
            allocation_ref: Some(UidRef::to(allocation)),
            drain,
            ..MachineOperationSpec::new(kind)
        },
        status: None,
    }
}
