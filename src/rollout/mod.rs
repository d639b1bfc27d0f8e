//! Rollouts: a MachineOperation with a selector makes one operation for each Machine, and lets them go at its pace.

pub mod pace;
pub mod targets;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::runtime::controller::Action;
use kube::{Resource, ResourceExt};
use machineops_crds::{
    ConfigurationRef, Failure, Machine, MachineClass, MachineOperation, MachineOperationSpec, MachineOperationStatus,
    OperationKind, OperationPhase, TargetStatus, keys,
};

use self::pace::Order;
use self::targets::Candidate;
use crate::disruption::{Standing, window};
use crate::engine::api::label;
use crate::engine::conditions::{self, Conditions};
use crate::engine::{Context, api};
use crate::operation::{self, depends::Dependencies, status};
use crate::{configuration, machine};

pub const STOPPED: &str = "RolloutStopped";
const RESOLVED: &str = "TargetsResolved";
const PRUNED: &str = "ChildrenPruned";
const WRITES_AT_ONCE: usize = 8;

pub fn child_name(target: &TargetStatus) -> &str {
    target.rollout.as_ref().map_or("", |it| &it.operation)
}

/// Why none of its operations may start now, in words that follow "the rollout".
pub fn halt(rollout: &MachineOperation, now: Timestamp) -> Option<String> {
    let is_stopping = rollout.status.as_ref().is_some_and(|it| conditions::find(&it.conditions, PRUNED).is_some());
    if is_stopping || rollout.spec.cancel || api::is_deleting(rollout) {
        return Some("is stopping".to_owned());
    }
    if rollout.spec.suspend {
        return Some("is paused".to_owned());
    }
    match window::next_opening(rollout.spec.rollout.as_ref()?.maintenance_window.as_ref()?, now) {
        Ok(opening) => opening.map(|opening| format!("waits for its maintenance window, which opens at {opening}")),
        Err(why) => Some(format!("waits, because {why}")),
    }
}

/// `rollout` has been read live, and has not finished.
pub async fn reconcile(ctx: &Context, mut rollout: MachineOperation) -> Result<Action> {
    let again = Action::requeue(ctx.options.timing.poll_interval);
    if rollout.targets().is_empty() || operation::is_copy(&rollout) {
        rollout = api::update(&ctx.api(), &rollout, &operation::stamped(&rollout, &Default::default())).await?;
        let status = match api::split(resolve(ctx, &rollout).await)? {
            Ok(status) => status,
            Err(it) if it.reason == configuration::PENDING => status::waiting(&rollout, &it.message, Timestamp::now()),
            Err(failure) => status::refused(&rollout, &failure, Timestamp::now()),
        };
        rollout = operation::record(ctx, &rollout, status).await?;
        if rollout.phase() != OperationPhase::InProgress {
            return Ok(again);
        }
    }
    let first = rollout.targets().iter().find_map(|it| ctx.cache.machines.get(it.machine_ref.as_ref()?));
    if first.is_some_and(|first| !machine::is_served(ctx, &first)) {
        return Ok(again);
    }
    if !rollout.status.as_ref().is_some_and(|status| conditions::is_true(&status.conditions, RESOLVED)) {
        rollout = fan_out(ctx, &rollout).await?;
    }
    let (status, orders) = pace::decide(&gather(ctx, &rollout).await?);
    operation::record(ctx, &rollout, status).await?;
    each(orders, |order| obey(ctx, order)).await?;
    Ok(again)
}

async fn each<T, F: Future<Output = Result<()>>>(items: Vec<T>, act: impl Fn(T) -> F) -> Result<()> {
    stream::iter(items).map(act).buffer_unordered(WRITES_AT_ONCE).try_collect().await
}

async fn resolve(ctx: &Context, rollout: &MachineOperation) -> Result<MachineOperationStatus> {
    let (spec, now) = (&rollout.spec, Timestamp::now());
    operation::check_spec(rollout)?;
    if let Some(window) = spec.rollout.as_ref().and_then(|it| it.maintenance_window.as_ref()) {
        window::next_opening(window, now).map_err(|why| Failure::new("InvalidSpec", why))?;
    }
    let dependencies = Dependencies::of([rollout], |name| ctx.cache.operations.get(name));
    if let Some(blocker) = dependencies.blocker(rollout)? {
        return Ok(status::waiting(rollout, &format!("waiting for MachineOperation {blocker}"), now));
    }
    let machines = api::all::<Machine>(&ctx.api()).await?;
    let standings: Vec<_> = machines.into_iter().map(|machine| Standing::of(ctx, Arc::new(machine))).collect();
    let candidates = standings.iter().map(|it| Candidate {
        machine: &it.machine,
        host: it.host.as_deref(),
        allocation: it.allocation.as_deref(),
    });
    let (mut targets, skipped) = targets::select(spec, candidates)?;
    if rollout.annotations().get(keys::SHOWN_TARGETS).is_some_and(|shown| *shown != targets::fingerprint(&targets)) {
        bail!(Failure::new("TargetsChanged", "other Machines match now than those that were shown: ask again"));
    }
    let machines: HashMap<_, _> = standings.iter().map(|it| (it.machine.name_any(), &*it.machine)).collect();
    let (mut versions, uid) = (Versions::default(), rollout.uid().unwrap_or_default());
    for target in &mut targets {
        let (name, entry) = (target.machine_ref.clone().unwrap_or_default(), target.rollout.get_or_insert_default());
        entry.operation = format!("{}-rollout-{}", conditions::cut(&name, 200), conditions::cut(&uid, 8));
        if let Some(machine) = machines.get(&name).filter(|_| spec.operation_kind == OperationKind::HostReplace) {
            entry.to = versions.fix(ctx, spec, machine).await?;
        }
    }
    let summary = pace::summarize(&spec.rollout.clone().unwrap_or_default(), &targets, skipped);
    let started_at = Some(conditions::seconds(now));
    let status = MachineOperationStatus {
        targets,
        rollout: Some(summary),
        started_at,
        ..rollout.status.clone().unwrap_or_default()
    };
    Ok(status::with_phase(rollout, status, OperationPhase::InProgress, "InProgress", "making its operations", now))
}

/// An edit to a configuration must not reach the hosts behind a canary that never ran it.
#[derive(Default)]
struct Versions {
    of_class: HashMap<String, Option<ConfigurationRef>>,
    fixed: HashMap<(String, Option<i32>), i32>,
}

impl Versions {
    async fn fix(
        &mut self,
        ctx: &Context,
        spec: &MachineOperationSpec,
        machine: &Machine,
    ) -> Result<Option<ConfigurationRef>> {
        let mut wanted = spec.configuration_ref.clone().or(machine.spec.configuration_ref.clone());
        if let Some(class) = label(machine, keys::CLASS).filter(|_| wanted.is_none()) {
            if !self.of_class.contains_key(class) {
                let found = ctx.api::<MachineClass>().get_opt(class).await?;
                self.of_class.insert(class.to_owned(), found.map(|class| class.spec.configuration_ref));
            }
            wanted = self.of_class.get(class).cloned().flatten();
        }
        let selected = || configuration::selecting(ctx.cache.configurations.all().iter().map(Arc::as_ref), machine);
        let Some(wanted) = wanted.or_else(selected) else { return Ok(None) };
        let key = (wanted.name.clone(), wanted.version);
        if !self.fixed.contains_key(&key) {
            let version = configuration::find(ctx, &wanted).await?;
            configuration::deploy(ctx, &version).await?;
            self.fixed.insert(key.clone(), version.spec.version);
        }
        Ok(Some(ConfigurationRef { version: self.fixed.get(&key).copied(), ..wanted }))
    }
}

/// None is let go before all exist, and none is made after that. So a crash here repeats nothing that has run.
async fn fan_out(ctx: &Context, rollout: &MachineOperation) -> Result<MachineOperation> {
    let missing = rollout.targets().iter().filter(|target| ctx.cache.operations.get(child_name(target)).is_none());
    each(missing.map(|target| child(rollout, target)).collect(), |child| async move {
        match ctx.api().create(&PostParams::default(), &child).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            result => Ok(result.map(drop)?),
        }
    })
    .await?;
    let mut status = rollout.status.clone().unwrap_or_default();
    let mut conditions = Conditions::new(&mut status.conditions, rollout.metadata.generation, Timestamp::now());
    conditions.set(RESOLVED, true, "Resolved", "");
    api::update_status(&ctx.api(), rollout, status).await
}

fn child(rollout: &MachineOperation, target: &TargetStatus) -> MachineOperation {
    let spec = rollout.spec.clone();
    let labels = [
        (keys::PARENT_UID, rollout.uid().unwrap_or_default()),
        (keys::HOST_UID, target.input.host_uid.clone()),
        (keys::ALLOCATION_ID, target.input.allocation_id.clone().unwrap_or_default()),
    ];
    MachineOperation {
        metadata: ObjectMeta {
            name: Some(child_name(target).to_owned()),
            labels: Some(labels.map(|(key, value)| (key.to_owned(), value)).into()),
            owner_references: rollout.controller_owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        spec: MachineOperationSpec {
            machine_ref: target.machine_ref.clone(),
            suspend: true,
            configuration_ref: target.rollout.as_ref().and_then(|it| it.to.clone()),
            tenant: spec.tenant,
            parameters: spec.parameters,
            drain: spec.drain,
            timeout: spec.timeout,
            probes: spec.probes,
            ..MachineOperationSpec::new(spec.operation_kind)
        },
        status: None,
    }
}

async fn gather<'a>(ctx: &Context, rollout: &'a MachineOperation) -> Result<pace::Facts<'a>> {
    let is_own = |child: &MachineOperation| label(child, keys::PARENT_UID) == rollout.metadata.uid.as_deref();
    let mut facts = pace::Facts {
        operation: rollout,
        children: BTreeMap::new(),
        protected: [].into(),
        deferred: [].into(),
        now: Timestamp::now(),
    };
    let mut is_one_down = false;
    for target in rollout.targets().iter().filter(|target| pace::is_open(target)) {
        let name = child_name(target);
        let mut child = ctx.cache.operations.get(name);
        if child.as_ref().is_none_or(|child| child.spec.suspend && target.phase == OperationPhase::InProgress) {
            child = ctx.api().get_opt(name).await?.map(Arc::new);
        }
        facts.children.extend(child.filter(|child| is_own(child)).map(|child| (name.to_owned(), child)));
        let machine = target.machine_ref.as_ref().and_then(|name| ctx.cache.machines.get(name));
        let standing = machine.map(|machine| Standing::of(ctx, machine));
        match standing {
            Some(it) if it.is_protected() => drop(facts.protected.insert(it.machine.name_any())),
            Some(it) if it.is_up() => drop(facts.deferred.insert(it.machine.name_any())),
            _ => is_one_down |= target.phase == OperationPhase::Pending,
        }
    }
    if !is_one_down {
        facts.deferred.clear();
    }
    Ok(facts)
}

async fn obey(ctx: &Context, order: Order) -> Result<()> {
    let (child, suspend) = match order {
        Order::Prune(child) => return api::delete_unchanged(&ctx.api(), &*child).await,
        Order::HoldBack(child) => (child, true),
        Order::LetGo(child) => (child, false),
    };
    let wanted = api::edited(&*child, |child| {
        child.spec.suspend = suspend;
        if !suspend {
            child
                .annotations_mut()
                .insert(keys::RELEASED_AT.to_owned(), conditions::seconds(Timestamp::now()).0.to_string());
        }
    });
    api::update(&ctx.api(), &*child, &wanted).await.map(drop)
}
