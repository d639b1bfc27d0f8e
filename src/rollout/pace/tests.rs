use kube::ResourceExt;
use machineops_crds::{Amount, MachineOperationSpec, OperationKind, RolloutTarget};

use super::*;
use crate::engine::api::edited;
use crate::operation::status::refused;

type Children = BTreeMap<String, Arc<MachineOperation>>;

fn start(random: &mut fastrand::Rng) -> (MachineOperation, Children) {
    let pace = Rollout {
        max_unavailable: Some(Amount::Count(random.u32(1..6))),
        max_failures: Some(random.i32(0..3)),
        canary: Some(random.i32(0..3)),
        ..Rollout::default()
    };
    let plain = MachineOperationSpec::new(OperationKind::HostReplace);
    let spec =
        MachineOperationSpec { machine_selector: Some(Default::default()), rollout: Some(pace), ..plain.clone() };
    let names: Vec<_> = (10..random.u8(11..30)).map(|n| n.to_string()).collect();
    let target = |name: &String| TargetStatus {
        machine_ref: Some(name.clone()),
        rollout: Some(RolloutTarget { operation: name.clone(), domain: Some(name[..1].into()), ..Default::default() }),
        ..TargetStatus::default()
    };
    let status =
        MachineOperationStatus { phase: InProgress, targets: names.iter().map(target).collect(), ..Default::default() };
    let child = |name: &String| MachineOperation::new(name, MachineOperationSpec { suspend: true, ..plain.clone() });
    let children = names.iter().map(|name| (name.clone(), Arc::new(child(name)))).collect();
    (MachineOperation { status: Some(status), ..MachineOperation::new("all", spec) }, children)
}

/// The cache lags, the operator crashes between its orders, and people annotate Machines and pause.
#[test]
fn a_rollout_keeps_to_its_width_its_rack_and_its_canary_whatever_happens_around_it() {
    let (now, mut endings) = (Timestamp::UNIX_EPOCH, BTreeSet::new());
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut rollout, mut live) = start(&mut random);
        let (pace, mut cached, mut protected) = (rollout.spec.rollout.clone().unwrap(), live.clone(), BTreeSet::new());
        let (names, failure_odds) = (Vec::from_iter(live.keys().cloned()), random.u8(4..60));
        for _ in 0..20_000 {
            if rollout.is_finished() {
                break;
            }
            let name = &names[random.usize(..names.len())];
            match random.u8(..20) {
                0 => rollout.spec.suspend = random.u8(..4) == 0,
                1 => protected = BTreeSet::from_iter(random.bool().then(|| name.clone())),
                2..=4 => cached = live.clone(),
                5..=7 => {
                    let read = |target: &TargetStatus| {
                        let name = child_name(target);
                        let seen = cached.get(name).filter(|it| !(it.spec.suspend && target.phase == InProgress));
                        Some((name.to_owned(), seen.or(live.get(name))?.clone()))
                    };
                    let children = rollout.targets().iter().filter_map(read).collect();
                    let deferred = names.iter().filter(|_| random.u8(..30) == 0).cloned().collect();
                    let (status, orders) =
                        decide(&Facts { operation: &rollout, children, protected: protected.clone(), deferred, now });
                    rollout.status = Some(status);
                    for order in orders.into_iter().filter(|_| random.u8(..4) > 0) {
                        let (Order::LetGo(seen) | Order::HoldBack(seen) | Order::Prune(seen)) = &order;
                        match &order {
                            _ if live.get(&seen.name_any()) != Some(seen) => None,
                            Order::Prune(_) => live.remove(&seen.name_any()),
                            _ => live.insert(seen.name_any(), Arc::new(edited(&**seen, |it| it.spec.suspend ^= true))),
                        };
                    }
                }
                _ if let Some(child) = live.get_mut(name).filter(|it| !it.spec.suspend && !it.is_finished()) => {
                    let child = Arc::make_mut(child);
                    let in_phase = |phase| MachineOperationStatus { phase, ..Default::default() };
                    child.status = Some(match child.phase() {
                        Pending => in_phase(InProgress),
                        _ if random.u8(..failure_odds) == 0 => refused(child, &Failure::new("JoinTimeout", ""), now),
                        _ => in_phase(Complete),
                    });
                }
                _ => {}
            }
            let free: Vec<_> = live
                .iter()
                .filter(|(_, it)| !it.spec.suspend && !it.is_finished())
                .map(|(name, _)| &name[..1])
                .collect();
            let with = |phase| live.values().filter(|it| it.phase() == phase).count();
            assert!(free.len() <= pace.width(names.len()) && free.iter().all(|rack| *rack == free[0]), "seed {seed}");
            assert!(
                with(Complete) >= pace.canaries() || free.len() + with(Complete) + with(Failed) <= pace.canaries(),
                "seed {seed}"
            );
            assert!(with(Failed) <= pace.tolerated_failures() + pace.width(names.len()), "seed {seed}");
        }
        assert!(rollout.is_finished() && live.values().all(|it| it.is_finished()), "seed {seed}");
        endings.insert(rollout.failure().map_or("none".to_owned(), |failure| failure.reason));
    }
    assert_eq!(Vec::from_iter(endings), ["CanaryFailed", "FailureLimitReached", "TargetFailed", "none"]);
}
