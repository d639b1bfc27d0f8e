//! The one-time boot override: where this BMC keeps it, and what it must say to start our image.

mod oem;
mod standard;

use machineops_provider_sdk::{Advice, Progress, reason};
use reqwest::StatusCode;

use self::oem::Oem;
use self::standard::{Places, Wish};
use crate::bmc::{Bmc, Resource};
use crate::checkpoint::{Mark, Stage};
use crate::model::{Boot, Manager, System};
use crate::reply::Reply;
use crate::{Result, task};

const HTTP: &str = "UefiHttp";
/// Best first. Where a USB CD is listed, `Cd` is the physical drive.
const CD_TARGETS: [&str; 3] = ["UefiUsbCd", "UsbCd", "Cd"];
/// These list a USB CD, and boot virtual media only as `Cd`. No reply tells them apart.
const MODELS_THAT_NEED_CD: [&str; 1] = ["ARS-111GL-NHR"];

pub enum Route {
    Cd { places: Places, target: String },
    Oem(Oem),
    Http(Places),
}

pub fn is_http_demanded(bmc: &Bmc) -> bool {
    bmc.boot_target.as_deref() == Some(HTTP)
}

impl Route {
    pub async fn to_cd(bmc: &mut Bmc, system: &Resource<System>, managers: &[Resource<Manager>]) -> Result<Self> {
        // Dell's attribute cannot change the mode.
        if bmc.boot_target.is_none()
            && !system.boot.mode.is("Legacy")
            && let Some(dell) = Oem::dell(bmc, system, managers).await?
        {
            return Ok(Self::Oem(dell));
        }
        let places = Places::read(bmc, system).await?;
        let offered = places.allowed_targets();
        let needs_cd = MODELS_THAT_NEED_CD.iter().any(|model| system.model.is(model));
        let listed = CD_TARGETS.into_iter().find(|target| offered.has(target) && !needs_cd);
        let target = bmc.boot_target.as_deref().or(listed).unwrap_or("Cd").to_owned();
        if places.exist() && offered.allows(&target) {
            return Ok(Self::Cd { places, target });
        }
        if let Some(fujitsu) = Oem::fujitsu(bmc, system).await?.filter(|_| bmc.boot_target.is_none()) {
            return Ok(Self::Oem(fujitsu));
        }
        Err(bmc.unsupported(match bmc.redactor.clean(&offered.to_string()).as_str() {
            "" => "offers no boot override: update its firmware".to_owned(),
            offered => format!(
                "offers no boot override to {target}, only to {offered}: if one of those is the virtual CD, name it in \
                 spec.redfish.bootTarget"
            ),
        }))
    }

    pub async fn to_http(bmc: &mut Bmc, system: &Resource<System>) -> Result<Self> {
        let places = Places::read(bmc, system).await?;
        if !places.allowed_targets().allows(HTTP) {
            return Err(bmc.unsupported("offers no UEFI HTTP boot"));
        }
        places.with_http_uri().map(Self::Http).ok_or_else(|| {
            bmc.unsupported(match system.is_dell() {
                true => {
                    "takes the address for UEFI HTTP boot only in the BIOS setting HttpDev1Uri, which would outlast \
                     the install and is left alone"
                }
                false => "offers no Boot.HttpBootUri for UEFI HTTP boot",
            })
        })
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Cd { places, target } => format!("to {target}, in {}", places.first_path()),
            Self::Oem(oem) => oem.describe(),
            Self::Http(places) => format!("to {HTTP}, in {}", places.first_path()),
        }
    }

    pub async fn set(self, bmc: &mut Bmc, image: &str, mark: &Mark) -> Result<Progress> {
        match self {
            Self::Cd { places, target } => places.grant(bmc, Wish::Boot { target: &target, uri: None }, mark).await,
            Self::Oem(oem) => oem.switch(bmc, true, mark).await,
            Self::Http(places) => places.grant(bmc, Wish::Boot { target: HTTP, uri: Some(image) }, mark).await,
        }
    }
}

/// Undoes every route, since the spec may have changed. An override to any other device is not ours, and stays.
pub async fn clear(
    bmc: &mut Bmc,
    system: &Resource<System>,
    managers: &[Resource<Manager>],
    image: &str,
    mark: &Mark,
) -> Result<Progress> {
    let own = bmc.boot_target.clone().filter(|target| target != HTTP);
    let targets: Vec<_> = CD_TARGETS.into_iter().chain(own.as_deref()).collect();
    let mut places = Places::read(bmc, system).await?;
    places.add_unlisted(bmc).await?;
    let progress = places.grant(bmc, Wish::Clear { targets: &targets, uri: image }, mark).await?;
    if progress != Progress::Done {
        return Ok(progress);
    }
    let oem = match Oem::dell(bmc, system, managers).await? {
        Some(dell) => Some(dell),
        None => Oem::fujitsu(bmc, system).await?,
    };
    match oem {
        Some(oem) => oem.switch(bmc, false, mark).await,
        None => Ok(Progress::Done),
    }
}

/// The System, and its Settings resource.
pub async fn places(bmc: &mut Bmc, system: &Resource<System>) -> Result<Vec<Resource<Boot>>> {
    Ok(Places::read(bmc, system).await?.into_all())
}

fn is_awaited(mark: &Mark, path: &str) -> bool {
    matches!(mark.stage, Stage::Boot | Stage::BootMode) && mark.resource.as_deref().is_none_or(|marked| marked == path)
}

/// For a write that was accepted and does not show.
fn not_shown(bmc: &Bmc, stage: Stage, path: &str, reply: &Reply) -> Result<Progress> {
    if reply.status == StatusCode::ACCEPTED {
        return Ok(task::begun(bmc, stage, Some(path), reply));
    }
    let problem = "accepted a change of the boot override, but does not show it: look for a pending job on the BMC";
    Err(bmc.error(Advice::Verify, reason::BAD_REPLY, problem))
}
