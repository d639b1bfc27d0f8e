//! What decides a host's user data.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{ConfigMapRef, ContentRef};

/// One layer of user data. Layers merge in the order Site, configuration, class, allocation.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserData {
    /// How the host joins. The last layer that gives one wins, and the default is `Kubelet`.
    pub flavor: Option<Flavor>,
    /// An immutable ConfigMap. Each key holds a cloud-config, or a template of one if it ends in `.tera`.
    pub config_map_ref: Option<ConfigMapRef>,
    /// What the templates of all layers see as `values`. Later layers win.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, String>,
    /// Where the flavors `Kubelet` and `Kubeadm` get the programs that the image lacks.
    pub downloads: Option<Downloads>,
}

/// A later layer's entry takes the place of an earlier one, and keeps only its `mirror`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Downloads {
    pub kubelet: Option<Download>,
    /// Its `mirror` and `version` default to the kubelet's.
    pub kubeadm: Option<Download>,
    pub containerd: Option<Download>,
    pub runc: Option<Download>,
    pub cni_plugins: Option<Download>,
}

impl Downloads {
    pub fn merge(&mut self, later: Self) {
        let merge = |earlier: &mut Option<Download>, later: Option<Download>| {
            if let Some(later) = later {
                *earlier = Some(Download { mirror: later.mirror.or(earlier.take().and_then(|it| it.mirror)), ..later });
            }
        };
        let Self { kubelet, kubeadm, containerd, runc, cni_plugins } = later;
        merge(&mut self.kubelet, kubelet);
        merge(&mut self.kubeadm, kubeadm);
        merge(&mut self.containerd, containerd);
        merge(&mut self.runc, runc);
        merge(&mut self.cni_plugins, cni_plugins);
    }
}

/// It is shown in status, so a URL has no user info, query or fragment.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Download {
    /// A copy of the project's releases, with a folder `vVERSION` for each.
    #[schemars(length(max = 512), pattern(DOWNLOAD_URL))]
    pub mirror: Option<String>,
    #[schemars(length(max = 64))]
    pub version: Option<String>,
    /// The file itself, in place of `mirror` and `version`. It needs `sha256`.
    #[schemars(length(max = 512), pattern(DOWNLOAD_URL))]
    pub url: Option<String>,
    /// If absent, a digest that the operator knows, or else the checksum file beside the download.
    #[schemars(pattern("^[0-9a-f]{64}$"))]
    pub sha256: Option<String>,
}

/// Printable ASCII only, which is all that the host's download takes.
const DOWNLOAD_URL: &str = r"^(https?://[-A-Za-z0-9_.:\[\]]+|file://)(/[!$->@-~]*)?$";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Flavor {
    #[default]
    Kubelet,
    Kubeadm,
    Agent,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClassBootstrap {
    /// An immutable ConfigMap of files for the host. Its key `run` is run as root, and must succeed before the host joins.
    pub files_ref: Option<ConfigMapRef>,
    /// The agent's archive for the flavor `Agent`, and the kubelet's binary for the others.
    pub agent_artifact: Option<Artifact>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    /// `https://` or `file:///`, with no user info, query or fragment.
    #[schemars(length(max = 2048), pattern(r"^(https://[^/@?#\s]+(/[^?#\s]*)?|file:///[^?#\s]+)$"))]
    pub url: String,
    #[schemars(pattern("^[0-9a-f]{64}$"))]
    pub sha256: String,
}

/// For the flavor `Agent`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Agent {
    /// The OCI image of the node's root file system.
    pub image: Option<String>,
    /// The release to take from `baseURL`. If absent, the latest.
    pub version: Option<String>,
    #[serde(rename = "baseURL")]
    pub base_url: Option<String>,
    /// The agent's archive, in place of `baseURL` and `version`.
    pub url: Option<String>,
    pub downloads: Option<AgentDownloads>,
}

/// Where the agent gets what it installs.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentDownloads {
    pub kubernetes: Option<DownloadSource>,
    pub containerd: Option<DownloadSource>,
    pub runc: Option<DownloadSource>,
    pub cni: Option<DownloadSource>,
    pub crictl: Option<DownloadSource>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DownloadSource {
    #[serde(rename = "baseURL")]
    pub base_url: Option<String>,
    pub url: Option<String>,
    pub version: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    #[default]
    Nspawn,
    None,
    Container,
}

/// The layers, merged. ConfigMaps are named with their hashes, so no user data is in it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Recipe {
    pub flavor: Flavor,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cloud_configs: Vec<ContentRef>,
    pub bootstrap_files: Option<ContentRef>,
    pub agent_artifact: Option<Artifact>,
    pub downloads: Option<Downloads>,
}

impl Recipe {
    pub fn config_maps(&self) -> impl Iterator<Item = &ContentRef> {
        self.cloud_configs.iter().chain(&self.bootstrap_files)
    }
}
