//! Turns the host on and off.

use machineops_provider_sdk::{PowerState, Progress, ProviderError};
use redfish_codegen::models::computer_system::v1_20_1::ResetRequestBody;
use redfish_codegen::models::resource::ResetType;
use reqwest::StatusCode;

use crate::bmc::Bmc;
use crate::checkpoint::{Mark, Stage};
use crate::model::{ActionInfo, System};
use crate::reply::Reply;
use crate::{Result, discovery, task};

const UNKNOWN_TYPE: &[&str] = &[
    "ActionParameterValueNotInList",
    "ActionParameterNotSupported",
    "ActionParameterUnknown",
    "PropertyValueNotInList",
];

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

pub async fn advance(bmc: &mut Bmc, wanted: Power, mark: &Mark) -> Result<Progress> {
    let system = discovery::system(bmc).await?;
    if wanted.is_reached(state(&system)) {
        return Ok(Progress::Done);
    }
    if mark.stage == Stage::Reset || state(&system) == PowerState::Unknown {
        return task::wait(bmc, mark).await;
    }
    let Reset { target, first, other } = plan_reset(bmc, &system, wanted).await?;
    let mut reply = bmc.post(target, first).await?;
    if let Some(other) = other.filter(|_| refuses_type(&reply)) {
        reply = bmc.post(target, other).await?;
    }
    let after = discovery::system(bmc).await.map(|system| state(&system));
    match (bmc.accepted(&reply), after) {
        // Even after a refusal: asking for the state that has just been reached gives 400 or 409.
        (_, Ok(state)) if wanted.is_reached(state) => Ok(Progress::Done),
        // Even if the read failed: the checkpoint is what keeps the reset from being sent again.
        (Ok(()), _) => Ok(task::begun(bmc, Stage::Reset, None, &reply)),
        (Err(_), Ok(PowerState::Unknown)) => Ok(Mark::default().running(None)),
        // An earlier reset, whose reply was lost, may have yet to show.
        (Err(refusal), _)
            if reply.status == StatusCode::BAD_REQUEST && reply.refuses_form() && !refuses_type(&reply) =>
        {
            Err(ProviderError::retry(refusal.reason, refusal.message))
        }
        (Err(refusal), _) => Err(refusal),
    }
}

fn refuses_type(reply: &Reply) -> bool {
    reply.refuses_form() && reply.has_id(UNKNOWN_TYPE)
}

struct Reset<'a> {
    target: &'a str,
    first: ResetRequestBody,
    /// For a BMC that lists no types, or lists one that it does not take.
    other: Option<ResetRequestBody>,
}

async fn plan_reset<'a>(bmc: &mut Bmc, system: &'a System, wanted: Power) -> Result<Reset<'a>> {
    let action = &system.actions.reset;
    let target = action
        .target
        .get()
        .ok_or_else(|| bmc.unsupported("offers no ComputerSystem.Reset action, so it cannot switch the power"))?;
    let info = bmc.glance::<ActionInfo>(action.info.get().filter(|_| action.reset_types.is_empty())).await?;
    let offered = info
        .iter()
        .flat_map(|info| info.parameters.iter())
        .find(|parameter| parameter.name.is("ResetType"))
        .map_or(&action.reset_types, |parameter| &parameter.allowable_values);
    let usable = wanted.reset_types().iter().filter(|(name, _)| offered.allows(name));
    let mut bodies = usable.map(|(_, reset_type)| ResetRequestBody { reset_type: Some(reset_type.clone()) });
    let first = bodies.next().ok_or_else(|| {
        let needed: Vec<_> = wanted.reset_types().iter().map(|(name, _)| *name).collect();
        bmc.unsupported(format!(
            "does not offer the reset type {}, only {}",
            needed.join(" or "),
            bmc.redactor.clean(&offered.to_string())
        ))
    })?;
    Ok(Reset { target, first, other: bodies.next() })
}
