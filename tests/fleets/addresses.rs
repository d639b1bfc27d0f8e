use machineops_crds::{AddressPool, OperationKind};
use serde_json::json;

use crate::support::{World, eventually, reason};

async fn pool_shows(world: &World, name: &str, type_: &str, want: &str) -> AddressPool {
    world.wait_for(name, &format!("shows {want}"), |it: &AddressPool| reason(it.conditions(), type_) == want).await
}

#[tokio::test]
async fn an_address_reaches_its_host_stays_through_a_replace_and_returns_on_release() {
    let world = World::start(3, &[]).await;
    let ranges = json!([
        {"cidr": "192.0.2.0/24", "end": "192.0.2.4", "gateway": "192.0.2.1"},
        {"cidr": "2001:db8::/64", "start": "2001:db8::10", "gateway": "fe80::1"},
    ]);
    world
        .create("AddressPool", "lan", json!({"ranges": ranges, "exclude": ["192.0.2.3"], "dns": ["192.0.2.53"]}))
        .await;
    pool_shows(&world, "lan", "Ready", "Resolved").await;
    world.create("AddressPool", "again", json!({"ranges": [{"cidr": "192.0.2.0/28"}]})).await;
    pool_shows(&world, "again", "Ready", "PoolsOverlap").await;
    world.set_class(json!({"network": {"addressPoolRef": {"name": "lan"}}})).await;

    let nodes = world.fill(2).await;
    let settings = |node: &str| world.server_of(node).simulated().unwrap().network_config().unwrap();
    let address =
        |node: &str| ["192.0.2.2/24", "192.0.2.4/24"].into_iter().find(|it| settings(node).contains(it)).unwrap();
    assert_ne!(address(&nodes[0]), address(&nodes[1]));
    let before = settings(&nodes[0]);
    assert!(["2001:db8::1", "fe80::1", "192.0.2.1", "192.0.2.53"].iter().all(|it| before.contains(it)), "{before}");
    world.kubectl(&format!("machine replace {} --force", nodes[0])).await.succeeded();
    assert_eq!(settings(&nodes[0]), before);

    world.set_class(json!({"network": {"addressPoolRef": {"name": "again"}}})).await;
    let replace = format!("machine replace {} --force", nodes[0]);
    world.kubectl(&replace).await.failed_with(&["its addresses from AddressPool lan"]);
    world.set_class(json!({"network": {"addressPoolRef": {"name": "lan"}}})).await;

    world.create("MachineAllocation", "late", json!({"classRef": {"name": "workers"}})).await;
    let status = pool_shows(&world, "lan", "Sufficient", "Exhausted").await.status.unwrap();
    assert_eq!((status.leases, json!(status.ipv4)), (2, json!({"total": 2, "used": 2, "free": 0})));
    let waiting = eventually("it waits", async || {
        world.operations_of(OperationKind::HostAllocate).await.into_iter().find(|it| !it.is_finished())
    });
    world.operation_says(&waiting.await.metadata.name.unwrap(), "waiting for AddressPool lan").await;
    let freed = address(&nodes[0]);
    world.kubectl(&format!("machine release {} --force", nodes[0])).await.succeeded();
    let late = world.allocation_shows("late", "Ready", "NodeReady").await;
    assert_eq!(address(&late.status.unwrap().machine_ref.unwrap().name), freed);

    world.kubectl("delete addresspool lan --wait=false").await.succeeded();
    pool_shows(&world, "lan", "Ready", "Leased").await;
}
