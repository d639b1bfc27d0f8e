//! A Host's root disk, network and erase policy, with its class's defaults filled in.

use std::collections::BTreeSet;

use anyhow::Result;
use kube::{Api, Client, ResourceExt};
use machineops_crds::{
    AddressLease, Erase, Failure, FoundSetup, Host, MachineAllocation, MachineClass, MachineClassSpec, Network, Record,
    RootDisk, Snapshot, keys,
};
use machineops_install_protocol::Mac;

use crate::bootstrap::settings;
use crate::media::network;

/// It passes by itself.
pub const LEASE_PENDING: &str = "LeasePending";

#[derive(Clone, Debug, Default)]
pub struct HostSetup {
    pub root_disk: Option<RootDisk>,
    pub network: Option<Network>,
    pub erase: Erase,
    pub kexec: bool,
}

impl HostSetup {
    /// All but the root disk follows the class as it stands. Deleting the class resets only `kexec`.
    pub async fn read(client: &Client, host: &Host, allocation: Option<&MachineAllocation>) -> Result<Self> {
        let Some(allocation) = allocation else { return Ok(Self::of(host, Self::default())) };
        let snapshot = Snapshot::read(allocation).map_err(Failure::from)?;
        let class = Api::<MachineClass>::all(client.clone()).get_opt(&allocation.spec.class_ref.name).await?;
        let (root_disk, network, erase) = snapshot.map(|it| (it.root_disk, it.network, it.erase)).unwrap_or_default();
        let kexec = class.as_ref().is_some_and(|class| class.spec.kexec);
        let (network, erase) = class.map_or((network, erase), |class| (class.spec.network, class.spec.erase));
        let setup = Self::of(host, Self { root_disk, network, erase: erase.unwrap_or_default(), kexec });
        let may_change_hands = host.spec.shared || host.spec.tenant != allocation.spec.tenant;
        Ok(if may_change_hands { setup.thorough() } else { setup })
    }

    pub fn by_class(host: &Host, class: Option<&MachineClass>) -> Self {
        class.map_or_else(|| Self::of(host, Self::default()), |class| Self::in_class(host, class))
    }

    pub fn thorough(self) -> Self {
        Self { erase: self.erase.thorough(), ..self }
    }

    /// The AddressPool that it has yet to get its addresses from.
    pub fn awaited_pool(&self) -> Option<&str> {
        Some(&self.network.as_ref()?.address_pool_ref.as_ref()?.name)
    }

    pub fn check_lease(&self, host: &Host) -> Result<(), Failure> {
        let (Some(pool), name) = (self.awaited_pool(), host.name_any()) else { return Ok(()) };
        Err(match AddressLease::read(host)? {
            Some(AddressLease { pool: old, .. }) => Failure::new(
                "InvalidSpec",
                format!(
                    "Host {name} has its addresses from AddressPool {old}, and its network now names {pool}. Give the \
                     old network in its spec.network until it has been released"
                ),
            ),
            None => Failure::new(
                LEASE_PENDING,
                format!("waiting for AddressPool {pool} to give Host {name} an address: see its conditions"),
            ),
        })
    }

    pub fn in_class(host: &Host, class: &MachineClass) -> Self {
        let MachineClassSpec { root_disk, network, erase, kexec, .. } = class.spec.clone();
        Self::of(host, Self { root_disk, network, erase: erase.unwrap_or_default(), kexec })
    }

    fn of(host: &Host, class: Self) -> Self {
        let found = found(host);
        let own = host.spec.network.clone().or(found.network).unwrap_or_default();
        let says_more_than_dhcp = Network { vlan: None, ..own.clone() } != Network::default();
        let mut network = own.or(class.network.unwrap_or_default());
        network.vlan = network.vlan.filter(|id| *id != 0);
        if network.mac.is_none() && network.bond.is_none() {
            network.mac = only_card(host).map(|mac| mac.to_string());
        }
        // A Host on plain DHCP has its name servers and MTU from there.
        let network =
            Some(network).filter(|it| says_more_than_dhcp || it.vlan.is_some() || it.address_pool_ref.is_some());
        let network = network.map(|network| with_lease(network, host));
        Self {
            root_disk: host.spec.root_disk.clone().or(class.root_disk).or(found.root_disk),
            erase: host.spec.erase.unwrap_or_default().or(class.erase),
            kexec: class.kexec,
            network,
        }
    }

    /// For a system that someone else set up, or that only its own network can bring back, no default will do.
    pub fn known_network(&self, host: &Host) -> Result<(), Failure> {
        let (name, found) = (host.name_any(), found(host));
        let message = match (&host.spec.network, &found.network) {
            (None, None) => format!(
                "the network of Host {name} is not known{}. Set its spec.network. Only if a DHCP server gives it an \
                 address, set that to {{}}",
                found.network_problem.map(|why| format!(", because {why}")).unwrap_or_default()
            ),
            (Some(own), Some(present)) if let Some(field) = left_out(own, self.network.as_ref(), present) => format!(
                "Host {name} now has {field}, and its spec.network says nothing of that. Give the whole network there: \
                 the annotation {} shows the present one",
                keys::FOUND_SETUP
            ),
            _ => return Ok(()),
        };
        Err(Failure::new("NetworkUnknown", message))
    }

    /// The same for the root disk. A class's hints do not count, since they could match a data disk.
    pub fn known_root_disk(host: &Host) -> Result<Option<RootDisk>, Failure> {
        let (name, found) = (host.name_any(), FoundSetup::read(host).ok().flatten());
        let disks = host.status.iter().flat_map(|it| &it.inventory).flat_map(|inventory| &inventory.disks).count();
        let why = match (&host.spec.root_disk, found) {
            (Some(own), _) => return Ok(Some(own.clone())),
            _ if host.annotations().contains_key(keys::ROOT_DISK) => return Ok(None),
            (None, Some(FoundSetup { root_disk: Some(present), .. })) => return Ok(Some(present)),
            (None, Some(_)) => "its system is not on one local disk with a serial or a path".to_owned(),
            (None, None) if disks == 1 => return Ok(None),
            (None, None) => format!("it has {disks} disks"),
        };
        let message = format!("the root disk of Host {name} is not known, and {why}: set its spec.rootDisk");
        Err(Failure::new("RootDiskUnknown", message))
    }

    pub fn check_root_disk(&self) -> Result<(), String> {
        settings::disk_hints(self.root_disk.as_ref()).map(drop)
    }

    /// A card that is named, and that neither the BMC nor an installer has seen.
    pub fn unknown_card(&self, host: &Host) -> Option<Mac> {
        let known = known_cards(host);
        network::parse(self.network.as_ref()?).ok()?.cards.into_iter().find(|mac| !known.contains(mac))
    }

    /// A wrong MAC would show only as an installer that never calls, after the drain.
    pub fn check_network(&self, host: &Host) -> Result<(), String> {
        let (Some(spec), name, known) = (&self.network, host.name_any(), known_cards(host)) else { return Ok(()) };
        let cards = known.iter().map(Mac::to_string).collect::<Vec<_>>().join(", ");
        let cards = if known.is_empty() { cards } else { format!(". Its cards are {cards}") };
        let invalid = |why| format!("the spec.network of Host {name} cannot be used: {why}{cards}");
        network::parse(spec).map_err(invalid)?;
        // A BMC may not know of every card. The installer does.
        let is_surveyed = host.status.as_ref().is_some_and(|status| status.survey.is_some());
        match self.unknown_card(host).filter(|_| is_surveyed) {
            None => Ok(()),
            Some(mac) => Err(format!(
                "{}. If that card is new, run `kubectl patch host {name} --subresource status --type merge -p \
                 '{{\"status\": {{\"survey\": null}}}}'`",
                invalid(format!("it has no card {mac}"))
            )),
        }
    }
}

fn with_lease(mut network: Network, host: &Host) -> Network {
    if network.addresses.is_some() {
        network.address_pool_ref = None;
    }
    let is_named = |lease: &AddressLease| network.address_pool_ref.as_ref().is_some_and(|it| it.name == lease.pool);
    let Some(lease) = AddressLease::read(host).ok().flatten().filter(is_named) else { return network };
    let gateway = |is_v6| lease.gateways.iter().find(|it| it.contains(':') == is_v6).cloned();
    Network {
        address_pool_ref: None,
        gateway: gateway(false).or(network.gateway),
        gateway6: gateway(true).or(network.gateway6),
        dns: network.dns.or(Some(lease.dns).filter(|dns| !dns.is_empty())),
        addresses: Some(lease.addresses),
        ..network
    }
}

/// What the running system has, and a `spec.network` that was meant to correct one thing would drop.
fn left_out(own: &Network, with_class: Option<&Network>, present: &Network) -> Option<&'static str> {
    let given = with_class.filter(|_| *own != Network::default())?;
    let is_static = given.addresses.as_ref().is_some_and(|addresses| !addresses.is_empty());
    let fields = [
        ("static addresses", present.addresses.is_some() && given.addresses.is_none()),
        ("a gateway", is_static && present.gateway.is_some() && given.gateway.is_none()),
        ("name servers", is_static && present.dns.is_some() && given.dns.is_none()),
        ("a VLAN", present.vlan.is_some_and(|id| id != 0) && own.vlan.or(given.vlan).is_none()),
        ("a bond", present.bond.is_some() && own.bond.is_none() && own.mac.is_none()),
    ];
    fields.into_iter().find(|(_, is_left_out)| *is_left_out).map(|(field, _)| field)
}

fn found(host: &Host) -> FoundSetup {
    FoundSetup::read(host).ok().flatten().unwrap_or_default()
}

/// As the BMC lists them, and as the last installer saw them.
fn cards(host: &Host) -> [BTreeSet<Mac>; 2] {
    let from_bmc = host.status.iter().flat_map(|it| &it.inventory).flat_map(|inventory| &inventory.nics);
    let surveyed = host.status.iter().flat_map(|it| &it.survey).flat_map(|survey| &survey.nics);
    [from_bmc.flat_map(|nic| nic.mac.parse()).collect(), surveyed.flat_map(|nic| nic.mac.parse()).collect()]
}

fn known_cards(host: &Host) -> BTreeSet<Mac> {
    cards(host).into_iter().flatten().collect()
}

/// The BMC's only card stays the choice after an installer has found more.
fn only_card(host: &Host) -> Option<Mac> {
    let [from_bmc, surveyed] = cards(host);
    let only = |cards: &BTreeSet<Mac>| cards.first().copied().filter(|_| cards.len() == 1);
    only(&surveyed).or(only(&from_bmc))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const MACS: [&str; 2] = ["02:00:00:00:00:01", "02:00:00:00:00:02"];

    fn network(own: Value, class: Value, from_bmc: &[&str]) -> Value {
        let nics = |macs: &[&str]| macs.iter().map(|mac| json!({"mac": mac, "hasLink": true})).collect::<Vec<_>>();
        let status = json!({"inventory": {"nics": nics(from_bmc)}, "survey": {"disks": [], "nics": nics(&MACS)}});
        let host = serde_json::from_value(json!({"metadata": {}, "spec": {"network": own}, "status": status})).unwrap();
        let class = HostSetup { network: serde_json::from_value(class).unwrap(), ..HostSetup::default() };
        json!(HostSetup::of(&host, class).network)
    }

    #[test]
    fn only_a_vlan_of_its_class_takes_a_host_off_plain_dhcp() {
        assert_eq!(network(json!(null), json!({"dns": ["192.0.2.53"], "mtu": 9000}), &MACS), json!(null));
        assert_eq!(network(json!({"vlan": 0}), json!({"vlan": 7}), &MACS), json!(null));
        assert_eq!(network(json!(null), json!({"vlan": 7}), &MACS), json!({"vlan": 7}));
    }

    fn running(spec: Value, found: Value) -> Host {
        let metadata = json!({"annotations": {keys::FOUND_SETUP: found.to_string()}});
        let status = json!({"inventory": {"disks": [{}]}});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
    }

    #[test]
    fn a_spec_that_leaves_out_a_part_of_the_running_network_is_refused() {
        let present = json!({
            "addresses": ["192.0.2.7/24"], "gateway": "192.0.2.1", "dns": ["192.0.2.53"], "vlan": 7, "bond": {"macs": MACS},
        });
        let known = |own: Value| {
            let host = running(json!({"network": own}), json!({"network": present}));
            HostSetup::of(&host, HostSetup::default()).known_network(&host)
        };
        for field in ["addresses", "gateway", "dns", "vlan", "bond"] {
            let mut own = present.clone();
            own[field] = Value::Null;
            assert_eq!(known(own).unwrap_err().reason, "NetworkUnknown", "{field}");
        }
        for own in [json!(null), json!({}), present.clone(), json!({"addresses": [], "vlan": 0, "mac": MACS[0]})] {
            assert_eq!(known(own), Ok(()));
        }
    }

    #[test]
    fn the_only_local_disk_is_not_taken_for_the_root_of_a_system_that_is_elsewhere() {
        let root = |spec, found| HostSetup::known_root_disk(&running(spec, found)).map(|hints| json!(hints));
        assert_eq!(root(json!({}), json!({})).unwrap_err().reason, "RootDiskUnknown");
        assert_eq!(root(json!({}), json!({"rootDisk": {"serial": "A"}})), Ok(json!({"serial": "A"})));
        assert_eq!(root(json!({"rootDisk": {"serial": "B"}}), json!({})), Ok(json!({"serial": "B"})));
    }

    #[test]
    fn the_bmcs_only_card_is_kept_when_the_installer_finds_two() {
        assert_eq!(network(json!({"mtu": 9000}), json!(null), &MACS[1..]), json!({"mac": MACS[1], "mtu": 9000}));
    }
}
