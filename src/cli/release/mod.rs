//! `release`: permits the release of an allocation, and follows it until the Host is given back.

mod follow;
mod request;

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use kube::{Client, ResourceExt};
use machineops_crds::{
    Erase, ErasePolicy, EraseScope, Failure, Ledger, Machine, MachineAllocation, Origin, Quarantine, Record,
    ReleaseRequest,
};

pub use self::follow::follow_to_the_end;
use self::request::next_request;
pub use self::request::permit;
use super::cluster::person;
use super::flags::{ControlPlane, DrainArguments, Subject, Waiting};
use super::follow::{allocation_hint, until_interrupted};
use super::lookup::{Found, look_up};
use super::terminal::{confirm, say};
use super::{output, preview};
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
