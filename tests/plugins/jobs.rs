//! A pool whose own installer runs as jobs: sound, and with each flaw that could install a server twice.

use std::sync::{Arc, Mutex, MutexGuard};

use machineops_crds::{DiskRecord, Host, HostState, MachineOperation, OperationKind, Record};
use machineops_provider_sdk::conformance::{Check, Fixture, run};
use machineops_provider_sdk::*;
use serde_json::json;

use super::served;
use crate::support::{World, eventually, until};

type Result<T> = std::result::Result<T, ProviderError>;

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    ChangesIdentity,
    NeverLooks,
    ForgetsEndedJobs,
}

#[derive(Default)]
struct Service {
    /// Each one's step, and whether it is still running.
    jobs: Vec<(String, bool)>,
    looks: usize,
    is_on: bool,
    /// The answer to each begin. The job starts all the same if the advice is to verify.
    error: Option<ProviderError>,
    refuses_cancels: usize,
    starts_in_preflight: bool,
}

#[derive(Clone, Default)]
struct Pool(Option<Flaw>, Arc<Mutex<Service>>);

impl Pool {
    fn service(&self) -> MutexGuard<'_, Service> {
        self.1.lock().unwrap()
    }
}

#[async_trait]
impl Provider for Pool {
    fn describe(&self) -> Description {
        Description::new("Jobs", ConnectionKind::External, [Action::Install, Action::Erase])
    }

    async fn inventory(&self, _: &Target, _: Depth) -> Result<Observation> {
        let (mut seen, mut service) = (Observation::default(), self.service());
        service.looks += usize::from(self.0 == Some(Flaw::ChangesIdentity));
        seen.identity = HardwareIdentity::new(None, [format!("SN-{}", service.looks)]);
        (seen.power, seen.inventory) =
            (if service.is_on { PowerState::On } else { PowerState::Off }, Some(Inventory::default()));
        Ok(seen)
    }

    async fn preflight(&self, _: &Target, _: &[StepRequest]) -> Result<()> {
        let mut service = self.service();
        service.is_on |= service.starts_in_preflight;
        Ok(())
    }

    async fn begin(&self, request: &StepRequest) -> Result<Progress> {
        if request.makes_system() && request.user_data.is_none() {
            return Ok(Progress::NeedsUserData);
        }
        let mut service = self.service();
        let error = service.error.clone();
        let counts = |is_running| match self.0 {
            Some(Flaw::NeverLooks) => false,
            Some(Flaw::ForgetsEndedJobs) => is_running,
            _ => true,
        };
        let has_job = service.jobs.iter().any(|(step, is_running)| *step == request.step_id && counts(*is_running));
        if !has_job && error.as_ref().is_none_or(|error| error.advice == Advice::Verify) {
            service.jobs.push((request.step_id.clone(), true));
        }
        error.map_or(Ok(Progress::running("started")), Err)
    }

    async fn poll(&self, _: &StepRequest, _: &Checkpoint) -> Result<Progress> {
        self.service().jobs.iter_mut().for_each(|(_, is_running)| *is_running = false);
        Ok(Progress::Done)
    }

    async fn cancel(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress> {
        let left = self.service().refuses_cancels.checked_sub(1);
        if let Some(left) = left {
            self.service().refuses_cancels = left;
            return Err(ProviderError::retry(reason::BUSY, "not now"));
        }
        self.poll(request, checkpoint).await.and(Err(ProviderError::give_up(reason::CANCELLED, "it was stopped")))
    }

    async fn list_owned(&self, _: &Target, _: &str) -> Result<Vec<OwnedResource>> {
        let service = self.service();
        let running = service.jobs.iter().enumerate().filter(|(_, (_, is_running))| *is_running);
        Ok(running.map(|(number, _)| OwnedResource { id: number.to_string(), native_id: None }).collect())
    }
}

#[tokio::test]
async fn the_suite_fails_a_pool_that_could_install_twice_or_on_another_server() {
    let mut fixture = Fixture::default();
    fixture.host = Some(Connection::External(ExternalConnection::default()));
    for (flaw, failed) in [
        (None, None),
        (Some(Flaw::ChangesIdentity), Some(Check::Identity)),
        (Some(Flaw::NeverLooks), Some(Check::RepeatedBegin)),
        (Some(Flaw::ForgetsEndedJobs), Some(Check::RepeatedBegin)),
    ] {
        let results = run(Arc::new(Pool(flaw, Arc::default())), &fixture, &|_| {}).await;
        assert_eq!((results.failed(), results.conforms()), (Vec::from_iter(failed), flaw.is_none()), "{results}");
    }
}

/// With the Host `one` available, and the allocation `web` made once `prepare` has run.
async fn allocating(prepare: impl FnOnce(&mut Service)) -> (World, Pool) {
    let (mut world, pool) = (World::without_servers().await, Pool::default());
    let (address, _) = served(pool.clone(), world.lab.dir()).await;
    world.start_operator(&[&format!("--plugin=Jobs={address}")]).await;
    world.create("Host", "one", json!({"external": {"provider": "Jobs", "id": "1"}, "allowErase": true})).await;
    world.host_becomes("one", HostState::Available).await;
    world.create("MachineConfiguration", "worker", json!({"template": {"host": {"image": "debian"}}})).await;
    let class = json!({"provider": "Jobs", "hostSelector": {}, "configurationRef": {"name": "worker"}});
    world.create("MachineClass", "workers", class).await;
    prepare(&mut pool.service());
    world.create("MachineAllocation", "web", json!({"classRef": {"name": "workers"}})).await;
    (world, pool)
}

async fn install(world: &World, holds: impl Fn(&MachineOperation) -> bool) -> MachineOperation {
    let is_it = |it: &MachineOperation| it.spec.operation_kind == OperationKind::HostAllocate && holds(it);
    eventually("the install gets there", async || world.list().await.into_iter().find(is_it)).await
}

#[tokio::test]
async fn an_install_that_is_refused_leaves_the_host_unmarked() {
    let (world, _) = allocating(|it| it.error = Some(ProviderError::give_up(reason::REFUSED, "no licence"))).await;
    assert!(json!(install(&world, MachineOperation::is_finished).await.status).to_string().contains("no licence"));
    assert!(DiskRecord::read(&world.get::<Host>("one").await.unwrap()).unwrap().is_none());
}

#[tokio::test]
async fn a_server_that_someone_has_just_powered_on_is_not_installed() {
    let (world, pool) = allocating(|it| it.starts_in_preflight = true).await;
    let ending = json!(install(&world, MachineOperation::is_finished).await.status).to_string();
    assert!(
        pool.service().jobs.is_empty() && ["HostInUse", "EraseNotAllowed"].iter().any(|it| ending.contains(it)),
        "{ending}"
    );
}

#[tokio::test]
async fn a_job_whose_start_was_never_heard_of_is_cancelled_though_the_first_tries_fail() {
    let (world, pool) = allocating(|it| {
        it.error = Some(ProviderError::verify(reason::UNREACHABLE, "the reply was lost"));
        it.refuses_cancels = 2;
    })
    .await;
    until("the job runs", || !pool.service().jobs.is_empty()).await;
    let name = install(&world, |_| true).await.metadata.name.unwrap();
    world.patch::<MachineOperation>(&name, json!({"spec": {"cancel": true}})).await;
    install(&world, MachineOperation::is_finished).await;
    assert!(!pool.service().jobs[0].1);
}
