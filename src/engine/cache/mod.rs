//! One watch for each kind, and whom each change wakes.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use kube::core::PartialObjectMeta;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use machineops_crds::{
    AddressPool, Host, Machine, MachineAllocation, MachineClass, MachineConfiguration, MachineConfigurationVersion,
    MachineOperation, MachineOperationCredential, MachinePool, MachineReview, Site,
};
use tokio::sync::Notify;
use tokio::task::JoinSet;

pub use self::index::{By, hardware};
use self::index::{Index, Keys};
use self::recent::Recent;
pub use self::wake::read_pools_again;
use super::api::label;
use super::target::TargetSource;
use super::{Context, Kind};
use crate::host::identity;
use machineops_provider_sdk::HardwareIdentity;
use machineops_provider_sdk::locks::lock;

mod index;
mod recent;
mod wake;
mod wake_fleet;

/// Names that await a pass. It is a set, so it stays small on a replica that does not lead.
#[derive(Default)]
pub struct Wakeups {
    names: Mutex<BTreeSet<String>>,
    added: Notify,
}

impl Wakeups {
    pub fn wake(&self, name: String) {
        lock(&self.names).insert(name);
        self.added.notify_one();
    }

    pub fn stream<K: Kind>(self: Arc<Self>) -> impl Stream<Item = ObjectRef<K>> + Send {
        stream::unfold(self, |wakeups| async move {
            loop {
                let next = lock(&wakeups.names).pop_first();
                match next {
                    Some(name) => return Some((ObjectRef::new(&name), wakeups)),
                    None => wakeups.added.notified().await,
                }
            }
        })
    }
}

/// The cached objects of one kind. They may be out of date: nothing destructive rests on them alone.
pub struct Watched<K: Kind> {
    pub recent: Arc<Recent>,
    store: Store<K>,
    index: Arc<Index<K>>,
    wakeups: Arc<Wakeups>,
}

impl<K: Kind> Watched<K> {
    fn new(writer: &Feed<K>) -> Self {
        Self {
            store: writer.store.as_reader(),
            index: writer.index.clone(),
            recent: writer.recent.clone(),
            wakeups: Arc::default(),
        }
    }

    pub fn get(&self, name: &str) -> Option<Arc<K>> {
        self.store.get(&ObjectRef::new(name))
    }

    pub fn filter(&self, wanted: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        self.store.state_filter(wanted)
    }

    /// As [`Self::filter`], for a test that only those with one of these keys can pass.
    pub fn among(&self, keys: &[By], wanted: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        self.index.names(keys).iter().filter_map(|name| self.get(name)).filter(|object| wanted(object)).collect()
    }

    /// For the labels that are indexed. They come in the order of their names.
    pub fn labelled(&self, key: &'static str, value: &str) -> Vec<Arc<K>> {
        self.among(&[By::label(key, value)], |object| label(object, key) == Some(value))
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.store.state()
    }

    pub fn wake(&self, name: &str) {
        self.wakeups.wake(name.to_owned());
    }

    pub fn wake_each(&self, wanted: impl Fn(&K) -> bool) {
        self.filter(wanted).iter().for_each(|object| self.wakeups.wake(object.name_any()));
    }

    pub fn wake_among(&self, keys: &[By], wanted: impl Fn(&K) -> bool) {
        self.among(keys, wanted).iter().for_each(|object| self.wakeups.wake(object.name_any()));
    }

    pub fn store(&self) -> Store<K> {
        self.store.clone()
    }

    pub fn wakeups(&self) -> Arc<Wakeups> {
        self.wakeups.clone()
    }
}

pub struct Cache {
    pub hosts: Watched<Host>,
    pub classes: Watched<MachineClass>,
    pub allocations: Watched<MachineAllocation>,
    pub machines: Watched<Machine>,
    pub operations: Watched<MachineOperation>,
    pub configurations: Watched<MachineConfiguration>,
    pub versions: Watched<MachineConfigurationVersion>,
    pub credentials: Watched<MachineOperationCredential>,
    pub reviews: Watched<MachineReview>,
    pub sites: Watched<Site>,
    pub pools: Watched<MachinePool>,
    pub address_pools: Watched<AddressPool>,
    /// The same objects again, for a second controller.
    pub repairs: Watched<MachineClass>,
    pub host_feedback: Watched<Host>,
    pub allocation_feedback: Watched<MachineAllocation>,
    pub operation_feedback: Watched<MachineOperation>,
    pub config_maps: Watched<PartialObjectMeta<ConfigMap>>,
    pub secrets: Watched<PartialObjectMeta<Secret>>,
    pub nodes: Watched<Node>,
    /// Those of the management cluster. Empty unless Nodes join another.
    pub home_nodes: Watched<Node>,
}

/// The writing end of a [`Watched`].
struct Feed<K: Kind> {
    recent: Arc<Recent>,
    store: Writer<K>,
    index: Arc<Index<K>>,
}

impl<K: Kind> Feed<K> {
    fn indexed(keys: Keys<K>) -> Self {
        Self { recent: Arc::default(), store: Writer::default(), index: Arc::new(Index::new(keys)) }
    }
}

impl<K: Kind> Default for Feed<K> {
    fn default() -> Self {
        Self::indexed(|_| Vec::new())
    }
}

#[derive(Default)]
pub struct Writers {
    hosts: Feed<Host>,
    classes: Feed<MachineClass>,
    allocations: Feed<MachineAllocation>,
    machines: Feed<Machine>,
    operations: Feed<MachineOperation>,
    configurations: Feed<MachineConfiguration>,
    versions: Feed<MachineConfigurationVersion>,
    credentials: Feed<MachineOperationCredential>,
    reviews: Feed<MachineReview>,
    sites: Feed<Site>,
    pools: Feed<MachinePool>,
    address_pools: Feed<AddressPool>,
    config_maps: Feed<PartialObjectMeta<ConfigMap>>,
    secrets: Feed<PartialObjectMeta<Secret>>,
    nodes: Feed<Node>,
    home_nodes: Feed<Node>,
}

impl Cache {
    pub fn new() -> (Self, Writers) {
        let writers = Writers {
            hosts: Feed::indexed(index::of_host),
            allocations: Feed::indexed(index::of_allocation),
            machines: Feed::indexed(index::of_machine),
            operations: Feed::indexed(index::of_operation),
            nodes: Feed::indexed(index::of_node),
            home_nodes: Feed::indexed(index::of_node),
            ..Writers::default()
        };
        let cache = Self {
            hosts: Watched::new(&writers.hosts),
            classes: Watched::new(&writers.classes),
            allocations: Watched::new(&writers.allocations),
            machines: Watched::new(&writers.machines),
            operations: Watched::new(&writers.operations),
            configurations: Watched::new(&writers.configurations),
            versions: Watched::new(&writers.versions),
            credentials: Watched::new(&writers.credentials),
            reviews: Watched::new(&writers.reviews),
            sites: Watched::new(&writers.sites),
            pools: Watched::new(&writers.pools),
            address_pools: Watched::new(&writers.address_pools),
            repairs: Watched::new(&writers.classes),
            host_feedback: Watched::new(&writers.hosts),
            allocation_feedback: Watched::new(&writers.allocations),
            operation_feedback: Watched::new(&writers.operations),
            config_maps: Watched::new(&writers.config_maps),
            secrets: Watched::new(&writers.secrets),
            nodes: Watched::new(&writers.nodes),
            home_nodes: Watched::new(&writers.home_nodes),
        };
        (cache, writers)
    }

    /// A Host may be running as a Node of the management cluster too.
    pub fn nodes_on(&self, machine: &HardwareIdentity) -> Vec<Arc<Node>> {
        let is_there = |node: &Node| identity::of_node(node).is_same_machine(machine);
        [&self.nodes, &self.home_nodes].map(|nodes| nodes.among(&hardware(machine), is_there)).concat()
    }

    /// No decision is made before this: an empty Node cache would show a running server as free.
    pub async fn filled(&self) -> Result<()> {
        tokio::try_join!(
            self.hosts.store.wait_until_ready(),
            self.classes.store.wait_until_ready(),
            self.allocations.store.wait_until_ready(),
            self.machines.store.wait_until_ready(),
            self.operations.store.wait_until_ready(),
            self.configurations.store.wait_until_ready(),
            self.versions.store.wait_until_ready(),
            self.credentials.store.wait_until_ready(),
            self.reviews.store.wait_until_ready(),
            self.sites.store.wait_until_ready(),
            self.pools.store.wait_until_ready(),
            self.address_pools.store.wait_until_ready(),
            self.config_maps.store.wait_until_ready(),
            self.nodes.store.wait_until_ready(),
            self.home_nodes.store.wait_until_ready(),
        )?;
        Ok(())
    }
}

pub fn watch(ctx: &Arc<Context>, mut writers: Writers, parts: &mut JoinSet<Result<()>>) {
    parts.spawn(follow(ctx.clone(), ctx.api(), writers.hosts, |_| {}, wake::on_host));
    parts.spawn(follow(ctx.clone(), ctx.api(), writers.classes, |_| {}, wake::on_class));
    parts.spawn(follow(ctx.clone(), ctx.api(), writers.allocations, |_| {}, wake::on_allocation));
    parts.spawn(follow(ctx.clone(), ctx.api(), writers.machines, |_| {}, wake::on_machine));
    parts.spawn(follow(ctx.clone(), ctx.api(), writers.operations, |_| {}, wake::on_operation));
    parts.spawn(follow(ctx.clone(), ctx.api(), writers.configurations, |_| {}, wake::on_configuration));
    parts.spawn(follow(ctx.clone(), ctx.api(), writers.versions, |_| {}, wake::on_version));
    parts.spawn(follow(ctx.clone(), ctx.api(), writers.credentials, |_| {}, wake::on_credential));
    parts.spawn(follow(ctx.clone(), ctx.api(), writers.sites, |_| {}, wake::on_site));
    parts.spawn(follow(ctx.clone(), ctx.api(), writers.reviews, |_| {}, wake::on_review));

    parts.spawn(follow(ctx.clone(), ctx.api(), writers.pools, |_| {}, wake_fleet::on_pool));
    parts.spawn(follow(ctx.clone(), ctx.api(), writers.address_pools, |_| {}, wake_fleet::on_address_pool));
    let without_images = |node: &mut Node| node.status.iter_mut().for_each(|status| status.images = None);
    parts.spawn(follow(ctx.clone(), Api::all(ctx.target.clone()), writers.nodes, without_images, wake::on_node));
    if ctx.target_source == TargetSource::Home {
        writers.home_nodes.store.apply_watcher_event(&watcher::Event::InitDone);
    } else {
        parts.spawn(follow(ctx.clone(), ctx.api(), writers.home_nodes, without_images, wake::on_node));
    }

    let secrets = Api::namespaced(ctx.home.clone(), &ctx.options.credential_secret_namespace);
    parts.spawn(follow(ctx.clone(), secrets, writers.secrets, name_only, wake::on_secret));
    let config_maps = Api::namespaced(ctx.home.clone(), &ctx.options.provider_config_namespace);
    parts.spawn(follow(ctx.clone(), config_maps, writers.config_maps, name_only, wake::on_config_map));
}

/// `kubectl apply` leaves a copy of the data in an annotation. Without its namespace, the name alone finds it.
fn name_only<K>(object: &mut PartialObjectMeta<K>) {
    (object.metadata.annotations, object.metadata.namespace) = (None, None);
}

/// An object as it was and as it is. At least one of them exists.
pub struct Change<'a, K> {
    old: Option<&'a K>,
    new: Option<&'a K>,
    latest: &'a K,
}

impl<'a, K> Change<'a, K> {
    /// Whether the object came, went, or changed in this part.
    fn touches<T: PartialEq>(&self, part: impl Fn(&'a K) -> T) -> bool {
        self.old.map(&part) != self.new.map(&part)
    }
}

async fn follow<K: Kind>(
    ctx: Arc<Context>,
    api: Api<K>,
    Feed { store: mut writer, index, recent }: Feed<K>,
    trim: fn(&mut K),
    changed: fn(&Context, &Change<K>),
) -> Result<()> {
    let store = writer.as_reader();
    let announce = |old: Option<&K>, new: Option<&K>| {
        old.inspect(|old| index.retire(old, new));
        if let Some(latest) = new.or(old) {
            // What a change wakes must find that change in a list.
            recent.saw(latest);
            changed(&ctx, &Change { old, new, latest });
        }
    };
    let events = watcher(api, watcher::Config::default()).default_backoff().modify(move |object| {
        object.meta_mut().managed_fields = None;
        trim(object);
    });
    let mut events = std::pin::pin!(events);
    while let Some(event) = events.next().await {
        match &event {
            Ok(event @ watcher::Event::Apply(new)) => {
                let old = store.get(&ObjectRef::from_obj(new));
                index.add(new);
                writer.apply_watcher_event(event);
                announce(old.as_deref(), Some(new));
            }
            Ok(event @ watcher::Event::InitApply(new)) => {
                index.add(new);
                writer.apply_watcher_event(event);
            }
            Ok(event @ watcher::Event::Delete(old)) => {
                // Its last state may differ from the one that was cached.
                let cached = store.get(&ObjectRef::from_obj(old));
                writer.apply_watcher_event(event);
                cached.inspect(|cached| index.retire(cached, None));
                announce(Some(old), None);
            }
            // A new list replaces the cache at once. What differs is what the watch missed.
            Ok(event @ watcher::Event::InitDone) => {
                let mut before: HashMap<_, _> = store.state().into_iter().map(|old| (old.name_any(), old)).collect();
                writer.apply_watcher_event(event);
                for new in store.state() {
                    let old = before.remove(&new.name_any());
                    if old.as_ref().is_none_or(|old| old.resource_version() != new.resource_version()) {
                        announce(old.as_deref(), Some(&new));
                    }
                }
                before.values().for_each(|old| announce(Some(old), None));
            }
            Ok(event) => writer.apply_watcher_event(event),
            Err(error) => {
                tracing::warn!(kind = %K::kind(&()), %error, "the watch failed, and will start again")
            }
        }
    }
    Ok(())
}
