//! The commands for Hosts as such, allocated or not.

mod add;
mod check;
mod consent;
mod import;
pub(super) mod row;
mod sheet;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use kube::api::ListParams;
use kube::{Api, Client};
use machineops_crds::{Host, MachineOperationSpec, OperationKind};
use serde_json::Value;

use super::cluster::Cluster;
use super::lookup::{Found, look_up};
use super::{flags, operate, output};

#[derive(Subcommand)]
pub enum Command {
    /// Register a server. That only reads from it
    Add(Box<add::Arguments>),
    /// Register the servers of a spreadsheet that was saved as CSV
    #[command(after_help = import::COLUMNS)]
    Import(import::Arguments),
    /// Report what a Host's BMC and SSH server can do for us, and what will not work. It changes nothing
    Check(check::Arguments),
    /// Let an allocation overwrite a Host's root disk
    Offer(consent::Arguments),
    /// Accept the certificate, SSH key or hardware that now answers at a Host's address
    Trust(consent::Arguments),
    /// Erase every disk of a free Host in full, so that another tenant may have it
    Erase(operate::Arguments),
}

pub async fn run(cluster: &Cluster, command: Command) -> Result<()> {
    match command {
        Command::Add(arguments) => add::run(cluster, *arguments).await,
        Command::Import(arguments) => import::run(cluster, arguments).await,
        Command::Check(arguments) => check::run(&cluster.connect().await?, arguments).await,
        Command::Erase(arguments) => {
            operate::run(&cluster.connect().await?, arguments, MachineOperationSpec::new(OperationKind::HostErase))
                .await
        }
        Command::Offer(arguments) => consent::offer(&cluster.connect().await?, arguments).await,
        Command::Trust(arguments) => consent::trust(&cluster.connect().await?, arguments).await,
    }
}

#[derive(Args)]
struct Choice {
    /// A Host, or the Machine or allocation that holds one
    #[arg(required_unless_present = "selector")]
    name: Option<String>,
    /// Every Host with these labels
    #[arg(short = 'l', long, conflicts_with = "name", value_parser = flags::selector)]
    selector: Option<String>,
}

impl Choice {
    /// Each with its description.
    async fn hosts(&self, client: &Client) -> Result<Vec<(Host, String)>> {
        let found = match (&self.name, &self.selector) {
            (Some(name), _) => {
                let found = look_up(client, name).await?;
                ensure!(found.host.is_some(), "{name} holds no Host");
                vec![found]
            }
            (None, selector) => {
                let labelled = ListParams { label_selector: selector.clone(), ..ListParams::default() };
                let hosts = Api::<Host>::all(client.clone()).list(&labelled).await?;
                hosts.into_iter().map(|host| Found { host: Some(host), ..Found::default() }).collect()
            }
        };
        ensure!(!found.is_empty(), "no Host has those labels: see `kubectl get hosts --show-labels`");
        Ok(found.into_iter().filter_map(|found| Some((found.host.clone()?, found.describe()))).collect())
    }

    /// As kubectl does: a List for a selector, even of one.
    fn print(&self, objects: Vec<Value>) -> Result<()> {
        match (&self.name, &objects[..]) {
            (Some(_), [only]) => output::object(only),
            _ => output::list(objects),
        }
    }
}
