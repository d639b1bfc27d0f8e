//! `resolve`: shows what holds an allocation up, and ends that with a decision that is put on record.

use anyhow::{Result, ensure};
use clap::Args;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::runtime::events::EventType;
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Lifecycle, MachineAllocation, Record, ReleaseRequest, UidRef, keys};

use super::cluster::person;
use super::flags::{Subject, Waiting};
use super::follow::{Watch, until_interrupted};
use super::lookup::{Found, look_up};
use super::terminal::{confirm, say};
use super::{output, release, write};
use crate::allocation::{holds, unclaim};
use crate::engine::events::Events;
use crate::engine::{Kind, api, conditions};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// Run the release that failed again, as it was asked for
    #[arg(long)]
    retry: bool,
    /// Let go with nothing erased or deleted. A Host is quarantined; an instance and the Node are left to you
    #[arg(long, conflicts_with = "retry")]
    abandon: bool,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(client: &Client, Arguments { subject, retry, abandon, waiting }: Arguments) -> Result<()> {
    let found = look_up(client, &subject.name).await?;
    if abandon {
        return self::abandon(client, &subject, &found).await;
    }
    let allocation = release::allocation_of(&found, &subject.name)?;
    let hold = hold(allocation);
    let cause = hold.map_or("nothing holds it up".to_owned(), |hold| format!("{}: {}", hold.reason, hold.message));
    if !retry {
        say(format!("machineallocation/{}: {cause}", allocation.name_any()));
        return output::object(allocation);
    }
    let has_failed = hold.is_some_and(|it| it.type_ == "Released" && holds::RETRIED.contains(&&*it.reason));
    ensure!(has_failed, "no release of {} has failed: {cause}", subject.name);
    let mut request = ReleaseRequest { automatic: false, ..ReleaseRequest::read(allocation)?.unwrap_or_default() };
    request.retry = request.retry.saturating_add(1);
    if subject.care.dry_run.is_set() {
        return release::rehearse(client, allocation, &request).await;
    }
    let consequence = release::consequence(client, &found, &request).await?;
    confirm(subject.care.force, &subject.name, &format!("This {consequence}"))?;
    let note = format!("{} tried the release again, after {cause}", person(client).await?);
    record(client, allocation, "ReleaseRetried", &note).await?;
    let earlier = release::permit(client, allocation, &request).await?;
    release::conclude(client, allocation, waiting, release::follow_to_the_end(client, &found, allocation, earlier))
        .await
}

pub fn hold(allocation: &MachineAllocation) -> Option<&Condition> {
    let find = |type_| conditions::find(allocation.conditions(), type_);
    let unreadable = find("Allocated").filter(|allocated| allocated.status == "Unknown");
    unreadable.or(find("Released")).or(find("Allocated")).filter(|condition| condition.status != "True")
}

/// The Event goes first: with no right to record the decision, it is not made.
async fn record(client: &Client, object: &impl Kind, reason: &str, note: &str) -> Result<()> {
    Ok(Events::new(client.clone(), "kubectl-machine").store(object, EventType::Warning, reason, note).await?)
}

async fn abandon(client: &Client, subject: &Subject, found: &Found) -> Result<()> {
    let held = found.allocation.iter().any(|it| api::has_finalizer(it, keys::ALLOCATION_FINALIZER))
        || found.host.iter().any(|host| host.spec.claim_ref.is_some())
        || found.machine.iter().any(|machine| api::has_finalizer(machine, keys::ALLOCATION_FINALIZER));
    ensure!(held, "{} holds nothing: there is nothing to abandon", subject.name);
    let what = Some(found.describe()).filter(|what| !what.is_empty()).unwrap_or_else(|| subject.name.clone());
    let left = "Whatever runs there keeps running, and keeps its data and its Node";
    let consequence = format!("This lets go of {what}. {left}");
    if subject.care.dry_run.is_set() {
        say(format!("{consequence} (dry run)"));
        return output::list(found.objects());
    }
    confirm(subject.care.force, &subject.name, &consequence)?;
    let person = person(client).await?;
    let note = format!("{person} let go of {what}, with nothing erased or deleted");
    match found.allocation.as_ref().filter(|allocation| !release::is_closed(allocation)) {
        Some(allocation) => {
            let after = hold(allocation).map(|hold| format!(", after {}", hold.reason)).unwrap_or_default();
            record(client, allocation, "Abandoned", &format!("{note}{after}")).await?;
            until_interrupted("See `kubectl machine status`", abandon_allocation(client, allocation, &person)).await?;
            output::latest(client, allocation).await?;
        }
        None => free_orphans(client, found, &person, &note).await?,
    }
    say(format!("Abandoned {what}. {left}."));
    Ok(())
}

async fn abandon_allocation(client: &Client, allocation: &MachineAllocation, person: &str) -> Result<()> {
    edit(client, allocation, |allocation| {
        allocation.spec.lifecycle = Lifecycle::Released;
        allocation.annotations_mut().insert(keys::ABANDONED_BY.to_owned(), person.to_owned());
    })
    .await?;
    let has_ended = |it: &MachineAllocation| conditions::is_true(it.conditions(), "Released").then_some(());
    Watch::new(client, UidRef::to(allocation)).until(has_ended).await.map(drop)
}

/// With the allocation gone or over, no controller would do this. None may: a restore could be about to bring it back.
async fn free_orphans(client: &Client, found: &Found, person: &str, note: &str) -> Result<()> {
    if let Some(machine) = &found.machine {
        record(client, machine, "Abandoned", note).await?;
        edit(client, machine, |machine| api::set_finalizer(machine, keys::ALLOCATION_FINALIZER, false)).await?;
        api::delete(&Api::all(client.clone()), machine).await?;
    }
    if let Some(shown) = &found.host {
        record(client, shown, "Abandoned", note).await?;
        let why = format!("{person} removed its claim, and it may still be running. Its disk was not erased");
        edit(client, shown, |host| {
            if host.spec.claim_ref == shown.spec.claim_ref {
                *host = unclaim(host, Some(why.clone()));
            }
        })
        .await?;
    }
    Ok(())
}

async fn edit<K: Kind + serde::Serialize>(client: &Client, shown: &K, change: impl Fn(&mut K)) -> Result<()> {
    let infallible = |object: &mut K| {
        change(object);
        Ok(())
    };
    write::edit(client, shown, infallible).await
}
