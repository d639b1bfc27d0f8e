//! The steps that look at the host, or wait for it.

use std::time::Duration;

use machineops_crds::{Failure, InstallStatus, MediaFetched, Step, TargetStatus};
use machineops_provider_sdk::{Advice, Progress, ProviderError, reason};

use super::provider_step::{begin, failure_of, try_again};
use super::{Facts, Then, Verdict, say, spell};
use crate::engine::conditions;
use crate::operation::call::HostCall;
use crate::operation::{Outcome, plan};

/// A person is waiting and nothing is disturbed yet, so a fault that lasts is reported soon.
const PREFLIGHT_ATTEMPTS: i32 = 3;
const CHECK_ROUTE: &str = "check that the BMC can reach --media-url, and is licensed for virtual media";
/// Some BMCs read an image only some time after they have accepted it.
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

/// A call that only reads.
pub fn look(facts: &Facts, target: &mut TargetStatus, call: HostCall) -> Verdict {
    match facts.outcome() {
        Some(Outcome::Findings(findings)) => {
            target.findings = findings.clone();
            Verdict::Done
        }
        Some(Outcome::Progress(Progress::Done)) => Verdict::Done,
        Some(Outcome::Error(error)) if error.advice == Advice::GiveUp || has_lasted(target, error) => {
            Verdict::Fail(failure_of(error, "PreflightFailed"))
        }
        Some(Outcome::Error(error)) => {
            let after = try_again(facts, target, error);
            begin(facts, target, call, after)
        }
        _ => Verdict::Go(Then::Call { call, after: Duration::ZERO }),
    }
}

/// A plugin's operations wait until it is back.
fn has_lasted(target: &TargetStatus, error: &ProviderError) -> bool {
    target.attempts >= PREFLIGHT_ATTEMPTS && error.reason != reason::PLUGIN_UNAVAILABLE
}

pub fn await_fetch(facts: &Facts) -> Verdict {
    let limit = FETCH_TIMEOUT.min(facts.timing.step_timeout);
    match facts.target.media_fetched {
        Some(_) => Verdict::Done,
        None if facts.step_age() <= limit => Verdict::Go(facts.wait(limit / 4)),
        None => {
            let message =
                format!("the BMC accepted our media, but did not fetch it within {}: {CHECK_ROUTE}", spell(limit));
            Verdict::Fail(Failure::new("MediaNotFetched", message))
        }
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
        // Another boot loses nothing, so an operator that keeps restarting need not wait for a calm minute.
        None if facts.step_age() > timing.boot_timeout
            && listening > (timing.boot_timeout / 10).min(Duration::from_secs(60))
            && was_down_during_boot(facts) =>
        {
            let waiting = target.current().map_or(Step::WriteImage, |step| step.name);
            return Verdict::Redo(plan::boot_again(target, waiting));
        }
        None if overdue(facts.step_age(), timing.boot_timeout) => {
            let (limit, advice) = (spell(timing.boot_timeout), diagnose_silence(&facts.target));
            let message = format!("the installer did not call within {limit}. {advice}{refusal}");
            return Verdict::Fail(Failure::new("InstallerTimeout", message));
        }
        Some(_) => ("the installer is at work", timing.report_timeout),
        None => ("waiting for the installer to call", timing.boot_timeout),
    };
    say(target, format!("{message}{refusal}"));
    Verdict::Go(facts.wait(timing.poll_interval.min(limit / 4)))
}

/// A system that kexec has left without its devices never registers, and a BMC may not let go of a running host's media.
pub fn make_up_for_kexec(facts: &Facts, target: &mut TargetStatus, verdict: Verdict, is_stopped: bool) -> Verdict {
    let Some(steps) = plan::power_cycle_after_all(target).filter(|_| !is_stopped) else { return verdict };
    let limit = facts.timing.kexec_timeout.min(facts.timing.join_timeout / 2);
    let is_joining = target.current().is_some_and(|step| step.name == Step::JoinNode);
    let why = match verdict {
        Verdict::Fail(failure) if !is_joining => failure.message,
        Verdict::Go(Then::Wait(wait)) if is_joining => match time_left_to_register(facts, target, limit) {
            Some(Duration::ZERO) => format!("no Node registered within {}", spell(limit)),
            left => return Verdict::Go(facts.wait(left.map_or(wait, |left| left.min(wait)))),
        },
        verdict => return verdict,
    };
    try_again(facts, target, &ProviderError::retry("KexecGivenUp", format!("cycling the power after all: {why}")));
    Verdict::Redo(steps)
}

/// The last part of `limit` runs only from a pass that finds the cluster well and the token made. Otherwise the end of
/// an outage would cut the power of every host that had been kept from joining.
fn time_left_to_register(facts: &Facts, target: &mut TargetStatus, limit: Duration) -> Option<Duration> {
    if facts.node.is_some() || facts.twin.is_some() || matches!(facts.outcome(), Some(Outcome::Error(_))) {
        target.last_attempt_at = None;
        return None;
    }
    let last_part = limit / 4;
    let before_it = (limit - last_part).saturating_sub(facts.step_age());
    if !before_it.is_zero() {
        return Some(before_it);
    }
    let start = target.last_attempt_at.get_or_insert(conditions::seconds(facts.now));
    Some(last_part.saturating_sub(facts.since(start.0)))
}

pub fn diagnose_silence(target: &TargetStatus) -> String {
    let network = match &target.input.network {
        Some(_) => "that spec.network is right for its switch port",
        None => "that it gets an address by DHCP",
    };
    let booting = "that it boots by UEFI with Secure Boot off";
    let calling = format!("{network}, and that it can reach --report-url");
    match target.media_fetched {
        _ if target.installs_without_bmc() => format!("On the host's console, check {calling}"),
        None => format!("The BMC never fetched the boot image: {CHECK_ROUTE}"),
        Some(MediaFetched::Little) => format!(
            "The BMC fetched only a little of the boot image, so the host may not have booted it. On its console, check \
             that it starts from the virtual CD, {booting}, {calling}"
        ),
        Some(MediaFetched::Most) => {
            format!("The BMC fetched the boot image. On the host's console, check {booting}, {calling}")
        }
    }
}

/// Then the BMC may have had nobody to read the installer from. No boot has taken the job, so another is safe.
fn was_down_during_boot(facts: &Facts) -> bool {
    let boots = facts.target.steps.iter().filter(|step| step.name == Step::BootInstaller);
    boots.filter_map(|step| step.started_at.as_ref()).next_back().is_some_and(|boot| boot.0 < facts.operator_started_at)
}
