//! The override in `Boot`, of the System or of its Settings resource.

use std::collections::HashSet;

use machineops_provider_sdk::{Progress, ProviderError, reason};
use redfish_codegen::models::computer_system::v1_20_1::{
    Boot as BootBody, BootSourceOverrideEnabled as Enabled, BootSourceOverrideMode as Mode,
};
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::{is_awaited, not_shown};
use crate::bmc::{Bmc, Resource};
use crate::checkpoint::{Mark, Stage};
use crate::lenient::{Many, Text};
use crate::model::{Boot, System};
use crate::reply::Reply;
use crate::{Result, media, task};

const TARGET: &str = "BootSourceOverrideTarget";
const ENABLED: &str = "BootSourceOverrideEnabled";
const MODE: &str = "BootSourceOverrideMode";
const URI: &str = "HttpBootUri";
/// Where some BMCs keep a Settings resource without saying so.
const UNLISTED: [&str; 2] = ["Settings", "SD"];

type Place = Resource<Boot>;

#[derive(Clone, Copy)]
pub enum Wish<'a> {
    Boot { target: &'a str, uri: Option<&'a str> },
    Clear { targets: &'a [&'a str], uri: &'a str },
}

impl Boot {
    fn exists(&self) -> bool {
        self.enabled.get().or(self.target.get()).is_some() || !self.allowed_targets.is_empty()
    }

    pub fn uri(&self) -> Option<&str> {
        self.http_uri.0.as_ref()?.as_str()
    }

    fn has_uri(&self, image: &str) -> bool {
        self.uri().is_some_and(|shown| media::is_same_image(shown, image))
    }

    /// Some BMCs make every override `Continuous`. It is cleared before the next boot all the same.
    fn boots(&self, target: &str) -> bool {
        self.target.is(target) && !self.enabled.is("Disabled")
    }
}

impl Wish<'_> {
    /// Whatever the mode.
    fn shows_in(self, boot: &Boot) -> bool {
        match self {
            Self::Boot { target, uri } => boot.boots(target) && uri.is_none_or(|uri| boot.has_uri(uri)),
            Self::Clear { targets, uri } => !targets.iter().any(|it| boot.boots(it)) && !boot.has_uri(uri),
        }
    }

    /// The installer needs UEFI. A clear leaves the mode as it is.
    fn wants_legacy(self, before: &Boot) -> bool {
        matches!(self, Self::Clear { .. }) && before.mode.is("Legacy")
    }

    /// The bodies to try, in order. On a Dell, sending the mode that is already set costs a reboot. Others take the
    /// fields only all together, or refuse one that does not change, or have no null.
    fn forms(self, boot: &Boot, allowed: &Many<Text>, legacy: bool) -> Vec<Value> {
        let (enabled, target, uri) = match self {
            Self::Boot { target, uri } => {
                let enabled = if boot.allowed_enabled.allows("Once") { Enabled::Once } else { Enabled::Continuous };
                (enabled, Some(target), uri.map(Value::from))
            }
            Self::Clear { uri, .. } => {
                let target = ["None", "Hdd"].into_iter().find(|target| allowed.allows(target));
                (Enabled::Disabled, target, boot.has_uri(uri).then_some(Value::Null))
            }
        };
        let body = |with_mode: bool, target: Option<&str>| {
            let mut body = json!(BootBody {
                boot_source_override_enabled: Some(enabled.clone()),
                boot_source_override_mode: with_mode.then_some(if legacy { Mode::Legacy } else { Mode::UEFI }),
                ..BootBody::default()
            });
            // The generated type has no vendor's targets, and cannot send a null.
            target.into_iter().for_each(|target| body[TARGET] = target.into());
            uri.iter().for_each(|uri| body[URI] = uri.clone());
            body
        };
        let short = body(!has_mode(boot, legacy), target);
        let mut changed = short.clone();
        if let Some(members) = changed.as_object_mut().filter(|_| short[ENABLED].as_str() == boot.enabled.get()) {
            members.remove(ENABLED);
        }
        let mut forms = vec![short, changed, body(true, target.or(boot.target.get()))];
        forms.dedup();
        if uri == Some(Value::Null) {
            forms.extend(forms.clone().into_iter().map(|mut form| {
                form[URI] = "".into();
                form
            }));
        }
        forms
    }
}

fn has_mode(boot: &Boot, legacy: bool) -> bool {
    boot.mode.get().is_none() || boot.mode.is("Legacy") == legacy
}

/// In the order in which they are tried.
pub struct Places {
    all: Vec<Place>,
    /// The System's path, while it may still have a Settings resource that it does not name.
    unexplored: Option<String>,
}

impl Places {
    pub async fn read(bmc: &mut Bmc, system: &Resource<System>) -> Result<Self> {
        let link = system.settings.settings_object.get();
        let mut all = vec![place(system)];
        if let Some(settings) = bmc.glance::<System>(link).await? {
            all.insert(usize::from(!settings.boot.exists()), place(&settings));
        }
        Ok(Self { all, unexplored: link.is_none().then(|| system.path.clone()) })
    }

    pub async fn add_unlisted(&mut self, bmc: &mut Bmc) -> Result<()> {
        let Some(system) = self.unexplored.take() else { return Ok(()) };
        for name in UNLISTED {
            let path = format!("{}/{name}", system.trim_end_matches('/'));
            self.all.extend(bmc.glance::<System>(Some(&path)).await?.as_ref().map(place));
        }
        Ok(())
    }

    pub fn exist(&self) -> bool {
        self.all.iter().any(|place| place.exists())
    }

    pub fn allowed_targets(&self) -> Many<Text> {
        let mut seen = HashSet::new();
        let listed = self.all.iter().flat_map(|place| place.allowed_targets.iter()).filter_map(Text::get);
        Value::from_iter(listed.filter(|target| seen.insert(*target))).into()
    }

    pub fn with_http_uri(self) -> Option<Self> {
        self.all.iter().any(|place| place.http_uri.0.is_some()).then_some(self)
    }

    pub fn first_path(&self) -> &str {
        self.all.first().map_or("", |place| &place.path)
    }

    pub fn into_all(self) -> Vec<Place> {
        self.all
    }

    /// Writes to the first place that takes it.
    pub async fn grant(mut self, bmc: &mut Bmc, wish: Wish<'_>, mark: &Mark) -> Result<Progress> {
        let allowed = self.allowed_targets();
        if matches!(mark.stage, Stage::Boot | Stage::BootMode) {
            self.add_unlisted(bmc).await?;
        }
        if let Some(index) = self.all.iter().position(|place| is_awaited(mark, &place.path)) {
            let place = self.all.swap_remove(index);
            return match (wish.shows_in(&place), has_mode(&place, wish.wants_legacy(&place))) {
                (true, true) => Ok(Progress::Done),
                (true, false) if mark.stage == Stage::Boot => write(bmc, &place, wish, &allowed).await?,
                _ => task::wait(bmc, mark).await,
            };
        }
        if let Wish::Clear { .. } = wish {
            self.all.sort_by_key(|place| wish.shows_in(place));
            if self.all.iter().all(|place| wish.shows_in(place)) {
                return Ok(Progress::Done);
            }
        }
        let (mut refusals, mut index) = (Vec::new(), 0);
        while let Some(place) = self.all.get(index) {
            if matches!(wish, Wish::Boot { .. }) && wish.shows_in(place) && has_mode(place, false) {
                return Ok(Progress::Done);
            }
            match write(bmc, place, wish, &allowed).await? {
                Ok(progress) => return Ok(progress),
                Err(refusal) => refusals.push(refusal.message),
            }
            index += 1;
            if index == self.all.len() {
                self.add_unlisted(bmc).await?;
            }
        }
        Err(ProviderError::give_up(reason::REFUSED, refusals.join(". Then ")))
    }
}

fn place(system: &Resource<System>) -> Place {
    system.part(Boot::clone(&system.boot))
}

/// The inner error is the refusal of a place that takes no form.
async fn write(bmc: &mut Bmc, place: &Place, wish: Wish<'_>, allowed: &Many<Text>) -> Result<Result<Progress>> {
    let (legacy, mut place) = (wish.wants_legacy(place), place.clone());
    loop {
        let (reply, names_mode) = send(bmc, &place, wish.forms(&place, allowed, legacy)).await?;
        if reply.refuses_form() {
            return Ok(Err(bmc.refusal(&reply)));
        }
        bmc.accepted(&reply)?;
        let stage = if names_mode { Stage::BootMode } else { Stage::Boot };
        let after = match bmc.get::<System>(&place.path).await {
            Ok(after) => self::place(&after),
            Err(_) if reply.status == StatusCode::ACCEPTED => {
                return not_shown(bmc, stage, &place.path, &reply).map(Ok);
            }
            Err(error) => return Err(error),
        };
        match (wish.shows_in(&after), has_mode(&after, legacy)) {
            (true, true) => return Ok(Ok(Progress::Done)),
            // On some BMCs a new target changes the mode.
            (true, false) if !names_mode => place = after,
            _ => return not_shown(bmc, stage, &place.path, &reply).map(Ok),
        }
    }
}

/// Returns the first reply that is not a refusal of the form, or else the first refusal. Also says whether that
/// request named the mode.
async fn send(bmc: &mut Bmc, place: &Place, forms: Vec<Value>) -> Result<(Reply, bool)> {
    let mut first = None;
    for form in forms {
        let reply = bmc.patch(place, json!({"Boot": form})).await?;
        if !reply.refuses_form() {
            return Ok((reply, form.get(MODE).is_some()));
        }
        let is_read_only = reply.status == StatusCode::METHOD_NOT_ALLOWED || reply.has_id(&["PropertyNotWritable"]);
        first.get_or_insert(reply);
        if is_read_only {
            break;
        }
    }
    first.map(|reply| (reply, false)).ok_or_else(|| bmc.unsupported("has no form of boot override"))
}
