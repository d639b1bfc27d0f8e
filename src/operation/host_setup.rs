//! A Host's root disk, network and erase policy, with its class's defaults filled in.

use std::collections::BTreeSet;

use anyhow::Result;
use kube::{Api, Client, ResourceExt};
use machineops_crds::{
    Erase, Failure, FoundSetup, Host, MachineAllocation, MachineClass, MachineClassSpec, Network, Record, RootDisk,
    Snapshot, keys,
};
use machineops_install_protocol::Mac;

use crate::bootstrap::settings;
use crate::media::network;

#[derive(Clone, Debug, Default)]
pub struct HostSetup {
    pub root_disk: Option<RootDisk>,
    pub network: Option<Network>,
    pub erase: Erase,
}

impl HostSetup {
    /// The network and the erase policy follow the class as it stands. Deleting the class does not reset them.
    pub async fn read(client: &Client, host: &Host, allocation: Option<&MachineAllocation>) -> Result<Self> {
        let Some(allocation) = allocation else { return Ok(Self::of(host, Self::default())) };
        let snapshot = Snapshot::read(allocation).map_err(Failure::from)?;
        let class = Api::<MachineClass>::all(client.clone()).get_opt(&allocation.spec.class_ref.name).await?;
        let (root_disk, network, erase) = snapshot.map(|it| (it.root_disk, it.network, it.erase)).unwrap_or_default();
        let (network, erase) = class.map_or((network, erase), |class| (class.spec.network, class.spec.erase));
        Ok(Self::of(host, Self { root_disk, network, erase: erase.unwrap_or_default() }))
    }

    pub fn in_class(host: &Host, class: &MachineClass) -> Self {
        let MachineClassSpec { root_disk, network, erase, .. } = class.spec.clone();
        Self::of(host, Self { root_disk, network, erase: erase.unwrap_or_default() })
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
        Self {
            root_disk: host.spec.root_disk.clone().or(class.root_disk).or(found.root_disk),
            erase: host.spec.erase.unwrap_or_default().or(class.erase),
            network,
        }
    }

    /// For a system that someone else set up, or that only its own network can bring back, no default will do.
    pub fn check_known(&self, host: &Host) -> Result<(), Failure> {
        let (name, found) = (host.name_any(), found(host));
        if host.spec.network.is_none() && found.network.is_none() {
            let why = found.network_problem.map(|why| format!(", because {why}")).unwrap_or_default();
            let message = format!(
                "the network of Host {name} is not known{why}. Set its spec.network, or, for DHCP on every card, set \
                 that to {{}}"
            );
            return Err(Failure::new("NetworkUnknown", message));
        }
        let disks = host.status.iter().flat_map(|it| &it.inventory).flat_map(|inventory| &inventory.disks).count();
        if self.root_disk.is_none() && !host.annotations().contains_key(keys::ROOT_DISK) && disks != 1 {
            let message =
                format!("the root disk of Host {name} is not known, and it has {disks} disks: set spec.rootDisk");
            return Err(Failure::new("RootDiskUnknown", message));
        }
        Ok(())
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

    #[test]
    fn the_bmcs_only_card_is_kept_when_the_installer_finds_two() {
        assert_eq!(network(json!({"mtu": 9000}), json!(null), &MACS[1..]), json!({"mac": MACS[1], "mtu": 9000}));
    }
}
