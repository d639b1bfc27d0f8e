//! All that a BMC remembers.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;
use uuid::Uuid;

use super::boot::Override;
use super::media::Slot;
use super::resources::{MANAGERS, SYSTEMS};
use super::sessions::Sessions;
use super::tasks::Task;
use super::{Change, Profile, Quirk};
use crate::faults::Faults;
use crate::hardware::Hardware;

#[derive(Default)]
pub struct State {
    pub uuid: Uuid,
    pub switches: Switches,
    pub hosts: Vec<Host>,
    pub sessions: Sessions,
    pub changes: Vec<Change>,
    pub complaints: Vec<String>,
    pub requests: usize,
    pub in_flight: usize,
    pub most_in_flight: usize,
    pub streams: usize,
    pub reply_to_lose: Option<Change>,
    pub faults: Arc<Faults>,
}

#[derive(Default)]
pub struct Switches {
    pub profile: Profile,
    pub met: RefCell<BTreeSet<Quirk>>,
}

impl Switches {
    pub fn has(&self, quirk: Quirk) -> bool {
        self.profile.quirks.contains(&quirk)
    }

    /// As [`Self::has`], and notes that the quirk has made a difference. It goes last in a condition.
    pub fn meets(&self, quirk: Quirk) -> bool {
        if self.has(quirk) {
            self.met.borrow_mut().insert(quirk);
        }
        self.has(quirk)
    }

    pub fn meets_first_time(&self, quirk: Quirk) -> bool {
        self.has(quirk) && self.met.borrow_mut().insert(quirk)
    }

    pub fn has_any(&self, quirks: &[Quirk]) -> bool {
        quirks.iter().any(|quirk| self.has(*quirk))
    }
}

/// All that goes when one server is swapped for another.
pub struct Host {
    pub hardware: Arc<dyn Hardware>,
    pub system: String,
    pub manager: String,
    /// What `PowerState` shows while it changes.
    pub transition: Option<Value>,
    pub was_just_turned_off: bool,
    pub health: &'static str,
    pub is_leaving_post: bool,
    /// The present boot runs from the virtual CD.
    pub reads_cd: bool,
    pub boot: Override,
    pub slots: Vec<Slot>,
    pub task: Option<Task>,
}

impl Host {
    pub fn new(hardware: Arc<dyn Hardware>, index: usize, switches: &Switches) -> Self {
        let suffix = if index == 0 { String::new() } else { format!("-{index}") };
        Self {
            hardware,
            system: format!("{SYSTEMS}/{}{suffix}", switches.profile.system_id),
            manager: format!("{MANAGERS}/{}{suffix}", switches.profile.manager_id),
            transition: None,
            was_just_turned_off: false,
            health: "OK",
            is_leaving_post: false,
            reads_cd: false,
            boot: Override::new(switches),
            slots: Slot::all(switches),
            task: None,
        }
    }

    pub fn cd(&self) -> Option<String> {
        self.slots.iter().find(|slot| slot.boots())?.image.clone()
    }
}
