//! From what a person wrote about one server to its Host.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use kube::ResourceExt;
use machineops_crds::{Host, HostSpec, NameRef, Network, RedfishSpec, RootDisk, keys};
use machineops_install_protocol::Mac;

use crate::bootstrap::settings::check_labels;
use crate::cli::bmc_address::{self, BmcAddress};
use crate::media::network;
use crate::names::is_object_name;

/// What people put where they have no value.
const BLANKS: [&str; 6] = ["", "-", "n/a", "#n/a", "none", "dhcp"];
const LONGEST_NAME: usize = 200;

/// An empty field was not given. It has no `Debug`, for the password's sake.
#[derive(Default)]
pub struct Row {
    pub name: String,
    pub bmc: String,
    pub username: String,
    pub password: String,
    pub rack: String,
    pub mac: String,
    pub address: String,
    pub gateway: String,
    pub disk_serial: String,
    pub labels: String,
}

pub fn given(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !BLANKS.iter().any(|blank| text.eq_ignore_ascii_case(blank)))
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    given(text)
        .unwrap_or_default()
        .split(|c: char| c.is_whitespace() || ",;|".contains(c))
        .filter(|item| !item.is_empty())
}

fn kept<T>(faults: &mut Vec<String>, result: Result<T, String>) -> Option<T> {
    result.map_err(|why| faults.push(why)).ok()
}

impl Row {
    /// Never with consent to erase. The error has every fault of the row.
    pub fn host(&self, credentials: &str) -> Result<Host, Vec<String>> {
        let faults = &mut Vec::new();
        let name = kept(faults, self.name()).unwrap_or_default();
        let spec = HostSpec {
            redfish: given(&self.bmc).and_then(|bmc| kept(faults, redfish(bmc, credentials))),
            network: kept(faults, self.network()).flatten(),
            root_disk: given(&self.disk_serial).and_then(|serial| kept(faults, root_disk(serial))),
            ..HostSpec::default()
        };
        let mut host = Host::new(&name, spec);
        host.metadata.labels = kept(faults, self.labels()).filter(|labels| !labels.is_empty());
        if faults.is_empty() { Ok(host) } else { Err(std::mem::take(faults)) }
    }

    fn name(&self) -> Result<String, String> {
        match self.name.trim().to_lowercase() {
            name if name.is_empty() => Err("the name is missing".to_owned()),
            name if is_object_name(&name) && name.len() <= LONGEST_NAME => Ok(name),
            name => {
                Err(format!("the name {name:?} is not valid: use up to {LONGEST_NAME} letters, digits, '-' and '.'"))
            }
        }
    }

    fn labels(&self) -> Result<BTreeMap<String, String>, String> {
        let tight = self.labels.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        let pairs = items(&tight)
            .map(|item| item.split_once('=').ok_or_else(|| format!("write the label {item:?} as KEY=VALUE")));
        let mut labels = BTreeMap::new();
        for pair in pairs.chain(given(&self.rack).map(|rack| Ok((keys::RACK, rack)))) {
            let (key, value) = pair?;
            if labels.insert(key.to_owned(), value.to_owned()).is_some_and(|other| other != value) {
                return Err(format!("the label {key} has two values"));
            }
        }
        check_labels(&labels).map(|()| labels)
    }

    fn network(&self) -> Result<Option<Network>, String> {
        let addresses: Vec<_> = items(&self.address).map(with_prefix_length).collect();
        let mut gateways = items(&self.gateway).map(str::to_owned);
        let network = Network {
            mac: given(&self.mac).map(mac).transpose()?,
            addresses: Some(addresses).filter(|addresses| !addresses.is_empty()),
            gateway: gateways.next(),
            gateway6: gateways.next(),
            ..Network::default()
        };
        match gateways.next() {
            Some(_) => Err("there are over two gateways: give one for IPv4 and one for IPv6".to_owned()),
            None if network == Network::default() => Ok(None),
            None => check_network(&network).map(|()| Some(network)),
        }
    }
}

/// All but that it names a card, which can be added later.
pub fn check_network(network: &Network) -> Result<(), String> {
    let any_card = network.bond.is_none().then(|| "02:00:00:00:00:00".to_owned());
    network::parse(&Network { mac: network.mac.clone().or(any_card), ..network.clone() }).map(drop)
}

pub fn warning(host: &Host) -> Option<String> {
    let network = host.spec.network.as_ref()?;
    (network.mac.is_none() && network.bond.is_none()).then(|| {
        format!("Host {} has an address but no mac, and cannot be installed until it has one", host.name_any())
    })
}

fn redfish(text: &str, credentials: &str) -> Result<RedfishSpec, String> {
    let BmcAddress { url, system } = bmc_address::parse(text).map_err(|why| format!("the bmc {why}"))?;
    if url.starts_with("http://") {
        return Err("the bmc is plain http://, which exposes its password: use https://".to_owned());
    }
    Ok(RedfishSpec { url, system, credentials_ref: NameRef { name: credentials.to_owned() }, ..RedfishSpec::default() })
}

fn root_disk(serial: &str) -> Result<RootDisk, String> {
    refuse_rounded("disk_serial", serial)?;
    if serial.contains(char::is_control) {
        return Err("the disk_serial has several lines: give one serial".to_owned());
    }
    Ok(RootDisk { serial: Some(serial.to_owned()), ..RootDisk::default() })
}

fn refuse_rounded(column: &str, text: &str) -> Result<(), String> {
    match text.contains('+') && text.replace(',', ".").parse::<f64>().is_ok() {
        true => Err(format!(
            "a spreadsheet has rounded the {column} to {text}: format the column as text, and enter it again"
        )),
        false => Ok(()),
    }
}

fn mac(text: &str) -> Result<String, String> {
    refuse_rounded("mac", text)?;
    let groups: Vec<_> =
        text.split(|c: char| c.is_whitespace() || ":-.".contains(c)).filter(|it| !it.is_empty()).collect();
    // Some tools leave out each octet's leading zero.
    let digits: String =
        groups.iter().map(|group| format!("{group:0>0$}", if groups.len() == 6 { 2 } else { 0 })).collect();
    let is_even = groups.len() != 6 || groups.iter().all(|group| group.len() <= 2);
    let mac = digits.parse::<Mac>().ok().filter(|_| is_even);
    mac.map(|mac| mac.to_string())
        .ok_or_else(|| format!("{text:?} is not one MAC address: write it as 3c:ec:ef:01:02:03"))
}

/// From `192.0.2.7/255.255.255.0`. Anything else stays as it is.
pub fn with_prefix_length(text: &str) -> String {
    let converted = text.split_once('/').and_then(|(address, mask)| {
        Some(format!("{address}/{}", ipnet::ipv4_mask_to_prefix(mask.parse::<Ipv4Addr>().ok()?).ok()?))
    });
    converted.unwrap_or_else(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn row(edit: impl FnOnce(&mut Row)) -> Result<Host, Vec<String>> {
        let mut row = Row { name: "R1-07".into(), bmc: "192.0.2.7".into(), ..Row::default() };
        edit(&mut row);
        row.host("bmc")
    }

    #[test]
    fn a_mac_may_have_any_usual_spelling() {
        let spellings = [
            "0C:C4:7A:01:02:03",
            "0c-c4-7a-01-02-03",
            "0cc4.7a01.0203",
            "0CC47A010203",
            "0cc47a-010203",
            "c:c4:7a:1:2:3",
            "0c c4 7a 01 02 03",
        ];
        for text in spellings {
            assert_eq!(mac(text).as_deref(), Ok("0c:c4:7a:01:02:03"), "{text}");
        }
        for text in ["cc47a010203", "0c:c4:7a:01:02", "0c:c4:7a:01:02:0g", "0cc47a010203 0cc47a010204"] {
            assert!(mac(text).unwrap_err().contains("not one MAC"), "{text}");
        }
    }

    #[test]
    fn a_full_row_gives_all_of_a_host_but_consent() {
        let host = row(|row| {
            (row.mac, row.rack, row.disk_serial) = ("0cc47a010203".into(), "R1".into(), "007".into());
            (row.address, row.gateway) = ("198.51.100.7/255.255.255.0; 2001:db8::7/64".into(), "198.51.100.1".into());
            row.labels = "pool = workers, gpu=a100".into();
        });
        let host = json!(host.unwrap());
        let labels = json!({"pool": "workers", "gpu": "a100", "machineops.dev/rack": "R1"});
        assert_eq!(host["metadata"], json!({"name": "r1-07", "labels": labels}));
        let want = json!({
            "redfish": {"url": "https://192.0.2.7", "credentialsRef": {"name": "bmc"}},
            "network": {"mac": "0c:c4:7a:01:02:03", "addresses": ["198.51.100.7/24", "2001:db8::7/64"], "gateway": "198.51.100.1"},
            "rootDisk": {"serial": "007"},
            "management": "Managed",
        });
        assert_eq!(host["spec"], want);
    }

    #[test]
    fn every_fault_of_a_row_is_told() {
        let faults = row(|row| {
            (row.name, row.bmc, row.address) = ("r1 07".into(), "http://192.0.2.7".into(), "198.51.100.7".into());
            (row.disk_serial, row.labels) = ("1,23457E+11".into(), "workers".into());
        });
        let faults = faults.unwrap_err();
        for (fault, word) in faults.iter().zip(["name", "https://", "prefix length", "rounded", "KEY=VALUE"]) {
            assert!(fault.contains(word), "{fault}");
        }
        assert_eq!(faults.len(), 5);
    }
}
