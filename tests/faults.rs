//! The fault sweep: each command is run clean, then again with one fault at one request. Every run must end as the clean
//! one did. `hack/test` runs a seeded sample, and `hack/test --faults` every point.

mod journal;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use machineops_crds::{Host, HostState, Machine, MachineAllocation, MachineOperation};
use machineops_lab::bmc::Change;
use machineops_lab::faults::{Fault, Faults, Place, Point, Trace};
use machineops_lab::services::Service;
use sha2::{Digest, Sha256};

use self::journal::Journal;
use crate::support::services::{self, ALLOCATE, RELEASE, REPLACE};
use crate::support::{World, eventually, until};

/// One life of a host: each command, with the disk writes that it makes. Each leaves the lab ready for the next, and the
/// last for the first.
#[derive(Clone, Copy, PartialEq)]
struct Life {
    provider: &'static str,
    commands: [(&'static str, usize); 4],
}

const REDFISH: Life = Life {
    provider: "Redfish",
    commands: [(ALLOCATE, 1), (REPLACE, 1), ("machine reboot web --force", 0), (RELEASE, 1)],
};
const SSH: Life = Life {
    provider: "SSH",
    commands: [(ALLOCATE, 0), (REPLACE, 1), ("machine soft-reboot web --force", 0), (RELEASE, 0)],
};
const EC2: Life = Life {
    provider: "EC2",
    commands: [(ALLOCATE, 1), (REPLACE, 1), ("machine power-off web --force", 0), (RELEASE, 0)],
};
const AZURE: Life = Life { provider: "AzureVM", ..EC2 };

/// A kill can fall while the BMC reads the boot image. That boot is lost, and is made again once this has run out.
const FLAGS: [&str; 1] = ["--boot-timeout=10s"];

impl Life {
    /// Elsewhere no boot is lost, and running out of that time would fail the operation.
    fn flags(self) -> &'static [&'static str] {
        if self == REDFISH { &FLAGS } else { &services::QUICK }
    }
}

/// What a command did, over all servers. A host that was wiped twice looks healthy afterwards, so the counts matter.
#[derive(Debug, PartialEq)]
struct Effects {
    power: Vec<Change>,
    system: Vec<&'static str>,
    disk_writes: usize,
    installer_boots: usize,
    claims: usize,
    machines: usize,
    nodes: usize,
    attached_media: usize,
    tokens: usize,
    /// In a cloud.
    resources: usize,
}

struct Sweep {
    life: Life,
    cloud: Option<Box<dyn Service>>,
    world: World,
    faults: Arc<Faults>,
    lost_boots: usize,
}

impl Sweep {
    /// There are two servers, so that a second claim has somewhere to land.
    async fn start(life: Life) -> Self {
        if life == REDFISH {
            let (world, faults) = World::with_faults(2, life.flags()).await;
            return Self { life, cloud: None, world, faults, lost_boots: 0 };
        }
        if life == EC2 {
            let (world, ec2, faults) = World::with_service(services::ec2, life.flags()).await;
            return Self { life, cloud: Some(Box::new(ec2)), world, faults, lost_boots: 0 };
        }
        if life == AZURE {
            let (world, azure, faults) = World::with_service(services::azure, life.flags()).await;
            azure.hurry();
            return Self { life, cloud: Some(Box::new(azure)), world, faults, lost_boots: 0 };
        }
        let mut world = World::with_running_servers(2).await;
        let faults = world.lab.inject_faults().await.unwrap();
        world.start_operator(life.flags()).await;
        world.register_over_ssh().await;
        Self { life, cloud: None, world, faults, lost_boots: 0 }
    }

    /// For each server that runs a system, and for the cloud: what that was told to do so far.
    fn system_changes(&self) -> Vec<Vec<&'static str>> {
        let systems =
            self.world.lab.servers().iter().filter_map(|server| Some(server.simulated()?.system()?.changes()));
        systems.chain(self.cloud.iter().map(|cloud| cloud.front().fleet.verbs())).collect()
    }

    /// For each server: its changes so far, and the boots that wrote a disk or ran the installer.
    fn counters(&self) -> Vec<(Vec<Change>, usize, usize)> {
        let servers = self.world.lab.servers().iter().map(|server| (server, server.simulated().unwrap()));
        servers.map(|(server, sim)| (server.bmc.changes(), sim.disk_writes(), sim.installer_boots())).collect()
    }

    /// The boots so far at which the firmware could not read the boot image.
    fn count_lost_boots(&self) -> usize {
        let lines = self.world.lab.servers().iter().flat_map(|server| server.simulated().unwrap().log());
        lines.filter(|line| line.contains("cannot boot the CD")).count()
    }

    async fn run(&mut self, command: &str, point: Option<Point>) -> (Effects, Trace) {
        let (before, told_before) = (self.counters(), self.system_changes());
        self.faults.begin(point);
        let running = self.world.spawn(command);
        let client = self.world.lab.client();
        let mut ended = std::pin::pin!(async {
            let finished = running.await.unwrap_or_else(|_| panic!("{command} hangs, with {point:?}"));
            if finished.success {
                settled(client).await;
            }
            finished
        });
        let finished = loop {
            tokio::select! {
                biased;
                () = self.faults.request_hangs() => {
                    self.world.kill_operator().await;
                    self.world.start_operator(self.life.flags()).await;
                }
                finished = &mut ended => break finished,
            }
        };
        let trace = self.faults.trace();
        self.faults.begin(None);
        assert!(finished.success, "{command}, with {point:?} at {:?}: {finished:#?}", trace.struck);

        let (world, after) = (&self.world, self.counters());
        let no_spare_session = || world.lab.servers().iter().all(|server| server.bmc.open_sessions() <= 1);
        until(&format!("no spare session is left by {command}, with {point:?}"), no_spare_session).await;
        let changes = before.iter().zip(&after).flat_map(|(before, after)| after.0[before.0.len()..].to_vec());
        let mut power: Vec<_> =
            changes.filter(|change| matches!(change, Change::PowerOn | Change::PowerOff | Change::Restart)).collect();
        // A boot that a kill has cost is the one excuse for a power cycle more, and it needs exactly one.
        let lost_boots = self.count_lost_boots();
        if lost_boots > self.lost_boots {
            let was_killed = point.is_some_and(|it| matches!(it.fault, Fault::CrashBefore | Fault::CrashAfter));
            assert!(was_killed && lost_boots == self.lost_boots + 1, "{command} lost a boot, with {point:?}");
            let boot = power.iter().position(|change| *change == Change::PowerOn).unwrap();
            assert_eq!(power.drain(boot..boot + 2).as_slice(), [Change::PowerOn, Change::PowerOff]);
            self.lost_boots = lost_boots;
        }
        let mut effects = Effects {
            power,
            system: told_before
                .iter()
                .zip(self.system_changes())
                .flat_map(|(old, all)| all[old.len()..].to_vec())
                .collect(),
            disk_writes: before.iter().zip(&after).map(|(before, after)| after.1 - before.1).sum(),
            installer_boots: before.iter().zip(&after).map(|(before, after)| after.2 - before.2).sum(),
            claims: world.list::<Host>().await.iter().filter(|host| host.state() != HostState::Available).count(),
            machines: world.list::<Machine>().await.len(),
            nodes: world.list::<Node>().await.len(),
            attached_media: world.lab.servers().iter().filter_map(|server| server.bmc.media()).count(),
            tokens: world.join_tokens().await.len(),
            resources: 0,
        };
        if let Some(cloud) = &self.cloud {
            effects.disk_writes = effects.system.iter().filter(|change| **change == "install").count();
            (effects.claims, effects.resources) =
                (cloud.front().fleet.running().len(), cloud.resources().await.unwrap().len());
        }
        if command == RELEASE {
            world.api::<MachineOperation>().delete_collection(&Default::default(), &Default::default()).await.unwrap();
            world.api::<MachineAllocation>().delete("web", &Default::default()).await.unwrap();
            world.goes::<MachineAllocation>("web").await;
        }
        (effects, trace)
    }

    /// The effects of each command, and all the points at which it can be struck.
    async fn clean_life(&mut self) -> Vec<(Effects, Vec<Point>)> {
        let mut clean = Vec::new();
        for (command, disk_writes) in self.life.commands {
            let (effects, trace) = self.run(command, None).await;
            let held = usize::from(command != RELEASE);
            assert_eq!(
                (effects.disk_writes, effects.claims, effects.attached_media, effects.tokens),
                (disk_writes, held, 0, 0)
            );
            assert!(held == 1 || effects.resources == 0);
            let places = [
                (Place::ApiServer, trace.api_writes.len()),
                (Place::Bmc, trace.bmc_requests.len()),
                (Place::Ssh, trace.ssh_commands.len()),
                (Place::Service, trace.service_requests.len()),
            ];
            let requests = places.into_iter().flat_map(|(place, count)| (0..count).map(move |index| (place, index)));
            let points = requests.flat_map(|(place, index)| Fault::SWEPT.map(|fault| Point { place, index, fault }));
            clean.push((effects, points.collect()));
        }
        clean
    }
}

/// No finalizer is left on an operation, and each Host's status has caught up.
async fn settled(client: kube::Client) {
    eventually("the operator comes to rest", async || {
        let all = Default::default();
        let operations = kube::Api::<MachineOperation>::all(client.clone()).list(&all).await.unwrap();
        let allocations = kube::Api::<MachineAllocation>::all(client.clone()).list(&all).await.unwrap();
        let hosts = kube::Api::<Host>::all(client.clone()).list(&all).await.unwrap();
        let state = |host: &Host| if host.spec.claim_ref.is_some() { HostState::Claimed } else { HostState::Available };
        let machines = kube::Api::<Machine>::all(client.clone()).list(&all).await.unwrap();
        let holds = |allocation: &MachineAllocation| {
            hosts.iter().any(|host| host.claim_id() == allocation.id())
                || machines
                    .iter()
                    .any(|machine| machine.instance().is_some() && machine.allocation_id() == allocation.id())
        };
        (operations.iter().all(|operation| operation.finalizers().is_empty())
            && allocations.iter().all(|allocation| allocation.finalizers().is_empty() != holds(allocation))
            && hosts.iter().all(|host| host.state() == state(host)))
        .then_some(())
    })
    .await;
}

/// Takes each command's points in an order that follows from the seed, one in each life. The labs share the work.
async fn sweep(life: Life, labs: usize, most_lives: usize, journal: Journal) {
    // A run may make fewer requests than the clean one, so a point that was not reached is tried again.
    const TRIES: usize = 3;
    let seed = std::env::var("MACHINEOPS_FAULT_SEED").unwrap_or_default();
    let mut sweeps = futures::future::join_all((0..labs).map(|_| Sweep::start(life))).await;
    let clean = sweeps[0].clean_life().await;
    let total: usize = clean.iter().map(|(_, points)| points.len()).sum();
    let queues = life.commands.iter().zip(&clean).map(|((command, _), (_, points))| {
        let mut points = points.clone();
        points.retain(|point| !journal.has(command, *point));
        points.sort_by_cached_key(|point| Sha256::digest(format!("{seed} {command} {point:?}")));
        points.into_iter().take(most_lives).map(|point| (point, 1)).collect()
    });
    let queues: RefCell<Vec<VecDeque<_>>> = RefCell::new(queues.collect());
    let (journal, missed) = (RefCell::new(journal), RefCell::new(0));
    let work = async |sweep: &mut Sweep| {
        while queues.borrow().iter().any(|queue| !queue.is_empty()) {
            for (index, ((command, _), (want, _))) in life.commands.iter().zip(&clean).enumerate() {
                let next = queues.borrow_mut()[index].pop_front();
                // The first and the last make the life. The others add nothing without a fault.
                if next.is_none() && [1, 2].contains(&index) {
                    continue;
                }
                let (effects, trace) = sweep.run(command, next.map(|(point, _)| point)).await;
                assert_eq!(effects, *want, "{command}, with {next:?} at {:?}", trace.struck);
                match next {
                    Some((point, _)) if trace.struck.is_some() => journal.borrow_mut().add(command, point),
                    Some((point, tries)) if tries < TRIES => queues.borrow_mut()[index].push_back((point, tries + 1)),
                    Some(_) => *missed.borrow_mut() += 1,
                    None => {}
                }
            }
            println!("{} points to go", queues.borrow().iter().map(VecDeque::len).sum::<usize>());
        }
    };
    futures::future::join_all(sweeps.iter_mut().map(work)).await;
    let (covered, missed) = (journal.borrow().counts(), missed.take());
    let struck: usize = covered.values().sum();
    println!(
        "{covered:#?}\n{struck} fault points covered with no violation, of {total} in the clean run. {missed} were never reached."
    );
    println!("{} kills cost a boot, which was made again.", sweeps.iter().map(|it| it.lost_boots).sum::<usize>());
    assert!(struck > missed * 2, "too many faults were never reached");
}

#[tokio::test]
async fn a_seeded_sample_of_faults_changes_no_outcome() {
    sweep(REDFISH, 1, 4, Journal::default()).await;
}

#[tokio::test]
async fn a_seeded_sample_of_faults_changes_no_outcome_over_ssh() {
    sweep(SSH, 1, 4, Journal::default()).await;
}

#[tokio::test]
async fn a_seeded_sample_of_faults_changes_no_outcome_over_ec2() {
    sweep(EC2, 1, 4, Journal::default()).await;
}

#[tokio::test]
async fn a_seeded_sample_of_faults_changes_no_outcome_over_azure() {
    sweep(AZURE, 1, 4, Journal::default()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "slow: run `hack/test --faults`"]
async fn no_fault_at_any_request_changes_an_outcome_over_redfish() {
    sweep(REDFISH, 4, usize::MAX, Journal::from_environment(REDFISH.provider)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "slow: run `hack/test --faults`"]
async fn no_fault_at_any_request_changes_an_outcome_over_ssh() {
    sweep(SSH, 4, usize::MAX, Journal::from_environment(SSH.provider)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "slow: run `hack/test --faults`"]
async fn no_fault_at_any_request_changes_an_outcome_over_ec2() {
    sweep(EC2, 4, usize::MAX, Journal::from_environment(EC2.provider)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "slow: run `hack/test --faults`"]
async fn no_fault_at_any_request_changes_an_outcome_over_azure() {
    sweep(AZURE, 4, usize::MAX, Journal::from_environment(AZURE.provider)).await;
}

#[tokio::test]
async fn stale_caches_and_dropped_watches_change_no_outcome() {
    let mut sweep = Sweep::start(REDFISH).await;
    let clean = sweep.clean_life().await;
    let faults = sweep.faults.clone();
    faults.lag_watches(Duration::from_millis(150));
    let drop_watches = async {
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            faults.drop_watches();
        }
    };
    let life = async {
        for ((command, _), (want, _)) in REDFISH.commands.iter().zip(&clean) {
            assert_eq!(sweep.run(command, None).await.0, *want, "{command}");
        }
    };
    tokio::select! { () = life => {}, () = drop_watches => {} }
}
