//! A simulated server joins the real control plane, or is refused by it.

use anyhow::Context;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Node, NodeSystemInfo, Pod, Secret};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use kube::config::Kubeconfig;
use machineops_lab::hardware::{Boot, Hardware};
use machineops_lab::{Lab, LabConfig, SimHost};

use crate::eventually;
use crate::install::installer_cd;

const KUBEADM_GROUP: &str = "system:bootstrappers:kubeadm:default-node-token";
const TOKEN_SECRET: &str = "bootstrap-token-abcdef";

/// Takes the cluster's address from `cluster-info`, as the operator does.
async fn user_data(lab: &Lab) -> anyhow::Result<String> {
    let info = Api::<ConfigMap>::namespaced(lab.client(), "kube-public").get("cluster-info").await?;
    let kubeconfig = Kubeconfig::from_yaml(&info.data.context("no data")?["kubeconfig"])?;
    let cluster = kubeconfig.clusters[0].cluster.clone().context("no cluster")?;
    Ok(include_str!("user-data.yaml")
        .replace("$SERVER", &cluster.server.context("no server")?)
        .replace("$CA", &cluster.certificate_authority_data.context("no CA")?))
}

async fn create_token(lab: &Lab, group: &str) -> anyhow::Result<()> {
    lab.apply(&format!(
        "apiVersion: v1
kind: Secret
metadata: {{name: {TOKEN_SECRET}, namespace: kube-system}}
type: bootstrap.kubernetes.io/token
stringData:
  token-id: abcdef
  token-secret: 0123456789abcdef
  usage-bootstrap-authentication: 'true'
  auth-extra-groups: {group}"
    ))
    .await
}

async fn logged(host: &SimHost, text: &str) {
    let last_line = || async { host.log().pop().filter(|line| line.contains(text)) };
    eventually(text, last_line).await;
}

/// Leaves the server booting from its disk.
async fn install<'a>(lab: &'a Lab, user_data: &str) -> anyhow::Result<&'a SimHost> {
    let host = lab.servers()[0].simulated().context("not simulated")?;
    host.power_off().await;
    host.power_on(installer_cd(lab.image(), user_data).await?).await?;
    logged(host, "installer: finished").await;
    reboot(host).await?;
    Ok(host)
}

async fn reboot(host: &SimHost) -> anyhow::Result<()> {
    host.power_off().await;
    host.power_on(Boot::default()).await
}

async fn ready_in_another_boot(lab: &Lab, old_boot_id: &str) -> (Node, NodeSystemInfo) {
    eventually("a Ready Node", || async {
        let node = Api::<Node>::all(lab.client()).get("node-1").await.ok()?;
        let status = node.status.clone()?;
        status.conditions?.iter().find(|it| it.type_ == "Ready" && it.status == "True")?;
        Some((node, status.node_info.filter(|info| info.boot_id != old_boot_id)?))
    })
    .await
}

#[tokio::test]
async fn kubeadm_token_joins_a_node_whose_certificate_lasts_until_the_next_install() {
    let lab = Lab::start(LabConfig::default()).await.unwrap();
    let user_data = user_data(&lab).await.unwrap();
    let host = install(&lab, &user_data).await.unwrap();
    assert!(lab.servers()[0].has_partition_table().unwrap());
    assert_eq!(host.user_data().as_ref(), Some(&user_data));

    logged(host, "Unauthorized").await;
    create_token(&lab, KUBEADM_GROUP).await.unwrap();
    let (node, first_boot) = ready_in_another_boot(&lab, "").await;
    let spec = node.spec.unwrap();
    assert_eq!(node.metadata.labels.unwrap()["pool"], "workers");
    assert_eq!(spec.provider_id.as_deref(), Some("lab://node-1"));
    assert!(spec.taints.unwrap().iter().any(|taint| taint.key == "dedicated"));
    assert_eq!(first_boot.system_uuid, host.nameplate().uuid.to_string());

    let secrets = Api::<Secret>::namespaced(lab.client(), "kube-system");
    secrets.delete(TOKEN_SECRET, &Default::default()).await.unwrap();
    reboot(host).await.unwrap();
    let (same_node, _) = ready_in_another_boot(&lab, &first_boot.boot_id).await;
    assert_eq!(same_node.metadata.uid, node.metadata.uid);
    assert_eq!((host.installer_boots(), host.disk_writes()), (1, 1));

    // Another token, because the API server remembers a good one for ten seconds.
    install(&lab, &user_data.replace("abcdef.", "ghijkl.")).await.unwrap();
    logged(host, "Unauthorized").await;
    assert_eq!((host.installer_boots(), host.disk_writes()), (2, 2));
}

#[tokio::test]
async fn token_in_another_group_is_refused() {
    let lab = Lab::start(LabConfig::default()).await.unwrap();
    create_token(&lab, "system:bootstrappers:other").await.unwrap();
    let host = install(&lab, &user_data(&lab).await.unwrap()).await.unwrap();

    logged(host, "cannot create resource \"certificatesigningrequests\"").await;
    let nodes = Api::<Node>::all(lab.client()).list(&Default::default()).await.unwrap();
    assert_eq!(nodes.items, []);
}

#[tokio::test]
async fn bound_pod_counts_toward_its_budget_and_its_eviction_completes() {
    let lab = Lab::start(LabConfig::default()).await.unwrap();
    create_token(&lab, KUBEADM_GROUP).await.unwrap();
    install(&lab, &user_data(&lab).await.unwrap()).await.unwrap();
    ready_in_another_boot(&lab, "").await;
    let pods = Api::<Pod>::namespaced(lab.client(), "default");

    let pod = "apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec: {nodeName: node-1, containers: [{name: web, image: web}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 0, selector: {matchLabels: {app: web}}}";
    lab.apply(pod).await.unwrap();
    let running = || async { pods.get("web").await.ok()?.status?.phase.filter(|it| it == "Running") };
    eventually("a running Pod", running).await;
    let budgets = Api::<PodDisruptionBudget>::namespaced(lab.client(), "default");
    let room = || async { budgets.get("web").await.ok()?.status.filter(|it| it.disruptions_allowed == 1) };
    eventually("room in the budget", room).await;

    pods.evict("web", &Default::default()).await.unwrap();
    eventually("the Pod go", || async { pods.get_opt("web").await.ok().filter(Option::is_none) }).await;
}

#[tokio::test]
async fn deleted_node_loses_its_lease_and_returns_at_the_next_boot() {
    let lab = Lab::start(LabConfig::default()).await.unwrap();
    create_token(&lab, KUBEADM_GROUP).await.unwrap();
    let host = install(&lab, &user_data(&lab).await.unwrap()).await.unwrap();
    let (old_node, old_boot) = ready_in_another_boot(&lab, "").await;
    let leases = Api::<Lease>::namespaced(lab.client(), "kube-node-lease");
    leases.get("node-1").await.unwrap();

    Api::<Node>::all(lab.client()).delete("node-1", &Default::default()).await.unwrap();
    let collected = || async { leases.get_opt("node-1").await.ok().filter(Option::is_none) };
    eventually("the Lease go", collected).await;

    reboot(host).await.unwrap();
    let (new_node, _) = ready_in_another_boot(&lab, &old_boot.boot_id).await;
    assert_ne!(new_node.metadata.uid, old_node.metadata.uid);
}

#[tokio::test]
async fn held_installer_writes_nothing_and_a_blank_disk_falls_through_to_the_cd() {
    let lab = Lab::start(LabConfig::default()).await.unwrap();
    let host = lab.servers()[0].simulated().unwrap();
    reboot(host).await.unwrap();
    logged(host, "nothing to boot").await;
    host.power_off().await;

    host.hold_installer(true);
    let cd = installer_cd(lab.image(), "#cloud-config\npackages: []\n").await.unwrap();
    host.power_on(Boot { cd_first: false, ..cd }).await.unwrap();
    logged(host, "booting the CD").await;
    assert_eq!((host.installer_boots(), host.disk_writes()), (1, 0));
    assert!(!lab.servers()[0].has_partition_table().unwrap());

    host.hold_installer(false);
    logged(host, "installer: finished").await;
    reboot(host).await.unwrap();
    logged(host, "unknown field `packages`").await;
}
