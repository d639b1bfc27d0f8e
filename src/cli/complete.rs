//! Completion. kubectl runs `kubectl_complete-machine` with the words so far, in every shell that it supports.

use std::ffi::OsStr;
use std::time::Duration;

use anyhow::Result;
use clap::{Arg, Command, CommandFactory, FromArgMatches};
use clap_complete::engine::{self, ArgValueCompleter, CompletionCandidate};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Host, Machine, MachineAllocation, MachineClass, Site};

use super::Arguments;
use super::cluster::Cluster;
use super::terminal::say;
use crate::engine::Kind;

pub const HOW: &str = "Save it on your PATH, and make it executable:\n  \
                       kubectl machine completion > ~/.local/bin/kubectl_complete-machine\n  \
                       chmod +x ~/.local/bin/kubectl_complete-machine";
/// The last line tells kubectl not to offer files.
const NO_FILES: &str = ":4";
const CLUSTER_TIME: Duration = Duration::from_secs(2);

pub fn print_program() -> Result<()> {
    ["#!/bin/sh", r#"exec kubectl-machine complete -- "$@""#].into_iter().for_each(say);
    Ok(())
}

/// The completer cannot wait for the cluster, so it answers with the argument's ID, for the names to take its place.
fn marked(command: Command) -> Command {
    let mark = |arg: Arg| match arg.get_id().as_str() {
        id @ ("name" | "machine" | "class" | "site") => {
            let mark = format!("\0{id}");
            arg.add(ArgValueCompleter::new(move |_: &OsStr| vec![CompletionCandidate::new(&mark)]))
        }
        _ => arg,
    };
    command.mut_args(mark).mut_subcommands(marked)
}

pub async fn run(mut words: Vec<String>) -> Result<()> {
    let typed = words.pop().unwrap_or_default();
    words.insert(0, "kubectl-machine".to_owned());
    let all = words.iter().chain([&typed]).map(Into::into).collect();
    let folder = std::env::current_dir().ok();
    let found = engine::complete(&mut marked(Arguments::command()), all, words.len(), folder.as_deref());
    for candidate in found.unwrap_or_default().iter().filter(|candidate| !candidate.is_hide_set()) {
        let value = candidate.get_value().to_string_lossy();
        let names = match value.split_once('\0') {
            None if value.starts_with('-') && typed.is_empty() => Vec::new(),
            None => vec![value.to_string()],
            Some((flag, id)) => {
                let names = tokio::time::timeout(CLUSTER_TIME, names(&words, id)).await;
                names.into_iter().flatten().flatten().map(|name| format!("{flag}{name}")).collect()
            }
        };
        names.iter().filter(|name| name.starts_with(&typed)).for_each(say);
    }
    say(NO_FILES);
    Ok(())
}

async fn names(words: &[String], id: &str) -> Result<Vec<String>> {
    let matches = Arguments::command().ignore_errors(true).try_get_matches_from(words)?;
    let client = Cluster::from_arg_matches(&matches).unwrap_or_default().connect().await?;
    match id {
        "class" => of_kind::<MachineClass>(&client).await,
        "site" => of_kind::<Site>(&client).await,
        _ => {
            let (hosts, machines, allocations) = tokio::try_join!(
                of_kind::<Host>(&client),
                of_kind::<Machine>(&client),
                of_kind::<MachineAllocation>(&client)
            )?;
            Ok([hosts, machines, allocations].concat())
        }
    }
}

async fn of_kind<K: Kind>(client: &Client) -> Result<Vec<String>> {
    let found = Api::<K>::all(client.clone()).list_metadata(&ListParams::default()).await?;
    Ok(found.iter().map(ResourceExt::name_any).collect())
}
