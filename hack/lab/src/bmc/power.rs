//! `ComputerSystem.Reset`.

use std::sync::Arc;

use super::fault::Fault;
use super::parameters::Parameters;
use super::{Change, Host, Service};
use crate::hardware::{Boot, Hardware};

pub const RESET_TYPES: &[&str] = &["On", "ForceOff", "ForceRestart"];

pub fn state(host: &Host) -> &'static str {
    host.transition.unwrap_or_else(|| if host.hardware.is_on() { "On" } else { "Off" })
}

pub async fn reset(service: &Arc<Service>, mut parameters: Parameters) -> Result<(), Fault> {
    let reset_type = parameters.one_of("ResetType", RESET_TYPES)?;
    let reset_type = reset_type.ok_or_else(|| parameters.missing("ResetType"))?;
    parameters.finish()?;
    let transition = {
        let mut bmc = service.state();
        let (change, transition) = match (reset_type, state(&bmc.host)) {
            ("On", "Off") => (Change::PowerOn, "PoweringOn"),
            ("ForceOff", "On") => (Change::PowerOff, "PoweringOff"),
            ("ForceRestart", "On") => (Change::Restart, "PoweringOn"),
            (_, now) => {
                let message = format!("{reset_type} is not possible while the system is {now}.");
                return Err(Fault::conflict("ActionParameterValueConflict", message));
            }
        };
        bmc.host.transition = Some(transition);
        service.record(&mut bmc, change);
        // A task of its own, so that the change ends even if the client hangs up.
        tokio::spawn(carry_out(service.clone(), bmc.host.hardware.clone(), change))
    };
    if service.config.power_delay.is_zero()
        && let Err(error) = transition.await
    {
        tracing::error!("a power change did not end: {error}");
    }
    Ok(())
}

async fn carry_out(service: Arc<Service>, hardware: Arc<dyn Hardware>, change: Change) {
    let still_here = |host: &Host| Arc::ptr_eq(&host.hardware, &hardware);
    tokio::time::sleep(service.config.power_delay).await;
    if change != Change::PowerOn {
        hardware.power_off().await;
    }
    if change != Change::PowerOff {
        let boot = match &mut service.state().host {
            host if still_here(host) => Boot { cd: host.cd.clone(), cd_first: host.boot.consume() },
            _ => return,
        };
        if let Err(error) = hardware.power_on(boot).await {
            tracing::error!("the server did not power on: {error:#}");
        }
    }
    let host = &mut service.state().host;
    if still_here(host) {
        host.transition = None;
    }
}
