//! From what `ip -j` prints to the settings that bring a host back onto its network.

use machineops_provider_sdk::Uplink;
use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Links {
    /// `ip -j -d address`
    pub links: Vec<Link>,
    /// `ip -j route`, for each family
    routes4: Vec<Route>,
    routes6: Vec<Route>,
    dns: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Link {
    ifname: String,
    link_type: String,
    address: String,
    permaddr: Option<String>,
    mtu: u32,
    /// A VLAN's parent, and a card's bond.
    link: Option<String>,
    master: Option<String>,
    linkinfo: Value,
    addr_info: Vec<Address>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Address {
    local: String,
    prefixlen: u8,
    scope: String,
    dynamic: bool,
    /// Such as a service's address, which a load balancer has put here for now.
    deprecated: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Route {
    dst: String,
    dev: Option<String>,
    gateway: Option<String>,
    metric: u32,
    protocol: String,
}

impl Link {
    fn kind(&self) -> Option<&str> {
        self.linkinfo["info_kind"].as_str()
    }

    /// Of a real Ethernet card. A bond gives its own address to its cards.
    pub fn own_mac(&self) -> Option<&str> {
        let of_member = self.linkinfo["info_slave_data"]["perm_hwaddr"].as_str();
        let mac = of_member.or(self.permaddr.as_deref()).unwrap_or(&self.address);
        (self.link_type == "ether" && self.kind().is_none()).then_some(mac)
    }
}

impl Links {
    /// The error says what `spec.network` has no words for.
    pub fn uplink(&self) -> Result<Uplink, String> {
        let defaults: Vec<_> = [&self.routes4, &self.routes6].into_iter().filter_map(|it| default_route(it)).collect();
        let name = defaults.first().ok_or("it has no default route")?.dev.as_deref();
        let top = self.named(name.ok_or("its default route has several paths")?)?;
        if defaults.iter().any(|route| route.dev.as_ref() != Some(&top.ifname)) {
            return Err("its IPv4 and IPv6 default routes are on different links".into());
        }
        let is_wire = |link: &&Link| link.own_mac().is_some() || matches!(link.kind(), Some("bond" | "vlan"));
        let mut others = self.links.iter().filter(is_wire).filter(|link| link.ifname != top.ifname);
        if let Some(other) = others.find(|link| link.addr_info.iter().any(|address| address.scope == "global")) {
            return Err(format!("it has addresses on both {} and {}", top.ifname, other.ifname));
        }
        let (mut uplink, mut link) = (Uplink::default(), top);
        uplink.mtu = u16::try_from(top.mtu).ok().filter(|mtu| *mtu != 1500);
        if link.kind() == Some("vlan") {
            uplink.vlan = link.linkinfo["info_data"]["id"].as_u64().and_then(|id| id.try_into().ok());
            link = self.named(link.link.as_deref().unwrap_or_default())?;
        }
        let mut cards = vec![link];
        if link.kind() == Some("bond") {
            uplink.bond_mode = link.linkinfo["info_data"]["mode"].as_str().map(str::to_owned);
            cards = self.links.iter().filter(|card| card.master.as_ref() == Some(&link.ifname)).collect();
            // The first gives the bond its address, and with that its lease.
            cards.sort_by_key(|card| card.own_mac() != Some(&link.address));
        }
        for card in cards {
            let odd =
                || format!("its default route is on {}, a {}", card.ifname, card.kind().unwrap_or(&card.link_type));
            uplink.macs.push(card.own_mac().ok_or_else(odd)?.to_owned());
        }
        self.add_addresses(&mut uplink, top, &defaults)?;
        Ok(uplink)
    }

    fn add_addresses(&self, uplink: &mut Uplink, link: &Link, defaults: &[&Route]) -> Result<(), String> {
        let global = link.addr_info.iter().filter(|address| address.scope == "global" && !address.deprecated);
        let (leased, fixed): (Vec<_>, Vec<_>) = global.partition(|address| address.dynamic);
        let has_lease = leased.iter().any(|address| !address.local.contains(':'));
        match (has_lease, fixed.is_empty()) {
            (true, true) => return Ok(()),
            (true, false) => return Err(format!("{} has both a DHCP lease and a static address", link.ifname)),
            (false, true) => return Err(format!("{} has neither a DHCP lease nor a static address", link.ifname)),
            (false, false) => {}
        }
        if [true, false].iter().any(|v6| fixed.iter().filter(|it| it.local.contains(':') == *v6).count() > 1) {
            return Err(format!("{} has several addresses, and one may be a service's that moves", link.ifname));
        }
        uplink.addresses = fixed.iter().map(|address| format!("{}/{}", address.local, address.prefixlen)).collect();
        let has_family = |gateway: &String| fixed.iter().any(|own| own.local.contains(':') == gateway.contains(':'));
        uplink.gateways = defaults.iter().filter_map(|route| route.gateway.clone()).filter(has_family).collect();
        uplink.dns = self.dns.clone();
        Ok(())
    }

    fn named(&self, name: &str) -> Result<&Link, String> {
        self.links.iter().find(|link| link.ifname == name).ok_or(format!("it has no link {name:?}"))
    }
}

fn default_route(routes: &[Route]) -> Option<&Route> {
    routes.iter().filter(|route| route.dst == "default").min_by_key(|route| (route.metric, route.protocol == "ra"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const MACS: [&str; 2] = ["02:00:00:00:00:01", "02:00:00:00:00:02"];

    fn uplink(links: Value, dev: &str) -> Result<Uplink, String> {
        let route = |gateway| json!([{"dst": "default", "dev": dev, "gateway": gateway}]);
        let all =
            json!({"links": links, "routes4": route("192.0.2.1"), "routes6": route("fe80::1"), "dns": ["192.0.2.53"]});
        serde_json::from_value::<Links>(all).unwrap().uplink()
    }

    fn address(local: &str, dynamic: bool) -> Value {
        json!({"local": local, "prefixlen": 24, "scope": "global", "dynamic": dynamic})
    }

    #[test]
    fn a_static_vlan_over_a_bond_is_carried_over_whole() {
        let card = |name, own| {
            let info = json!({"info_slave_kind": "bond", "info_slave_data": {"perm_hwaddr": own}});
            json!({"ifname": name, "link_type": "ether", "address": MACS[1], "master": "bond0", "linkinfo": info})
        };
        let links = json!([
            card("eno1", MACS[0]),
            card("eno2", MACS[1]),
            {"ifname": "bond0", "address": MACS[1], "linkinfo": {"info_kind": "bond", "info_data": {"mode": "802.3ad"}}},
            {
                "ifname": "up", "link": "bond0", "mtu": 9000, "linkinfo": {"info_kind": "vlan", "info_data": {"id": 7}},
                "addr_info": [address("192.0.2.7", false), address("2001:db8::7", true)],
            },
        ]);
        let found = uplink(links, "up").unwrap();
        assert_eq!(
            json!([found.macs, found.bond_mode, found.vlan, found.mtu, found.addresses, found.gateways, found.dns]),
            json!([[MACS[1], MACS[0]], "802.3ad", 7, 9000, ["192.0.2.7/24"], ["192.0.2.1"], ["192.0.2.53"]])
        );
    }

    #[test]
    fn only_a_lease_means_dhcp_and_what_cannot_be_carried_over_is_named() {
        let link = |kind: Option<&str>, addresses: &[Value]| {
            let info = json!({"info_kind": kind});
            json!([{"ifname": "a", "link_type": "ether", "address": MACS[0], "linkinfo": info, "addr_info": addresses}])
        };
        let (lease, fixed) = (address("192.0.2.7", true), address("192.0.2.8", false));
        assert_eq!(uplink(link(None, std::slice::from_ref(&lease)), "a").unwrap().addresses, [""; 0]);
        for (links, words) in [
            (link(Some("bridge"), std::slice::from_ref(&fixed)), "a, a bridge"),
            (link(None, &[fixed.clone(), address("192.0.2.9", false)]), "several addresses"),
            (link(None, &[lease, fixed]), "both"),
            (link(None, &[]), "neither"),
        ] {
            assert!(uplink(links, "a").unwrap_err().contains(words), "{words}");
        }
    }
}
