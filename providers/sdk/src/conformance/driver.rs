//! Calls a provider as the engine does, on a bad day.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use super::secrets::Secrets;
use super::{Check, Fixture, Results};
use crate::*;

const FIRST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(15);
const MOST_ERRORS_IN_A_ROW: u32 = 25;
const MOST_RESTARTS: usize = 6;

pub struct Driver<'a> {
    provider: Arc<dyn Provider>,
    pub description: Description,
    pub fixture: &'a Fixture,
    pub tell: &'a (dyn Fn(&str) + Sync),
    pub results: Results,
    secrets: Secrets,
    user_data: SecretString,
    was_asked_for_user_data: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Plain,
    /// The reply to each poll is lost once, and the provider is restarted.
    Resumed,
    Cancelled,
}

#[derive(Clone, Copy)]
enum Call<'a> {
    Begin,
    Poll(&'a Checkpoint),
    Cancel(&'a Checkpoint),
}

pub fn new_id() -> String {
    Uuid::new_v4().to_string()
}

impl<'a> Driver<'a> {
    pub fn new(provider: Arc<dyn Provider>, fixture: &'a Fixture, tell: &'a (dyn Fn(&str) + Sync)) -> Self {
        let (mut secrets, marker, mut results) = (Secrets::default(), new_id(), Results::default());
        secrets.add("the user data", &marker);
        fixture.installer_url.iter().for_each(|url| secrets.add("the installer's URL", url));
        for (key, value) in fixture.credentials.values.iter().filter(|(key, _)| !fixture.not_secret.contains(key)) {
            if Secrets::is_too_short(value.expose_secret()) {
                results.remarks.push(format!("The credential {key} is too short to be looked for in replies."));
            }
            secrets.add(
                &format!("the credential {key} (if that is no secret, list it in notSecret)"),
                value.expose_secret(),
            );
        }
        let user_data = format!("#cloud-config\nruncmd: [': machineops provider test {marker}']\n").into();
        let description = provider.describe();
        Self { provider, description, fixture, tell, results, secrets, user_data, was_asked_for_user_data: false }
    }

    pub async fn finish(mut self) -> Results {
        self.provider.close().await;
        if self.fixture.restart.is_none() {
            let remark = "With no `restart` in the config, a provider that relies on its memory is not found out.";
            self.results.remarks.push(remark.to_owned());
        }
        self.results.note(Check::Secrets, Ok(()));
        for leak in self.secrets.leaks() {
            self.results.note::<()>(Check::Secrets, Err(leak));
        }
        self.results
    }

    pub fn tries(&self, action: Action) -> bool {
        self.description.actions.contains(&action) && !self.fixture.skip.contains(&action)
    }

    pub fn step(&self, action: Action, kind: &str, target: &Target) -> StepRequest {
        let uid = new_id();
        let mut step = StepRequest::new(action, target.clone(), format!("{uid}-1"));
        let (name, created_at) = (format!("{}-{}", target.name, kind.to_lowercase()), Some(SystemTime::now()));
        step.operation = Operation { name, uid, kind: kind.to_owned(), created_at, ..Operation::default() };
        step.image = self.fixture.image.clone();
        step
    }

    async fn once<T: Debug, F>(
        &mut self,
        name: &str,
        call: impl FnOnce(Arc<dyn Provider>) -> F,
    ) -> Result<T, ProviderError>
    where
        F: Future<Output = Result<T, ProviderError>>,
    {
        let late = format!("{name} took over {:?}", self.fixture.deadline);
        let reply = timeout(self.fixture.deadline, call(self.provider.clone())).await.map_err(|_| late.clone());
        let reply =
            self.results.note(Check::Deadline, reply).ok_or(ProviderError::give_up(reason::UNREACHABLE, late))?;
        reply.iter().for_each(|reply| self.secrets.hear(format!("the reply to {name}"), format!("{reply:?}")));
        reply.map_err(|mut error| {
            self.secrets.hear(format!("an error of {name}"), format!("{}: {}", error.reason, error.message));
            error.message = self.secrets.hide(&format!("{name} failed with {}: {}", error.reason, error.message));
            error
        })
    }

    /// Repeats a call while its errors say to. `call` is told whether an earlier try may have taken effect.
    pub async fn call<T: Debug, F>(
        &mut self,
        name: &str,
        call: impl Fn(Arc<dyn Provider>, bool) -> F,
    ) -> Result<T, ProviderError>
    where
        F: Future<Output = Result<T, ProviderError>>,
    {
        let (start, mut errors, mut unsure) = (Instant::now(), 0, false);
        loop {
            let error = match self.once(name, |provider| call(provider, unsure)).await {
                Err(error) if error.advice != Advice::GiveUp => error,
                reply => return reply,
            };
            (errors, unsure) = (errors + 1, unsure || error.advice == Advice::Verify);
            if errors == MOST_ERRORS_IN_A_ROW || start.elapsed() > self.fixture.patience {
                return Err(error);
            }
            let asked = if let Advice::Retry { after } = error.advice { after } else { None };
            sleep(start.elapsed().clamp(FIRST_WAIT, LONGEST_WAIT).max(asked.unwrap_or_default())).await;
        }
    }

    /// Fails `check` with the error, if there is one.
    pub fn expect<T>(&mut self, check: Check, reply: Result<T, ProviderError>) -> Option<T> {
        self.results.note(check, reply.map_err(|error| error.message))
    }

    pub async fn owned(&mut self, target: &Target) -> Option<Vec<OwnedResource>> {
        let url = self.fixture.installer_url.as_deref().unwrap_or_default();
        let base = url.rsplit_once('/').map_or("", |(base, _)| base);
        let reply = self.call("list-owned", |it, _| async move { it.list_owned(target, base).await }).await;
        let mut owned = self.expect(Check::Actions, reply)?;
        owned.sort_by(|a, b| a.id.cmp(&b.id));
        Some(owned)
    }

    pub async fn observe(&mut self, target: &Target, depth: Depth) -> Option<Observation> {
        let reply = self.call("inventory", |it, _| async move { it.inventory(target, depth).await }).await;
        self.expect(Check::Actions, reply)
    }

    pub async fn preflight(&mut self, target: &Target, steps: &[StepRequest]) -> Option<()> {
        let with_user_data = |step: &StepRequest| StepRequest {
            user_data: step.makes_system().then(|| self.user_data.clone()),
            ..step.clone()
        };
        let steps = &steps.iter().map(with_user_data).collect::<Vec<_>>();
        let reply = self.call("preflight", |it, _| async move { it.preflight(target, steps).await }).await;
        self.expect(Check::Actions, reply)
    }

    /// A service that refuses a credential often quotes it.
    pub async fn use_wrong_credentials(&mut self, target: &Target) {
        let mut target = target.clone();
        target.credentials.version = new_id();
        for (key, value) in
            target.credentials.values.iter_mut().filter(|(key, _)| !self.fixture.not_secret.contains(key))
        {
            *value = new_id().into();
            self.secrets.add(&format!("a refused credential {key}"), value.expose_secret());
        }
        let _ = self.once("inventory", |it| async move { it.inventory(&target, Depth::State).await }).await;
    }

    async fn send(&mut self, step: &StepRequest, call: Call<'_>) -> Result<Progress, ProviderError> {
        let mut request = match call {
            Call::Begin => step.clone(),
            _ => StepRequest { offering: None, config: Default::default(), unsure: false, ..step.clone() },
        };
        let verb = match call {
            Call::Begin => "begin",
            Call::Poll(_) => "poll",
            Call::Cancel(_) => "cancel",
        };
        let (name, may_repeat) = (format!("the {verb} of {:?}", step.action), self.description.may_repeat(step.action));
        loop {
            let ask = |provider: Arc<dyn Provider>, unsure: bool| {
                let mut request = request.clone();
                request.unsure |= unsure && matches!(call, Call::Begin);
                async move {
                    match call {
                        Call::Begin if request.unsure && !may_repeat => Err(ProviderError::give_up(
                            "BeginOutcomeUnknown",
                            "its first try may have taken effect, and it is not repeatable",
                        )),
                        Call::Begin => provider.begin(&request).await,
                        Call::Poll(checkpoint) => provider.poll(&request, checkpoint).await,
                        Call::Cancel(checkpoint) => provider.cancel(&request, checkpoint).await,
                    }
                }
            };
            match self.call(&name, ask).await? {
                Progress::NeedsUserData => {
                    let fault = format!("{name} asked for user data that it had, or that it cannot have");
                    let may = request.user_data.is_none() && (step.makes_system() || step.action == Action::Join);
                    self.results
                        .require(Check::UserData, may, &fault)
                        .ok_or(ProviderError::give_up(reason::BAD_REPLY, fault))?;
                    (request.user_data, self.was_asked_for_user_data) = (Some(self.user_data.clone()), true);
                }
                progress => return Ok(progress),
            }
        }
    }

    pub async fn begin(&mut self, step: &StepRequest) -> Result<Progress, ProviderError> {
        self.was_asked_for_user_data &= step.unsure;
        self.send(step, Call::Begin).await
    }

    /// As after a crash that has cost the reply.
    pub async fn begin_again(&mut self, step: &StepRequest) -> Result<Progress, ProviderError> {
        self.restart().await?;
        self.begin(&StepRequest { unsure: true, ..step.clone() }).await
    }

    /// For an action that is over. Returns how it ends this time.
    pub async fn check_late_begin(&mut self, step: &StepRequest, target: &Target) -> Option<Progress> {
        let before = self.owned(target).await?;
        let begun = self.begin_again(step).await;
        let begun = self.expect(Check::RepeatedBegin, begun)?;
        let after = self.owned(target).await?;
        let fault = format!("a begin of {:?}, which was over, turned {before:?} into {after:?}", step.action);
        self.results.require(Check::RepeatedBegin, after.iter().all(|it| before.contains(it)), fault);
        let ending = self.follow(step, begun, Manner::Plain).await;
        self.expect(Check::RepeatedBegin, ending)
    }

    pub async fn follow(
        &mut self,
        step: &StepRequest,
        mut progress: Progress,
        manner: Manner,
    ) -> Result<Progress, ProviderError> {
        let (start, mut seen) = (Instant::now(), Vec::new());
        while let Progress::Running { checkpoint, poll_after, .. } = progress {
            let size = checkpoint.0.len();
            let fits = (1..=Checkpoint::MAX_BYTES).contains(&size);
            self.results.require(
                Check::Checkpoint,
                fits,
                format!("a checkpoint of {:?} has {size} bytes", step.action),
            );
            if start.elapsed() > self.fixture.patience {
                let message = format!("{:?} was not over after {:?}", step.action, self.fixture.patience);
                return Err(ProviderError::verify(reason::BUSY, message));
            }
            sleep(poll_after.unwrap_or(start.elapsed() / 4).clamp(FIRST_WAIT, LONGEST_WAIT * 4)).await;
            if manner == Manner::Resumed && seen.len() < MOST_RESTARTS && !seen.contains(&checkpoint) {
                self.restart().await?;
                self.send(step, Call::Poll(&checkpoint)).await?;
                seen.push(checkpoint.clone());
            }
            let call = if manner == Manner::Cancelled { Call::Cancel(&checkpoint) } else { Call::Poll(&checkpoint) };
            progress = self.send(step, call).await?;
        }
        Ok(progress)
    }

    pub async fn perform(&mut self, step: &StepRequest, manner: Manner) -> Result<Progress, ProviderError> {
        let begun = self.begin(step).await?;
        self.follow(step, begun, manner).await
    }

    /// For the action that was last begun, and is done.
    pub fn check_user_data(&mut self, action: Action) {
        let fault = format!("{action:?} was done without having asked for user data");
        self.results.require(Check::UserData, self.was_asked_for_user_data, fault);
    }

    /// Begins the action, and cancels it at once.
    pub async fn check_cancel(&mut self, step: &StepRequest) {
        let ending = self.perform(step, Manner::Cancelled).await.map(drop);
        self.expect(
            Check::Cancel,
            ending.or_else(|error| if error.reason == reason::CANCELLED { Ok(()) } else { Err(error) }),
        );
    }

    /// A provider that cannot see the power never claims to know it.
    pub async fn check_power(&mut self, target: &Target, action: Action, knows_power: bool) -> Option<()> {
        let wanted = if action == Action::PowerOff { PowerState::Off } else { PowerState::On };
        let seen = self.observe(target, Depth::State).await?.power;
        if knows_power || seen != PowerState::Unknown {
            self.results.require(Check::Power, seen == wanted, format!("after {action:?}, the power is {seen:?}"));
        }
        Some(())
    }

    async fn restart(&mut self) -> Result<(), ProviderError> {
        if let Some(restart) = &self.fixture.restart {
            self.provider = restart().await.map_err(|why| ProviderError::give_up(reason::UNREACHABLE, why))?;
        }
        Ok(())
    }
}
