//! The boot override.

use serde_json::{Value, json};

use super::fault::Fault;
use super::parameters::Parameters;

const ENABLED: &[&str] = &["Disabled", "Once", "Continuous"];
const TARGETS: &[&str] = &["None", "Hdd", "Cd"];
const MODE: &str = "UEFI";

pub struct Override {
    enabled: &'static str,
    target: &'static str,
}

impl Override {
    pub const NONE: Self = Self { enabled: "Disabled", target: "None" };

    /// Applies a PATCH of the System: all of it or nothing.
    pub fn patch(&mut self, mut system: Parameters) -> Result<(), Fault> {
        let mut boot = system.object("Boot")?;
        system.finish()?;
        let enabled = boot.one_of("BootSourceOverrideEnabled", ENABLED)?.unwrap_or(self.enabled);
        let target = boot.one_of("BootSourceOverrideTarget", TARGETS)?.unwrap_or(self.target);
        boot.one_of("BootSourceOverrideMode", &[MODE])?;
        boot.finish()?;
        *self = Self { enabled, target };
        Ok(())
    }

    /// Tells whether the boot that starts now goes to the CD first, and uses up a `Once`.
    pub fn consume(&mut self) -> bool {
        let cd_first = self.enabled != "Disabled" && self.target == "Cd";
        if self.enabled == "Once" {
            *self = Self::NONE;
        }
        cd_first
    }

    pub fn to_json(&self) -> Value {
        json!({
            "BootSourceOverrideEnabled": self.enabled,
            "BootSourceOverrideEnabled@Redfish.AllowableValues": ENABLED,
            "BootSourceOverrideTarget": self.target,
            "BootSourceOverrideTarget@Redfish.AllowableValues": TARGETS,
            "BootSourceOverrideMode": MODE,
            "BootSourceOverrideMode@Redfish.AllowableValues": [MODE],
        })
    }
}
