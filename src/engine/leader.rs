//! Leader election. A Lease does not fence: a leader that was frozen can wake in the middle of a call. So a leader stops
//! sending at its own renewal deadline, and its successor waits out whatever may already be on its way.
//!
//! The libraries that elect do not tell when the last renewal began, and that deadline counts from then.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep, timeout_at};

use super::api;
use crate::options::Options;
use machineops_provider_sdk::locks::lock;

/// On the Lease: the Node of a leader that must leave it, and a replica elsewhere that is ready to take over.
const LEAVING_NODE: &str = "machineops.dev/leaving-node";
const SUCCESSOR: &str = "machineops.dev/successor";

/// The right to send to hosts. Without an election it never ends.
#[derive(Default)]
pub struct Term {
    deadline: Mutex<Option<Instant>>,
    quiet_until: Mutex<Option<Instant>>,
    seeks_successor_until: Mutex<Option<Instant>>,
    has_successor: AtomicBool,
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

    /// Asks the other replicas, for this long, whether one of them can take over.
    pub fn seek_successor(&self, time: Duration) {
        *lock(&self.seeks_successor_until) = Some(Instant::now() + time);
    }

    pub fn has_successor(&self) -> bool {
        self.has_successor.load(Ordering::Relaxed)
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
    node: Option<String>,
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
            node: options.node_name.clone(),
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
                if let Some(lease) = found {
                    self.offer_to_succeed(lease).await?;
                }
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
            Some(mut lease) => {
                forget_succession(&mut lease);
                self.leases.replace(&self.name, &PostParams::default(), &Lease { spec, ..lease }).await?
            }
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                self.leases.create(&PostParams::default(), &Lease { metadata, spec }).await?
            }
        };
        *lock(&term.deadline) = Some(self.deadline(began));
        *lock(&term.quiet_until) = (!was_handed_over).then(|| Instant::now() + self.takeover_wait);
        Ok(true)
    }

    /// A replica stands for election only once it serves boot images and reports.
    async fn offer_to_succeed(&self, mut lease: Lease) -> kube::Result<()> {
        let is_wanted = lease.annotations().get(LEAVING_NODE).is_some_and(|node| Some(node) != self.node.as_ref());
        if is_wanted && !lease.annotations().contains_key(SUCCESSOR) {
            lease.annotations_mut().insert(SUCCESSOR.to_owned(), self.identity.clone());
            self.leases.replace(&self.name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }

    fn renew(&self, term: &Term, lease: &mut Lease) {
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
        let seeks = lock(&term.seeks_successor_until).is_some_and(|until| Instant::now() < until);
        match self.node.clone().filter(|_| seeks) {
            Some(node) => drop(lease.annotations_mut().insert(LEAVING_NODE.to_owned(), node)),
            None => forget_succession(lease),
        }
        term.has_successor.store(lease.annotations().contains_key(SUCCESSOR), Ordering::Relaxed);
    }

    /// Renews the Lease until the term is over, or until a successor that was sought has come forward.
    pub async fn hold(&self, term: &Term) -> Result<()> {
        while !term.has_successor() {
            let deadline = lock(&term.deadline).context("the Lease is not held")?;
            let renewal = async {
                sleep(self.retry_period()).await;
                let began = Instant::now();
                (began, self.edit_own(|lease| self.renew(term, lease)).await)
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
        tracing::info!("stopping, so that a replica on another Node can act on this one");
        Ok(())
    }

    /// Lets the next leader start at once. Call it only when no call is under way, or left over from the last leader.
    pub async fn hand_over(&self) -> Result<()> {
        self.edit_own(|lease| lease.spec.get_or_insert_default().holder_identity = None).await.map(drop)
    }

    /// False if the Lease is not this replica's.
    async fn edit_own(&self, edit: impl FnOnce(&mut Lease)) -> Result<bool> {
        let is_own =
            |lease: &Lease| lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref()) == Some(&self.identity);
        let Some(lease) = self.leases.get_opt(&self.name).await?.filter(is_own) else { return Ok(false) };
        let wanted = api::edited(&lease, edit);
        api::update(&self.leases, &lease, &wanted).await.map(|_| true)
    }
}

fn forget_succession(lease: &mut Lease) {
    if let Some(annotations) = &mut lease.metadata.annotations {
        annotations.retain(|key, _| ![LEAVING_NODE, SUCCESSOR].contains(&key.as_str()));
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
