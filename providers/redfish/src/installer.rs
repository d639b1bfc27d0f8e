//! Makes the next boot start the installer, and undoes that.

use machineops_provider_sdk::{Advice, OwnedResource, PowerState, Progress, ProviderError, reason};
use sha2::{Digest, Sha256};
use url::Url;

use crate::bmc::{Bmc, Resource};
use crate::boot::{self, Route};
use crate::checkpoint::{Mark, Stage};
use crate::media::Slots;
use crate::model::{Manager, System};
use crate::mount::{self, Others};
use crate::{Result, discovery, power};

const HOST_IS_ON: &str = "HostIsOn";

/// A host's Managers and virtual media, as they are now.
pub struct Drives {
    pub managers: Vec<Resource<Manager>>,
    pub slots: Slots,
}

impl Drives {
    pub async fn read(bmc: &mut Bmc, system: &Resource<System>) -> Result<Self> {
        let managers = discovery::managers(bmc, system).await?;
        Ok(Self { slots: Slots::read(bmc, system, &managers).await?, managers })
    }

    /// The virtual CD where there is one, else UEFI HTTP boot.
    pub async fn route(&self, bmc: &mut Bmc, system: &Resource<System>) -> Result<Route> {
        if boot::is_http_demanded(bmc) {
            return Route::to_http(bmc, system).await;
        }
        let by_cd = match self.slots.drives(bmc) {
            Ok(_) => Route::to_cd(bmc, system, &self.managers).await,
            Err(none) => Err(none),
        };
        let is_lack = |error: &ProviderError| [reason::UNSUPPORTED, reason::LICENSE_REQUIRED].contains(&&*error.reason);
        match by_cd {
            Err(mut error) if is_lack(&error) && bmc.boot_target.is_none() => match Route::to_http(bmc, system).await {
                Err(neither) if is_lack(&neither) => {
                    error.message += &format!(". The installer cannot be started otherwise, as {}", neither.message);
                    Err(error)
                }
                by_http => by_http,
            },
            by_cd => by_cd,
        }
    }
}

pub async fn attach(bmc: &mut Bmc, image: &str, mark: &Mark) -> Result<Progress> {
    let system = powered_off_system(bmc).await?;
    let drives = Drives::read(bmc, &system).await?;
    let mut route = drives.route(bmc, &system).await?;
    if !matches!(route, Route::Http(_)) && !mount::is_mounted(&drives.slots, image) {
        let progress = mount::mount(bmc, &drives.slots, &drives.managers, image, Others::Eject, mark).await?;
        if progress != Progress::Done {
            return Ok(progress);
        }
        // An insert can take long, and can change the System's ETag.
        let system = powered_off_system(bmc).await?;
        route = drives.route(bmc, &system).await?;
    }
    route.set(bmc, image, mark).await
}

/// The override goes first: without our image, it would boot whatever else is in a drive.
pub async fn detach(bmc: &mut Bmc, image: &str, mark: &Mark) -> Result<Progress> {
    let system = discovery::system(bmc).await?;
    let managers = discovery::managers(bmc, &system).await?;
    // Once an eject is under way, the override has been dealt with.
    if mark.stage != Stage::Ejected {
        let progress = boot::clear(bmc, &system, &managers, image, mark).await?;
        if progress != Progress::Done {
            return Ok(progress);
        }
    }
    let slots = Slots::read(bmc, &system, &managers).await?;
    mount::unmount(bmc, &slots, image, mark).await
}

pub async fn mount(bmc: &mut Bmc, image: &str, mark: &Mark) -> Result<Progress> {
    let system = discovery::system(bmc).await?;
    let Drives { managers, slots } = Drives::read(bmc, &system).await?;
    mount::mount(bmc, &slots, &managers, image, Others::Leave, mark).await
}

pub async fn unmount(bmc: &mut Bmc, image: &str, mark: &Mark) -> Result<Progress> {
    let system = discovery::system(bmc).await?;
    let slots = Drives::read(bmc, &system).await?.slots;
    mount::unmount(bmc, &slots, image, mark).await
}

/// The slots and overrides that hold our images. An image's URL is secret, so a digest stands for it.
pub async fn list_owned(bmc: &mut Bmc, media_base: &str) -> Result<Vec<OwnedResource>> {
    let base = Url::parse(&format!("{}/", media_base.trim_end_matches('/')))
        .map_err(|error| ProviderError::invalid(format!("--media-url is not a URL: {error}")))?;
    let system = discovery::system(bmc).await?;
    let (slots, places) = (Drives::read(bmc, &system).await?.slots, boot::places(bmc, &system).await?);
    let in_slots = slots.all.iter().filter_map(|slot| Some((&slot.path, slot.held_url()?)));
    let in_places = places.iter().filter_map(|place| Some((&place.path, Url::parse(place.uri()?).ok()?)));
    let ours = in_slots.chain(in_places).filter(|(_, image)| image.as_str().starts_with(base.as_str()));
    let owned = ours.map(|(path, image)| {
        let digest = hex::encode(&Sha256::digest(image.as_str())[..8]);
        OwnedResource { id: path.clone(), native_id: Some(digest) }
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
