//! Turns the host on and off.

use machineops_provider_sdk::{PowerState, Progress};
use redfish_codegen::models::computer_system::v1_20_1::ResetRequestBody;
use redfish_codegen::models::resource::ResetType;

use crate::bmc::Bmc;
use crate::checkpoint::Stage;
use crate::model::{ActionInfo, System};
use crate::{Result, discovery};

#[derive(Clone, Copy, Debug)]
pub enum Power {
    On,
    Off,
}

impl Power {
    fn is_reached(self, state: PowerState) -> bool {
        matches!((self, state), (Self::On, PowerState::On) | (Self::Off, PowerState::Off))
    }

    /// Best first. Never `PushPowerButton`: sent twice, it undoes itself.
    fn reset_types(self) -> &'static [(&'static str, ResetType)] {
        match self {
            Self::On => &[("On", ResetType::On), ("ForceOn", ResetType::ForceOn)],
            Self::Off => &[("ForceOff", ResetType::ForceOff)],
        }
    }
}

pub fn state(system: &System) -> PowerState {
    match &system.power_state {
        text if text.is("On") => PowerState::On,
        text if text.is("Off") => PowerState::Off,
        _ => PowerState::Unknown,
    }
}

pub async fn preflight(bmc: &mut Bmc, system: &System, wanted: Power) -> Result<()> {
    plan_reset(bmc, system, wanted).await.map(drop)
}

pub async fn advance(bmc: &mut Bmc, wanted: Power, stage: Stage) -> Result<Progress> {
    let system = discovery::system(bmc).await?;
    if wanted.is_reached(state(&system)) {
        return Ok(Progress::Done);
    }
    if stage == Stage::Reset || state(&system) == PowerState::Unknown {
        return Ok(stage.running());
    }
    let (target, body) = plan_reset(bmc, &system, wanted).await?;
    let reply = bmc.post(target, body).await?;
    let after = discovery::system(bmc).await.map(|system| state(&system));
    match (bmc.accepted(&reply), after) {
        // Even after a refusal: asking for the state that has just been reached gives 400 or 409.
        (_, Ok(state)) if wanted.is_reached(state) => Ok(Progress::Done),
        // Even if the read failed: the checkpoint is what keeps the reset from being sent again.
        (Ok(()), _) => Ok(Stage::Reset.running()),
        (Err(_), Ok(PowerState::Unknown)) => Ok(Stage::Unsent.running()),
        (Err(refusal), _) => Err(refusal),
    }
}

async fn plan_reset<'a>(bmc: &mut Bmc, system: &'a System, wanted: Power) -> Result<(&'a str, ResetRequestBody)> {
    let action = &system.actions.reset;
    let target = action
        .target
        .get()
        .ok_or_else(|| bmc.unsupported("offers no ComputerSystem.Reset action, so it cannot switch the power"))?;
    let info = match action.info.get() {
        Some(link) if action.reset_types.is_empty() => bmc.find::<ActionInfo>(link).await?,
        _ => None,
    };
    let offered = info
        .iter()
        .flat_map(|info| info.parameters.iter())
        .find(|parameter| parameter.name.is("ResetType"))
        .map_or(&action.reset_types, |parameter| &parameter.allowable_values);
    let usable = wanted.reset_types().iter().find(|(name, _)| offered.allows(name));
    let (_, reset_type) = usable.ok_or_else(|| {
        let offered: Vec<_> = offered.iter().filter_map(|name| name.get()).collect();
        let needed: Vec<_> = wanted.reset_types().iter().map(|(name, _)| *name).collect();
        bmc.unsupported(format!(
            "does not offer the reset type {}, only {}",
            needed.join(" or "),
            bmc.redactor.clean(&offered.join(", "))
        ))
    })?;
    Ok((target, ResetRequestBody { reset_type: Some(reset_type.clone()) }))
}
