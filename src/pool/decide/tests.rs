use machineops_crds::Amount;

use super::*;

fn member(name: usize, state: State) -> Member {
    Member { name: name.to_string(), state, is_movable: true, ..Member::default() }
}

fn moves(spec: &MachinePoolSpec, strategy: PoolUpdate, members: &[Member], budget: usize) -> Moves {
    let unavailable = count(members, |it| it.state == State::Down);
    decide(&Facts { spec, strategy, members, budget, unavailable, may_update: !spec.paused })
}

#[test]
fn scaling_down_takes_the_unhealthy_then_the_stale_then_the_fullest_rack_and_keeps_to_the_budget() {
    let in_rack = |name, rack: &str| Member { domain: Some(rack.into()), ..member(name, State::Up) };
    let members = [
        in_rack(0, "a"),
        in_rack(1, "a"),
        in_rack(2, "b"),
        Member { is_stale: true, ..member(3, State::Up) },
        member(4, State::Down),
        Member { is_movable: false, ..member(5, State::Down) },
        member(6, State::Waiting),
    ];
    let spec = MachinePoolSpec { replicas: 3, ..Default::default() };
    assert_eq!(moves(&spec, PoolUpdate::OnDelete, &members, 9).release, ["6", "4", "3", "1"]);
    assert_eq!(moves(&spec, PoolUpdate::OnDelete, &members, 1).release, ["6", "4"]);
    assert_eq!(moves(&spec, PoolUpdate::OnDelete, &members, 3).release, ["6", "4", "3"]);
}

#[test]
fn a_pool_whose_update_is_paused_still_scales_down() {
    let old = |name| Member { is_stale: true, ..member(name, State::Up) };
    for (members, replicas, want) in [([old(0), old(1)], 1, 1), ([old(0), member(1, State::Up)], 0, 2)] {
        let spec = MachinePoolSpec { replicas, paused: true, ..Default::default() };
        assert_eq!(moves(&spec, PoolUpdate::OntoSpares, &members, 9).release.len(), want);
    }
}

#[test]
fn new_members_go_to_the_emptiest_rack_that_has_a_host() {
    let counts = |all: &[(&str, usize)]| all.iter().map(|(rack, count)| (rack.to_string(), *count)).collect();
    let (mut crowds, mut free) = (counts(&[("a", 2)]), counts(&[("a", 1), ("b", 1), ("c", 2)]));
    assert_eq!(std::iter::from_fn(|| place(&mut crowds, &mut free)).collect::<Vec<_>>(), ["b", "c", "c", "a"]);
}

#[test]
fn an_update_onto_spares_never_has_too_few_nodes_and_comes_to_an_end() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (replicas, spares, width, budget) =
            (random.usize(1..9), random.usize(..3), random.usize(1..4), random.usize(1..4));
        let mut spec = MachinePoolSpec { replicas: replicas as i32, spares: spares as i32, ..Default::default() };
        spec.update_strategy.rollout.max_unavailable = Some(Amount::Count(width as u32));
        spec.update_strategy.rollout.canary = Some(random.i32(0..2));
        let old = |n| Member { is_stale: true, is_spare: n >= replicas, ..member(n, State::Up) };
        let (mut members, is_bad) = (Vec::from_iter((0..replicas + spares).map(old)), seed % 5 == 0);
        for _ in 0..600 {
            let Moves { new_workers, new_spares, promote, release } =
                moves(&spec, PoolUpdate::OntoSpares, &members, budget);
            for it in &mut members {
                it.is_spare &= !promote.contains(&it.name);
                it.state = match it.state {
                    _ if release.contains(&it.name) => State::Leaving,
                    state if random.bool() => state,
                    State::Launching if is_bad => State::Failed,
                    State::Launching => State::Up,
                    State::Leaving => State::Closed,
                    state => state,
                };
            }
            for made in 0..new_workers + new_spares {
                members.push(Member { is_spare: made >= new_workers, ..member(members.len(), State::Launching) });
            }
            assert!(count(&members, |it| it.state == State::Up && !it.is_spare) >= replicas, "seed {seed}");
            assert!(count(&members, |it| it.state == State::Leaving) <= budget, "seed {seed}");
            assert!(count(&members, Member::is_live) <= replicas + spares + width, "seed {seed}");
        }
        let tally = |test: fn(&Member) -> bool| count(&members, |it| it.is_live() && test(it));
        match is_bad {
            true => assert!(failures(&members) < MOST_FAILED + width + spares, "seed {seed}"),
            false => assert_eq!(
                [tally(|it| !it.is_spare), tally(|it| it.is_spare), tally(|it| it.is_stale)],
                [replicas, spares, 0],
                "seed {seed}"
            ),
        }
    }
}
