//! The next move of an operation that has started. Nothing here has a client or a clock.

mod cluster_steps;
mod gate_steps;
mod host_steps;
mod provider_step;
mod removal;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use machineops_crds::{
    Failure, Lifecycle, Machine, MachineAllocation, MachineOperation, OperationKind, Step, StepStatus, TargetStatus,
};
use machineops_provider_sdk::Action;

pub use self::provider_step::begin_outcome_unknown;
use super::call::HostCall;
use super::effect::Effect;
use super::{Outcome, plan};
use crate::engine::api::is_deleting;
use crate::engine::calls::Call;
use crate::engine::conditions;
use crate::operation::wording;
use crate::options::{self, Timing};

const FENCED: &str = "AllocationFenced";
const FIRST_POLL: Duration = Duration::from_millis(100);
/// For a change of power that no further step waits for.
const UNHURRIED_POLL: Duration = Duration::from_secs(1);

pub struct Facts<'a> {
    pub operation: &'a MachineOperation,
    pub target: TargetStatus,
    pub last: Call<Outcome>,
    pub allocation: Option<Arc<MachineAllocation>>,
    pub is_fenced: bool,
    /// The provider allows the current step to be begun twice.
    pub may_repeat: bool,
    /// The current step is for a Host's `spec.external`.
    pub is_in_pool: bool,
    /// This replica runs on the Node that the operation is for.
    pub runs_there: bool,
    /// Read live, for the steps that use them. The Node is whichever has the name.
    pub node: Option<Node>,
    pub machine: Option<Machine>,
    pub pods: Vec<Pod>,
    /// While the Node is awaited: the name of any Node that is the same physical machine.
    pub twin: Option<String>,
    /// While the installer is awaited: why its calls would be refused.
    pub objection: Option<Failure>,
    /// While the kubelet is awaited: when it last renewed its Lease.
    pub heartbeat: Option<MicroTime>,
    pub timing: Timing,
    pub operator_started_at: Timestamp,
    /// How much longer a request of the last leader's could still reach a host.
    pub quiet_time: Duration,
    pub now: Timestamp,
}

/// What to do once the new status is stored.
#[derive(Debug, PartialEq)]
pub enum Then {
    Wait(Duration),
    Call {
        call: HostCall,
        after: Duration,
    },
    /// Ask the call under way to give way, if it has not changed anything yet.
    Interrupt,
    Apply(Box<Effect>),
    Finish,
}

/// One step's view of the same.
enum Verdict {
    Done,
    Fail(Failure),
    /// The step has failed, and these make another try at it.
    Redo(Vec<StepStatus>),
    Go(Then),
}

impl From<Effect> for Verdict {
    fn from(effect: Effect) -> Self {
        Self::Go(Then::Apply(effect.into()))
    }
}

/// With no `Then`, a step has ended: decide again, with the next step's facts.
pub fn decide(facts: &Facts) -> (TargetStatus, Option<Then>) {
    let mut target = facts.target.clone();
    let Some(position) = target.position() else { return (target, Some(Then::Finish)) };
    let step = target.steps[position].name;
    let stop = facts.stop_request(step);
    if facts.awaits_successor() {
        say(&mut target, "the operator runs on this Node, and waits for a replica on another Node to take over");
        return (target, Some(facts.wait(facts.timing.poll_interval)));
    }
    // A step that is stopped before it starts needs no undoing.
    if target.steps[position].started_at.is_none() && stop.is_none() {
        target.steps[position].started_at = Some(microseconds(facts.now));
        target.message = None;
    }
    let is_stopped = stop.is_some();
    let verdict = match (step, stop.or_else(|| gate_steps::overdue(facts))) {
        // Once the step is stopping, the call under way is the cancel itself.
        (_, Some(_)) if facts.last == Call::Running && target.stopping_since.is_none() => Verdict::Go(Then::Interrupt),
        // The old system is gone, and has nothing more to say.
        (Step::StartInstaller, _) if target.install.is_some() => match facts.last {
            Call::Running => Verdict::Go(Then::Interrupt),
            _ => Verdict::Done,
        },
        _ if facts.last == Call::Running => Verdict::Go(facts.wait(facts.timing.poll_interval)),
        (_, stop) if plan::action(step).is_some() => provider_step::decide(facts, &mut target, stop),
        (_, Some(cause)) => Verdict::Fail(cause),
        (Step::Preflight, _) => host_steps::look(facts, &mut target, HostCall::Preflight),
        (Step::CheckHost, _) => host_steps::look(facts, &mut target, HostCall::Check),
        (Step::CallWebhook, _) => gate_steps::ask(facts, &mut target, HostCall::Webhook),
        (Step::Probe, _) => gate_steps::ask(facts, &mut target, HostCall::Probe),
        (Step::AwaitFetch, _) => host_steps::await_fetch(facts),
        (Step::WriteImage | Step::EraseDisk, _) => host_steps::await_installer(facts, &mut target),
        _ => cluster_steps::decide(facts, &mut target, step),
    };
    match host_steps::make_up_for_kexec(facts, &mut target, verdict, is_stopped) {
        Verdict::Go(then) => return (target, Some(then)),
        Verdict::Done if step == Step::SoftReboot => {
            target.steps.retain(|step| !matches!(step.name, Step::PowerOff | Step::PowerOn));
        }
        Verdict::Done if step == Step::WriteImage && target.install.as_ref().is_some_and(|it| it.kexec) => {
            plan::skip_power_cycle(&mut target);
        }
        Verdict::Done => {}
        Verdict::Redo(steps) => {
            target.steps[position].failed = true;
            target.steps.splice(position + 1..position + 1, steps);
        }
        Verdict::Fail(failure) if is_stopped => fail(facts, &mut target, position, failure),
        Verdict::Fail(failure) => match gate_steps::judge(facts, &mut target, failure) {
            Some(failure) => fail(facts, &mut target, position, failure),
            None => target.steps[position].failed = true,
        },
    }
    target.steps[position].ended_at = Some(microseconds(facts.now));
    (target.attempts, target.last_attempt_at, target.provider_operation) = (0, None, None);
    (target.unsure, target.stopping_since) = (false, None);
    (target, None)
}

/// The first failure puts clean-up in place of the remaining steps. One during clean-up is added to its message.
fn fail(facts: &Facts, target: &mut TargetStatus, position: usize, failure: Failure) {
    target.steps[position].failed = true;
    let (reason, message) = match target.failure.take() {
        Some(first) => {
            let title = wording::title(target.steps[position].name);
            (first.reason, format!("{}. Its clean-up step \"{title}\" failed too: {}", first.message, failure.message))
        }
        None => {
            // The release that comes next drains the same Node.
            target.failure = Some(failure.clone());
            let clean_up = plan::clean_up(target, facts.is_overtaken_by_release());
            target.steps.splice(position + 1.., clean_up);
            (failure.reason, failure.message)
        }
    };
    target.failure = Some(Failure::new(reason, conditions::cut(&message, conditions::MESSAGE_BYTES)));
}

impl Facts<'_> {
    /// A replica that took its own Node away could not finish the work. Clean-up is never put off.
    pub fn awaits_successor(&self) -> bool {
        let is_next = |step: &StepStatus| {
            step.started_at.is_none() && plan::disturbs(step.name) && self.stop_request(step.name).is_none()
        };
        self.runs_there && self.target.failure.is_none() && self.target.current().is_some_and(is_next)
    }

    fn outcome(&self) -> Option<&Outcome> {
        match &self.last {
            Call::Ended(outcome) => Some(outcome),
            Call::Idle | Call::Running => None,
        }
    }

    fn is_overtaken_by_release(&self) -> bool {
        self.operation.spec.operation_kind != OperationKind::HostRelease
            && self.allocation.as_ref().is_some_and(|allocation| allocation.spec.lifecycle == Lifecycle::Released)
    }

    /// Clean-up is never stopped, and neither is work of which only clean-up is left. What exists must be recorded.
    fn stop_request(&self, step: Step) -> Option<Failure> {
        let only_clean_up_left = matches!(step, Step::RevokeToken | Step::UnmountMedia)
            || [Step::EraseDisk, Step::ProviderErase, Step::DeleteInstance]
                .iter()
                .any(|last| self.target.has_completed(*last));
        if self.target.failure.is_some() || only_clean_up_left || step == Step::RecordInstance {
            return None;
        }
        let (reason, cause) = if self.operation.spec.cancel || is_deleting(self.operation) {
            ("Cancelled", "it was cancelled")
        } else if self.is_overtaken_by_release() {
            ("Cancelled", "a release cancelled it")
        } else if self.is_fenced && self.operation.spec.operation_kind == OperationKind::HostAllocate {
            (FENCED, "its allocation was fenced")
        } else if time_left(self.operation, &self.target, self.now) == Some(Duration::ZERO) {
            ("Timeout", "spec.timeout ran out")
        } else {
            return None;
        };
        Some(Failure::new(reason, format!("{cause} at the step \"{}\"", wording::title(step))))
    }

    fn since(&self, then: Timestamp) -> Duration {
        self.now.duration_since(then).try_into().unwrap_or_default()
    }

    fn step_age(&self) -> Duration {
        self.target
            .current()
            .and_then(|step| step.started_at.as_ref())
            .map_or(Duration::ZERO, |start| self.since(start.0))
    }

    /// Fast at first, then slower: lateness stays a small part of the time that the step took anyway.
    fn poll_delay(&self) -> Duration {
        let age = self.step_age();
        let action = self.target.current().and_then(|step| plan::action(step.name));
        let is_bmc_switching = self.target.input.instance.is_none()
            && !self.is_in_pool
            && matches!(action, Some(Action::PowerOn | Action::PowerOff));
        let delay = match self.target.position() {
            _ if !is_bmc_switching => age / 4,
            // An install switches the power four times, and its Node is out of service for each wait.
            Some(position) if position + 1 < self.target.steps.len() => age / 16,
            _ => (age / 4).max(UNHURRIED_POLL),
        };
        delay.max(FIRST_POLL).min(self.timing.poll_interval)
    }

    fn wait(&self, wait: Duration) -> Then {
        Then::Wait(next_pass(self.operation, &self.target, self.now, wait).max(FIRST_POLL))
    }
}

/// What is left of `spec.timeout`, if there is one.
fn time_left(operation: &MachineOperation, target: &TargetStatus, now: Timestamp) -> Option<Duration> {
    let limit = options::duration(operation.spec.timeout.as_deref()?).ok()?;
    let start = target.steps.first()?.started_at.as_ref()?;
    Some(limit.saturating_sub(now.duration_since(start.0).try_into().unwrap_or_default()))
}

/// `wait`, or less if `spec.timeout` runs out before that.
pub fn next_pass(operation: &MachineOperation, target: &TargetStatus, now: Timestamp, wait: Duration) -> Duration {
    time_left(operation, target, now).filter(|left| !left.is_zero()).map_or(wait, |left| left.min(wait))
}

fn say(target: &mut TargetStatus, message: impl AsRef<str>) {
    target.message = conditions::message(message.as_ref());
}

fn spell(duration: Duration) -> humantime::FormattedDuration {
    humantime::format_duration(duration)
}

/// As the API server stores it.
pub fn microseconds(time: Timestamp) -> MicroTime {
    MicroTime(Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time))
}
