//! What `/metrics` tells. Counts of objects are taken from the cache at each scrape, and only by the leader, so that
//! a sum over the replicas is right.

use std::fmt::{self, Debug};
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{MachineOperation, OrphanKind, StepStatus};
use machineops_provider_sdk::ProviderError;
use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::{Context, conditions};
use crate::host::reach;

const PREFIX: &str = "machineops";

type Labels<const N: usize> = [(&'static str, String); N];
type Durations<const N: usize> = Family<Labels<N>, Histogram>;

/// From 1 s to over two hours.
fn long_durations<const N: usize>() -> Durations<N> {
    Family::new_with_constructor(|| Histogram::new(exponential_buckets(1.0, 2.0, 14)))
}

fn spelt(value: impl Debug) -> String {
    format!("{value:?}")
}

/// A plugin chooses its own reasons, and the encoder escapes nothing.
fn reason_label(reason: &str) -> String {
    conditions::cut(conditions::reason_or(reason, "Other"), 64).to_owned()
}

pub struct ProviderCalls {
    durations: Durations<2>,
    errors: Family<Labels<3>, Counter>,
}

impl ProviderCalls {
    pub fn new() -> Self {
        let durations =
            Family::new_with_constructor((|| Histogram::new(exponential_buckets(0.01, 2.0, 14))) as fn() -> _);
        Self { durations, errors: Family::default() }
    }

    pub fn count(&self, provider: &str, call: &str, took: Duration, error: Option<&ProviderError>) {
        let (provider, call) = (("provider", provider.to_owned()), ("call", call.to_owned()));
        self.durations.get_or_create(&[provider.clone(), call.clone()]).observe(took.as_secs_f64());
        if let Some(error) = error {
            self.errors.get_or_create(&[provider, call, ("reason", reason_label(&error.reason))]).inc();
        }
    }
}

pub struct Metrics {
    registry: Registry,
    finished: Family<Labels<3>, Counter>,
    operation_durations: Durations<1>,
    step_durations: Durations<1>,
    leader: Gauge,
    tasks: Gauge,
    pub claim_attempts: Counter,
}

impl Metrics {
    pub fn new(calls: &ProviderCalls) -> Self {
        let (finished, leader, tasks) = (Family::default(), Gauge::default(), Gauge::default());
        let (operation_durations, step_durations) = (long_durations(), long_durations());
        let mut registry = Registry::with_prefix(PREFIX);
        registry.register("leader", "1 on the replica that runs the controllers", leader.clone());
        registry.register("tasks", "The runtime's tasks that have not ended", tasks.clone());
        registry.register("operations_finished", "Operations that have ended", finished.clone());
        registry.register("operation_duration_seconds", "Operations that succeeded", operation_durations.clone());
        registry.register("step_duration_seconds", "Steps that succeeded", step_durations.clone());
        registry.register(
            "provider_call_duration_seconds",
            "Calls to BMCs and other providers",
            calls.durations.clone(),
        );
        registry.register("provider_call_errors", "Those that failed", calls.errors.clone());
        let claim_attempts = Counter::default();
        registry.register("claim_attempts", "Tries at claiming a Host", claim_attempts.clone());
        Self { registry, finished, operation_durations, step_durations, leader, tasks, claim_attempts }
    }

    pub fn start_leading(&self) {
        self.leader.set(1);
    }

    /// For each status that was stored.
    pub fn count(&self, before: &MachineOperation, after: &MachineOperation) {
        let counted = ended_steps(before).count();
        for step in ended_steps(after).skip(counted).filter(|step| !step.failed) {
            self.step_durations.get_or_create(&[("step", spelt(step.name))]).observe(seconds(step, step));
        }
        if !after.is_finished() || before.is_finished() {
            return;
        }
        let kind = ("kind", spelt(after.spec.operation_kind));
        let reason = after.failure().map_or("Succeeded".to_owned(), |failure| reason_label(&failure.reason));
        self.finished.get_or_create(&[kind.clone(), ("phase", spelt(after.phase())), ("reason", reason)]).inc();
        if let (Some(first), Some(last), None) = (ended_steps(after).next(), ended_steps(after).last(), after.failure())
        {
            self.operation_durations.get_or_create(&[kind]).observe(seconds(first, last));
        }
    }
}

fn ended_steps(operation: &MachineOperation) -> impl Iterator<Item = &StepStatus> {
    operation.target().into_iter().flat_map(|target| &target.steps).filter(|step| step.ended_at.is_some())
}

fn seconds(first: &StepStatus, last: &StepStatus) -> f64 {
    let times = first.started_at.as_ref().zip(last.ended_at.as_ref());
    times.map_or(0.0, |(start, end)| end.0.duration_since(start.0).as_secs_f64())
}

pub fn encode(ctx: &Context) -> Result<String, fmt::Error> {
    let mut text = String::new();
    ctx.metrics.tasks.set(tokio::runtime::Handle::current().metrics().num_alive_tasks() as i64);
    encode_registry(&mut text, &ctx.metrics.registry)?;
    if ctx.metrics.leader.get() == 1 {
        encode_registry(&mut text, &census(ctx))?;
    }
    encode_eof(&mut text).map(|()| text)
}

fn census(ctx: &Context) -> Registry {
    let [hosts, unreachable, free] = [(); 3].map(|()| Family::<Labels<1>, Gauge>::default());
    for host in ctx.cache.hosts.filter(|host| ctx.serves_host(host)) {
        hosts.get_or_create(&[("state", spelt(host.state()))]).inc();
        if let Some(fault) = reach::fault(&host, host.conditions()).filter(|fault| fault.status == "False") {
            unreachable.get_or_create(&[("reason", reason_label(&fault.reason))]).inc();
        }
    }
    for class in ctx.cache.classes.filter(|class| ctx.serves(class.site(), &class.spec.provider)) {
        if let Some(count) = class.status.as_ref().and_then(|status| status.free_hosts) {
            free.get_or_create(&[("class", class.name_any())]).set(count);
        }
    }
    let open = Family::<Labels<2>, Gauge>::default();
    let oldest = Family::<Labels<1>, Gauge<f64, AtomicU64>>::default();
    for operation in ctx.cache.operations.filter(|it| !it.is_finished() && crate::operation::is_own(ctx, it)) {
        open.get_or_create(&[("kind", spelt(operation.spec.operation_kind)), ("phase", spelt(operation.phase()))])
            .inc();
        if let Some(step) = operation.target().and_then(|target| target.current())
            && let Some(start) = &step.started_at
        {
            let gauge = oldest.get_or_create(&[("step", spelt(step.name))]);
            gauge.set(gauge.get().max(Timestamp::now().duration_since(start.0).as_secs_f64()));
        }
    }
    let orphans = Family::<Labels<1>, Gauge>::default();
    for kind in [OrphanKind::Instance, OrphanKind::Token, OrphanKind::Media, OrphanKind::Claim] {
        orphans.get_or_create(&[("kind", spelt(kind))]).set(ctx.sightings.count(kind) as i64);
    }
    let mut registry = Registry::with_prefix(PREFIX);
    registry.register("orphans", "What the last sweep found that no object accounts for", orphans);
    registry.register("hosts", "Hosts by state", hosts);
    registry.register(
        "unreachable_hosts",
        "Hosts whose BMC, or with none their SSH server, cannot be used",
        unreachable,
    );
    registry.register("free_hosts", "Hosts that a class could allocate now", free);
    registry.register("operations", "Operations that wait or run", open);
    registry.register("oldest_step_seconds", "How long the slowest running step of each name has taken", oldest);
    registry
}
