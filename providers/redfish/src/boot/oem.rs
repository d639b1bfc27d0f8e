//! The override in a vendor's own resource.

use machineops_provider_sdk::{Progress, reason};
use serde_json::{Value, json};

use super::{is_awaited, not_shown};
use crate::bmc::{Bmc, Resource};
use crate::checkpoint::{Mark, Stage};
use crate::lenient::{Link, leaf};
use crate::model::{Attributed, FujitsuBoot, Manager, System};
use crate::{Result, task};

const DELL_VIRTUAL_CD: &str = "VCD-DVD";

pub enum Oem {
    /// On many iDRACs `Cd` is the physical drive, and a change of the standard override queues a BIOS job.
    Dell(Resource<Attributed>),
    Fujitsu(Resource<FujitsuBoot>),
}

impl Oem {
    pub async fn dell(bmc: &mut Bmc, system: &System, managers: &[Resource<Manager>]) -> Result<Option<Self>> {
        for manager in managers {
            let mut linked = manager.links.oem.dell.dell_attributes.iter().filter_map(Link::get);
            let linked = linked.find(|link| leaf(link) == leaf(&manager.path)).map(str::to_owned);
            let unlinked = || system.is_dell().then(|| format!("{}/Attributes", manager.path.trim_end_matches('/')));
            let Some(link) = linked.or_else(unlinked) else { continue };
            // Only a refusal shows that there is none. Going on after any other fault would boot the wrong drive.
            match bmc.get::<Attributed>(&link).await {
                Ok(found) if found.attributes.first_boot_device.get().is_some() => return Ok(Some(Self::Dell(found))),
                Err(error) if ![reason::REFUSED, reason::LICENSE_REQUIRED].contains(&error.reason.as_str()) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    pub async fn fujitsu(bmc: &mut Bmc, system: &System) -> Result<Option<Self>> {
        Ok(bmc.glance(system.oem.ts_fujitsu.boot_config.get()).await?.map(Self::Fujitsu))
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Dell(_) => format!("to {DELL_VIRTUAL_CD}, in the attribute ServerBoot.1.FirstBootDevice"),
            Self::Fujitsu(config) => format!("to Cd, in {}", config.path),
        }
    }

    fn resource(&self) -> Resource<()> {
        match self {
            Self::Dell(attributes) => attributes.part(()),
            Self::Fujitsu(config) => config.part(()),
        }
    }

    fn shows(&self, cd: bool) -> bool {
        let (is_cd, is_right) = match self {
            Self::Dell(it) => {
                (it.attributes.first_boot_device.is(DELL_VIRTUAL_CD), !it.attributes.boot_once.is("Disabled"))
            }
            Self::Fujitsu(it) => (it.boot_device.is("Cd"), !it.boot_type.is("Legacy")),
        };
        if cd { is_cd && is_right } else { !is_cd }
    }

    fn body(&self, cd: bool) -> Value {
        match self {
            Self::Dell(_) if cd => {
                json!({"Attributes": {"ServerBoot.1.FirstBootDevice": DELL_VIRTUAL_CD, "ServerBoot.1.BootOnce": "Enabled"}})
            }
            Self::Dell(_) => json!({"Attributes": {"ServerBoot.1.FirstBootDevice": "Normal"}}),
            Self::Fujitsu(config) if cd => {
                let is_quoted = config.next_boot_only_enabled.0.as_ref().is_some_and(Value::is_string);
                let once = if is_quoted { json!("true") } else { json!(true) };
                json!({"BootDevice": "Cd", "BootType": "UEFI", "NextBootOnlyEnabled": once})
            }
            Self::Fujitsu(_) => json!({"BootDevice": "None"}),
        }
    }

    /// Makes the next boot go to the virtual CD, or not.
    pub async fn switch(self, bmc: &mut Bmc, cd: bool, mark: &Mark) -> Result<Progress> {
        let resource = self.resource();
        if self.shows(cd) {
            return Ok(Progress::Done);
        }
        if is_awaited(mark, &resource.path) {
            return task::wait(bmc, mark).await;
        }
        let reply = bmc.patch(&resource, self.body(cd)).await?;
        bmc.accepted(&reply).map_err(|mut error| {
            if cd && reply.refuses_form() {
                error.message += ": to use the standard boot override, set spec.redfish.bootTarget to Cd";
            }
            error
        })?;
        let after = match self {
            Self::Dell(_) => Self::Dell(bmc.get(&resource.path).await?),
            Self::Fujitsu(_) => Self::Fujitsu(bmc.get(&resource.path).await?),
        };
        if after.shows(cd) { Ok(Progress::Done) } else { not_shown(bmc, Stage::Boot, &resource.path, &reply) }
    }
}
