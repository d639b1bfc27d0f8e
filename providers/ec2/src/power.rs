//! Start, stop and reboot. A stop is never forced. EC2 itself forces a reboot that takes minutes.

use std::time::SystemTime;

use machineops_provider_sdk::web::Options;
use machineops_provider_sdk::{Action, Progress, ProviderError, StepRequest, reason};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::api::{Nothing, Parameters};
use crate::instances::{Instance, Instances};

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct State {
    unlisted_since: Option<SystemTime>,
}

/// The old instance of a replace may be gone already, and one that cannot be stopped may as well go now.
fn is_for_replace(request: &StepRequest) -> bool {
    request.operation.kind == "HostReplace"
}

fn not_found(instances: &Instances) -> String {
    format!("EC2 lists no instance {} in {}", instances.id.instance, instances.api.region)
}

fn check(instance: &Instance, request: &StepRequest) -> Result<()> {
    let refuse = |reason, why: &str| Err(ProviderError::give_up(reason, format!("{} {why}", instance.instance_id)));
    match (instance.state(), request.action) {
        _ if is_for_replace(request) => Ok(()),
        ("terminated" | "shutting-down", _) => {
            refuse("InstanceNotFound", "was terminated: replace or release the Machine")
        }
        (_, Action::PowerOff) if instance.is_spot() => {
            refuse(reason::UNSUPPORTED, "is a spot instance, which cannot be stopped")
        }
        ("stopped" | "stopping", Action::Reboot) => refuse(reason::REFUSED, "is stopped: power it on"),
        _ => Ok(()),
    }
}

pub async fn preflight(instances: &Instances, request: &StepRequest) -> Result<()> {
    match instances.named().await? {
        Some(instance) => check(&instance, request),
        None if is_for_replace(request) => Ok(()),
        None => Err(ProviderError::retry("InstanceNotFound", not_found(instances))),
    }
}

pub async fn advance(
    instances: &Instances,
    request: &StepRequest,
    mut state: State,
    options: &Options,
) -> Result<Progress> {
    let Some(instance) = instances.named().await? else {
        return match options.has_lag_passed(*state.unlisted_since.get_or_insert(SystemTime::now())) {
            true if is_for_replace(request) => Ok(Progress::Done),
            true => Err(ProviderError::give_up("InstanceNotFound", not_found(instances))),
            // A poll could send a reboot twice, so that is begun again instead.
            false if request.action == Action::Reboot => {
                Err(ProviderError::retry("InstanceNotFound", not_found(instances)))
            }
            false => Ok(Progress::waiting(&state, not_found(instances))),
        };
    };
    check(&instance, request)?;
    let (id, found) = (&instance.instance_id, instance.state());
    let send =
        async |action| instances.api.call::<Nothing>(action, &Parameters::of("InstanceId", [id])).await.map(drop);
    match (request.action, found) {
        (Action::Reboot, _) => return Ok(send("RebootInstances").await.map(|()| Progress::Done)?),
        (Action::PowerOn, "running") | (Action::PowerOff, "stopped" | "terminated") => return Ok(Progress::Done),
        (Action::PowerOn, "stopped") => send("StartInstances").await?,
        (Action::PowerOff, "running") if instance.is_spot() => send("TerminateInstances").await?,
        (Action::PowerOff, "running") => send("StopInstances").await?,
        _ => {}
    }
    Ok(Progress::waiting(&State::default(), format!("{id} is {found}")))
}
