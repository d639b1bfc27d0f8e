//! What the controllers share.

pub mod api;
pub mod cache;
pub mod calls;
pub mod conditions;
pub mod connection;
pub mod consumers;
pub mod events;
pub mod key;
pub mod leader;
pub mod metrics;
pub mod plugins;
pub mod probes;
pub mod providers;
pub mod schedule;
pub mod target;

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::runtime::controller::{self, Action, Controller};
use kube::{Api, Client, Resource, ResourceExt};
use machineops_crds::{Host, MachineOperation, keys};
use machineops_provider_sdk::locks::Locks;
use machineops_provider_sdk::{Provider, web};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tracing::Instrument;

use self::cache::{Cache, Watched, Writers};
use self::calls::Calls;
use self::consumers::Consumers;
use self::events::Events;
use self::key::SharedKey;
use self::leader::Term;
use self::metrics::Metrics;
use self::providers::Providers;
use self::schedule::Schedule;
use self::target::TargetSource;
use crate::media::{ImageChecks, Installer};
use crate::options::Options;
use crate::{allocation, class, credential, disruption, host, operation, orphans};

/// A kind that the operator watches.
pub trait Kind: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Kind for K {}

pub struct Context {
    /// The cluster that holds our objects.
    pub home: Client,
    /// The cluster that Nodes join.
    pub target: Client,
    pub target_source: TargetSource,
    pub options: Options,
    pub cache: Cache,
    pub providers: Providers,
    /// Absent while paused: then nothing is minted or served.
    key: Option<SharedKey>,
    installer: Option<Installer>,
    pub images: ImageChecks,
    pub known_secrets: credential::KnownSecrets,
    pub host_calls: Calls<host::Readings>,
    pub host_schedule: Schedule,
    pub inventory_schedule: Schedule,
    pub host_listeners: host::Listeners,
    pub class_calls: Calls<class::Answer>,
    pub class_schedule: Schedule,
    pub plan_calls: Calls<allocation::PlanAnswer>,
    pub consumers: Consumers,
    pub operation_calls: Calls<operation::Outcome>,
    /// Held from a count to the write that rests on it, so that two cannot both find a host idle or a place free.
    pub admissions: Locks,
    /// Calls are not limited in number, and each read that they make at one time takes a connection of its own.
    pub live_reads: Semaphore,
    pub power_ons: disruption::PowerOns,
    pub feedback_schedule: Schedule,
    pub receivers: web::Clients<reqwest::Client>,
    pub sightings: orphans::Sightings,
    pub term: Term,
    pub metrics: Metrics,
    pub started_at: Timestamp,
    pub events: Events,
    ready: AtomicBool,
}

impl Context {
    pub async fn new(
        home: Client,
        options: Options,
        providers: Vec<Arc<dyn Provider>>,
    ) -> Result<(Arc<Self>, Writers)> {
        let providers = Providers::new(providers, &options)?;
        let installer = Installer::from_options(&options)?;
        Api::<MachineOperation>::all(home.clone())
            .list_metadata(&kube::api::ListParams::default().limit(1))
            .await
            .context("cannot list MachineOperations: is the cluster up, and did you run `machineops crds | kubectl apply -f -`?")?;
        let (target, target_source) = target::connect(&home, &options).await?;
        let key = match options.paused {
            true => None,
            false => Some(SharedKey::load_or_create(&home, &options.credential_secret_namespace).await?),
        };
        let (cache, writers) = Cache::new();
        let ctx = Self {
            metrics: Metrics::new(&providers.measured),
            providers,
            key,
            installer,
            images: ImageChecks::default(),
            known_secrets: credential::KnownSecrets::default(),
            host_calls: Calls::new(cache.hosts.wakeups()),
            host_schedule: Schedule::default(),
            inventory_schedule: Schedule::default(),
            host_listeners: host::Listeners::default(),
            class_calls: Calls::new(cache.classes.wakeups()),
            class_schedule: Schedule::default(),
            plan_calls: Calls::new(cache.allocations.wakeups()),
            consumers: Consumers::discover(&home, &options.allocation_consumer_kind).await?,
            operation_calls: Calls::new(cache.operations.wakeups()),
            admissions: Locks::default(),
            live_reads: Semaphore::new(options.max_concurrent_reconciles.into()),
            power_ons: disruption::PowerOns::default(),
            feedback_schedule: Schedule::default(),
            receivers: web::Clients::default(),
            sightings: orphans::Sightings::default(),
            term: Term::default(),
            started_at: Timestamp::now(),
            events: Events::new(home.clone(), "machineops"),
            ready: AtomicBool::new(false),
            home,
            target,
            target_source,
            options,
            cache,
        };
        Ok((Arc::new(ctx), writers))
    }

    /// One of our own kinds.
    pub fn api<K: Kind>(&self) -> Api<K> {
        Api::all(self.home.clone())
    }

    pub fn key(&self) -> Result<&SharedKey> {
        self.key.as_ref().context("the operator is paused")
    }

    pub fn installer(&self) -> Result<&Installer> {
        self.installer.as_ref().context(
            "the operator has no installer: build one with `hack/images installer`, and pass it as --installer",
        )
    }

    /// Never one whose Nodes are in another cluster than the one that this operator drains.
    pub fn serves_site(&self, site: Option<&str>) -> bool {
        let found = site.and_then(|name| self.cache.sites.get(name));
        (self.options.site.is_none() || self.options.site.as_deref() == site)
            && found.is_none_or(|found| found.spec.target_kubeconfig_ref.as_ref() == self.target_source.secret())
    }

    fn serves_provider(&self, provider: &str) -> bool {
        self.options.provider.as_deref().is_none_or(|own| own == provider)
    }

    pub fn serves(&self, site: Option<&str>, provider: &str) -> bool {
        self.serves_site(site) && self.serves_provider(provider)
    }

    pub fn serves_host(&self, host: &Host) -> bool {
        self.serves_site(host.labels().get(keys::SITE).map(String::as_str))
            && match &host.spec.external {
                Some(external) => self.serves_provider(&external.provider),
                None => {
                    self.options.provider.is_none() || self.providers.at(host, connection::main_kind(host)).is_some()
                }
            }
    }

    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    /// Runs `reconcile` for each object of a kind that is woken, one pass at a time for each.
    pub fn control<K, F, R>(
        self: &Arc<Self>,
        watched: &Watched<K>,
        reconcile: F,
    ) -> impl Future<Output = Result<()>> + use<K, F, R>
    where
        K: Kind,
        F: Fn(Arc<K>, Arc<Self>) -> R + Send + 'static,
        R: Future<Output = Result<Action>> + Send + 'static,
    {
        let run = Controller::for_stream(stream::pending(), watched.store())
            .with_config(controller::Config::default().concurrency(self.options.max_concurrent_reconciles))
            .reconcile_on(watched.wakeups().stream())
            .run(
                move |object: Arc<K>, ctx: Arc<Self>| {
                    let span = tracing::warn_span!("object", kind = %K::kind(&()), name = object.name_any(), uid = object.uid());
                    let pass = reconcile(object, ctx.clone());
                    async move {
                        let result = ctx.term.within(pass).await.unwrap_or(Ok(Action::await_change()));
                        Ok(result.unwrap_or_else(|error| start_over(&error)))
                    }
                    .instrument(span)
                },
                |_, never: &std::convert::Infallible, _| match *never {},
                self.clone(),
            )
            .for_each(|_| async {});
        async move {
            run.await;
            Ok(())
        }
    }

    /// Lets the calls under way end, then closes the providers' sessions.
    pub async fn close(&self) {
        self.host_listeners.close();
        tokio::join!(self.operation_calls.close(), self.host_calls.close(), self.class_calls.close());
        self.providers.close().await;
    }
}

fn start_over(error: &anyhow::Error) -> Action {
    if api::is_stale(error) {
        return Action::requeue(Duration::from_millis(100));
    }
    tracing::warn!("{error:#}");
    Action::requeue(Duration::from_secs(2))
}
