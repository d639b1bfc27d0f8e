//! `release`: permits the release of an allocation, and follows it until the Host is given back.

use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use kube::{Api, Client, ResourceExt};
use machineops_crds::{
    Erase, ErasePolicy, EraseScope, Failure, Host, Ledger, Lifecycle, Machine, MachineAllocation, Origin, Quarantine,
    Record, ReleaseRequest, Snapshot, UidRef,
};

use super::cluster::person;
use super::flags::{ControlPlane, DrainArguments, Subject, Waiting};
use super::follow::{self, Watch, allocation_hint, until_interrupted};
use super::lookup::{Found, look_up};
use super::terminal::{confirm, say};
use super::{output, preview, spare};
use crate::engine::{api, conditions};
use crate::operation::{HostSetup, only_leaves, safety};

#[derive(Args)]
pub struct Arguments {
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
    waiting: Waiting,
    #[command(flatten)]
    control_plane: ControlPlane,
    #[command(flatten)]
    drain: DrainArguments,
}

const CATCH_UP_TIME: Duration = Duration::from_secs(5);

/// Those that a new try ends.
pub const RETRIED_HOLDS: [&str; 3] = ["ReleaseFailed", "ReleaseRestored", "ProviderConflict"];

pub async fn quarantine(client: &Client, assume_off: bool) -> Result<Quarantine> {
    Ok(Quarantine { assumed_off_by: if assume_off { Some(person(client).await?) } else { None } })
}

pub async fn run(client: &Client, arguments: Arguments) -> Result<()> {
    let Arguments { subject, erase, assume_off, waiting, control_plane, drain, .. } = &arguments;
    let request = ReleaseRequest {
        drain: drain.spec(),
        quarantine: if arguments.quarantine { Some(quarantine(client, *assume_off).await?) } else { None },
        erase: *erase,
        allow_control_plane: control_plane.allow_control_plane,
        ..ReleaseRequest::default()
    };
    let found = look_up(client, &subject.name).await?;
    let allocation = allocation_of(&found, &subject.name)?;
    if is_closed(allocation) {
        ensure!(
            found.host.is_none(),
            "its allocation is over, but the claim is still there: {}",
            abandon(&subject.name)
        );
        say(format!("machineallocation/{} is already released.", allocation.name_any()));
        return output::object(allocation);
    }
    ensure!(
        request.quarantine.is_none() || !found.is_instance(),
        "only a Host can be quarantined: leave out --quarantine"
    );
    if subject.care.dry_run.is_set() {
        return rehearse(client, allocation, &request).await;
    }
    check_control_plane(&found, &request)?;
    confirm(subject.care.force, &subject.name, &format!("This {}", consequence(client, &found, &request).await?))?;
    let earlier = permit(client, allocation, &request).await?;
    conclude(client, allocation, *waiting, follow_to_the_end(client, &found, allocation, earlier)).await
}

/// The operator refuses this too, but only after the write that cannot be undone.
pub fn check_control_plane(found: &Found, request: &ReleaseRequest) -> Result<(), Failure> {
    let is_refused = |it: &&Machine| it.status.iter().any(|it| it.control_plane) && !request.allow_control_plane;
    found.machine.as_ref().filter(is_refused).map_or(Ok(()), |it| Err(safety::control_plane_refusal(&it.name_any())))
}

pub async fn rehearse(client: &Client, allocation: &MachineAllocation, asked: &ReleaseRequest) -> Result<()> {
    preview::run(client, preview::of_release(allocation, next_request(allocation, asked)?.0)).await
}

/// Ends a command that has asked for something of this allocation.
pub async fn conclude(
    client: &Client,
    allocation: &MachineAllocation,
    waiting: Waiting,
    following: impl Future<Output = Result<()>>,
) -> Result<()> {
    let hint = allocation_hint(&allocation.name_any());
    let ending = match waiting.wait {
        true => until_interrupted(&hint, following).await,
        false => {
            say(hint);
            Ok(())
        }
    };
    output::latest(client, allocation).await.and(ending)
}

pub fn is_closed(allocation: &MachineAllocation) -> bool {
    matches!(Ledger::read(allocation), Ok(Some(Ledger { closed: true, .. })))
}

fn abandon(name: &str) -> String {
    format!("run `kubectl machine resolve {name} --abandon`")
}

pub fn allocation_of<'a>(found: &'a Found, name: &str) -> Result<&'a MachineAllocation> {
    let is_orphan = found.host.iter().any(|host| host.spec.claim_ref.is_some())
        || found.machine.iter().any(|machine| machine.allocation_id().is_some());
    found.allocation.as_ref().with_context(|| match is_orphan {
        true => {
            format!("the allocation of {name} is gone: restore it, or {}", abandon(name))
        }
        false => format!("{name} is not allocated"),
    })
}

/// What a release does, to follow the word "This".
pub async fn consequence(client: &Client, found: &Found, request: &ReleaseRequest) -> Result<String> {
    let what = found.describe();
    let host = match &found.host {
        Some(host) => host,
        None if found.is_instance() => return Ok(format!("drains and deletes {what}. All on it is lost")),
        None => return Ok("withdraws the allocation".to_owned()),
    };
    let origin = Origin::of(found.allocation.as_ref()).ok().flatten();
    Ok(match &request.quarantine {
        None if only_leaves(host, origin) && !request.erase => {
            format!("drains {what} and takes it out of the cluster. Its system and its data stay")
        }
        None if !host.has_bmc() => {
            let all =
                HostSetup::read(client, host, found.allocation.as_ref()).await?.erase.disks == Some(EraseScope::All);
            format!(
                "drains {what} and erases {}. It has NO BMC: afterwards it runs only our installer, from memory. If \
                 it restarts before an allocation reimages it, only its console or its hoster can bring it back",
                if all { "EVERY ONE of its disks" } else { "its root disk" }
            )
        }
        None => match HostSetup::read(client, host, found.allocation.as_ref()).await?.erase {
            Erase { policy: Some(ErasePolicy::None), .. } if !request.erase => {
                format!("drains and powers off {what}, and erases nothing")
            }
            Erase { policy, disks } => {
                let disks = if disks == Some(EraseScope::All) { "EVERY ONE of its disks" } else { "its root disk" };
                let policy = policy.filter(|policy| *policy != ErasePolicy::None).unwrap_or_default();
                format!("drains, erases and powers off {what}. All on {disks} is lost (erase policy {policy:?})")
            }
        },
        Some(Quarantine { assumed_off_by: None }) => {
            format!("powers off and quarantines {what}, and deletes the pods that cannot be drained")
        }
        Some(Quarantine { assumed_off_by: Some(_) }) => format!(
            "quarantines {what} and deletes its pods, on your word that it is off. If it is not, its volumes may be corrupted"
        ),
    })
}

/// Returns the operation of an earlier try that failed, whose failure is not this command's.
pub async fn permit(client: &Client, shown: &MachineAllocation, asked: &ReleaseRequest) -> Result<Option<UidRef>> {
    let (allocations, name) = (Api::<MachineAllocation>::all(client.clone()), shown.name_any());
    loop {
        let current = allocations.get(&name).await?;
        ensure!(current.uid() == shown.uid(), "another allocation has taken the name {name}");
        let (request, earlier) = next_request(&current, asked)?;
        let wanted = api::edited(&current, |allocation| {
            allocation.spec.lifecycle = Lifecycle::Released;
            request.write(allocation);
        });
        match api::update(&allocations, &current, &wanted).await {
            Err(error) if api::is_stale(&error) => {}
            result => return result.map(|_| earlier),
        }
    }
}

/// What to store so that `asked` is done, and the operation of an earlier try that failed.
fn next_request(current: &MachineAllocation, asked: &ReleaseRequest) -> Result<(ReleaseRequest, Option<UidRef>)> {
    let name = current.name_any();
    let unreadable = [Snapshot::read(current).err(), Ledger::read(current).err(), ReleaseRequest::read(current).err()];
    if let Some(error) = unreadable.into_iter().flatten().next() {
        bail!("{error}. Or, to let go with nothing erased or deleted, {}", abandon(&name));
    }
    let Ledger { release: last, restored_retry, .. } = Ledger::read(current)?.unwrap_or_default();
    let stored = ReleaseRequest::read(current)?.unwrap_or_default();
    let has_failed = last.as_ref().is_some_and(|entry| entry.failure().is_some());
    let is_other_kind = (&stored.quarantine, stored.erase) != (&asked.quarantine, asked.erase);
    let request = match &last {
        _ if restored_retry == Some(stored.retry) => {
            ReleaseRequest { retry: stored.retry.saturating_add(1), ..asked.clone() }
        }
        Some(entry) if !has_failed && is_other_kind => bail!(
            "another kind of release is running. Let it end, or run `kubectl machine cancel {}`",
            entry.operation.name
        ),
        // With no flags, the command only watches a release that is running.
        Some(_) if !has_failed => ReleaseRequest { drain: asked.drain.clone().or(stored.drain), ..stored },
        // Another kind of release gets another name, in case its operation is being made right now.
        _ => {
            let is_permitted = current.spec.lifecycle == Lifecycle::Released;
            let is_new_try = has_failed || (is_permitted && is_other_kind);
            let retry = stored.retry.saturating_add(is_new_try.into()).max(asked.retry);
            ReleaseRequest { retry, ..asked.clone() }
        }
    };
    Ok((request, last.filter(|_| has_failed).map(|entry| entry.operation)))
}

pub async fn follow_to_the_end(
    client: &Client,
    found: &Found,
    allocation: &MachineAllocation,
    earlier: Option<UidRef>,
) -> Result<()> {
    follow_release(client, allocation, earlier).await?;
    match &found.host {
        Some(host) => report_host(client, host).await,
        None => {
            say(format!("machineallocation/{} is released.", allocation.name_any()));
            Ok(())
        }
    }
}

async fn follow_release(client: &Client, allocation: &MachineAllocation, earlier: Option<UidRef>) -> Result<()> {
    let name = allocation.name_any();
    let mut watch = Watch::<MachineAllocation>::new(client, UidRef::to(allocation));
    let (mut followed, mut said) = (earlier, String::new());
    let before =
        conditions::find(allocation.conditions(), "Released").filter(|it| RETRIED_HOLDS.contains(&&*it.reason));
    let mut state = watch
        .until(|state| {
            let status =
                state.status.as_ref().filter(|status| status.observed_generation == state.metadata.generation)?;
            let released = conditions::find(&status.conditions, "Released");
            let is_old_failure = status.operations.release == followed && released?.reason == "ReleaseFailed";
            let is_old_hold = before.is_some() && released == before && asks_again(state, allocation);
            (!is_old_failure && !is_old_hold).then(|| state.clone())
        })
        .await?;
    // An allocation that was being deleted goes as soon as it is released, and its operations with it.
    while let Some(current) = state {
        let operation = current.status.as_ref().and_then(|status| status.operations.release.clone());
        if let Some(operation) = operation.filter(|operation| Some(operation) != followed.as_ref()) {
            say(format!("machineoperation/{}", operation.name));
            followed = Some(operation.clone());
            match follow::operation(client, operation).await {
                Ok(Err(failure)) => {
                    // Until the allocation has recorded it, the next command would find a release that still runs.
                    let shows_it = |it: &MachineAllocation| {
                        conditions::find(it.conditions(), "Released").filter(|it| it.reason != "Releasing").map(drop)
                    };
                    let mut latest = Watch::new(client, UidRef::to(allocation));
                    let _ = tokio::time::timeout(CATCH_UP_TIME, latest.until(shows_it)).await;
                    bail!("{failure}. {}", next_commands(&current, &failure))
                }
                Err(_) if Api::<MachineAllocation>::all(client.clone()).get_opt(&name).await?.is_none() => break,
                result => drop(result?),
            }
        }
        match conditions::find(current.conditions(), "Released").map(|it| (it.reason.as_str(), &it.message)) {
            Some(("Released" | "Abandoned", _)) => break,
            Some((reason @ ("OwnershipUnknown" | "ProviderConflict" | "SnapshotMissing"), message)) => {
                bail!("{reason}: {message}")
            }
            Some(("AwaitingAllocateOperation" | "AwaitingSpare", message)) if *message != said => {
                say(message);
                said = message.clone();
            }
            _ => {}
        }
        state = watch.next().await?;
    }
    Ok(())
}

fn asks_again(now: &MachineAllocation, before: &MachineAllocation) -> bool {
    let retry = |allocation| ReleaseRequest::read(allocation).ok().flatten().unwrap_or_default().retry;
    retry(now) != retry(before)
}

fn next_commands(allocation: &MachineAllocation, failure: &Failure) -> String {
    let (name, request) = (allocation.name_any(), ReleaseRequest::read(allocation).ok().flatten().unwrap_or_default());
    let set_aside = match request.spare {
        true => format!("replace {name} --to-spare"),
        false => format!("release {name} --quarantine"),
    };
    let again = match &request.quarantine {
        None if request.erase => format!("release {name} --erase"),
        None => format!("release {name}"),
        Some(_) => set_aside.clone(),
    };
    let has_host = allocation.status.iter().flat_map(|it| &it.snapshot).any(|snapshot| snapshot.host_name.is_some());
    let otherwise = spare::suggestion(failure, &set_aside).filter(|_| has_host).unwrap_or_default();
    format!("To try again: kubectl machine {again}{otherwise}. For other ways out: kubectl machine resolve {name}")
}

/// Waits for the Host's status to catch up, so that the next command sees what this one says.
async fn report_host(client: &Client, held: &Host) -> Result<()> {
    let mut watch = Watch::<Host>::new(client, UidRef::to(held));
    let caught_up = watch.until(|host| {
        let status = host.status.as_ref().filter(|status| status.observed_generation == host.metadata.generation)?;
        let why = status.message.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        (host.claim_id() != held.claim_id()).then(|| format!(" It is {:?}{why}.", status.state))
    });
    let state = tokio::time::timeout(CATCH_UP_TIME, caught_up).await.unwrap_or(Ok(None))?;
    say(format!("Host {} is released.{}", held.name_any(), state.unwrap_or_default()));
    Ok(())
}
