//! The write that permits a release, or asks for another try.

use anyhow::{Result, bail};
use kube::{Client, ResourceExt};
use machineops_crds::{Ledger, Lifecycle, MachineAllocation, Record, ReleaseRequest, Snapshot, UidRef};

use super::abandon;
use crate::cli::write;

/// Returns the operation of an earlier try that failed, whose failure is not this command's.
pub async fn permit(client: &Client, shown: &MachineAllocation, asked: &ReleaseRequest) -> Result<Option<UidRef>> {
    let ask = |allocation: &mut MachineAllocation| {
        let (request, earlier) = next_request(allocation, asked)?;
        allocation.spec.lifecycle = Lifecycle::Released;
        request.write(allocation);
        Ok(earlier)
    };
    write::edit(client, shown, ask).await
}

/// What to store so that `asked` is done, and the operation of an earlier try that failed.
pub fn next_request(current: &MachineAllocation, asked: &ReleaseRequest) -> Result<(ReleaseRequest, Option<UidRef>)> {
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
