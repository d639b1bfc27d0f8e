//! The operator with a plugin in another process, and in another language.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use machineops_crds::{MachineAllocation, MachineOperation};
use machineops_lab::services::{PythonExample, Service};
use serde_json::json;

use crate::support::services::{ALLOCATE, RELEASE, REPLACE};
use crate::support::{World, eventually, message, until};

/// Returns the flag that names the plugin, too.
async fn with_example(world: &World) -> (PythonExample, String) {
    let example = PythonExample::new(world.lab.dir());
    world.describe_service(&example).await;
    let flag = format!("--plugin=Example={}", example.address());
    (example, flag)
}

async fn an_operation_waits_for_the_plugin(world: &World, words: &str) {
    let waits = |it: &MachineOperation| !it.is_finished() && json!(it.status).to_string().contains(words);
    eventually(&format!("an operation says {words}"), async || world.list().await.into_iter().find(waits)).await;
}

#[tokio::test]
async fn the_python_example_allocates_replaces_and_releases_also_when_it_is_killed_in_each() {
    let mut world = World::without_servers().await;
    let (example, flag) = with_example(&world).await;
    example.start().await.unwrap();
    world.start_operator(&[&flag]).await;
    let fleet = &example.front().fleet;
    for is_killed in [false, true] {
        let (before, mut boot_ids) = (fleet.verbs().len(), Vec::new());
        for command in [ALLOCATE, REPLACE, RELEASE] {
            let installs = || fleet.verbs().iter().filter(|verb| **verb == "install").count();
            let (earlier, is_held) = (installs(), is_killed && command == RELEASE);
            // A release is over in one call, so it is held in its drain until the plugin is dead.
            if is_held {
                let node = world.web_machine().await.name_any();
                world.run_pod(&node, "held", |pod| pod["metadata"]["finalizers"] = json!(["example.com/hold"])).await;
            }
            let running = world.spawn(command);
            if is_held {
                world.reaches(machineops_crds::OperationKind::HostRelease, machineops_crds::Step::Drain).await;
                example.kill();
                world
                    .kubectl(r#"patch pod held --type merge --patch {"metadata":{"finalizers":null}}"#)
                    .await
                    .succeeded();
            } else if is_killed {
                until("the server is ordered", || installs() > earlier).await;
                example.kill();
            }
            if is_killed {
                an_operation_waits_for_the_plugin(&world, "cannot be reached").await;
                example.start().await.unwrap();
            }
            running.await.unwrap().succeeded();
            if command != RELEASE {
                boot_ids.push(world.ready_boot_id(&world.web_machine().await.name_any()).await);
            }
        }
        until("the server goes", || fleet.running().is_empty()).await;
        assert!(boot_ids[0] != boot_ids[1] && world.list::<Node>().await.is_empty());
        assert_eq!(
            fleet.verbs()[before..].iter().filter(|verb| **verb != "off").collect::<Vec<_>>(),
            [&"install", &"install", &"delete"]
        );
        world.forget_web().await;
    }
}

#[tokio::test]
async fn a_plugin_that_is_absent_or_frozen_holds_up_only_its_own_operations() {
    let mut world = World::empty(Default::default()).await;
    let (example, flag) = with_example(&world).await;
    let flags = [&flag, "--provider-timeout=3s"];
    world.start_operator(&flags).await;
    let class = world.class_shows("workers", "Ready", "PluginUnavailable").await;
    assert!(message(class.conditions(), "Ready").contains("example.sock cannot be reached"));
    world.create("MachineAllocation", "web", json!({"classRef": {"name": "workers"}})).await;
    world.lab.apply(&world.lab.manifests().replace(": worker", ": metal")).await.unwrap();
    world.allocate_from("metals", "db").await;
    example.start().await.unwrap();
    world.allocation_shows("web", "Allocated", "Allocated").await;

    example.set_frozen(true).unwrap();
    let replacing = world.spawn(REPLACE);
    an_operation_waits_for_the_plugin(&world, "did not answer within 3s").await;
    // The operator comes back to a plugin that has never described itself to it.
    world.kill_operator().await;
    world.start_operator(&flags).await;
    world.kubectl("machine replace db --force").await.succeeded();
    assert!(!replacing.is_finished());
    example.set_frozen(false).unwrap();
    replacing.await.unwrap().succeeded();
    world.kubectl(RELEASE).await.succeeded();
    world.forget_web().await;
    world.goes::<MachineAllocation>("web").await;
}
