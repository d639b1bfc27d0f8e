//! A step that a provider performs. `begin` is repeated until a checkpoint is stored, and is never called after that.

use std::time::Duration;

use machineops_crds::{
    FailedAttempt, Failure, InstanceReport, OwnedResource, ProviderOperation, ScriptOutput, Step, TargetStatus,
};
use machineops_provider_sdk::{Advice, Checkpoint, Output, Progress, ProviderError, Report, reason};
use sha2::{Digest, Sha256};

use super::host_steps::diagnose_silence;
use super::{FENCED, FIRST_POLL, Facts, Then, Verdict, say, spell};
use crate::allocation;
use crate::engine::conditions;
use crate::operation::call::{HostCall, StepCall, step_id};
use crate::operation::effect::Effect;
use crate::operation::wording;
use crate::operation::{Outcome, parameters, status};

const HISTORY_LENGTH: usize = 10;

pub fn failure_of(error: &ProviderError, default_reason: &str) -> Failure {
    Failure::new(conditions::reason_or(&error.reason, default_reason), &error.message)
}

pub fn begin(facts: &Facts, target: &mut TargetStatus, call: HostCall, after: Duration) -> Verdict {
    target.attempts = target.attempts.saturating_add(1);
    target.last_attempt_at = Some(conditions::seconds(facts.now));
    Verdict::Go(Then::Call { call, after })
}

/// Shows the error and keeps it in the history. Returns the wait before the next try: a second, doubled with each try,
/// unless the provider asks for longer.
pub fn try_again(facts: &Facts, target: &mut TargetStatus, error: &ProviderError) -> Duration {
    say(target, &error.message);
    let (reason, message) =
        (conditions::reason_or(&error.reason, "ProviderError"), conditions::cut(&error.message, 512));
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

pub fn decide(facts: &Facts, target: &mut TargetStatus, stop: Option<Failure>) -> Verdict {
    let Some(step) = facts.target.current() else { return Verdict::Done };
    let provider = step.provider.clone().unwrap_or_default();
    if let Some(handle) = target.provider_operation.as_ref().filter(|handle| handle.provider != provider) {
        let message = format!("the checkpoint is from the provider {}, not {provider}", handle.provider);
        return Verdict::Fail(Failure::new("ProviderOperationMismatch", message));
    }
    let has_checkpoint = target.provider_operation.is_some();
    // The host is on its way down, where it can be neither stopped nor asked.
    let ends_system = matches!(step.name, Step::SoftReboot | Step::StartInstaller);
    if let Some(cause) = stop.as_ref().filter(|_| ends_system) {
        return Verdict::Fail(cause.clone());
    }
    let mut after = Duration::ZERO;
    match facts.outcome() {
        Some(Outcome::Error(error))
            if let Some(cause) = stop.as_ref().filter(|_| error.reason == reason::CANCELLED) =>
        {
            return Verdict::Fail(cause.clone());
        }
        Some(Outcome::Progress(Progress::Ran(output))) => return ran(facts, target, output),
        // While a system starts or stops, it turns most users away.
        Some(Outcome::NoAccess(error)) if ends_system && (has_checkpoint || target.unsure) => {
            after = try_again(facts, target, error);
        }
        // That may mean that the step was called off, which must never pass for an install or an erase.
        Some(Outcome::Progress(Progress::Done))
            if let Some(cause) = stop.as_ref().filter(|_| {
                target.stopping_since.is_some() && (target.input.instance.is_some() || facts.is_in_pool)
            }) && step.name != Step::DeleteInstance =>
        {
            return Verdict::Fail(cause.clone());
        }
        Some(Outcome::Progress(Progress::Done)) if step.name == Step::CreateInstance => {
            let message = "the provider has finished, but did not report what it made";
            return Verdict::Fail(Failure::new("OwnershipUnknown", message));
        }
        Some(Outcome::Progress(Progress::Done)) => return Verdict::Done,
        Some(Outcome::Progress(Progress::Made(report))) => {
            target.instance = Some(store_report(report));
            return Verdict::Done;
        }
        Some(Outcome::Progress(Progress::Running { checkpoint, poll_after, message })) => {
            let (operation_id, resume_token) =
                (step_id(facts.operation, target.position().unwrap_or_default()), Some(checkpoint.0.clone()));
            target.provider_operation = Some(ProviderOperation { provider, operation_id, resume_token });
            (target.message, target.unsure) = (message.as_deref().and_then(conditions::message), false);
            after =
                poll_after.map_or_else(|| facts.poll_delay(), |it| it.max(FIRST_POLL)).min(facts.timing.step_timeout);
        }
        Some(Outcome::NothingMade(error)) => {
            set_sent(target, false);
            return Verdict::Fail(failure_of(error, "PermanentPollFailure"));
        }
        // The provider may be at work, and would be left to it with nobody watching.
        Some(Outcome::NoAccess(error)) if has_checkpoint => {
            try_again(facts, target, &ProviderError::retry("ProviderAuthUnavailable", &error.message));
            if stop.is_some() {
                target.stopping_since.get_or_insert(conditions::seconds(facts.now));
            }
            let wait = facts.timing.stalled_poll_interval.min(facts.timing.step_timeout);
            return overdue(facts, target, stop).unwrap_or(Verdict::Go(facts.wait(wait)));
        }
        Some(Outcome::NoAccess(error) | Outcome::Error(error)) if error.advice == Advice::GiveUp => {
            return Verdict::Fail(given_up(target, error));
        }
        Some(Outcome::Error(error)) => {
            target.unsure |= error.advice == Advice::Verify && !has_checkpoint;
            after = try_again(facts, target, error);
        }
        // This replica has no call of its own for a step that was begun, so the last leader may have.
        None if target.attempts > 0 && !facts.quiet_time.is_zero() => {
            say(target, "waiting out a request that the last leader may have sent");
            return Verdict::Go(Then::Wait(facts.quiet_time));
        }
        None => target.unsure |= target.attempts > 0 && !has_checkpoint,
        _ => {}
    }
    // Only after a look at the host: it may have got there while the operator was down.
    if let Some(verdict) = facts.outcome().and_then(|_| overdue(facts, target, stop.clone())) {
        return verdict;
    }
    if ends_system {
        let limit = parameters::time_limit(step.name, &facts.operation.spec, &facts.timing);
        after = after.min(limit.saturating_sub(facts.step_age()));
    }
    if facts.outcome().is_some() && stop.is_none() && status::is_stalled(target, &facts.timing, facts.now) {
        after = after.max(facts.timing.stalled_poll_interval);
    }
    next_call(facts, target, stop, after)
}

fn next_call(facts: &Facts, target: &mut TargetStatus, stop: Option<Failure>, after: Duration) -> Verdict {
    let checkpoint =
        target.provider_operation.as_ref().map(|it| Checkpoint(it.resume_token.clone().unwrap_or_default()));
    let call = |call| Verdict::Go(Then::Call { call: HostCall::Step(call), after });
    match (checkpoint, stop) {
        (Some(checkpoint), None) => call(StepCall::Poll(checkpoint)),
        (Some(checkpoint), Some(cause)) => {
            let is_new = target.stopping_since.is_none();
            target.stopping_since.get_or_insert(conditions::seconds(facts.now));
            match target.current().map(|step| step.name) {
                // The instance must not join while the provider finishes it.
                Some(Step::CreateInstance) if is_new => Effect::RevokeToken.into(),
                // A fence destroys nothing.
                _ if cause.reason == FENCED => call(StepCall::Poll(checkpoint)),
                _ => call(StepCall::Cancel(checkpoint)),
            }
        }
        // It may be running on the host with nobody watching.
        (None, Some(_))
            if target.unsure && (facts.is_in_pool || (target.stopping_since.is_none() && runs_detached(target))) =>
        {
            let after = if target.stopping_since.is_some() { after } else { Duration::ZERO };
            target.stopping_since.get_or_insert(conditions::seconds(facts.now));
            Verdict::Go(Then::Call { call: HostCall::Step(StepCall::Cancel(Checkpoint(String::new()))), after })
        }
        (None, Some(cause)) => Verdict::Fail(cause),
        (None, None) if target.unsure && !facts.may_repeat => Verdict::Fail(begin_outcome_unknown()),
        (None, None) => {
            set_sent(
                target,
                !target.current().is_some_and(|step| {
                    matches!(step.name, Step::StageInstaller | Step::UnstageInstaller | Step::RunJob)
                }),
            );
            begin(facts, target, HostCall::Step(StepCall::Begin), after)
        }
    }
}

pub fn begin_outcome_unknown() -> Failure {
    let message = "the request may have reached the provider, which cannot take it twice. Look at the host";
    Failure::new("BeginOutcomeUnknown", message)
}

fn runs_detached(target: &TargetStatus) -> bool {
    target
        .current()
        .is_some_and(|it| matches!(it.name, Step::Join | Step::Exec | Step::UpgradeKubelet | Step::StageInstaller))
}

fn set_sent(target: &mut TargetStatus, sent: bool) {
    if let Some(position) = target.position() {
        target.steps[position].sent = sent;
    }
}

/// A BMC has a time limit. A cloud or a pool, which may have queued the work, has one only once the step is to stop.
fn overdue(facts: &Facts, target: &mut TargetStatus, stop: Option<Failure>) -> Option<Verdict> {
    let limit = facts.timing.step_timeout;
    if target.input.instance.is_some() || (facts.is_in_pool && target.failure.is_none()) {
        let stop = stop.filter(|_| target.stopping_since.as_ref().is_some_and(|since| facts.since(since.0) > limit))?;
        // An instance that appeared after its release had found nothing would have no owner.
        if let Some(holder) = facts.allocation.as_ref().filter(|_| target.plans(Step::CreateInstance))
            && allocation::abandoned_by(holder).is_none()
        {
            say(target, format!("{}, but the provider is still at it. {}", stop.message, allocation::way_out(holder)));
            return None;
        }
        let message = format!("{}, and the provider had not stopped after {}", stop.message, spell(limit));
        return Some(Verdict::Fail(Failure::new(stop.reason, message)));
    }
    let step = target.current()?.name;
    // The host ends these itself, and says more.
    let grace = if runs_detached(target) { limit } else { Duration::ZERO };
    let limit = parameters::time_limit(step, &facts.operation.spec, &facts.timing) + grace;
    let cause = target.message.as_deref().unwrap_or("the host did not get there");
    (facts.step_age() > limit).then(|| match step {
        Step::SoftReboot if target.plans(Step::PowerOff) => Verdict::Redo(Vec::new()),
        Step::StartInstaller => {
            let message = format!("the installer did not call within {}. {}", spell(limit), diagnose_silence(target));
            let refusal = target.refused_boot.as_ref().map(|why| format!(". A boot was refused: {why}"));
            Verdict::Fail(Failure::new("InstallerTimeout", message + &refusal.unwrap_or_default()))
        }
        _ => {
            let message = format!("the step \"{}\" took over {}: {cause}", wording::title(step), spell(limit));
            Verdict::Fail(Failure::new("StepTimeout", message))
        }
    })
}

fn ran(facts: &Facts, target: &mut TargetStatus, output: &Output) -> Verdict {
    let tail = |text: &str| text[text.ceil_char_boundary(text.len().saturating_sub(Output::TAIL_BYTES))..].to_owned();
    let (exit_code, stdout, stderr) = (output.exit_code, tail(&output.stdout), tail(&output.stderr));
    target.output = Some(ScriptOutput { exit_code, stdout, stderr });
    match exit_code {
        Some(0) => Verdict::Done,
        Some(code) => Verdict::Fail(Failure::new("ScriptFailed", format!("the script ended with status {code}"))),
        None => {
            let limit = spell(parameters::time_limit(Step::Exec, &facts.operation.spec, &facts.timing));
            Verdict::Fail(Failure::new("ScriptTimeout", format!("the script was killed after {limit}")))
        }
    }
}

fn given_up(target: &mut TargetStatus, error: &ProviderError) -> Failure {
    if target.provider_operation.is_some() {
        return failure_of(error, "PermanentPollFailure");
    }
    let failure = failure_of(error, "PermanentProviderFailure");
    if target.current().is_some_and(|step| step.name == Step::CreateInstance) {
        if target.unsure && ![reason::INSUFFICIENT_CAPACITY, reason::QUOTA_EXCEEDED].contains(&failure.reason.as_str())
        {
            return Failure::new("OwnershipUnknown", format!("{failure}. An earlier try may have made an instance"));
        }
        set_sent(target, false);
    }
    failure
}

fn store_report(report: &Report) -> InstanceReport {
    let Report { provider_id, node_provider_id, native_id, instance_type, zone, image, owned, .. } = report.clone();
    let owned_resources = owned.into_iter().map(|it| OwnedResource { id: it.id, native_id: it.native_id }).collect();
    InstanceReport { provider_id, node_provider_id, native_id, instance_type, zone, image, owned_resources }
}
