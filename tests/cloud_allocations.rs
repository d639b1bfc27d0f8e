//! Allocations from a provider that makes instances on demand.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use machineops_crds::{
    CapacityType, FailureReason, Machine, MachineAllocation, MachineClass, MachineOperation, OperationKind, Step, keys,
};
use machineops_provider_sdk::{Action, ExposeSecret, Plan, Progress, ProviderError, reason};
use serde_json::{Value, json};

use crate::support::cloud::{CloudWorld, Script, Verb, offering};
use crate::support::{eventually, until};

async fn ask(world: &CloudWorld, name: &str, mut spec: Value) {
    spec["classRef"] = json!({"name": "many"});
    world.create("MachineAllocation", name, spec).await;
}

async fn fails_with(world: &CloudWorld, name: &str, reason: &str) -> FailureReason {
    world.allocation_shows(name, "Allocated", reason).await.status.unwrap().failure_reason.unwrap()
}

/// The class `many`. In order of price, its available offerings are `tiny`, `spot`, `big` and `unpriced`.
async fn with_many_offerings() -> CloudWorld {
    let world = CloudWorld::start(&[]).await;
    let mut offerings =
        [("big", "8", Some("1")), ("spot", "8", Some("0.3")), ("tiny", "1", Some("0.1")), ("unpriced", "64", None)]
            .map(|(name, cpu, price)| offering(name, cpu, price))
            .to_vec();
    (offerings[1].spot, offerings[1].labels) = (true, [("tier".into(), "offering".into())].into());
    for (name, available) in [("sold-out", Some(false)), ("unknown", None)] {
        offerings.push(offering(name, "99", Some("0")));
        offerings.last_mut().unwrap().available = available;
    }
    world.cloud.state().offerings = offerings;
    world.create_config_map("region", json!({"region": "north"})).await;
    world.create_class("many", json!({"providerConfigRef": {"name": "region"}})).await;
    world
}

#[tokio::test]
async fn the_cheapest_offering_that_fits_is_launched_reported_and_released() {
    let world = with_many_offerings().await;
    let consumer = json!({"apiGroup": "example.com", "kind": "Claim", "name": "c", "uid": "c-1"});
    let template = json!({"labels": {"tier": "template", "team": "a"}});
    ask(&world, "a", json!({"resources": {"cpu": "2"}, "consumerRef": consumer, "nodeTemplate": template})).await;
    let allocation = world.allocation_shows("a", "Ready", "NodeReady").await;
    let (uid, status) = (allocation.uid().unwrap(), allocation.status.clone().unwrap());
    let labels = [keys::ALLOCATION_UID, keys::CONSUMER_UID, keys::CLASS].map(|key| &*allocation.labels()[key]);
    assert_eq!(labels, [&uid, "c-1", "many"]);

    let (name, snapshot) = (format!("many-{}", &uid.replace('-', "")[..12]), status.snapshot.unwrap());
    assert_eq!(snapshot.host_provider_id, Some(format!("planned-{name}-spot")));
    assert_eq!(
        Some(snapshot.class_revision),
        world.get::<MachineClass>("many").await.unwrap().status.unwrap().resolved_revision
    );
    let shape = [status.instance_type, status.zone, status.image, status.provider_resource_id].map(Option::unwrap);
    assert_eq!(shape, ["type-spot", "west", "planned-image", "native-i-1"]);
    assert_eq!((status.capacity_type, &*status.owned_resources[0].id), (Some(CapacityType::Spot), "i-1"));
    let node = world.get::<Node>(&name).await.unwrap();
    assert_eq!(["tier", "team", keys::CAPACITY_TYPE].map(|key| &*node.labels()[key]), ["offering", "a", "Spot"]);
    assert_eq!(
        (node.spec.unwrap().provider_id, node.status.unwrap().allocatable),
        (status.provider_id, Some(status.allocatable))
    );
    let has_node = |it: &Machine| it.spec.kubernetes.node_ref.is_some();
    assert_eq!(world.wait_for(&name, "names its Node", has_node).await.instance().unwrap().provider_id.unwrap(), "i-1");

    let [begin] = &world.cloud.calls(Action::Allocate, Verb::Begin)[..] else { panic!() };
    assert_eq!((&*begin.offering.as_ref().unwrap().name, &*begin.config["region"]), ("spot", "north"));
    assert!(begin.user_data.as_ref().unwrap().expose_secret().starts_with("#cloud-config"));
    assert!(world.cloud.calls(Action::Allocate, Verb::Poll).iter().all(|poll| poll.user_data.is_none()));
    let launch = world.get::<MachineOperation>(&format!("{name}-allocate")).await.unwrap();
    assert_eq!(launch.status.unwrap().allocation.unwrap().native_id.unwrap(), "native-i-1");
    assert!(world.kubectl("machine status").await.succeeded().contains("(Cloud)"));

    // The provider says that it is gone while it is not. That must not end the release.
    world.cloud.script(Action::Release, Verb::Poll, Script::Reply(Ok(Progress::Done)));
    world.kubectl("machine release a --force").await.succeeded();
    assert_eq!(world.cloud.calls(Action::Release, Verb::Begin)[0].owned[0].native_id.as_deref(), Some("native-i-1"));
    assert!(world.cloud.instance_ids().is_empty() && world.list::<Node>().await.is_empty());
    assert!(world.list::<Machine>().await.is_empty() && world.join_tokens().await.is_empty());
}

#[tokio::test]
async fn an_offering_that_made_nothing_gives_way_to_the_next() {
    let world = with_many_offerings().await;
    let sold_out =
        |reason| world.cloud.fail(Action::Allocate, Verb::Begin, ProviderError::give_up(reason, "none left"));
    let tried = || {
        Vec::from_iter(world.cloud.calls(Action::Allocate, Verb::Begin).into_iter().map(|it| it.offering.unwrap().name))
    };
    sold_out(reason::INSUFFICIENT_CAPACITY);
    sold_out(reason::QUOTA_EXCEEDED);
    let node = world.allocate_from("many", "a").await;
    assert_eq!(tried(), ["tiny", "spot", "big"]);
    assert_eq!(world.get::<Node>(&node).await.unwrap().labels()["node.kubernetes.io/instance-type"], "type-big");

    sold_out(reason::QUOTA_EXCEEDED);
    ask(&world, "last", json!({"resources": {"cpu": "64"}})).await;
    assert_eq!(fails_with(&world, "last", "QuotaExceeded").await, FailureReason::QuotaExceeded);
    ask(&world, "none", json!({"resources": {"cpu": "99"}})).await;
    assert_eq!(fails_with(&world, "none", "InsufficientCapacity").await, FailureReason::InsufficientCapacity);

    // Another refusal would meet the next offering too.
    sold_out("AuthFailed");
    ask(&world, "refused", json!({})).await;
    assert_eq!(fails_with(&world, "refused", "AuthFailed").await, FailureReason::AuthFailed);
    for (index, plan) in [Err(ProviderError::give_up("No", "no")), Ok(Plan::default())].into_iter().enumerate() {
        world.cloud.state().plan = Some(plan);
        ask(&world, &format!("plan-{index}"), json!({})).await;
        assert_eq!(fails_with(&world, &format!("plan-{index}"), "InvalidRequest").await, FailureReason::InvalidRequest);
    }
    assert_eq!((world.join_tokens().await.len(), tried().len(), world.cloud.state().launches), (0, 5, 1));
    world.kubectl("machine release refused --force").await.succeeded();
    assert!(world.cloud.calls(Action::Release, Verb::Begin).is_empty());
    assert_eq!(world.list::<Machine>().await.len(), 1);
}

#[tokio::test]
async fn a_name_that_is_taken_holds_the_launch_and_the_offering_is_checked_again_after() {
    let mut world = with_many_offerings().await;
    world.crash();
    ask(&world, "a", json!({})).await;
    let name =
        format!("many-{}", &world.get::<MachineAllocation>("a").await.unwrap().uid().unwrap().replace('-', "")[..12]);
    world.create("Machine", &name, json!({})).await;
    world.restart(&["--class-refresh=1s", "--allocation-recheck=200ms"]).await;
    let held = world.allocation_shows("a", "Allocated", "ProviderConflict").await;
    assert_eq!(held.status.unwrap().snapshot.unwrap().offering.name, "tiny");

    world.cloud.state().offerings.retain(|offering| offering.name != "tiny");
    world.wait_for("many", "drops it", |it: &MachineClass| it.status.as_ref().unwrap().offerings.len() == 5).await;
    world.kubectl(&format!("delete machine {name}")).await.succeeded();
    world.allocation_shows("a", "Allocated", "Allocated").await;
    let [begin] = &world.cloud.calls(Action::Allocate, Verb::Begin)[..] else { panic!() };
    assert_eq!(begin.offering.as_ref().unwrap().name, "spot");
}

#[tokio::test]
async fn whatever_a_failed_launch_may_have_made_is_found_and_deleted_by_its_release() {
    let mut world = CloudWorld::start(&[]).await;
    let refusal = || Script::Reply(Err(ProviderError::give_up("", "no")));
    let cases = [
        (vec![(Verb::Begin, Script::LoseReply), (Verb::Begin, refusal())], "OwnershipUnknown"),
        (vec![(Verb::Poll, Script::Reply(Ok(Progress::Done)))], "OwnershipUnknown"),
        (vec![(Verb::Poll, refusal())], "PermanentPollFailure"),
    ];
    for (index, (scripts, want)) in cases.into_iter().enumerate() {
        scripts.into_iter().for_each(|(verb, script)| world.cloud.script(Action::Allocate, verb, script));
        world.kubectl(&format!("machine allocate --class vms --name a{index}")).await.failed_with(&[want, "release"]);
        assert_eq!(world.cloud.instance_ids().len(), 1);
        world.kubectl(&format!("machine release a{index} --force")).await.succeeded();
        assert_eq!(world.cloud.instance_ids().len(), 0);
    }

    for _ in 0..3 {
        world.cloud.script(Action::Allocate, Verb::Begin, Script::Hang);
    }
    let allocate = world.spawn("machine allocate --class vms");
    for left in [2, 1, 0] {
        until("the launch hangs", || world.cloud.state().script.len() == left).await;
        world.restart(&[]).await;
    }
    allocate.await.unwrap().succeeded();
    assert_eq!(world.cloud.instance_ids(), ["i-4"]);
}

#[tokio::test]
async fn a_fence_takes_the_token_from_a_launch_but_lets_it_end() {
    let world = CloudWorld::start(&["--step-timeout=2s"]).await;
    world.cloud.state().slow = true;
    world.cloud.state().kubelets_held = true;
    world.create("MachineAllocation", "a", json!({"classRef": {"name": "vms"}})).await;
    until("it is polled", || !world.cloud.calls(Action::Allocate, Verb::Poll).is_empty()).await;
    let launch = world.reaches(OperationKind::HostAllocate, Step::CreateInstance).await.name_any();
    assert_eq!(world.join_tokens().await.len(), 1);

    world.kubectl("delete --wait=false machineallocation a").await.succeeded();
    world.allocation_shows("a", "Fenced", "Fencing").await;
    eventually("the token goes", async || world.join_tokens().await.is_empty().then_some(())).await;
    world.cloud.script(Action::Allocate, Verb::Poll, Script::Reply(Ok(Progress::NeedsUserData)));
    world.operation_says(&launch, "still at it. To let go").await;
    assert!(world.join_tokens().await.is_empty() && world.cloud.state().script.is_empty());
    world.cloud.state().slow = false;
    assert_eq!(world.failure_of(&launch).await, "AllocationFenced");
    let status = world.allocation_shows("a", "Fenced", "AllocationDeleting").await.status.unwrap();
    assert_eq!((status.owned_resources.len(), world.cloud.instance_ids().len()), (1, 1));
    assert!(world.cloud.calls(Action::Allocate, Verb::Cancel).is_empty());

    world.kubectl("machine release a --force").await.succeeded();
    world.goes::<MachineAllocation>("a").await;
    assert!(world.cloud.instance_ids().is_empty());
}

#[tokio::test]
async fn a_replaced_credential_is_used_only_if_it_sees_the_instance() {
    let world = CloudWorld::start(&[]).await;
    world.create_site().await;
    world.create_class("west", json!({"siteRef": {"name": "west"}})).await;
    world.allocate_from("west", "a").await;
    let replace_credential = async |account| {
        world.kubectl("delete machineoperationcredential west").await.succeeded();
        world.create_credential(account).await;
    };
    replace_credential("second").await;
    world.kubectl("machine release a --force").await.failed_with(&["AuthorityReplaced", "kubectl machine resolve a"]);
    assert_eq!((world.cloud.instance_ids().len(), world.list::<Node>().await.len()), (1, 1));

    replace_credential("first").await;
    world.allocation_shows("a", "Released", "ReleaseFailed").await;
    world.kubectl("machine resolve a --retry --force").await.succeeded();
    assert!(world.cloud.instance_ids().is_empty());
    assert!(world.event("a", "ReleaseRetried").await.contains("AuthorityReplaced"));
}

#[tokio::test]
async fn a_provider_may_leave_the_nodes_id_to_a_cloud_controller_manager() {
    let world = CloudWorld::start(&[]).await;
    world.cloud.state().sets_node_ids = true;
    for (command, id) in [("allocate --class vms --name a", "cloud:///i-1"), ("replace a --force", "cloud:///i-2")] {
        let running = world.spawn(&format!("machine {command}"));
        let has_no_id = |node: &Node| node.spec.as_ref().unwrap().provider_id.is_none();
        let node =
            eventually("a Node registers", async || world.list::<Node>().await.into_iter().find(has_no_id)).await;
        assert!(json!(node.spec).to_string().contains("node.cloudprovider.kubernetes.io/uninitialized"));
        world.patch::<Node>(&node.name_any(), json!({"spec": {"providerID": id}})).await;
        running.await.unwrap().succeeded();
        let has_it = |it: &MachineAllocation| it.status.as_ref().unwrap().provider_id.as_deref() == Some(id);
        world.wait_for("a", "has the ID", has_it).await;
    }
    world.kubectl("machine release a --force").await.succeeded();
    assert!(world.list::<Node>().await.is_empty());
}
