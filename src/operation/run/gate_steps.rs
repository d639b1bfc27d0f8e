//! The steps that call a hook or try a probe.

use std::time::Duration;

use machineops_crds::{Failure, FailurePolicy, TargetStatus};
use machineops_provider_sdk::{Advice, Progress, ProviderError};

use super::provider_step::{begin, failure_of, try_again};
use super::{Facts, Verdict, spell};
use crate::operation::Outcome;
use crate::operation::call::HostCall;
use crate::options::duration_or;

pub fn ask(facts: &Facts, target: &mut TargetStatus, call: HostCall) -> Verdict {
    match facts.outcome() {
        Some(Outcome::Progress(Progress::Done)) => Verdict::Done,
        Some(Outcome::Error(error)) if error.advice == Advice::GiveUp => {
            Verdict::Fail(failure_of(error, "ProbeFailed"))
        }
        Some(Outcome::Error(error)) => {
            let after = try_again(facts, target, error);
            begin(facts, target, call, after)
        }
        _ => begin(facts, target, call, Duration::ZERO),
    }
}

/// Only after a try that did not pass: the time may have gone by while the operator was down.
pub fn overdue(facts: &Facts) -> Option<Failure> {
    let target = &facts.target;
    let (reason, limit) = match (target.current_hook(), target.current_probe()) {
        (Some(hook), _) => ("HookFailed", duration_or(hook.timeout.as_ref(), 10)),
        (None, probe) => ("ProbeFailed", duration_or(probe?.timeout.as_ref(), 5)),
    };
    let last = match facts.outcome() {
        _ if target.stopping_since.is_some() => "it was stopped",
        Some(Outcome::Error(error) | Outcome::NoAccess(error)) => &error.message,
        Some(Outcome::Progress(Progress::Running { .. })) => "it was stopped",
        _ => return None,
    };
    (facts.step_age() > limit).then(|| Failure::new(reason, format!("no success within {}: {last}", spell(limit))))
}

/// The failure of a step as the operation's. `None` for a hook that may fail: that only goes into the history.
pub fn judge(facts: &Facts, target: &mut TargetStatus, failure: Failure) -> Option<Failure> {
    let Some(hook) = facts.target.current_hook() else { return Some(failure) };
    let message = format!("the hook {} failed: {}", hook.name, failure.message);
    if hook.failure_policy == Some(FailurePolicy::Ignore) {
        try_again(facts, target, &ProviderError::retry("HookFailed", message));
        return None;
    }
    Some(Failure::new("HookFailed", message))
}
