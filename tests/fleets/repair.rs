use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::Patch;
use machineops_crds::{
    Host, HostState, Lifecycle, MachineAllocation, MachineClass, MachineOperation, OperationKind, Step, keys,
};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use crate::support::{HOST, World, eventually, message};

/// The kinds of the repairs so far, with how they ended.
async fn repairs(world: &World) -> Vec<String> {
    let all = world.list::<MachineOperation>().await.into_iter().filter(|it| it.labels().contains_key(keys::REPAIR_OF));
    let ending = |it: &MachineOperation| it.failure().map_or(format!("{:?}", it.phase()), |failure| failure.reason);
    all.map(|it| format!("{:?} {}", it.spec.operation_kind, ending(&it))).collect()
}

#[tokio::test]
async fn a_dead_node_is_repaired_with_no_command_typed_unless_it_is_to_be_left_alone() {
    let (world, node) = World::allocated(&[]).await;
    world.kubectl(&format!("annotate machine {node} machineops.dev/do-not-disrupt=true")).await.succeeded();
    world.kill_node(&node).await;
    world.set_class(json!({"repair": {"after": "10ms"}})).await;
    world.class_shows("workers", "RepairAllowed", "Watching").await;
    assert_eq!(repairs(&world).await, [""; 0]);

    world.patch::<Host>(HOST, json!({"spec": {"management": "Manual"}})).await;
    world.host_shows_its_spec(HOST).await;
    world.kubectl(&format!("annotate machine {node} machineops.dev/do-not-disrupt-")).await.succeeded();
    world.set_class(json!({"repair": {"after": "20ms"}})).await;
    world.wait_for("workers", "is looked at", has_seen_it).await;
    assert_eq!(repairs(&world).await, [""; 0]);

    let changes = world.bmc().changes().len();
    world.patch::<Host>(HOST, json!({"spec": {"management": "Managed"}})).await;
    world.reaches(OperationKind::HostHardReboot, Step::AwaitKubelet).await;
    world.sim().hold_kubelet(false);
    world.finished(&format!("{node}-repair-2")).await;
    world.ready_boot_id(&node).await;
    assert_eq!(repairs(&world).await, ["HostSoftReboot UnsupportedOperation", "HostHardReboot Complete"]);
    assert_eq!((world.bmc().changes().len() - changes, world.writes()), (2, vec![1]));

    // What a person has switched off stays off.
    world.kubectl("machine power-off web --force").await.succeeded();
    world.api::<Node>().patch_status(&node, &Default::default(), &Patch::Strategic(not_ready())).await.unwrap();
    world.machine_shows(&node, "Ready", "Pending").await;
    world.set_class(json!({"repair": {"maxUnhealthy": 0}})).await;
    world.class_shows("workers", "RepairAllowed", "TooManyUnhealthy").await;
    assert_eq!((repairs(&world).await.len(), world.is_on()), (2, false));
}

fn has_seen_it(class: &MachineClass) -> bool {
    class.conditions().iter().all(|it| it.observed_generation == class.metadata.generation)
}

#[tokio::test]
async fn a_replace_that_could_not_start_for_want_of_its_image_quarantines_nothing() {
    let (world, node) = World::allocated(&[]).await;
    std::fs::remove_file(&world.lab.image().path).unwrap();
    world.kill_node(&node).await;
    world.set_class(json!({"repair": {"after": "10ms", "rebootTimeout": "2s"}})).await;
    assert_eq!(world.failure_of(&format!("{node}-repair-3")).await, "ImageNotFound");
    world.set_class(json!({"repair": {"after": "20ms"}})).await;
    world.wait_for("workers", "is looked at", has_seen_it).await;
    let lifecycle = world.get::<MachineAllocation>("web").await.unwrap().spec.lifecycle;
    assert_eq!((lifecycle, repairs(&world).await.len()), (Lifecycle::Active, 3));
}

fn not_ready() -> serde_json::Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})
}

#[tokio::test]
async fn b25_repair_stops_when_all_nodes_are_down_and_when_its_replacements_never_join() {
    let mut world = World::start(6, &[]).await;
    let nodes = world.fill(3).await;
    world.kill_operator().await;
    world.start_operator(&["--join-timeout=2s"]).await;
    world.lab.servers().iter().for_each(|server| server.simulated().unwrap().hold_kubelet(true));
    world.set_class(json!({"repair": {"after": "1h"}})).await;
    for node in &nodes {
        world.kill_node(node).await;
    }
    let class = world.class_shows("workers", "RepairAllowed", "TooManyUnhealthy").await;
    assert!(message(class.conditions(), "RepairAllowed").contains("of 3 Nodes are down"));
    world.set_class(json!({"repair": {"after": "10ms"}})).await;
    world.wait_for("workers", "is looked at", has_seen_it).await;
    assert_eq!(repairs(&world).await, [""; 0]);

    // Even with that brake off, one Node at a time is tried, and the second install that gives no Node is the last.
    world.set_class(json!({"repair": {"maxUnhealthy": "100%"}})).await;
    world.class_shows("workers", "RepairAllowed", "ReplacementsFailing").await;
    let all = eventually("all has ended", async || {
        Some(world.list::<MachineOperation>().await).filter(|all| all.iter().all(MachineOperation::is_finished))
    });
    let spans = all.await.into_iter().filter(|it| it.labels().contains_key(keys::REPAIR_OF));
    let mut spans: Vec<_> = spans.filter_map(|it| Some(it.target()?.steps.clone())).collect();
    spans.sort_by_key(|steps| steps[0].started_at.clone());
    assert!(spans.len() >= 2 && spans.windows(2).all(|pair| pair[0].last().unwrap().ended_at <= pair[1][0].started_at));
    assert_eq!(world.writes().iter().sum::<usize>(), 3 + 2);
}

#[tokio::test]
async fn a_host_that_no_remedy_brings_back_is_quarantined_and_another_takes_its_place() {
    let world = World::start(2, &[]).await;
    let node = world.allocate("web").await;
    world.kill_node(&node).await;
    world.set_class(json!({"repair": {"after": "10ms", "rebootTimeout": "2s"}, "quotas": {"*": 1}})).await;
    let replace = world.reaches(OperationKind::HostReplace, Step::JoinNode).await.name_any();
    world.patch::<MachineOperation>(&replace, json!({"spec": {"timeout": "1s"}})).await;
    world.host_becomes(&world.server_of(&node).name, HostState::Quarantined).await;
    let spare = world.list::<MachineAllocation>().await.into_iter().find(|it| it.name_any() != "web").unwrap();
    world.allocation_shows(&spare.name_any(), "Ready", "NodeReady").await;
    assert_eq!(
        repairs(&world).await,
        ["HostSoftReboot UnsupportedOperation", "HostHardReboot Timeout", "HostReplace Timeout"]
    );
    assert!(!world.server_of(&node).hardware.is_on());
}

#[tokio::test]
async fn a_sick_or_small_host_is_not_offered_and_probes_gate_the_end() {
    let world = World::start(1, &["--host-poll-interval=200ms", "--poll-interval=200ms"]).await;
    world.bmc().set_health("Critical");
    let host = world.host_becomes(HOST, HostState::Registered).await;
    assert!(host.status.unwrap().message.unwrap().contains("critical health"));
    world.bmc().set_health("Warning");
    for (minimum, free) in [
        (json!({}), 1),
        (json!({"memory": "9Ti"}), 0),
        (json!({"memory": "1Gi"}), 1),
        (json!({"cpuThreads": 999}), 0),
        (json!(null), 1),
    ] {
        world.set_class(json!({"minimum": minimum})).await;
        world
            .wait_for("workers", "counts", |it: &MachineClass| it.status.as_ref().unwrap().free_hosts == Some(free))
            .await;
    }

    let serve = async |reply: &'static str| {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                // An HTTP client takes no answer before it has asked.
                if reply.starts_with("HTTP") {
                    stream.readable().await.unwrap();
                }
                let _ = stream.write_all(reply.as_bytes()).await;
                let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
            }
        });
        port
    };
    let (well, ill) =
        (serve("HTTP/1.1 204 OK\r\n\r\n").await, serve("HTTP/1.1 503 No\r\ncontent-length: 0\r\n\r\n").await);
    let ssh = serve("welcome\r\nSSH-2.0-lab\r\n").await;
    world
        .set_class(json!({"probes": [{"tcp": {"port": well}}, {"http": {"port": well}}, {"ssh": {"port": ssh}}]}))
        .await;
    let allocating = world.spawn("machine allocate --class workers --name web");
    let install = world.reaches(OperationKind::HostAllocate, Step::Probe).await;
    world.operation_says(&install.name_any(), "no InternalIP").await;
    let (node, address) = (install.spec.machine_ref.unwrap(), json!([{"type": "InternalIP", "address": "127.0.0.1"}]));
    let patch = Patch::Strategic(json!({"status": {"addresses": address}}));
    world.api::<Node>().patch_status(&node, &Default::default(), &patch).await.unwrap();
    assert!(allocating.await.unwrap().succeeded().matches("Probe the Node").count() >= 3);

    world.set_class(json!({"probes": [{"http": {"port": ill, "path": "/healthz"}, "timeout": "500ms"}]})).await;
    world.kubectl("machine power-on web").await.failed_with(&["ProbeFailed", "/healthz answered 503"]);
}
