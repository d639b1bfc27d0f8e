//! Leader election. A Lease does not fence: a leader that was frozen can wake in the middle of a call. So a leader stops
//! sending at its own renewal deadline, and its successor waits out whatever may already be on its way.
//!
//! The libraries that elect do not tell when the last renewal began, and that deadline counts from then.

use std::sync::Mutex;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout_at};

use super::api;
use crate::options::Options;
use machineops_provider_sdk::locks::lock;

/// The right to send to hosts. Without an election it never ends.
#[derive(Default)]
pub struct Term {
    deadline: Mutex<Option<Instant>>,
    quiet_until: Mutex<Option<Instant>>,
}

impl Term {
    /// Runs `call` for as long as the term lasts, and not one step further.
    pub async fn within<T>(&self, call: impl Future<Output = T>) -> Option<T> {
        let mut call = std::pin::pin!(call);
        std::future::poll_fn(
            |context| if self.is_over() { Poll::Ready(None) } else { call.as_mut().poll(context).map(Some) },
        )
        .await
    }

    pub fn is_over(&self) -> bool {
        lock(&self.deadline).is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// How much longer a request of the last leader's could still reach a host.
    pub fn quiet_time(&self) -> Duration {
        lock(&self.quiet_until).map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }
}

pub struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
    duration: Duration,
    takeover_wait: Duration,
}

impl Election {
    /// There is one Lease for each scope.
    pub fn new(client: &Client, options: &Options) -> Result<Self> {
        let scope = [Some("machineops"), options.site.as_deref(), options.provider.as_deref()];
        let host = std::env::var("HOSTNAME").unwrap_or_default();
        Ok(Self {
            leases: Api::namespaced(client.clone(), &options.leader_elect_namespace),
            name: scope.into_iter().flatten().collect::<Vec<_>>().join("-").to_lowercase(),
            identity: format!("{host}_{:016x}", getrandom::u64()?),
            duration: options.timing.leader_elect_lease_duration,
            takeover_wait: options.timing.takeover_wait,
        })
    }

    /// The last third of the Lease's life is the margin for clocks that run at different speeds.
    fn deadline(&self, renewal_began: Instant) -> Instant {
        renewal_began + self.duration * 2 / 3
    }

    fn retry_period(&self) -> Duration {
        self.duration / 6
    }

    /// Returns once this replica leads.
    pub async fn win(&self, term: &Term) -> Result<()> {
        let mut unchanged = None;
        loop {
            match self.try_to_win(term, &mut unchanged).await {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404 | 422) => {
                    bail!("cannot use the Lease {} (see --leader-elect-namespace): {}", self.name, status.message)
                }
                Err(error) => tracing::debug!(%error, "cannot take the Lease"),
            }
            sleep(self.retry_period()).await;
        }
    }

    /// Another's Lease has run out once it has been seen unchanged for its duration, so no two clocks are compared.
    async fn try_to_win(&self, term: &Term, unchanged: &mut Option<(LeaseSpec, Instant)>) -> kube::Result<bool> {
        let found = self.leases.get_opt(&self.name).await?;
        let spec = found.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default();
        let holder = spec.holder_identity.clone().filter(|holder| !holder.is_empty());
        if holder.as_ref().is_some_and(|holder| *holder != self.identity) {
            let duration = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
            let duration = duration.map_or(self.duration, Duration::from_secs);
            unchanged.take_if(|(seen, _)| *seen != spec);
            if unchanged.get_or_insert((spec.clone(), Instant::now())).1.elapsed() < duration {
                return Ok(false);
            }
        }
        let (began, now) = (Instant::now(), Some(MicroTime(Timestamp::now())));
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.duration.as_secs_f64().ceil() as i32),
            lease_transitions: Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1))),
            acquire_time: now.clone(),
            renew_time: now,
            ..LeaseSpec::default()
        });
        // Only a leader whose calls have all ended empties the holder. A Lease that vanished proves nothing.
        let was_handed_over = holder.is_none() && (found.is_some() || unchanged.is_none());
        match found {
            Some(lease) => self.leases.replace(&self.name, &PostParams::default(), &Lease { spec, ..lease }).await?,
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                self.leases.create(&PostParams::default(), &Lease { metadata, spec }).await?
            }
        };
        *lock(&term.deadline) = Some(self.deadline(began));
        *lock(&term.quiet_until) = (!was_handed_over).then(|| Instant::now() + self.takeover_wait);
        Ok(true)
    }

    /// Renews the Lease. It returns only when the term is over.
    pub async fn hold(&self, term: &Term) -> Result<()> {
        loop {
            let deadline = lock(&term.deadline).context("the Lease is not held")?;
            let renewal = async {
                sleep(self.retry_period()).await;
                let began = Instant::now();
                (began, self.edit_own(|spec| spec.renew_time = Some(MicroTime(Timestamp::now()))).await)
            };
            match term.within(timeout_at(deadline, renewal)).await {
                Some(Ok((began, Ok(true)))) => *lock(&term.deadline) = Some(self.deadline(began)),
                Some(Ok((_, Ok(false)))) => {
                    *lock(&term.deadline) = Some(Instant::now());
                    bail!("the Lease {} is no longer this replica's", self.name)
                }
                Some(Ok((_, Err(error)))) => tracing::warn!("cannot renew the Lease: {error:#}"),
                Some(Err(_)) | None => bail!("the Lease {} was not renewed in time", self.name),
            }
        }
    }

    /// Lets the next leader start at once. Call it only when no call is under way, or left over from the last leader.
    pub async fn hand_over(&self) -> Result<()> {
        self.edit_own(|spec| spec.holder_identity = None).await.map(drop)
    }

    /// False if the Lease is not this replica's.
    async fn edit_own(&self, edit: impl FnOnce(&mut LeaseSpec)) -> Result<bool> {
        let is_own =
            |lease: &Lease| lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref()) == Some(&self.identity);
        let Some(lease) = self.leases.get_opt(&self.name).await?.filter(is_own) else { return Ok(false) };
        let wanted = api::edited(&lease, |lease| edit(lease.spec.get_or_insert_default()));
        api::update(&self.leases, &lease, &wanted).await.map(|_| true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_takes_no_step_after_the_deadline() {
        let term = Term::default();
        assert_eq!(term.within(async { 1 }).await, Some(1));
        let (reply, replied) = tokio::sync::oneshot::channel();
        let mut sent_more = false;
        let call = term.within(async {
            replied.await.unwrap();
            sent_more = true;
        });
        let freeze = async {
            *lock(&term.deadline) = Some(Instant::now());
            reply.send(()).unwrap();
        };
        assert_eq!(tokio::join!(biased; call, freeze).0, None);
        assert!(!sent_more);
    }
}
