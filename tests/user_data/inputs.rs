//! What user data is rendered from, and short ways to read the result.

use machineops::bootstrap::{ClusterInfo, Contents, Registration, Seed, render};
use machineops_crds::{BootstrapInput, Download, Downloads, Flavor, NodeInput, Taint, TaintEffect};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

pub struct Inputs {
    pub cluster: ClusterInfo,
    pub node: NodeInput,
    pub bootstrap: BootstrapInput,
    pub contents: Contents,
    pub token: String,
}

impl Inputs {
    /// Every value that a user or a cluster supplies is `text`.
    pub fn all(text: &str, flavor: Flavor) -> Self {
        let pair = || [(text.to_owned(), text.to_owned())].into();
        let cluster = ClusterInfo {
            api_server: text.into(),
            ca_certificate: text.into(),
            cluster_dns: vec![text.into()],
            version: text.into(),
            provider_labels: pair(),
            kubelet_config: json!({"maxPods": 64, text: {text: [text]}}).as_object().unwrap().clone(),
            networks: vec![text.into()],
        };
        let taint = |effect| vec![Taint { key: text.into(), value: Some(text.into()), effect }];
        let node = NodeInput {
            name: text.into(),
            provider_id: Some(text.into()),
            external_cloud_provider: false,
            labels: pair(),
            taints: taint(TaintEffect::NoExecute),
            startup_taints: taint(TaintEffect::NoSchedule),
        };
        let mut bootstrap = BootstrapInput::default();
        (bootstrap.recipe.flavor, bootstrap.recipe.values) = (flavor, [("v".into(), text.into())].into());
        let download = Some(Download { url: Some(text.into()), sha256: Some("0".repeat(64)), ..Download::default() });
        bootstrap.recipe.downloads =
            Some(Downloads { kubelet: download.clone(), kubeadm: download, ..Downloads::default() });
        Self { cluster, node, bootstrap, contents: Contents::default(), token: text.into() }
    }

    pub fn with_layers(layers: &[(&str, &str)]) -> Self {
        let mut inputs = Self::all("plain", Flavor::Kubelet);
        inputs.contents.cloud_configs =
            layers.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect();
        inputs
    }

    pub fn render(&self) -> anyhow::Result<Seed> {
        let Self { cluster, node, bootstrap, contents, token } = self;
        render(
            &Registration { cluster, node, bootstrap, operation_uid: "uid", token: &token.as_str().into() },
            contents,
        )
    }

    pub fn text(&self) -> String {
        self.render().unwrap().user_data.expose_secret().to_owned()
    }

    pub fn config(&self) -> Value {
        parse(&self.text())
    }
}

pub fn parse(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap()
}

pub fn file<'a>(config: &'a Value, name: &str) -> &'a Value {
    config["write_files"]
        .as_array()
        .unwrap()
        .iter()
        .find(|file| file["path"].as_str().unwrap().ends_with(name))
        .unwrap()
}

pub fn content<'a>(config: &'a Value, name: &str) -> &'a str {
    file(config, name)["content"].as_str().unwrap()
}
