//! A rollout's waves, progress and state, in words.

use std::time::Duration;

use anyhow::{Result, anyhow};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{MachineOperation, OperationKind, OperationPhase, Rollout, Skipped, TargetStatus};

use crate::cli::terminal::{say, say_field, some_of};
use crate::disruption::window;
use crate::rollout::{child_name, pace, targets};

const WAVES_SHOWN: usize = 24;
const OTHERS_SHOWN: usize = 10;

fn names<'a>(targets: impl IntoIterator<Item = &'a TargetStatus>) -> Vec<String> {
    targets.into_iter().filter_map(|it| it.machine_ref.clone()).collect()
}

fn say_skipped(skipped: &[Skipped]) {
    let lines = skipped.iter().take(OTHERS_SHOWN).map(|it| format!("{}: {}", it.machine, it.why));
    let more = skipped.len().checked_sub(OTHERS_SHOWN).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    say_field("Left alone", lines.chain(more));
}

pub fn waves(pace: &Rollout, all: &[TargetStatus], skipped: &[Skipped]) -> Result<()> {
    let (waves, mut earlier) = (targets::waves(pace, &all.iter().collect::<Vec<_>>(), 0, all.len()), 0);
    for (number, wave) in (1..).zip(&waves).take(WAVES_SHOWN) {
        let domain = wave.first().and_then(|it| targets::domain(it)).map(|domain| format!("{domain}: "));
        let label = if earlier < pace.canaries() { "Canary".to_owned() } else { format!("Wave {number}") };
        say_field(&label, [format!("{}{}", domain.unwrap_or_default(), some_of(&names(wave.iter().copied())))]);
        earlier += wave.len();
    }
    say_field("Then", (earlier < all.len()).then(|| format!("{} more", all.len() - earlier)));
    say_skipped(skipped);
    let opening = pace.maintenance_window.as_ref().map(|it| window::next_opening(it, Timestamp::now())).transpose();
    say_field(
        "Starts",
        opening.map_err(|why| anyhow!(why))?.flatten().map(|at| format!("at {at}, when its window opens")),
    );
    let (count, width) = (all.len(), pace.width(all.len()));
    say(format!("{count} in {} waves, at most {width} at once, and within the disruption budget.", waves.len()));
    Ok(())
}

/// One line. It changes as each Machine ends.
pub fn progress(rollout: &MachineOperation) -> String {
    let status = rollout.status.clone().unwrap_or_default();
    let left = status.rollout.and_then(|it| u64::try_from(it.seconds_left?).ok());
    let left = left.map(|seconds| if seconds < 600 { seconds } else { seconds / 60 * 60 });
    let left = left.map(|seconds| format!(". About {} left", humantime::format_duration(Duration::from_secs(seconds))));
    format!("{}{}", status.message.unwrap_or_default(), left.unwrap_or_default())
}

pub fn describe(rollout: &MachineOperation) {
    let (name, all) = (rollout.name_any(), rollout.targets());
    say_field(
        "Rollout",
        [format!("{name}: {:?}, {:?}", rollout.spec.operation_kind, rollout.phase()), progress(rollout)],
    );
    for (label, phase) in [
        ("Complete", OperationPhase::Complete),
        ("Under way", OperationPhase::InProgress),
        ("To come", OperationPhase::Pending),
    ] {
        say_field(label, Some(some_of(&names(all.iter().filter(|it| it.phase == phase)))).filter(|it| !it.is_empty()));
    }
    let failed = all.iter().filter(|it| pace::has_failed(it)).take(OTHERS_SHOWN);
    say_field("Failed", failed.filter_map(|it| Some(format!("{}: {}", child_name(it), it.failure.as_ref()?))));
    say_skipped(rollout.status.as_ref().and_then(|it| it.rollout.as_ref()).map_or(&[], |it| &it.skipped));
    let commands = [
        ("resume", !rollout.is_finished() && rollout.spec.suspend),
        ("pause", !rollout.is_finished() && !rollout.spec.suspend),
        ("cancel", !rollout.is_finished()),
        ("undo", rollout.spec.operation_kind == OperationKind::HostReplace),
    ];
    say_field(
        "Next",
        commands.iter().filter(|(_, applies)| *applies).map(|(verb, _)| format!("kubectl machine {verb} {name}")),
    );
}
