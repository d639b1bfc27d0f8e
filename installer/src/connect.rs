//! Finds the job's network cards by their MAC addresses, and has the platform set them up.

use std::time::Duration;

use machineops_install_protocol::{Network, Nic};

use crate::Error;
use crate::console::Console;
use crate::retry::{Failure, retry};

/// Some cards turn up long after their driver has loaded.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn connect(network: Option<&Network>, console: &Console) -> Result<(), Error> {
    let platform = console.platform;
    let Some(network) = network else {
        console.log("asking for DHCP on every network card");
        return platform.start_dhcp_on_every_card().map_err(Error::Network);
    };
    let mut cards = Vec::new();
    let searched = retry(console, PATIENCE, || {
        let nics = platform.nics().map_err(|source| Failure::Transient(Error::Inspect(source)))?;
        let find = |mac| nics.iter().find(|nic| nic.mac == mac).cloned();
        cards = network.cards.iter().copied().filter_map(find).collect();
        match network.cards.iter().find(|mac| find(**mac).is_none()) {
            Some(mac) => Err(Failure::Transient(Error::NoCard { mac: *mac, seen: list(&nics) })),
            None => Ok(()),
        }
    });
    match searched {
        Err(missing @ Error::NoCard { .. }) if !cards.is_empty() => {
            console.log(format!("the bond goes on without one card: {missing}"));
        }
        searched => searched?,
    }
    let addresses: Vec<_> = network.addresses.iter().map(ToString::to_string).collect();
    let addresses = if addresses.is_empty() { "DHCP".to_owned() } else { addresses.join(", ") };
    let bond = network.bond.map(|mode| format!(", bonded as {mode}")).unwrap_or_default();
    let vlan = network.vlan.map(|id| format!(", VLAN {id}")).unwrap_or_default();
    console.log(format!("using {addresses} on {}{bond}{vlan}", list(&cards)));
    platform.connect(network, &cards).map_err(Error::Network)
}

pub fn list(nics: &[Nic]) -> String {
    let described: Vec<_> = nics.iter().map(|nic| format!("{} ({})", nic.name, nic.mac)).collect();
    if described.is_empty() { "none".into() } else { described.join(", ") }
}
