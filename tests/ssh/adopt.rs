use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use machineops_crds::{Host, MachineAllocation, MachineClass};
use machineops_lab::{Server, System};
use serde_json::json;

use crate::support::{World, ssh_spec};

/// As someone else's kubelet left it.
async fn existing_node(world: &World, name: &str, server: &Server) -> Node {
    let mut info = serde_json::to_value(k8s_openapi::api::core::v1::NodeSystemInfo::default()).unwrap();
    (info["systemUUID"], info["bootID"]) = (server.hardware.nameplate().uuid.to_string().into(), "old".into());
    let node = json!({
        "metadata": {"name": name, "labels": {"team": "search"}},
        "spec": {"taints": [{"key": "search", "effect": "PreferNoSchedule"}]},
        "status": {"nodeInfo": info, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    world.api::<Node>().create(&Default::default(), &serde_json::from_value(node).unwrap()).await.unwrap();
    // The API server adds a taint, which the controller manager takes away.
    let has_settled = |node: &Node| node.spec.iter().flat_map(|it| it.taints.iter().flatten()).count() == 1;
    world.wait_for(name, "has only its own taint", has_settled).await
}

fn adopt(node: &str, server: &Server) -> String {
    let address = ssh_spec(server)["host"].as_str().unwrap().to_owned();
    let flags = format!("--ssh-key-secret {} --ssh-user {} --ssh-host {address}", server.name, System::USER);
    format!("machine adopt {node} --class workers {flags}")
}

#[tokio::test]
async fn a_node_is_adopted_undisturbed_and_its_replace_keeps_its_name_labels_taints_and_network() {
    let mut world = World::with_running_servers(2).await;
    world.start_operator(&["--host-poll-interval=1s"]).await;
    let ([server, stranger], system) = (world.lab.servers(), world.system()) else { unreachable!() };
    let (name, mac) = ("old.example.com", server.hardware.nameplate().mac);
    let before = existing_node(&world, name, server).await;
    let addresses = json!([{"local": "192.0.2.7", "prefixlen": 24, "scope": "global"}]);
    let links = |kind: &str| {
        let info = json!({"info_kind": kind, "info_data": {"mode": "active-backup"}});
        let card = json!({"ifname": "eth0", "link_type": "ether", "address": mac, "master": "up0"});
        json!([card, {"ifname": "up0", "link_type": "ether", "address": mac, "mtu": 1500, "linkinfo": info, "addr_info": addresses}])
    };
    system.set_links(links("bridge"));
    // It is for a class's blank servers, and could match a data disk here.
    world.patch::<MachineClass>("workers", json!({"spec": {"rootDisk": {"serial": "DATA"}}})).await;

    world.kubectl(&format!("machine adopt {name} --class workers")).await.failed_with(&["--ssh-key-secret"]);
    let foreseen = world.kubectl(&format!("{} --dry-run", adopt(name, server))).await.succeeded();
    assert!(foreseen.contains("a new Host at 127.") && world.list::<Host>().await.is_empty(), "{foreseen}");
    world.kubectl(&adopt(name, stranger)).await.failed_with(&["is not the Node"]);
    world.goes::<Host>(name).await;
    world.kubectl(&adopt(name, server)).await.succeeded();
    assert!(world.kubectl(&adopt(name, server)).await.succeeded().contains("already has"));
    let adopted = world.get::<Node>(name).await.unwrap();
    assert_eq!((adopted.uid(), &adopted.status), (before.uid(), &before.status));
    assert_eq!(adopted.spec.unwrap().taints, before.spec.unwrap().taints);
    assert!(system.changes().is_empty() && !system.path("/var/lib/machineops").exists());

    let replace = format!("machine replace machine/{name} --force");
    world.fails_harmlessly(name, &replace, &["NetworkUnknown", "a bridge"]).await;
    assert!(world.kubectl(&format!("machine host check {name}")).await.succeeded().contains("a bridge"));
    system.set_links(links("bond"));
    let knows_bond = |host: &Host| host.annotations()[machineops_crds::keys::FOUND_SETUP].contains("active-backup");
    world.wait_for(name, "knows its bond", knows_bond).await;
    world.fails_harmlessly(name, &replace, &["EraseNotAllowed", "host offer"]).await;
    world.kubectl(&format!("machine host offer host/{name} --force")).await.succeeded();
    world.patch::<Host>(name, json!({"spec": {"network": {"mtu": 9000}}})).await;
    world.fails_harmlessly(name, &replace, &["NetworkUnknown", "static addresses"]).await;
    world.patch::<Host>(name, json!({"spec": {"network": null}})).await;
    world.kubectl(&replace).await.succeeded();

    assert_ne!(world.ready_boot_id(name).await, "old");
    let node = world.get::<Node>(name).await.unwrap();
    assert_eq!(node.labels()["team"], "search");
    assert!(node.spec.unwrap().taints.unwrap().iter().any(|taint| taint.key == "search"));
    let network = world.sim().network_config().unwrap();
    assert!(["192.0.2.7/24", "active-backup", &mac].iter().all(|it| network.contains(it)), "{network}");
    assert_eq!(stranger.simulated().unwrap().disk_writes(), 0);
}

#[tokio::test]
async fn a_selector_adopts_the_nodes_whose_bmcs_are_registered_and_an_unknown_network_stops_their_replace() {
    let world = World::start(3, &[]).await;
    let servers = world.lab.servers();
    for (name, server) in ["b", "a", "leader"].into_iter().zip(servers) {
        existing_node(&world, name, server).await;
    }
    world.patch::<Node>("a", json!({"spec": {"providerID": "other://a"}})).await;
    world.patch::<Node>("leader", json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}})).await;

    // Written by hand, with the wrong Host.
    let wrong = json!({"classRef": {"name": "workers"}, "adopt": {"nodeName": "a", "hostName": "r1-01"}});
    world.create("MachineAllocation", "wrong", wrong).await;
    let has_failed = |it: &MachineAllocation| {
        it.status.iter().flat_map(|it| &it.failure_message).any(|it| it.contains("is not Node a"))
    };
    world.wait_for("wrong", "fails", has_failed).await;
    world.kubectl("machine release allocation/wrong --force").await.succeeded();

    world.kubectl("machine adopt --selector team=search --class workers").await.failed_with(&["1 of 3", "leader"]);
    let mut bound: Vec<_> = world
        .list::<MachineAllocation>()
        .await
        .into_iter()
        .filter(|it| it.name_any() != "wrong" && it.metadata.deletion_timestamp.is_none())
        .filter_map(|it| it.spec.adopt)
        .map(|it| [it.node_name, it.host_name])
        .collect();
    bound.sort();
    assert_eq!(bound, [["a", "r1-02"], ["b", "r1-01"]]);
    world.fails_harmlessly("b", "machine replace b --force", &["NetworkUnknown", "spec.network"]).await;
    assert_eq!(world.all_changes(), vec![(vec![], 0); 3]);

    world.patch::<Host>("r1-02", json!({"spec": {"network": {}}})).await;
    world.kubectl("machine replace a --force").await.succeeded();
    assert_eq!(world.get::<Node>("a").await.unwrap().spec.unwrap().provider_id.as_deref(), Some("other://a"));
    assert_eq!(world.all_changes().iter().map(|(_, writes)| *writes).collect::<Vec<_>>(), [0, 1, 0]);
}

#[tokio::test]
async fn ssh_flags_that_lead_elsewhere_leave_no_trace_and_a_release_never_erases_for_want_of_the_provider() {
    let mut world = World::with_running_servers(2).await;
    world.start_operator(&[]).await;
    world.register_bmcs_instead().await;
    let [server, stranger] = world.lab.servers() else { unreachable!() };
    existing_node(&world, "old", server).await;
    world.kubectl(&adopt("old", stranger)).await.failed_with(&["IdentityChanged"]);
    let host = world.get::<Host>("r1-01").await.unwrap();
    assert!(host.spec.ssh.is_none() && !host.annotations().contains_key(machineops_crds::keys::SSH_PINS));
    world.kubectl(&adopt("old", server)).await.succeeded();

    world.stop_operator().await;
    world.start_operator(&["--provider=Redfish"]).await;
    world.kubectl("machine release old --force").await.failed_with(&["UnsupportedOperation", "--provider"]);
    assert_eq!(world.all_changes(), vec![(vec![], 0); 2]);
}

#[tokio::test]
async fn the_manual_leads_from_an_existing_cluster_to_its_first_replace() {
    let mut world = World::with_running_servers(1).await;
    world.start_operator(&[]).await;
    world.kubectl("delete machineclass/workers machineconfiguration/worker").await.succeeded();
    let server = &world.lab.servers()[0];
    let before = existing_node(&world, "worker-1", server).await;
    let address = ssh_spec(server)["host"].as_str().unwrap().to_owned();
    let (ip, port) = address.split_once(':').unwrap();
    let addresses = json!({"status": {"addresses": [{"type": "InternalIP", "address": ip}]}});
    world.kubectl(&format!("patch node worker-1 --subresource=status -p {addresses}")).await.succeeded();
    std::fs::write(world.lab.dir().join("key"), world.system().login_key().unwrap()).unwrap();
    let page = include_str!("../../docs/existing-cluster.md")
        .replace("$HOME/.ssh/id_nodes", "key")
        .replace("--ssh-user admin", &format!("--ssh-user {} --ssh-port {port}", System::USER));
    crate::manual::walks::follow(&world, &page).await;
    assert_ne!(world.get::<Node>("worker-1").await.unwrap().uid(), before.uid());
    assert_eq!(world.all_changes()[0].1, 1);
}
