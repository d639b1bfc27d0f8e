//! What an allocation makes. Each is a pure function of its ID and snapshot, so a second try makes the same.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use machineops_crds::{
    ClaimRef, ExternalInstance, Host, Lifecycle, Machine, MachineAllocation, MachineAllocationSpec, MachineHost,
    MachineKubernetes, MachineOperation, MachineOperationSpec, MachineSpec, OperationKind, Snapshot, UidRef, keys,
};

use crate::bootstrap::settings::spell_taint;
use crate::engine::api::{edited, label, set_finalizer};
use crate::engine::conditions::cut;
use crate::{address, tenant};

fn id(allocation: &MachineAllocation) -> &str {
    allocation.id().unwrap_or_default()
}

/// It is the Node's name, a host name and a label value, so it has no dots and at most 63 characters.
pub fn machine_name(allocation: &MachineAllocation, host: Option<&str>) -> String {
    if let Some(adopt) = &allocation.spec.adopt {
        return adopt.node_name.clone();
    }
    // A Host has one Machine at a time. A class has thousands, which six digits would not keep apart.
    let (stem, id) = match host {
        Some(host) => (cut(host, 56), cut(id(allocation), 6).to_owned()),
        None => (cut(&allocation.spec.class_ref.name, 50), long_id(allocation)),
    };
    format!("{}-{id}", stem.replace('.', "-"))
}

fn long_id(allocation: &MachineAllocation) -> String {
    shortened(id(allocation))
}

pub fn shortened(id: &str) -> String {
    id.chars().filter(char::is_ascii_alphanumeric).take(12).collect()
}

pub fn provider_id(id: &str, snapshot: &Snapshot) -> String {
    snapshot.node_provider_id.clone().unwrap_or_else(|| format!("machineops:///machineallocations/{id}"))
}

/// What its operations' names start with. One Node may be adopted more than once.
pub fn operation_stem(allocation: &MachineAllocation, machine: &str) -> String {
    match allocation.spec.adopt {
        Some(_) => format!("{machine}-{}", cut(id(allocation), 6)),
        None => machine.to_owned(),
    }
}

pub fn allocate_name(machine: &str, earlier_tries: usize) -> String {
    match earlier_tries {
        0 => format!("{machine}-allocate"),
        _ => format!("{machine}-allocate-{earlier_tries}"),
    }
}

pub fn release_name(machine: &str, retry: u32) -> String {
    match retry {
        0 => format!("{machine}-release"),
        _ => format!("{machine}-release-{retry}"),
    }
}

pub fn claim(host: &Host, allocation: &MachineAllocation) -> Host {
    edited(host, |host| {
        host.spec.claim_ref = Some(ClaimRef { name: allocation.name_any(), id: id(allocation).to_owned() });
        host.labels_mut().insert(keys::ALLOCATION_ID.to_owned(), id(allocation).to_owned());
        set_finalizer(host, keys::HOST_FINALIZER, true);
        tenant::note_claim(host, allocation);
    })
}

/// The quarantine comes in the same write, so that the Host is never free in between.
pub fn unclaim(host: &Host, quarantine: Option<String>) -> Host {
    edited(host, |host| {
        host.spec.claim_ref = None;
        host.labels_mut().remove(keys::ALLOCATION_ID);
        host.annotations_mut().extend(quarantine.map(|why| (keys::QUARANTINE.to_owned(), why)));
        if !address::outlives_claim(host) {
            address::drop_lease(host);
        }
        set_finalizer(host, keys::HOST_FINALIZER, false);
    })
}

/// For a Host that the allocation has done nothing to.
pub fn unclaim_unused(host: &Host) -> Host {
    unclaim(&edited(host, tenant::note_unused), None)
}

fn labels(allocation: &MachineAllocation, snapshot: &Snapshot) -> BTreeMap<String, String> {
    let labels = [
        (keys::ALLOCATION_ID, allocation.id()),
        (keys::CLASS, Some(&*allocation.spec.class_ref.name)),
        (keys::SITE, snapshot.site_name.as_deref()),
        (keys::POOL, label(allocation, keys::POOL)),
    ];
    labels.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned()))).collect()
}

/// It has no owner reference: after a restore, a stale one would have the garbage collector delete it.
pub fn machine(allocation: &MachineAllocation, snapshot: &Snapshot) -> Machine {
    let mut node = allocation.spec.node_template.clone().unwrap_or_default();
    node.labels.extend(snapshot.offering.labels.clone());
    let external = snapshot.host_provider_id.clone().map(|id| ExternalInstance {
        provider: snapshot.provider.clone(),
        provider_id: Some(id),
        machine_ref: None,
    });
    Machine {
        metadata: ObjectMeta {
            name: Some(machine_name(allocation, snapshot.host_name.as_deref())),
            labels: Some(labels(allocation, snapshot)),
            finalizers: Some(vec![keys::ALLOCATION_FINALIZER.to_owned()]),
            ..ObjectMeta::default()
        },
        spec: MachineSpec {
            host: MachineHost { name: snapshot.host_name.clone(), external, ..MachineHost::default() },
            kubernetes: MachineKubernetes {
                node_labels: node.labels,
                register_with_taints: node.taints.iter().map(spell_taint).collect(),
                startup_taints: node.startup_taints,
                provider_id: Some(provider_id(id(allocation), snapshot)).filter(|_| !snapshot.provider_sets_node_id),
                ..MachineKubernetes::default()
            },
            allocation_ref: Some(UidRef::to(allocation)),
            ..MachineSpec::default()
        },
        status: None,
    }
}

/// Whether a Machine that was found stands for the host and the Node that `wanted` would.
pub fn is_same_host(found: &Machine, wanted: &Machine) -> bool {
    let key = |it: &Machine| (it.spec.host.name.clone(), it.instance(), it.spec.kubernetes.provider_id.clone());
    key(found) == key(wanted)
}

pub fn operation(
    allocation: &MachineAllocation,
    snapshot: &Snapshot,
    name: &str,
    kind: OperationKind,
) -> MachineOperation {
    MachineOperation {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some(labels(allocation, snapshot)),
            finalizers: Some(vec![keys::OPERATION_FINALIZER.to_owned()]),
            owner_references: allocation.owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        spec: MachineOperationSpec {
            machine_ref: Some(machine_name(allocation, snapshot.host_name.as_deref())),
            allocation_ref: Some(UidRef::to(allocation)),
            tenant: allocation.spec.tenant.clone(),
            ..MachineOperationSpec::new(kind)
        },
        status: None,
    }
}

pub fn spare_name(allocation: &MachineAllocation) -> String {
    format!("{}-spare-{}", allocation.spec.class_ref.name, long_id(allocation))
}

pub fn spare(allocation: &MachineAllocation) -> MachineAllocation {
    let mut spec = MachineAllocationSpec { lifecycle: Lifecycle::Active, adopt: None, ..allocation.spec.clone() };
    // The class and the consumer were restored with it, and have new UIDs too.
    if allocation.id() != allocation.metadata.uid.as_deref() {
        spec.class_ref.uid = None;
        spec.consumer_ref.iter_mut().for_each(|consumer| consumer.uid = None);
    }
    spec.node_template.iter_mut().for_each(|node| node.startup_taints.retain(|taint| taint.key != keys::SPARE));
    let mut spare = MachineAllocation::new(&spare_name(allocation), spec);
    let kept = allocation.labels().iter().filter(|(key, _)| !key.starts_with("machineops.dev/") || *key == keys::POOL);
    spare.labels_mut().extend(kept.map(|(key, value)| (key.clone(), value.clone())));
    spare.labels_mut().insert(keys::SPARE_FOR.to_owned(), id(allocation).to_owned());
    spare
}
