//! `kubectl machine`. It only writes objects and watches them: all that touches a host is the operator's work.

mod adopt;
mod allocate;
mod bmc_address;
mod cancel;
mod cluster;
mod complete;
mod convert;
mod create;
mod describe;
mod doctor;
mod flags;
mod follow;
mod host;
mod input;
mod logs;
mod lookup;
mod operate;
mod operation;
mod orphans;
mod output;
mod preview;
mod progress;
mod register;
mod release;
mod resolve;
mod rollout;
mod spare;
mod status;
mod tend;
pub(crate) mod terminal;
mod write;

use anyhow::Result;
use clap::{Parser, Subcommand};
use machineops_crds::{MachineOperationSpec, OperationKind};

use self::cluster::Cluster;
use self::flags::DrainArguments;
pub use self::terminal::describe_error;

/// Turn servers into Nodes, replace them and give them back.
#[derive(Parser)]
#[command(name = "kubectl-machine", bin_name = "kubectl machine", version, max_term_width = 100)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the objects, or with `wide` more columns
    #[arg(short, long, global = true, value_name = "FORMAT", ignore_case = true, display_order = 900)]
    output: Option<output::Format>,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Subcommand)]
enum Command {
    /// Install or join a free Host, or make an instance of a class, and wait until it is a Ready Node
    Allocate(allocate::Arguments),
    /// Bind running Nodes to allocations, without disturbing them
    Adopt(adopt::Arguments),
    /// Drain a Node, or many in turn, and install its server afresh. The root disk is overwritten
    #[command(mut_arg("name", |name| name.required(false).required_unless_present("selector").default_value("").hide_default_value(true)))]
    #[command(mut_arg("selector", |selector| selector.conflicts_with_all(["name", "to_spare"])))]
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
        #[command(flatten)]
        many: rollout::Arguments,
    },
    /// Drain a Node and give the Host back: erased and off, or, over SSH, only taken out of the cluster
    Release(release::Arguments),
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
    /// Show the fleet by rack, and whatever needs a person
    Status(status::Arguments),
    /// Show a host's steps with their times, what it waits for, and what to run next
    Describe {
        /// A Machine, a Host, an allocation or a MachineOperation
        name: String,
    },
    /// Show the log of a host's last install or erase
    Logs(logs::Arguments),
    /// Stop an operation
    Cancel(cancel::Arguments),
    /// Start no more of a rollout, or of a pool's update
    Pause(rollout::Steering),
    /// Go on with a rollout or a pool that is paused
    Resume(rollout::Steering),
    /// Stop a rollout or a pool's update, and put back the version that its hosts ran before
    Undo(rollout::Undoing),
    /// List what this installation owns and no object accounts for
    Orphans(orphans::Arguments),
    /// Check all that an install depends on, from where the operator runs
    Doctor(doctor::Arguments),
    /// Add, import, check, offer, trust or erase Hosts
    #[command(subcommand)]
    Host(host::Command),
    /// Create an operation of any kind, or wait for one
    #[command(subcommand)]
    Operation(operation::Command),
    /// Create a MachineConfiguration
    #[command(subcommand)]
    Config(create::ConfigCommand),
    /// Create a Site
    #[command(subcommand)]
    Site(create::SiteCommand),
    /// Print our objects for upstream's manifests and for Metal3 BareMetalHosts
    Convert(convert::Arguments),
    /// Print the program that lets kubectl complete these commands
    #[command(after_help = complete::HOW)]
    Completion,
    #[command(hide = true)]
    Complete {
        #[arg(last = true)]
        words: Vec<String>,
    },
}

pub async fn run(Arguments { command, output, cluster }: Arguments) -> Result<()> {
    output.into_iter().for_each(output::choose);
    // Some commands need no cluster.
    let client = async || cluster.connect().await;
    let plain = MachineOperationSpec::new;
    let (operation, spec) = match command {
        Command::Replace { operation, to_spare: true, assume_off, drain, .. } => {
            return spare::run(&client().await?, operation, assume_off, drain.spec()).await;
        }
        Command::Replace { operation, drain, many, .. } => {
            let spec = MachineOperationSpec { drain: drain.spec(), ..plain(OperationKind::HostReplace) };
            if many.is_given() {
                return rollout::start(&client().await?, many, operation.into(), spec).await;
            }
            (operation, spec)
        }
        Command::PowerOn(operation) => (operation, plain(OperationKind::HostPowerOn)),
        Command::PowerOff(operation) => (operation, plain(OperationKind::HostPowerOff)),
        Command::Reboot(operation) => (operation, plain(OperationKind::HostHardReboot)),
        Command::Tend(command) => command.into_operation(),
        Command::Allocate(allocate) => return allocate::run(&client().await?, allocate).await,
        Command::Adopt(adopt) => return adopt::run(&client().await?, adopt).await,
        Command::Release(release) => return release::run(&client().await?, release).await,
        Command::Resolve(resolve) => return resolve::run(&client().await?, resolve).await,
        Command::Status(status) => return status::run(&client().await?, status).await,
        Command::Describe { name } => return describe::run(&client().await?, &name).await,
        Command::Logs(logs) => return logs::run(&client().await?, logs).await,
        Command::Cancel(cancel) => return cancel::run(&client().await?, cancel).await,
        Command::Pause(steering) => return rollout::steer(&client().await?, steering, true).await,
        Command::Resume(steering) => return rollout::steer(&client().await?, steering, false).await,
        Command::Undo(undoing) => return rollout::undo(&client().await?, undoing).await,
        Command::Orphans(orphans) => return orphans::run(&client().await?, orphans).await,
        Command::Doctor(doctor) => return doctor::run(&client().await?, doctor, &cluster.namespace).await,
        Command::Operation(command) => return operation::run(&client().await?, command).await,
        Command::Host(command) => return host::run(&cluster, command).await,
        Command::Config(command) => return create::configuration(&cluster, command).await,
        Command::Site(command) => return create::site(&cluster, command).await,
        Command::Convert(convert) => return convert::run(&convert, &cluster.namespace),
        Command::Completion => return complete::print_program(),
        Command::Complete { words } => return complete::run(words).await,
    };
    operate::run(&client().await?, operation, spec).await
}
