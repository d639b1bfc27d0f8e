use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use machineops_crds::{
    Host, HostState, Lifecycle, MachineAllocation, MachineConfiguration, MachineOperation, MachinePool, OperationKind,
    Step, keys,
};
use machineops_lab::{Observer, image_without_loader, sample_image};
use serde_json::{Value, json};

use crate::support::{World, eventually, message, reason};

async fn pool_shows(world: &World, type_: &str, want: &str) -> MachinePool {
    let shows = |it: &MachinePool| {
        reason(it.conditions(), type_) == want
            && it.status.as_ref().unwrap().observed_generation == it.metadata.generation
    };
    world.wait_for("web", &format!("shows {want}"), shows).await
}

async fn create_pool(world: &World, mut spec: Value) {
    spec["classRef"] = json!({"name": "workers"});
    world.create("MachinePool", "web", spec).await;
    pool_shows(world, "Ready", "Scaled").await;
}

async fn spare_nodes(world: &World) -> Vec<String> {
    let is_spare = |node: &&Node| json!(node.spec).to_string().contains(keys::SPARE);
    world.list::<Node>().await.iter().filter(is_spare).map(Node::name_any).collect()
}

#[tokio::test]
async fn a_pool_spreads_promotes_its_spare_and_gives_back_the_unhealthy_first() {
    let world = World::start(5, &[]).await;
    world.kubectl("label host r1-05 machineops.dev/rack=r2 --overwrite").await.succeeded();
    create_pool(&world, json!({"replicas": 2, "spares": 1})).await;
    assert_eq!(world.get::<Host>("r1-05").await.unwrap().state(), HostState::Claimed);
    let [spare] = spare_nodes(&world).await.try_into().unwrap();

    world.patch::<MachinePool>("web", json!({"spec": {"replicas": 3, "spares": 0}})).await;
    pool_shows(&world, "Ready", "Scaled").await;
    eventually("the taint goes", async || spare_nodes(&world).await.is_empty().then_some(())).await;
    world.publish("new", sample_image()).await;
    pool_shows(&world, "Drifted", "ClassRevisionChanged").await;
    assert_eq!(world.writes().iter().sum::<usize>(), 3);

    let oldest = world.get::<MachineAllocation>("web-1").await.unwrap().status.unwrap().machine_ref.unwrap().name;
    world.kill_node(&oldest).await;
    world.wait_for("web", "misses one", |it: &MachinePool| it.status.as_ref().unwrap().ready_replicas == 2).await;
    let manage = async |how| {
        drop(world.patch::<Host>(&world.server_of(&oldest).name, json!({"spec": {"management": how}})).await)
    };
    manage("Manual").await;
    world.host_shows_its_spec(&world.server_of(&oldest).name).await;
    world.kubectl("scale machinepool web --replicas 2").await.succeeded();
    // The Manual one stays, and has spent the budget that the others would need.
    let held = pool_shows(&world, "Ready", "Scaling").await;
    assert!(message(held.conditions(), "Ready").contains("web-1 is busy, or must not be disrupted"));
    assert!(world.list::<MachineAllocation>().await.iter().all(|it| it.spec.lifecycle == Lifecycle::Active));
    manage("Managed").await;
    world.goes::<MachineAllocation>("web-1").await;
    pool_shows(&world, "Ready", "Scaled").await;
    world.ready_boot_id(&spare).await;
    assert!(!world.server_of(&oldest).has_partition_table().unwrap());

    world.kubectl("delete machinepool web").await.succeeded();
    let left = world.list::<MachineAllocation>().await;
    assert!(left.len() == 2 && left.iter().all(|it| it.owner_references().is_empty()));
}

#[tokio::test]
async fn a_pool_updates_in_place_stops_at_a_bad_image_and_is_undone() {
    let world = World::start(2, &[]).await;
    world.patch::<MachineConfiguration>("worker", json!({"spec": {"updateStrategy": {"type": "RollingUpdate"}}})).await;
    create_pool(&world, json!({"replicas": 2, "paused": true})).await;
    let (image, observer) = (world.publish("new", sample_image()).await, Observer::start(&world.lab).await.unwrap());
    pool_shows(&world, "Drifted", "Paused").await;
    world.kubectl("machine resume pool/web").await.succeeded();
    assert_eq!(world.failure_of("web-update-1").await, "none");
    pool_shows(&world, "Drifted", "UpToDate").await;
    assert_eq!(world.writes(), [2, 2]);

    world.publish("bad", image_without_loader()).await;
    let first = world.reaches(OperationKind::HostReplace, Step::JoinNode).await.name_any();
    world.patch::<MachineOperation>(&first, json!({"spec": {"timeout": "1s"}})).await;
    pool_shows(&world, "Drifted", "UpdateStopped").await;
    world.kubectl("machine undo web --force").await.succeeded();
    pool_shows(&world, "Drifted", "UpToDate").await;
    pool_shows(&world, "Ready", "Scaled").await;
    assert_eq!((world.writes(), observer.worst().servers), (vec![4, 2], 1));
    assert!(world.lab.servers().iter().all(|server| server.has_image(&image).unwrap()));

    world.publish("better", sample_image()).await;
    world.goes::<MachineOperation>("web-update-2").await;
    pool_shows(&world, "Drifted", "UpToDate").await;

    let window = json!({"maintenanceWindow": {"start": "22:00", "end": "06:00", "timeZone": "Europe/Nowhere"}});
    world.patch::<MachinePool>("web", json!({"spec": {"updateStrategy": {"rollout": window}}})).await;
    pool_shows(&world, "Ready", "InvalidSpec").await;
}

#[tokio::test]
async fn an_update_onto_spares_has_the_new_node_ready_before_the_old_one_goes() {
    let world = World::start(2, &[]).await;
    create_pool(&world, json!({"replicas": 1, "updateStrategy": {"type": "OntoSpares"}})).await;
    let old = world.list::<Node>().await[0].name_any();
    let free = world.lab.servers().iter().find(|server| !old.starts_with(&server.name)).unwrap();
    free.simulated().unwrap().hold_kubelet(true);
    let image = world.publish("new", sample_image()).await;
    world.reaches(OperationKind::HostAllocate, Step::JoinNode).await;
    assert_eq!(world.operations_of(OperationKind::HostRelease).await, []);

    free.simulated().unwrap().hold_kubelet(false);
    world.goes::<MachineAllocation>("web-1").await;
    pool_shows(&world, "Drifted", "UpToDate").await;
    assert!(free.has_image(&image).unwrap() && world.get::<Node>(&old).await.is_none());

    world.kubectl("machine undo web --force").await.succeeded();
    world.goes::<MachineAllocation>("web-2").await;
    assert!(world.server_of(&old).has_image(world.lab.image()).unwrap());
}

#[tokio::test]
async fn a_member_that_is_replaced_by_a_spare_is_replaced_once() {
    let world = World::start(3, &[]).await;
    create_pool(&world, json!({"replicas": 1})).await;
    world.kubectl("machine replace web-1 --to-spare --force").await.succeeded();
    world.goes::<MachineAllocation>("web-1").await;
    pool_shows(&world, "Ready", "Scaled").await;
    let [left] = world.list::<MachineAllocation>().await.try_into().unwrap();
    assert!(left.labels().contains_key(keys::SPARE_FOR) && world.writes().iter().sum::<usize>() == 2);
}
