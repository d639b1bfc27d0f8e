//! How far an action has got. It says only what must not be sent again: all else is read from the BMC.

use std::time::Duration;

use machineops_provider_sdk::{Checkpoint, Progress, ProviderError};
use serde::{Deserialize, Serialize};

use crate::Result;

/// Their names are stored in operations, so they may be added to but never changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    #[default]
    Unsent,
    /// The BMC accepted a reset, and the power has yet to follow.
    Reset,
    /// The BMC accepted an eject, and the slot has yet to empty.
    Ejected,
    /// The BMC accepted an insert, and the slot has yet to show it.
    Inserted,
    /// The BMC accepted a change of the boot override, and has yet to show it.
    Boot,
    /// The same, for a change that names the boot mode.
    BootMode,
}

const V1: [(&str, Stage); 4] = [
    ("v1:unsent", Stage::Unsent),
    ("v1:reset", Stage::Reset),
    ("v1:ejected", Stage::Ejected),
    ("v1:inserted", Stage::Inserted),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub stage: Stage,
    /// The slot, or the holder of the override, to which the request went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// Where the BMC reports on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
}

impl Mark {
    pub fn parse(checkpoint: &Checkpoint) -> Result<Self> {
        let v1 = V1.iter().find(|(text, _)| *text == checkpoint.0);
        let v2 = || serde_json::from_str(checkpoint.0.strip_prefix("v2:")?).ok();
        v1.map(|(_, stage)| Self { stage: *stage, ..Self::default() }).or_else(v2).ok_or_else(|| {
            let message = format!(
                "the checkpoint \"{:.64}\" is not from this version of the Redfish provider: start the operation again",
                checkpoint.0
            );
            ProviderError::invalid(message)
        })
    }

    pub fn running(&self, poll_after: Option<Duration>) -> Progress {
        let v1 = V1.iter().find(|(_, stage)| *stage == self.stage && self.resource.is_none() && self.task.is_none());
        let text = v1.map_or_else(|| format!("v2:{}", serde_json::json!(self)), |(text, _)| (*text).to_owned());
        Progress::Running { checkpoint: Checkpoint(text), poll_after, message: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_checkpoints_keep_their_meaning_and_unknown_ones_are_refused() {
        let parse = |text: &str| Mark::parse(&Checkpoint(text.into())).ok();
        let plain = |stage| Mark { stage, ..Mark::default() };
        let placed = |stage| Mark { stage, resource: Some("/r".into()), task: Some("/t".into()) };
        for (stored, mark) in [
            ("v1:unsent", plain(Stage::Unsent)),
            ("v1:reset", plain(Stage::Reset)),
            ("v1:ejected", plain(Stage::Ejected)),
            ("v1:inserted", plain(Stage::Inserted)),
            (r#"v2:{"stage":"inserted","resource":"/r","task":"/t"}"#, placed(Stage::Inserted)),
            (r#"v2:{"stage":"boot"}"#, plain(Stage::Boot)),
            (r#"v2:{"stage":"boot-mode"}"#, plain(Stage::BootMode)),
        ] {
            let Progress::Running { checkpoint, .. } = mark.running(None) else { panic!() };
            assert_eq!([parse(stored), parse(&checkpoint.0)], [Some(mark.clone()), Some(mark)]);
        }
        assert_eq!([parse("v2:reset"), parse("v3:{}")], [None, None]);
    }
}
