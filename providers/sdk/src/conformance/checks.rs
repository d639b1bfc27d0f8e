//! The rules, and how a provider fared.

use std::collections::BTreeMap;
use std::fmt;

macro_rules! checks {
    ($($check:ident: $rule:literal, $fix:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Check {
            $(#[doc = $rule] $check),*
        }

        impl Check {
            pub const ALL: &[Self] = &[$(Self::$check),*];

            pub fn rule(self) -> &'static str {
                match self {
                    $(Self::$check => $rule),*
                }
            }

            /// What to change if it fails.
            pub fn fix(self) -> &'static str {
                match self {
                    $(Self::$check => $fix),*
                }
            }
        }
    };
}

checks! {
    Registration: "The description is valid",
        "Give a name and at least one action. Capacity, allocate and release come together.";
    Deadline: "Every call returns in time",
        "Start the work and return a checkpoint. Wait in no call.";
    Offerings: "Offerings are well formed, and one is available",
        "Give each a unique name, an instance type and a validUntil in the future, and set `available`.";
    Plan: "Equal requests give equal plans",
        "Work the provider ID out from the request alone: no clock, no random number, no remote call.";
    Identity: "A Host has a lasting identity and an inventory",
        "Report its firmware's UUID or serial in every observation, and an inventory in a full one.";
    Reads: "Reading, planning and preflight change nothing",
        "Create, reserve and switch things only in begin and poll.";
    Actions: "Each action reaches its end",
        "Check the test's config and credentials first, and then the error above.";
    UserData: "A new system is given the user data",
        "Answer `needs user data` when the request has none, and go on when it has.";
    Report: "A new instance is reported in full",
        "End in `made`, with the native ID, instance type, zone, image and all that list-owned lists.";
    RepeatedBegin: "A repeated begin creates nothing new",
        "Mark what you create with the step's ID, and look for that before you create.";
    KeyedOnAllocation: "An allocation has one instance, whichever operation asks",
        "Look for the allocation's ID before you create, and carry on with what you find.";
    Checkpoint: "A checkpoint is enough to resume",
        "Keep all that poll needs in the checkpoint (1 byte to 32 KiB) or at the service, and expect each more than once.";
    FailedBegin: "A begin that gives up has created nothing",
        "Check before you create. Once something exists, return a checkpoint and fail in poll.";
    Cancel: "A cancelled action ends",
        "Call it off and give up with the reason Cancelled, or let it run to its end.";
    Power: "A power action is done only when the state is reached",
        "Return a checkpoint until the host is seen to be on, or off.";
    Replace: "A replace leaves one instance",
        "Remove the old one, in the replace or in its clean-up.";
    RemovesAll: "Release and detach remove all that is owned",
        "Find it by its marks, and not by the request's list, which may be empty. Be done only when it is gone.";
    TouchesOnlyOwn: "Release touches only what is owned",
        "Delete and list only what bears the allocation's ID. A name or a provider ID proves nothing.";
    RepeatedRelease: "Release is repeatable",
        "When nothing is left, be done.";
    Secrets: "No secret appears in a checkpoint, report or error",
        "Leave out credentials, user data and the installer's URL, also where the service's own errors quote them.";
}

#[derive(Debug, Default)]
pub struct Results {
    /// For each check that was tried: what was wrong.
    tried: BTreeMap<Check, Vec<String>>,
    /// What could not be tried, and what may be left behind.
    pub remarks: Vec<String>,
    pub(super) stopped_early: bool,
}

impl Results {
    pub fn conforms(&self) -> bool {
        !self.stopped_early && self.failed().is_empty()
    }

    pub fn passed(&self) -> Vec<Check> {
        self.tried.iter().filter(|(_, faults)| faults.is_empty()).map(|(check, _)| *check).collect()
    }

    pub fn failed(&self) -> Vec<Check> {
        self.tried.iter().filter(|(_, faults)| !faults.is_empty()).map(|(check, _)| *check).collect()
    }

    pub(super) fn note<T>(&mut self, check: Check, outcome: Result<T, String>) -> Option<T> {
        let faults = self.tried.entry(check).or_default();
        outcome.map_err(|fault| faults.extend((!faults.contains(&fault)).then_some(fault))).ok()
    }

    pub(super) fn require(&mut self, check: Check, holds: bool, fault: impl Into<String>) -> Option<()> {
        self.note(check, holds.then_some(()).ok_or(fault.into()))
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A provider's words must not steer the terminal.
        let printable = |text: &str| format!("{text:.2000}").replace(char::is_control, " ");
        for (check, faults) in &self.tried {
            writeln!(f, "{}  {}", if faults.is_empty() { "ok  " } else { "FAIL" }, check.rule())?;
            faults.iter().try_for_each(|fault| writeln!(f, "      {}", printable(fault)))?;
            if !faults.is_empty() {
                writeln!(f, "      Fix: {}", check.fix())?;
            }
        }
        self.remarks.iter().try_for_each(|remark| writeln!(f, "note  {}", printable(remark)))?;
        let rest = if self.stopped_early { ". The rest could not be tried" } else { "" };
        write!(f, "{} checks passed, {} failed{rest}.", self.passed().len(), self.failed().len())
    }
}
