//! The pace of an operation on many Machines.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Amount;

const CLOCK_PATTERN: &str = "^([01]?[0-9]|2[0-3]):[0-5][0-9]$";

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// How many of the Machines are worked on at once: a number or a percentage. The default is 1.
    pub max_unavailable: Option<Amount>,
    /// With more failures than this, no more are started. The default is 0.
    #[schemars(range(min = 0, max = 999_999))]
    pub max_failures: Option<i32>,
    /// So many go first. The others wait for them, and are never started if one of them fails.
    #[schemars(range(min = 0, max = 999_999))]
    pub canary: Option<i32>,
    /// A label of the Machines or their Hosts, such as `machineops.dev/rack`. One value of it is worked on at a time.
    #[schemars(length(min = 1, max = 317))]
    pub topology_key: Option<String>,
    /// Work on a Machine starts only within it. What has started runs to its end.
    pub maintenance_window: Option<Window>,
}

impl Rollout {
    /// How many of `total` are worked on at once.
    pub fn width(&self, total: usize) -> usize {
        self.max_unavailable.as_ref().map_or(1, |amount| amount.of(total))
    }

    pub fn tolerated_failures(&self) -> usize {
        self.max_failures.unwrap_or(0).try_into().unwrap_or(0)
    }

    pub fn canaries(&self) -> usize {
        self.canary.unwrap_or(0).try_into().unwrap_or(0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// The days on which it opens. If absent, every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7))]
    pub days: Vec<Day>,
    /// Such as `22:00`.
    #[schemars(pattern(CLOCK_PATTERN))]
    pub start: String,
    /// If it is not after `start`, it is on the next day.
    #[schemars(pattern(CLOCK_PATTERN))]
    pub end: String,
    /// An IANA name, such as `Europe/Berlin` or `UTC`.
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

impl Day {
    pub const ALL: [Self; 7] = [Self::Mon, Self::Tue, Self::Wed, Self::Thu, Self::Fri, Self::Sat, Self::Sun];
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RolloutStatus {
    pub total: i64,
    pub complete: i64,
    pub failed: i64,
    pub running: i64,
    /// From the times of those that are complete. It leaves out pauses and closed windows.
    pub seconds_left: Option<i64>,
    /// Machines that the selector matched, and that are left alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub machine: String,
    pub why: String,
}

/// What a rollout keeps of one of its Machines.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RolloutTarget {
    /// The MachineOperation that does the work.
    pub operation: String,
    /// Its value of `topologyKey`.
    pub domain: Option<String>,
    /// For a replace: the version that it ran, and the one that it gets.
    pub from: Option<crate::ConfigurationRef>,
    pub to: Option<crate::ConfigurationRef>,
}
