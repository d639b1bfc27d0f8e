//! `undo`: stops a rollout, makes the class install the old version again, and puts that back on the hosts.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use kube::api::ObjectMeta;
use kube::{Api, Client, ResourceExt};
use machineops_crds::{
    Amount, ConfigurationRef, Machine, MachineClass, MachineConfiguration, MachineConfigurationVersion,
    MachineOperation, MachineOperationSpec, MachinePhase, MachinePool, OperationKind, OperationPhase, PoolUpdate,
    Rollout, Step, TargetStatus, UidRef, keys,
};
use serde_json::json;

use super::steer::{look_up, patch_spec};
use super::{KEEP_SECONDS, launch};
use crate::cli::flags::{Care, Waiting};
use crate::cli::follow::{self, operation_hint, until_interrupted};
use crate::cli::lookup::named;
use crate::cli::terminal::{confirm, describe_error, say, say_field, some_of, warn};
use crate::cli::write;
use crate::configuration::{installed_version, version_name};
use crate::engine::api::{self, label};
use crate::engine::conditions::cut;
use crate::rollout::child_name;
use crate::rollout::targets::of_allocations;

#[derive(Args)]
pub struct Undoing {
    /// A rollout's MachineOperation, or a MachinePool
    #[arg(value_name = "NAME")]
    rollout: String,
    #[command(flatten)]
    care: Care,
    #[command(flatten)]
    waiting: Waiting,
}

/// A configuration's name and a version's number.
type Version = (String, i32);

fn version(reference: Option<&ConfigurationRef>) -> Option<Version> {
    Some((reference?.name.clone(), reference?.version?))
}

#[derive(Default)]
struct Plan {
    /// By class: the version that it goes back to, and the one that it leaves.
    classes: BTreeMap<String, (Version, Version)>,
    /// By the version that they get: the Machines, and their allocations' IDs.
    hosts: BTreeMap<Version, BTreeMap<String, String>>,
}

pub async fn undo(client: &Client, Undoing { rollout: name, care, waiting }: Undoing) -> Result<()> {
    let (mut rollout, pool) = look_up(client, &name).await?;
    let is_replace = rollout.as_ref().is_none_or(|it| it.spec.operation_kind == OperationKind::HostReplace);
    ensure!(is_replace, "{name} installs nothing, so there is nothing to put back");
    let shown = plan(client, rollout.as_ref(), pool.as_ref()).await?;
    let running = rollout.clone().filter(|it| !it.is_finished());
    ensure!(
        running.is_some() || !shown.classes.is_empty() || !shown.hosts.is_empty(),
        "{name} has nothing left to undo"
    );
    say_field(
        "Stops",
        running.iter().map(|it| format!("{}. The hosts that it has begun are put back too", it.name_any())),
    );
    let all_classes = api::all(&Api::<MachineClass>::all(client.clone())).await?;
    let set_back_to = |(class, (old, new)): (&String, &(Version, Version))| {
        let how = if must_pin(class, old, new, &shown, &all_classes) { ", pinned in its configurationRef" } else { "" };
        format!("class {class}, to {}{how}", version_name(&old.0, old.1))
    };
    say_field("Sets back", shown.classes.iter().map(set_back_to));
    let mut pools = api::all(&Api::<MachinePool>::all(client.clone())).await?;
    pools.retain(|it| shown.classes.contains_key(&it.spec.class_ref.name));
    pools.retain(|it| it.spec.update_strategy.type_ != Some(PoolUpdate::OnDelete));
    let hosts = |((name, number), machines): (&Version, &BTreeMap<String, String>)| {
        format!("{} on {}", version_name(name, *number), some_of(&Vec::from_iter(machines.keys().cloned())))
    };
    say_field(
        "Reinstalls",
        shown.hosts.iter().map(hosts).chain(
            pools.iter().map(|it| format!("what the pool {} has updated, if it follows its class", it.name_any())),
        ),
    );
    if care.dry_run.is_set() {
        say("This was a dry run. Nothing was changed.");
        return Ok(());
    }
    confirm(care.force, &name, "This drains and reinstalls those hosts. All on their root disks is lost")?;
    if let Some(running) = running {
        patch_spec(client, &running, json!({"cancel": true})).await?;
        let hint = format!("Run this command again. {}", operation_hint(&running.name_any()));
        let _stopped = until_interrupted(&hint, follow::operation(client, UidRef::to(&running))).await?;
        rollout = named(client, &running.name_any()).await?;
    }
    let plan = plan(client, rollout.as_ref(), pool.as_ref()).await?;
    for (class, (old, new)) in &plan.classes {
        match set_back(client, class, old, must_pin(class, old, new, &plan, &all_classes)).await {
            // The hosts of a rollout can be saved by someone who may not edit a class.
            Err(error) if pool.is_none() => {
                warn(format!("class {class} still installs the new version: {}", describe_error(&error)))
            }
            result => result?,
        }
    }
    for (rollout, (version, machines)) in rollout.iter().cycle().zip(plan.hosts) {
        launch(client, &rollback(rollout, version, machines.into_values().collect()), waiting.wait).await?;
    }
    Ok(())
}

async fn plan(client: &Client, rollout: Option<&MachineOperation>, pool: Option<&MachinePool>) -> Result<Plan> {
    let machines = api::all(&Api::<Machine>::all(client.clone())).await?;
    let Some(rollout) = rollout else {
        return plan_without_rollout(client, pool.context("the rollout has been deleted")?, &machines).await;
    };
    let (operations, mut plan) = (Api::<MachineOperation>::all(client.clone()), Plan::default());
    let all = api::all(&operations).await?;
    let undoes = |it: &&MachineOperation| it.annotations().get(keys::UNDOES) == rollout.metadata.uid.as_ref();
    if let Some(running) = all.iter().filter(undoes).find(|it| !it.is_finished()) {
        bail!("machineoperation/{} is undoing it already", running.name_any());
    }
    for target in rollout.targets() {
        let machine = machines.iter().find(|it| {
            it.metadata.name == target.machine_ref && it.allocation_id() == target.input.allocation_id.as_deref()
        });
        let entry = target.rollout.clone().unwrap_or_default();
        let (Some(machine), Some(old), Some(new)) = (machine, version(entry.from.as_ref()), version(entry.to.as_ref()))
        else {
            continue;
        };
        let Some(id) = machine.allocation_id().filter(|_| old != new) else { continue };
        if let Some(class) = label(machine, keys::CLASS) {
            plan.classes.entry(class.to_owned()).or_insert((old.clone(), new.clone()));
        }
        let runs = version(installed_version(machine).as_ref());
        let child = all.iter().find(|it| it.name_any() == child_name(target)).and_then(MachineOperation::target);
        // A pool finds those that run the new version by itself.
        if (runs.as_ref() == Some(&new) && pool.is_none())
            || (runs.as_ref() == Some(&old) && is_left_broken(target, child, machine))
        {
            plan.hosts.entry(old).or_default().insert(machine.name_any(), id.to_owned());
        }
    }
    for (class, (_, new)) in plan.classes.clone() {
        if installs(client, &class).await? != Some(new) {
            plan.classes.remove(&class);
        }
    }
    Ok(plan)
}

/// An install that completes removes what was saved of the old Node.
fn is_left_broken(target: &TargetStatus, child: Option<&TargetStatus>, machine: &Machine) -> bool {
    let has_no_node = machine.annotations().contains_key(keys::SAVED_NODE);
    let is_down = machine.status.as_ref().is_none_or(|it| it.phase != MachinePhase::Ready);
    let was_disturbed = child.is_none_or(|it| it.is_host_touched() || it.has_started(Step::DeleteNode));
    target.phase == OperationPhase::Failed && target.started_at.is_some() && was_disturbed && (has_no_node || is_down)
}

/// What its members still run, or else the version that was deployed before.
async fn plan_without_rollout(client: &Client, pool: &MachinePool, machines: &[Machine]) -> Result<Plan> {
    let class = &pool.spec.class_ref.name;
    let new = installs(client, class).await?.with_context(|| format!("MachineClass {class} installs no version"))?;
    let members = machines.iter().filter(|it| label(*it, keys::POOL) == pool.metadata.name.as_deref());
    let others: BTreeSet<_> =
        members.filter_map(|it| version(installed_version(it).as_ref())).filter(|it| *it != new).collect();
    let versions =
        api::labelled(&Api::<MachineConfigurationVersion>::all(client.clone()), keys::CONFIGURATION, &new.0).await?;
    let earlier = versions
        .iter()
        .filter(|it| it.is_deployed() && it.spec.version < new.1)
        .map(|it| (new.0.clone(), it.spec.version));
    let old = others.into_iter().next_back().or(earlier.max());
    Ok(Plan { classes: old.map(|old| (class.clone(), (old, new))).into_iter().collect(), ..Plan::default() })
}

async fn installs(client: &Client, class: &str) -> Result<Option<Version>> {
    let Some(reference) = named::<MachineClass>(client, class).await?.map(|it| it.spec.configuration_ref) else {
        return Ok(None);
    };
    let configuration = named::<MachineConfiguration>(client, &reference.name).await?;
    let latest = configuration.and_then(|it| it.annotations().get(keys::LATEST_VERSION)?.parse().ok());
    Ok(reference.version.or(latest).map(|number| (reference.name, number)))
}

/// An edit to the configuration would not reach this class, or would reach one that has no part in this.
fn must_pin(class: &str, old: &Version, new: &Version, plan: &Plan, all: &[MachineClass]) -> bool {
    let follows =
        |it: &&MachineClass| it.spec.configuration_ref == ConfigurationRef { name: old.0.clone(), version: None };
    let followers: Vec<_> = all.iter().filter(follows).map(|it| it.name_any()).collect();
    let goes_back_too = |name: &String| plan.classes.get(name).is_some_and(|(own, _)| own == old);
    old.0 != new.0 || !followers.iter().any(|name| name == class) || !followers.iter().all(goes_back_too)
}

/// A class that is not pinned keeps following its configuration: the old template becomes the latest again.
async fn set_back(client: &Client, class: &str, old: &Version, pin: bool) -> Result<()> {
    if pin {
        let class = Api::<MachineClass>::all(client.clone()).get(class).await?;
        return patch_spec(client, &class, json!({"configurationRef": {"name": old.0, "version": old.1}}))
            .await
            .map(drop);
    }
    let template =
        Api::<MachineConfigurationVersion>::all(client.clone()).get(&version_name(&old.0, old.1)).await?.spec.template;
    let configuration = Api::<MachineConfiguration>::all(client.clone()).get(&old.0).await?;
    let set = |configuration: &mut MachineConfiguration| {
        configuration.spec.template = template.clone();
        Ok(())
    };
    write::edit(client, &configuration, set).await
}

/// It is a rescue, so it waits for no canary and no window.
fn rollback(rollout: &MachineOperation, (name, number): Version, ids: Vec<String>) -> MachineOperation {
    let pace = rollout.spec.rollout.clone().unwrap_or_default();
    let width = Amount::Count(pace.width(rollout.targets().len()).max(1) as u32);
    let metadata = ObjectMeta {
        generate_name: Some(format!("{}-undo-", cut(&rollout.name_any(), 48).trim_end_matches('.'))),
        annotations: Some([(keys::UNDOES.to_owned(), rollout.uid().unwrap_or_default())].into()),
        ..ObjectMeta::default()
    };
    let spec = MachineOperationSpec {
        machine_selector: Some(of_allocations(ids)),
        configuration_ref: Some(ConfigurationRef { name, version: Some(number) }),
        rollout: Some(Rollout { max_unavailable: Some(width), canary: None, maintenance_window: None, ..pace }),
        ttl_seconds_after_finished: Some(KEEP_SECONDS),
        cancel: false,
        suspend: false,
        depends_on: Vec::new(),
        ..rollout.spec.clone()
    };
    MachineOperation { metadata, spec, status: None }
}
