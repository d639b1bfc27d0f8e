//! `replace --to-spare`: one write asks for another Host and for this one to be set aside. The rest is watching.

use anyhow::{Context as _, Result, ensure};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Drain, Failure, Ledger, MachineAllocation, MachineClass, Record, ReleaseRequest};
use machineops_provider_sdk::reason;

use super::lookup::look_up;
use super::terminal::{confirm, say};
use super::{allocate, operate, release};
use crate::allocation::spare_name;
use crate::engine::conditions;

pub async fn run(client: &Client, arguments: operate::Arguments, assume_off: bool, drain: Option<Drain>) -> Result<()> {
    let operate::Arguments { subject, waiting, limits, .. } = arguments;
    let (found, name) = (look_up(client, &subject.name).await?, &subject.name);
    let allocation = release::allocation_of(&found, name)?;
    ensure!(!release::is_closed(allocation), "{name} is already released: see `kubectl machine status`");
    ensure!(
        found.host.is_some(),
        "{name} holds no Host. In a cloud, a plain `kubectl machine replace {name}` does this"
    );
    if Ledger::read(allocation)?.unwrap_or_default().spare.is_none() {
        let class = &allocation.spec.class_ref.name;
        let status = Api::<MachineClass>::all(client.clone()).get_opt(class).await?.and_then(|class| class.status);
        let is_ready = status.as_ref().is_some_and(|status| conditions::is_true(&status.conditions, "Ready"));
        ensure!(is_ready, "MachineClass {class} is not Ready: see `kubectl describe machineclass {class}`");
        ensure!(
            status.and_then(|status| status.free_hosts).is_some_and(|free| free > 0),
            "MachineClass {class} has no free Host. Offer one, or set this one aside with no spare: \
             kubectl machine release {name} --quarantine"
        );
    }
    let quarantine = Some(release::quarantine(client, assume_off).await?);
    let allow_control_plane = limits.control_plane.allow_control_plane;
    let request = ReleaseRequest { drain, quarantine, spare: true, allow_control_plane, ..ReleaseRequest::default() };
    if subject.care.dry_run.is_set() {
        return release::rehearse(client, allocation, &request).await;
    }
    release::check_control_plane(&found, &request)?;
    confirm(
        subject.care.force,
        name,
        &format!("This installs another Host, and {}", release::consequence(client, &found, &request).await?),
    )?;

    let earlier = release::permit(client, allocation, &request).await?;
    let spare = spare_name(allocation);
    say(format!("machineallocation/{spare} takes its place."));
    release::conclude(client, allocation, waiting, async {
        release::follow_to_the_end(client, &found, allocation, earlier).await?;
        let made = Api::<MachineAllocation>::all(client.clone()).get_opt(&spare).await?;
        let made = made.with_context(|| format!("{} has no spare: allocate one", allocation.name_any()))?;
        allocate::follow_allocation(client, &made, false).await
    })
    .await
}

/// What to add to a failure that may mean dead hardware. `command` sets the Host aside.
pub fn suggestion(failure: &Failure, command: &str) -> Option<String> {
    match failure.reason.as_str() {
        reason::UNREACHABLE | "IdentityChanged" | "HostUnmanaged" => Some(format!(
            ". If the server is dead, make sure that it is off, and run: kubectl machine {command} --assume-off"
        )),
        "StepTimeout" | "InstallerTimeout" | "InstallerSilent" | "JoinTimeout" => Some(format!(
            ". If the server is dead: kubectl machine {command}. If its BMC is dead too, add --assume-off"
        )),
        _ => None,
    }
}
