//! `status`: the fleet at a glance.

mod draw;

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use kube::api::{ListParams, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Host, Machine, MachineAllocation, MachineOperation, OperationPhase};
use serde_json::{Value, json};

use super::lookup::look_up;
use super::terminal::{describe_error, printable, say_styled, screen, width};
use super::{flags, output};
use crate::engine::Kind;

const LEAST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Arguments {
    /// Only this Machine, Host or allocation
    name: Option<String>,
    /// Only the Hosts and cloud Machines with these labels
    #[arg(short = 'l', long, conflicts_with = "name", value_parser = flags::selector)]
    selector: Option<String>,
    /// Draw it again at each change
    #[arg(short, long)]
    watch: bool,
}

#[derive(Default)]
struct Fleet {
    hosts: Vec<Host>,
    /// Those of the Hosts, and those in clouds.
    machines: Vec<Machine>,
    allocations: Vec<MachineAllocation>,
    running: Vec<MachineOperation>,
}

async fn list<K: Kind>(client: &Client, selector: Option<&str>) -> Result<Vec<K>> {
    let params = ListParams { label_selector: selector.map(str::to_owned), ..ListParams::default() };
    Ok(Api::all(client.clone()).list(&params).await?.items)
}

impl Fleet {
    async fn read(client: &Client, arguments: &Arguments) -> Result<Self> {
        let mut fleet = Self { running: list(client, None).await?, ..Self::default() };
        fleet.running.retain(|operation| operation.phase() == OperationPhase::InProgress);
        match (&arguments.name, arguments.selector.as_deref()) {
            (Some(name), _) => {
                let found = look_up(client, name).await?;
                fleet.hosts.extend(found.host);
                fleet.machines.extend(found.machine);
                fleet.allocations.extend(found.allocation);
            }
            (None, None) => {
                (fleet.hosts, fleet.machines, fleet.allocations) =
                    tokio::try_join!(list(client, None), list(client, None), list(client, None))?;
            }
            (None, selector) => {
                let (hosts, all, selected) = tokio::try_join!(
                    list::<Host>(client, selector),
                    list::<Machine>(client, None),
                    list::<Machine>(client, selector)
                )?;
                let names: std::collections::BTreeSet<_> = hosts.iter().map(Host::name_any).collect();
                let on_hosts =
                    all.into_iter().filter(|it| it.spec.host.name.as_ref().is_some_and(|it| names.contains(it)));
                fleet.machines = on_hosts.chain(selected.into_iter().filter(|it| it.instance().is_some())).collect();
                fleet.hosts = hosts;
            }
        }
        Ok(fleet)
    }

    fn objects(&self) -> Vec<Value> {
        let hosts = self.hosts.iter().map(|it| json!(it));
        hosts
            .chain(self.machines.iter().map(|it| json!(it)))
            .chain(self.allocations.iter().map(|it| json!(it)))
            .collect()
    }
}

fn changes<K: Kind>(client: &Client) -> BoxStream<'static, ()> {
    watcher(Api::<PartialObjectMeta<K>>::all(client.clone()), watcher::Config::default())
        .default_backoff()
        .map(drop)
        .boxed()
}

pub async fn run(client: &Client, arguments: Arguments) -> Result<()> {
    let mut changes = stream::select_all([
        changes::<Host>(client),
        changes::<Machine>(client),
        changes::<MachineAllocation>(client),
        changes::<MachineOperation>(client),
    ]);
    let (mut shown, mut printed) = (None, None);
    loop {
        let start = Instant::now();
        let lines = match Fleet::read(client, &arguments).await {
            Ok(fleet) if output::is_for_programs() => {
                let objects = fleet.objects();
                if printed.replace(objects.clone()).as_ref() != Some(&objects) {
                    output::list(objects)?;
                }
                Vec::new()
            }
            Ok(fleet) => draw::lines(&fleet, arguments.name.is_some(), output::is_wide(), width()),
            Err(error) if shown.is_none() => return Err(error),
            Err(error) => vec![printable(&format!("Still watching, after: {}", describe_error(&error)))],
        };
        if shown.as_ref() != Some(&lines) {
            match arguments.watch && !output::is_for_programs() {
                true if screen().is_term() => screen().clear_screen()?,
                true if shown.is_some() => screen().write_line("")?,
                _ => {}
            }
            lines.iter().for_each(|line| say_styled(line));
        }
        if !arguments.watch {
            return Ok(());
        }
        shown = Some(lines);
        // A large fleet is read less often, so that watching it stays a small load on the API server.
        tokio::join!(changes.next(), tokio::time::sleep(LEAST_PAUSE.max(start.elapsed() * 10)));
        while changes.next().now_or_never().flatten().is_some() {}
    }
}
