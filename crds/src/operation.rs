use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{DURATION_PATTERN, NAME_PATTERN, TENANT_PATTERN, is_false, unchanged};
use crate::{ConfigurationRef, MachineOperationStatus, Probe, Rollout, UidRef};

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "MachineOperation", category = "machineops")]
#[kube(status = "MachineOperationStatus", shortname = "mop", derive = "PartialEq")]
#[kube(doc = "One job against a host, and the only thing that ever changes one. It runs once.")]
#[kube(validation = Rule::new("!self.?status.?allocation.hasValue() || self.spec.operationKind == 'HostAllocate'")
    .message("status.allocation is only for HostAllocate"))]
#[kube(validation = Rule::new(
    "!oldSelf.?status.?allocation.hasValue() \
     || (self.?status.?allocation.hasValue() && self.status.allocation == oldSelf.status.allocation)"
).message("status.allocation cannot be changed"))]
#[kube(printcolumn(name = "Machine", type_ = "string", json_path = ".spec.machineRef"))]
#[kube(printcolumn(name = "Host", type_ = "string", json_path = ".status.targets[0].hostRef"))]
#[kube(printcolumn(name = "Operation", type_ = "string", json_path = ".spec.operationKind"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[x_kube(validation = Rule::new(
    "[has(self.machineRef), has(self.hostRef), has(self.machineSelector)].filter(x, x).size() <= 1"
).message("give only one of machineRef, hostRef and machineSelector"))]
#[x_kube(validation = Rule::new(
    "has(self.machineRef) == has(oldSelf.machineRef) && has(self.hostRef) == has(oldSelf.hostRef)"
).message("machineRef and hostRef cannot be changed"))]
#[x_kube(validation = Rule::new("has(self.allocationRef) == (self.operationKind in ['HostAllocate', 'HostRelease'])")
    .message("allocationRef is required for HostAllocate and HostRelease, and refused for other kinds"))]
#[x_kube(validation = Rule::new("!has(self.allocationRef) || (has(self.machineRef) && !has(self.ttlSecondsAfterFinished) && !has(self.ttlSecondsAfterFailed))")
    .message("HostAllocate and HostRelease need machineRef, and take no TTL"))]
#[x_kube(validation = Rule::new(unchanged(&["machineSelector", "parameters", "quarantine"]))
    .message("machineSelector, parameters and quarantine cannot be changed"))]
#[x_kube(validation = Rule::new(unchanged(&["tenant", "configurationRef"]))
    .message("tenant and configurationRef cannot be changed"))]
#[x_kube(validation = Rule::new(format!("!has(self.machineSelector) || ({})", unchanged(&["drain", "timeout", "probes"])))
    .message("the spec of a rollout cannot be changed, but for rollout, suspend, cancel and its TTLs"))]
#[x_kube(validation = Rule::new("!has(self.rollout) || has(self.machineSelector)").message("rollout needs machineSelector"))]
#[x_kube(validation = Rule::new("!has(self.configurationRef) || self.operationKind == 'HostReplace'")
    .message("configurationRef is only for HostReplace"))]
#[x_kube(validation = Rule::new(format!("!has(self.allocationRef) || ({})", unchanged(&["dependsOn", "timeout"])))
    .message("the spec of an allocation's operation cannot be changed, but for cancel and drain"))]
#[x_kube(validation = Rule::new("!has(self.quarantine) || self.operationKind == 'HostRelease'")
    .message("quarantine is only for HostRelease"))]
#[x_kube(validation = Rule::new("!oldSelf.?cancel.orValue(false) || self.?cancel.orValue(false)")
    .message("a cancel cannot be undone"))]
#[serde(rename_all = "camelCase")]
pub struct MachineOperationSpec {
    #[x_kube(validation = Rule::new("self == oldSelf").message("operationKind cannot be changed"))]
    pub operation_kind: OperationKind,
    #[schemars(length(max = 253), pattern(NAME_PATTERN))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("machineRef cannot be changed"))]
    pub machine_ref: Option<String>,
    #[schemars(length(max = 253), pattern(NAME_PATTERN))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("hostRef cannot be changed"))]
    pub host_ref: Option<String>,
    /// Makes it a rollout: the Machines that match at its start each get an operation like it.
    pub machine_selector: Option<LabelSelector>,
    pub rollout: Option<Rollout>,
    /// It does not start, or, as a rollout, starts no more, until this is unset.
    #[serde(default, skip_serializing_if = "is_false")]
    pub suspend: bool,
    /// It must be that of the allocation, or of the Host if that is free.
    #[schemars(length(max = 63), pattern(TENANT_PATTERN))]
    pub tenant: Option<String>,
    /// What a replace installs, in place of the Machine's or the class's configuration.
    pub configuration_ref: Option<ConfigurationRef>,
    /// They take the place of the class's.
    #[schemars(length(max = 8))]
    pub probes: Option<Vec<Probe>>,
    #[x_kube(validation = Rule::new("self == oldSelf").message("allocationRef cannot be changed"))]
    pub allocation_ref: Option<UidRef>,
    /// The provider gets them with each request. HostCheck takes `mount`, HostSoftReboot `escalateAfter`, AgentUpgrade
    /// `downloadURL` and `sha256`, and HostExec `configMap`, `key` and `timeout`. Every kind takes `allowControlPlane`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
    /// For a release: power the Host off and set it aside, with nothing erased.
    pub quarantine: Option<Quarantine>,
    /// If absent, the finished operation stays.
    #[schemars(range(min = 0))]
    pub ttl_seconds_after_finished: Option<i32>,
    /// Takes the place of `ttlSecondsAfterFinished` if the operation fails.
    #[schemars(range(min = 0))]
    pub ttl_seconds_after_failed: Option<i32>,
    /// Counted from the start of the work, such as `1h30m`.
    #[schemars(pattern(DURATION_PATTERN))]
    pub timeout: Option<String>,
    /// Stops the operation. An install that has begun leaves the host off. A rollout lets those that have begun end.
    #[serde(default, skip_serializing_if = "is_false")]
    pub cancel: bool,
    pub drain: Option<Drain>,
    /// Operations that must complete first. If one fails, so does this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 253), pattern(NAME_PATTERN)))]
    pub depends_on: Vec<String>,
}

impl MachineOperationSpec {
    pub const MOUNT: &str = "mount";
    pub const ALLOW_CONTROL_PLANE: &str = "allowControlPlane";
    pub const ERASE: &str = "erase";
    /// For a release that has nothing left to do to the host.
    pub const ONLY_HOOKS: &str = "onlyHooks";
    pub const ESCALATE_AFTER: &str = "escalateAfter";
    pub const DOWNLOAD_URL: &str = "downloadURL";
    pub const SHA256: &str = "sha256";
    pub const CONFIG_MAP: &str = "configMap";
    pub const KEY: &str = "key";
    pub const TIMEOUT: &str = "timeout";

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(|value| value.trim())
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.parameter(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn new(operation_kind: OperationKind) -> Self {
        Self {
            operation_kind,
            machine_ref: None,
            host_ref: None,
            machine_selector: None,
            rollout: None,
            suspend: false,
            tenant: None,
            configuration_ref: None,
            probes: None,
            allocation_ref: None,
            parameters: BTreeMap::new(),
            quarantine: None,
            ttl_seconds_after_finished: None,
            ttl_seconds_after_failed: None,
            timeout: None,
            cancel: false,
            drain: None,
            depends_on: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum OperationKind {
    HostAllocate,
    HostReplace,
    HostRelease,
    HostPowerOn,
    HostPowerOff,
    HostHardReboot,
    HostCheck,
    HostSoftReboot,
    NodeReboot,
    AgentUpgrade,
    AgentReset,
    HostExec,
    HostErase,
}

impl OperationKind {
    pub fn installs(self) -> bool {
        matches!(self, Self::HostAllocate | Self::HostReplace)
    }

    /// It acts on a running Node's kubelet.
    pub fn tends_node(self) -> bool {
        matches!(self, Self::NodeReboot | Self::AgentUpgrade | Self::AgentReset)
    }

    /// It starts a host or its kubelet again, on the system that it has.
    pub fn restarts(self) -> bool {
        use OperationKind::*;
        matches!(self, HostPowerOn | HostHardReboot | HostSoftReboot | NodeReboot | AgentUpgrade)
    }

    /// It takes a Node away, or makes one.
    pub fn changes_node(self) -> bool {
        self.installs() || self == Self::HostRelease
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Quarantine {
    /// Who says that the server is off, in place of its BMC.
    #[schemars(length(min = 1, max = 256))]
    pub assumed_off_by: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Drain {
    /// The default is `10m`.
    #[schemars(pattern(DURATION_PATTERN))]
    pub timeout: Option<String>,
    /// At the timeout, go on with pods still there instead of failing.
    #[serde(skip_serializing_if = "is_false")]
    pub force: bool,
    /// Evict nothing.
    #[serde(skip_serializing_if = "is_false")]
    pub skip: bool,
}
