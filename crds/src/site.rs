use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::unchanged;
use crate::{NameRef, UserData};

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "Site", category = "machineops", shortname = "st")]
#[kube(doc = "A place with hosts in it. An operator may be limited to one.")]
#[x_kube(validation = Rule::new(unchanged(&["targetKubeconfigRef"]))
    .message("targetKubeconfigRef is set at creation or never, since the Site's Nodes are in that cluster"))]
#[serde(rename_all = "camelCase")]
pub struct SiteSpec {
    /// The first layer of user data, for every class of this Site.
    pub user_data: Option<UserData>,
    /// The cluster that its Nodes join, if that is another: a Secret in the operator's namespace, with the key
    /// `kubeconfig` or `value`. Only an operator with `--site` serves such a Site.
    pub target_kubeconfig_ref: Option<NameRef>,
    #[serde(flatten)]
    pub access: SiteAccess,
}

/// How a Site's hosts reach what lies outside it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SiteAccess {
    /// For HTTP and HTTPS, as `http://HOST:PORT`. It is shown in status, so it takes no password.
    #[schemars(length(max = 300), pattern(r"^http://[-A-Za-z0-9_.:\[\]]+/?$"))]
    pub proxy: Option<String>,
    /// Names, domains, addresses and networks to reach without the proxy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128), inner(length(max = 253), pattern(r"^[-A-Za-z0-9_.:/*]+$")))]
    pub no_proxy: Vec<String>,
    /// PEM certificates to trust beside the public ones.
    #[schemars(length(max = 32768))]
    pub ca_bundle: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 253), pattern(r"^[A-Za-z0-9:][-A-Za-z0-9.:]*$")))]
    pub ntp_servers: Vec<String>,
}
