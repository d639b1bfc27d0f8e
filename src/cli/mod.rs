//! `kubectl machine`. It only writes objects and watches them: all that touches a host is the operator's work.

mod adopt;
mod allocate;
mod check;
mod follow;
mod host;
mod logs;
mod lookup;
mod operate;
mod progress;
mod register;
mod release;
mod resolve;
mod spare;
mod status;
mod tend;
pub(crate) mod terminal;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use clap::{Args, Parser, Subcommand};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::PostParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use machineops_crds::{Drain, MachineOperationSpec, OperationKind, ReleaseRequest};

pub use self::terminal::describe_error;
use crate::engine::conditions;
use crate::options;

/// Turn servers into Nodes, replace them and give them back.
#[derive(Parser)]
#[command(name = "kubectl-machine", bin_name = "kubectl machine", version)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The kubeconfig file to use
    #[arg(long, global = true, value_name = "FILE", help_heading = "Cluster")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, help_heading = "Cluster")]
    context: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Install or join a free Host, or make an instance of a class, and wait until it is a Ready Node
    Allocate(allocate::Arguments),
    /// Bind running Nodes to allocations, without disturbing them
    Adopt(adopt::Arguments),
    /// Drain a Node and install its server afresh. The root disk is overwritten
    Replace {
        #[command(flatten)]
        operation: operate::Arguments,
        /// Install another Host instead, and power this one off and quarantine it, with nothing erased
        #[arg(long, conflicts_with_all = ["timeout", "ttl", "operation_name"])]
        to_spare: bool,
        /// For a dead BMC: take your word that the server is off. If it is not, its volumes may be corrupted
        #[arg(long, requires = "to_spare")]
        assume_off: bool,
        #[command(flatten)]
        drain: DrainArguments,
    },
    /// Drain a Node and give the Host back: erased and off, or, over SSH, only taken out of the cluster
    Release {
        #[command(flatten)]
        subject: Subject,
        /// Erase a Host that would only be taken out. With no BMC, that leaves it nothing to start from
        #[arg(long, conflicts_with = "quarantine")]
        erase: bool,
        /// Power the Host off and set it aside, with nothing erased
        #[arg(long)]
        quarantine: bool,
        /// For a dead BMC: take your word that the server is off. If it is not, its volumes may be corrupted
        #[arg(long, requires = "quarantine")]
        assume_off: bool,
        #[command(flatten)]
        drain: DrainArguments,
    },
    /// Show what holds up a release or a deletion, and end that
    Resolve(resolve::Arguments),
    /// Power a host on
    PowerOn(operate::Arguments),
    /// Cut a host's power, with no drain
    PowerOff(operate::Arguments),
    /// Cut a host's power and turn it on again, with no drain
    #[command(alias = "host-hard-reboot")]
    Reboot(operate::Arguments),
    #[command(flatten)]
    Tend(tend::Command),
    /// Show each Host, its Machine and what is being done to it
    Status {
        /// Only this Machine, Host or allocation
        name: Option<String>,
    },
    /// Show the log of a host's last install or erase
    Logs(logs::Arguments),
    /// Check, offer or trust a Host
    #[command(subcommand)]
    Host(host::Command),
}

#[derive(Args)]
struct Subject {
    /// A Machine (which has its Node's name), a Host or an allocation
    name: String,
    /// Do not ask for the name again
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
struct DrainArguments {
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
    fn spec(&self) -> Option<Drain> {
        let drain =
            Drain { timeout: self.drain_timeout.map(spell_duration), force: self.force_drain, skip: self.skip_drain };
        Some(drain).filter(|drain| *drain != Drain::default())
    }
}

/// In the units that the API takes.
fn spell_duration(duration: Duration) -> String {
    let (seconds, millis) = (duration.as_secs(), duration.subsec_millis());
    let parts = [(seconds / 3600, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s"), (millis.into(), "ms")];
    parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect()
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let client = connect(&arguments).await.context("no cluster found: set KUBECONFIG or --kubeconfig")?;
    let plain = MachineOperationSpec::new;
    match arguments.command {
        Command::Allocate(allocate) => allocate::run(&client, allocate).await,
        Command::Adopt(adopt) => adopt::run(&client, adopt).await,
        Command::Replace { operation, to_spare: true, assume_off, drain } => {
            spare::run(&client, operation.subject, assume_off, drain.spec()).await
        }
        Command::Replace { operation, drain, .. } => {
            operate::run(
                &client,
                operation,
                MachineOperationSpec { drain: drain.spec(), ..plain(OperationKind::HostReplace) },
            )
            .await
        }
        Command::Release { subject, erase, quarantine, assume_off, drain } => {
            let quarantine = if quarantine { Some(release::quarantine(&client, assume_off).await?) } else { None };
            let request = ReleaseRequest { drain: drain.spec(), quarantine, erase, ..ReleaseRequest::default() };
            release::run(&client, subject, request).await
        }
        Command::Resolve(resolve) => resolve::run(&client, resolve).await,
        Command::PowerOn(operation) => operate::run(&client, operation, plain(OperationKind::HostPowerOn)).await,
        Command::PowerOff(operation) => operate::run(&client, operation, plain(OperationKind::HostPowerOff)).await,
        Command::Reboot(operation) => operate::run(&client, operation, plain(OperationKind::HostHardReboot)).await,
        Command::Tend(command) => {
            let (operation, spec) = command.into_operation();
            operate::run(&client, operation, spec).await
        }
        Command::Status { name } => status::run(&client, name.as_deref()).await,
        Command::Logs(logs) => logs::run(&client, logs).await,
        Command::Host(command) => host::run(&client, command).await,
    }
}

async fn connect(arguments: &Arguments) -> Result<Client> {
    let options = KubeConfigOptions { context: arguments.context.clone(), ..KubeConfigOptions::default() };
    let mut config = match (&arguments.kubeconfig, &arguments.context) {
        (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
        (None, Some(_)) => Config::from_kubeconfig(&options).await?,
        (None, None) => Config::infer().await?,
    };
    // A create that was stored but answered with 504 would be sent again, and a host installed twice.
    config.default_retry = false;
    Ok(Client::try_from(config)?)
}

/// The name under which the cluster knows the person, for the record of a decision.
async fn person(client: &Client) -> Result<String> {
    let review = Api::all(client.clone()).create(&PostParams::default(), &SelfSubjectReview::default()).await?;
    let name =
        review.status.and_then(|status| status.user_info?.username).context("the cluster knows no name for you")?;
    Ok(conditions::cut(&name, 256).to_owned())
}

/// Ctrl-C stops the watching, never the work.
async fn until_interrupted<T>(watching: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        result = watching => result,
        _ = tokio::signal::ctrl_c() => bail!("interrupted. The work goes on: see `kubectl machine status`"),
    }
}
