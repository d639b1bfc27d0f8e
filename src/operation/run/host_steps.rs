//! The steps that deal with the host.

use std::time::Duration;

use machineops_crds::{FailedAttempt, Failure, InstallStatus, ProviderOperation, TargetStatus};
use machineops_provider_sdk::{Advice, Checkpoint, Progress, ProviderError};
use sha2::{Digest, Sha256};

use super::{Facts, Then, Verdict, say, spell};
use crate::engine::conditions;
use crate::operation::call::{HostCall, step_id};
use crate::operation::{Outcome, plan};

/// A person is waiting and nothing is disturbed yet, so a fault that lasts is reported soon.
const PREFLIGHT_ATTEMPTS: i32 = 3;
const HISTORY_LENGTH: usize = 10;

fn failure_of(error: &ProviderError) -> Failure {
    Failure::new(&error.reason, &error.message)
}

fn begin(facts: &Facts, target: &mut TargetStatus, call: HostCall, after: Duration) -> Verdict {
    target.attempts = target.attempts.saturating_add(1);
    target.last_attempt_at = Some(conditions::seconds(facts.now));
    Verdict::Go(Then::Call { call, after })
}

/// Shows the error and keeps it in the history. Returns the wait before the next try: a second, doubled with each try,
/// unless the provider asks for longer.
fn try_again(facts: &Facts, target: &mut TargetStatus, error: &ProviderError) -> Duration {
    say(target, &error.message);
    let (reason, message) = (conditions::cut(&error.reason, 128), conditions::cut(&error.message, 512));
    if let Some(step) = target.current().map(|step| step.name)
        && target.history.last().is_none_or(|last| (last.step, &*last.message) != (step, message))
    {
        let at = conditions::seconds(facts.now);
        target.history.push(FailedAttempt { step, at, reason: reason.to_owned(), message: message.to_owned() });
        target.history.drain(..target.history.len().saturating_sub(HISTORY_LENGTH));
    }
    let own = (Duration::from_secs(1 << target.attempts.clamp(1, 16)) / 2).max(facts.poll_delay());
    // Operations that met one outage must not all come back at once.
    let chance = Sha256::digest(format!("{:?} {}", facts.operation.metadata.uid, facts.now))[0];
    let jittered = own.min(facts.timing.poll_interval).mul_f64(1.0 - f64::from(chance) / 1024.0);
    let asked = if let Advice::Retry { after } = error.advice { after } else { None };
    jittered.max(asked.unwrap_or_default().min(facts.timing.step_timeout))
}

pub fn preflight(facts: &Facts, target: &mut TargetStatus) -> Verdict {
    match facts.outcome() {
        Some(Outcome::Progress(Progress::Done)) => Verdict::Done,
        Some(Outcome::Error(error)) if error.advice == Advice::GiveUp || target.attempts >= PREFLIGHT_ATTEMPTS => {
            Verdict::Fail(failure_of(error))
        }
        Some(Outcome::Error(error)) => {
            let after = try_again(facts, target, error);
            begin(facts, target, HostCall::Preflight, after)
        }
        _ => begin(facts, target, HostCall::Preflight, Duration::ZERO),
    }
}

/// `begin` is repeated until a checkpoint is stored, and is never called after that.
pub fn provider_step(facts: &Facts, target: &mut TargetStatus, stop: Option<Failure>) -> Verdict {
    let (step, provider) = target.current().map(|step| (step.name, step.provider.clone())).unzip();
    let mut after = Duration::ZERO;
    match facts.outcome() {
        Some(Outcome::Progress(Progress::Done)) => return Verdict::Done,
        Some(Outcome::Progress(Progress::Running { checkpoint, poll_after })) => {
            target.provider_operation = Some(ProviderOperation {
                provider: provider.flatten().unwrap_or_default(),
                operation_id: step_id(facts.operation, target),
                resume_token: Some(checkpoint.0.clone()),
            });
            target.message = None;
            after = poll_after.unwrap_or_else(|| facts.poll_delay()).min(facts.timing.step_timeout);
        }
        Some(Outcome::Error(error)) if error.advice == Advice::GiveUp => {
            return Verdict::Fail(failure_of(error));
        }
        Some(Outcome::Error(error)) => after = try_again(facts, target, error),
        // This replica has no call of its own for a step that was begun, so the last leader may have.
        None if target.attempts > 0 && !facts.quiet_time.is_zero() => {
            say(target, "waiting out a request that the last leader may have sent");
            return Verdict::Go(Then::Wait(facts.quiet_time));
        }
        _ => {}
    }
    // Only after a look at the host: it may have got there while the operator was down.
    if facts.outcome().is_some() && facts.step_age() > facts.timing.step_timeout {
        let cause = target.message.as_deref().unwrap_or("the host did not get there");
        let (title, limit) = (step.map(plan::title).unwrap_or_default(), spell(facts.timing.step_timeout));
        return Verdict::Fail(Failure::new("StepTimeout", format!("the step \"{title}\" took over {limit}: {cause}")));
    }
    let checkpoint =
        target.provider_operation.as_ref().map(|handle| Checkpoint(handle.resume_token.clone().unwrap_or_default()));
    match (checkpoint, stop) {
        (Some(checkpoint), None) => Verdict::Go(Then::Call { call: HostCall::Poll(checkpoint), after }),
        (Some(checkpoint), Some(_)) => Verdict::Go(Then::Call { call: HostCall::Cancel(checkpoint), after }),
        (None, Some(cause)) => Verdict::Fail(cause),
        (None, None) => begin(facts, target, HostCall::Begin, after),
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
