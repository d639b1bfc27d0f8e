//! The flags that several commands share.

use std::time::Duration;

use clap::{ArgAction, Args, ValueEnum};
use machineops_crds::Drain;

use crate::options;

#[derive(Args)]
pub struct Subject {
    /// A Machine (which has its Node's name), a Host or an allocation
    pub name: String,
    #[command(flatten)]
    pub care: Care,
}

#[derive(Args, Clone, Copy)]
pub struct Care {
    /// Do not ask for the name again
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub dry_run: DryRun,
}

#[derive(Args, Clone, Copy)]
pub struct DryRun {
    /// Show what would be done, and change nothing
    #[arg(long = "dry-run", value_name = "MODE", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "none", default_missing_value = "client", hide_default_value = true)]
    #[arg(hide_possible_values = true)]
    mode: DryRunMode,
}

/// As kubectl spells them.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum DryRunMode {
    None,
    Client,
    Server,
}

impl DryRun {
    pub fn is_set(self) -> bool {
        self.mode != DryRunMode::None
    }

    /// Only for commands that just store objects. What changes a host is always put to the operator.
    pub fn needs_no_cluster(self) -> bool {
        self.mode == DryRunMode::Client
    }

    pub fn suffix(self) -> &'static str {
        if self.is_set() { " (dry run)" } else { "" }
    }
}

#[derive(Args, Clone, Copy)]
pub struct Waiting {
    /// Follow the work to its end. With --wait=false, only start it
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, hide_possible_values = true)]
    #[arg(default_value_t = true, default_missing_value = "true", value_name = "BOOL")]
    pub wait: bool,
}

#[derive(Args, Clone, Copy)]
pub struct ControlPlane {
    /// Go ahead although the Node runs the control plane
    #[arg(long)]
    pub allow_control_plane: bool,
}

#[derive(Args)]
pub struct DrainArguments {
    /// How long pods may take to leave [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = options::duration)]
    drain_timeout: Option<Duration>,
    /// At that time, go on with pods still there instead of failing
    #[arg(long)]
    force_drain: bool,
    /// Evict no pods
    #[arg(long, conflicts_with_all = ["drain_timeout", "force_drain"])]
    skip_drain: bool,
}

impl DrainArguments {
    pub fn spec(&self) -> Option<Drain> {
        let drain =
            Drain { timeout: self.drain_timeout.map(spell_duration), force: self.force_drain, skip: self.skip_drain };
        Some(drain).filter(|drain| *drain != Drain::default())
    }
}

/// In the units that the API takes.
pub fn spell_duration(duration: Duration) -> String {
    let (seconds, millis) = (duration.as_secs(), duration.subsec_millis());
    let parts = [(seconds / 3600, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s"), (millis.into(), "ms")];
    parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect()
}

/// An empty one, as from an unset shell variable, would select everything.
pub fn selector(text: &str) -> Result<String, String> {
    Some(text.trim().to_owned()).filter(|it| !it.is_empty()).ok_or_else(|| "it is empty: give KEY=VALUE".to_owned())
}
