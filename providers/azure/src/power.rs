//! Start, power off and restart. None is ever forced.

use std::time::SystemTime;

use machineops_provider_sdk::web::Options;
use machineops_provider_sdk::{Action, PowerState, Progress, ProviderError, StepRequest};
use reqwest::Method;

use crate::machine::Machine;
use crate::state::{Settled, State, Work};
use crate::{Result, model};

/// An earlier replace may have deleted the VM.
fn may_be_absent(request: &StepRequest) -> bool {
    request.operation.kind == "HostReplace"
}

fn not_found(machine: &Machine) -> String {
    format!("Azure has no VM {}", machine.id.vm())
}

pub async fn preflight(machine: &Machine, request: &StepRequest) -> Result<()> {
    match machine.own_vm().await? {
        None if !may_be_absent(request) => Err(ProviderError::retry("InstanceNotFound", not_found(machine))),
        _ => Ok(()),
    }
}

pub async fn advance(
    machine: &Machine,
    request: &StepRequest,
    mut state: State,
    options: &Options,
) -> Result<Progress> {
    let was_sent = state.pending.is_some();
    match state.settle(&machine.arm).await? {
        Settled::Not(progress) => return Ok(progress),
        Settled::Failed(_, error) => return Err(error),
        _ if was_sent && request.action == Action::Reboot => return Ok(Progress::Done),
        Settled::Succeeded(_) | Settled::Idle => {}
    }
    let Some(vm) = machine.own_vm().await? else {
        return match options.has_lag_passed(*state.absent_since.get_or_insert(SystemTime::now())) {
            true if may_be_absent(request) => Ok(Progress::Done),
            true => Err(ProviderError::give_up("InstanceNotFound", not_found(machine))),
            // A poll could send a restart twice, so that is begun again instead.
            false if request.action == Action::Reboot => {
                Err(ProviderError::retry("InstanceNotFound", not_found(machine)))
            }
            false => Ok(state.wait(not_found(machine), None)),
        };
    };
    let verb = match (request.action, model::power(&vm)) {
        (Action::Reboot, _) => "restart",
        (Action::PowerOn, PowerState::On) | (Action::PowerOff, PowerState::Off) => return Ok(Progress::Done),
        // One that never got a place has no power state, and cannot be stopped.
        (Action::PowerOff, _)
            if model::provisioning_state(&vm) == "failed" && model::status(&vm, "PowerState/").is_null() =>
        {
            return Ok(Progress::Done);
        }
        (_, PowerState::Unknown) if !model::is_settled(&vm) => {
            return Ok(State::default().wait("the VM is being switched", None));
        }
        (Action::PowerOn, _) => "start",
        _ => "powerOff",
    };
    match machine.arm.change(Method::POST, &format!("{}/{verb}", machine.id.vm()), None, None).await? {
        None if request.action == Action::Reboot => Ok(Progress::Done),
        operation => Ok(state.started(Work::Power, operation)),
    }
}
