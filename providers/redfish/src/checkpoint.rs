//! How far an action has got. It says only what must not be sent again: all else is read from the BMC.

use machineops_provider_sdk::{Checkpoint, Progress, ProviderError, reason};

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Unsent,
    /// The BMC accepted a reset, and the power has yet to follow.
    Reset,
    /// The BMC accepted an eject, and the slot has yet to empty.
    Ejected,
    /// The BMC accepted an insert, and the slot has yet to show it.
    Inserted,
}

impl Stage {
    const ALL: [Self; 4] = [Self::Unsent, Self::Reset, Self::Ejected, Self::Inserted];

    /// These are stored in operations, so they may be added to but never changed.
    fn text(self) -> &'static str {
        match self {
            Self::Unsent => "v1:unsent",
            Self::Reset => "v1:reset",
            Self::Ejected => "v1:ejected",
            Self::Inserted => "v1:inserted",
        }
    }

    pub fn parse(checkpoint: &Checkpoint) -> Result<Self> {
        Self::ALL.into_iter().find(|stage| stage.text() == checkpoint.0).ok_or_else(|| {
            let message = format!(
                "the checkpoint \"{:.64}\" is not from this version of the Redfish provider: start the operation again",
                checkpoint.0
            );
            ProviderError::give_up(reason::INVALID_SPEC, message)
        })
    }

    pub fn running(self) -> Progress {
        Progress::running(self.text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_checkpoints_keep_their_meaning_and_unknown_ones_are_refused() {
        let parse = |text: &str| Stage::parse(&Checkpoint(text.into())).ok();
        let stored = ["v1:unsent", "v1:reset", "v1:ejected", "v1:inserted"];
        assert_eq!(stored.map(parse), Stage::ALL.map(Some));
        assert_eq!(parse("v2:reset"), None);
    }
}
