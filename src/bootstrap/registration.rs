//! What a Node registers with, in the form that each flavor takes.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use machineops_crds::{BootstrapInput, DownloadSource, NodeInput, Taint, TaintEffect, keys};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::settings::spell_taint;
use super::{ClusterInfo, downloads};

pub struct Registration<'a> {
    pub cluster: &'a ClusterInfo,
    pub node: &'a NodeInput,
    pub bootstrap: &'a BootstrapInput,
    pub operation_uid: &'a str,
    pub token: &'a SecretString,
}

impl Registration<'_> {
    pub(super) fn server(&self) -> String {
        format!("https://{}", self.cluster.api_server)
    }

    pub(super) fn ca_base64(&self) -> String {
        BASE64_STANDARD.encode(&self.cluster.ca_certificate)
    }

    pub(super) fn version(&self) -> String {
        let version = self.bootstrap.kubernetes_version.as_ref().unwrap_or(&self.cluster.version);
        format!("v{}", version.trim_start_matches('v'))
    }

    pub(super) fn taints(&self) -> Vec<Taint> {
        let startup = Taint { key: keys::STARTUP_TAINT.to_owned(), value: None, effect: TaintEffect::NoSchedule };
        [&self.node.taints[..], &self.node.startup_taints, &[startup]].concat()
    }

    fn labels(&self) -> BTreeMap<&str, &str> {
        let all = self.node.labels.iter().chain(&self.cluster.provider_labels);
        let allowed = all.filter(|(key, _)| kubelet_may_set(key)).map(|(key, value)| (&**key, &**value));
        allowed.chain([(keys::OPERATION_UID, self.operation_uid)]).collect()
    }

    fn provider_id(&self) -> Option<&String> {
        self.node.provider_id.as_ref().filter(|_| !self.node.external_cloud_provider)
    }

    /// Those that have no field in a KubeletConfiguration.
    fn flags(&self) -> Vec<(&'static str, String)> {
        let labels: Vec<_> = self.labels().iter().map(|(key, value)| format!("{key}={value}")).collect();
        let external = self.node.external_cloud_provider.then(|| ("cloud-provider", "external".to_owned()));
        [("node-labels", labels.join(","))].into_iter().chain(external).collect()
    }

    pub(super) fn kubelet_arguments(&self) -> Vec<String> {
        let own = [
            ("bootstrap-kubeconfig", "/etc/kubernetes/bootstrap-kubelet.conf".to_owned()),
            ("kubeconfig", "/etc/kubernetes/kubelet.conf".to_owned()),
            ("config", "/var/lib/kubelet/config.yaml".to_owned()),
            ("hostname-override", self.node.name.clone()),
        ];
        own.into_iter().chain(self.flags()).map(|(name, value)| format!("--{name}={value}")).collect()
    }

    pub(super) fn kubeadm_arguments(&self) -> Vec<Value> {
        let flags = self.flags().into_iter().chain(self.provider_id().map(|id| ("provider-id", id.clone())));
        flags.map(|(name, value)| json!({"name": name, "value": value})).collect()
    }

    pub(super) fn kubelet_settings(&self) -> Vec<(String, Value)> {
        let defaults = [("cgroupDriver", json!("systemd")), ("clusterDomain", json!("cluster.local"))];
        let own = [
            ("apiVersion", json!("kubelet.config.k8s.io/v1beta1")),
            ("kind", json!("KubeletConfiguration")),
            ("clusterDNS", json!(self.cluster.cluster_dns)),
            ("providerID", json!(self.provider_id().cloned().unwrap_or_default())),
            ("registerWithTaints", json!(self.taints())),
            // The join token is gone once the Node is up, so a certificate that ran out could not be replaced.
            ("rotateCertificates", json!(true)),
        ];
        let named = |(key, value): (&str, Value)| (key.to_owned(), value);
        let mut settings: serde_json::Map<_, _> =
            defaults.map(named).into_iter().chain(self.cluster.kubelet_config.clone()).chain(own.map(named)).collect();
        // Whatever path the cluster's other kubelets use, this is where the cloud-config puts the CA.
        let mut authentication =
            settings.remove("authentication").filter(Value::is_object).unwrap_or_else(|| json!({}));
        authentication["x509"] = json!({"clientCAFile": "/etc/kubernetes/pki/ca.crt"});
        settings.insert("authentication".to_owned(), authentication);
        // Which of the usual files is right depends on the image, so `templates/prepare.sh` links to it.
        let usual = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"];
        if settings.get("resolvConf").and_then(Value::as_str).is_none_or(|path| usual.contains(&path)) {
            settings.insert("resolvConf".to_owned(), json!("/var/lib/machineops/resolv.conf"));
        }
        settings.into_iter().collect()
    }

    /// The environment of `templates/prepare.sh`.
    pub(super) fn prepare_variables(&self) -> Result<Vec<(String, String)>> {
        let recipe = &self.bootstrap.recipe;
        let mut variables =
            downloads::variables(&recipe.downloads.clone().unwrap_or_default(), recipe.flavor, &self.version())?;
        if self.cluster.kubelet_config.get("failSwapOn") == Some(&json!(false)) {
            variables.push(("KEEP_SWAP".to_owned(), "yes".to_owned()));
        }
        Ok(variables)
    }

    pub(super) fn agent_config(&self) -> String {
        let BootstrapInput { agent, isolation, container_isolation, .. } = self.bootstrap;
        let source = |given: Option<DownloadSource>| {
            given.map(|it| json!({"BaseURL": it.base_url, "URL": it.url, "Version": it.version}))
        };
        let mut config = json!({
            "MachineName": self.node.name,
            "OCIImage": agent.image,
            "Isolation": isolation,
            "Cluster": {
                "CaCertBase64": self.ca_base64(),
                "ClusterDNS": self.cluster.cluster_dns.first(),
                "Version": self.version(),
            },
            "Kubelet": {
                "ApiServer": self.server(),
                "Auth": {"BootstrapToken": self.token.expose_secret()},
                "Labels": self.labels(),
                "RegisterWithTaints": self.taints().iter().map(spell_taint).collect::<Vec<_>>(),
                "Configuration": self.provider_id().map(|id| json!({"providerID": id})),
            },
            "Downloads": agent.downloads.clone().map(|it| json!({
                "Kubernetes": source(it.kubernetes),
                "Containerd": source(it.containerd),
                "Runc": source(it.runc),
                "CNI": source(it.cni),
                "Crictl": source(it.crictl),
            })),
            "Experimental": container_isolation.then(|| json!({"ContainerIsolation": true})),
        });
        drop_nulls(&mut config);
        config.to_string()
    }

    /// The class's artifact wins over the Machine's own download.
    pub(super) fn agent_variables(&self) -> Vec<(&'static str, &str)> {
        let (agent, artifact) = (&self.bootstrap.agent, self.bootstrap.recipe.agent_artifact.as_ref());
        let variables = [
            ("UNBOUNDED_AGENT_CONFIG_FILE", Some("/tmp/unbounded-agent.json")),
            ("AGENT_VERSION", agent.version.as_deref()),
            ("AGENT_BASE_URL", agent.base_url.as_deref()),
            ("AGENT_URL", artifact.map(|artifact| &*artifact.url).or(agent.url.as_deref())),
            ("AGENT_SHA256", artifact.map(|artifact| &*artifact.sha256)),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

fn drop_nulls(value: &mut Value) {
    if let Value::Object(members) = value {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(drop_nulls);
    }
}

/// A kubelet refuses to start with most labels of Kubernetes' own domains. The operator sets those itself, before it
/// lifts the start-up taint.
fn kubelet_may_set(key: &str) -> bool {
    let domain = key.split_once('/').map_or(String::new(), |(domain, _)| format!(".{domain}"));
    !domain.ends_with(".kubernetes.io") && !domain.ends_with(".k8s.io")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_labels_outside_the_kubernetes_domains_go_to_the_kubelet() {
        for (key, want) in
            [("pool", true), ("notkubernetes.io/a", true), ("node-role.kubernetes.io/a", false), ("k8s.io/a", false)]
        {
            assert_eq!(kubelet_may_set(key), want, "{key}");
        }
    }
}
