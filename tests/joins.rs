//! From the first boot of a new system to its Ready Node.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Node;
use machineops_crds::{Machine, MachineOperation, MachinePhase, OperationKind, Step};
use machineops_provider_sdk::{Action, ExposeSecret};
use serde_json::{Value, json};

use crate::support::cloud::{CloudWorld, Verb};
use crate::support::{World, eventually, reason};

#[tokio::test]
async fn a_join_token_is_minted_when_the_host_needs_it_and_renewed_until_it_has_joined() {
    let world = World::start(1, &["--join-token-ttl=3s"]).await;
    world.sim().hold_installer(true);
    world.sim().hold_kubelet(true);
    let allocate = world.spawn("machine allocate --class workers");
    world.reaches(OperationKind::HostAllocate, Step::WriteImage).await;
    assert!(world.join_tokens().await.is_empty());

    world.sim().hold_installer(false);
    let first = eventually("a token is minted", async || world.join_tokens().await.pop()).await.data.unwrap();
    assert_eq!(first["auth-extra-groups"].0, b"system:bootstrappers:kubeadm:default-node-token");
    let expiry: k8s_openapi::jiff::Timestamp = std::str::from_utf8(&first["expiration"].0).unwrap().parse().unwrap();
    crate::support::until("it runs out", || k8s_openapi::jiff::Timestamp::now() > expiry).await;
    world.sim().hold_kubelet(false);
    allocate.await.unwrap().succeeded();
    assert!(world.join_tokens().await.is_empty());
}

#[tokio::test]
async fn b20_a_ready_node_that_is_not_from_this_install_does_not_end_a_replace() {
    let (mut world, node) = World::allocated(&[]).await;
    world.stop_operator().await;
    world.start_operator(&["--join-timeout=4s"]).await;
    let mut old: Node = world.get(&node).await.unwrap();
    world.sim().hold_installer(true);
    world.sim().hold_kubelet(true);
    let replace = world.spawn("machine replace web --force");
    world.reaches(OperationKind::HostReplace, Step::WriteImage).await;
    (old.metadata.uid, old.metadata.resource_version) = (None, None);
    world.api().create(&Default::default(), &old).await.unwrap();
    world.ready_boot_id(&node).await;
    world.sim().hold_installer(false);

    replace.await.unwrap().failed_with(&["JoinTimeout", &node, "does not come from this install"]);
    assert!(world.join_tokens().await.is_empty());
}

#[tokio::test]
async fn a_node_that_comes_too_late_is_not_shown_as_ready() {
    let (world, node) = World::allocated(&[]).await;
    world.sim().hold_kubelet(true);
    world.create("MachineOperation", "replace", json!({"operationKind": "HostReplace", "machineRef": node})).await;
    let mut token = eventually("a token is minted", async || world.join_tokens().await.pop()).await;
    world.patch::<MachineOperation>("replace", json!({"spec": {"cancel": true}})).await;
    world.finished("replace").await;

    // As for a kubelet that had its certificate in time, but whose CNI came late.
    (token.metadata.uid, token.metadata.resource_version) = (None, None);
    kube::Api::namespaced(world.lab.client(), "kube-system").create(&Default::default(), &token).await.unwrap();
    world.sim().hold_kubelet(false);
    let names_taint =
        |it: &Machine| it.status.iter().flat_map(|it| &it.message).any(|it| it.contains("machineops.dev/startup"));
    assert_eq!(world.wait_for(&node, "names the taint", names_taint).await.status.unwrap().phase, MachinePhase::Failed);
}

#[tokio::test]
async fn b19_a_token_of_five_seconds_serves_a_boot_of_fifteen_that_was_queued_first() {
    let (world, node) = World::allocated(&["--join-token-ttl=5s"]).await;
    let spec = json!({"operationKind": "HostReplace", "machineRef": node, "dependsOn": ["first"]});
    world.create("MachineOperation", "replace", spec).await;
    world.operation_says("replace", "waiting for").await;
    assert!(world.join_tokens().await.is_empty());
    world.sim().hold_kubelet(true);
    world.create("MachineOperation", "first", json!({"operationKind": "HostPowerOn", "machineRef": node})).await;

    let joining = world.reaches(OperationKind::HostReplace, Step::JoinNode).await;
    let milestones = ["BootLoaderDownloaded", "BootImageWritten", "CloudInitDone"];
    assert_eq!(
        milestones.map(|it| reason(&joining.target().unwrap().conditions, it)),
        ["Succeeded", "Succeeded", "Pending"]
    );
    world.machine_shows(&node, "Ready", "Joining").await;
    tokio::time::sleep(std::time::Duration::from_secs(15)).await;
    world.sim().hold_kubelet(false);
    assert_eq!(world.failure_of("replace").await, "none");
    assert!(world.join_tokens().await.is_empty());
}

#[tokio::test]
async fn b20_a_node_of_the_same_name_that_is_someone_elses_is_never_deleted() {
    let (world, node) = World::allocated(&[]).await;
    world.kubectl("machine power-off web --force").await.succeeded();
    world.kubectl(&format!("delete node {node}")).await.succeeded();
    world.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node}, "spec": {"providerID": "other://1"}})).await;
    world.allocation_shows("web", "Registered", "NodeConflict").await;
    world.fails_harmlessly(&node, "machine replace web --force", &["NodeConflict"]).await;
    world.kubectl("machine release web --force").await.succeeded();
    assert_eq!(world.get::<Node>(&node).await.unwrap().spec.unwrap().unschedulable, None);
}

#[tokio::test]
async fn b21_a_node_that_never_comes_or_has_another_name_ends_in_a_timeout_that_names_the_right_one() {
    let (mut world, node) = World::allocated(&[]).await;
    world.stop_operator().await;
    world.start_operator(&["--join-timeout=3s"]).await;
    world.sim().hold_kubelet(true);
    let expected = format!("Node {node} has not registered");
    world.kubectl("machine replace web --force").await.failed_with(&["JoinTimeout", &expected]);

    let replace = world.spawn("machine replace web --force");
    world.reaches(OperationKind::HostReplace, Step::JoinNode).await;
    let info = json!({"nodeInfo": {"systemUUID": world.lab.servers()[0].hardware.nameplate().uuid.to_string()}});
    let stray = serde_json::from_value(json!({"metadata": {"name": "localhost.localdomain"}, "status": info})).unwrap();
    world.api::<Node>().create(&Default::default(), &stray).await.unwrap();
    replace.await.unwrap().failed_with(&["JoinTimeout", &expected, "localhost.localdomain"]);
    assert!(world.join_tokens().await.is_empty());
}

#[tokio::test]
async fn cluster_info_comes_from_the_cluster_and_the_endpoint_from_its_flag() {
    let world = CloudWorld::start(&["--api-server-endpoint= https://127.0.0.1:1 "]).await;
    world.cloud.state().kubelets_held = true;
    world.kubectl("create configmap aks-cluster-metadata -n kube-public").await.succeeded();
    let labels = json!({"kubernetes.azure.com/cluster": "group"});
    world.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "managed", "labels": labels}})).await;
    let spec = json!({"classRef": {"name": "vms"}, "userData": {"flavor": "Agent"}});
    world.create("MachineAllocation", "a", spec).await;
    let begin = eventually("it is begun", async || world.cloud.calls(Action::Allocate, Verb::Begin).pop()).await;

    let config: Value = serde_saphyr::from_str(begin.user_data.unwrap().expose_secret()).unwrap();
    let agent: Value = serde_json::from_str(config["write_files"][0]["content"].as_str().unwrap()).unwrap();
    let version = world.lab.client().apiserver_version().await.unwrap().git_version;
    let ca = std::fs::read_to_string(world.lab.dir().join("pki/ca.crt")).unwrap();
    assert_eq!(
        agent["Cluster"],
        json!({"CaCertBase64": BASE64_STANDARD.encode(ca), "ClusterDNS": "10.96.0.10", "Version": version})
    );
    let (kubelet, labels) = (&agent["Kubelet"], &agent["Kubelet"]["Labels"]);
    let found =
        [&kubelet["ApiServer"], &labels["kubernetes.azure.com/managed"], &labels["kubernetes.azure.com/cluster"]];
    assert_eq!(found, ["https://127.0.0.1:1", "false", "group"]);
}
