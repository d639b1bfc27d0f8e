//! From a reference or a Machine to a version.

use anyhow::{Result, bail};
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use machineops_crds::{
    ConfigurationRef, Failure, Installed, Machine, MachineConfiguration, MachineConfigurationVersion, Record,
    VersionRef, keys,
};

use super::decide::{recorded_latest, version_name};
use crate::config_map;
use crate::engine::{Context, api};

/// The reason while a configuration's last edit has no version yet. It passes by itself.
pub const PENDING: &str = "ConfigurationPending";

/// A live read.
pub async fn find(
    ctx: &Context,
    ConfigurationRef { name, version }: &ConfigurationRef,
) -> Result<MachineConfigurationVersion> {
    let missing = |what: String| {
        Failure::new("ConfigurationNotFound", format!("{what} does not exist: create it, or correct configurationRef"))
    };
    let get = async |number| ctx.api::<MachineConfigurationVersion>().get_opt(&version_name(name, number)).await;
    let is_as_named = |found: &MachineConfigurationVersion, number| {
        (found.configuration(), found.spec.version) == (Some(name), number)
    };
    let Some(number) = *version else {
        let parent = ctx.api::<MachineConfiguration>().get_opt(name).await?;
        let parent = parent.ok_or_else(|| missing(format!("MachineConfiguration {name}")))?;
        let number = recorded_latest(&parent);
        let latest =
            get(number).await?.filter(|it| is_as_named(it, number) && it.spec.template == parent.spec.template);
        let pending = || Failure::new(PENDING, format!("MachineConfiguration {name} is getting a version"));
        return Ok(latest.ok_or_else(pending)?);
    };
    let what = format!("MachineConfigurationVersion {}", version_name(name, number));
    let found = get(number).await?.ok_or_else(|| missing(what.clone()))?;
    if !is_as_named(&found, number) {
        let message = format!("{what} needs spec.version {number} and the label {}={name}", keys::CONFIGURATION);
        bail!(Failure::new("ConfigurationMismatch", message));
    }
    Ok(found)
}

/// The highest priority wins, then the first name.
pub fn selecting<'a>(
    configurations: impl IntoIterator<Item = &'a MachineConfiguration>,
    machine: &Machine,
) -> Option<ConfigurationRef> {
    let selects = |configuration: &&MachineConfiguration| {
        let selector = configuration.spec.machine_selector.clone().and_then(|it| Selector::try_from(it).ok());
        selector.is_some_and(|selector| selector.matches(machine.labels()))
    };
    let rank =
        |configuration: &MachineConfiguration| (-i64::from(configuration.spec.priority), configuration.name_any());
    let (_, name) = configurations.into_iter().filter(selects).map(rank).min()?;
    Some(ConfigurationRef { name, version: None })
}

/// Fixes a version before its first use. It conflicts with a rewrite, so what was read is what is fixed.
pub async fn deploy(ctx: &Context, version: &MachineConfigurationVersion) -> Result<()> {
    let wanted = api::edited(version, |wanted| {
        wanted.annotations_mut().insert(keys::DEPLOYED.to_owned(), "true".to_owned());
    });
    api::update(&ctx.api(), version, &wanted).await.map(drop)
}

pub fn reference_to(version: &MachineConfigurationVersion) -> VersionRef {
    VersionRef {
        name: version.configuration().unwrap_or_default().to_owned(),
        version: version.spec.version,
        version_name: version.name_any(),
        uid: version.uid().unwrap_or_default(),
        hash: config_map::hash(&version.spec.template),
    }
}

/// What would install it again.
pub fn installed_version(machine: &Machine) -> Option<ConfigurationRef> {
    installed_on(machine).map(|it| ConfigurationRef { name: it.name, version: Some(it.version) })
}

pub fn installed_on(machine: &Machine) -> Option<VersionRef> {
    Installed::read(machine).ok()??.configuration
}
