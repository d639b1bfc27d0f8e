//! `cancel`: stops an operation, and follows its clean-up.

use anyhow::{Result, bail};
use clap::Args;
use kube::{Client, ResourceExt};
use machineops_crds::{TargetStatus, UidRef};
use serde_json::json;

use super::flags::{Care, Waiting};
use super::follow::{self, operation_hint, until_interrupted};
use super::terminal::{confirm, say};
use super::write;
use super::{lookup, output};

#[derive(Args)]
pub struct Arguments {
    /// A MachineOperation, or the Machine, Host or allocation that it is for
    name: String,
    #[command(flatten)]
    care: Care,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(client: &Client, Arguments { name, care, waiting }: Arguments) -> Result<()> {
    let (_, mut operations) = lookup::operations_for(client, &name).await?;
    operations.retain(|operation| !operation.is_finished());
    let operation = match &operations[..] {
        [] => bail!("{name} is not running: there is nothing to cancel"),
        [only] => only,
        several => {
            let names: Vec<_> = several.iter().map(ResourceExt::name_any).collect();
            bail!("{name} has several operations: name one of {}", names.join(", "))
        }
    };
    let own_name = operation.name_any();
    let may_harm = operation.target().is_some_and(|it| it.is_host_touched() && TargetStatus::overwrites_disk(it));
    let loss = if may_harm { ". It has begun on the host, which may be left off, with no system" } else { "" };
    let loss = if operation.is_rollout() { ". What has started runs to its end" } else { loss };
    let consequence = format!("This stops machineoperation/{own_name}{loss}");
    if care.dry_run.is_set() {
        say(format!("{consequence} (dry run)"));
        return output::object(operation);
    }
    if may_harm {
        confirm(care.force, &name, &consequence)?;
    }
    write::patch(client, operation, json!({"spec": {"cancel": true}})).await?;
    say(format!("machineoperation/{own_name} is told to stop."));
    if waiting.wait {
        match until_interrupted(&operation_hint(&own_name), follow::operation(client, UidRef::to(operation))).await? {
            Ok(()) => say("It was too late: the operation has completed."),
            Err(failure) => say(format!("It has ended. {failure}")),
        }
    }
    output::latest(client, operation).await
}
