//! The MachineConfiguration controller, which keeps a configuration's versions.

mod decide;
mod lookup;

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::PostParams;
use kube::runtime::controller::Action;
use machineops_crds::{
    Machine, MachineAllocation, MachineClass, MachineConfiguration, MachineConfigurationVersion,
    MachineConfigurationVersionStatus, MachineOperation, keys,
};

use self::decide::Next;
pub use self::decide::version_name;
pub use self::lookup::{PENDING, deploy, find, installed_on, installed_version, reference_to, selecting};
use crate::engine::cache::By;
use crate::engine::{Context, api};

pub async fn reconcile(cached: Arc<MachineConfiguration>, ctx: Arc<Context>) -> Result<Action> {
    let name = cached.name_any();
    loop {
        let Some(configuration) = ctx.api::<MachineConfiguration>().get_opt(&name).await? else {
            return Ok(Action::await_change());
        };
        let versions = api::labelled(&ctx.api(), keys::CONFIGURATION, &name).await?;
        let latest = match decide::decide(&configuration, &versions) {
            Next::Create(version) => match ctx.api().create(&PostParams::default(), &*version).await {
                // If it is not this configuration's, its number is passed over.
                Err(kube::Error::Api(status)) if status.is_already_exists() => version.spec.version,
                created => created?.spec.version,
            },
            Next::Rewrite { current, wanted } => api::update(&ctx.api(), &*current, &wanted).await?.spec.version,
            Next::Record(latest) => latest,
            Next::Rest => {
                let status = decide::status(&configuration, &versions, Timestamp::now());
                api::update_status(&ctx.api(), &configuration, status).await?;
                prune(&ctx, &configuration, &versions).await?;
                return Ok(Action::await_change());
            }
        };
        let wanted = api::edited(&configuration, |wanted| {
            wanted.annotations_mut().insert(keys::LATEST_VERSION.to_owned(), latest.to_string());
        });
        api::update(&ctx.api(), &configuration, &wanted).await?;
    }
}

async fn prune(
    ctx: &Context,
    configuration: &MachineConfiguration,
    versions: &[MachineConfigurationVersion],
) -> Result<()> {
    let cache = &ctx.cache;
    let cached =
        decide::in_use(cache.machines.all(), cache.classes.all(), cache.allocations.all(), cache.operations.all());
    if decide::surplus(configuration, versions, &cached).is_empty() {
        return Ok(());
    }
    // Use moves from an allocation to an operation to a Machine, so they are read in that order.
    let allocations = api::all::<MachineAllocation>(&ctx.api()).await?;
    let operations = api::all::<MachineOperation>(&ctx.api()).await?;
    let (machines, classes) = (api::all::<Machine>(&ctx.api()).await?, api::all::<MachineClass>(&ctx.api()).await?);
    let live = decide::in_use(machines, classes, allocations, operations);
    for version in decide::surplus(configuration, versions, &live) {
        api::delete(&ctx.api(), version).await?;
    }
    Ok(())
}

pub async fn reconcile_version(version: Arc<MachineConfigurationVersion>, ctx: Arc<Context>) -> Result<Action> {
    let name = version.name_any();
    let machines = ctx
        .cache
        .machines
        .among(&[By::Version(name.clone())], |it| installed_on(it).is_some_and(|it| it.version_name == name));
    let status = MachineConfigurationVersionStatus {
        deployed: version.is_deployed() || !machines.is_empty(),
        deployed_machines: machines.len().try_into()?,
    };
    api::update_status(&ctx.api(), &*version, status).await?;
    Ok(Action::await_change())
}
