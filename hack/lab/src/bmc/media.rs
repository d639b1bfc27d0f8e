//! Virtual media.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::Quirk::{self, *};
use super::fault::Fault;
use super::parameters::Parameters;
use super::resources::{EJECT, INSERT};
use super::state::{Host, State, Switches};
use super::{Change, Service, image, tasks};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Floppy,
    Cd,
    /// The firmware does not look there.
    SpareCd,
    /// Reserved for the console.
    Actionless,
    Refusing,
}

pub struct Slot {
    pub id: &'static str,
    kind: Kind,
    pub image: Option<String>,
    /// Until the next insert is tried.
    ejected: Option<String>,
    stale_reads: u8,
}

impl Slot {
    /// In the order of the collection: a client that takes the first member gets the wrong one.
    pub fn all(switches: &Switches) -> Vec<Self> {
        let (is_reserving, has_spare) = (switches.meets(ReservedSlots), switches.meets(SpareSlotListedFirst));
        let all = [
            (is_reserving, "Slot.0", Kind::Actionless),
            (is_reserving, "Slot.1", Kind::Refusing),
            (true, "Slot.3", Kind::Floppy),
            (has_spare, "Slot.9", Kind::SpareCd),
            (true, "Slot.8", Kind::Cd),
        ];
        let present = all.into_iter().filter(|(is_present, ..)| *is_present);
        present.map(|(_, id, kind)| Self { id, kind, image: None, ejected: None, stale_reads: 0 }).collect()
    }

    pub fn boots(&self) -> bool {
        self.kind == Kind::Cd
    }

    pub fn note_read(&mut self) {
        self.stale_reads = self.stale_reads.saturating_sub(1);
    }

    pub fn to_json(&self, switches: &Switches, path: &str) -> Value {
        let shown = self.image.as_ref().or(self.ejected.as_ref().filter(|_| self.stale_reads > 0));
        let mut body = json!({
            "MediaTypes": match self.kind {
                Kind::Floppy => json!(["Floppy", "USBStick"]),
                _ if switches.meets(DvdOnly) => json!(["DVD"]),
                _ => json!(["CD", "DVD"]),
            },
            "Image": shown.or_else(|| self.ejected.as_ref().filter(|_| switches.meets(KeepsImageAfterEject))),
            "ConnectedVia": if shown.is_some() { "URI" } else { "NotConnected" },
            "WriteProtected": true,
        });
        if !switches.has(KeepsImageAfterEject) {
            body["Inserted"] = shown.is_some().into();
        }
        if self.kind != Kind::Actionless && !switches.has(MediaByPatch) {
            body["Actions"] = json!({
                "#VirtualMedia.InsertMedia": {"target": format!("{path}{INSERT}")},
                "#VirtualMedia.EjectMedia": {"target": format!("{path}{EJECT}")},
            });
        }
        body
    }
}

/// Those that list the host's slots.
pub fn collections(host: &Host, switches: &Switches) -> Vec<String> {
    let parents = match () {
        () if switches.meets(NoVirtualMedia) => vec![],
        () if switches.meets(MediaUnderSystem) => vec![&host.system],
        () if switches.meets(MediaInBothPlaces) => vec![&host.system, &host.manager],
        () => vec![&host.manager],
    };
    parents.into_iter().map(|parent| format!("{parent}/VirtualMedia")).collect()
}

/// Returns the monitor of its task, if it has one.
pub async fn patch(service: &Service, host: usize, slot: usize, mut body: Parameters) -> Result<Option<String>, Fault> {
    if body.required("Inserted")? {
        return insert(service, host, slot, body).await;
    }
    body.optional::<()>("Image")?;
    eject(service, host, slot, body).await.map(|()| None)
}

/// Returns the monitor of its task, if it has one.
pub async fn insert(service: &Service, host: usize, slot: usize, body: Parameters) -> Result<Option<String>, Fault> {
    let (image, streams) = {
        let state = service.state();
        if matches!(state.hosts[host].slots[slot].kind, Kind::Actionless | Kind::Refusing) {
            return Err(Fault::not_allowed());
        }
        (read_parameters(&state.switches, body)?, state.switches.meets(StreamsImage))
    };
    // Real BMCs quote the URL in their errors too, so a client must take care where it shows them.
    let unmountable = |cause| {
        Fault::bad_request("CouldNotEstablishConnection", format!("The image at {image} cannot be mounted: {cause}."))
    };
    image::probe(&service.image_client, &image).await.map_err(unmountable)?;
    if streams {
        image::read_range(&service.image_client, &image).await.map_err(unmountable)?;
    }
    let state = &mut *service.state();
    let Host { slots, task, .. } = &mut state.hosts[host];
    let is_at_work = task.as_ref().is_some_and(|task| task.image.is_some());
    if is_at_work && state.switches.meets(TaskRefusesRepeat) {
        return Err(Fault::bad_request("GeneralError", "The image cannot be inserted."));
    }
    if slots[slot].image.is_some() || is_at_work {
        return Err(Fault::conflict("ResourceInUse", "The slot already holds an image."));
    }
    if slots[slot].ejected.take().is_some() && state.switches.meets(StaleAfterEject) {
        return Err(Fault::new(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", "The slot is not ready."));
    }
    service.record(state, Change::InsertMedia);
    if state.switches.has_any(Quirk::TASKS) {
        return Ok(Some(tasks::begin(state, host, slot, image)));
    }
    state.hosts[host].slots[slot].image = Some(image);
    Ok(None)
}

/// Returns the image's URL.
fn read_parameters(switches: &Switches, mut body: Parameters) -> Result<String, Fault> {
    let image: String = body.required("Image")?;
    // Left unread, they are refused as unknown.
    if !((body.has("Inserted") || body.has("WriteProtected")) && switches.meets(RefusesOptionalInsertParameters)) {
        if body.optional("Inserted")? == Some(false) {
            return Err(Fault::bad_request("ActionParameterValueNotInList", "Inserted must be true."));
        }
        body.optional::<bool>("WriteProtected")?;
    }
    if body.one_of("TransferProtocolType", &["HTTP"])?.is_none() && switches.meets(NeedsTransferProtocol) {
        return Err(body.missing("TransferProtocolType"));
    }
    if body.one_of("TransferMethod", &["Stream"])?.is_none() && switches.meets(NeedsTransferMethod) {
        return Err(Fault::bad_request("GeneralError", "'TransferMethod' is mandatory here."));
    }
    if switches.meets(NeedsMediaLogin) {
        body.required::<String>("UserName")?;
        body.required::<String>("Password")?;
    }
    body.finish()?;
    if !image::is_plainly_named(&image) && switches.meets(PickyImageUrl) {
        return Err(Fault::bad_request("ActionParameterValueFormatError", format!("{image} has the wrong format.")));
    }
    if switches.meets(MountBlockedBySetting) {
        let fault = Fault::bad_request("VRM0021", "Virtual media is detached.");
        return Err(fault.resolved_by("Set the attach mode to AutoAttach."));
    }
    Ok(image)
}

pub async fn eject(service: &Service, host: usize, slot: usize, body: Parameters) -> Result<(), Fault> {
    body.finish()?;
    let streamed = {
        let state = service.state();
        state.hosts[host].slots[slot].image.clone().filter(|_| state.switches.has(StreamsImage))
    };
    if let Some(image) = streamed
        && let Err(cause) = image::read_range(&service.image_client, &image).await
    {
        service.state().complaints.push(format!("the image went while it was inserted: {cause}"));
    }
    let state = &mut *service.state();
    let State { hosts, switches, complaints, .. } = state;
    let (reads_cd, slot) = (hosts[host].reads_cd && hosts[host].hardware.may_read_cd(), &mut hosts[host].slots[slot]);
    let Some(image) = slot.image.take() else {
        let id = if switches.meets(FussyEject) { "NoVirtualMediaConnectionAvailable" } else { "NoOperation" };
        return Err(Fault::bad_request(id, "The slot is empty."));
    };
    if reads_cd && slot.boots() {
        complaints.push("the image was ejected while the host ran from it".into());
    }
    (slot.ejected, slot.stale_reads) = (Some(image), if switches.meets(StaleAfterEject) { 2 } else { 0 });
    service.record(state, Change::EjectMedia);
    Ok(())
}
