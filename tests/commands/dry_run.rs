use kube::ResourceExt;
use machineops_crds::{Host, MachineAllocation, MachineConfiguration, MachineOperation, MachineReview};
use serde_json::{Value, json};

use crate::support::{HOST, World};

/// All that a dry run must leave alone.
async fn state(world: &World) -> Value {
    let hosts: Vec<_> = world.list::<Host>().await.into_iter().map(|it| (it.metadata.annotations, it.spec)).collect();
    let allocations: Vec<_> =
        world.list::<MachineAllocation>().await.into_iter().map(|it| (it.metadata.annotations, it.spec)).collect();
    let operations: Vec<_> = world.list::<MachineOperation>().await.iter().map(ResourceExt::name_any).collect();
    let pods = world.pods().list(&Default::default()).await.unwrap();
    let pods: Vec<_> = pods.into_iter().map(|pod| (pod.metadata.name, pod.metadata.deletion_timestamp)).collect();
    let mut others = Vec::new();
    for kinds in ["machines,machineconfigurationversions,nodes", "secrets,configmaps --all-namespaces"] {
        let listed = world.json(&format!("get {kinds}")).await;
        let told = |it: &Value| {
            json!([it["metadata"]["uid"], it["metadata"]["annotations"], it["metadata"]["finalizers"], it["spec"]])
        };
        others.extend(listed["items"].as_array().unwrap().iter().map(told));
    }
    json!([hosts, allocations, others, operations, pods, format!("{:?}", world.all_changes())])
}

#[tokio::test]
async fn a_dry_run_shows_what_would_be_lost_and_changes_nothing() {
    let world = World::start(2, &[]).await;
    let before = state(&world).await;
    let shown = world.kubectl("machine allocate --class workers --dry-run").await.succeeded();
    assert!(
        ["r1-01", "r1-02", "serial LAB", &world.lab.image().url].iter().all(|word| shown.contains(word)),
        "{shown}"
    );
    assert_eq!(state(&world).await, before);

    let node = world.allocate("web").await;
    world.guarded_pod(&node).await;
    world.run_pod(&node, "free", |_| {}).await;
    let next = format!("{}?next", world.lab.image().url);
    world.patch::<MachineConfiguration>("worker", json!({"spec": {"template": {"host": {"image": next}}}})).await;
    world.machine_shows(&node, "Synced", "ConfigurationChanged").await;
    let before = state(&world).await;

    let host = world.get::<Host>(&world.server_of(&node).name).await.unwrap();
    let disk: Value = serde_json::from_str(&host.annotations()["machineops.dev/root-disk"]).unwrap();
    let serial = host.status.unwrap().inventory.unwrap().serial.unwrap();
    let shown = world.kubectl("machine replace web --dry-run").await.succeeded();
    let line = |label: &str| shown.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim();
    assert!(line("Host").ends_with(&serial) && line("Erases").contains(disk["serial"].as_str().unwrap()), "{shown}");
    assert_eq!([line("Image now"), line("Image after")], [&world.lab.image().url, &next]);
    assert!(
        line("Blocked").contains("default/db") && line("Blocked").contains("keep-db") && shown.contains("default/free"),
        "{shown}"
    );

    let others = [
        ("release web", "Erase the disk"),
        ("replace web --to-spare", "Write the image"),
        ("power-off web", "Power off"),
        ("reboot web", "Power on"),
        ("host check -l pool=workers --mount", "r1-02"),
        ("host offer -l pool=workers", "r1-02 is offered (dry run)"),
        ("operation create all --kind HostReplace -l machineops.dev/allocation-id", "Write the image"),
    ];
    for (command, words) in others {
        let shown = world.kubectl(&format!("machine {command} --dry-run")).await.succeeded();
        assert!(shown.contains(words), "{command}: {shown}");
    }
    world.kubectl("machine soft-reboot web --dry-run").await.failed_with(&["would be refused", "UnsupportedOperation"]);
    assert_eq!(state(&world).await, before);
    assert!(world.list::<MachineReview>().await.is_empty());
}

#[tokio::test]
async fn the_steps_of_a_dry_run_are_those_that_then_run() {
    let (world, _) = World::allocated(&[]).await;
    for command in ["replace web", "reboot web", "release web"] {
        let foreseen = world.json(&format!("machine {command} --dry-run")).await["status"]["preview"]["steps"].take();
        world.kubectl(&format!("machine {command} --force")).await.succeeded();
        let told = world.json(&format!("machine describe {HOST}")).await;
        let last = told["items"].as_array().unwrap().last().unwrap();
        let steps = last["status"]["targets"][0]["steps"].as_array().unwrap();
        assert_eq!(foreseen, steps.iter().map(|step| step["name"].clone()).collect::<Value>(), "{command}");
    }
}
