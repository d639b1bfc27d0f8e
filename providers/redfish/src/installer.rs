//! Makes the next boot start the installer, and undoes that.

use machineops_provider_sdk::{Advice, OwnedResource, PowerState, Progress, ProviderError, reason};
use sha2::{Digest, Sha256};
use url::Url;

use crate::bmc::{Bmc, Resource};
use crate::checkpoint::Stage;
use crate::model::System;
use crate::{Result, boot, discovery, media, power};

const HOST_IS_ON: &str = "HostIsOn";

pub async fn preflight(bmc: &mut Bmc, system: &System) -> Result<()> {
    boot::preflight(bmc, &system.boot)?;
    let slots = media::slots(bmc, system).await?;
    media::cd_slot(bmc, slots).map(drop)
}

/// On a BMC that applies each request at once, this is done in one call and needs no checkpoint.
pub async fn attach(bmc: &mut Bmc, image: &str, stage: Stage) -> Result<Progress> {
    let mut system = powered_off_system(bmc).await?;
    boot::preflight(bmc, &system.boot)?;
    let slots = media::slots(bmc, &system).await?;
    if !slots.iter().any(|slot| slot.takes_cd() && slot.holds(image)) {
        let mut slot = media::cd_slot(bmc, slots)?;
        if stage == Stage::Inserted {
            return Ok(stage.running());
        }
        if slot.is_occupied() && stage != Stage::Ejected {
            slot = media::eject(bmc, &slot).await?;
        }
        if slot.is_occupied() {
            return Ok(Stage::Ejected.running());
        }
        if !media::insert(bmc, &slot, image).await?.holds(image) {
            return Ok(Stage::Inserted.running());
        }
        // An insert can take long, and can change the System's ETag.
        system = powered_off_system(bmc).await?;
    }
    boot::set_cd_once(bmc, &system).await?;
    Ok(Progress::Done)
}

/// The override goes first: without our image, it would boot whatever else is in a drive.
pub async fn detach(bmc: &mut Bmc, image: &str, stage: Stage) -> Result<Progress> {
    let system = discovery::system(bmc).await?;
    boot::clear_cd(bmc, &system).await?;
    let mut lingers = false;
    for mut slot in media::slots(bmc, &system).await? {
        if slot.holds(image) && stage != Stage::Ejected {
            slot = media::eject(bmc, &slot).await?;
        }
        lingers |= slot.holds(image);
    }
    Ok(if lingers { Stage::Ejected.running() } else { Progress::Done })
}

/// The slots that hold our images. An image's URL is secret, so a digest stands for it.
pub async fn list_owned(bmc: &mut Bmc, media_base: &str) -> Result<Vec<OwnedResource>> {
    let base = Url::parse(&format!("{}/", media_base.trim_end_matches('/')))
        .map_err(|error| ProviderError::give_up(reason::INVALID_SPEC, format!("--media-url is not a URL: {error}")))?;
    let system = discovery::system(bmc).await?;
    let slots = media::slots(bmc, &system).await?;
    let owned = slots.iter().filter_map(|slot| {
        let image = slot.held_url().filter(|image| image.as_str().starts_with(base.as_str()))?;
        let digest = hex::encode(&Sha256::digest(image.as_str())[..8]);
        Some(OwnedResource { id: slot.path.clone(), native_id: Some(digest) })
    });
    Ok(owned.collect())
}

async fn powered_off_system(bmc: &mut Bmc) -> Result<Resource<System>> {
    let system = discovery::system(bmc).await?;
    match power::state(&system) {
        PowerState::Off => Ok(system),
        PowerState::On => Err(bmc.error(
            Advice::GiveUp,
            HOST_IS_ON,
            "reports that the host is on, and the installer is attached only while it is off: find out what powered it on",
        )),
        PowerState::Unknown => Err(bmc.error(
            Advice::Retry { after: None },
            reason::BUSY,
            "reports that the host is neither on nor off, and the installer is attached only while it is off",
        )),
    }
}
