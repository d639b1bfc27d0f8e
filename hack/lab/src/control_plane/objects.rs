//! The objects that a new lab holds: kubeadm's, our CRDs and the operator's namespace.

use anyhow::Context;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, ServiceAccount};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, PostParams};
use kube::runtime::wait::{await_condition, conditions};
use kube::{Api, Client, ResourceExt};

use crate::OPERATOR_NAMESPACE;

const KUBEADM: &str = include_str!("kubeadm.yaml");

pub(super) async fn system_namespaces_exist(client: &Client) -> bool {
    let namespaces = Api::<Namespace>::all(client.clone());
    let names = ["default", "kube-system", "kube-public", "kube-node-lease"];
    try_join_all(names.map(|name| namespaces.get(name))).await.is_ok()
}

/// Whether the controller manager has made what the operator reads and what a Pod needs.
pub(super) async fn controllers_have_run(client: &Client) -> bool {
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), "kube-public");
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), "default");
    config_maps.get("kube-root-ca.crt").await.is_ok() && accounts.get("default").await.is_ok()
}

pub(super) async fn create_kubeadm_objects(
    client: &Client,
    server: &str,
    ca_base64: &str,
    kube_dns: bool,
) -> anyhow::Result<()> {
    let yaml = KUBEADM.replace("$SERVER", server).replace("$CA", ca_base64);
    let mut objects: Vec<DynamicObject> = serde_saphyr::from_multiple(&yaml)?;
    objects.retain(|object| kube_dns || object.name_any() != "kube-dns");
    try_join_all(objects.iter().map(|object| create(client, object))).await?;
    Ok(())
}

pub(crate) async fn create(client: &Client, object: &DynamicObject) -> anyhow::Result<()> {
    let kind = GroupVersionKind::try_from(object.types.as_ref().context("an object has no kind")?)?;
    let resource = ApiResource::from_gvk(&kind);
    let api: Api<DynamicObject> = match object.namespace() {
        Some(namespace) => Api::namespaced_with(client.clone(), &namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let created = api.create(&PostParams::default(), object).await;
    created.with_context(|| format!("cannot create {} {}", kind.kind, object.name_any()))?;
    Ok(())
}

pub(super) async fn install_machineops(client: &Client) -> anyhow::Result<()> {
    let metadata = ObjectMeta { name: Some(OPERATOR_NAMESPACE.into()), ..Default::default() };
    let namespace = Namespace { metadata, ..Default::default() };
    Api::all(client.clone()).create(&PostParams::default(), &namespace).await?;
    try_join_all(machineops_crds::all().iter().map(|crd| establish(client, crd))).await?;
    Ok(())
}

async fn establish(client: &Client, crd: &CustomResourceDefinition) -> anyhow::Result<()> {
    let (api, name) = (Api::all(client.clone()), crd.name_any());
    let created = api.create(&PostParams::default(), crd).await;
    created.with_context(|| format!("the API server refuses the CRD {name}"))?;
    let established = await_condition(api, &name, conditions::is_crd_established());
    tokio::time::timeout(crate::process::PATIENCE, established)
        .await
        .with_context(|| format!("the CRD {name} is not established: look for a clash of names"))??;
    Ok(())
}
