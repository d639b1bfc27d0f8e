//! Allocate, replace, release and power, when nothing goes wrong.

use k8s_openapi::api::core::v1::{Node, Secret};
use k8s_openapi::api::events::v1::Event;
use kube::ResourceExt;
use machineops_crds::{
    Host, HostState, Machine, MachineAllocation, MachineClass, MachineConfiguration, MachineOperation, MachinePhase,
    PowerState,
};
use machineops_lab::LabConfig;
use machineops_lab::bmc::{BmcConfig, Change};
use serde_json::json;

use crate::support::{HOST, INSTALLER_RUN, World, eventually};

fn taints(node: &Node) -> Vec<String> {
    let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let mut taints: Vec<_> = taints
        .filter(|taint| !taint.key.starts_with("node.kubernetes.io/"))
        .map(|taint| format!("{}={}:{}", taint.key, taint.value.as_deref().unwrap_or_default(), taint.effect))
        .collect();
    taints.sort();
    taints
}

/// The manifests in the README, with nothing changed but the two addresses and the checksum.
fn readme_manifests(world: &World) -> String {
    let yaml = include_str!("../README.md").split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let image = world.lab.image();
    let filled = yaml
        .replace("https://192.0.2.7", &world.bmc().url())
        .replace("https://images.example.com/worker-1.34.raw.zst", &image.url)
        .replace("sha256:<64 hex digits, of the file as served>", &image.checksum);
    assert_eq!(filled.matches("://").count(), filled.matches("://127.0.0.1:").count(), "an example address is left");
    filled
}

#[tokio::test]
async fn the_readme_takes_a_blank_server_to_a_ready_node_and_back() {
    let mut world = World::empty(LabConfig::default()).await;
    world.start_operator(&[]).await;
    let BmcConfig { username, password, .. } = BmcConfig::default();
    let secret = format!(
        "create secret generic bmc -n machineops-system --from-literal=username={username} --from-literal=password={password}"
    );
    world.kubectl(&secret).await.succeeded();
    world.lab.apply(&readme_manifests(&world)).await.unwrap();

    let shown = world.kubectl("machine allocate --class workers").await.succeeded();
    let allocation = world.list::<MachineAllocation>().await.remove(0);
    let name = format!("r1-07-{}", &allocation.id().unwrap()[..6]);
    for line in ["Attach the installer", "Write the image", "Wait for the Node", &format!("Node {name} is Ready.")] {
        assert!(shown.contains(line), "{line} in {shown}");
    }
    world.ready_boot_id(&name).await;
    assert_eq!(world.bmc().changes(), [&INSTALLER_RUN[..], &[Change::PowerOn]].concat());
    assert_eq!((world.sim().disk_writes(), world.bmc().media(), world.join_tokens().await.len()), (1, None, 0));
    world
        .wait_for(&name, "is Ready", |it: &Machine| {
            it.status.as_ref().is_some_and(|it| it.phase == MachinePhase::Ready)
        })
        .await;
    let status = world.kubectl("machine status").await.succeeded();
    assert!(status.starts_with("r1  ■\n\n■ 1 Ready\n"), "{status}");
    let row: Vec<_> = status.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(row, ["r1-07", "Claimed", "On", &name, "Ready", "-"]);

    let before = world.bmc().changes().len();
    let shown = world.kubectl(&format!("machine release {name} --force")).await.succeeded();
    assert!(
        shown.contains("Erase the disk") && shown.ends_with("Host r1-07 is released. It is Available.\n"),
        "{shown}"
    );
    assert_eq!(world.bmc().changes()[before..], [&[Change::PowerOff], &INSTALLER_RUN[..]].concat());
    assert!(!world.is_on() && !world.has_partition_table());
    assert!(world.list::<Node>().await.is_empty() && world.list::<Machine>().await.is_empty());
    let host = world.get::<Host>("r1-07").await.unwrap();
    assert_eq!(
        (host.state(), host.power_state(), &host.spec.claim_ref),
        (HostState::Available, PowerState::Off, &None)
    );

    // The same server serves again, and the old allocation can go without touching it.
    let second = world.allocate("second").await;
    world.kubectl(&format!("delete machineallocation {}", allocation.name_any())).await.succeeded();
    world.ready_boot_id(&second).await;
    assert_eq!(world.sim().disk_writes(), 3);
}

#[tokio::test]
async fn labels_taints_and_provider_id_reach_the_node_and_outlast_a_replace() {
    let world = World::start(1, &[]).await;
    let configure = async |tier: &str, taint: &str| {
        let kubernetes = json!({"nodeLabels": {"tier": tier, "team": "a"}, "registerWithTaints": [taint]});
        world.patch::<MachineConfiguration>("worker", json!({"spec": {"template": {"kubernetes": kubernetes}}})).await;
    };
    configure("old", "old=1:NoSchedule").await;
    let labels = json!({"team": "b", "node-role.kubernetes.io/worker": ""});
    let template = json!({"labels": labels, "taints": [{"key": "gpu", "effect": "PreferNoSchedule"}]});
    world.create("MachineAllocation", "web", json!({"classRef": {"name": "workers"}, "nodeTemplate": template})).await;
    let allocation = world.allocation_shows("web", "Allocated", "Allocated").await;
    let name = allocation.status.clone().unwrap().node_ref.unwrap().name;

    let old = world.get::<Node>(&name).await.unwrap();
    let label = |node: &Node, key: &str| node.labels().get(key).cloned().unwrap_or("absent".into());
    let keys = ["tier", "team", "node-role.kubernetes.io/worker", "machineops.dev/machine", "by-hand"];
    assert_eq!(keys.map(|key| label(&old, key)), ["old", "b", "", &name, "absent"]);
    assert_eq!(taints(&old), ["gpu=:PreferNoSchedule", "old=1:NoSchedule"]);
    let provider_id = Some(format!("machineops:///machineallocations/{}", allocation.id().unwrap()));
    assert_eq!(old.spec.clone().unwrap().provider_id, provider_id);

    for edit in ["label node NAME by-hand=yes", "taint node NAME by-hand=yes:NoSchedule", "cordon NAME"] {
        world.kubectl(&edit.replace("NAME", &name)).await.succeeded();
    }
    configure("new", "new=1:NoSchedule").await;
    let old_boot = world.ready_boot_id(&name).await;
    world.kubectl("machine replace web --force").await.succeeded();

    assert_ne!(world.ready_boot_id(&name).await, old_boot);
    let new = world.get::<Node>(&name).await.unwrap();
    assert_ne!(new.uid(), old.uid());
    assert_eq!(keys.map(|key| label(&new, key)), ["new", "b", "", &name, "yes"]);
    assert_eq!(taints(&new), ["by-hand=yes:NoSchedule", "gpu=:PreferNoSchedule", "new=1:NoSchedule"]);
    let spec = new.spec.unwrap();
    assert_eq!((spec.unschedulable, spec.provider_id), (Some(true), provider_id));
    assert_eq!((world.sim().disk_writes(), world.join_tokens().await.len()), (2, 0));
}

#[tokio::test]
async fn power_commands_reach_their_state_and_send_only_what_is_missing() {
    let world = World::start(1, &["--host-poll-interval=100ms"]).await;
    let steps = [
        ("power-off r1-01 --force", vec![], PowerState::Off),
        ("power-on R1-01", vec![Change::PowerOn], PowerState::On),
        ("power-on host/r1-01", vec![], PowerState::On),
        ("reboot r1-01 --force", vec![Change::PowerOff, Change::PowerOn], PowerState::On),
        ("power-off r1-01 --force --ttl 1 --operation-name brief", vec![Change::PowerOff], PowerState::Off),
    ];
    for (command, changes, state) in steps {
        let before = world.bmc().changes().len();
        world.kubectl(&format!("machine {command}")).await.succeeded();
        assert_eq!(world.bmc().changes()[before..], changes, "{command}");
        let host = world.get::<Host>(HOST).await.unwrap();
        assert_eq!((host.power_state(), host.state()), (state, HostState::Available), "{command}");
    }
    eventually("the TTL removes it", async || world.get::<MachineOperation>("brief").await.is_none().then_some(()))
        .await;
    assert_eq!((world.list::<MachineOperation>().await.len(), world.bmc().open_sessions()), (4, 1));
}

#[tokio::test]
async fn allocations_that_race_each_get_a_host_of_their_own_or_wait() {
    let world = World::start(3, &[]).await;
    let free = |count| {
        move |class: &MachineClass| class.status.as_ref().is_some_and(|status| status.free_hosts == Some(count))
    };
    let class = world.wait_for("workers", "offers three Hosts", free(3)).await;
    assert_eq!(class.status.unwrap().offerings.iter().map(|offering| offering.count).collect::<Vec<_>>(), [Some(3)]);

    let commands: Vec<_> =
        (0..6).map(|n| world.spawn(&format!("machine allocate --class workers --name a{n}"))).collect();
    let results = futures::future::try_join_all(commands).await.unwrap();
    let (won, lost): (Vec<_>, Vec<_>) = results.iter().enumerate().partition(|(_, result)| result.success);
    assert_eq!((won.len(), world.list::<Node>().await.len()), (3, 3), "{results:#?}");
    lost.iter().for_each(|(_, result)| result.failed_with(&["WaitingForCapacity", "3 of 3 claimed"]));
    assert!(world.lab.servers().iter().all(|server| server.simulated().unwrap().disk_writes() == 1));
    world.wait_for("workers", "offers nothing", free(0)).await;

    // Two are withdrawn. The third takes the next Host that is given back.
    for (index, _) in [&lost[0], &lost[1], &won[0]] {
        world.kubectl(&format!("machine release a{index} --force")).await.succeeded();
    }
    world.allocation_shows(&format!("a{}", lost[2].0), "Allocated", "Allocated").await;
}

#[tokio::test]
async fn no_secret_reaches_a_log_an_event_an_object_or_the_boot_media() {
    let mut world = World::empty(LabConfig::default()).await;
    world.start_operator(&[]).await;
    world.quick_start().await;
    world.sim().hold_installer(true);
    world.sim().hold_kubelet(true);
    let allocate = world.spawn("machine allocate --class workers");
    let media_url = eventually("media is attached", async || world.bmc().media()).await;
    let job = machineops_lab::boot_image::read_job(&media_url).await.unwrap();
    let mut public = json!(world.list::<MachineOperation>().await).to_string();
    world.sim().hold_installer(false);
    let token: Secret = eventually("a token is minted", async || world.join_tokens().await.pop()).await;
    public += &json!(world.list::<MachineOperation>().await).to_string();
    world.sim().hold_kubelet(false);
    public += &allocate.await.unwrap().succeeded();
    public += &world.kubectl("get machineops -o yaml").await.succeeded();
    public += &json!(world.list::<Event>().await).to_string();
    public += &std::fs::read_to_string(world.lab.operator_log()).unwrap();

    let token = String::from_utf8(token.data.unwrap()["token-secret"].0.clone()).unwrap();
    assert!(world.sim().user_data().unwrap().contains(&token));
    let password = BmcConfig::default().password;
    let ticket = secrecy::ExposeSecret::expose_secret(&job.ticket);
    for secret in [&token, &password, ticket, media_url.rsplit('/').next().unwrap()] {
        assert!(!public.contains(secret), "{secret} leaked");
    }
    let on_media = json!(job).to_string();
    assert!(!on_media.contains(&token) && !on_media.contains(&password));
}

#[tokio::test]
async fn an_allocation_waits_for_a_host_that_fits_and_its_node_gets_the_offerings_labels() {
    const ZONE: &str = "topology.kubernetes.io/zone";
    let world = World::start(3, &[]).await;
    world
        .create("MachineAllocation", "huge", json!({"classRef": {"name": "workers"}, "resources": {"cpu": "65"}}))
        .await;
    let requirements = json!([{"key": ZONE, "operator": "In", "values": ["west"]}]);
    let spec = json!({"classRef": {"name": "workers"}, "resources": {"cpu": "64", "memory": "256Gi"}, "requirements": requirements});
    world.create("MachineAllocation", "web", spec).await;
    for (name, demand) in [("huge", "65 of cpu"), ("web", "zone In [west]")] {
        let waiting = world.allocation_shows(name, "Allocated", "WaitingForCapacity").await;
        assert!(waiting.conditions().iter().any(|condition| condition.message.contains(demand)), "{waiting:#?}");
    }

    world.kubectl(&format!("label host r1-02 {ZONE}=west")).await.succeeded();
    let status = world.allocation_shows("web", "Allocated", "Allocated").await.status.unwrap();
    assert_eq!((&*status.snapshot.unwrap().host_name.unwrap(), status.zone.as_deref()), ("r1-02", Some("west")));
    let node = world.get::<Node>(&status.node_ref.unwrap().name).await.unwrap();
    let keys = [ZONE, "node.kubernetes.io/instance-type", "machineops.dev/capacity-type"];
    assert_eq!(keys.map(|key| &*node.labels()[key]), ["west", "64cpu-256gi", "OnDemand"]);
    assert_eq!(world.list::<Machine>().await.len(), 1);
}
