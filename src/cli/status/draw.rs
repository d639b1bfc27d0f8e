//! A mark for each host, by rack. Below that a table, and whatever needs a person.

use std::collections::{BTreeMap, HashMap};

use comfy_table::{Table, presets};
use console::{StyledObject, style};
use kube::ResourceExt;
use machineops_crds::{Host, HostState, Machine, MachineAllocation, MachineOperation, MachinePhase, keys};

use super::Fleet;
use crate::cli::terminal::printable;
use crate::engine::conditions;
use crate::host::reach;
use crate::operation::title;

/// With more, the table has only the hosts that are busy or need a person.
const MOST_QUIET_ROWS: usize = 30;
const MOST_MARKS_IN_LINE: usize = 60;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Ready,
    Free,
    Busy,
    Amiss,
    NotOffered,
}

impl Mark {
    /// They differ without colour too.
    fn look(self) -> (StyledObject<&'static str>, &'static str) {
        match self {
            Self::Ready => (style("■").green(), "Ready"),
            Self::Free => (style("□"), "free"),
            Self::Busy => (style("»").cyan(), "busy"),
            Self::Amiss => (style("!").red().bold(), "need a person"),
            Self::NotOffered => (style("·").dim(), "not offered"),
        }
    }
}

struct Row<'a> {
    host: Option<&'a Host>,
    machine: Option<&'a Machine>,
    operation: Option<&'a MachineOperation>,
}

impl Row<'_> {
    fn cloud(&self) -> Option<String> {
        self.machine.and_then(Machine::instance).map(|instance| format!("({})", instance.provider))
    }

    fn rack(&self) -> String {
        let labelled = self.host.and_then(|host| host.labels().get(keys::RACK).cloned());
        labelled.or_else(|| self.cloud()).unwrap_or_else(|| "(no rack)".to_owned())
    }

    fn phase(&self) -> Option<MachinePhase> {
        Some(self.machine?.status.as_ref()?.phase)
    }

    fn mark(&self) -> Mark {
        let is_unreachable = self.host.is_some_and(|host| reach::fault(host, host.conditions()).is_some());
        match (self.host.map(Host::state), self.phase()) {
            _ if self.operation.is_some() => Mark::Busy,
            _ if is_unreachable => Mark::Amiss,
            (_, Some(MachinePhase::Ready)) => Mark::Ready,
            (Some(HostState::Available), _) => Mark::Free,
            (Some(HostState::Registered), _) => Mark::NotOffered,
            (Some(HostState::Discovering), _) => Mark::Busy,
            _ => Mark::Amiss,
        }
    }

    fn cells(&self, is_wide: bool) -> Vec<String> {
        let step = self.operation.and_then(|operation| operation.target()?.current());
        let usual = [
            self.host.map(Host::name_any).or_else(|| self.cloud()),
            self.host.map(|host| format!("{:?}", host.state())),
            self.host.map(|host| format!("{:?}", host.power_state())),
            self.machine.map(Machine::name_any),
            self.phase().map(|phase| format!("{phase:?}")),
            step.map(|step| title(step.name).to_owned()),
        ];
        let more = [
            self.host.and_then(|host| host.labels().get(keys::RACK).cloned()),
            self.host.and_then(|host| host.status.as_ref()?.inventory.as_ref()?.serial.clone()),
            self.machine.and_then(|machine| Some(machine.spec.allocation_ref.as_ref()?.name.clone())),
            self.host.and_then(|host| Some(host.spec.redfish.as_ref()?.url.clone())),
        ];
        let cells = usual.into_iter().chain(more.into_iter().filter(|_| is_wide));
        cells.map(|cell| printable(cell.as_deref().unwrap_or("-"))).collect()
    }

    fn notes(&self) -> Vec<String> {
        let name = self.host.map(Host::name_any).or(self.machine.map(Machine::name_any)).unwrap_or_default();
        let of_host = self.host.and_then(|host| host.status.as_ref()?.message.as_ref());
        let of_machine = self.machine.and_then(|machine| machine.status.as_ref()?.message.as_ref());
        let of_machine = of_machine.filter(|_| self.operation.is_none() && self.phase() != Some(MachinePhase::Ready));
        [of_host, of_machine].into_iter().flatten().map(|message| format!("{name}: {message}")).collect()
    }
}

fn racks(fleet: &Fleet) -> BTreeMap<String, Vec<Row<'_>>> {
    let machines: HashMap<_, _> =
        fleet.machines.iter().filter_map(|it| Some((it.spec.host.name.as_ref()?, it))).collect();
    let running: HashMap<_, _> =
        fleet.running.iter().filter_map(|it| Some((it.labels().get(keys::HOST_UID)?, it))).collect();
    let on_hosts = fleet.hosts.iter().map(|host| (Some(host), machines.get(&host.name_any()).copied(), host.uid()));
    let in_clouds = fleet.machines.iter().filter(|it| it.instance().is_some()).map(|it| (None, Some(it), it.uid()));
    let mut racks = BTreeMap::<_, Vec<_>>::new();
    for (host, machine, uid) in on_hosts.chain(in_clouds) {
        let row = Row { host, machine, operation: uid.and_then(|uid| running.get(&uid).copied()) };
        racks.entry(row.rack()).or_default().push(row);
    }
    racks
}

/// They are printable.
pub fn lines(fleet: &Fleet, is_one: bool, is_wide: bool, width: usize) -> Vec<String> {
    let racks = racks(fleet);
    let mut rows: Vec<_> = racks.values().flatten().collect();
    let map = match (is_one, rows.is_empty()) {
        (true, _) => Vec::new(),
        (false, true) => vec!["There are no Hosts.".to_owned()],
        (false, false) => map(&racks, width),
    };
    let all = rows.len();
    rows.retain(|row| is_wide || all <= MOST_QUIET_ROWS || matches!(row.mark(), Mark::Busy | Mark::Amiss));
    let left_out =
        (rows.len() < all).then(|| format!("{} quiet hosts are left out. `-o wide` lists all.", all - rows.len()));
    let table = table(&rows, is_wide).into_iter().chain(left_out).collect();
    let notes = rows.iter().flat_map(|row| row.notes()).chain(fleet.allocations.iter().filter_map(obstacle));
    let parts = [map, table, notes.map(|note| printable(&note)).collect()];
    parts.into_iter().filter(|part: &Vec<_>| !part.is_empty()).collect::<Vec<_>>().join(&String::new())
}

fn map(racks: &BTreeMap<String, Vec<Row>>, width: usize) -> Vec<String> {
    let indent = racks.keys().map(|rack| rack.chars().count()).max().unwrap_or_default() + 2;
    let (mut lines, mut counts) = (Vec::new(), BTreeMap::<_, usize>::new());
    for (rack, rows) in racks {
        for (number, part) in rows.chunks(width.saturating_sub(indent).clamp(10, MOST_MARKS_IN_LINE)).enumerate() {
            let marks: String = part.iter().map(|row| row.mark().look().0.to_string()).collect();
            lines.push(format!("{:indent$}{marks}", if number == 0 { printable(rack) } else { String::new() }));
        }
        rows.iter().for_each(|row| *counts.entry(row.mark()).or_default() += 1);
    }
    let legend = counts.into_iter().map(|(mark, count)| format!("{} {count} {}", mark.look().0, mark.look().1));
    lines.extend([String::new(), legend.collect::<Vec<_>>().join("   ").replace(" 1 need ", " 1 needs ")]);
    lines
}

fn table(rows: &[&Row], is_wide: bool) -> Vec<String> {
    let more = ["RACK", "SERIAL", "ALLOCATION", "BMC"].into_iter().filter(|_| is_wide);
    let header: Vec<_> = ["HOST", "STATE", "POWER", "MACHINE", "PHASE", "DOING"].into_iter().chain(more).collect();
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows.iter().map(|row| row.cells(is_wide)));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.lines().filter(|_| !rows.is_empty()).map(|line| line.trim_end().to_owned()).collect()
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

#[cfg(test)]
mod tests {
    use machineops_crds::{HostSpec, HostStatus};

    use super::*;

    #[test]
    fn a_large_fleet_is_a_map_and_only_the_hosts_that_need_a_look() {
        let host = |number: usize| {
            let mut host = Host::new(&format!("h{number:02}"), HostSpec::default());
            host.labels_mut().insert(keys::RACK.to_owned(), format!("r{}", number / 30));
            let state = if number == 31 { HostState::Quarantined } else { HostState::Available };
            let message = (number == 31).then(|| "it is \x1b[2Jdead".to_owned());
            Host { status: Some(HostStatus { state, message, ..HostStatus::default() }), ..host }
        };
        let fleet = Fleet { hosts: (0..33).map(host).collect(), ..Fleet::default() };
        let want = "\
r0  □□□□□□□□□□□□□□□□□□□□
    □□□□□□□□□□
r1  □!□

□ 32 free   ! 1 needs a person

HOST  STATE        POWER    MACHINE  PHASE  DOING
h31   Quarantined  Unknown  -        -      -
32 quiet hosts are left out. `-o wide` lists all.

h31: it is  [2Jdead";
        console::set_colors_enabled(false);
        assert_eq!(lines(&fleet, false, false, 24).join("\n"), want);
    }
}
