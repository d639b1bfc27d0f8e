//! Network cards as sysfs describes them, and the steps that put an address on one, a bond or a VLAN.

use std::fs;
use std::io;
use std::path::Path;
use std::process::Command;

use machineops_install_protocol::{BondMode, Network, Nic};

use super::text_of;

pub const LINKS: &str = "/sys/class/net";
const BOND: &str = "bond0";
const VLAN: &str = "vlan0";

/// Leaves out what has no hardware behind it, and what is not Ethernet.
pub fn nics(links: &Path) -> io::Result<Vec<Nic>> {
    let mut nics = Vec::new();
    for entry in fs::read_dir(links)? {
        let (folder, name) = entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
        let read = |attribute| fs::read_to_string(folder.join(attribute)).ok();
        // A bond gives its own address to its cards.
        let mac = read("bonding_slave/perm_hwaddr").or(read("address")).and_then(|text| text.parse().ok());
        if let Some(mac) = mac.filter(|_| folder.join("device").exists()) {
            let driver = fs::read_link(folder.join("device/driver")).ok();
            let driver = driver.and_then(|path| Some(path.file_name()?.to_string_lossy().into()));
            nics.push(Nic { name, mac, driver, has_link: read("carrier").is_some_and(|text| text.trim() == "1") });
        }
    }
    nics.sort_by_key(|nic| nic.mac);
    Ok(nics)
}

#[derive(Debug, PartialEq)]
enum Step {
    /// No word of it holds a space: each is ours, the kernel's, or a parsed address or number.
    Run(String),
    Write(String, String),
    Dhcp(String),
}

pub fn connect(network: &Network, cards: &[Nic]) -> io::Result<()> {
    steps(network, cards).into_iter().try_for_each(|step| match step {
        Step::Run(command) => text_of(&command.split(' ').collect::<Vec<_>>()).map(drop),
        Step::Write(path, text) => fs::write(&path, text).map_err(|error| io::Error::other(format!("{path}: {error}"))),
        Step::Dhcp(link) => start_dhcp(Some(&link)),
    })
}

/// On one link, or on every card.
pub fn start_dhcp(link: Option<&str>) -> io::Result<()> {
    Command::new("/etc/dhcp").args(link).spawn().map(drop)
}

fn steps(network: &Network, cards: &[Nic]) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut link = cards.first().map_or("", |card| &card.name);
    let mtu = |link: &str| network.mtu.map(|mtu| Step::Run(format!("ip link set {link} mtu {mtu}")));
    if let Some(mode) = network.bond {
        // busybox's ip cannot give a bond its mode.
        let set = |name, text| Step::Write(format!("{LINKS}/{BOND}/bonding/{name}"), text);
        steps.push(Step::Run("modprobe bonding max_bonds=1".into()));
        steps.extend([set("mode", mode.to_string()), set("miimon", BondMode::LINK_CHECK_MILLISECONDS.to_string())]);
        steps.extend(cards.iter().map(|card| set("slaves", format!("+{}", card.name))));
        link = BOND;
    }
    steps.extend(mtu(link));
    if let Some(id) = network.vlan {
        let commands = [
            format!("ip link set {link} up"),
            "modprobe 8021q".into(),
            format!("ip link add link {link} name {VLAN} type vlan id {id}"),
        ];
        steps.extend(commands.map(Step::Run));
        link = VLAN;
    }
    if !network.addresses.is_empty() {
        // A router's advertisement must not override what was asked for.
        steps.push(Step::Write(format!("/proc/sys/net/ipv6/conf/{link}/accept_ra"), "0".into()));
    }
    steps.push(Step::Run(format!("ip link set {link} up")));
    steps.extend(network.addresses.iter().map(|address| Step::Run(format!("ip address add {address} dev {link}"))));
    for gateway in &network.gateways {
        let family = if gateway.is_ipv4() { 4 } else { 6 };
        // For a gateway outside the host's own network.
        steps.push(Step::Run(format!("ip -{family} route add {gateway} dev {link}")));
        steps.push(Step::Run(format!("ip -{family} route add default via {gateway} dev {link}")));
    }
    // A lease rewrites the second from all such files as the first.
    let servers: String = network.dns.iter().map(|server| format!("nameserver {server}\n")).collect();
    steps.extend(["/run/0-job.dns", "/etc/resolv.conf"].map(|path| Step::Write(path.into(), servers.clone())));
    steps.extend(network.addresses.is_empty().then(|| Step::Dhcp(link.into())));
    steps
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn card(name: &str, mac: &str) -> Nic {
        Nic { name: name.into(), mac: mac.parse().unwrap(), driver: None, has_link: false }
    }

    #[test]
    fn a_bonded_card_is_known_by_its_own_address_and_a_bond_is_no_card() {
        let sysfs = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("bond0/address", "02:00:00:00:00:01\n"),
            ("eth1/address", "02:00:00:00:00:01\n"),
            ("eth1/bonding_slave/perm_hwaddr", "02:00:00:00:00:02\n"),
            ("eth1/carrier", "1\n"),
            ("eth1/device/vendor", ""),
            ("bonding_masters", "bond0\n"),
        ] {
            let path = sysfs.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        assert_eq!(nics(sysfs.path()).unwrap(), [Nic { has_link: true, ..card("eth1", "02:00:00:00:00:02") }]);
    }

    #[test]
    fn addresses_or_dhcp_go_on_the_topmost_link_alone() {
        let cards = [card("eth3", "02:00:00:00:00:01"), card("eth0", "02:00:00:00:00:02")];
        for (bond, vlan, top) in
            [(None, None, "eth3"), (Some("802.3ad"), None, BOND), (None, Some(7), VLAN), (Some("1"), Some(7), VLAN)]
        {
            let network = json!({"cards": [], "bond": bond, "vlan": vlan, "addresses": [], "gateways": [], "dns": []});
            let mut network: Network = serde_json::from_value(network).unwrap();
            assert_eq!(steps(&network, &cards).pop(), Some(Step::Dhcp(top.into())));

            network.addresses.push("2001:db8::7/64".parse().unwrap());
            let steps = steps(&network, &cards);
            assert!(steps.contains(&Step::Run(format!("ip address add 2001:db8::7/64 dev {top}"))), "{steps:#?}");
            assert!(!steps.iter().any(|step| matches!(step, Step::Dhcp(_))));
        }
    }
}
