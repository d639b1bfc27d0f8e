use serde_json::json;

use crate::host::Host;
use crate::*;

fn with_cards(last_octets: &[u8]) -> Host {
    let cards: Vec<_> = last_octets.iter().map(|octet| format!("02:00:00:00:00:{octet:02x}")).collect();
    let bond = (cards.len() > 1).then_some("802.3ad");
    let network = json!({"cards": cards, "bond": bond, "addresses": ["192.0.2.7/24"], "gateways": [], "dns": []});
    let mut host = Host::with_disks(&["A"]);
    host.network = Some(serde_json::from_value(network).unwrap());
    host
}

#[test]
fn cards_are_found_by_mac_and_a_bond_outlives_the_loss_of_one() {
    for (host, connected) in [
        (Host::with_disks(&["A"]), &["DHCP"][..]),
        (with_cards(&[1]), &["eth1"]),
        (with_cards(&[2, 1]), &["eth0", "eth1"]),
        (with_cards(&[9, 2]), &["eth0"]),
    ] {
        boot(&host, &erase_root()).assert_done();
        assert_eq!(*host.connected.lock().unwrap(), connected);
    }
}

#[test]
fn no_other_card_stands_in_for_a_missing_one() {
    for host in [with_cards(&[9]), with_cards(&[9, 8])] {
        let message = boot_leaving_disks_alone(&host, &erase_root()).result.unwrap_err().to_string();
        assert!(message.contains("02:00:00:00:00:09") && message.contains("eth1 (02:00:00:00:00:01)"), "{message}");
        assert!(host.connected.lock().unwrap().is_empty());
    }
}
