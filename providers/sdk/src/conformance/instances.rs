//! The checks for a provider that makes instances. At most three exist at a time.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::Check;
use super::driver::{Driver, Manner, new_id};
use crate::*;

struct Suite<'a, 'b> {
    driver: &'a mut Driver<'b>,
    offering: Offering,
    /// Those that may own something.
    open: Vec<Target>,
}

pub async fn test(driver: &mut Driver<'_>) -> Option<()> {
    if !driver.description.actions.contains(&Action::Allocate) {
        let remark = "A provider that makes no instances has nothing that this test may act on.";
        driver.results.remarks.push(remark.to_owned());
        return None;
    }
    let mut suite = Suite { offering: choose_offering(driver).await?, driver, open: Vec::new() };
    let tried = suite.run().await;
    for target in suite.open.clone() {
        suite.release(&target).await;
    }
    for target in suite.open {
        let id = allocation_id(&target);
        suite
            .driver
            .results
            .remarks
            .push(format!("LEFT BEHIND: remove by hand all that bears the allocation ID {id}."));
    }
    tried
}

fn allocation_id(target: &Target) -> &str {
    target.instance().ok().and_then(|it| it.allocation_id.as_deref()).unwrap_or_default()
}

fn edit(target: &mut Target, change: impl FnOnce(&mut InstanceConnection)) {
    if let Connection::Instance(instance) = &mut target.connection {
        change(instance);
    }
}

fn capacity(provider: &dyn Provider) -> Result<&dyn Capacity, ProviderError> {
    provider.capacity().ok_or_else(|| ProviderError::give_up(reason::UNSUPPORTED, "it no longer has capacity"))
}

async fn choose_offering(driver: &mut Driver<'_>) -> Option<Offering> {
    let (config, credentials) = (driver.fixture.config.clone(), driver.fixture.credentials.clone());
    let request = &ClassRequest {
        name: "provider-test".into(),
        uid: new_id(),
        site: None,
        config,
        credentials,
        installation: None,
    };
    let reply = driver.call("resolve-class", |it, _| async move { capacity(&*it)?.resolve_class(request).await }).await;
    let (offerings, mut names) = (driver.expect(Check::Offerings, reply)?, BTreeSet::new());
    for Offering { name, instance_type, valid_until, .. } in &offerings {
        for (holds, fault) in [
            (!name.is_empty() && names.insert(name), "has no name of its own"),
            (!instance_type.is_empty(), "has no instance type"),
            (valid_until.is_some_and(|it| it > SystemTime::now()), "has no validUntil in the future"),
        ] {
            driver.results.require(Check::Offerings, holds, format!("the offering {name:?} {fault}"));
        }
    }
    let wanted = driver.fixture.offering.as_ref();
    let fitting =
        offerings.iter().filter(|it| it.available == Some(true) && wanted.is_none_or(|name| *name == it.name));
    let none =
        format!("of {names:?}, none is available{}", wanted.map(|it| format!(" and named {it:?}")).unwrap_or_default());
    driver.results.note(Check::Offerings, fitting.min_by_key(|it| &it.name).cloned().ok_or(none))
}

impl Suite<'_, '_> {
    async fn run(&mut self) -> Option<()> {
        (self.driver.tell)("making an instance");
        let step = self.plan().await?;
        self.driver.preflight(&step.target, std::slice::from_ref(&step)).await?;
        let early = self.driver.owned(&step.target).await?;
        self.driver.results.require(Check::Reads, early.is_empty(), format!("before any begin, it owned {early:?}"));
        let ending = self.driver.perform(&step, Manner::Plain).await;
        let bystander = self.made(Check::Actions, &step, ending).await?;
        self.driver.check_user_data(Action::Allocate);
        let owned = self.driver.owned(&bystander).await?;

        self.repeat_begin(owned.len()).await;
        self.resume(owned.len()).await;
        self.fail_and_cancel().await;

        (self.driver.tell)("releasing another allocation that has the first one's name");
        let mut impostor = bystander.clone();
        edit(&mut impostor, |it| it.allocation_id = Some(new_id()));
        let claimed = self.driver.owned(&impostor).await?;
        self.driver.results.require(
            Check::TouchesOnlyOwn,
            claimed.is_empty(),
            format!("it lists {claimed:?} for a stranger"),
        );
        let step = StepRequest { owned: owned.clone(), ..self.driver.step(Action::Release, "HostRelease", &impostor) };
        // It may as well refuse.
        let _ = self.driver.perform(&step, Manner::Plain).await;
        let left = self.driver.owned(&bystander).await?;
        let fault = format!("the releases of other allocations turned one's {owned:?} into {left:?}");
        self.driver.results.require(Check::TouchesOnlyOwn, left == owned, fault);

        self.driver.use_wrong_credentials(&bystander).await;
        self.release(&bystander).await?;
        let again = self.driver.step(Action::Release, "HostRelease", &bystander);
        let ending = self.driver.perform(&again, Manner::Plain).await;
        self.driver.expect(Check::RepeatedRelease, ending).map(drop)
    }

    async fn repeat_begin(&mut self, usual: usize) -> Option<()> {
        (self.driver.tell)("making an instance with a repeated begin");
        let step = self.plan().await?;
        let first = self.driver.begin(&step).await;
        self.driver.expect(Check::Actions, first)?;
        let ending = async {
            let again = self.driver.begin_again(&step).await?;
            self.driver.follow(&step, again, Manner::Plain).await
        }
        .await;
        let target = self.made(Check::RepeatedBegin, &step, ending).await?;
        let count = self.count(Check::RepeatedBegin, &target, usual).await?;

        let other = StepRequest { image: step.image, ..self.launch(Action::Allocate, "HostAllocate", &step.target) };
        let _ = self.driver.perform(&other, Manner::Plain).await;
        self.count(Check::KeyedOnAllocation, &target, count).await?;
        self.release(&target).await
    }

    async fn resume(&mut self, usual: usize) -> Option<()> {
        (self.driver.tell)("making an instance with restarts and repeated polls");
        let step = self.plan().await?;
        let ending = self.driver.perform(&step, Manner::Resumed).await;
        let mut target = self.made(Check::Checkpoint, &step, ending).await?;
        let count = self.count(Check::Checkpoint, &target, usual).await?;

        let knows_power = self.driver.observe(&target, Depth::State).await?.power != PowerState::Unknown;
        for (action, kind) in
            [(Action::PowerOff, "HostPowerOff"), (Action::PowerOn, "HostPowerOn"), (Action::Reboot, "HostHardReboot")]
        {
            if self.driver.tries(action) && self.act(action, kind, &target).await.is_some() {
                self.driver.check_power(&target, action, knows_power).await?;
            }
        }
        if self.driver.tries(Action::Replace) {
            target = self.replace(target).await?;
            self.count(Check::Replace, &target, count).await?;
        }
        self.release(&target).await
    }

    async fn replace(&mut self, mut target: Target) -> Option<Target> {
        edit(&mut target, |it| it.first_provider_id = it.provider_id.clone());
        let step = self.launch(Action::Replace, "HostReplace", &target);
        self.driver.preflight(&target, std::slice::from_ref(&step)).await?;
        if self.driver.tries(Action::PowerOff) {
            self.act(Action::PowerOff, "HostReplace", &target).await?;
        }
        (self.driver.tell)("Replace");
        let mut begun = self.driver.begin(&step).await;
        if begun.is_ok() && self.driver.description.may_repeat(Action::Replace) {
            begun = self.driver.begin_again(&step).await;
        }
        let begun = self.driver.expect(Check::Replace, begun)?;
        let ending = self.driver.follow(&step, begun, Manner::Resumed).await;
        let mut target = self.made(Check::Replace, &step, ending).await?;
        self.driver.check_user_data(Action::Replace);
        if self.driver.description.may_repeat(Action::Replace) {
            let late = self.driver.check_late_begin(&step, &target).await;
            target = self.made(Check::RepeatedBegin, &step, Ok(late?)).await?;
        }
        if self.driver.tries(Action::CleanUp) {
            self.act(Action::CleanUp, "HostReplace", &target).await?;
        }
        Some(target)
    }

    async fn fail_and_cancel(&mut self) -> Option<()> {
        (self.driver.tell)("asking for an image that does not exist");
        let step = StepRequest { image: Some("machineops-no-such-image".into()), ..self.plan().await? };
        match self.driver.begin(&step).await {
            Ok(begun) => {
                self.driver.results.note(Check::FailedBegin, Ok(()));
                let _ = self.driver.follow(&step, begun, Manner::Plain).await;
                self.release(&step.target).await;
            }
            Err(error) => {
                let left = self.driver.owned(&step.target).await?;
                let fault = format!("{}, and left {left:?}", error.message);
                if self
                    .driver
                    .results
                    .require(Check::FailedBegin, left.is_empty() || error.advice != Advice::GiveUp, fault)
                    .is_some()
                    && left.is_empty()
                {
                    self.open.pop();
                }
            }
        }
        (self.driver.tell)("cancelling an allocation");
        let step = self.plan().await?;
        self.driver.check_cancel(&step).await;
        self.release(&step.target).await
    }

    /// The first step of a new allocation.
    async fn plan(&mut self) -> Option<StepRequest> {
        let (id, fixture) = (new_id(), self.driver.fixture);
        let name = format!("provider-test-{id:.8}");
        // It is all that a person has to go by, should this run be cut short.
        (self.driver.tell)(&format!("  {name} has the allocation ID {id}"));
        let request = &PlanRequest {
            allocation_name: name.clone(),
            allocation_id: id.clone(),
            host_name: name.clone(),
            config: fixture.config.clone(),
            offering: self.offering.clone(),
            image: fixture.image.clone(),
        };
        let mut plans = Vec::new();
        for _ in 0..2 {
            let reply = self.driver.call("plan", |it, _| async move { capacity(&*it)?.plan(request).await }).await;
            plans.push(self.driver.expect(Check::Plan, reply)?);
        }
        let (plan, holds) = (plans[0].clone(), plans[0] == plans[1] && !plans[0].provider_id.is_empty());
        self.driver.results.require(Check::Plan, holds, format!("it planned {plans:?}"))?;
        let provider_id = Some(plan.provider_id);
        let instance = InstanceConnection {
            first_provider_id: provider_id.clone(),
            provider_id,
            machine_uid: new_id(),
            allocation_id: Some(id),
            ..InstanceConnection::default()
        };
        let target = Target::new(name, Connection::Instance(instance), fixture.credentials.clone());
        let step = self.launch(Action::Allocate, "HostAllocate", &target);
        self.open.push(target);
        Some(StepRequest { image: plan.image.or(fixture.image.clone()), ..step })
    }

    fn launch(&self, action: Action, kind: &str, target: &Target) -> StepRequest {
        let (offering, config) = (Some(self.offering.clone()), self.driver.fixture.config.clone());
        StepRequest { offering, config, ..self.driver.step(action, kind, target) }
    }

    async fn act(&mut self, action: Action, kind: &str, target: &Target) -> Option<Progress> {
        (self.driver.tell)(&format!("{action:?}"));
        let ending = self.driver.perform(&self.driver.step(action, kind, target), Manner::Plain).await;
        self.driver.expect(Check::Actions, ending)
    }

    /// Returns the target as the engine would have it from now on.
    async fn made(
        &mut self,
        check: Check,
        step: &StepRequest,
        ending: Result<Progress, ProviderError>,
    ) -> Option<Target> {
        let (action, mut target) = (step.action, step.target.clone());
        let Progress::Made(report) = self.driver.expect(check, ending)? else {
            self.driver.results.require(Check::Report, false, format!("{action:?} ended with no report"));
            return Some(target);
        };
        edit(&mut target, |it| it.provider_id = report.provider_id.clone().or(it.provider_id.take()));
        self.open
            .iter_mut()
            .filter(|it| allocation_id(it) == allocation_id(&target))
            .for_each(|it| *it = target.clone());
        let listed = self.driver.owned(&target).await?;
        for (holds, lack) in [
            (report.native_id.is_some(), "the native ID"),
            (report.instance_type.is_some(), "the instance type"),
            (report.zone.is_some() || self.offering.zone.is_none(), "the zone"),
            (report.image.is_some() || step.image.is_none(), "the image"),
            (!report.owned.is_empty() && report.owned.iter().all(|it| listed.contains(it)), "what list-owned lists"),
        ] {
            self.driver.results.require(Check::Report, holds, format!("the report of {action:?} lacks {lack}"));
        }
        Some(target)
    }

    async fn count(&mut self, check: Check, target: &Target, wanted: usize) -> Option<usize> {
        let owned = self.driver.owned(target).await?;
        self.driver.results.require(
            check,
            owned.len() == wanted,
            format!("it owns {owned:?}, where {wanted} were expected"),
        );
        Some(owned.len())
    }

    /// With no list of what was reported, as after a lost reply.
    async fn release(&mut self, target: &Target) -> Option<()> {
        self.act(Action::Release, "HostRelease", target).await?;
        let left = self.driver.owned(target).await?;
        self.driver.results.require(
            Check::RemovesAll,
            left.is_empty(),
            format!("after a release, it owns {left:?}"),
        )?;
        self.open.retain(|it| allocation_id(it) != allocation_id(target));
        Some(())
    }
}
