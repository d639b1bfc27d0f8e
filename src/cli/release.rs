//! `release`: permits the release of an allocation, and follows it until the Host is given back.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Drain, Ending, Host, Ledger, Lifecycle, MachineAllocation, Record, ReleaseRequest, UidRef};

use super::follow::{self, Watch};
use super::resolve::resolve;
use super::terminal::{confirm, say};
use super::{Subject, until_interrupted};
use crate::engine::{api, conditions};

pub async fn run(client: &Client, subject: Subject, drain: Option<Drain>) -> Result<()> {
    let found = resolve(client, &subject.name).await?;
    let allocation = found
        .allocation
        .as_ref()
        .with_context(|| format!("{} is not allocated: there is nothing to release", subject.name))?;
    if Ledger::read(allocation)?.is_some_and(|ledger| ledger.closed) {
        say(format!("machineallocation/{} is already released.", allocation.name_any()));
        return Ok(());
    }
    let consequence = match found.host {
        Some(_) => format!("This drains, erases and powers off {}. All on its root disk is lost", found.describe()),
        None => format!("This withdraws the allocation {}", allocation.name_any()),
    };
    confirm(subject.force, &subject.name, &consequence)?;

    let earlier = permit(client, allocation, drain).await?;
    until_interrupted(async {
        follow_release(client, allocation, earlier).await?;
        let Some(host) = &found.host else {
            say(format!("machineallocation/{} is released.", allocation.name_any()));
            return Ok(());
        };
        report_host(client, host).await
    })
    .await
}

/// Returns the operation of an earlier try that failed, whose failure is not this command's.
async fn permit(client: &Client, shown: &MachineAllocation, drain: Option<Drain>) -> Result<Option<UidRef>> {
    let allocations = Api::<MachineAllocation>::all(client.clone());
    loop {
        let current = allocations.get(&shown.name_any()).await?;
        anyhow::ensure!(current.uid() == shown.uid(), "another allocation has taken the name {}", shown.name_any());
        let last = Ledger::read(&current)?.unwrap_or_default().release;
        let failed = last.filter(|entry| matches!(entry.ending, Some(Ending::Failed(_)))).map(|entry| entry.operation);
        let stored = ReleaseRequest::read(&current)?.unwrap_or_default();
        let request = match failed {
            Some(_) => ReleaseRequest { retry: stored.retry.saturating_add(1), drain: drain.clone() },
            // With no flags, the command only watches a release that is running.
            None => ReleaseRequest { drain: drain.clone().or(stored.drain), ..stored },
        };
        let wanted = api::edited(&current, |allocation| {
            allocation.spec.lifecycle = Lifecycle::Released;
            request.write(allocation);
        });
        match api::update(&allocations, &current, &wanted).await {
            Err(error) if api::is_stale(&error) => {}
            result => return result.map(|_| failed),
        }
    }
}

async fn follow_release(client: &Client, allocation: &MachineAllocation, earlier: Option<UidRef>) -> Result<()> {
    let name = allocation.name_any();
    let mut watch = Watch::<MachineAllocation>::new(client, UidRef::to(allocation));
    let (mut followed, mut said) = (earlier, String::new());
    let mut state = watch
        .until(|state| {
            let status =
                state.status.as_ref().filter(|status| status.observed_generation == state.metadata.generation)?;
            let is_news = status.operations.release != followed || followed.is_none();
            (is_news || conditions::find(&status.conditions, "Released")?.reason != "ReleaseFailed")
                .then(|| state.clone())
        })
        .await?;
    // An allocation that was being deleted goes as soon as it is released, and its operations with it.
    while let Some(current) = state {
        let operation = current.status.as_ref().and_then(|status| status.operations.release.clone());
        if let Some(operation) = operation.filter(|operation| Some(operation) != followed.as_ref()) {
            say(format!("machineoperation/{}", operation.name));
            followed = Some(operation.clone());
            match follow::operation(client, operation).await {
                Ok(Err(failure)) => bail!("{failure}. To try again: kubectl machine release {name}"),
                Err(_) if Api::<MachineAllocation>::all(client.clone()).get_opt(&name).await?.is_none() => break,
                result => drop(result?),
            }
        }
        match conditions::find(current.conditions(), "Released").map(|it| (it.reason.as_str(), &it.message)) {
            Some(("Released", _)) => break,
            Some((reason @ ("OwnershipUnknown" | "ProviderConflict"), message)) => bail!("{reason}: {message}"),
            Some(("AwaitingAllocateOperation", message)) if *message != said => {
                say(message);
                said = message.clone();
            }
            _ => {}
        }
        state = watch.next().await?;
    }
    Ok(())
}

/// Waits for the Host's status to catch up, so that the next command sees what this one says.
async fn report_host(client: &Client, held: &Host) -> Result<()> {
    let mut watch = Watch::<Host>::new(client, UidRef::to(held));
    let caught_up = watch.until(|host| {
        let status = host.status.as_ref().filter(|status| status.observed_generation == host.metadata.generation)?;
        let why = status.message.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        (host.claim_id() != held.claim_id()).then(|| format!(" It is {:?}{why}.", status.state))
    });
    let state = tokio::time::timeout(Duration::from_secs(5), caught_up).await.unwrap_or(Ok(None))?;
    say(format!("Host {} is released.{}", held.name_any(), state.unwrap_or_default()));
    Ok(())
}
