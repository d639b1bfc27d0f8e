//! The steps that look at the host, or wait for it.

use std::time::Duration;

use machineops_crds::{Failure, InstallStatus, Step, TargetStatus};
use machineops_provider_sdk::{Advice, Progress};

use super::provider_step::{begin, failure_of, try_again};
use super::{Facts, Verdict, say, spell};
use crate::operation::call::HostCall;
use crate::operation::{Outcome, plan};

/// A person is waiting and nothing is disturbed yet, so a fault that lasts is reported soon.
const PREFLIGHT_ATTEMPTS: i32 = 3;

pub fn preflight(facts: &Facts, target: &mut TargetStatus) -> Verdict {
    match facts.outcome() {
        Some(Outcome::Progress(Progress::Done)) => Verdict::Done,
        Some(Outcome::Error(error)) if error.advice == Advice::GiveUp || target.attempts >= PREFLIGHT_ATTEMPTS => {
            Verdict::Fail(failure_of(error, "PreflightFailed"))
        }
        Some(Outcome::Error(error)) => {
            let after = try_again(facts, target, error);
            begin(facts, target, HostCall::Preflight, after)
        }
        _ => begin(facts, target, HostCall::Preflight, Duration::ZERO),
    }
}

/// The installer's reports are stored by the report server. Each wakes the operation.
pub fn await_installer(facts: &Facts, target: &mut TargetStatus) -> Verdict {
    if let Some(objection) = &facts.objection {
        return Verdict::Fail(objection.clone());
    }
    let refusal = target.refused_boot.as_ref().map(|why| format!(". A boot was refused: {why}")).unwrap_or_default();
    // An installer cannot call an operator that is down, so it gets time to call one that has just started.
    let listening = facts.since(facts.operator_started_at);
    let overdue = |waited: Duration, limit: Duration| waited > limit && listening > limit.min(Duration::from_secs(60));
    let timing = facts.timing;
    let (message, limit) = match &facts.target.install {
        Some(InstallStatus { done: true, .. }) => return Verdict::Done,
        Some(InstallStatus { failure: Some(failure), .. }) => {
            return Verdict::Fail(failure.clone());
        }
        Some(install) if overdue(facts.since(install.last_report_at.0), timing.report_timeout) => {
            let message = format!(
                "the installer has been silent for {}: see the host's console{refusal}",
                spell(timing.report_timeout)
            );
            return Verdict::Fail(Failure::new("InstallerSilent", message));
        }
        None if overdue(facts.step_age(), timing.boot_timeout) && was_down_during_boot(facts) => {
            let waiting = target.current().map_or(Step::WriteImage, |step| step.name);
            return Verdict::Redo(plan::boot_again(target, waiting));
        }
        None if overdue(facts.step_age(), timing.boot_timeout) => {
            let message = format!(
                "the installer did not call within {}: see the host's console, and check that it boots by UEFI with Secure \
                 Boot off, gets an address by DHCP and can reach --report-url{refusal}",
                spell(timing.boot_timeout)
            );
            return Verdict::Fail(Failure::new("InstallerTimeout", message));
        }
        Some(_) => ("the installer is at work", timing.report_timeout),
        None => ("waiting for the installer to call", timing.boot_timeout),
    };
    say(target, format!("{message}{refusal}"));
    Verdict::Go(facts.wait(timing.poll_interval.min(limit / 4)))
}

/// Then the BMC may have had nobody to read the installer from. No boot has taken the job, so another is safe.
fn was_down_during_boot(facts: &Facts) -> bool {
    let boots = facts.target.steps.iter().filter(|step| step.name == Step::BootInstaller);
    boots.filter_map(|step| step.started_at.as_ref()).next_back().is_some_and(|boot| boot.0 < facts.operator_started_at)
}
