use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::{NAME_PATTERN, SHA256_PATTERN, TENANT_PATTERN, is_false};
use crate::{Erase, NameRef, Network, RootDisk, Survey};

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "machineops.dev", version = "v1alpha1", kind = "Host", category = "machineops", status = "HostStatus")]
#[kube(derive = "PartialEq", doc = "A physical server. Registering one only reads from it.")]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.state"))]
#[kube(printcolumn(name = "Power", type_ = "string", json_path = ".status.powerState"))]
#[kube(printcolumn(name = "Claim", type_ = "string", json_path = ".spec.claimRef.name"))]
#[kube(printcolumn(name = "Serial", type_ = "string", json_path = ".status.inventory.serial"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[x_kube(validation = Rule::new("!has(self.redfish) || !has(self.external)").message("give only one of redfish and external"))]
#[x_kube(validation = Rule::new("!has(self.tenant) || !self.?shared.orValue(false)").message("give only one of tenant and shared"))]
#[serde(rename_all = "camelCase")]
pub struct HostSpec {
    pub redfish: Option<RedfishSpec>,
    /// The system that runs on it. A Host may have this, `redfish`, or both.
    pub ssh: Option<SshSpec>,
    /// A server in a pool that AWX or a plugin controls, in place of a BMC.
    pub external: Option<ExternalHost>,
    /// The owner's consent that an allocation may overwrite the root disk.
    #[serde(default, skip_serializing_if = "is_false")]
    pub allow_erase: bool,
    /// All hints must hold, for exactly one disk. If absent, the host must have exactly one fixed, writable disk.
    pub root_disk: Option<RootDisk>,
    /// If absent, DHCP. What it leaves out comes from the class.
    pub network: Option<Network>,
    /// What a release does to the disks. What it leaves out comes from the class.
    pub erase: Option<Erase>,
    /// Only allocations of this tenant may claim it. If absent, only those with none.
    #[schemars(length(max = 63), pattern(TENANT_PATTERN))]
    pub tenant: Option<String>,
    /// Any tenant may claim it. Each release then erases all its disks in full.
    #[serde(default, skip_serializing_if = "is_false")]
    pub shared: bool,
    /// Who holds this Host. The operator writes it.
    pub claim_ref: Option<ClaimRef>,
    #[serde(default)]
    pub management: Management,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new(
    "!self.url.startsWith('http://') || (has(self.tls) && has(self.tls.insecure) && self.tls.insecure)"
).message("plain http:// sends the password in the clear: use https://, or set tls.insecure"))]
#[serde(rename_all = "camelCase")]
pub struct RedfishSpec {
    /// The BMC's address, with no user name or password in it.
    #[schemars(length(max = 2048), pattern(r"^https?://[^/@?#\s]+(/[^?#\s]*)?$"))]
    pub url: String,
    /// A Secret in the operator's namespace, with the keys `username` and `password`.
    pub credentials_ref: NameRef,
    /// The id, serial or UUID of the System, where the BMC has several.
    pub system: Option<String>,
    /// If absent, a certificate that the system's roots do not verify is pinned on first contact.
    pub tls: Option<TlsSpec>,
    /// The `BootSourceOverrideTarget` that starts the installer, such as `Cd`, `UsbCd` or `UefiHttp`. If absent, it is
    /// worked out from what the BMC offers.
    #[schemars(length(max = 64), pattern(r"^[A-Za-z0-9/_-]+$"))]
    pub boot_target: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new(
    "[has(self.fingerprint), has(self.caBundleRef), has(self.insecure) && self.insecure].filter(x, x).size() <= 1"
).message("give only one of fingerprint, caBundleRef and insecure"))]
#[serde(rename_all = "camelCase")]
pub struct TlsSpec {
    #[schemars(pattern(SHA256_PATTERN))]
    pub fingerprint: Option<String>,
    /// A ConfigMap in the operator's namespace, with PEM certificates under the key `ca.crt`.
    pub ca_bundle_ref: Option<NameRef>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub insecure: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SshSpec {
    #[serde(flatten)]
    pub server: SshServer,
    pub bastion: Option<SshServer>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SshServer {
    /// A name or an address, with an optional port.
    #[schemars(length(min = 1, max = 300))]
    pub host: String,
    /// `root`, or a user with passwordless sudo. The default is `azureuser`.
    #[schemars(length(max = 64), pattern(r"^[A-Za-z0-9_][-A-Za-z0-9_.@]*$"))]
    pub username: Option<String>,
    /// A Secret in the operator's namespace. A locked key needs `passphrase` there too. A bastion may leave it out.
    pub private_key_ref: Option<SecretKeyRef>,
    /// An OpenSSH public key line. If absent, the key is pinned on first contact.
    #[schemars(length(max = 8192))]
    pub host_key: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    #[schemars(length(max = 253), pattern(NAME_PATTERN))]
    pub name: String,
    pub namespace: Option<String>,
    /// The default is `ssh-privatekey`.
    pub key: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExternalHost {
    #[schemars(length(min = 1, max = 63))]
    pub provider: String,
    /// The provider's name for the server.
    #[schemars(length(min = 1, max = 512))]
    pub id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimRef {
    /// The MachineAllocation's name.
    #[schemars(length(max = 253), pattern(NAME_PATTERN))]
    pub name: String,
    /// Its allocation ID.
    #[schemars(pattern(r"^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$"))]
    #[serde(default)]
    pub id: String,
}

/// `Manual`: observed, and changed only by operations that a person creates. `Unmanaged`: never contacted, but to log out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Management {
    #[default]
    Managed,
    Manual,
    Unmanaged,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct HostStatus {
    pub observed_generation: Option<i64>,
    pub state: HostState,
    /// Why the Host is not Available, where its state does not say.
    pub message: Option<String>,
    pub power_state: PowerState,
    /// The last state that was not `Unknown`.
    pub last_power_state: Option<PowerState>,
    /// A power-on has failed, but may still take effect. A Host that is seen on before this time is not withdrawn.
    pub power_on_expected_until: Option<Time>,
    pub inventory: Option<Inventory>,
    /// The disks and network cards that the installer found when it last ran.
    pub survey: Option<Survey>,
    pub redfish: Option<RedfishStatus>,
    pub ssh: Option<SshStatus>,
    pub outbox: Option<crate::Outbox>,
    pub conditions: Vec<Condition>,
}

/// `Registered` is known, but not offered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HostState {
    #[default]
    Discovering,
    Registered,
    Available,
    Claimed,
    Erasing,
    Quarantined,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PowerState {
    On,
    Off,
    #[default]
    Unknown,
}

/// Unknown values are left out.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Inventory {
    pub manufacturer: Option<String>,
    pub model: Option<String>,
    pub serial: Option<String>,
    pub uuid: Option<String>,
    /// As Kubernetes spells it: `amd64`, `arm64`.
    pub architecture: Option<String>,
    pub cpu_sockets: Option<i64>,
    pub cpu_threads: Option<i64>,
    pub memory_bytes: Option<i64>,
    pub gpus: Option<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nics: Vec<Nic>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disks: Vec<InventoryDisk>,
    /// Versions by component.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub firmware: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Nic {
    pub mac: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InventoryDisk {
    pub serial: Option<String>,
    pub size_bytes: Option<i64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RedfishStatus {
    /// The System's path.
    pub system: Option<String>,
    /// The certificate that the BMC showed last, trusted or not.
    pub cert_fingerprint: Option<String>,
    /// The UID and resourceVersion of the Secret that last worked.
    pub accepted_credentials: Option<String>,
    /// The BMC's recent refusals, whichever Host they were for. They hold back further tries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_logins: Vec<RefusedLogin>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SshStatus {
    /// The key that the server showed last, or one of its bastion's that was refused.
    pub shown_key: Option<String>,
    /// When an installer on this Host last asked for a job.
    pub installer_seen_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RefusedLogin {
    pub at: MicroTime,
    /// The UID and resourceVersion of the Secret.
    pub credentials: String,
}

impl Host {
    /// Or a provider that does a BMC's work.
    pub fn has_bmc(&self) -> bool {
        self.spec.redfish.is_some() || self.spec.external.is_some()
    }

    pub fn conditions(&self) -> &[Condition] {
        self.status.as_ref().map_or(&[], |status| &status.conditions)
    }

    pub fn claim_id(&self) -> Option<&str> {
        self.spec.claim_ref.as_ref().map(|claim| claim.id.as_str())
    }

    pub fn state(&self) -> HostState {
        self.status.as_ref().map(|status| status.state).unwrap_or_default()
    }

    pub fn power_state(&self) -> PowerState {
        self.status.as_ref().map(|status| status.power_state).unwrap_or_default()
    }
}
