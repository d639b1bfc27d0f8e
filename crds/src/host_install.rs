//! What decides how a Host is installed and erased, and what the installer finds there.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::common::is_false;
use crate::{ChosenDisk, NameRef};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RootDisk {
    pub serial: Option<String>,
    pub wwn: Option<String>,
    pub model: Option<String>,
    pub by_path: Option<String>,
    pub min_size: Option<Quantity>,
    pub max_size: Option<Quantity>,
    pub rotational: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    /// The network card to use. Give this or `bond`.
    pub mac: Option<String>,
    /// IPv4 and IPv6 addresses, each with its prefix length. If absent, DHCP.
    pub addresses: Option<Vec<String>>,
    pub gateway: Option<String>,
    /// For a host with addresses of both families: the IPv6 gateway.
    pub gateway6: Option<String>,
    pub dns: Option<Vec<String>>,
    /// 0 is untagged, whatever the class says.
    pub vlan: Option<i32>,
    pub mtu: Option<i32>,
    pub bond: Option<Bond>,
    /// Where `addresses` and their gateways come from, if none are given.
    pub address_pool_ref: Option<NameRef>,
}

impl Network {
    /// A class gives only what Hosts can share. Its gateways are for those with addresses of their own.
    pub fn or(self, class: Self) -> Self {
        let has_family = |is_v6: bool| self.addresses.iter().flatten().any(|address| address.contains(':') == is_v6);
        let own_gateways = [&self.gateway, &self.gateway6];
        let is_needed = |gateway: &String| {
            let is_v6 = gateway.contains(':');
            has_family(is_v6) && !own_gateways.into_iter().flatten().any(|own| own.contains(':') == is_v6)
        };
        let mut inherited = [class.gateway, class.gateway6].into_iter().flatten().filter(is_needed);
        let [gateway, gateway6] = own_gateways.map(|own| own.clone().or_else(|| inherited.next()));
        Self {
            gateway,
            gateway6,
            dns: self.dns.or(class.dns),
            vlan: self.vlan.or(class.vlan),
            mtu: self.mtu.or(class.mtu),
            bond: self.bond.map(|own| Bond { mode: own.mode.or(class.bond.and_then(|bond| bond.mode)), ..own }),
            address_pool_ref: self.address_pool_ref.or(class.address_pool_ref.filter(|_| self.addresses.is_none())),
            ..self
        }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bond {
    /// As Linux names it, such as `802.3ad`. The default is `active-backup`.
    pub mode: Option<String>,
    #[serde(default)]
    pub macs: Vec<String>,
}

#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Erase {
    /// The default is `Metadata`.
    pub policy: Option<ErasePolicy>,
    /// The default is `Root`.
    pub disks: Option<EraseScope>,
}

impl Erase {
    pub fn or(self, class: Self) -> Self {
        Self { policy: self.policy.or(class.policy), disks: self.disks.or(class.disks) }
    }

    /// The least that leaves nothing for another tenant to find.
    pub fn thorough(self) -> Self {
        let policy = self.policy.filter(|policy| *policy == ErasePolicy::Secure).or(Some(ErasePolicy::Full));
        Self { policy, disks: Some(EraseScope::All) }
    }
}

/// `Metadata`: partition tables and signatures. `Full`: zeroes throughout. `Secure`: the drive's own erase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ErasePolicy {
    #[default]
    Metadata,
    Full,
    Secure,
    None,
}

/// `All` is every fixed, writable disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EraseScope {
    #[default]
    Root,
    All,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Survey {
    pub disks: Vec<SurveyedDisk>,
    pub nics: Vec<SurveyedNic>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SurveyedDisk {
    /// The kernel's name, which may differ at the next boot.
    pub name: String,
    #[serde(flatten)]
    pub identity: ChosenDisk,
    pub sector_bytes: i64,
    pub rotational: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub removable: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub read_only: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SurveyedNic {
    pub mac: String,
    pub driver: Option<String>,
    pub has_link: bool,
}
