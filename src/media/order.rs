//! What an installer is told to do, from its operation's frozen input.

use anyhow::{Result, bail};
use k8s_openapi::jiff::Timestamp;
use machineops_crds::{ChosenDisk, ErasePolicy, EraseScope, Failure, Host, Input, MachineOperation, Record, UsedDisks};
use machineops_install_protocol::{Erase, EraseMethod, Install, Order, Survey, Task};
use machineops_provider_sdk::Advice;

use super::{image_source, installer_calls, network, registry};
use crate::bootstrap::{self, settings};
use crate::engine::Context;

fn invalid(why: String) -> Failure {
    Failure::new("InvalidSpec", why)
}

/// A [`Failure`] is final.
pub async fn compose(
    ctx: &Context,
    operation: &MachineOperation,
    input: &Input,
    host: &Host,
    survey: &Survey,
) -> Result<Order> {
    let installs = operation.spec.operation_kind.installs();
    let task =
        if installs { Task::Install(install(ctx, operation, input, survey).await?.into()) } else { erase(input)? };
    let recorded_disk = ChosenDisk::read(host)?.map(installer_calls::load_disk);
    // An erase is for the disk that was written, whatever the hints have been changed to since.
    let hints = input.root_disk.as_ref().filter(|_| installs || recorded_disk.is_none());
    let hints = settings::disk_hints(hints).map_err(invalid)?;
    let used_disks = UsedDisks::read(host)?.unwrap_or_default().0.into_iter().map(installer_calls::load_disk).collect();
    Ok(Order { task, hints, recorded_disk, used_disks, now: Timestamp::now().as_second() })
}

async fn install(ctx: &Context, operation: &MachineOperation, input: &Input, survey: &Survey) -> Result<Install> {
    let image = match image_source::locate(ctx, input).await {
        // The preflight had access, and a token service that is down looks like one that refuses.
        Err(error) if error.advice == Advice::GiveUp && error.reason != registry::ACCESS_DENIED => {
            bail!(Failure::new(error.reason, error.message))
        }
        image => image?,
    };
    let network = input.network.as_ref().map(network::parse).transpose().map_err(invalid)?;
    let network = network.map(|it| network::with_cards_of(it, survey));
    let bootstrap::Seed { user_data, meta_data } = bootstrap::seed_for(ctx, operation).await?;
    let network_config = network.as_ref().map(network::for_cloud_init);
    Ok(Install { image, user_data, meta_data, network_config, kexec: input.kexec })
}

fn erase(input: &Input) -> Result<Task, Failure> {
    let erase = input.erase.unwrap_or_default();
    let method = match erase.policy.unwrap_or_default() {
        ErasePolicy::Metadata => EraseMethod::Metadata,
        ErasePolicy::Full => EraseMethod::Full,
        ErasePolicy::Secure => EraseMethod::Secure,
        ErasePolicy::None => return Err(invalid("this job's erase policy is None".to_owned())),
    };
    Ok(Task::Erase(Erase { method, all_disks: erase.disks == Some(EraseScope::All) }))
}
