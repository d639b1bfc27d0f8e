//! What must agree before an operation starts or ends.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::DURATION_PATTERN;
use crate::{NameRef, OperationKind};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("[has(self.http), has(self.tcp), has(self.ssh)].filter(x, x).size() == 1")
    .message("give exactly one of http, tcp and ssh"))]
pub struct Probe {
    /// Passes on a status from 200 to 399.
    pub http: Option<HttpProbe>,
    /// Passes when the port takes a connection.
    pub tcp: Option<TcpProbe>,
    /// Passes on a login with the Host's `spec.ssh`. Without that, when the port greets as an SSH server.
    pub ssh: Option<SshProbe>,
    /// How long it is tried. The default is `5m`.
    #[schemars(pattern(DURATION_PATTERN))]
    pub timeout: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HttpProbe {
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    #[schemars(length(max = 1024), pattern(r"^/\S*$"))]
    pub path: Option<String>,
    /// Use HTTPS. As in a kubelet's probes, the certificate is not checked.
    pub tls: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TcpProbe {
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SshProbe {
    /// The default is 22.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.webhook) != has(self.job)").message("give exactly one of webhook and job"))]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    pub when: HookTime,
    /// The default is `HostAllocate`, `HostReplace` and `HostRelease`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub operations: Vec<OperationKind>,
    pub webhook: Option<Webhook>,
    pub job: Option<HookJob>,
    /// The default is `10m`.
    #[schemars(pattern(DURATION_PATTERN))]
    pub timeout: Option<String>,
    /// The default is `Fail`.
    pub failure_policy: Option<FailurePolicy>,
}

/// `Before`: after the preflight, with nothing changed yet. `After`: once all else has succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HookTime {
    Before,
    After,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailurePolicy {
    Fail,
    Ignore,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    /// It is shown in status, so it takes no password and no query.
    #[schemars(length(max = 2048), pattern(r"^https?://[^/@?#\s]+(/[^?#\s]*)?$"))]
    pub url: String,
    /// A Secret in the operator's namespace, with the signing `key` and, if needed, `ca.crt`.
    pub secret_ref: NameRef,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HookJob {
    /// One that runs jobs, such as `AWX`. The class's Site needs a credential for it.
    #[schemars(length(min = 1, max = 63))]
    pub provider: String,
    #[schemars(length(min = 1, max = 512))]
    pub template: String,
    /// The provider's name for the host to run it on, such as a switch. The default is the operation's own.
    #[schemars(length(min = 1, max = 512))]
    pub limit: Option<String>,
}
