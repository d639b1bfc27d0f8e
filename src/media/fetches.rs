//! Notes in an operation how much of its boot image the BMC has fetched, for when the installer never calls.
//!
//! Whichever replica serves the image writes that, and only after a pause: most installers call first.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;
use machineops_crds::{MachineOperation, MediaFetched};

use crate::engine::{Context, api};
use machineops_provider_sdk::locks::lock;

const PAUSE: Duration = Duration::from_secs(2);

/// The bytes served, by operation UID.
#[derive(Default)]
pub struct Fetches(Mutex<HashMap<String, Arc<AtomicU64>>>);

impl Fetches {
    /// For each request. Add to the counter what is sent.
    pub fn counter(&self, ctx: &Arc<Context>, operation: &MachineOperation) -> Arc<AtomicU64> {
        let uid = operation.uid().unwrap_or_default();
        let start = || {
            let served = Arc::<AtomicU64>::default();
            tokio::spawn(follow(ctx.clone(), operation.name_any(), uid.clone(), served.clone()));
            served
        };
        lock(&self.0).entry(uid.clone()).or_insert_with(start).clone()
    }
}

async fn follow(ctx: Arc<Context>, name: String, uid: String, served: Arc<AtomicU64>) {
    let Ok(installer) = ctx.installer() else { return };
    let is_waiting = |operation: &Arc<MachineOperation>| {
        let has_called = operation.target().is_some_and(|target| target.install.is_some());
        operation.metadata.uid.as_ref() == Some(&uid) && !operation.is_finished() && !has_called
    };
    loop {
        tokio::time::sleep(PAUSE.min(ctx.options.timing.boot_timeout / 4)).await;
        let Some(operation) = ctx.cache.operations.get(&name).filter(is_waiting) else { break };
        let is_most = served.load(Ordering::Relaxed) > installer.base.size / 2;
        if let Err(error) =
            note(&ctx, &operation, if is_most { MediaFetched::Most } else { MediaFetched::Little }).await
        {
            tracing::debug!(name, "a fetch of the boot image is not noted yet: {error:#}");
        }
    }
    lock(&installer.fetches.0).remove(&uid);
}

async fn note(ctx: &Context, operation: &MachineOperation, fetched: MediaFetched) -> Result<()> {
    let mut status = operation.status.clone().unwrap_or_default();
    for target in &mut status.targets {
        target.media_fetched = target.media_fetched.max(Some(fetched));
    }
    api::update_status(&ctx.api(), operation, status).await.map(drop)
}
