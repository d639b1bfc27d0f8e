//! What a joining kubelet must know of its cluster.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result};
use k8s_openapi::api::core::v1::{ConfigMap, Node, Service};
use k8s_openapi::api::networking::v1::ServiceCIDR;
use kube::api::ListParams;
use kube::config::Kubeconfig;
use kube::{Api, Client, ResourceExt};
use serde_json::{Map, Value};

use crate::options::Options;

#[derive(Clone, Debug, Default)]
pub struct ClusterInfo {
    /// With no scheme.
    pub api_server: String,
    /// PEM.
    pub ca_certificate: String,
    pub cluster_dns: Vec<String>,
    pub version: String,
    /// Labels that the cluster's own provider needs on Nodes that it does not manage.
    pub provider_labels: BTreeMap<String, String>,
    /// The KubeletConfiguration that kubeadm keeps, or nothing.
    pub kubelet_config: Map<String, Value>,
    /// Of Services and pods. Read only for a Site with a proxy.
    pub networks: Vec<String>,
}

pub async fn read(client: &Client, options: &Options) -> Result<ClusterInfo> {
    let kubelet_config = async {
        let Some(text) = config_value(client, "kube-system", "kubelet-config", "kubelet").await? else {
            return Ok(Map::new());
        };
        serde_saphyr::from_str(&text).context("ConfigMap kube-system/kubelet-config holds no KubeletConfiguration")
    };
    let ca_certificate = async {
        let found = config_value(client, "kube-public", "kube-root-ca.crt", "ca.crt").await?;
        found.context("ConfigMap kube-public/kube-root-ca.crt has no ca.crt: is kube-controller-manager running?")
    };
    let version = async { Ok(client.apiserver_version().await?.git_version) };
    let (api_server, ca_certificate, kubelet_config, version, provider_labels) = tokio::try_join!(
        api_server(client, options),
        ca_certificate,
        kubelet_config,
        version,
        provider_labels(client)
    )?;
    let cluster_dns = cluster_dns(client, options, &kubelet_config).await?;
    Ok(ClusterInfo {
        api_server,
        ca_certificate,
        cluster_dns,
        version,
        provider_labels,
        kubelet_config,
        networks: Vec::new(),
    })
}

/// Few clusters have all three sources, and the operator need not have the right to read them.
pub async fn networks(client: &Client) -> Result<Vec<String>> {
    fn if_readable<T>(result: kube::Result<T>) -> Result<Option<T>> {
        match result {
            Err(kube::Error::Api(status)) if [403, 404].contains(&status.code) => Ok(None),
            other => other.map(Some).context("cannot read the cluster's networks, to keep them from the proxy"),
        }
    }
    let service = if_readable(Api::<Service>::namespaced(client.clone(), "default").get("kubernetes").await)?;
    let mut networks: BTreeSet<_> = service.and_then(|it| it.spec?.cluster_ips).into_iter().flatten().collect();
    let ranges = if_readable(Api::<ServiceCIDR>::all(client.clone()).list(&ListParams::default()).await)?;
    networks.extend(ranges.into_iter().flatten().filter_map(|range| range.spec?.cidrs).flatten());
    let kubeadm = if_readable(Api::<ConfigMap>::namespaced(client.clone(), "kube-system").get("kubeadm-config").await)?;
    let kubeadm = kubeadm.and_then(|map| serde_saphyr::from_str(map.data?.get("ClusterConfiguration")?).ok());
    let kubeadm: Value = kubeadm.unwrap_or_default();
    let subnets = ["serviceSubnet", "podSubnet"].into_iter().filter_map(|key| kubeadm["networking"][key].as_str());
    networks.extend(subnets.flat_map(|list| list.split(',')).map(|subnet| subnet.trim().to_owned()));
    Ok(networks.into_iter().filter(|network| !network.is_empty()).collect())
}

async fn config_value(client: &Client, namespace: &str, name: &str, key: &str) -> Result<Option<String>> {
    let found = Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(name).await;
    Ok(found
        .with_context(|| format!("cannot read ConfigMap {namespace}/{name}"))?
        .and_then(|map| map.data?.remove(key)))
}

async fn api_server(client: &Client, options: &Options) -> Result<String> {
    let endpoint = match options.api_server_endpoint.clone().filter(|given| !given.trim().is_empty()) {
        Some(given) => Some(given),
        None => config_value(client, "kube-public", "cluster-info", "kubeconfig")
            .await?
            .and_then(|text| Kubeconfig::from_yaml(&text).ok()?.clusters.into_iter().next()?.cluster?.server),
    };
    let endpoint =
        endpoint.map(|endpoint| endpoint.trim().trim_start_matches("https://").trim_end_matches('/').to_owned());
    endpoint.filter(|endpoint| !endpoint.is_empty() && !endpoint.contains("://")).context(
        "the API server's https address is not known: set --api-server-endpoint, or publish it in the ConfigMap \
         kube-public/cluster-info",
    )
}

async fn cluster_dns(client: &Client, options: &Options, kubelet_config: &Map<String, Value>) -> Result<Vec<String>> {
    if let Some(given) = options.cluster_dns {
        return Ok(vec![given.to_string()]);
    }
    // kubeadm writes its usual address into kubelet-config even when it installs no DNS, so that alone proves nothing.
    let service = Api::<Service>::namespaced(client.clone(), "kube-system").get_opt("kube-dns").await?;
    let address = service.and_then(|service| service.spec?.cluster_ip).filter(|ip| !matches!(ip.as_str(), "" | "None"));
    let address = address.context(
        "the cluster has no Service kube-system/kube-dns with an IP address: give the operator the DNS address for \
         pods with --cluster-dns",
    )?;
    // Where the other kubelets use another address, such as a node-local cache, so does this one.
    let configured =
        kubelet_config.get("clusterDNS").and_then(|list| serde_json::from_value::<Vec<String>>(list.clone()).ok());
    Ok(configured.filter(|list| !list.is_empty()).unwrap_or_else(|| vec![address]))
}

async fn provider_labels(client: &Client) -> Result<BTreeMap<String, String>> {
    const CLUSTER_LABEL: &str = "kubernetes.azure.com/cluster";
    if Api::<ConfigMap>::namespaced(client.clone(), "kube-public").get_opt("aks-cluster-metadata").await?.is_none() {
        return Ok(BTreeMap::new());
    }
    let nodes =
        Api::<Node>::all(client.clone()).list_metadata(&ListParams::default().labels(CLUSTER_LABEL).limit(1)).await?;
    let cluster = nodes.iter().find_map(|node| node.labels().get(CLUSTER_LABEL).cloned());
    let cluster = cluster
        .with_context(|| format!("this is an AKS cluster, but no Node has the label {CLUSTER_LABEL} to copy"))?;
    Ok([("kubernetes.azure.com/managed".to_owned(), "false".to_owned()), (CLUSTER_LABEL.to_owned(), cluster)].into())
}
