//! `operation create` and `operation wait`.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use clap::{ArgAction, Args, Subcommand};
use kube::api::{ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Machine, MachineOperation, MachineOperationSpec, OperationKind};
use serde_json::json;

use super::flags::{self, Care, DrainArguments};
use super::lookup::{self, look_up};
use super::terminal::{say, say_wrapped};
use super::{operate, output, preview};
use crate::engine::api;
use crate::operation::depends;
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
    Create(Create),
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
    #[arg(long, value_name = "NAME", required_unless_present = "selector")]
    machine: Option<String>,
    /// Every Machine with these labels, one at a time, until one fails
    #[arg(short = 'l', long, conflicts_with = "machine", value_parser = flags::selector)]
    selector: Option<String>,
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
        Command::Create(arguments) => return create(client, arguments).await,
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
    let Create { new_name, kind, machine, selector, parameter, wait, care, limits, drain } = arguments;
    let mut names = Vec::from_iter(machine);
    if let Some(selector) = &selector {
        let machines = Api::<Machine>::all(client.clone()).list(&ListParams::default().labels(selector)).await?;
        names.extend(machines.iter().map(|machine| format!("machine/{}", machine.name_any())));
        ensure!(!names.is_empty(), "no Machine has those labels: see `kubectl get machines --show-labels`");
    }
    let asked = MachineOperationSpec {
        parameters: parameter.into_iter().collect(),
        drain: drain.spec(),
        ..MachineOperationSpec::new(kind)
    };
    let (mut drafts, mut described) = (Vec::<MachineOperation>::new(), Vec::new());
    for (number, name) in (1..).zip(&names) {
        let found = look_up(client, name).await?;
        let mut draft = operate::draft(&found, name, asked.clone(), &limits)?;
        draft.metadata.name = Some(if selector.is_some() { format!("{new_name}-{number}") } else { new_name.clone() });
        draft.spec.depends_on.extend(drafts.last().map(ResourceExt::name_any));
        drafts.push(draft);
        described.push(found.describe());
    }
    if care.dry_run.is_set() {
        return preview::run(client, drafts.iter().map(|draft| preview::of_operation(&draft.spec)).collect()).await;
    }
    let answer = if selector.is_some() { &new_name } else { &names[0] };
    operate::ask(care.force, answer, kind, &described.join("; "))?;

    let operations = Api::<MachineOperation>::all(client.clone());
    let existing = api::all(&operations).await?;
    for name in drafts.iter().map(ResourceExt::name_any) {
        ensure!(existing.iter().all(|it| it.name_any() != name), "machineoperation/{name} exists: choose another name");
        // What an interrupted command left would start with no question.
        if let Some(armed) = existing.iter().find(|it| depends::is_waiting_for(it, &name)) {
            bail!("machineoperation/{} waits for a {name}: delete it, or choose another name", armed.name_any());
        }
    }
    // The first is made last. Until then the others wait for it, so an interrupted command starts nothing.
    for draft in drafts.iter_mut().rev() {
        *draft = operations.create(&PostParams::default(), draft).await?;
    }
    let mut ending = Ok(());
    for (operation, what) in drafts.iter_mut().zip(described) {
        say_wrapped(format!("{what}: machineoperation/{}", operation.name_any()));
        if wait && ending.is_ok() {
            ending = operate::follow_to_the_end(client, operation).await;
            *operation = operations.get_opt(&operation.name_any()).await?.unwrap_or_else(|| operation.clone());
        }
    }
    match selector {
        Some(_) => output::list(drafts.iter().map(|operation| json!(operation)).collect()),
        None => output::object(&drafts[0]),
    }
    .and(ending)
}
