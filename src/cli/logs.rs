//! `logs`: what the installer said, as its operation keeps it.

use anyhow::{Context as _, Result};
use clap::Args;
use kube::{Client, ResourceExt};
use machineops_crds::{InstallLog, MachineOperation, OperationKind, TargetStatus, UidRef};

use super::follow::{Watch, operation_hint, until_interrupted};
use super::terminal::say;
use super::{lookup, output};

#[derive(Args)]
pub struct Arguments {
    /// A Machine, a Host, an allocation or a MachineOperation
    name: String,
    /// Go on until the operation ends
    #[arg(short, long)]
    follow: bool,
}

pub async fn run(client: &Client, Arguments { name, follow }: Arguments) -> Result<()> {
    let mut operation = find(client, &name).await?;
    say(format!("machineoperation/{}", operation.name_any()));
    let (mut watch, mut shown) = (Watch::new(client, UidRef::to(&operation)), 0);
    loop {
        if let Some(install) = operation.target().and_then(|target| target.install.as_ref()) {
            unseen(&install.log, &mut shown).into_iter().for_each(say);
        }
        if !follow || operation.is_finished() {
            break;
        }
        operation = until_interrupted(&operation_hint(&operation.name_any()), watch.next())
            .await?
            .context("the operation was deleted")?;
    }
    show_output(&operation);
    output::object(&operation)?;
    let status = operation.status.unwrap_or_default();
    let silence = if shown == 0 && operation.spec.operation_kind != OperationKind::HostExec {
        "The installer has sent no log. "
    } else {
        ""
    };
    say(format!("{silence}{:?}: {}", status.phase, status.message.unwrap_or_default()));
    Ok(())
}

pub fn show_output(operation: &MachineOperation) {
    let Some(output) = operation.target().and_then(|target| target.output.as_ref()) else { return };
    for (title, text) in [("stdout", &output.stdout), ("stderr", &output.stderr)] {
        if !text.is_empty() {
            say(format!("--- {title}"));
            text.lines().for_each(say);
        }
    }
}

/// The operation of that name, or else the host's last that runs the installer.
async fn find(client: &Client, name: &str) -> Result<MachineOperation> {
    let (_, operations) = lookup::operations_for(client, name).await?;
    let is_named = |it: &MachineOperation| name.trim().to_lowercase().rsplit('/').next() == it.metadata.name.as_deref();
    let last = operations.into_iter().rfind(|it| is_named(it) || it.target().is_some_and(TargetStatus::runs_installer));
    last.with_context(|| {
        format!("no install or erase of {name} is on record: a log goes when its operation is deleted")
    })
}

fn unseen(log: &InstallLog, shown: &mut i64) -> Vec<String> {
    let gap = (log.dropped > *shown).then(|| format!("({} lines are no longer kept)", log.dropped - *shown));
    let lines = (log.dropped..).zip(&log.lines).filter(|(number, _)| *number >= *shown).map(|(_, line)| line.clone());
    let unseen = gap.into_iter().chain(lines).collect();
    *shown = (*shown).max(log.dropped + log.lines.len() as i64);
    unseen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_is_shown_once_and_a_gap_is_named() {
        let mut shown = 0;
        let mut show = |dropped, lines: &str| {
            unseen(&InstallLog { dropped, lines: lines.split(' ').map(Into::into).collect() }, &mut shown)
        };
        assert_eq!(show(0, "a b"), ["a", "b"]);
        assert_eq!(show(1, "b c"), ["c"]);
        assert_eq!(show(5, "f"), ["(2 lines are no longer kept)", "f"]);
    }
}
