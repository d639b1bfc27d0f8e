//! `status`: one row for each Host and each cloud instance, and below them whatever needs a person.

use anyhow::Result;
use comfy_table::{Table, presets};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Host, Machine, MachineAllocation, MachineOperation, MachinePhase, OperationPhase, keys};

use super::lookup::look_up;
use super::terminal::{printable, say};
use crate::engine::{Kind, api, conditions};
use crate::operation::title;

async fn all<K: Kind>(client: &Client) -> Result<Vec<K>> {
    api::all(&Api::all(client.clone())).await
}

pub async fn run(client: &Client, name: Option<&str>) -> Result<()> {
    let (hosts, machines, allocations): (Vec<Host>, Vec<Machine>, Vec<MachineAllocation>) = match name {
        None => tokio::try_join!(all(client), all(client), all(client))?,
        Some(name) => {
            let found = look_up(client, name).await?;
            (Vec::from_iter(found.host), Vec::from_iter(found.machine), Vec::from_iter(found.allocation))
        }
    };
    let mut operations = all::<MachineOperation>(client).await?;
    operations.retain(|operation| operation.phase() == OperationPhase::InProgress);

    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["HOST", "STATE", "POWER", "MACHINE", "PHASE", "DOING"]);
    let mut notes = Vec::new();
    let on_hosts =
        hosts.iter().map(|host| (Some(host), machines.iter().find(|it| it.spec.host.name == host.metadata.name)));
    let in_clouds = machines.iter().filter(|machine| machine.instance().is_some()).map(|machine| (None, Some(machine)));
    for (host, machine) in on_hosts.chain(in_clouds) {
        let Some(own) = host.map(|host| &host.metadata).or(machine.map(|machine| &machine.metadata)) else { continue };
        let machine_status = machine.and_then(|machine| machine.status.as_ref());
        let operation = operations.iter().find(|operation| operation.labels().get(keys::HOST_UID) == own.uid.as_ref());
        let row = [
            host.map(Host::name_any).or(machine.and_then(Machine::instance).map(|it| format!("({})", it.provider))),
            host.map(|host| format!("{:?}", host.state())),
            host.map(|host| format!("{:?}", host.power_state())),
            machine.map(Machine::name_any),
            machine_status.map(|status| format!("{:?}", status.phase)),
            operation.and_then(doing),
        ];
        table.add_row(row.map(|cell| printable(cell.as_deref().unwrap_or("-"))));
        let trouble = machine_status.filter(|status| operation.is_none() && status.phase != MachinePhase::Ready);
        let host_status = host.and_then(|host| host.status.as_ref());
        let messages = [host_status.map(|status| &status.message), trouble.map(|status| &status.message)];
        let name = own.name.as_deref().unwrap_or_default();
        notes.extend(messages.into_iter().flatten().flatten().map(|message| format!("{name}: {message}")));
    }
    notes.extend(allocations.iter().filter_map(obstacle));

    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    match table.is_empty() {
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
