use std::time::Duration;

use clap::{Args, FromArgMatches};
use machineops_crds::{MachineOperationSpec, NodeInput, ProviderOperation};
use machineops_provider_sdk::{Action, Checkpoint, ConnectionKind, Description, Progress, ProviderError};

use super::*;
use crate::operation::call::StepCall;

const START: Timestamp = Timestamp::constant(1_000_000, 0);
const ACTIONS: [Action; 4] = [Action::PowerOn, Action::PowerOff, Action::AttachInstaller, Action::DetachInstaller];

fn replace(cancel: bool) -> MachineOperation {
    MachineOperation::new(
        "op",
        MachineOperationSpec { cancel, ..MachineOperationSpec::new(OperationKind::HostReplace) },
    )
}

/// A replace whose steps before `step` are done, and which has been at `step` for `age` seconds.
fn at(operation: &MachineOperation, step: Step, age: u64) -> Facts<'_> {
    let provider = Description::new("P", ConnectionKind::Redfish, ACTIONS);
    let mut steps = plan::steps(&operation.spec, Default::default(), &[&provider]).unwrap();
    let position = steps.iter().position(|planned| planned.name == step).unwrap();
    for (index, planned) in steps.iter_mut().enumerate().take(position + 1) {
        planned.started_at = Some(MicroTime(START));
        planned.ended_at = (index < position).then_some(MicroTime(START));
    }
    let mut target = TargetStatus { steps, ..TargetStatus::default() };
    target.input.node = Some(NodeInput::default());
    let defaults =
        Timing::augment_args(clap::Command::new("run")).mut_args(|flag| flag.env(None)).get_matches_from(["run"]);
    Facts {
        operation,
        target,
        last: Call::Idle,
        allocation: None,
        is_fenced: false,
        may_repeat: true,
        is_in_pool: false,
        runs_there: false,
        node: None,
        machine: None,
        pods: Vec::new(),
        twin: None,
        objection: None,
        heartbeat: None,
        timing: Timing::from_arg_matches(&defaults).unwrap(),
        operator_started_at: START,
        quiet_time: Duration::ZERO,
        now: START + Duration::from_secs(age),
    }
}

fn checkpoint() -> ProviderOperation {
    ProviderOperation { provider: "P".into(), operation_id: "id".into(), resume_token: Some("c".into()) }
}

fn remaining(target: &TargetStatus) -> Vec<Step> {
    target.steps.iter().filter(|step| step.ended_at.is_none()).map(|step| step.name).collect()
}

#[test]
fn begin_is_counted_before_it_is_sent_and_never_follows_a_checkpoint() {
    let ended = |error| Call::Ended(Outcome::Error(error));
    let lost = || ended(ProviderError::verify("Unreachable", "no reply"));
    let (poll, cancel) = (StepCall::Poll(Checkpoint("c".into())), StepCall::Cancel(Checkpoint("c".into())));
    // The name; cancelled; a checkpoint is stored; seconds in the step; the last call. Then the next call and attempts.
    let cases = [
        ("fresh", false, false, 0, Call::Idle, Some(StepCall::Begin), 2),
        ("lost reply", false, false, 0, lost(), Some(StepCall::Begin), 2),
        ("accepted", false, false, 0, Call::Ended(Outcome::Progress(Progress::running("c"))), Some(poll.clone()), 1),
        ("restarted", false, true, 0, Call::Idle, Some(poll.clone()), 1),
        ("restarted late", false, true, 9999, Call::Idle, Some(poll.clone()), 1),
        ("poll failed", false, true, 0, lost(), Some(poll), 1),
        ("poll failed late", false, true, 9999, lost(), None, 0),
        ("refused", false, false, 0, ended(ProviderError::give_up("No", "no")), None, 0),
        ("cancelled, not sent", true, false, 0, Call::Idle, None, 0),
        ("cancelled, under way", true, true, 0, Call::Idle, Some(cancel), 1),
    ];
    for (name, cancelled, has_checkpoint, age, last, want, attempts) in cases {
        let operation = replace(cancelled);
        let mut facts = Facts { last, ..at(&operation, Step::PowerOff, age) };
        facts.target.attempts = 1;
        facts.target.provider_operation = has_checkpoint.then(checkpoint);
        let (target, then) = decide(&facts);
        let call = if let Some(Then::Call { call: HostCall::Step(call), .. }) = then { Some(call) } else { None };
        assert_eq!((target.failure.is_some(), call, target.attempts), (want.is_none(), want, attempts), "{name}");
    }
}

#[test]
fn retries_back_off_with_jitter_and_leave_a_bounded_history() {
    let operation = replace(false);
    let mut target = at(&operation, Step::PowerOff, 0).target;
    let mut waits = Vec::new();
    for attempt in 1..=30_u64 {
        let last = Call::Ended(Outcome::Error(ProviderError::retry("Busy", format!("error {}", attempt / 2))));
        let now = START + Duration::from_millis(attempt);
        target.attempts = attempt as i32;
        let (next, then) = decide(&Facts { target, last, now, ..at(&operation, Step::PowerOff, 0) });
        let Some(Then::Call { after, .. }) = then else { panic!("{then:?}") };
        let ceiling = Duration::from_secs(15.min(1 << (attempt - 1)));
        assert!(after <= ceiling && after >= ceiling * 3 / 4, "{attempt}: {after:?}");
        waits.push(after);
        target = next;
    }
    assert!(waits[10..].iter().any(|wait| *wait != waits[10]));
    let kept: Vec<_> = target.history.iter().map(|attempt| attempt.message.clone()).collect();
    assert_eq!(kept, (6..=15).map(|number| format!("error {number}")).collect::<Vec<_>>());
}

#[test]
fn a_new_leader_leaves_a_begun_step_alone_until_the_quiet_time_is_over() {
    let quiet_time = Duration::from_secs(40);
    for cancelled in [false, true] {
        let operation = replace(cancelled);
        let mut facts = Facts { quiet_time, ..at(&operation, Step::PowerOff, 0) };
        assert_ne!(decide(&facts).1, Some(Then::Wait(quiet_time)), "nothing was begun");
        facts.target.attempts = 1;
        assert_eq!(decide(&facts).1, Some(Then::Wait(quiet_time)));
    }
}

#[test]
fn nothing_moves_while_a_call_is_under_way() {
    for (cancelled, want) in [(false, Then::Wait(Duration::from_secs(15))), (true, Then::Interrupt)] {
        let operation = replace(cancelled);
        let facts = Facts { last: Call::Running, ..at(&operation, Step::AttachInstaller, 9999) };
        assert_eq!(decide(&facts), (facts.target.clone(), Some(want)));
    }
}

#[test]
fn a_timeout_neither_interrupts_the_cancel_that_it_caused_nor_spins() {
    let mut operation = replace(false);
    operation.spec.timeout = Some("10s".into());
    let mut facts = Facts { last: Call::Running, ..at(&operation, Step::PowerOff, 11) };
    facts.target.provider_operation = Some(checkpoint());
    assert_eq!(decide(&facts).1, Some(Then::Interrupt), "a poll may be asleep");
    facts.target.stopping_since = Some(conditions::seconds(facts.now));
    assert_eq!(decide(&facts).1, Some(Then::Wait(Duration::from_secs(15))));
    assert_eq!(
        decide(&Facts { now: START + Duration::from_secs(7), ..facts }).1,
        Some(Then::Wait(Duration::from_secs(3)))
    );
}

#[test]
fn a_cluster_that_cannot_be_read_is_shown_and_ends_the_step_at_its_deadline() {
    let operation = replace(false);
    let refused = |age| {
        let last = Call::Ended(Outcome::Error(ProviderError::retry("ClusterError", "pods is forbidden")));
        decide(&Facts { last, ..at(&operation, Step::Drain, age) }).0
    };
    assert_eq!((refused(1).message.as_deref(), refused(1).failure), (Some("pods is forbidden"), None));
    assert!(refused(601).failure.unwrap().message.contains("pods is forbidden"));
}

#[test]
fn a_cancel_undoes_just_what_was_begun() {
    use Step::*;
    let cases: [(Step, &[Step]); 7] = [
        (Preflight, &[]),
        (Drain, &[Uncordon]),
        (PowerOff, &[RevokeToken, Uncordon]),
        (DeleteNode, &[RevokeToken]),
        (WriteImage, &[StopInstaller, DetachInstaller, RevokeToken]),
        (DetachInstaller, &[DetachInstaller, RevokeToken]),
        (JoinNode, &[RevokeToken]),
    ];
    let operation = replace(true);
    for (step, want) in cases {
        let (target, _) = decide(&at(&operation, step, 0));
        assert_eq!(
            (remaining(&target), target.failure.unwrap().reason),
            (want.to_vec(), "Cancelled".into()),
            "{step:?}"
        );
    }
}

#[test]
fn a_failed_clean_up_step_keeps_the_first_reason_and_the_rest_of_the_clean_up() {
    let operation = replace(true);
    let (target, _) = decide(&at(&operation, Step::WriteImage, 0));
    let last = Call::Ended(Outcome::Error(ProviderError::give_up("ProviderFailed", "the BMC refuses")));
    let (target, _) = decide(&Facts { target, last, ..at(&operation, Step::WriteImage, 0) });
    assert_eq!(remaining(&target), [Step::DetachInstaller, Step::RevokeToken]);
    let failure = target.failure.unwrap();
    assert!(failure.reason == "Cancelled" && failure.message.contains("the BMC refuses"), "{failure}");
}

#[test]
fn an_installer_gets_time_to_call_an_operator_that_was_down() {
    let operation = replace(false);
    let late = at(&operation, Step::WriteImage, 3600);
    assert_eq!(decide(&late).0.failure.unwrap().reason, "InstallerTimeout");
    let just_started = Facts { operator_started_at: late.now, ..late };
    assert_eq!(decide(&just_started).0.steps, just_started.target.steps);
}

#[test]
fn a_boot_that_may_have_found_no_operator_is_made_again_and_is_cleaned_up_like_the_first() {
    use Step::*;
    let (operation, cancelled) = (replace(false), replace(true));
    let restarted = START + Duration::from_secs(1);
    let (mut target, _) = decide(&Facts { operator_started_at: restarted, ..at(&operation, WriteImage, 3600) });
    let again = [ResetHost, DeleteNode, DetachInstaller, AttachInstaller, BootInstaller, WriteImage, StopInstaller];
    assert_eq!((&remaining(&target)[..7], &target.failure), (&again[..], &None));

    let position = target.position().unwrap();
    for step in &mut target.steps[position..position + 5] {
        (step.started_at, step.ended_at) = (Some(MicroTime(restarted)), Some(MicroTime(restarted)));
    }
    let (target, _) = decide(&Facts { target, ..at(&cancelled, WriteImage, 3600) });
    assert_eq!(remaining(&target), [StopInstaller, DetachInstaller, RevokeToken]);
}

#[test]
fn a_plan_takes_each_step_from_a_provider_that_declares_it() {
    let release = MachineOperationSpec::new(OperationKind::HostRelease);
    let power = Description::new("Power", ConnectionKind::Redfish, &ACTIONS[..2]);
    let media = Description::new("Media", ConnectionKind::Redfish, &ACTIONS[2..]);
    assert_eq!(plan::steps(&release, Default::default(), &[&power]), None);
    let steps = plan::steps(&release, Default::default(), &[&media, &power]).unwrap();
    let providers: Vec<_> = steps.iter().filter_map(|step| step.provider.as_deref()).collect();
    assert_eq!(providers, ["Power", "Media", "Power", "Power", "Media"]);
}

#[test]
fn a_node_that_was_marked_out_of_service_is_deleted_even_after_a_cancel() {
    let operation = replace(true);
    let mut facts = at(&operation, Step::DeleteNode, 0);
    let position = facts.target.position().unwrap();
    plan::free_volumes_later(&mut facts.target);
    facts.target.steps[position].started_at = facts.target.steps[position + 1].started_at.take();
    assert_eq!(remaining(&decide(&facts).0), [Step::DeleteNode, Step::RevokeToken]);
}

#[test]
fn a_drain_is_forced_or_skipped_only_where_the_old_system_can_be_stopped() {
    let node = serde_json::json!({"spec": {"providerID": "id", "unschedulable": true}});
    for drain in [serde_json::json!({"force": true}), serde_json::json!({"skip": true})] {
        for can_power_off in [true, false] {
            let mut operation = replace(false);
            operation.spec.drain = serde_json::from_value(drain.clone()).unwrap();
            let mut facts = at(&operation, Step::Drain, 9999);
            facts.target.steps.retain(|step| can_power_off || step.name != Step::PowerOff);
            facts.target.input.node.as_mut().unwrap().provider_id = Some("id".into());
            (facts.node, facts.pods) = (serde_json::from_value(node.clone()).unwrap(), vec![Pod::default()]);
            facts.last = Call::Ended(Outcome::Evicted { blocked: vec!["a budget".into()] });
            assert_eq!(decide(&facts).0.failure.is_none(), can_power_off, "{drain}");
        }
    }
}

/// A replace whose installer has loaded the new system's kernel, with its steps before `step` done.
fn after_kexec(operation: &MachineOperation, step: Step, age: u64) -> Facts<'_> {
    let mut facts = at(operation, step, age);
    let install = serde_json::json!({"bootDigest": "", "lastReportAt": START, "done": true, "kexec": true});
    facts.target.install = Some(serde_json::from_value(install).unwrap());
    plan::skip_power_cycle(&mut facts.target);
    facts
}

#[test]
fn after_a_kexec_the_power_is_cycled_once_and_only_for_a_host_that_needs_it() {
    use Step::*;
    let operation = replace(false);
    let cycle = [StopInstaller, DetachInstaller, PowerOn, JoinNode, RevokeToken];
    let refused = Call::Ended(Outcome::Error(ProviderError::give_up("RequestRefused", "the host is on")));
    let (target, _) = decide(&Facts { last: refused, ..after_kexec(&operation, DetachInstaller, 0) });
    assert!(!plan::may_start_by_kexec(&target));
    assert_eq!((remaining(&target), target.failure), (cycle.to_vec(), None));

    let joining = |age| {
        let expires_at = conditions::seconds(START + Duration::from_secs(3600));
        Facts { last: Call::Ended(Outcome::TokenMinted { expires_at }), ..after_kexec(&operation, JoinNode, age) }
    };
    // However late it is, the first look only starts the last quarter of the five minutes.
    let (late, _) = decide(&joining(600));
    assert!(plan::may_start_by_kexec(&late));
    assert_eq!(remaining(&late), [JoinNode, RevokeToken]);
    let later = |age| Facts { target: late.clone(), ..joining(age) };
    assert_eq!(decide(&later(674)).1, Some(Then::Wait(Duration::from_secs(1))));
    let unreadable = Call::Ended(Outcome::Error(ProviderError::retry("ClusterError", "down")));
    for spared in [
        Facts { node: Some(Node::default()), ..later(675) },
        Facts { twin: Some("misnamed".into()), ..later(675) },
        Facts { last: unreadable, ..later(675) },
    ] {
        let (target, _) = decide(&spared);
        assert_eq!((remaining(&target), target.last_attempt_at), (vec![JoinNode, RevokeToken], None));
    }
    let (mut target, _) = decide(&later(675));
    assert_eq!(remaining(&target), [StopInstaller, DeleteNode, PowerOn, JoinNode, RevokeToken]);
    assert!(!plan::may_start_by_kexec(&target));

    for step in target.steps.iter_mut().filter(|step| step.ended_at.is_none()).take(4) {
        (step.started_at, step.ended_at) =
            (Some(MicroTime(START)), (step.name != JoinNode).then_some(MicroTime(START)));
    }
    target.last_attempt_at = late.last_attempt_at.clone();
    assert_eq!(remaining(&decide(&Facts { target, ..joining(999) }).0), [JoinNode, RevokeToken]);
}

#[test]
fn the_clean_up_of_a_cancelled_install_is_no_cue_for_a_kexec() {
    let operation = replace(true);
    let (mut target, _) = decide(&after_kexec(&operation, Step::DetachInstaller, 0));
    assert_eq!(remaining(&target)[..2], [Step::StopInstaller, Step::DetachInstaller]);
    for step in target.steps.iter_mut().filter(|step| step.ended_at.is_none()) {
        (step.ended_at, step.failed) = (Some(MicroTime(START)), step.name == Step::StopInstaller);
    }
    assert!(!plan::may_start_by_kexec(&target));
}
