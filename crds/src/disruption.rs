//! How much of a class may be down, and what is done about a Node that is.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Drain;
use crate::common::DURATION_PATTERN;

/// A number of Machines, or a share of them such as `10%`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Amount {
    Count(u32),
    Text(String),
}

impl Amount {
    pub fn percent(share: u32) -> Self {
        Self::Text(format!("{share}%"))
    }

    /// A share is rounded down, but only `0%` gives none.
    pub fn of(&self, total: usize) -> usize {
        match self {
            Self::Count(count) => *count as usize,
            Self::Text(text) => match text.strip_suffix('%').map(str::parse::<usize>) {
                Some(Ok(0) | Err(_)) => 0,
                Some(Ok(share)) => (total.saturating_mul(share) / 100).max(1),
                None => text.parse().unwrap_or(0),
            },
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true, "minimum": 0, "maximum": 999_999, "pattern": "^([0-9]{1,6}|([0-9]{1,2}|100)%)$",
        })
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disruption {
    /// How many Nodes may be down, for any cause, before rollouts, pools and repair wait: a number or a percentage. 0
    /// stops all three. The default is 10%, or a rollout's own `maxUnavailable` where that is more.
    pub max_unavailable: Option<Amount>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Repair {
    /// How long a Node must be NotReady. The default is `10m`.
    #[schemars(pattern(DURATION_PATTERN))]
    pub after: Option<String>,
    /// How long each reboot may take to give a Ready Node. The default is `15m`.
    #[schemars(pattern(DURATION_PATTERN))]
    pub reboot_timeout: Option<String>,
    /// The last remedy that may be tried. The default is `Quarantine`.
    pub up_to: Option<Remedy>,
    /// With more Nodes down than this, nothing is repaired. The default is `20%`.
    pub max_unhealthy: Option<Amount>,
    /// With more installs than this that gave no lasting Node, since the last that did, nothing is repaired. The default
    /// is 1.
    #[schemars(range(min = 0, max = 1000))]
    pub max_failures: Option<i32>,
    /// For a replace. The default is `timeout: 1m` with `force`, since pods seldom leave a Node that is down.
    pub drain: Option<Drain>,
}

/// In the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Remedy {
    SoftReboot,
    PowerCycle,
    Replace,
    Quarantine,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_rounded_down_but_never_to_none() {
        let cases = [("10%", 200, 20), ("10%", 19, 1), ("10%", 3, 1), ("0%", 200, 0), ("100%", 7, 7), ("3", 200, 3)];
        for (text, total, want) in cases {
            assert_eq!(Amount::Text(text.into()).of(total), want, "{text} of {total}");
        }
    }
}
