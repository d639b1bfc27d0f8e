//! One Host for each allocation, and one allocation for each Host.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use kube::ResourceExt;
use kube::api::WatchEvent;
use machineops_crds::{Host, Machine, MachineAllocation};
use machineops_lab::faults::Fault;
use serde_json::json;

use crate::support::{World, eventually, reason};

/// Every claim that each Host has borne since `version`, in order.
async fn claims_since(world: &World, version: &str) -> BTreeMap<String, Vec<String>> {
    let mut claims = BTreeMap::<_, Vec<_>>::new();
    let mut events =
        world.api::<Host>().watch(&kube::api::WatchParams::default().timeout(1), version).await.unwrap().boxed();
    while let Some(event) = events.try_next().await.unwrap() {
        if let WatchEvent::Modified(host) = event {
            let borne = claims.entry(host.name_any()).or_default();
            let claim = host.spec.claim_ref.map(|claim| claim.name);
            borne.extend(claim.or(borne.last().map(|_| "none".into())));
            borne.dedup();
        }
    }
    claims
}

async fn version(world: &World) -> String {
    world.api::<Host>().list(&Default::default()).await.unwrap().metadata.resource_version.unwrap()
}

#[tokio::test]
async fn b12_twenty_requests_for_five_hosts_under_a_lagging_watch_bind_five_and_never_flap() {
    let (world, faults) = World::with_faults(5, &[]).await;
    let start = version(&world).await;
    faults.lag_watches(Duration::from_millis(700));
    let allocation = |number| {
        let metadata = json!({"name": format!("a{number}")});
        json!({"apiVersion": "machineops.dev/v1alpha1", "kind": "MachineAllocation", "metadata": metadata, "spec": {"classRef": {"name": "workers"}}})
    };
    world
        .apply(json!({"apiVersion": "v1", "kind": "List", "items": (0..20).map(allocation).collect::<Vec<_>>()}))
        .await;
    eventually("5 are bound and 15 wait", async || {
        let all = world.list::<MachineAllocation>().await;
        let count = |want| all.iter().filter(|it| reason(it.conditions(), "Allocated") == want).count();
        ((count("Allocated"), count("WaitingForCapacity")) == (5, 15)).then_some(())
    })
    .await;
    let mut holders: Vec<_> = claims_since(&world, &start).await.into_values().flatten().collect();
    holders.sort();
    assert!(holders.len() == 5 && holders.windows(2).all(|pair| pair[0] != pair[1]), "{holders:?}");
    assert!(world.all_changes().iter().all(|(_, writes)| *writes == 1));
}

#[tokio::test]
async fn b13_one_request_takes_one_of_three_hosts_however_late_it_sees_its_own_claim() {
    let (mut world, faults) = World::with_faults(3, &[]).await;
    faults.lag_watches(Duration::from_millis(500));
    const CLAIM: &str = "PATCH /apis/machineops.dev/v1alpha1/hosts/";
    for fault in [Fault::CrashAfter, Fault::LostReply] {
        let (name, start) = (format!("{fault:?}").to_lowercase(), version(&world).await);
        faults.aim(CLAIM, fault);
        world.create("MachineAllocation", &name, json!({"classRef": {"name": "workers"}})).await;
        if fault != Fault::LostReply {
            faults.request_hangs().await;
            world.kill_operator().await;
            world.start_operator(&[]).await;
        }
        world.allocation_shows(&name, "Allocated", "Allocated").await;
        assert!(faults.trace().struck.is_some());
        assert_eq!(claims_since(&world, &start).await.into_values().flatten().collect::<Vec<_>>(), [&*name]);
        assert_eq!(world.list::<Machine>().await.len(), 1);
        world.kubectl(&format!("machine release {name} --force")).await.succeeded();
        world.kubectl("wait machineclass/workers --for jsonpath={.status.freeHosts}=3").await.succeeded();
    }
}

#[tokio::test]
async fn a_host_that_fails_its_preflight_gives_way_to_another() {
    let world = World::start(2, &["--host-poll-interval=1h"]).await;
    // The smaller Host is tried first.
    let smaller = r#"patch host r1-01 --subresource status --type merge -p {"status":{"inventory":{"cpuThreads":1}}}"#;
    world.kubectl(smaller).await.succeeded();
    world.kubectl("wait machineclass/workers --for jsonpath={.status.offerings[1].count}=1").await.succeeded();
    world.bmc().set_reachable(false);
    let shown = world.kubectl("machine allocate --class workers --name web").await.succeeded();
    assert!(shown.contains("failed with Unreachable") && shown.contains("Node r1-02-"), "{shown}");
    assert_eq!((world.get::<Host>("r1-01").await.unwrap().spec.claim_ref, world.bmc().changes()), (None, vec![]));
    assert_eq!(world.list::<Machine>().await.len(), 1);
}
