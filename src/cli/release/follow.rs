//! Follows a release until the Host is given back, or a person is needed.

use std::time::Duration;

use anyhow::{Result, bail};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Failure, Host, MachineAllocation, Record, ReleaseRequest, UidRef};

use crate::allocation::holds;
use crate::cli::follow::{self, Watch};
use crate::cli::lookup::Found;
use crate::cli::spare;
use crate::cli::terminal::say;
use crate::engine::conditions;

const CATCH_UP_TIME: Duration = Duration::from_secs(5);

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
        conditions::find(allocation.conditions(), "Released").filter(|it| holds::RETRIED.contains(&&*it.reason));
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
            Some((reason, message)) if holds::BEFORE_ANY_TRY.contains(&reason) => {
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
