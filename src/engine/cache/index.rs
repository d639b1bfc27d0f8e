//! Finds the few cached objects that a question is about, so that its cost does not grow with the fleet.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use machineops_crds::{Host, Machine, MachineAllocation, MachineOperation, keys};
use machineops_provider_sdk::HardwareIdentity;
use machineops_provider_sdk::locks::lock;

use crate::engine::api::label;
use crate::host::{identity, logins};
use crate::{configuration, disruption, media};

#[derive(Clone, Debug, Hash)]
pub enum By<'a> {
    /// A label among [`LABELS`], and its value.
    Label(&'static str, &'a str),
    /// One of [`hardware`].
    Hardware(String),
    /// Hosts with a login that their BMC refused.
    RefusedLogin,
    /// Allocations that have yet to choose.
    Choosing,
    /// Machines that run this version of a configuration.
    Version(String),
    /// Operations that name this Host or Machine.
    Target(&'a str),
    DependsOn(&'a str),
    /// The public part of an open operation's media address.
    Media(&'a str),
    OpenRollout,
    /// Automatic operations that wait for their turn, and are not suspended.
    Gated,
    Repair,
}

const LABELS: [&str; 5] = [keys::ALLOCATION_ID, keys::HOST_UID, keys::OPEN_IN_CLASS, keys::CLASS, keys::POOL];

impl<'a> By<'a> {
    pub fn label(key: &'static str, value: &'a str) -> Self {
        debug_assert!(LABELS.contains(&key), "{key} is not indexed");
        Self::Label(key, value)
    }
}

/// Two identities of one machine have at least one of these in common.
pub fn hardware<'a>(identity: &HardwareIdentity) -> Vec<By<'a>> {
    // The last two fields of a UUID are the same in both byte orders.
    let tail = identity.uuid().and_then(|uuid| Some(uuid.splitn(4, '-').last()?.to_owned()));
    tail.into_iter().chain(identity.serials().map(str::to_owned)).map(By::Hardware).collect()
}

pub type Keys<K> = for<'a> fn(&'a K) -> Vec<By<'a>>;

fn of_labels(object: &impl kube::Resource) -> impl Iterator<Item = By<'_>> {
    LABELS.into_iter().filter_map(|key| Some(By::Label(key, label(object, key).filter(|it| !it.is_empty())?)))
}

pub fn of_host(host: &Host) -> Vec<By<'_>> {
    let refused = (!logins::refused(host).is_empty()).then_some(By::RefusedLogin);
    let marks = identity::pinned(host).as_ref().map(hardware).unwrap_or_default();
    of_labels(host).chain(marks).chain(refused).collect()
}

pub fn of_node(node: &Node) -> Vec<By<'_>> {
    hardware(&identity::of_node(node))
}

pub fn of_allocation(allocation: &MachineAllocation) -> Vec<By<'_>> {
    let is_choosing = !allocation.annotations().contains_key(keys::SNAPSHOT) && !allocation.finalizers().is_empty();
    of_labels(allocation).chain(is_choosing.then_some(By::Choosing)).collect()
}

pub fn of_machine(machine: &Machine) -> Vec<By<'_>> {
    of_labels(machine).chain(configuration::installed_on(machine).map(|it| By::Version(it.version_name))).collect()
}

pub fn of_operation(operation: &MachineOperation) -> Vec<By<'_>> {
    let (spec, is_open) = (&operation.spec, !operation.is_finished());
    let started_on = operation.target().and_then(|target| target.machine_ref.as_ref());
    let targets = spec.host_ref.iter().chain(&spec.machine_ref).chain(started_on).map(|name| By::Target(name));
    let traits = [
        operation.metadata.uid.as_deref().filter(|_| is_open).map(|uid| By::Media(media::public_part(uid))),
        (is_open && operation.is_rollout()).then_some(By::OpenRollout),
        disruption::is_gated(operation).then_some(By::Gated),
        label(operation, keys::REPAIR_OF).map(|_| By::Repair),
    ];
    let dependencies = spec.depends_on.iter().map(|name| By::DependsOn(name));
    of_labels(operation).chain(targets).chain(dependencies).chain(traits.into_iter().flatten()).collect()
}

/// Names by the hash of their keys. It may name too many, so whoever asks checks each. It never names too few.
pub struct Index<K> {
    keys: Keys<K>,
    hasher: RandomState,
    entries: Mutex<BTreeSet<(u64, Arc<str>)>>,
}

impl<K: kube::Resource> Index<K> {
    pub fn new(keys: Keys<K>) -> Self {
        Self { keys, hasher: RandomState::new(), entries: Mutex::default() }
    }

    fn hashes(&self, object: &K) -> Vec<u64> {
        (self.keys)(object).iter().map(|key| self.hasher.hash_one(key)).collect()
    }

    /// Before the cache shows it.
    pub fn add(&self, object: &K) {
        let (name, hashes) = (Arc::<str>::from(object.name_any()), self.hashes(object));
        lock(&self.entries).extend(hashes.into_iter().map(|hash| (hash, name.clone())));
    }

    /// Once the cache shows `new` in its place.
    pub fn retire(&self, old: &K, new: Option<&K>) {
        let (name, kept) = (Arc::<str>::from(old.name_any()), new.map(|new| self.hashes(new)).unwrap_or_default());
        for hash in self.hashes(old).into_iter().filter(|hash| !kept.contains(hash)) {
            lock(&self.entries).remove(&(hash, name.clone()));
        }
    }

    pub fn names(&self, keys: &[By]) -> BTreeSet<Arc<str>> {
        let (entries, least) = (lock(&self.entries), Arc::<str>::from(""));
        let of_hash = |hash| entries.range((hash, least.clone())..).take_while(move |(own, _)| *own == hash);
        keys.iter().flat_map(|key| of_hash(self.hasher.hash_one(key))).map(|(_, name)| name.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::api::edited;

    #[test]
    fn an_object_is_found_under_its_old_keys_and_its_new_ones_until_the_old_are_retired() {
        let held_by = |machine: &Machine, id: &str| {
            edited(machine, |it| drop(it.labels_mut().insert(keys::ALLOCATION_ID.into(), id.into())))
        };
        let (index, blank) = (Index::new(of_machine), Machine::new("a", Default::default()));
        let found = || ["1", "2"].map(|id| index.names(&[By::Label(keys::ALLOCATION_ID, id)]).len());
        let (old, new) = (held_by(&blank, "1"), held_by(&blank, "2"));
        index.add(&old);
        index.add(&new);
        assert_eq!(found(), [1, 1]);
        index.retire(&old, Some(&new));
        index.retire(&new, Some(&new));
        assert_eq!(found(), [0, 1]);
        index.retire(&new, None);
        assert!(lock(&index.entries).is_empty());
    }

    #[test]
    fn identities_of_one_machine_always_share_a_key() {
        let uuids = [None, Some("00112233-4455-6677-8899-aabbccddeeff"), Some("33221100-5544-7766-8899-AABBCCDDEEFF")];
        let serials: [&[&str]; 4] = [&[], &["a1"], &["A1 ", "b2"], &["c3"]];
        let all: Vec<_> = uuids.iter().flat_map(|uuid| serials.map(|it| HardwareIdentity::new(*uuid, it))).collect();
        let keys = |it| hardware(it).iter().map(|key| format!("{key:?}")).collect::<BTreeSet<_>>();
        let pairs = all.iter().flat_map(|a| all.iter().map(move |b| (a, b))).filter(|(a, b)| a.is_same_machine(b));
        assert!(pairs.inspect(|(a, b)| assert!(!keys(a).is_disjoint(&keys(b)), "{a}; {b}")).count() > 50);
    }
}
