//! From a Host's `spec.network` to the installer's settings, and from those to the installed system's.

use std::net::IpAddr;

use ipnet::IpNet;
use machineops_crds as api;
use machineops_install_protocol::{BondMode, Mac, Network, Survey};
use serde_json::{Map, Value, json};

const MOST_ENTRIES: usize = 16;
/// The least that IPv6 can work with.
const MTUS: std::ops::RangeInclusive<i32> = 1280..=9216;

/// The error says what to correct.
pub fn parse(spec: &api::Network) -> Result<Network, String> {
    let (cards, bond) = cards(spec)?;
    let addresses = list("addresses", spec.addresses.iter().flatten(), address)?;
    let gateways = list("gateway", spec.gateway.iter().chain(&spec.gateway6), plain_address)?;
    // A pool's addresses are checked once they have taken its place.
    if spec.address_pool_ref.is_none() {
        gateways.iter().try_for_each(|gateway| check_gateway(*gateway, &addresses))?;
    }
    if matches!(gateways[..], [first, second] if first.is_ipv4() == second.is_ipv4()) {
        return Err("gateway and gateway6 are of one family: give one for IPv4 and one for IPv6".into());
    }
    let number = |field, value: Option<i32>, range: std::ops::RangeInclusive<i32>| match value {
        Some(value) if !range.contains(&value) => {
            Err(format!("{field} is {value}: use {} to {}", range.start(), range.end()))
        }
        value => Ok(value.map(|value| value as u16)),
    };
    Ok(Network {
        vlan: number("vlan", spec.vlan.filter(|id| *id != 0), 1..=4094)?,
        mtu: number("mtu", spec.mtu, MTUS)?,
        dns: list("dns", spec.dns.iter().flatten(), plain_address)?,
        cards,
        bond,
        addresses,
        gateways,
    })
}

fn cards(spec: &api::Network) -> Result<(Vec<Mac>, Option<BondMode>), String> {
    match (&spec.mac, &spec.bond) {
        (Some(_), Some(_)) => Err("give mac or bond, not both".into()),
        (Some(mac), None) => Ok((vec![mac.parse()?], None)),
        (None, Some(bond)) => {
            let cards = list("bond.macs", &bond.macs, str::parse)?;
            let mode = bond.mode.as_deref().map_or(Ok(BondMode::ACTIVE_BACKUP), str::parse)?;
            if cards.is_empty() { Err("bond.macs is empty: list its cards".into()) } else { Ok((cards, Some(mode))) }
        }
        (None, None) => Err("name the network card in mac, or several in bond.macs".into()),
    }
}

/// Empty entries are skipped, and one that repeats counts once.
fn list<'a, T: PartialEq>(
    field: &str,
    texts: impl IntoIterator<Item = &'a String>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    let mut values = Vec::new();
    for text in texts.into_iter().map(|text| text.trim()).filter(|text| !text.is_empty()) {
        let value = parse(text).map_err(|why| format!("in {field}, {why}"))?;
        if !values.contains(&value) {
            values.push(value);
        }
        if values.len() > MOST_ENTRIES {
            return Err(format!("{field} has over {MOST_ENTRIES} entries"));
        }
    }
    Ok(values)
}

fn plain_address(text: &str) -> Result<IpAddr, String> {
    text.parse().map_err(|_| format!("{text:?} is not one IP address, such as 192.0.2.1 or 2001:db8::1"))
}

fn address(text: &str) -> Result<IpNet, String> {
    let invalid = || format!("{text:?} is not one address with its prefix length, such as 192.0.2.7/24");
    let (address, length) = text.split_once('/').ok_or_else(invalid)?;
    // Not IpNet's own parser, which reads 010 as ten where other programs read eight.
    let parts = address.parse().ok().zip(length.parse().ok());
    let net = parts.and_then(|(address, length)| IpNet::new(address, length).ok()).ok_or_else(invalid)?;
    let is_edge = net.addr() == net.network() || (net.addr().is_ipv4() && net.addr() == net.broadcast());
    if (is_edge && net.prefix_len() + 2 <= net.max_prefix_len()) || net.addr().is_multicast() {
        return Err(format!("{text} names a network and not a host in it"));
    }
    Ok(net)
}

fn check_gateway(gateway: IpAddr, addresses: &[IpNet]) -> Result<(), String> {
    let is_link_local = matches!(gateway, IpAddr::V6(gateway) if gateway.is_unicast_link_local());
    let mut of_family = addresses.iter().filter(|own| own.addr().is_ipv4() == gateway.is_ipv4());
    if addresses.iter().any(|own| own.addr() == gateway) {
        Err(format!("the gateway {gateway} is the host's own address"))
    } else if of_family.any(|own| own.contains(&gateway) || own.prefix_len() == own.max_prefix_len() || is_link_local) {
        Ok(())
    } else {
        Err(format!("the gateway {gateway} is in the network of none of the addresses"))
    }
}

/// cloud-init sets up no network at all if a card that it is told of is missing, and a bond can do without one.
pub fn with_cards_of(mut network: Network, survey: &Survey) -> Network {
    network.cards.retain(|mac| network.bond.is_none() || survey.nics.iter().any(|nic| nic.mac == *mac));
    network
}

/// The seed's `network-config`, in version 2. JSON is YAML, and quotes a MAC that YAML would take for a number.
pub fn for_cloud_init(network: &Network) -> String {
    let mut config = json!({"version": 2});
    let mut top = ("ethernets", String::new());
    let names: Vec<_> = (0..network.cards.len()).map(|index| format!("nic{index}")).collect();
    let mut add = |kind: &'static str, name: &str, mut link: Value| {
        if let Some(mtu) = network.mtu {
            link["mtu"] = mtu.into();
        }
        config[kind][name] = link;
        (kind, name.to_owned())
    };
    for (name, mac) in names.iter().zip(&network.cards) {
        let mut card = json!({"match": {"macaddress": mac}});
        // Where there is no netplan, cloud-init finds a bond's or a VLAN's card only by its real name.
        if network.bond.is_some() || network.vlan.is_some() {
            card["set-name"] = json!(name);
        }
        top = add("ethernets", name, card);
    }
    if let Some(mode) = network.bond {
        let parameters = json!({"mode": mode, "mii-monitor-interval": BondMode::LINK_CHECK_MILLISECONDS});
        // As in the installer, so that both get the same lease.
        let bond = json!({"interfaces": names, "macaddress": network.cards.first(), "parameters": parameters});
        top = add("bonds", "bond0", bond);
    }
    if let Some(id) = network.vlan {
        top = add("vlans", &format!("{}.{id}", top.1), json!({"id": id, "link": top.1}));
    }
    for (key, value) in addressing(network) {
        config[top.0][&top.1][key] = value;
    }
    format!("{config:#}\n")
}

fn addressing(network: &Network) -> Map<String, Value> {
    let route = |gateway: &IpAddr| {
        let mut route = json!({"to": if gateway.is_ipv4() { "0.0.0.0/0" } else { "::/0" }, "via": gateway});
        if !network.addresses.iter().any(|own| own.contains(gateway)) {
            route["on-link"] = true.into();
        }
        route
    };
    let (is_static, routes) = (!network.addresses.is_empty(), network.gateways.iter().map(route).collect::<Vec<_>>());
    let entries = [
        ("dhcp4", Some(json!(!is_static))),
        ("accept-ra", is_static.then_some(json!(false))),
        ("addresses", is_static.then(|| json!(network.addresses))),
        ("routes", (!routes.is_empty()).then(|| json!(routes))),
        ("nameservers", (!network.dns.is_empty()).then(|| json!({"addresses": network.dns}))),
    ];
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAC: &str = "3c:ec:ef:01:02:03";

    fn spec(value: Value) -> api::Network {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn other_spellings_give_the_same_network() {
        let clean = json!({"bond": {"mode": "802.3ad", "macs": [MAC]}, "addresses": ["2001:db8::a/64"]});
        for (mode, mac) in [("LACP", "3C-EC-EF-01-02-03"), (" 4", "3cec.ef01.0203"), ("802.3AD", "3CECEF010203 ")] {
            let addresses = [" 2001:0DB8:0::A/64", "", "2001:db8::a/64"];
            let typed = json!({"bond": {"mode": mode, "macs": [mac]}, "addresses": addresses, "vlan": 0});
            assert_eq!(parse(&spec(typed)).unwrap(), parse(&spec(clean.clone())).unwrap());
        }
    }

    #[test]
    fn a_bonds_missing_card_is_not_named_to_the_installed_system() {
        let network = parse(&spec(json!({"bond": {"macs": ["02:00:00:00:00:99", MAC]}}))).unwrap();
        let survey = json!({"disks": [], "nics": [{"name": "eth0", "mac": MAC, "hasLink": true}]});
        let seed = for_cloud_init(&with_cards_of(network, &serde_json::from_value(survey).unwrap()));
        assert!(seed.contains(MAC) && !seed.contains("00:99"), "{seed}");
    }

    #[test]
    fn a_slip_is_refused_with_its_field() {
        for (field, value, words) in [
            ("mac", json!("3c:ec:ef:01:02"), "not a MAC"),
            ("mac", json!("+cecef010203"), "not a MAC"),
            ("mac", json!(" "), "not a MAC"),
            ("mac", json!(null), "name the network card"),
            ("bond", json!({"macs": [MAC]}), "not both"),
            ("addresses", json!(["192.0.2.7"]), "prefix length"),
            ("addresses", json!(["192.0.2.7/255.255.255.0"]), "prefix length"),
            ("addresses", json!(["192.0.2.010/24"]), "prefix length"),
            ("addresses", json!(["192.0.2.0/24"]), "names a network"),
            ("addresses", json!((1..18).map(|host| format!("192.0.2.{host}/24")).collect::<Vec<_>>()), "over 16"),
            ("gateway", json!("192.0.3.1"), "none of the addresses"),
            ("gateway", json!("fe80::1"), "none of the addresses"),
            ("gateway", json!("192.0.2.7"), "own address"),
            ("dns", json!(["192.0.2.1, 192.0.2.2"]), "in dns"),
            ("vlan", json!(4095), "1 to 4094"),
            ("mtu", json!(-1), "1280 to 9216"),
        ] {
            let mut network = json!({"mac": MAC, "addresses": ["192.0.2.7/24"]});
            network[field] = value;
            let refusal = parse(&spec(network)).unwrap_err();
            assert!(refusal.contains(words), "{field}: {refusal}");
        }
    }

    #[test]
    fn a_class_gives_a_gateway_only_to_a_host_that_needs_it() {
        let class = spec(json!({"gateway": "192.0.2.1", "gateway6": "fe80::1", "vlan": 7}));
        for (own, gateways) in [
            (json!({"mac": MAC}), vec![]),
            (json!({"mac": MAC, "addresses": ["2001:db8::7/64"]}), vec!["fe80::1"]),
            (
                json!({"mac": MAC, "addresses": ["192.0.2.7/24", "2001:db8::7/64"], "gateway": "2001:db8::1"}),
                vec!["2001:db8::1", "192.0.2.1"],
            ),
        ] {
            let network = parse(&spec(own).or(class.clone())).unwrap();
            assert_eq!((json!(network.gateways), network.vlan), (json!(gateways), Some(7)));
        }
    }

    #[test]
    fn the_installed_system_gets_the_addresses_on_the_vlan_over_the_bond() {
        let network = spec(json!({
            "bond": {"macs": [MAC, "12:34:56:12:34:56"]}, "vlan": 7, "mtu": 9000, "dns": ["192.0.2.53"],
            "addresses": ["192.0.2.7/24", "2001:db8::7/64"], "gateway": "192.0.2.1", "gateway6": "fe80::1",
        }));
        let card = |name, mac| json!({"match": {"macaddress": mac}, "set-name": name, "mtu": 9000});
        let want = json!({
            "version": 2,
            "ethernets": {"nic0": card("nic0", MAC), "nic1": card("nic1", "12:34:56:12:34:56")},
            "bonds": {"bond0": {
                "interfaces": ["nic0", "nic1"], "macaddress": MAC, "mtu": 9000,
                "parameters": {"mode": "active-backup", "mii-monitor-interval": 100},
            }},
            "vlans": {"bond0.7": {
                "id": 7, "link": "bond0", "mtu": 9000, "dhcp4": false, "accept-ra": false,
                "addresses": ["192.0.2.7/24", "2001:db8::7/64"], "nameservers": {"addresses": ["192.0.2.53"]},
                "routes": [{"to": "0.0.0.0/0", "via": "192.0.2.1"}, {"to": "::/0", "via": "fe80::1", "on-link": true}],
            }},
        });
        assert_eq!(serde_json::from_str::<Value>(&for_cloud_init(&parse(&network).unwrap())).unwrap(), want);
    }
}
