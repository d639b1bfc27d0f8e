//! `ComputerSystem.Reset`.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::Quirk::*;
use super::fault::Fault;
use super::parameters::Parameters;
use super::state::{Host, State, Switches};
use super::{Change, Service, boot};
use crate::hardware::Hardware;

/// So that a quirk of the time between two states has some time to show.
const SHORTEST_ODD_CHANGE: Duration = Duration::from_millis(150);

pub fn reset_types(switches: &Switches) -> &'static [&'static str] {
    match () {
        () if switches.meets(NoForceOff) => &["On", "GracefulShutdown", "PushPowerButton"],
        () if switches.meets(OnlyForceOn) => &["ForceOn", "ForceOff"],
        () => &["On", "ForceOff", "ForceRestart"],
    }
}

pub fn state(host: &Host) -> Value {
    host.transition.clone().unwrap_or_else(|| json!(if host.hardware.is_on() { "On" } else { "Off" }))
}

pub async fn reset(service: &Arc<Service>, index: usize, mut parameters: Parameters) -> Result<(), Fault> {
    let (delay, transition) = {
        let bmc = &mut *service.state();
        let reset_type = parameters.one_of("ResetType", reset_types(&bmc.switches))?;
        let reset_type = reset_type.ok_or_else(|| parameters.missing("ResetType"))?;
        parameters.finish()?;
        let change = admit(bmc, index, reset_type)?;
        let (host, switches) = (&mut bmc.hosts[index], &bmc.switches);
        host.transition = Some(match change {
            _ if switches.meets(LatePowerChange) => state(host),
            Change::PowerOff if switches.meets(OddPowerStates) => Value::Null,
            _ if switches.meets(OddPowerStates) => json!("Reset"),
            Change::PowerOff => json!("PoweringOff"),
            _ => json!("PoweringOn"),
        });
        let is_odd = switches.has_any(&[LatePowerChange, OddPowerStates]);
        let delay = service.config.power_delay.max(if is_odd { SHORTEST_ODD_CHANGE } else { Duration::ZERO });
        // A task of its own, so that the change ends even if the client hangs up.
        let transition = tokio::spawn(carry_out(service.clone(), index, host.hardware.clone(), change, delay));
        service.record(bmc, change);
        (delay, transition)
    };
    if delay.is_zero()
        && let Err(error) = transition.await
    {
        tracing::error!("a power change did not end: {error}");
    }
    Ok(())
}

fn admit(bmc: &mut State, index: usize, reset_type: &str) -> Result<Change, Fault> {
    let (host, switches) = (&mut bmc.hosts[index], &bmc.switches);
    let message = format!("{reset_type} is not possible while the system is {}.", state(host));
    let change = match (reset_type, host.transition.is_none().then(|| host.hardware.is_on())) {
        ("On" | "ForceOn", Some(false)) => Change::PowerOn,
        ("ForceOff", Some(true)) => Change::PowerOff,
        ("ForceRestart", Some(true)) => Change::Restart,
        _ if switches.meets(SameStateIsBadRequest) => return Err(Fault::bad_request("GeneralError", message)),
        _ => return Err(Fault::conflict("ActionParameterValueConflict", message)),
    };
    let is_too_soon = std::mem::replace(&mut host.was_just_turned_off, change == Change::PowerOff);
    match change {
        Change::PowerOn if is_too_soon && switches.meets(PowerOnConflictsAfterOff) => {
            Err(Fault::conflict("ActionParameterValueConflict", message))
        }
        Change::PowerOn if is_too_soon && switches.meets(PowerOnInvalidAfterOff) => {
            Err(Fault::bad_request("InvalidOperationForSystemState", message))
        }
        _ => Ok(change),
    }
}

async fn carry_out(service: Arc<Service>, index: usize, hardware: Arc<dyn Hardware>, change: Change, delay: Duration) {
    let still_here = |host: &Host| Arc::ptr_eq(&host.hardware, &hardware);
    tokio::time::sleep(delay).await;
    if change != Change::PowerOn {
        hardware.power_off().await;
    }
    let stays_off =
        change == Change::PowerOff || (change == Change::Restart && service.state().switches.meets(RestartLeavesOff));
    if !stays_off {
        let boot = match &mut *service.state() {
            State { hosts, switches, .. } if still_here(&hosts[index]) => boot::consume(&mut hosts[index], switches),
            _ => return,
        };
        if let Err(error) = hardware.power_on(boot).await {
            tracing::error!("the server did not power on: {error:#}");
        }
    }
    let host = &mut service.state().hosts[index];
    if still_here(host) {
        (host.transition, host.is_leaving_post) = (None, stays_off);
    }
}
