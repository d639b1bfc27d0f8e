//! The operator in a management cluster, with its Nodes in another.

use k8s_openapi::api::core::v1::Node;
use machineops_crds::{Host, HostState};
use machineops_lab::LabConfig;
use serde_json::{Value, json};

use crate::support::{HOST, World};

async fn clusters(home_values: Value) -> (World, World) {
    let home = World::empty(LabConfig { chart_values: home_values, ..LabConfig::default() });
    tokio::join!(home, World::bare(json!({"cluster": "target"})))
}

async fn joins_and_replaces(home: &World, target: &World) {
    let node = home.allocate("web").await;
    let boot = target.ready_boot_id(&node).await;
    target.guarded_pod(&node).await;
    home.kubectl("machine replace web --force --drain-timeout 2s").await.failed_with(&["DrainTimeout", "keep-db"]);
    target.kubectl("delete pdb keep-db").await.succeeded();
    home.kubectl("machine replace web --force").await.succeeded();
    assert_ne!(target.ready_boot_id(&node).await, boot);
    assert!(target.pods().get_opt("db").await.unwrap().is_none() && target.join_tokens().await.is_empty());
    assert!(home.list::<Node>().await.is_empty() && target.list::<Host>().await.is_empty());
    assert!(home.kubectl("machine doctor").await.succeeded().contains("in another cluster"));
}

#[tokio::test]
async fn a_node_joins_and_is_replaced_in_the_cluster_of_the_flag() {
    let (mut home, target) = clusters(json!({"cluster": "management", "targetKubeconfigSecret": "target"})).await;
    home.start_operator(&[&format!("--target-kubeconfig={}", target.lab.operator_kubeconfig().display())]).await;
    home.quick_start().await;
    joins_and_replaces(&home, &target).await;
}

#[tokio::test]
async fn a_node_joins_and_is_replaced_in_the_cluster_of_its_site() {
    let (mut home, target) = clusters(json!({"cluster": "management", "site": "west"})).await;
    let file = target.lab.operator_kubeconfig().display();
    home.kubectl(&format!("create secret generic west -n machineops-system --from-file=kubeconfig={file}"))
        .await
        .succeeded();
    home.kubectl("machine site init west --target-kubeconfig-secret west").await.succeeded();
    home.start_operator(&[]).await;
    let manifests = home.lab.manifests().replace("machineops.dev/rack: r1", "machineops.dev/site: west");
    home.lab
        .apply(&manifests.replace("  provider: Redfish", "  provider: Redfish\n  siteRef: {name: west}"))
        .await
        .unwrap();
    home.host_becomes(HOST, HostState::Available).await;
    joins_and_replaces(&home, &target).await;

    // An operator that looks for the Node in another cluster would find nothing to drain.
    let changes = home.all_changes();
    let other = r#"patch site west --type=merge -p {"spec":{"targetKubeconfigRef":{"name":"east"}}}"#;
    home.kubectl(other).await.failed_with(&["at creation"]);
    home.stop_operator().await;
    home.kubectl("machine site init east").await.succeeded();
    home.kubectl("label host r1-01 machineops.dev/site=east --overwrite").await.succeeded();
    home.start_operator(&["--site=east"]).await;
    home.kubectl("machine replace web --force").await.failed_with(&["SiteChanged", "Site west"]);
    home.stop_operator().await;
    home.kubectl("delete site west").await.succeeded();
    home.start_operator(&["--site=east"]).await;
    home.kubectl("machine replace web --force").await.failed_with(&["SiteNotFound", "Site west"]);
    assert_eq!(home.all_changes(), changes);
}

#[tokio::test]
async fn a_node_of_the_management_cluster_is_neither_allocated_nor_powered_off() {
    let (mut home, target) = clusters(json!({"cluster": "management", "targetKubeconfigSecret": "target"})).await;
    home.start_operator(&[&format!("--target-kubeconfig={}", target.lab.operator_kubeconfig().display())]).await;
    home.quick_start().await;
    let metadata = json!({"name": "own", "labels": {"node-role.kubernetes.io/control-plane": ""}});
    let info = json!({"systemUUID": home.lab.servers()[0].hardware.nameplate().uuid.to_string()});
    let node: Node = serde_json::from_value(json!({"metadata": metadata, "status": {"nodeInfo": info}})).unwrap();
    home.api().create(&Default::default(), &node).await.unwrap();
    home.host_becomes(HOST, HostState::Registered).await;
    home.kubectl("machine allocate --class workers").await.failed_with(&["running as Node own"]);
    home.kubectl("machine power-off r1-01 --force").await.failed_with(&["ControlPlaneNode"]);
    assert_eq!(home.all_changes(), [(vec![], 0)]);
}
