//! Configurations, their versions, and drift from them.

use kube::ResourceExt;
use machineops_crds::{Machine, MachineClass, MachineConfiguration, MachineConfigurationVersion, keys};
use serde_json::json;

use crate::support::cloud::CloudWorld;
use crate::support::eventually;

async fn set_image(world: &CloudWorld, image: &str) {
    world.patch::<MachineConfiguration>("vm", json!({"spec": {"template": {"host": {"image": image}}}})).await;
}

/// Each is its number, its image, and how many Machines run it if it is deployed.
async fn versions_become(world: &CloudWorld, want: &[(i32, &str, Option<i64>)]) {
    eventually(&format!("the versions are {want:?}"), async || {
        let versions = world.list::<MachineConfigurationVersion>().await;
        let seen = versions.iter().map(|it| {
            let machines = it.status.as_ref().filter(|status| status.deployed).map(|status| status.deployed_machines);
            (it.spec.version, it.spec.template.host.image.as_deref().unwrap(), machines)
        });
        seen.eq(want.iter().copied()).then_some(())
    })
    .await;
}

#[tokio::test]
async fn an_edit_rewrites_the_latest_version_until_it_is_deployed_and_old_ones_are_pruned() {
    let world = CloudWorld::start(&[]).await;
    let numbers = async |latest, current| {
        let has_them = |it: &MachineConfiguration| {
            it.status.as_ref().is_some_and(|it| (it.latest_version, it.current_version) == (Some(latest), current))
        };
        world.wait_for("vm", &format!("is at {latest}"), has_them).await
    };
    set_image(&world, "b").await;
    versions_become(&world, &[(1, "b", None)]).await;
    assert_eq!(numbers(1, Some(1)).await.spec.revision_history_limit, 10);
    let labels = world.get::<MachineConfigurationVersion>("vm-v1").await.unwrap().labels().clone();
    assert_eq!([&labels[keys::CONFIGURATION], &labels[keys::CONFIGURATION_VERSION]], ["vm", "1"]);

    world.launch("a").await;
    versions_become(&world, &[(1, "b", Some(1))]).await;
    numbers(1, None).await;
    let edit = json!({"spec": {"template": {"host": {"image": "x"}}}});
    world.try_patch::<MachineConfigurationVersion>("vm-v1", edit).await.unwrap_err();

    set_image(&world, "c").await;
    versions_become(&world, &[(1, "b", Some(1)), (2, "c", None)]).await;
    world.kubectl("delete machineconfigurationversion vm-v2").await.succeeded();
    versions_become(&world, &[(1, "b", Some(1)), (3, "c", None)]).await;

    world.launch("b").await;
    world.create_class("pinned", json!({"configurationRef": {"name": "vm", "version": 3}})).await;
    set_image(&world, "d").await;
    world.kubectl("machine replace b --force").await.succeeded();
    set_image(&world, "e").await;
    world.kubectl("machine replace b --force").await.succeeded();
    versions_become(&world, &[(1, "b", Some(1)), (3, "c", Some(0)), (4, "d", Some(0)), (5, "e", Some(1))]).await;
    world.patch::<MachineConfiguration>("vm", json!({"spec": {"revisionHistoryLimit": 0}})).await;
    versions_become(&world, &[(1, "b", Some(1)), (3, "c", Some(0)), (5, "e", Some(1))]).await;
}

#[tokio::test]
async fn drift_is_only_reported_and_a_replace_ends_it() {
    let world = CloudWorld::start(&[]).await;
    let machine = world.launch("a").await;
    let snapshot = world.allocation_shows("a", "Drifted", "UpToDate").await.status.unwrap().snapshot;
    world.machine_shows(&machine, "Synced", "UpToDate").await;
    for wait in ["machineallocation/a", &format!("machine/{machine}"), "machineclass/vms"] {
        world.kubectl(&format!("wait --for condition=Ready {wait}")).await.succeeded();
    }

    world.create("MachineConfiguration", "other", json!({"template": {"host": {"image": "image-2"}}})).await;
    world.patch::<MachineClass>("vms", json!({"spec": {"configurationRef": {"name": "other"}}})).await;
    world.allocation_shows("a", "Drifted", "ClassRevisionChanged").await;
    world.machine_shows(&machine, "Synced", "ConfigurationChanged").await;
    assert!(world.event(&machine, "ConfigurationChanged").await.contains("kubectl machine replace"));
    assert_eq!(world.cloud.state().launches, 1);

    world.kubectl("machine replace a --force").await.succeeded();
    let status = world.allocation_shows("a", "Drifted", "UpToDate").await.status.unwrap();
    assert_eq!((status.image.as_deref(), status.snapshot), (Some("image-2"), snapshot));
    world.machine_shows(&machine, "Synced", "UpToDate").await;

    world.patch::<Machine>(&machine, json!({"spec": {"host": {"image": "image-3"}}})).await;
    world.machine_shows(&machine, "Synced", "ImageChanged").await;
    assert_eq!(world.cloud.state().launches, 2);
}

#[tokio::test]
async fn the_image_is_the_machines_else_its_configurations_else_that_of_the_best_selector() {
    let world = CloudWorld::start(&[]).await;
    world.create("Machine", "pet", json!({"provider": "Cloud", "providerID": "old"})).await;
    let replaces_with = async |want: Option<&str>| {
        world.kubectl("machine replace pet --force").await.succeeded();
        let request =
            world.cloud.calls(machineops_provider_sdk::Action::Replace, crate::support::cloud::Verb::Begin).pop();
        assert_eq!(request.unwrap().image.as_deref(), want);
    };
    replaces_with(None).await;
    for (name, priority, selector) in [
        ("low", 0, json!({})),
        ("m", 5, json!({})),
        ("n", 5, json!({})),
        ("top", 9, json!({"matchLabels": {"a": "b"}})),
    ] {
        let spec = json!({"priority": priority, "machineSelector": selector, "template": {"host": {"image": name}}});
        world.create("MachineConfiguration", name, spec).await;
    }
    replaces_with(Some("m")).await;
    world.patch::<Machine>("pet", json!({"spec": {"configurationRef": {"name": "low", "version": 1}}})).await;
    replaces_with(Some("low")).await;
    world.patch::<Machine>("pet", json!({"spec": {"host": {"image": "own"}}})).await;
    replaces_with(Some("own")).await;
    assert_eq!(world.get::<Machine>("pet").await.unwrap().spec.provider_id.as_deref(), Some("i-4"));
    assert_eq!(world.cloud.instance_ids(), ["i-4"]);
}
