//! Release: the VM with its OS disk, and then its network interface.

use std::time::SystemTime;

use machineops_provider_sdk::Progress;
use machineops_provider_sdk::web::Options;
use reqwest::Method;
use serde_json::Value;

use crate::Result;
use crate::machine::Machine;
use crate::model::{self, is_settled, provisioning_state};
use crate::state::{PAUSE, Settled, State, Work};

pub async fn advance(machine: &Machine, mut state: State, options: &Options) -> Result<Progress> {
    match state.settle(&machine.arm).await? {
        Settled::Not(progress) => return Ok(progress),
        Settled::Failed(_, error) => return Ok(state.wait(error.message, Some(PAUSE))),
        Settled::Succeeded(work) => state.is_nic_deleted |= work == Work::DeleteNic,
        Settled::Idle => {}
    }
    let vm = machine.vm().await?;
    if let Some(vm) = vm.as_ref().filter(|vm| machine.owns(vm)) {
        return delete_vm(machine, vm, state).await;
    }
    match machine.nic().await?.filter(|nic| machine.owns(nic)) {
        Some(nic) if let Some(user) = model::text(&nic, "/properties/virtualMachine/id") => {
            Ok(state.wait(format!("the network interface is still used by {user}"), None))
        }
        Some(nic) if !is_settled(&nic) => {
            Ok(state.wait(format!("the network interface is {}", provisioning_state(&nic)), None))
        }
        Some(_) => {
            Ok(state.started(Work::DeleteNic, machine.arm.change(Method::DELETE, &machine.id.nic(), None, None).await?))
        }
        // Someone else's VM under the name is proof too.
        None if state.is_nic_deleted || vm.is_some() => Ok(Progress::Done),
        None if options.has_lag_passed(*state.absent_since.get_or_insert(SystemTime::now())) => Ok(Progress::Done),
        None => Ok(state.wait("Azure shows no VM, but may be behind: looking again", None)),
    }
}

/// Takes the next step towards a deletion that keeps the VM's interfaces and data disks.
pub async fn delete_vm(machine: &Machine, vm: &Value, mut state: State) -> Result<Progress> {
    state.absent_since = None;
    let (arm, id) = (&machine.arm, machine.id.vm());
    match (model::keep_attachments(vm), provisioning_state(vm).as_str()) {
        (_, busy @ ("deleting" | "updating")) | (Some(_), busy @ "creating") => {
            Ok(state.wait(format!("the VM is {busy}"), None))
        }
        // The list of disks is sent whole, and must not drop one that has just been attached.
        (Some(update), _) => {
            let unchanged = vm["etag"].as_str().map(|etag| ("if-match", etag));
            Ok(state.started(Work::KeepAttachments, arm.change(Method::PATCH, &id, Some(&update), unchanged).await?))
        }
        (None, _) => Ok(state.started(Work::DeleteVm, arm.change(Method::DELETE, &id, None, None).await?)),
    }
}
