//! Which versions a configuration should have.

use std::borrow::Borrow;
use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{
    ConfigurationRef, Machine, MachineAllocation, MachineClass, MachineConfiguration, MachineConfigurationStatus,
    MachineConfigurationVersion, MachineConfigurationVersionSpec, MachineOperation, Record, Snapshot, keys,
};

use super::installed_on;
use crate::engine::api::edited;
use crate::engine::conditions::Conditions;

#[derive(Debug, PartialEq)]
pub enum Next {
    Create(Box<MachineConfigurationVersion>),
    Rewrite {
        current: Box<MachineConfigurationVersion>,
        wanted: Box<MachineConfigurationVersion>,
    },
    /// Store the latest number on the configuration.
    Record(i32),
    Rest,
}

pub fn version_name(configuration: &str, number: i32) -> String {
    format!("{configuration}-v{number}")
}

pub fn recorded_latest(configuration: &MachineConfiguration) -> i32 {
    configuration.annotations().get(keys::LATEST_VERSION).and_then(|text| text.parse().ok()).unwrap_or(0).max(0)
}

/// `kubectl replace` drops the annotation, a restore the status, and anyone may delete a version.
fn latest(configuration: &MachineConfiguration, versions: &[MachineConfigurationVersion]) -> i32 {
    let in_status = configuration.status.as_ref().and_then(|status| status.latest_version);
    versions.iter().map(|version| version.spec.version).chain(in_status).fold(recorded_latest(configuration), i32::max)
}

pub fn decide(configuration: &MachineConfiguration, versions: &[MachineConfigurationVersion]) -> Next {
    let (name, template) = (configuration.name_any(), &configuration.spec.template);
    let number = latest(configuration, versions);
    match versions.iter().find(|it| it.spec.version == number && it.name_any() == version_name(&name, number)) {
        Some(version) if version.spec.template == *template && recorded_latest(configuration) == number => Next::Rest,
        Some(version) if version.spec.template == *template => Next::Record(number),
        Some(version) if !version.is_deployed() => Next::Rewrite {
            current: version.clone().into(),
            wanted: edited(version, |wanted| wanted.spec.template = template.clone()).into(),
        },
        _ if number == i32::MAX => Next::Rest,
        // No owner reference: after a restore, a stale one would have the garbage collector delete it.
        _ => {
            let spec = MachineConfigurationVersionSpec { version: number + 1, template: template.clone() };
            let labels = [(keys::CONFIGURATION, name.clone()), (keys::CONFIGURATION_VERSION, spec.version.to_string())];
            let mut version = MachineConfigurationVersion::new(&version_name(&name, spec.version), spec);
            version.metadata.labels = Some(labels.map(|(key, value)| (key.to_owned(), value)).into());
            Next::Create(version.into())
        }
    }
}

pub fn status(
    configuration: &MachineConfiguration,
    versions: &[MachineConfigurationVersion],
    now: Timestamp,
) -> MachineConfigurationStatus {
    let (generation, number) = (configuration.metadata.generation, latest(configuration, versions));
    let version =
        versions.iter().find(|it| it.spec.version == number && it.spec.template == configuration.spec.template);
    let mut list = configuration.status.clone().unwrap_or_default().conditions;
    let mut conditions = Conditions::new(&mut list, generation, now);
    match version {
        Some(version) => conditions.set("Synced", true, "Versioned", &format!("it is {}", version.name_any())),
        None => conditions.set("Synced", false, "NoNumberLeft", "no version number is left: use another name"),
    }
    MachineConfigurationStatus {
        observed_generation: generation,
        latest_version: Some(number),
        current_version: version.filter(|version| !version.is_deployed()).map(|_| number),
        conditions: list,
    }
}

/// The names of the versions that something runs, pins or is about to install.
pub fn in_use(
    machines: Vec<impl Borrow<Machine>>,
    classes: Vec<impl Borrow<MachineClass>>,
    allocations: Vec<impl Borrow<MachineAllocation>>,
    operations: Vec<impl Borrow<MachineOperation>>,
) -> BTreeSet<String> {
    let machines = || machines.iter().map(Borrow::borrow);
    let pins = machines().filter_map(|machine: &Machine| machine.spec.configuration_ref.as_ref());
    let pins = pins.chain(classes.iter().map(|class| &class.borrow().spec.configuration_ref));
    // A rollout that has ended may yet be undone.
    let entries = operations.iter().flat_map(|it| it.borrow().targets()).filter_map(|it| it.rollout.as_ref());
    let pins = pins.chain(entries.flat_map(|entry| entry.from.iter().chain(&entry.to)));
    let waiting = operations.iter().map(Borrow::borrow).filter(|it: &&MachineOperation| !it.is_finished());
    let pins = pins.chain(waiting.filter_map(|operation| operation.spec.configuration_ref.as_ref()));
    let pinned = pins.filter_map(|ConfigurationRef { name, version }| Some(version_name(name, (*version)?)));

    let installed: BTreeSet<_> =
        machines().filter(|it| installed_on(it).is_some()).map(Machine::allocation_id).collect();
    let launching = allocations.iter().map(Borrow::borrow);
    let launching =
        launching.filter(|it: &&MachineAllocation| !it.finalizers().is_empty() && !installed.contains(&it.id()));
    let chosen = launching.filter_map(|allocation| Some(Snapshot::read(allocation).ok()??.configuration));
    let running = operations.iter().map(Borrow::borrow).filter(|it: &&MachineOperation| !it.is_finished());
    let frozen = running.filter_map(|operation| operation.target()?.input.configuration.clone());
    machines().filter_map(installed_on).chain(chosen).chain(frozen).map(|it| it.version_name).chain(pinned).collect()
}

/// The oldest of those that nothing uses, beyond the limit. The latest always stays.
pub fn surplus<'a>(
    configuration: &MachineConfiguration,
    versions: &'a [MachineConfigurationVersion],
    in_use: &BTreeSet<String>,
) -> Vec<&'a MachineConfigurationVersion> {
    let latest = latest(configuration, versions);
    let mut unused: Vec<_> =
        versions.iter().filter(|it| it.spec.version != latest && !in_use.contains(&it.name_any())).collect();
    unused.sort_by_key(|version| version.spec.version);
    unused.truncate(unused.len().saturating_sub(configuration.spec.revision_history_limit.try_into().unwrap_or(0)));
    unused
}
