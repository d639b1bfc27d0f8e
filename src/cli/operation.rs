//! `operation create` and `operation wait`.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use clap::{ArgAction, Args, Subcommand};
use kube::{Client, ResourceExt};
use machineops_crds::{MachineOperationSpec, OperationKind};

use super::flags::{Care, DrainArguments};
use super::lookup::{self, look_up};
use super::rollout::{self, Manner};
use super::terminal::say;
use super::{operate, output};
use crate::options;

const KINDS: [OperationKind; 10] = {
    use OperationKind::*;
    [
        HostReplace,
        HostPowerOn,
        HostPowerOff,
        HostHardReboot,
        HostSoftReboot,
        HostCheck,
        HostExec,
        NodeReboot,
        AgentUpgrade,
        AgentReset,
    ]
};

#[derive(Subcommand)]
pub enum Command {
    /// Create a MachineOperation
    Create(Box<Create>),
    /// Show an operation's steps until it ends. The exit code is 1 if it fails
    Wait {
        /// A MachineOperation, or the Machine, Host or allocation that it is for
        name: String,
        /// Stop waiting after this long. The operation goes on
        #[arg(long, value_name = "DURATION", value_parser = options::duration)]
        timeout: Option<Duration>,
    },
}

#[derive(Args)]
pub struct Create {
    /// The operation's name
    #[arg(value_name = "NAME")]
    new_name: String,
    /// Such as HostReplace or NodeReboot
    #[arg(long, value_parser = kind)]
    kind: OperationKind,
    /// A Machine, a Host or an allocation
    #[arg(long, value_name = "NAME", required_unless_present = "selector", conflicts_with = "selector")]
    machine: Option<String>,
    /// One of the kind's parameters. It may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parameter)]
    parameter: Vec<(String, String)>,
    /// Follow the work to its end
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, hide_possible_values = true)]
    #[arg(default_value_t = false, default_missing_value = "true", value_name = "BOOL")]
    wait: bool,
    #[command(flatten)]
    care: Care,
    #[command(flatten)]
    limits: operate::Limits,
    #[command(flatten)]
    drain: DrainArguments,
    #[command(flatten)]
    many: rollout::Arguments,
}

fn kind(text: &str) -> Result<OperationKind, String> {
    let found = KINDS.into_iter().find(|kind| format!("{kind:?}").eq_ignore_ascii_case(text.trim()));
    found.ok_or_else(|| format!("use one of {}", KINDS.map(|kind| format!("{kind:?}")).join(", ")))
}

fn parameter(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("give KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

pub async fn run(client: &Client, command: Command) -> Result<()> {
    let (name, timeout) = match command {
        Command::Create(arguments) => return create(client, *arguments).await,
        Command::Wait { name, timeout } => (name, timeout),
    };
    let (_, operations) = lookup::operations_for(client, &name).await?;
    let operation = lookup::foremost(&operations).with_context(|| format!("{name} has no operation on record"))?;
    say(format!("machineoperation/{}", operation.name_any()));
    let followed = operate::follow_to_the_end(client, operation);
    let ending = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), followed).await;
    let ending = ending.unwrap_or_else(|_| Err(anyhow!("--timeout is over, and the operation goes on")));
    output::latest(client, operation).await.and(ending)
}

async fn create(client: &Client, arguments: Create) -> Result<()> {
    let Create { new_name, kind, machine, parameter, wait, care, limits, drain, many } = arguments;
    let asked = MachineOperationSpec {
        parameters: parameter.into_iter().collect(),
        drain: drain.spec(),
        ..MachineOperationSpec::new(kind)
    };
    let Some(name) = machine else {
        return rollout::start(client, many, Manner { name: Some(new_name), care, wait, limits }, asked).await;
    };
    let found = look_up(client, &name).await?;
    let mut draft = operate::draft(&found, &name, asked, &limits)?;
    draft.metadata.name = Some(new_name);
    operate::submit(client, &draft, &found, &name, care, wait).await
}
