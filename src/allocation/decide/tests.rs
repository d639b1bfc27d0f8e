use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use machineops_crds::{Host, MachineClass};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::allocation::gather;
use crate::class::Resolved;
use crate::engine::consumers::Consumer;

fn object<K: DeserializeOwned>(name: &str, spec: Value, status: Value) -> K {
    let metadata = json!({"name": name, "uid": format!("uid-{name}"), "resourceVersion": "0"});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

fn facts(allocation: &MachineAllocation, live: &[Host], cached: &[Host]) -> Facts {
    let class: MachineClass =
        object("all", json!({"provider": "Redfish", "configurationRef": {"name": "os"}}), json!(null));
    let resolved = Resolved {
        site: None,
        provider_config: None,
        version: object("os-v1", json!({"version": 1, "template": {}}), json!({"deployed": true})),
        recipe: Default::default(),
        credential: Default::default(),
        hosts: Some(cached.iter().cloned().map(Arc::new).collect()),
        joins: false,
        revision: String::new(),
    };
    Facts {
        records: gather::records(allocation).unwrap(),
        claimed: live
            .iter()
            .filter(|it| it.claim_id().is_some() && it.claim_id() == allocation.id())
            .cloned()
            .collect(),
        allocation: allocation.clone(),
        class: Some(class.into()),
        resolved: Some(Ok(resolved)),
        plan: None,
        consumer: Consumer::Unknown,
        operations: Vec::new(),
        machine: None,
        node: None,
        spare: None,
        other_seats: 0,
        owes_events: false,
        now: Timestamp::UNIX_EPOCH,
    }
}

/// As the API server does: only if the object is still as it was read.
fn store<K: Resource>(all: &mut [K], mut wanted: K) {
    let stored = all.iter_mut().find(|it| it.name_any() == wanted.name_any()).unwrap();
    if stored.resource_version() == wanted.resource_version() {
        wanted.meta_mut().resource_version = stored.resource_version().map(|version| version + "+");
        *stored = wanted;
    }
}

/// The cache lags, Hosts come and go in it, and writes land late and in any order, as after crashes.
#[test]
fn no_host_is_given_to_two_allocations_and_none_is_left_claimed_for_nothing() {
    let mut extra_claims = 0;
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let host = |n| object::<Host>(&format!("h{n}"), json!({"allowErase": true}), json!({"state": "Available"}));
        let claim =
            |n| object::<MachineAllocation>(&format!("a{n}"), json!({"classRef": {"name": "all"}}), json!(null));
        let (mut hosts, mut allocations) =
            (Vec::from_iter((0..random.u8(1..6)).map(host)), Vec::from_iter((0..random.u8(1..6)).map(claim)));
        let (mut cached, mut on_their_way, mut holdings) = (hosts.clone(), Vec::new(), Vec::new());
        for step in 0..400 {
            let is_calm = step >= 300;
            if is_calm || random.bool() {
                cached = hosts.iter().filter(|_| is_calm || random.bool()).cloned().collect();
            }
            on_their_way.push(decide(&facts(&allocations[random.usize(..allocations.len())], &hosts, &cached)));
            while !on_their_way.is_empty() && (is_calm || random.bool()) {
                match on_their_way.swap_remove(random.usize(..on_their_way.len())) {
                    Next::Update(wanted) => store(&mut allocations, *wanted),
                    Next::UpdateHost { wanted, .. } => {
                        extra_claims += usize::from(wanted.spec.claim_ref.is_none());
                        store(&mut hosts, *wanted);
                    }
                    _ => {}
                }
            }
            let holding = |it: &MachineAllocation| Some((Snapshot::read(it).unwrap()?.host_name?, it.uid()?));
            holdings = allocations.iter().filter_map(holding).collect();
            for (name, id) in &holdings {
                let host = hosts.iter().find(|it| it.name_any() == *name).unwrap();
                assert_eq!(host.claim_id(), Some(&**id), "seed {seed}");
            }
        }
        let (claims, want) = (hosts.iter().filter_map(Host::claim_id).count(), hosts.len().min(allocations.len()));
        assert_eq!((holdings.len(), claims), (want, want), "seed {seed}");
    }
    assert!(extra_claims > 0);
}
