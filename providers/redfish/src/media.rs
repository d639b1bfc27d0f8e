//! Virtual media slots, and the requests that fill and empty one.

use machineops_provider_sdk::{ProviderError, reason};
use redfish_codegen::models::virtual_media::v1_6_1::{
    EjectMediaRequestBody, InsertMediaRequestBody, TransferMethod, TransferProtocolType,
};
use serde_json::json;
use url::Url;

use crate::Result;
use crate::bmc::{Bmc, Resource};
use crate::discovery;
use crate::lenient::{Link, is_same_path, leaf};
use crate::model::{Manager, ServiceRoot, System, VirtualMedia};
use crate::origin::SERVICE_ROOT;
use crate::reply::Reply;

/// From this length on, a file's name is a token, and no other image has it.
const UNIQUE_NAME_BYTES: usize = 20;
/// For a BMC that wants a login even for an open URL.
const NOBODY: &str = "none";

pub type Slot = Resource<VirtualMedia>;

/// Some BMCs rewrite the URL, or show only the file's name.
pub fn is_same_image(shown: &str, image: &str) -> bool {
    Url::parse(image).is_ok_and(|image| Url::parse(shown) == Ok(image))
        || (leaf(shown) == leaf(image) && leaf(image).len() >= UNIQUE_NAME_BYTES)
}

impl VirtualMedia {
    /// `Image` alone proves nothing: some BMCs keep it after an eject.
    pub fn is_occupied(&self) -> bool {
        self.inserted.0.unwrap_or_else(|| self.image.get().is_some() && !self.connected_via.is("NotConnected"))
    }

    /// Normalised, since a BMC may drop a default port or change the case of a host name.
    pub fn held_url(&self) -> Option<Url> {
        self.image.get().filter(|_| self.is_occupied()).and_then(|image| Url::parse(image).ok())
    }

    pub fn holds(&self, image: &str) -> bool {
        self.is_occupied() && self.image.get().or(self.image_name.get()).is_some_and(|it| is_same_image(it, image))
    }

    pub fn takes_cd(&self) -> bool {
        let named_cd = self.id.get().is_some_and(|id| id.starts_with("CD"));
        self.media_types.has("CD") || self.media_types.has("DVD") || (self.media_types.is_empty() && named_cd)
    }

    /// Some BMCs show only the action that fits the slot's state.
    fn has_actions(&self) -> bool {
        self.actions.insert.target.get().or(self.actions.eject.target.get()).is_some()
    }
}

#[derive(Default)]
pub struct Slots {
    /// The System's, then its Managers', each in the order of their ids. One drive may show in both.
    pub all: Vec<Slot>,
    /// The paths of those whose Manager does not say that it serves just one host.
    maybe_shared: Vec<String>,
    /// Why there may be more.
    pub unlicensed: Option<ProviderError>,
}

impl Slots {
    pub async fn read(bmc: &mut Bmc, system: &System, managers: &[Resource<Manager>]) -> Result<Self> {
        let of_managers = managers.iter().map(|manager| (&manager.virtual_media, !serves_one(manager)));
        let collections: Vec<_> = [(&system.virtual_media, false)].into_iter().chain(of_managers).collect();
        let (mut slots, mut seen) = (Self::default(), Vec::<String>::new());
        for (link, _) in &collections {
            let Some(path) = link.get().filter(|path| !seen.iter().any(|seen| is_same_path(seen, path))) else {
                continue;
            };
            seen.push(path.to_owned());
            let mut found: Vec<Slot> = match bmc.get_all(link).await {
                Err(error) if error.reason == reason::LICENSE_REQUIRED => {
                    slots.unlicensed = Some(error);
                    continue;
                }
                found => found?,
            };
            // Where several would take the image, the firmware boots the first.
            found.sort_by_key(|slot| (leaf(&slot.path).parse::<u32>().ok(), leaf(&slot.path).to_owned()));
            let is_this = |link: &Link| link.get().is_some_and(|other| is_same_path(other, path));
            if collections.iter().any(|(link, may_be_shared)| *may_be_shared && is_this(link)) {
                slots.maybe_shared.extend(found.iter().map(|slot| slot.path.clone()));
            }
            slots.all.extend(found);
        }
        Ok(slots)
    }

    pub async fn is_shared(&self, bmc: &mut Bmc, slot: &Slot) -> Result<bool> {
        if !self.maybe_shared.contains(&slot.path) {
            return Ok(false);
        }
        let root = bmc.get::<ServiceRoot>(SERVICE_ROOT).await?;
        let (_, is_only_host) = discovery::baseboards(bmc, &root).await?;
        Ok(!is_only_host)
    }

    /// In the same order every time, whatever they hold. Beside drives with actions, those without are reserved.
    pub fn drives(&self, bmc: &Bmc) -> Result<Vec<&Slot>> {
        let mut drives: Vec<_> = self.all.iter().filter(|slot| slot.takes_cd()).collect();
        if drives.iter().any(|drive| drive.has_actions()) {
            drives.retain(|drive| drive.has_actions());
        }
        if drives.is_empty() {
            let none = "offers no virtual CD drive: check that virtual media is enabled and licensed";
            return Err(self.unlicensed.clone().unwrap_or_else(|| bmc.unsupported(none)));
        }
        Ok(drives)
    }
}

fn serves_one(manager: &Manager) -> bool {
    let servers = manager.links.manager_for_servers.iter().filter_map(Link::get);
    servers.filter(|server| !discovery::is_baseboard(leaf(server))).count() == 1
}

/// What one BMC requires another forbids, so each optional parameter is sent only once asked for.
pub async fn insert(bmc: &mut Bmc, slot: &Slot, image: &str) -> Result<Reply> {
    let action = slot.actions.insert.target.get();
    let mut body = InsertMediaRequestBody {
        image: image.into(),
        inserted: action.is_none().then_some(true),
        ..Default::default()
    };
    loop {
        let reply = match action {
            Some(target) => bmc.post(target, &body).await?,
            None => bmc.patch(slot, &body).await?,
        };
        let asks_for = |name| reply.refuses_form() && reply.mentions(name);
        if asks_for("TransferProtocolType") && body.transfer_protocol_type.is_none() {
            let is_https = image.starts_with("https:");
            body.transfer_protocol_type =
                Some(if is_https { TransferProtocolType::HTTPS } else { TransferProtocolType::HTTP });
        } else if asks_for("TransferMethod") && body.transfer_method.is_none() {
            body.transfer_method = Some(TransferMethod::Stream);
        } else if (asks_for("UserName") || asks_for("Password")) && body.user_name.is_none() {
            (body.user_name, body.password) = (Some(NOBODY.into()), Some(NOBODY.into()));
        } else if asks_for("WriteProtected") && body.write_protected.is_none() {
            body.write_protected = Some(true);
        } else if asks_for("Inserted") && body.inserted.is_none() {
            body.inserted = Some(true);
        } else {
            return Ok(reply);
        }
    }
}

pub async fn eject(bmc: &mut Bmc, slot: &Slot) -> Result<Reply> {
    match slot.actions.eject.target.get() {
        Some(target) => bmc.post(target, EjectMediaRequestBody(json!({}))).await,
        // The generated types cannot send a null.
        None => bmc.patch(slot, json!({"Image": null, "Inserted": false})).await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_holds_an_image_only_while_it_is_inserted() {
        let (short, long) = ("http://media.test:80/a.iso", "http://media.test/0123456789abcdef.iso");
        for (image, slot, holds) in [
            (short, json!({"Image": "http://media.test/a.iso", "Inserted": true}), true),
            (short, json!({"Image": short, "ConnectedVia": "URI"}), true),
            (short, json!({"Image": short, "Inserted": false}), false),
            (short, json!({"Image": short, "ConnectedVia": "NotConnected"}), false),
            (short, json!({"Image": "http://media.test/b.iso", "Inserted": true}), false),
            (short, json!({"Image": "http://other.test/a.iso", "Inserted": true}), false),
            (long, json!({"Image": "//media.test//0123456789abcdef.iso", "Inserted": "true"}), true),
            (long, json!({"ImageName": "0123456789abcdef.iso", "Inserted": true}), true),
            (long, json!({"ImageName": "0123456789abcdef.iso", "Inserted": false}), false),
        ] {
            let parsed: VirtualMedia = serde_json::from_value(slot.clone()).unwrap();
            assert_eq!(parsed.holds(image), holds, "{slot}");
        }
    }
}
