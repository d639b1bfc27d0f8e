//! The one-time boot override.

use machineops_provider_sdk::{Advice, reason};
use redfish_codegen::models::computer_system::BootSource;
use redfish_codegen::models::computer_system::v1_20_1::{
    Boot as BootBody, BootSourceOverrideEnabled as Enabled, BootSourceOverrideMode as Mode,
};
use serde_json::json;

use crate::bmc::{Bmc, Resource};
use crate::model::{Boot, System};
use crate::{Result, discovery};

pub fn preflight(bmc: &Bmc, boot: &Boot) -> Result<()> {
    let exists = boot.enabled.get().or(boot.target.get()).is_some() || !boot.allowed_targets.is_empty();
    if exists && boot.allowed_targets.allows("Cd") && boot.allowed_enabled.allows("Once") {
        return Ok(());
    }
    Err(bmc.unsupported("offers no one-time boot override to Cd, so it cannot start the installer"))
}

pub async fn set_cd_once(bmc: &mut Bmc, system: &Resource<System>) -> Result<()> {
    let is_set = |boot: &Boot| boot.enabled.is("Once") && boot.target.is("Cd");
    // The installer needs UEFI. But on a Dell, sending the mode that is already set costs a reboot.
    let is_legacy = system.boot.mode.is("Legacy") && system.boot.allowed_modes.allows("UEFI");
    if is_set(&system.boot) && !is_legacy {
        return Ok(());
    }
    let body = BootBody {
        boot_source_override_enabled: Some(Enabled::Once),
        boot_source_override_target: Some(BootSource::Cd),
        boot_source_override_mode: is_legacy.then_some(Mode::UEFI),
        ..BootBody::default()
    };
    write(bmc, system, body, is_set).await
}

/// An override to any other device is not ours, and stays.
pub async fn clear_cd(bmc: &mut Bmc, system: &Resource<System>) -> Result<()> {
    let is_clear = |boot: &Boot| boot.enabled.is("Disabled") || !boot.target.is("Cd");
    if is_clear(&system.boot) {
        return Ok(());
    }
    let none_is_allowed = system.boot.allowed_targets.allows("None");
    let body = BootBody {
        boot_source_override_enabled: Some(Enabled::Disabled),
        boot_source_override_target: none_is_allowed.then_some(BootSource::None),
        ..BootBody::default()
    };
    write(bmc, system, body, is_clear).await
}

async fn write(
    bmc: &mut Bmc,
    system: &Resource<System>,
    mut body: BootBody,
    took_effect: impl Fn(&Boot) -> bool,
) -> Result<()> {
    let mut reply = bmc.patch(system, json!({"Boot": body})).await?;
    // Some BMCs take the fields only all together.
    if reply.status.is_client_error()
        && reply.mentions("BootSourceOverrideMode")
        && body.boot_source_override_mode.replace(Mode::UEFI).is_none()
    {
        reply = bmc.patch(system, json!({"Boot": body})).await?;
    }
    bmc.accepted(&reply)?;
    if took_effect(&discovery::system(bmc).await?.boot) {
        return Ok(());
    }
    let problem = "accepted a change of the boot override, but does not show it: look for a pending job on the BMC";
    Err(bmc.error(Advice::Verify, reason::BAD_REPLY, problem))
}
