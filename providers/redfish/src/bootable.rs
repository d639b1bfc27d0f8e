//! Whether the host's firmware would run our boot image, which is unsigned, for x86-64 and for UEFI.

use machineops_provider_sdk::{Finding, Verdict, reason};

use crate::bmc::{Bmc, Resource};
use crate::model::{Attributed, SecureBoot, System};
use crate::processors::{self, AMD64, Processors};
use crate::{Result, boot};

const LEGACY_SETTINGS: [&str; 4] = ["Bios", "Legacy", "LegacyBios", "LegacyMode"];

/// What is unknown is no refusal.
pub async fn require(bmc: &mut Bmc, system: &Resource<System>) -> Result<()> {
    let findings = examine(bmc, system).await?;
    let broken: Vec<_> = findings.into_iter().filter(|it| it.verdict == Verdict::Broken).map(|it| it.message).collect();
    if broken.is_empty() {
        return Ok(());
    }
    Err(bmc.unsupported(format!("reports a host that cannot boot the installer: {}", broken.join("; "))))
}

pub async fn examine(bmc: &mut Bmc, system: &Resource<System>) -> Result<[Finding; 3]> {
    Ok([architecture(bmc, system).await?, boot_mode(bmc, system).await?, secure_boot(bmc, system).await?])
}

async fn architecture(bmc: &mut Bmc, system: &System) -> Result<Finding> {
    let found = match Processors::read_first(bmc, &system.processors).await {
        Ok(processors) => processors.architecture(system),
        Err(error) if [reason::BUSY, reason::UNREACHABLE].contains(&error.reason.as_str()) => return Err(error),
        Err(_) => processors::architecture(std::iter::empty(), system),
    };
    let (verdict, message) = match found {
        Some(AMD64) => (Verdict::Works, "x86-64".to_owned()),
        Some(other) => (
            Verdict::Broken,
            format!("its processor is {other}, and the installer runs only on x86-64: use another Host"),
        ),
        None => (Verdict::Warning, "the BMC does not say, and the installer runs only on x86-64".to_owned()),
    };
    Ok(Finding::new("architecture", verdict, message))
}

async fn boot_mode(bmc: &mut Bmc, system: &Resource<System>) -> Result<Finding> {
    let places = boot::places(bmc, system).await?;
    let bios = bmc.glance::<Attributed>(system.bios.get()).await?;
    let settings = bios.iter().map(|bios| &bios.attributes);
    let mut settings = settings.flat_map(|it| [&it.boot_mode, &it.supermicro_boot_mode, &it.lenovo_boot_mode]);
    let (verdict, message) = if places.iter().any(|place| !place.allowed_modes.allows("UEFI")) {
        (
            Verdict::Broken,
            "it boots only by legacy BIOS, and the installer needs UEFI: update its firmware, or use another Host",
        )
    } else if settings.any(|setting| LEGACY_SETTINGS.iter().any(|legacy| setting.is(legacy))) {
        (Verdict::Broken, "its firmware is set to legacy BIOS: set the boot mode to UEFI in the firmware's setup")
    } else if places.iter().any(|place| place.mode.is("UEFI") || place.allowed_modes.has("UEFI")) {
        (Verdict::Works, "UEFI")
    } else if system.boot.mode.is("Legacy") {
        (
            Verdict::Warning,
            "the override's mode is Legacy, which an install changes: check that the firmware is set to UEFI",
        )
    } else {
        (Verdict::Warning, "the BMC does not say: check that the firmware is set to UEFI")
    };
    Ok(Finding::new("boot mode", verdict, message))
}

async fn secure_boot(bmc: &mut Bmc, system: &System) -> Result<Finding> {
    let found = bmc.glance::<SecureBoot>(system.secure_boot.get()).await?;
    // In these modes the firmware has no key to check with, or only logs.
    let checks_nothing = |it: &SecureBoot| it.secure_boot_mode.is("SetupMode") || it.secure_boot_mode.is("AuditMode");
    let (verdict, message) = match found.and_then(|it| Some(it.secure_boot_enable.0? && !checks_nothing(&it))) {
        Some(true) => (
            Verdict::Broken,
            "Secure Boot is enabled, and the installer is not signed: turn Secure Boot off on the BMC or in the \
             firmware's setup",
        ),
        Some(false) => (Verdict::Works, "off"),
        None => (Verdict::Warning, "the BMC does not say: check that it is off, since the installer is not signed"),
    };
    Ok(Finding::new("Secure Boot", verdict, message))
}
