//! Who holds which addresses. The pool's ledger decides: an entry is written before its Host's copy, and removed after.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use machineops_crds::{AddressLease, Leases};

use super::space::{Space, plain};

/// The ledger is one annotation.
pub const MOST_LEASES: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holder {
    pub name: String,
    pub copy: Option<AddressLease>,
    /// It is claimed, set aside or being erased, so a system may be using its addresses.
    pub is_in_use: bool,
    /// The pool that its network settings name, if it needs an address and has none.
    pub wants: Option<String>,
}

impl Holder {
    pub fn has_copy_of(&self, pool: &str) -> bool {
        self.copy.as_ref().is_some_and(|copy| copy.pool == pool)
    }

    pub fn keeps_entry_in(&self, pool: &str) -> bool {
        self.has_copy_of(pool) || self.wants.as_deref() == Some(pool)
    }
}

/// The new ledger, and the Hosts that get nothing. `space` is absent while the pool may give nothing out, and `taken`
/// has all that is known to be in use.
pub fn ledger(
    pool: &str,
    space: Option<&Space>,
    stored: &Leases,
    holders: &[Holder],
    mut taken: BTreeSet<IpAddr>,
) -> (Leases, Vec<String>) {
    let mut leases = BTreeMap::new();
    let mut unserved = Vec::new();
    for holder in holders.iter().filter(|holder| holder.keeps_entry_in(pool)) {
        // A ledger that was lost comes back from the copies.
        let copied = holder.copy.as_ref().map(|copy| &copy.addresses);
        match copied.or(stored.0.get(&holder.name)) {
            Some(addresses) => drop(leases.insert(holder.name.clone(), addresses.clone())),
            None => unserved.push(holder.name.clone()),
        }
    }
    taken.extend(stored.0.values().chain(leases.values()).flatten().filter_map(|it| plain(it)));
    unserved.retain(|name| {
        let Some(next) = space.filter(|_| leases.len() < MOST_LEASES).and_then(|space| space.next(&taken)) else {
            return true;
        };
        taken.extend(next.iter().map(|it| it.addr()));
        leases.insert(name.clone(), next.iter().map(ToString::to_string).collect());
        false
    });
    (Leases(leases), unserved)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Hosts come and go, and the operator crashes between the ledger and the copies, or the ledger is lost.
    #[test]
    fn no_two_hosts_ever_hold_one_address() {
        let spec = json!({"ranges": [{"cidr": "192.0.2.0/29"}, {"cidr": "2001:db8::/64"}]});
        let (space, mut given) = (Space::parse(&serde_json::from_value(spec).unwrap()).unwrap(), 0);
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut holders: Vec<_> = (0..10).map(|n| Holder { name: n.to_string(), ..Holder::default() }).collect();
            let mut stored = Leases::default();
            for _ in 0..200 {
                let it = random.usize(..10);
                match random.u8(..12) {
                    0..=3 if holders[it].copy.is_none() => holders[it].wants = Some("p".into()),
                    4 => (holders[it].copy, holders[it].wants) = (None, None),
                    5 if random.u8(..10) == 0 => stored = Leases::default(),
                    6..=8 => stored = ledger("p", Some(&space), &stored, &holders, BTreeSet::new()).0,
                    _ if let Some(addresses) =
                        stored.0.get(&holders[it].name).filter(|_| holders[it].wants.is_some()) =>
                    {
                        let copy =
                            AddressLease { pool: "p".into(), addresses: addresses.clone(), ..Default::default() };
                        (holders[it].copy, holders[it].wants, given) = (Some(copy), None, given + 1);
                    }
                    _ => {}
                }
                let held: Vec<_> = holders.iter().flat_map(|it| &it.copy).flat_map(|it| &it.addresses).collect();
                assert_eq!(held.len(), held.iter().collect::<BTreeSet<_>>().len(), "seed {seed}");
            }
        }
        assert!(given > 1000);
    }
}
