//! User data from ConfigMaps, on its way from the objects to a disk.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use machineops_crds::{MachineClass, MachineConfiguration, OperationKind, Step};
use machineops_lab::OPERATOR_NAMESPACE;
use serde_json::{Value, json};

use crate::support::{World, eventually};

fn commands(world: &World) -> Vec<String> {
    let config: Value = serde_saphyr::from_str(&world.sim().user_data().unwrap()).unwrap();
    config["runcmd"].as_array().unwrap().iter().filter_map(|command| Some(command.as_str()?.to_owned())).collect()
}

#[tokio::test]
async fn layers_merge_as_site_configuration_class_allocation_and_outlast_their_deletion_in_mid_install() {
    let world = World::start(1, &[]).await;
    let layer = |name: &str| json!({"configMapRef": {"name": name}, "values": {"last": name, name: "yes"}});
    for name in ["site", "configuration", "class", "allocation"] {
        let text = format!("runcmd: [{name} {{{{ values.last }}}} {{{{ values.site }}}}]");
        world.create_config_map(name, json!({"layer.tera": text})).await;
    }
    world.create_config_map("files", json!({"run": "true"})).await;
    world.create("Site", "west", json!({"userData": layer("site")})).await;
    world
        .patch::<MachineConfiguration>("worker", json!({"spec": {"template": {"userData": layer("configuration")}}}))
        .await;
    let class = json!({
        "provider": "Redfish",
        "siteRef": {"name": "west"},
        "hostSelector": {},
        "configurationRef": {"name": "worker"},
        "bootstrap": {"filesRef": {"name": "files"}},
        "userData": layer("class"),
    });
    world.create("MachineClass", "west", class).await;

    world.sim().hold_installer(true);
    world
        .create("MachineAllocation", "web", json!({"classRef": {"name": "west"}, "userData": layer("allocation")}))
        .await;
    world.reaches(OperationKind::HostAllocate, Step::WriteImage).await;
    let maps = Api::<ConfigMap>::namespaced(world.lab.client(), OPERATOR_NAMESPACE);
    for name in ["allocation", "files"] {
        assert!(maps.delete(name, &Default::default()).await.unwrap().is_left(), "{name} is not protected");
    }
    world.sim().hold_installer(false);
    let node = world.allocation_shows("web", "Allocated", "Allocated").await.status.unwrap().node_ref.unwrap().name;
    let layers = ["site", "configuration", "class", "allocation"].map(|name| format!("{name} allocation yes"));
    assert_eq!(commands(&world)[..4], layers);
    assert!(commands(&world)[4].contains("./run"));
    eventually("no finalizer is left", async || {
        let left = maps.list(&Default::default()).await.unwrap();
        left.iter().all(|map| map.finalizers().is_empty() && map.name_any() != "files").then_some(())
    })
    .await;

    // A replace reads the layers afresh, and finds a fault in one before the drain.
    world.fails_harmlessly(&node, "machine replace web --force", &["BootstrapFilesNotFound"]).await;
    world.patch::<MachineClass>("west", json!({"spec": {"bootstrap": null}})).await;
    world.fails_harmlessly(&node, "machine replace web --force", &["UserDataNotFound", "/allocation"]).await;
    world.create_config_map("allocation", json!({"broken": "runcmd: ["})).await;
    world.fails_harmlessly(&node, "machine replace web --force", &["BootstrapDataFailed", "allocation/broken"]).await;
}

#[tokio::test]
async fn ignition_is_refused_and_so_is_a_class_with_another_uid() {
    let (world, node) = World::allocated(&[]).await;
    let ignition = json!({"spec": {"template": {"host": {"provisioningFormat": "Ignition"}}}});
    let cases = [
        (json!({"classRef": {"name": "workers", "uid": "other"}}), "another UID"),
        (json!({"classRef": {"name": "workers"}, "consumerRef": {"kind": "K", "name": "n", "uid": "a b"}}), "a b"),
        (json!({"classRef": {"name": "workers"}, "nodeTemplate": {"labels": {"a": "b c"}}}), "b c"),
        (json!({"classRef": {"name": "workers"}}), "Ignition is not supported: use CloudInit"),
    ];
    world.patch::<MachineConfiguration>("worker", ignition).await;
    for (index, (spec, words)) in cases.into_iter().enumerate() {
        world.create("MachineAllocation", &format!("bad-{index}"), spec).await;
        let status =
            world.allocation_shows(&format!("bad-{index}"), "Allocated", "InvalidRequest").await.status.unwrap();
        assert!(status.failure_message.as_ref().unwrap().contains(words), "{status:?}");
    }
    world.fails_harmlessly(&node, "machine replace web --force", &["Ignition is not supported"]).await;
}
