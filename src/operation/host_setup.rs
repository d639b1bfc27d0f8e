//! A Host's root disk, network and erase policy, with its class's defaults filled in.

use anyhow::Result;
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Erase, Failure, Host, MachineAllocation, MachineClass, Network, Record, RootDisk, Snapshot};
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

    fn of(host: &Host, class: Self) -> Self {
        let mut network = host.spec.network.clone().unwrap_or_default().or(class.network.unwrap_or_default());
        network.vlan = network.vlan.filter(|id| *id != 0);
        let mut network = Some(network).filter(|network| *network != Network::default());
        if let Some(network) = network.as_mut().filter(|it| it.mac.is_none() && it.bond.is_none())
            && let [only] = known_cards(host)[..]
        {
            network.mac = Some(only.to_string());
        }
        Self {
            root_disk: host.spec.root_disk.clone().or(class.root_disk),
            erase: host.spec.erase.unwrap_or_default().or(class.erase),
            network,
        }
    }

    pub fn check_root_disk(&self) -> Result<(), String> {
        settings::disk_hints(self.root_disk.as_ref()).map(drop)
    }

    /// A wrong MAC would show only as an installer that never calls, after the drain.
    pub fn check_network(&self, host: &Host) -> Result<(), String> {
        let (Some(spec), name, known) = (&self.network, host.name_any(), known_cards(host)) else { return Ok(()) };
        let cards = known.iter().map(Mac::to_string).collect::<Vec<_>>().join(", ");
        let cards = if known.is_empty() { cards } else { format!(". Its cards are {cards}") };
        let invalid = |why| format!("the spec.network of Host {name} cannot be used: {why}{cards}");
        let network = network::parse(spec).map_err(invalid)?;
        // A BMC may not know of every card. The installer does.
        let is_surveyed = host.status.as_ref().is_some_and(|status| status.survey.is_some());
        match network.cards.iter().find(|mac| is_surveyed && !known.contains(mac)) {
            None => Ok(()),
            Some(mac) => Err(format!(
                "{}. If that card is new, run `kubectl patch host {name} --subresource status --type merge -p \
                 '{{\"status\": {{\"survey\": null}}}}'`",
                invalid(format!("it has no card {mac}"))
            )),
        }
    }
}

fn known_cards(host: &Host) -> Vec<Mac> {
    let Some(status) = &host.status else { return Vec::new() };
    let from_bmc = status.inventory.iter().flat_map(|inventory| &inventory.nics).map(|nic| &nic.mac);
    let surveyed = status.survey.iter().flat_map(|survey| &survey.nics).map(|nic| &nic.mac);
    let mut cards: Vec<Mac> = from_bmc.chain(surveyed).filter_map(|mac| mac.parse().ok()).collect();
    cards.sort();
    cards.dedup();
    cards
}
