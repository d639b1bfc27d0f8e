//! For each check of the conformance suite, a provider that breaks its rule and no other.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use machineops_provider_sdk::conformance::{Check, Fixture, Results, run};
use machineops_provider_sdk::*;

type Result<T> = std::result::Result<T, ProviderError>;

#[derive(Clone)]
struct Instance {
    id: usize,
    name: String,
    owner: String,
    step: String,
    is_on: bool,
}

#[derive(Default)]
struct Account {
    instances: Mutex<Vec<Instance>>,
    counter: AtomicUsize,
}

pub struct Flawed {
    flaw: Option<Check>,
    /// Its begin does not look for an earlier try.
    repeats: Option<Action>,
    account: Arc<Account>,
    has_begun: AtomicBool,
}

fn owner(target: &Target) -> String {
    target.instance().map_or(String::new(), |it| it.allocation_id.clone().unwrap())
}

impl Flawed {
    pub fn sound() -> Self {
        Self { flaw: None, repeats: None, account: Arc::default(), has_begun: false.into() }
    }

    fn has(&self, flaw: Check) -> bool {
        self.flaw == Some(flaw)
    }

    fn own(&self, target: &Target) -> Vec<Instance> {
        let is_own = |it: &&Instance| {
            if self.has(Check::TouchesOnlyOwn) { it.name == target.name } else { it.owner == owner(target) }
        };
        self.account.instances.lock().unwrap().iter().filter(is_own).cloned().collect()
    }

    fn edit_own(&self, target: &Target, mut keep: impl FnMut(&mut Instance) -> bool) {
        let own = self.own(target);
        self.account.instances.lock().unwrap().retain_mut(|it| own.iter().all(|own| own.id != it.id) || keep(it));
    }

    fn create(&self, request: &StepRequest) {
        let (id, name) = (self.account.counter.fetch_add(1, SeqCst), request.target.name.clone());
        let instance = Instance { id, name, owner: owner(&request.target), step: request.step_id.clone(), is_on: true };
        self.account.instances.lock().unwrap().push(instance);
    }

    fn launch(&self, request: &StepRequest) -> Result<Progress> {
        let own = self.own(&request.target);
        let is_made = match own.iter().any(|it| it.step == request.step_id) {
            true => self.repeats != Some(request.action),
            false => request.action == Action::Allocate && !own.is_empty() && !self.has(Check::KeyedOnAllocation),
        };
        if !is_made && request.user_data.is_none() && !self.has(Check::UserData) {
            return Ok(Progress::NeedsUserData);
        }
        let is_absent = request.image.as_deref() != Some("image");
        if !is_made && (!is_absent || self.has(Check::FailedBegin)) {
            self.edit_own(&request.target, |_| request.action == Action::Allocate || self.has(Check::Replace));
            self.create(request);
        }
        match request.user_data.as_ref().filter(|_| self.has(Check::Secrets)) {
            _ if is_absent => Err(ProviderError::give_up(reason::IMAGE_NOT_FOUND, "there is no such image")),
            Some(user_data) => Ok(Progress::running(user_data.expose_secret())),
            None => Ok(Progress::running("launched")),
        }
    }
}

#[async_trait]
impl Capacity for Flawed {
    async fn resolve_class(&self, _: &ClassRequest) -> Result<Vec<Offering>> {
        let mut offering = crate::support::cloud::offering("small", "2", Some("0.1"));
        offering.valid_until = offering.valid_until.filter(|_| !self.has(Check::Offerings));
        Ok(vec![offering])
    }

    async fn plan(&self, request: &PlanRequest) -> Result<Plan> {
        let mut plan = Plan::default();
        plan.provider_id =
            if self.has(Check::Plan) { format!("{:?}", SystemTime::now()) } else { request.host_name.clone() };
        Ok(plan)
    }
}

#[async_trait]
impl Provider for Flawed {
    fn describe(&self) -> Description {
        use Action::*;
        let actions: &[_] =
            if self.has(Check::Registration) { &[Allocate] } else { &[Allocate, Replace, Release, PowerOff] };
        Description::new("Flawed", ConnectionKind::Instance, actions)
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(self)
    }

    async fn inventory(&self, target: &Target, _: Depth) -> Result<Observation> {
        let mut seen = Observation::default();
        seen.power = if self.own(target).iter().all(|it| it.is_on) { PowerState::On } else { PowerState::Off };
        Ok(seen)
    }

    async fn preflight(&self, _: &Target, steps: &[StepRequest]) -> Result<()> {
        if self.has(Check::Deadline) {
            std::future::pending::<()>().await;
        }
        if self.has(Check::Reads) && steps[0].action == Action::Allocate {
            self.create(&steps[0]);
        }
        Ok(())
    }

    async fn begin(&self, request: &StepRequest) -> Result<Progress> {
        let target = &request.target;
        self.has_begun.store(true, SeqCst);
        match request.action {
            Action::Allocate | Action::Replace => return self.launch(request),
            Action::PowerOff if self.has(Check::Actions) => return Err(ProviderError::give_up(reason::REFUSED, "no")),
            Action::PowerOff => self.edit_own(target, |it| {
                it.is_on = self.has(Check::Power);
                true
            }),
            Action::Release if self.has(Check::RepeatedRelease) && self.own(target).is_empty() => {
                return Err(ProviderError::give_up("NotFound", "there is no such instance"));
            }
            Action::Release => self.edit_own(target, |_| self.has(Check::RemovesAll) && request.owned.is_empty()),
            _ => {}
        }
        Ok(Progress::Done)
    }

    async fn poll(&self, request: &StepRequest, _: &Checkpoint) -> Result<Progress> {
        if self.has(Check::Checkpoint) && !self.has_begun.load(SeqCst) {
            return Err(ProviderError::give_up("NotFound", "this job is not known"));
        }
        let mut report = Report::default();
        report.owned = self.list_owned(&request.target, "").await?;
        report.native_id = (!self.has(Check::Report)).then(|| "native".into());
        (report.instance_type, report.zone, report.image) =
            (Some("small".into()), Some("west".into()), request.image.clone());
        Ok(Progress::Made(report.into()))
    }

    async fn cancel(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress> {
        if self.has(Check::Cancel) { Ok(Progress::running("for ever")) } else { self.poll(request, checkpoint).await }
    }

    async fn list_owned(&self, target: &Target, _: &str) -> Result<Vec<OwnedResource>> {
        Ok(self.own(target).iter().map(|it| OwnedResource { id: it.id.to_string(), native_id: None }).collect())
    }
}

async fn test(flaw: Option<Check>, repeats: Option<Action>) -> Results {
    let (account, mut fixture) = (Arc::<Account>::default(), Fixture::default());
    let start = move || -> Arc<dyn Provider> {
        Arc::new(Flawed { flaw, repeats, account: account.clone(), ..Flawed::sound() })
    };
    let provider = start();
    fixture.image = Some("image".into());
    fixture.restart = Some(Box::new(move || std::future::ready(Ok(start())).boxed()));
    match flaw {
        Some(Check::Deadline) => fixture.deadline = Duration::from_millis(200),
        Some(Check::Cancel) => fixture.patience = Duration::from_secs(3),
        _ => {}
    }
    run(provider, &fixture, &|_| {}).await
}

#[tokio::test]
async fn each_check_fails_the_cloud_that_breaks_its_rule_and_says_what_to_change() {
    // Only a pool has that one.
    let checks: Vec<_> = Check::ALL.iter().copied().filter(|check| *check != Check::Identity).collect();
    let sound = test(None, None).await;
    assert!(sound.conforms() && sound.passed() == checks, "{sound}");
    let with_flaw =
        async |check| (check, test(Some(check), (check == Check::RepeatedBegin).then_some(Action::Allocate)).await);
    for (check, results) in futures::future::join_all(checks.into_iter().map(with_flaw)).await {
        // An action cannot end without its call, and what a preflight has made needs no user data.
        let follows = match check {
            Check::Deadline => Some(Check::Actions),
            Check::Reads => Some(Check::UserData),
            _ => None,
        };
        assert_eq!(results.failed(), [check].into_iter().chain(follows).collect::<Vec<_>>(), "{results}");
        assert!(!results.conforms() && results.to_string().contains(check.fix()), "{check:?}");
    }
    assert_eq!(test(None, Some(Action::Replace)).await.failed(), [Check::RepeatedBegin]);
}
