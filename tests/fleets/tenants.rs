use futures::future::join_all;
use kube::ResourceExt;
use machineops_crds::{Host, HostState, MachineAllocation, MachineOperation, OperationKind, keys};
use machineops_lab::{LabConfig, Servers};
use serde_json::json;

use crate::support::{HOST, World, eventually, reason};

#[tokio::test]
async fn a_host_changes_tenant_only_after_a_full_erase_and_naming_a_tenant_needs_a_right() {
    let chart_values = json!({"people": {"operator": [{"kind": "User", "name": "on-call"}]}});
    let mut world =
        World::empty(LabConfig { servers: Servers::Simulated(1), chart_values, ..LabConfig::default() }).await;
    // A full erase writes all of it.
    std::fs::File::options().write(true).open(world.sim().disk_path()).unwrap().set_len(128 << 20).unwrap();
    world.start_operator(&[]).await;
    world.quick_start().await;
    world.policies_hold("on-call").await;
    let give_to = async |spec| drop(world.patch::<Host>(HOST, json!({"spec": spec})).await);
    give_to(json!({"tenant": "red"})).await;
    let allocate = "machine allocate --class workers --as on-call --name";
    world.kubectl(&format!("{allocate} red --tenant red")).await.failed_with(&["verb use on tenants/red"]);
    world.host_shows_its_spec(HOST).await;
    assert!(
        world.kubectl(&format!("{allocate} none --dry-run")).await.succeeded().contains("belongs to the tenant red")
    );

    let rule =
        json!({"apiGroups": ["machineops.dev"], "resources": ["tenants"], "resourceNames": ["red"], "verbs": ["use"]});
    world.apply(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "red"}, "rules": [rule]})).await;
    world.kubectl("create clusterrolebinding red --clusterrole red --user on-call").await.succeeded();
    world.kubectl(&format!("{allocate} red --tenant red")).await.succeeded();
    world.kubectl("label malloc red machineops.dev/quota-seat- --as on-call").await.failed_with(&["verb configure"]);
    world.create("MachineAllocation", "own", json!({"classRef": {"name": "nothing"}})).await;
    let id = world.get::<Host>(HOST).await.unwrap().spec.claim_ref.unwrap().id;
    let forge = format!("label malloc own machineops.dev/allocation-id={id} --overwrite --as on-call");
    world.kubectl(&forge).await.failed_with(&["verb configure"]);
    world.create("MachineOperation", "foreign", json!({"operationKind": "HostPowerOff", "hostRef": HOST})).await;
    assert_eq!(world.failure_of("foreign").await, "TenantMismatch");
    world.kubectl("machine host erase r1-01 --force").await.failed_with(&["not a free Host"]);
    world.kubectl("machine release red --force --as on-call").await.succeeded();

    give_to(json!({"tenant": null, "shared": true})).await;
    world.host_becomes(HOST, HostState::Available).await;
    world
        .kubectl("machine allocate --class workers --name blue --tenant blue")
        .await
        .failed_with(&["host erase r1-01"]);
    world.kubectl("machine host erase r1-01 --force").await.succeeded();
    world.allocation_shows("blue", "Ready", "NodeReady").await;
    for command in ["machine release blue --force", "machine reboot blue --force", "delete malloc blue"] {
        world.kubectl(&format!("{command} --as on-call")).await.failed_with(&["tenants/blue"]);
    }
    world.kubectl("machine release blue --force").await.succeeded();
    let erases = world.operations_of(OperationKind::HostRelease).await;
    let erase_of = |tenant| {
        json!(erases.iter().find(|it| it.spec.tenant.as_deref() == Some(tenant)).unwrap().target().unwrap().input.erase)
    };
    assert_eq!(
        (erase_of("blue"), erase_of("red")["policy"].clone()),
        (json!({"policy": "Full", "disks": "All"}), json!("Metadata"))
    );
    assert!(!world.get::<Host>(HOST).await.unwrap().annotations().contains_key(keys::LAST_TENANT));
}

#[tokio::test]
async fn allocations_that_race_for_a_quota_never_exceed_it_and_share_no_host() {
    let world = World::start(4, &[]).await;
    world.set_class(json!({"quotas": {"*": 2}})).await;
    let names = ["a", "b", "c", "d", "e"];
    join_all(names.map(|name| world.create("MachineAllocation", name, json!({"classRef": {"name": "workers"}})))).await;
    let settled = async |allocated: usize, waiting: usize| {
        eventually("each is allocated or waits", async || {
            let all = world.list::<MachineAllocation>().await;
            let with = |want| {
                all.iter()
                    .filter(|it| reason(it.conditions(), "Allocated") == want)
                    .map(|it| it.name_any())
                    .collect::<Vec<_>>()
            };
            let claims = world.list::<Host>().await.iter().filter(|host| host.spec.claim_ref.is_some()).count();
            assert!(claims <= 2);
            let ready: Vec<_> = all
                .iter()
                .filter(|it| reason(it.conditions(), "Ready") == "NodeReady")
                .map(|it| it.name_any())
                .collect();
            (ready.len() == allocated && with("QuotaExceeded").len() == waiting).then_some(ready)
        })
        .await
    };
    let first = settled(2, 3).await;
    world.kubectl(&format!("machine release {} --force", first[0])).await.succeeded();
    assert!(!settled(2, 2).await.contains(&first[0]));
}

#[tokio::test]
async fn a_free_host_that_someone_powers_on_is_not_erased_by_an_erase_that_was_waiting() {
    let world = World::start(1, &["--host-poll-interval=200ms"]).await;
    world
        .create("MachineOperation", "wipe", json!({"operationKind": "HostErase", "hostRef": HOST, "suspend": true}))
        .await;
    world.operation_says("wipe", "it is paused").await;
    world.lab.servers()[0].hardware.power_on(Default::default()).await.unwrap();
    world.wait_for(HOST, "is withdrawn", |it: &Host| it.annotations().contains_key(keys::WITHDRAWN)).await;
    world.patch::<MachineOperation>("wipe", json!({"spec": {"suspend": false}})).await;
    assert_eq!((world.failure_of("wipe").await.as_str(), world.is_on()), ("EraseNotAllowed", true));
}
