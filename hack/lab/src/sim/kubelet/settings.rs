//! Follows the user data from cloud-init through systemd to the kubelet's settings.
//!
//! What the simulation does not understand is an error, so that it never hides a change.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::Taint;
use kube::config::Kubeconfig;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{labels, unit};

const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/20-machineops.conf";

pub(super) struct Settings {
    pub(super) node_name: String,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) taints: Vec<Taint>,
    pub(super) provider_id: Option<String>,
    pub(super) bootstrap_kubeconfig: Kubeconfig,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CloudConfig {
    hostname: String,
    write_files: Vec<WrittenFile>,
    runcmd: Vec<ShellCommand>,
    #[serde(default, rename = "bootcmd")]
    _bootcmd: Vec<ShellCommand>,
    #[serde(rename = "ntp")]
    _ntp: Option<Ntp>,
    /// These two are for the SSH server.
    #[serde(rename = "ssh_keys")]
    _ssh_keys: Option<serde::de::IgnoredAny>,
    #[serde(rename = "users")]
    _users: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ntp {
    #[serde(rename = "enabled")]
    _enabled: bool,
    #[serde(rename = "servers")]
    _servers: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenFile {
    path: String,
    content: SecretString,
    #[serde(rename = "permissions")]
    _permissions: Option<String>,
    #[serde(rename = "owner")]
    _owner: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum ShellCommand {
    Line(String),
    Words(Vec<String>),
}

/// The kubelet has many more fields, which change nothing here.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KubeletConfiguration {
    api_version: String,
    kind: String,
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
    register_with_taints: Option<Vec<Taint>>,
    #[serde(default)]
    authentication: serde_json::Value,
}

impl Settings {
    pub(super) fn from_user_data(user_data: &SecretString) -> anyhow::Result<Self> {
        let text = user_data.expose_secret();
        ensure!(text.starts_with("#cloud-config\n"), "user data must begin with #cloud-config");
        let cloud: CloudConfig = from_yaml(text).context("cannot read the user data")?;
        ensure!(cloud.starts_kubelet(), "no command in runcmd starts the kubelet");

        let mut flags = flags(cloud.file(DROP_IN)?).context(DROP_IN)?;
        let mut required = |flag| flags.remove(flag).with_context(|| format!("{flag} is missing"));
        let config = cloud.kubelet_configuration(&required("--config")?)?;
        let bootstrap = required("--bootstrap-kubeconfig")?;
        // Without it a kubelet runs alone, and joins nothing.
        required("--kubeconfig")?;
        let hostname = flags.remove("--hostname-override").unwrap_or(cloud.hostname.clone());
        let labels = labels::parse(&flags.remove("--node-labels").unwrap_or_default())?;
        let mut taints = config.register_with_taints.unwrap_or_default();
        if let Some(cloud) = flags.remove("--cloud-provider") {
            ensure!(cloud == "external", "--cloud-provider can only be external");
            let (key, effect) = ("node.cloudprovider.kubernetes.io/uninitialized".into(), "NoSchedule".into());
            taints.push(Taint { key, value: Some("true".into()), effect, time_added: None });
        }
        ensure!(flags.is_empty(), "unknown kubelet flags {:?}", flags.keys());

        Ok(Self {
            node_name: hostname.trim().to_lowercase(),
            labels,
            taints,
            provider_id: config.provider_id.filter(|id| !id.is_empty()),
            bootstrap_kubeconfig: from_yaml(cloud.file(&bootstrap)?).context(bootstrap)?,
        })
    }
}

impl CloudConfig {
    fn file(&self, path: &str) -> anyhow::Result<&str> {
        let file = self.write_files.iter().rfind(|file| file.path == path);
        Ok(file.with_context(|| format!("user data does not write {path}"))?.content.expose_secret())
    }

    fn starts_kubelet(&self) -> bool {
        self.runcmd.iter().any(|command| {
            let words: Vec<_> = match command {
                ShellCommand::Line(line) => line.split_whitespace().collect(),
                ShellCommand::Words(words) => words.iter().map(String::as_str).collect(),
            };
            matches!(words[..], ["systemctl", .., "kubelet" | "kubelet.service"])
                && words.iter().any(|word| ["start", "restart", "--now"].contains(word))
        })
    }

    fn kubelet_configuration(&self, path: &str) -> anyhow::Result<KubeletConfiguration> {
        let config: KubeletConfiguration = from_yaml(self.file(path)?).context(path.to_owned())?;
        ensure!(
            config.api_version == "kubelet.config.k8s.io/v1beta1" && config.kind == "KubeletConfiguration",
            "{path} is not a v1beta1 KubeletConfiguration"
        );
        if let Some(client_ca) = config.authentication["x509"]["clientCAFile"].as_str() {
            self.file(client_ca)?;
        }
        Ok(config)
    }
}

fn flags(drop_in: &str) -> anyhow::Result<BTreeMap<String, String>> {
    let mut words = unit::exec_start(drop_in)?.into_iter();
    if !matches!(words.next().as_deref(), Some("kubelet" | "/usr/bin/kubelet")) {
        bail!("ExecStart does not run the kubelet");
    }
    let flag = |word: String| {
        let (name, value) = word.split_once('=').with_context(|| format!("{word:?} has no ="))?;
        Ok((name.into(), value.into()))
    };
    words.map(flag).collect()
}

/// The parser's own message quotes the lines around a mistake, and one of them may hold the token.
fn from_yaml<T: DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    serde_saphyr::from_str(text).map_err(|error| anyhow!("{}", error.without_snippet()))
}
