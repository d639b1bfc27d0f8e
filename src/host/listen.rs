//! Event streams. An event only brings a Host's next reading forward, so a stream that fails costs nothing but time.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures::StreamExt;
use kube::ResourceExt;
use machineops_crds::Host;
use machineops_provider_sdk::{Cues, ProviderError};
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::engine::{Context, connection};
use machineops_provider_sdk::locks::lock;

/// A BMC that chatters is read no more often than this.
const CUE_GAP: Duration = Duration::from_secs(2);
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 60);
/// A stream that ends sooner counts as a failure, and the next is opened later.
const STEADY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Listeners(Mutex<HashMap<String, Listener>>);

struct Listener {
    /// What its connection rests on.
    inputs: String,
    /// It outlasts a reading that was under way, which may have missed the change.
    cued: Arc<AtomicBool>,
    _stop: DropGuard,
}

impl Listeners {
    pub fn keep(&self, ctx: &Arc<Context>, host: &Host, inputs: String) {
        let (name, mut all) = (host.name_any(), lock(&self.0));
        if all.get(&name).is_some_and(|listener| listener.inputs == inputs) {
            return;
        }
        let (cued, stop) = (Arc::<AtomicBool>::default(), CancellationToken::new());
        tokio::spawn(stop.clone().run_until_cancelled_owned(listen(Arc::downgrade(ctx), name.clone(), cued.clone())));
        all.insert(name, Listener { inputs, cued, _stop: stop.drop_guard() });
    }

    pub fn take_cue(&self, name: &str) -> bool {
        lock(&self.0).get(name).is_some_and(|listener| listener.cued.swap(false, Ordering::SeqCst))
    }

    pub fn forget(&self, name: &str) {
        lock(&self.0).remove(name);
    }

    pub fn close(&self) {
        lock(&self.0).clear();
    }
}

async fn listen(ctx: Weak<Context>, name: String, cued: Arc<AtomicBool>) -> Option<()> {
    let mut wait = FIRST_WAIT;
    loop {
        // Boxed, since each Host has one of these tasks, and it mostly sleeps.
        match Box::pin(open(ctx.upgrade()?, &name)).await {
            Ok(Some(cues)) => {
                let opened = Instant::now();
                // The first stands for whatever happened while nobody listened.
                let mut cues = futures::stream::iter([()]).chain(cues);
                while cues.next().await.is_some() {
                    cued.store(true, Ordering::SeqCst);
                    ctx.upgrade()?.cache.hosts.wake(&name);
                    sleep(CUE_GAP).await;
                }
                if opened.elapsed() >= STEADY {
                    wait = FIRST_WAIT;
                }
            }
            Ok(None) => wait = LONGEST_WAIT,
            Err(error) => tracing::debug!(host = name, "no event stream: {error}"),
        }
        sleep(wait).await;
        wait = (wait * 2).min(LONGEST_WAIT);
    }
}

async fn open(ctx: Arc<Context>, name: &str) -> Result<Option<Cues>, ProviderError> {
    let Some(host) = ctx.cache.hosts.get(name) else { return Ok(None) };
    let turn = super::turn(&ctx, &host, connection::bmc_kind(&host)).await?;
    ctx.providers.in_time(&turn.name, "listen", turn.provider.listen(&turn.target)).await
}
