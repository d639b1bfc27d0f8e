//! Renders `templates/`. tera escapes neither YAML nor unit files, so every value passes a quoting filter.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use machineops_crds::{NodeInput, Taint, TaintEffect, keys};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tera::{Kwargs, State, Tera};

use super::ClusterInfo;

/// The files that the cloud-config writes come first, each under the name by which it uses them.
const PARTS: [(&str, &str); 3] = [
    ("bootstrap_kubeconfig", include_str!("../../templates/bootstrap-kubeconfig.yaml.tera")),
    ("kubelet_config", include_str!("../../templates/kubelet-config.yaml.tera")),
    ("kubelet_unit", include_str!("../../templates/kubelet.conf.tera")),
];
const USER_DATA: &str = include_str!("../../templates/cloud-config.yaml.tera");
const META_DATA: &str = include_str!("../../templates/meta-data.yaml.tera");

/// The two files of a NoCloud data source.
#[derive(Debug)]
pub struct Seed {
    pub user_data: SecretString,
    pub meta_data: String,
}

/// Equal inputs give equal output.
pub fn render(cluster: &ClusterInfo, node: &NodeInput, operation_uid: &str, token: &SecretString) -> Result<Seed> {
    let mut tera = Tera::new();
    tera.register_filter("yaml", |value: &tera::Value, _: Kwargs, _: &State| quote_yaml(&json!(value)));
    tera.register_filter("systemd", |value: &str, _: Kwargs, _: &State| quote_systemd(value));
    let mut context = tera::Context::from_serialize(&json!({
        "instance_id": operation_uid,
        "node_name": node.name,
        "cluster_version": cluster.version,
        "server": format!("https://{}", cluster.api_server),
        "ca_certificate": cluster.ca_certificate,
        "ca_base64": BASE64_STANDARD.encode(&cluster.ca_certificate),
        "token": token.expose_secret(),
        "kubelet_settings": kubelet_settings(cluster, node),
        "kubelet_arguments": kubelet_arguments(cluster, node, operation_uid),
    }))?;
    for (name, template) in PARTS {
        context.insert(name, &tera.render_str(template, &context, false)?);
    }
    Ok(Seed {
        user_data: tera.render_str(USER_DATA, &context, false)?.into(),
        meta_data: tera.render_str(META_DATA, &context, false)?,
    })
}

fn kubelet_settings(cluster: &ClusterInfo, node: &NodeInput) -> Vec<(String, Value)> {
    let startup = Taint { key: keys::STARTUP_TAINT.to_owned(), value: None, effect: TaintEffect::NoSchedule };
    let taints: Vec<_> = node.taints.iter().chain(&node.startup_taints).chain([&startup]).collect();
    let defaults = [("cgroupDriver", json!("systemd")), ("clusterDomain", json!("cluster.local"))];
    let own = [
        ("apiVersion", json!("kubelet.config.k8s.io/v1beta1")),
        ("kind", json!("KubeletConfiguration")),
        ("clusterDNS", json!(cluster.cluster_dns)),
        ("providerID", json!(node.provider_id)),
        ("registerWithTaints", json!(taints)),
        // The join token is gone once the Node is up, so a certificate that ran out could not be replaced.
        ("rotateCertificates", json!(true)),
    ];
    let named = |(key, value): (&str, Value)| (key.to_owned(), value);
    let mut settings: serde_json::Map<_, _> =
        defaults.map(named).into_iter().chain(cluster.kubelet_config.clone()).chain(own.map(named)).collect();
    // Whatever path the cluster's other kubelets use, this is where the cloud-config puts the CA.
    let mut authentication = settings.remove("authentication").filter(Value::is_object).unwrap_or_else(|| json!({}));
    authentication["x509"] = json!({"clientCAFile": "/etc/kubernetes/pki/ca.crt"});
    settings.insert("authentication".to_owned(), authentication);
    settings.into_iter().collect()
}

fn kubelet_arguments(cluster: &ClusterInfo, node: &NodeInput, operation_uid: &str) -> Vec<String> {
    let mut labels: BTreeMap<_, _> =
        node.labels.iter().chain(&cluster.provider_labels).map(|(key, value)| (&**key, &**value)).collect();
    labels.retain(|key, _| kubelet_may_set(key));
    labels.insert(keys::OPERATION_UID, operation_uid);
    let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    vec![
        "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf".to_owned(),
        "--kubeconfig=/etc/kubernetes/kubelet.conf".to_owned(),
        "--config=/var/lib/kubelet/config.yaml".to_owned(),
        format!("--hostname-override={}", node.name),
        format!("--node-labels={}", labels.join(",")),
    ]
}

/// A kubelet refuses to start with most labels of Kubernetes' own domains. The operator sets those itself, before it
/// lifts the start-up taint.
fn kubelet_may_set(key: &str) -> bool {
    let domain = key.split_once('/').map_or(String::new(), |(domain, _)| format!(".{domain}"));
    !domain.ends_with(".kubernetes.io") && !domain.ends_with(".k8s.io")
}

/// JSON is YAML, once the characters that YAML forbids or takes for line breaks are escaped.
fn quote_yaml(value: &Value) -> String {
    let escape = |c: char| match c {
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    value.to_string().chars().map(escape).collect()
}

/// One argument of an `ExecStart=` line, with no specifier or variable expanded in it.
fn quote_systemd(argument: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '%' | '$' => format!("{c}{c}"),
        c if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        c => c.to_string(),
    };
    format!("\"{}\"", argument.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_argument_stays_one_literal_word() {
        assert_eq!(quote_systemd("a \"b\"\n%h $HOME \\"), r#""a \"b\"\x0a%%h $$HOME \\""#);
    }

    #[test]
    fn only_labels_outside_the_kubernetes_domains_go_to_the_kubelet() {
        for (key, want) in
            [("pool", true), ("notkubernetes.io/a", true), ("node-role.kubernetes.io/a", false), ("k8s.io/a", false)]
        {
            assert_eq!(kubelet_may_set(key), want, "{key}");
        }
    }
}
