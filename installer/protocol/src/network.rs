//! A host's way onto its network. The installer and the installed system use the same one.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Network {
    /// One, unless they are bonded.
    pub cards: Vec<Mac>,
    pub bond: Option<BondMode>,
    pub vlan: Option<u16>,
    pub mtu: Option<u16>,
    /// With none, DHCP.
    pub addresses: Vec<IpNet>,
    /// At most one for each family.
    pub gateways: Vec<IpAddr>,
    pub dns: Vec<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Mac([u8; 6]);

impl FromStr for Mac {
    type Err = String;

    /// As BMCs, switches and labels spell it: in either case, with colons, dashes, dots or nothing in between.
    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.trim().replace([':', '-', '.'], "");
        let is_hex = digits.len() == 12 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        match u64::from_str_radix(&digits, 16).map(u64::to_be_bytes) {
            Ok([_, _, octets @ ..]) if is_hex => Ok(Self(octets)),
            _ => Err(format!("{text:?} is not a MAC address: write it as 3c:ec:ef:01:02:03")),
        }
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|octet| format!("{octet:02x}")).join(":"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct BondMode(usize);

impl BondMode {
    /// In the order of Linux's numbers for them.
    const NAMES: [&str; 7] =
        ["balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb"];
    pub const ACTIVE_BACKUP: Self = Self(1);
    /// How often a bond checks its cards' links. With Linux's default, it never notices a dead one.
    pub const LINK_CHECK_MILLISECONDS: u32 = 100;
}

impl FromStr for BondMode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase().replace("lacp", "802.3ad");
        let found = (0..Self::NAMES.len()).find(|number| Self::NAMES[*number] == name || number.to_string() == name);
        found.map(Self).ok_or_else(|| format!("{text:?} is not a bond mode: use one of {}", Self::NAMES.join(", ")))
    }
}

impl fmt::Display for BondMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[self.0])
    }
}

macro_rules! travels_as_text {
    ($($type:ty),*) => {$(
        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }

        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    )*};
}
travels_as_text!(Mac, BondMode);
