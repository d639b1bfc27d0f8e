use std::path::Path;

use k8s_openapi::api::core::v1::{Node, Secret};
use kube::{Api, ResourceExt};
use machineops_crds::{Host, HostState, Machine, MachineAllocation, MachineOperation, OperationKind, Step};
use machineops_lab::OPERATOR_NAMESPACE;
use machineops_lab::services::Service;
use serde_json::json;

use crate::support::services::{QUICK, azure, ec2};
use crate::support::{World, eventually, until};

const REMOVING: [&str; 3] = ["--orphan-sweep-interval=200ms", "--remove-orphans-after=300ms", "--service-lag=1s"];

/// Each as its kind and its fate.
async fn orphans(world: &World) -> Vec<String> {
    let answer = world.json("machine orphans").await;
    assert_eq!(answer["status"]["findings"], json!(null));
    let all = answer["status"]["orphans"].as_array().into_iter().flatten();
    all.map(|it| format!("{} {}", it["kind"].as_str().unwrap(), it["fate"].as_str().unwrap())).collect()
}

/// As a restore of an older backup would.
async fn lose_allocation(world: &World, name: &str, node: &str) {
    let bare = json!({"metadata": {"finalizers": null}});
    world.patch::<MachineAllocation>(name, bare.clone()).await;
    world.patch::<Machine>(node, bare).await;
    world.kubectl(&format!("delete machineallocation/{name} machine/{node}")).await.succeeded();
}

#[tokio::test]
async fn claims_tokens_and_media_are_reported_and_removed_only_on_request() {
    let mut world = World::start(3, &[]).await;
    let nodes = world.fill(2).await;
    let free = world.lab.servers().iter().position(|it| !nodes.iter().any(|node| node.starts_with(&it.name))).unwrap();
    let free_sim = |world: &World, held| world.lab.servers()[free].simulated().unwrap().hold_installer(held);
    free_sim(&world, true);
    world.create("MachineAllocation", "cut", json!({"classRef": {"name": "workers"}})).await;
    let cut = world.reaches(OperationKind::HostAllocate, Step::WriteImage).await.name_any();
    world.server_of(&nodes[0]).simulated().unwrap().hold_kubelet(true);
    world
        .kubectl(&format!("machine replace {} --force --wait=false --operation-name join", nodes[0]))
        .await
        .succeeded();
    eventually("a token is minted", async || world.join_tokens().await.pop()).await;
    assert_eq!(orphans(&world).await, [""; 0]);

    world.kill_operator().await;
    for name in [&cut, "join"] {
        let ended = kube::api::Patch::Merge(json!({"status": {"phase": "Failed"}}));
        world.api::<MachineOperation>().patch_status(name, &Default::default(), &ended).await.unwrap();
    }
    let host = world.server_of(&nodes[1]).name.clone();
    let holder = world.get::<Host>(&host).await.unwrap().spec.claim_ref.unwrap().name;
    lose_allocation(&world, &holder, &nodes[1]).await;
    world.patch::<Host>(&host, json!({"spec": {"management": "Manual"}})).await;
    world.start_operator(&[]).await;
    let kept = "kept, without --remove-orphans-after";
    let want = [format!("Token {kept}"), format!("Media {kept}"), "Claim kept, since its Host is Manual".into()];
    assert_eq!(orphans(&world).await, want);
    assert!(world.lab.metrics().await.unwrap().contains("machineops_orphans{kind=\"Media\"} 1"));

    world.kill_operator().await;
    world.start_operator(&[REMOVING[0], "--remove-orphans-after=1h"]).await;
    let log = || std::fs::read_to_string(world.lab.operator_log()).unwrap();
    until("it is swept again and again", || log().matches("an orphan: a boot image").count() >= 3).await;
    assert!(world.lab.servers()[free].bmc.media().is_some() && world.join_tokens().await.len() == 1);

    world.kill_operator().await;
    world.start_operator(&REMOVING).await;
    until("the media goes", || world.lab.servers()[free].bmc.media().is_none()).await;
    assert_eq!((world.join_tokens().await.len(), orphans(&world).await), (0, want[2..].to_vec()));
    world.patch::<Host>(&host, json!({"spec": {"management": "Managed"}})).await;
    world.host_becomes(&host, HostState::Quarantined).await;
    world.ready_boot_id(&nodes[1]).await;
}

async fn only_our_own_instance_goes<S: Service>(start: impl AsyncFnOnce(&Path) -> S) {
    let (mut world, cloud, _) = World::with_service(start, &QUICK).await;
    // With another key, it is another installation.
    let theirs = world.allocate("theirs").await;
    world.kill_operator().await;
    lose_allocation(&world, "theirs", &theirs).await;
    world.api::<Node>().delete(&theirs, &Default::default()).await.unwrap();
    let secrets = Api::<Secret>::namespaced(world.lab.client(), OPERATOR_NAMESPACE);
    secrets.delete("machineops-key", &Default::default()).await.unwrap();
    let foreign = cloud.front().fleet.running();
    world.start_operator(&QUICK).await;
    let ours = world.allocate("ours").await;
    assert_eq!(orphans(&world).await, [""; 0]);

    world.kill_operator().await;
    lose_allocation(&world, "ours", &ours).await;
    world.start_operator(&REMOVING).await;
    let [fate] = orphans(&world).await.try_into().unwrap();
    assert!(fate.starts_with("Instance kept, since its Node"), "{fate}");
    world.api::<Node>().delete(&ours, &Default::default()).await.unwrap();
    until("only theirs is left", || cloud.front().fleet.running() == foreign).await;
    eventually("nothing is reported", async || orphans(&world).await.is_empty().then_some(())).await;
    assert_eq!((cloud.front().fleet.running(), foreign.len()), (foreign.clone(), 1));
}

#[tokio::test]
async fn an_orphaned_ec2_instance_is_removed_and_another_installations_is_not() {
    only_our_own_instance_goes(ec2).await;
}

#[tokio::test]
async fn an_orphaned_azure_instance_is_removed_and_another_installations_is_not() {
    only_our_own_instance_goes(azure).await;
}
