//! Virtual media slots.

use redfish_codegen::models::virtual_media::v1_6_1::{
    EjectMediaRequestBody, InsertMediaRequestBody, TransferMethod, TransferProtocolType,
};
use serde_json::json;
use url::Url;

use crate::bmc::{Bmc, Resource};
use crate::model::{System, VirtualMedia};
use crate::{Result, discovery};

pub type Slot = Resource<VirtualMedia>;

impl VirtualMedia {
    /// `Image` alone proves nothing: some BMCs keep it after an eject.
    pub fn is_occupied(&self) -> bool {
        self.inserted.unwrap_or_else(|| self.image.get().is_some() && !self.connected_via.is("NotConnected"))
    }

    /// Normalised, since a BMC may drop a default port or change the case of a host name.
    pub fn held_url(&self) -> Option<Url> {
        self.image.get().filter(|_| self.is_occupied()).and_then(|image| Url::parse(image).ok())
    }

    pub fn holds(&self, image: &str) -> bool {
        Url::parse(image).is_ok_and(|image| self.held_url() == Some(image))
    }

    pub fn takes_cd(&self) -> bool {
        let named_cd = self.id.get().is_some_and(|id| id.starts_with("CD"));
        self.media_types.has("CD") || self.media_types.has("DVD") || (self.media_types.is_empty() && named_cd)
    }
}

/// The System's slots, then its Managers'. One drive may show in both.
pub async fn slots(bmc: &mut Bmc, system: &System) -> Result<Vec<Slot>> {
    let mut slots = bmc.get_all(&system.virtual_media).await?;
    for manager in discovery::managers(bmc, system).await? {
        if manager.virtual_media.get() != system.virtual_media.get() {
            slots.extend(bmc.get_all(&manager.virtual_media).await?);
        }
    }
    Ok(slots)
}

/// The same slot every time, whatever it holds. Beside slots with an insert action, those without are reserved.
pub fn cd_slot(bmc: &Bmc, slots: Vec<Slot>) -> Result<Slot> {
    let drives = slots.into_iter().filter(|slot| slot.takes_cd());
    drives.min_by_key(|slot| slot.actions.insert.target.get().is_none()).ok_or_else(|| {
        bmc.unsupported(
            "offers no virtual CD drive, so it cannot start the installer: check that virtual media is enabled and licensed",
        )
    })
}

/// Returns the slot as it reads afterwards.
pub async fn insert(bmc: &mut Bmc, slot: &Slot, image: &str) -> Result<Slot> {
    let reply = match slot.actions.insert.target.get() {
        // The generated VirtualMedia type would add read-only members, and cannot send a null.
        None => bmc.patch(slot, json!({"Image": image, "Inserted": true})).await?,
        // What one BMC requires another forbids, so each optional parameter is sent only once asked for.
        Some(target) => {
            let mut body = InsertMediaRequestBody { image: image.into(), ..Default::default() };
            loop {
                let reply = bmc.post(target, &body).await?;
                let asks_for = |name| reply.status.is_client_error() && reply.mentions(name);
                if asks_for("TransferProtocolType") && body.transfer_protocol_type.is_none() {
                    body.transfer_protocol_type = Some(if image.starts_with("https:") {
                        TransferProtocolType::HTTPS
                    } else {
                        TransferProtocolType::HTTP
                    });
                } else if asks_for("TransferMethod") && body.transfer_method.is_none() {
                    body.transfer_method = Some(TransferMethod::Stream);
                } else {
                    break reply;
                }
            }
        }
    };
    bmc.accepted(&reply).map_err(|mut error| {
        error.message += ": check that the BMC can reach the operator's --media-url";
        error
    })?;
    bmc.get(&slot.path).await
}

/// Returns the slot as it reads afterwards.
pub async fn eject(bmc: &mut Bmc, slot: &Slot) -> Result<Slot> {
    let reply = match slot.actions.eject.target.get() {
        Some(target) => bmc.post(target, EjectMediaRequestBody(json!({}))).await?,
        None => bmc.patch(slot, json!({"Image": null, "Inserted": false})).await?,
    };
    let after: Slot = bmc.get(&slot.path).await?;
    // Some BMCs call it an error to eject a slot that has just emptied.
    if after.is_occupied() {
        bmc.accepted(&reply)?;
    }
    Ok(after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_holds_an_image_only_while_it_is_inserted() {
        let image = "http://media.test:80/a.iso";
        for (slot, holds) in [
            (json!({"Image": "http://media.test/a.iso", "Inserted": true}), true),
            (json!({"Image": image, "ConnectedVia": "URI"}), true),
            (json!({"Image": image, "Inserted": false}), false),
            (json!({"Image": image, "ConnectedVia": "NotConnected"}), false),
            (json!({"Image": "http://media.test/b.iso", "Inserted": true}), false),
        ] {
            let parsed: VirtualMedia = serde_json::from_value(slot.clone()).unwrap();
            assert_eq!(parsed.holds(image), holds, "{slot}");
        }
    }
}
