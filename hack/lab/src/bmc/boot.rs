//! The boot override, in all the places where BMCs keep it.

use serde_json::{Value, json};

use super::Quirk::*;
use super::fault::Fault;
use super::parameters::Parameters;
use super::state::{Host, State, Switches};
use crate::hardware::Boot;

const ENABLED: &str = "BootSourceOverrideEnabled";
const TARGET: &str = "BootSourceOverrideTarget";
const MODE: &str = "BootSourceOverrideMode";
const URI: &str = "HttpBootUri";
const DELL_DEVICE: &str = "ServerBoot.1.FirstBootDevice";
const DELL_ONCE: &str = "ServerBoot.1.BootOnce";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    System,
    Settings,
    DellAttributes,
    FujitsuConfig,
}

#[derive(Clone)]
pub struct Override {
    enabled: &'static str,
    target: &'static str,
    mode: &'static str,
    uri: Option<String>,
    /// The vendor's own resource names the virtual CD.
    oem_cd: bool,
    oem_once: bool,
}

impl Override {
    pub fn new(switches: &Switches) -> Self {
        let mode = modes(switches)[0];
        Self { enabled: "Disabled", target: "None", mode, uri: None, oem_cd: false, oem_once: false }
    }

    pub fn is_set(&self) -> bool {
        self.enabled != "Disabled" || self.uri.is_some() || self.oem_cd
    }
}

fn modes(switches: &Switches) -> &'static [&'static str] {
    if switches.meets(LegacyOnly) { &["Legacy"] } else { &["UEFI", "Legacy"] }
}

fn enablings(switches: &Switches) -> &'static [&'static str] {
    if switches.meets(NoContinuous) { &["Disabled", "Once"] } else { &["Disabled", "Once", "Continuous"] }
}

fn targets(switches: &Switches) -> Vec<&'static str> {
    let optional = [
        ("Cd", !switches.has(FujitsuBootConfig)),
        ("UsbCd", switches.meets(VirtualCdIsUsbCd) || switches.meets(VirtualCdIsCdBesideUsbCd)),
        ("UefiHttp", switches.has(HttpBoot) || switches.meets(HttpBootWithoutUri)),
    ];
    ["None", "Hdd"].into_iter().chain(optional.into_iter().filter_map(|(name, has)| has.then_some(name))).collect()
}

/// The one that takes the standard fields.
fn writable(switches: &Switches) -> Place {
    if switches.has_any(&[BootInSettings, UnlistedSettings]) { Place::Settings } else { Place::System }
}

/// With their paths.
pub fn places(host: &Host, switches: &Switches) -> Vec<(Place, String)> {
    let (system, manager) = (&host.system, &host.manager);
    let mut places = vec![(Place::System, system.clone())];
    if switches.meets(BootInSettings) || switches.meets(SettingsRefuseBoot) {
        places.push((Place::Settings, format!("{system}/Pending.e2")));
    } else if switches.meets(UnlistedSettings) {
        places.push((Place::Settings, format!("{system}/SD")));
    }
    if switches.meets(FujitsuBootConfig) {
        places.push((Place::FujitsuConfig, format!("{system}/Oem/ts_fujitsu/BootConfig")));
    } else if switches.has(DellBootAttribute) && switches.profile.manufacturer == Some("Dell Inc.") {
        places.push((Place::DellAttributes, format!("{manager}/Attributes")));
    } else if switches.has(DellBootAttribute) {
        // Under another maker's name, only a link can lead there.
        let id = manager.rsplit('/').next().unwrap_or_default();
        places.push((Place::DellAttributes, format!("{manager}/Oem/Dell/DellAttributes/{id}")));
    }
    places
}

/// The members of the resource at this place.
pub fn to_json(boot: &Override, switches: &Switches, place: Place) -> Value {
    match place {
        Place::DellAttributes => json!({"Attributes": {
            DELL_DEVICE: if boot.oem_cd { "VCD-DVD" } else { "Normal" },
            DELL_ONCE: if boot.oem_once { "Enabled" } else { "Disabled" },
        }}),
        Place::FujitsuConfig => {
            let device = if boot.oem_cd { "Cd" } else { "None" };
            json!({"BootDevice": device, "BootType": "UEFI", "NextBootOnlyEnabled": boot.oem_once})
        }
        _ => {
            let boot = if place == writable(switches) { boot } else { &Override::new(switches) };
            let mut fields = json!({ENABLED: boot.enabled, TARGET: boot.target});
            let mut allow = |name, values: &[&str]| {
                if place == Place::Settings || !switches.has(BootInSettings) {
                    fields[format!("{name}@Redfish.AllowableValues")] = values.into();
                }
            };
            allow(ENABLED, enablings(switches));
            allow(TARGET, &targets(switches));
            if !switches.meets(NoBootMode) {
                allow(MODE, modes(switches));
                fields[MODE] = boot.mode.into();
            }
            if switches.has(HttpBoot) {
                fields[URI] = json!(boot.uri);
            }
            json!({"Boot": fields})
        }
    }
}

/// All of it, or nothing.
pub fn patch(state: &mut State, index: usize, place: Place, mut body: Parameters) -> Result<(), Fault> {
    let State { hosts, switches, complaints, .. } = state;
    let host = &mut hosts[index];
    if switches.meets(JobPending) {
        return Err(Fault::bad_request("LC068", "A configuration job is already scheduled."));
    }
    if (host.hardware.is_on() || std::mem::take(&mut host.is_leaving_post)) && switches.meets(BusyInPost) {
        return Err(Fault::bad_request("UnableToModifyDuringSystemPOST", "The system is in POST."));
    }
    let mut boot = host.boot.clone();
    match place {
        Place::DellAttributes => {
            let mut attributes = body.object("Attributes")?;
            let device = attributes.one_of(DELL_DEVICE, &["Normal", "VCD-DVD"])?;
            let once = attributes.one_of(DELL_ONCE, &["Enabled", "Disabled"])?;
            attributes.finish()?;
            boot.oem_cd = device.map_or(boot.oem_cd, |device| device == "VCD-DVD");
            boot.oem_once = once.map_or(boot.oem_once, |once| once == "Enabled");
        }
        Place::FujitsuConfig => {
            boot.oem_cd = body.one_of("BootDevice", &["None", "Cd"])?.map_or(boot.oem_cd, |device| device == "Cd");
            boot.oem_once = body.optional("NextBootOnlyEnabled")?.unwrap_or(boot.oem_once);
            body.one_of("BootType", &["UEFI"])?;
        }
        _ if place != writable(switches) => {
            return Err(Fault::bad_request("PropertyNotWritable", "Boot is read-only here.").about("Boot"));
        }
        _ => set_fields(&mut boot, switches, body.object("Boot")?, complaints)?,
    }
    body.finish()?;
    host.boot = boot;
    Ok(())
}

fn set_fields(
    boot: &mut Override,
    switches: &Switches,
    mut fields: Parameters,
    complaints: &mut Vec<String>,
) -> Result<(), Fault> {
    if let Some(name) = [ENABLED, TARGET, MODE].into_iter().find(|name| !fields.has(name))
        && switches.meets(NeedsAllBootFields)
    {
        return Err(fields.missing(name));
    }
    let enabled = fields.one_of(ENABLED, enablings(switches))?;
    let target = fields.one_of(TARGET, &targets(switches))?;
    // Left unread, it is refused as unknown.
    let refuses_mode = fields.has(MODE) && (switches.meets(RefusesBootMode) || switches.has(NoBootMode));
    let mode = if refuses_mode { None } else { fields.one_of(MODE, modes(switches))? };
    if switches.has(HttpBoot) {
        boot.uri = fields.optional::<Option<String>>(URI)?.unwrap_or(boot.uri.take()).filter(|uri| !uri.is_empty());
    }
    fields.finish()?;
    if enabled == Some(boot.enabled) && switches.meets(RefusesUnchangedEnabled) {
        return Err(Fault::bad_request("PropertyValueNotInList", "The value has not changed.").about(ENABLED));
    }
    if mode == Some(boot.mode) && switches.meets(ModeQueuesJob) {
        complaints.push("sending the present boot mode has queued a BIOS job".into());
    }
    let flips = mode.is_none() && target.is_some_and(|it| it != boot.target) && switches.meets(TargetChangesMode);
    boot.mode = mode.unwrap_or(if flips { "Legacy" } else { boot.mode });
    boot.target = target.unwrap_or(boot.target);
    boot.enabled = match enabled {
        Some("Once") if switches.meets(OnceBecomesContinuous) => "Continuous",
        None if switches.meets(OmittedEnabledBecomesOnce) => "Once",
        _ => enabled.unwrap_or(boot.enabled),
    };
    Ok(())
}

/// What the boot that starts now is offered. It uses up a `Once`.
pub fn consume(host: &mut Host, switches: &Switches) -> Boot {
    let (cd, boot) = (host.cd(), &mut host.boot);
    let target = Some(boot.target).filter(|_| boot.enabled != "Disabled");
    let cd_target = if switches.has(VirtualCdIsUsbCd) { "UsbCd" } else { "Cd" };
    let to_cd = if switches.meets(DellBootAttribute) { boot.oem_cd } else { boot.oem_cd || target == Some(cd_target) };
    let offer = match target {
        // Our image has no legacy loader.
        Some(_) if boot.mode == "Legacy" => Boot::default(),
        // The firmware keeps the whole image in memory, and boots it as a CD.
        Some("UefiHttp") if switches.meets(HttpBoot) => Boot { cd: boot.uri.clone(), cd_first: true },
        _ => Boot { cd_first: (cd.is_some() && switches.meets(PrefersVirtualMedia)) || to_cd, cd: cd.clone() },
    };
    if boot.enabled == "Once" {
        (boot.enabled, boot.target) = ("Disabled", "None");
    }
    boot.oem_cd &= !boot.oem_once;
    host.reads_cd = offer.cd_first && cd.is_some() && offer.cd == cd;
    offer
}
