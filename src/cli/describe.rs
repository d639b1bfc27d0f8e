//! `describe`: one host's facts, its steps with their times, what it waits for, and what to run next.

use anyhow::Result;
use console::style;
use k8s_openapi::jiff::Timestamp;
use kube::{Client, ResourceExt};
use machineops_crds::{
    Host, HostState, Installed, Lifecycle, MachineOperation, MachinePhase, OperationKind, Record, StepStatus, keys,
};
use machineops_provider_sdk::reason;
use serde_json::json;

use super::lookup::{self, Found};
use super::terminal::{say, say_field, say_styled};
use super::{operate, output, resolve};
use crate::allocation::holds;
use crate::host::reach;
use crate::operation::title;

const EARLIER_SHOWN: usize = 5;

pub async fn run(client: &Client, name: &str) -> Result<()> {
    let (found, operations) = lookup::operations_for(client, name).await?;
    if output::is_for_programs() {
        return output::list(found.objects().into_iter().chain(operations.iter().map(|it| json!(it))).collect());
    }
    if let Some(rollout) = operations.first().filter(|it| it.is_rollout()) {
        super::rollout::describe(rollout);
        return Ok(());
    }
    let (foremost, now) = (lookup::foremost(&operations), Timestamp::now());
    show_facts(&found);
    if let Some(operation) = foremost {
        say("");
        say_field("Operation", [operation.name_any(), summary(operation, now)]);
        operation.target().iter().flat_map(|target| &target.steps).for_each(|step| show_step(step, now));
        let tries = operation.target().iter().flat_map(|target| &target.history).collect::<Vec<_>>();
        say_field("Retried", tries.iter().map(|it| format!("{}: {}: {}", title(it.step), it.reason, it.message)));
        let others = operations.iter().rev().filter(|other| other.uid() != operation.uid()).take(EARLIER_SHOWN);
        say_field("Others", others.map(|other| summary(other, now)));
    }
    let Advice { label, cause, next } = advise(&found, foremost);
    say("");
    say_field(label, [cause]);
    say_field("Next", next);
    Ok(())
}

fn show_facts(Found { host, machine, allocation }: &Found) {
    let list = |parts: &[Option<String>]| parts.iter().flatten().cloned().collect::<Vec<_>>().join(", ");
    if let Some(host) = host {
        let inventory = host.status.clone().and_then(|status| status.inventory).unwrap_or_default();
        let rack = host.labels().get(keys::RACK).map(|rack| format!("rack {rack}"));
        let serial = inventory.serial.map(|serial| format!("serial {serial}"));
        say_field("Host", [list(&[Some(host.name_any()), serial, inventory.model, rack])]);
        say_field("State", [format!("{:?}, power {:?}", host.state(), host.power_state())]);
        say_field("BMC", host.spec.redfish.iter().map(|redfish| &redfish.url));
        say_field("SSH", host.spec.ssh.iter().map(|ssh| &ssh.server.host));
    }
    if let Some(machine) = machine {
        let status = machine.status.clone().unwrap_or_default();
        let instance = machine.instance().map(|it| format!("{} {}", it.provider, it.provider_id.unwrap_or_default()));
        say_field("Instance", instance);
        say_field(
            "Node",
            [list(&[Some(machine.name_any()), Some(format!("{:?}", status.phase)), status.kubelet_version])],
        );
        say_field("Image", Installed::read(machine).ok().flatten().and_then(|installed| installed.image));
    }
    say_field("Allocation", allocation.iter().map(|it| format!("{}, class {}", it.name_any(), it.spec.class_ref.name)));
}

fn summary(operation: &MachineOperation, now: Timestamp) -> String {
    let status = operation.status.clone().unwrap_or_default();
    let (verb, time) = match (status.completed_at, status.started_at) {
        (Some(time), _) => ("ended", Some(time)),
        (None, Some(time)) => ("started", Some(time)),
        (None, None) => ("created", operation.creation_timestamp()),
    };
    let phase = operation.failure().map_or(format!("{:?}", status.phase), |it| format!("Failed ({})", it.reason));
    let age = time.map_or(0.0, |time| now.duration_since(time.0).as_secs_f64());
    format!("{:?}, {phase}, {verb} {} ago", operation.spec.operation_kind, spell(age.round()))
}

fn show_step(step: &StepStatus, now: Timestamp) {
    let mark = match (&step.started_at, &step.ended_at) {
        (_, Some(_)) if step.failed => style("failed").red(),
        (_, Some(_)) => style("done").green(),
        (Some(_), None) => style("now").cyan(),
        (None, None) => style(""),
    };
    let end = step.ended_at.as_ref().map_or(now, |end| end.0);
    let took = step.started_at.as_ref().map(|start| spell(end.duration_since(start.0).as_secs_f64()));
    say_styled(format!("  {mark:<10}{:<24}{:>7}", title(step.name), took.unwrap_or_default()).trim_end());
}

fn spell(seconds: f64) -> String {
    match seconds.max(0.0) as u64 {
        0..60 if seconds.fract() > 0.0 => format!("{seconds:.1}s"),
        whole @ 0..60 => format!("{whole}s"),
        whole @ 60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole @ 3600..172_800 => format!("{}h{:02}m", whole / 3600, whole / 60 % 60),
        whole => format!("{}d", whole / 86_400),
    }
}

struct Advice {
    label: &'static str,
    cause: String,
    next: Vec<String>,
}

fn advice(label: &'static str, cause: impl Into<String>, next: &[String]) -> Advice {
    Advice { label, cause: cause.into(), next: next.iter().map(|words| format!("kubectl machine {words}")).collect() }
}

/// Of all that is amiss, what a person must see to first.
fn advise(found: &Found, operation: Option<&MachineOperation>) -> Advice {
    if let Some(operation) = operation.filter(|operation| !operation.is_finished()) {
        return while_running(operation);
    }
    if let Some(advice) = found.host.as_ref().and_then(unreachable) {
        return advice;
    }
    let allocation = found.allocation.as_ref();
    if let Some((allocation, hold)) = allocation.zip(allocation.and_then(resolve::hold)) {
        let (name, cause) = (allocation.name_any(), format!("{}: {}", hold.reason, hold.message));
        let has_failed = allocation.status.as_ref().is_some_and(|status| status.failure_reason.is_some());
        return match (allocation.spec.lifecycle, has_failed) {
            _ if hold.reason == "Released" => advice("Waits for", "nothing", &[]),
            _ if hold.message.starts_with("ControlPlaneNode") => {
                advice("Stuck on", cause, &[format!("release allocation/{name} --allow-control-plane")])
            }
            (Lifecycle::Released, _) if holds::RETRIED.contains(&hold.reason.as_str()) => {
                advice("Stuck on", cause, &[format!("resolve allocation/{name} --retry")])
            }
            // Its message names the ways out.
            (Lifecycle::Released, _) => advice("Stuck on", cause, &[]),
            (_, true) => advice("Stuck on", cause, &[format!("release allocation/{name}")]),
            (_, false) => advice("Waits for", cause, &["doctor".to_owned()]),
        };
    }
    let is_of_this_life =
        |it: &&MachineOperation| it.spec.machine_ref == found.machine.as_ref().map(ResourceExt::name_any);
    let last = operation.filter(|it| is_of_this_life(it) || found.objects().is_empty());
    if let Some((operation, failure)) = last.and_then(|operation| Some((operation, operation.failure()?))) {
        let log =
            operation.target().is_some_and(|it| it.install.is_some()).then(|| format!("logs {}", operation.name_any()));
        let mut advice = advice("Failed", failure.to_string(), &Vec::from_iter(log));
        advice.next.extend(operate::retry_command(operation));
        return advice;
    }
    match (&found.machine, &found.host) {
        (Some(machine), _) => match machine.status.as_ref().filter(|status| status.phase != MachinePhase::Ready) {
            Some(status) => {
                let cause = status.message.as_deref().unwrap_or("its Node to be Ready");
                Advice {
                    next: vec![format!("kubectl describe node {}", machine.name_any())],
                    ..advice("Waits for", cause, &[])
                }
            }
            None => advice("Waits for", "nothing", &[]),
        },
        (None, Some(host)) => while_unallocated(host),
        (None, None) => advice("Waits for", "nothing", &[]),
    }
}

fn while_running(operation: &MachineOperation) -> Advice {
    let (name, target) = (operation.name_any(), operation.target());
    let Some(status) = &operation.status else { return advice("Waits for", "the operator", &["doctor".to_owned()]) };
    let step = target.and_then(|target| target.current()).map(|step| title(step.name).to_owned());
    let detail = target.map_or(status.message.clone(), |target| target.message.clone());
    let cause = [step, detail].into_iter().flatten().collect::<Vec<_>>().join(": ");
    let has_log =
        target.is_some_and(|it| it.install.is_some()) && operation.spec.operation_kind != OperationKind::HostExec;
    let watch = if has_log { format!("logs -f {name}") } else { format!("operation wait {name}") };
    advice("Waits for", cause, &[watch, format!("cancel {name}")])
}

fn unreachable(host: &Host) -> Option<Advice> {
    let fault = reach::fault(host, host.conditions())?;
    let is_new = [reason::UNTRUSTED, reason::UNTRUSTED_HOST_KEY, reason::UNTRUSTED_BASTION_KEY, "IdentityChanged"];
    let command = if is_new.contains(&fault.reason.as_str()) { "trust" } else { "check" };
    let next = format!("host {command} {}", host.name_any());
    Some(advice("Stuck on", format!("{}: {}", fault.reason, fault.message), &[next]))
}

fn while_unallocated(host: &Host) -> Advice {
    let (name, message) = (host.name_any(), host.status.as_ref().and_then(|status| status.message.as_deref()));
    match host.state() {
        HostState::Available => advice("Waits for", "an allocation", &["allocate --class CLASS".to_owned()]),
        HostState::Discovering => advice("Waits for", message.unwrap_or("its first reading"), &["doctor".to_owned()]),
        HostState::Registered | HostState::Quarantined => {
            advice("Waits for", message.unwrap_or("your consent"), &[format!("host offer {name}")])
        }
        HostState::Claimed | HostState::Erasing => {
            advice("Stuck on", message.unwrap_or("its allocation has no Machine"), &[format!("resolve host/{name}")])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_as_exact_as_their_size_warrants() {
        let spelt = [-1.0, 0.26, 59.0, 61.5, 3660.0, 200_000.0].map(spell);
        assert_eq!(spelt, ["0s", "0.3s", "59s", "1m01s", "1h01m", "2d"]);
    }
}
