//! Retirement, and each way in which a release can be held up and ended.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use machineops_crds::{Host, HostState, Machine, MachineAllocation, MachineOperation, OperationKind, Step, keys};
use machineops_lab::faults::Fault;
use serde_json::{Value, json};

use crate::support::cloud::CloudWorld;
use crate::support::{HOST, World, message};

const NO_FINALIZERS: &str = r#"--type merge -p {"metadata":{"finalizers":null}}"#;

async fn annotate(world: &World, key: &str, value: Value) {
    world.patch::<MachineAllocation>("web", json!({"metadata": {"annotations": {key: value}}})).await;
}

#[tokio::test]
async fn each_signal_fences_for_good_and_destroys_nothing() {
    let kind =
        json!({"group": "scheduling.k8s.io", "version": "v1", "kind": "PriorityClass", "resource": "priorityclasses"});
    let world = CloudWorld::with_chart_values(json!({"consumers": [kind]}), &[]).await;
    let ask = async |name: &str, kind: &str, uid: &str| {
        let consumer = json!({"apiGroup": "scheduling.k8s.io", "kind": kind, "name": name, "uid": uid});
        world.create("MachineAllocation", name, json!({"classRef": {"name": "vms"}, "consumerRef": consumer})).await;
    };
    for name in ["gone", "terminating", "machine", "other-uid"] {
        let uid = world
            .kubectl(&format!("create priorityclass {name} --value 1 -o jsonpath={{.metadata.uid}}"))
            .await
            .succeeded();
        ask(name, "PriorityClass", if name == "other-uid" { "other" } else { &uid }).await;
    }
    ask("unwatched", "Other", "any").await;
    world.allocation_shows("other-uid", "Fenced", "ConsumerGone").await;
    let mut machines = Vec::new();
    for name in ["gone", "terminating", "machine", "unwatched"] {
        machines
            .push(world.allocation_shows(name, "Ready", "NodeReady").await.status.unwrap().machine_ref.unwrap().name);
    }

    world
        .kubectl(r#"patch priorityclass terminating --type merge -p {"metadata":{"finalizers":["a.b/c"]}}"#)
        .await
        .succeeded();
    let delete = format!("delete --wait=false priorityclass/gone priorityclass/terminating machine/{}", machines[2]);
    world.kubectl(&delete).await.succeeded();
    let signals = [("gone", "ConsumerGone"), ("terminating", "ConsumerTerminating"), ("machine", "MachineDeleting")];
    for ((name, signal), machine) in signals.into_iter().zip(&machines) {
        let allocation = world.allocation_shows(name, "Fenced", signal).await;
        assert!(message(allocation.conditions(), "Released").contains(&format!("kubectl machine release {name}")));
        assert!(world.get::<Machine>(machine).await.unwrap().spec.fenced);
        world.kubectl(&format!("machine reboot {name} --force")).await.failed_with(&["MachineFenced"]);
    }
    world.kubectl(&format!("patch machine {} {NO_FINALIZERS}", machines[2])).await.succeeded();
    world
        .wait_for("machine", "has no Machine", |it: &MachineAllocation| {
            it.status.as_ref().unwrap().machine_ref.is_none()
        })
        .await;
    world.allocation_shows("machine", "Fenced", "MachineDeleting").await;
    assert_eq!((world.cloud.instance_ids().len(), world.list::<Node>().await.len()), (4, 4));

    // A Machine that vanished is made again for the release.
    world.kubectl("machine release machine --force").await.succeeded();
    world.allocation_shows("machine", "Fenced", "LifecycleReleased").await;
    assert_eq!((world.cloud.instance_ids().len(), world.list::<Node>().await.len()), (3, 3));
}

#[tokio::test]
async fn an_operation_or_a_snapshot_that_vanishes_heals() {
    let mut world = World::start(1, &[]).await;
    world.sim().hold_kubelet(true);
    world.create("MachineAllocation", "web", json!({"classRef": {"name": "workers"}})).await;
    let vanish = async |world: &World, operation: MachineOperation| {
        world.kubectl(&format!("delete --wait=false machineoperation {}", operation.name_any())).await.succeeded();
        world.kubectl(&format!("patch machineoperation {} {NO_FINALIZERS}", operation.name_any())).await.succeeded();
    };
    let launch = world.reaches(OperationKind::HostAllocate, Step::JoinNode).await;
    world.stop_operator().await;
    vanish(&world, launch).await;
    world.start_operator(&[]).await;
    world.allocation_shows("web", "Allocated", "AllocateOperationMissing").await;

    annotate(&world, keys::SNAPSHOT, Value::Null).await;
    world
        .wait_for("web", "has its snapshot", |it: &MachineAllocation| it.annotations().contains_key(keys::SNAPSHOT))
        .await;

    world.sim().hold_installer(true);
    world.patch::<MachineAllocation>("web", json!({"spec": {"lifecycle": "Released"}})).await;
    let release = world.reaches(OperationKind::HostRelease, Step::EraseDisk).await;
    world.stop_operator().await;
    vanish(&world, release).await;
    world.start_operator(&[]).await;
    world.allocation_shows("web", "Released", "ReleaseFailed").await;
    let shown = world.kubectl("machine resolve web").await.succeeded();
    assert!(["ReleaseOperationMissing", "--retry", "--abandon"].iter().all(|word| shown.contains(word)), "{shown}");

    world.sim().hold_installer(false);
    world.kubectl("machine resolve web --retry").await.failed_with(&["erases", "--force"]);
    world.kubectl("machine resolve web --retry --force").await.succeeded();
    assert_eq!((world.has_partition_table(), world.bmc().media(), world.join_tokens().await.len()), (false, None, 0));
    world.kubectl("machine resolve web --retry --force").await.failed_with(&["no release of web has failed"]);
}

#[tokio::test]
async fn a_release_whose_name_is_taken_is_retried_under_another() {
    let (world, node) = World::allocated(&[]).await;
    world.create("MachineOperation", &format!("{node}-release"), json!({"operationKind": "HostPowerOn"})).await;
    world.fails_harmlessly(&node, "machine release web --force", &["ProviderConflict"]).await;
    world.kubectl("machine resolve web --retry --force").await.succeeded();
    assert!(!world.has_partition_table());
}

#[tokio::test]
async fn abandoning_needs_no_record_touches_nothing_and_says_who_decided() {
    let (mut world, node) = World::allocated(&[]).await;
    let changes = world.all_changes();
    annotate(&world, keys::ABANDONED_BY, json!("nobody")).await;
    world.stop_operator().await;
    annotate(&world, keys::SNAPSHOT, Value::Null).await;
    world
        .kubectl(r#"patch machineallocation web --subresource status --type merge -p {"status":null}"#)
        .await
        .succeeded();
    world.start_operator(&[]).await;
    let held = world.allocation_shows("web", "Allocated", "SnapshotMissing").await;
    assert!(message(held.conditions(), "Allocated").contains("kubectl machine resolve web --abandon"));
    annotate(&world, keys::LEDGER, json!("{")).await;
    world.allocation_shows("web", "Allocated", "InvalidRecord").await;
    world.kubectl("machine release web --force").await.failed_with(&[keys::LEDGER, "resolve web --abandon"]);
    assert!(world.kubectl("machine resolve web").await.succeeded().contains("kubectl machine resolve web --abandon"));

    world.kubectl("machine resolve web --abandon").await.failed_with(&["keeps running", "--force"]);
    world.kubectl("machine resolve web --abandon --force").await.succeeded();
    let person = world.kubectl("auth whoami -o jsonpath={.status.userInfo.username}").await.succeeded();
    assert!(world.event("web", "Abandoned").await.starts_with(&person));
    assert!(world.allocation_shows("web", "Released", "Abandoned").await.finalizers().is_empty());
    let host = world.host_becomes(HOST, HostState::Quarantined).await;
    assert!(host.spec.claim_ref.is_none() && host.status.unwrap().message.unwrap().contains(&person));
    assert!(world.list::<Machine>().await.is_empty() && world.all_changes() == changes);
    world.ready_boot_id(&node).await;
}

#[tokio::test]
async fn a_host_and_a_machine_whose_allocation_was_torn_away_can_be_freed() {
    let (mut world, node) = World::allocated(&[]).await;
    world.stop_operator().await;
    world.kubectl(&format!("delete --wait=false machineallocation/web host/{HOST} machine/{node}")).await.succeeded();
    world.kubectl(&format!("patch machineallocation web {NO_FINALIZERS}")).await.succeeded();
    world.start_operator(&[]).await;
    let machine = world.machine_shows(&node, "DeletionBlocked", "Allocated").await;
    assert!(message(machine.conditions(), "DeletionBlocked").contains(&format!("resolve machine/{node} --abandon")));

    world.kubectl("machine release host/r1-01 --force").await.failed_with(&["is gone", "resolve host/r1-01 --abandon"]);
    world.kubectl("machine resolve host/r1-01 --abandon --force").await.succeeded();
    world.goes::<Host>(HOST).await;
    world.goes::<Machine>(&node).await;
    world.event(HOST, "Abandoned").await;
    assert!(world.is_on() && world.has_partition_table());
}

#[tokio::test]
async fn b10_a_secret_that_went_with_its_namespace_is_named_with_the_way_out() {
    let (mut world, node) = World::allocated(&[]).await;
    world.stop_operator().await;
    world.kubectl("delete namespace machineops-system").await.succeeded();
    world.kubectl("create namespace machineops-system").await.succeeded();
    world.lab.apply(include_str!("../deploy/manifests.yaml")).await.unwrap();
    let token = world.kubectl("create token machineops -n machineops-system").await.succeeded();
    let file = world.lab.operator_kubeconfig();
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["token"] = json!(token.trim());
    std::fs::write(file, kubeconfig.to_string()).unwrap();
    world.start_operator(&[]).await;
    world.kubectl(&format!("delete --wait=false machine/{node} machineallocation/web host/{HOST}")).await.succeeded();
    let words = ["AuthSecretNotFound", "Secret machineops-system/bmc", "kubectl machine resolve web"];
    world.fails_harmlessly(&node, "machine release web --force", &words).await;
    let held = world.allocation_shows("web", "Released", "ReleaseFailed").await;
    assert!(words.iter().all(|word| message(held.conditions(), "Released").contains(word)));

    world.kubectl("machine resolve web --abandon --force").await.succeeded();
    world.goes::<Host>(HOST).await;
    world.goes::<Machine>(&node).await;
    world.goes::<MachineAllocation>("web").await;
}

#[tokio::test]
async fn kubectl_replace_drops_every_record_and_the_release_still_deletes_the_instance() {
    let world = CloudWorld::start(&[]).await;
    let machine = world.launch("web").await;
    world.kubectl(&format!("delete machineoperation {machine}-allocate")).await.succeeded();
    let manifest = world.lab.dir().join("web.json");
    for lifecycle in ["Active", "Released"] {
        let spec = json!({"classRef": {"name": "vms"}, "lifecycle": lifecycle});
        let object = json!({"apiVersion": "machineops.dev/v1alpha1", "kind": "MachineAllocation", "metadata": {"name": "web"}, "spec": spec});
        std::fs::write(&manifest, object.to_string()).unwrap();
        world.kubectl(&format!("replace -f {}", manifest.display())).await.succeeded();
        world
            .wait_for("web", "has its snapshot", |it: &MachineAllocation| it.annotations().contains_key(keys::SNAPSHOT))
            .await;
    }
    world.allocation_shows("web", "Released", "Released").await;
    assert_eq!((world.cloud.instance_ids().len(), world.list::<MachineOperation>().await.len()), (0, 1));
}

#[tokio::test]
async fn deleting_an_install_before_it_has_written_does_not_make_the_release_erase() {
    let (world, faults) = World::with_faults(1, &[]).await;
    world.sim().hold_installer(true);
    world.create("MachineAllocation", "web", json!({"classRef": {"name": "workers"}})).await;
    let install = world.reaches(OperationKind::HostAllocate, Step::WriteImage).await;
    faults.aim("PATCH /apis/machineops.dev/v1alpha1/machineallocations/", Fault::Conflict);
    world.kubectl(&format!("delete machineoperation {}", install.name_any())).await.succeeded();
    world.allocation_shows("web", "Allocated", "Cancelled").await;
    world.kubectl("machine release web --force").await.succeeded();
    assert_eq!((world.sim().installer_boots(), world.sim().disk_writes()), (1, 0));

    // As after a backup that read the Host before the release, and the allocation after it.
    let id = install.labels()[keys::ALLOCATION_ID].clone();
    world.patch::<Host>(HOST, json!({"spec": {"claimRef": {"name": "web", "id": id}}})).await;
    world.kubectl("machine release r1-01 --force").await.failed_with(&["resolve r1-01 --abandon"]);
    world.kubectl("machine resolve r1-01 --abandon --force").await.succeeded();
    assert_eq!(world.host_becomes(HOST, HostState::Quarantined).await.spec.claim_ref, None);
}
