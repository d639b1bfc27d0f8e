//! `status`: one row for each Host, and below them whatever needs a person.

use anyhow::Result;
use comfy_table::{Table, presets};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Host, Machine, MachineAllocation, MachineOperation, MachinePhase, OperationPhase, keys};

use super::resolve::resolve;
use super::terminal::{printable, say};
use crate::engine::{Kind, conditions};
use crate::operation::title;

async fn all<K: Kind>(client: &Client) -> Result<Vec<K>> {
    Ok(Api::all(client.clone()).list(&ListParams::default()).await?.items)
}

pub async fn run(client: &Client, name: Option<&str>) -> Result<()> {
    let (hosts, machines, allocations): (Vec<Host>, Vec<Machine>, Vec<MachineAllocation>) = match name {
        None => tokio::try_join!(all(client), all(client), all(client))?,
        Some(name) => {
            let found = resolve(client, name).await?;
            (Vec::from_iter(found.host), Vec::from_iter(found.machine), Vec::from_iter(found.allocation))
        }
    };
    let mut operations = all::<MachineOperation>(client).await?;
    operations.retain(|operation| operation.phase() == OperationPhase::InProgress);

    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["HOST", "STATE", "POWER", "MACHINE", "PHASE", "DOING"]);
    let mut notes = Vec::new();
    for host in &hosts {
        let machine = machines.iter().find(|machine| machine.spec.host.name == host.metadata.name);
        let machine_status = machine.and_then(|machine| machine.status.as_ref());
        let operation =
            operations.iter().find(|operation| operation.labels().get(keys::HOST_UID) == host.metadata.uid.as_ref());
        let row = [
            Some(host.name_any()),
            Some(format!("{:?}", host.state())),
            Some(format!("{:?}", host.power_state())),
            machine.map(Machine::name_any),
            machine_status.map(|status| format!("{:?}", status.phase)),
            operation.and_then(doing),
        ];
        table.add_row(row.map(|cell| printable(cell.as_deref().unwrap_or("-"))));
        let trouble = machine_status.filter(|status| operation.is_none() && status.phase != MachinePhase::Ready);
        let messages = [host.status.as_ref().map(|status| &status.message), trouble.map(|status| &status.message)];
        notes.extend(messages.into_iter().flatten().flatten().map(|message| format!("{}: {message}", host.name_any())));
    }
    notes.extend(allocations.iter().filter_map(obstacle));

    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    match hosts.is_empty() {
        true if name.is_none() => say("There are no Hosts."),
        true => {}
        false => table.lines().for_each(|line| say(line.trim_end())),
    }
    if !notes.is_empty() {
        say("");
    }
    notes.into_iter().for_each(say);
    Ok(())
}

fn doing(operation: &MachineOperation) -> Option<String> {
    Some(title(operation.target()?.current()?.name).to_owned())
}

/// What an allocation is waiting for, where no operation or Machine shows it.
fn obstacle(allocation: &MachineAllocation) -> Option<String> {
    let has_host = allocation.status.as_ref()?.snapshot.is_some();
    let condition = match conditions::find(allocation.conditions(), "Released") {
        Some(released) => Some(released).filter(|released| released.status != "True" && released.reason != "Releasing"),
        None => conditions::find(allocation.conditions(), "Allocated").filter(|_| !has_host),
    }?;
    Some(format!("allocation {}: {}: {}", allocation.name_any(), condition.reason, condition.message))
}
