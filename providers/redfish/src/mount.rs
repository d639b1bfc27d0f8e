//! Gets our image into a virtual CD drive, and out again.

use machineops_provider_sdk::{Advice, Progress, ProviderError, reason};
use reqwest::StatusCode;

use crate::bmc::{Bmc, Resource};
use crate::checkpoint::{Mark, Stage};
use crate::media::{self, Slot, Slots};
use crate::model::Manager;
use crate::reply::Reply;
use crate::{Result, task};

const MEDIA_IN_USE: &str = "MediaInUse";
const MOST_DRIVES: usize = 8;
/// Refusals that are about the image, which the next drive would repeat.
const ABOUT_THE_IMAGE: &[&str] =
    &["ActionParameterValueFormatError", "CouldNotEstablishConnection", "RAC0720", "ResourceAtUriUnauthorized"];
/// The slot is empty, whatever it shows.
const NOTHING_TO_EJECT: &[&str] = &["NoOperation", "NoVirtualMediaConnectionAvailable", "VRM0009"];

/// What happens to another image that is in the way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Others {
    /// The firmware could boot it in place of ours.
    Eject,
    Leave,
}

pub fn is_mounted(slots: &Slots, image: &str) -> bool {
    slots.all.iter().any(|slot| slot.takes_cd() && slot.holds(image))
}

/// The drives that may be tried, in order.
pub fn candidates<'a>(bmc: &Bmc, slots: &'a Slots, others: Others) -> Result<Vec<&'a Slot>> {
    let mut drives = slots.drives(bmc)?;
    drives.retain(|drive| others == Others::Eject || !drive.is_occupied());
    drives.truncate(MOST_DRIVES);
    if drives.is_empty() {
        let problem = "has other media in every virtual CD drive: eject one on the BMC";
        return Err(bmc.error(Advice::GiveUp, MEDIA_IN_USE, problem));
    }
    Ok(drives)
}

/// On a BMC that applies each request at once, this is done in one call and needs no checkpoint.
pub async fn mount(
    bmc: &mut Bmc,
    slots: &Slots,
    managers: &[Resource<Manager>],
    image: &str,
    others: Others,
    mark: &Mark,
) -> Result<Progress> {
    if is_mounted(slots, image) {
        return Ok(Progress::Done);
    }
    if mark.stage == Stage::Inserted {
        return task::wait(bmc, mark).await;
    }
    let drives = candidates(bmc, slots, others)?;
    let is_marked = |drive: &&Slot| mark.resource.as_ref().is_none_or(|path| *path == drive.path);
    let emptying = drives.iter().position(is_marked).filter(|_| mark.stage == Stage::Ejected);
    let mut refusals = Vec::new();
    for (index, drive) in drives.into_iter().enumerate().skip(emptying.unwrap_or_default()) {
        let mut drive = drive;
        let emptied;
        if drive.is_occupied() {
            if emptying == Some(index) {
                return task::wait(bmc, mark).await;
            }
            refuse_if_shared(bmc, slots, drive).await?;
            emptied = match eject(bmc, drive).await? {
                Ejection::Empty(emptied) => emptied,
                Ejection::UnderWay(progress) => return Ok(progress),
                Ejection::Refused(reply) if reply.refuses_form() => {
                    refusals.push(bmc.refusal(&reply));
                    continue;
                }
                Ejection::Refused(reply) => return Err(bmc.refusal(&reply)),
            };
            drive = &emptied;
        }
        let reply = media::insert(bmc, drive, image).await?;
        if reply.status.is_success() {
            // Even if this read fails: the checkpoint is what keeps the insert from being sent again.
            let shows = bmc.get(&drive.path).await.is_ok_and(|after: Slot| after.holds(image));
            return Ok(if shows {
                Progress::Done
            } else {
                task::begun(bmc, Stage::Inserted, Some(&drive.path), &reply)
            });
        }
        // The drive may be at work on an insert whose reply was lost, and the image must not land in two.
        if bmc.is_unsure && reply.status == StatusCode::BAD_REQUEST && reply.refuses_form() {
            let mut error = explain(bmc, vec![bmc.refusal(&reply)], managers);
            error.advice = Advice::Verify;
            return Err(error);
        }
        refusals.push(bmc.refusal(&reply));
        if !reply.refuses_form() || reply.has_id(ABOUT_THE_IMAGE) {
            refusals.drain(..refusals.len() - 1);
            break;
        }
    }
    Err(explain(bmc, refusals, managers))
}

/// A drive may show twice, so each further slot is read again before it is ejected.
pub async fn unmount(bmc: &mut Bmc, slots: &Slots, image: &str, mark: &Mark) -> Result<Progress> {
    let holders: Vec<_> = slots.all.iter().filter(|slot| slot.holds(image)).collect();
    let is_marked = |slot: &&Slot| mark.resource.as_ref().is_none_or(|path| *path == slot.path);
    if mark.stage == Stage::Ejected && holders.iter().any(is_marked) {
        return task::wait(bmc, mark).await;
    }
    for (index, slot) in holders.into_iter().enumerate() {
        if index > 0 && !bmc.get(&slot.path).await.map(|now: Slot| now.holds(image))? {
            continue;
        }
        match eject(bmc, slot).await? {
            Ejection::Empty(_) => {}
            Ejection::UnderWay(progress) => return Ok(progress),
            Ejection::Refused(reply) => {
                let mut error = bmc.refusal(&reply);
                // An earlier eject, whose reply was lost, may have yet to show.
                if reply.refuses_form() {
                    error.advice = Advice::Retry { after: None };
                }
                return Err(error);
            }
        }
    }
    Ok(Progress::Done)
}

enum Ejection {
    Empty(Box<Slot>),
    UnderWay(Progress),
    Refused(Box<Reply>),
}

async fn eject(bmc: &mut Bmc, slot: &Slot) -> Result<Ejection> {
    let reply = media::eject(bmc, slot).await?;
    let is_on_its_way = reply.status.is_success() || reply.has_id(NOTHING_TO_EJECT);
    Ok(match bmc.get(&slot.path).await.ok().filter(|after: &Slot| !after.is_occupied()) {
        // Even after a refusal: some BMCs call it an error to eject a slot that has just emptied.
        Some(after) => Ejection::Empty(after.into()),
        None if is_on_its_way => Ejection::UnderWay(task::begun(bmc, Stage::Ejected, Some(&slot.path), &reply)),
        None => Ejection::Refused(reply.into()),
    })
}

/// Another host may be running from a drive that it shares with this one.
async fn refuse_if_shared(bmc: &mut Bmc, slots: &Slots, drive: &Slot) -> Result<()> {
    if slots.is_shared(bmc, drive).await? {
        let problem = format!(
            "has another image in the drive {:.200}, which several hosts share. If none of them uses it, eject it",
            drive.path
        );
        return Err(bmc.error(Advice::Retry { after: None }, reason::BUSY, problem));
    }
    Ok(())
}

/// A reserved drive's refusal says little, so the last one is shown too. Some firmware versions cannot mount at all
/// until an unrelated setting is changed.
fn explain(bmc: &Bmc, refusals: Vec<ProviderError>, managers: &[Resource<Manager>]) -> ProviderError {
    let mut refusals = refusals.into_iter();
    let mut error = refusals.next().unwrap_or_else(|| bmc.unsupported("offers no virtual CD drive"));
    if let Some(last) = refusals.next_back() {
        error.message += &format!(". Then {}", last.message);
    }
    if [reason::REFUSED, reason::BAD_REPLY].contains(&error.reason.as_str()) {
        error.message += ": check that the BMC can reach the operator's --media-url, that its path has only letters \
                          and digits, and the BMC's virtual media settings";
        if let Some(version) = managers.iter().find_map(|manager| manager.firmware_version.get()) {
            error.message += &format!(" (firmware {})", bmc.redactor.clean(version));
        }
    }
    error
}
