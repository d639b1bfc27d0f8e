//! Release, and the clean-up after a replace, which spares the Machine's present instance.

use std::collections::BTreeSet;
use std::time::SystemTime;

use machineops_provider_sdk::web::Options;
use machineops_provider_sdk::{Action, Progress, StepRequest};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::api::{Nothing, Parameters};
use crate::instances::{Instances, ProviderId};

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct State {
    /// Each must be seen to be terminated.
    instances: BTreeSet<String>,
    /// Those that were reported, or seen on an instance of ours.
    volumes: BTreeSet<String>,
    unlisted_since: Option<SystemTime>,
}

impl State {
    pub fn new(request: &StepRequest) -> Self {
        let named = request.target.instance().ok().and_then(|it| match request.action {
            Action::CleanUp => it.first_provider_id.as_deref(),
            _ => it.provider_id.as_deref(),
        });
        let named = named.and_then(|id| ProviderId::parse(id).ok()).map(|id| id.instance);
        let present = request.target.instance().ok().and_then(|it| it.provider_id.as_deref());
        let named = named.filter(|id| request.action == Action::Release || present.is_none_or(|it| !it.ends_with(id)));
        let volumes = request.owned.iter().map(|it| it.id.clone()).filter(|id| id.starts_with("vol-")).collect();
        Self {
            instances: named.into_iter().filter(|id| id != ProviderId::PLANNED).collect(),
            volumes,
            unlisted_since: None,
        }
    }
}

pub async fn advance(
    instances: &Instances,
    request: &StepRequest,
    mut state: State,
    options: &Options,
) -> Result<Progress> {
    let mut owned = instances.owned().await?;
    owned.retain(|instance| request.action == Action::Release || instance.instance_id != instances.id.instance);
    let (live, volumes) = (owned.iter().filter(|instance| !instance.is_gone()), instances.tagged_volumes().await?);

    // A volume that outlives its instance can no longer be told from a copy, so it is noted first.
    let known = state.instances.len() + state.volumes.len();
    state.instances.extend(live.clone().map(|instance| instance.instance_id.clone()));
    let attached = volumes.iter().filter(|volume| live.clone().any(|instance| volume.is_attached_to(instance)));
    state.volumes.extend(attached.map(|volume| volume.volume_id.clone()));
    if let Some(first) = live.clone().next() {
        let running: Vec<_> = live.filter(|it| it.state() != "shutting-down").map(|it| &it.instance_id).collect();
        if known == state.instances.len() + state.volumes.len() && !running.is_empty() {
            instances.api.call::<Nothing>("TerminateInstances", &Parameters::of("InstanceId", running)).await?;
        }
        state.unlisted_since = None;
        return Ok(Progress::waiting(&state, format!("{} is being terminated", first.instance_id)));
    }

    let is_proven =
        !state.instances.is_empty() && state.instances.iter().all(|id| owned.iter().any(|it| it.instance_id == *id));
    if !is_proven && !options.has_lag_passed(*state.unlisted_since.get_or_insert(SystemTime::now())) {
        return Ok(Progress::waiting(&state, "EC2 lists no instance, but may be behind: looking again"));
    }
    // One that has lost its tags is not listed, but still runs.
    for id in state.instances.iter().filter(|id| owned.iter().all(|it| it.instance_id != **id)) {
        if instances.by_id(id).await?.is_some_and(|instance| !instance.is_gone()) {
            return Ok(Progress::waiting(&state, format!("EC2 does not list {id} by its tags yet")));
        }
    }
    // One that has been moved to another instance is no longer ours.
    let mut left = volumes.iter().filter(|volume| state.volumes.contains(&volume.volume_id));
    let Some(volume) =
        left.find(|it| it.status == "available" || owned.iter().any(|instance| it.is_attached_to(instance)))
    else {
        return Ok(Progress::Done);
    };
    if volume.status == "available" {
        instances.api.call::<Nothing>("DeleteVolume", Parameters::default().set("VolumeId", &volume.volume_id)).await?;
    }
    Ok(Progress::waiting(&state, format!("{} is being deleted", volume.volume_id)))
}
