//! Giving up a Host or an offering for the next, while nothing has been created or changed.

use kube::ResourceExt;
use machineops_crds::{Availability, Failure, Record, Snapshot, Tried, keys};
use machineops_provider_sdk::reason;

use super::facts::{Facts, Next};
use super::{choose, objects, release};
use crate::class::offering;
use crate::engine::api::edited;
use crate::engine::conditions::cut;

const MOST_TRIES: usize = 10;

/// Faults of one Host. Any other, such as a bad image, would meet the next Host too.
pub const HOST_FAULTS: [&str; 22] = [
    reason::UNREACHABLE,
    reason::BUSY,
    reason::AUTH_FAILED,
    reason::AUTH_INVALID,
    reason::PASSWORD_CHANGE_REQUIRED,
    reason::LICENSE_REQUIRED,
    reason::UNTRUSTED,
    reason::UNTRUSTED_HOST_KEY,
    reason::UNTRUSTED_BASTION_KEY,
    "SudoRefused",
    "PythonMissing",
    "DiskFull",
    reason::UNSUPPORTED,
    reason::REFUSED,
    reason::BAD_REPLY,
    "AuthSecretNotFound",
    "IdentityChanged",
    "HostInUse",
    "HostConflict",
    "EraseNotAllowed",
    "RootDiskNotFound",
    "RootDiskTooSmall",
];

pub fn is_worth_it(facts: &Facts, snapshot: &Snapshot, failure: &Failure) -> bool {
    let reason = failure.reason.as_str();
    let could_do_better = match snapshot.host_name {
        Some(_) if facts.allocation.spec.adopt.is_some() => false,
        Some(_) => HOST_FAULTS.contains(&reason) && choose::has_free_host(facts),
        None => [reason::INSUFFICIENT_CAPACITY, reason::QUOTA_EXCEEDED].contains(&reason),
    };
    let is_free_to_go = facts.retirement().is_none() && !release::has_called_hooks(facts);
    could_do_better && is_free_to_go && facts.records.ledger.tried.len() + 1 < MOST_TRIES
}

/// One write takes the snapshot and the operation's entry away, and notes what was tried.
pub fn give_up(facts: &Facts, snapshot: &Snapshot, failure: &Failure) -> Next {
    let name = snapshot.host_name.as_ref().unwrap_or(&snapshot.offering.name).clone();
    let mut ledger = facts.records.ledger.clone();
    ledger.tried.push(Tried { name, failure: Failure::new(&failure.reason, cut(&failure.message, 512)) });
    ledger.allocate = None;
    let wanted = edited(&facts.allocation, |allocation| {
        allocation.annotations_mut().remove(keys::SNAPSHOT);
        ledger.write(allocation);
    });
    Next::Update(wanted.into())
}

pub fn was_tried(facts: &Facts, name: &str) -> bool {
    facts.records.ledger.tried.iter().any(|tried| tried.name == name)
}

/// Removes what is left of the last try, if anything is.
pub fn undo(facts: &Facts) -> Option<Next> {
    if facts.records.ledger.tried.is_empty() {
        return None;
    }
    let host = facts.claimed.iter().find(|host| was_tried(facts, &host.name_any()));
    release::remove_machine(facts)
        .or_else(|| {
            facts.own_machine().map(|it| Next::hold("Launching", format!("Machine {} is being deleted", it.name_any())))
        })
        .or_else(|| host.map(|host| Next::update_host(host, objects::unclaim_unused(host))))
}

/// A cloud's offering may have gone since the snapshot. A claimed Host cannot.
pub fn recheck_offering(facts: &Facts, snapshot: &Snapshot) -> Option<Next> {
    let name = &snapshot.offering.name;
    let mut published =
        facts.class.iter().filter_map(|class| class.status.as_ref()).flat_map(|status| &status.offerings);
    match published.find(|offering| offering.name == *name && offering.availability == Availability::Available) {
        _ if snapshot.host_name.is_some() => None,
        Some(found) if offering::is_expired(found, facts.now) => Some(choose::await_fresh_offerings(facts)),
        Some(_) => None,
        None => {
            let failure =
                Failure::new(reason::INSUFFICIENT_CAPACITY, format!("the offering {name} is no longer available"));
            Some(give_up(facts, snapshot, &failure))
        }
    }
}
