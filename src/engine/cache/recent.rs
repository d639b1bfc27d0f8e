//! Lists by label that show all that this leader and those before it have written.
//!
//! With an etcd before 3.5.13, the API server answers a plain list by decoding every object of the kind. One that names
//! a version to be no older than comes from its cache, at a small part of the cost.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use anyhow::Result;
use kube::api::{ListParams, VersionMatch};
use kube::{Api, Resource};
use tokio::sync::Mutex;

use crate::engine::{Kind, api};

#[derive(Default)]
pub struct Recent {
    /// The latest version that an object of the kind is known to have had.
    floor: AtomicU64,
    /// How often a write may have landed without its version being seen.
    doubts: AtomicU64,
    /// `doubts` as it was before the last list from etcd. There is none at first, for the last leader's writes.
    settled: Mutex<Option<u64>>,
}

impl Recent {
    pub fn saw(&self, object: &impl Resource) {
        match object.meta().resource_version.as_deref().map(str::parse) {
            Some(Ok(version)) => self.floor.fetch_max(version, SeqCst),
            _ => self.doubts.fetch_add(1, SeqCst),
        };
    }

    /// For each write that a later [`Self::labelled`] must show.
    pub fn wrote<K: Resource>(&self, outcome: Result<K>) -> Result<K> {
        match &outcome {
            Ok(object) => self.saw(object),
            Err(error) if api::is_stale(error) => {}
            Err(_) => drop(self.doubts.fetch_add(1, SeqCst)),
        }
        outcome
    }

    pub async fn labelled<K: Kind>(&self, api: &Api<K>, key: &str, value: &str) -> Result<Vec<K>> {
        let floor = self.settle(api).await?;
        let mut params = ListParams::default().labels(&format!("{key}={value}"));
        if floor > 0 {
            params = params.at(&floor.to_string()).matching(VersionMatch::NotOlderThan);
        }
        let listed = api.list(&params).await;
        // After etcd has been restored, that version may never come.
        if listed.is_err() {
            let mut settled = self.settled.lock().await;
            *settled = None;
            self.floor.store(0, SeqCst);
        }
        Ok(listed?.items)
    }

    async fn settle<K: Kind>(&self, api: &Api<K>) -> Result<u64> {
        let mut settled = self.settled.lock().await;
        let doubts = Some(self.doubts.load(SeqCst));
        if *settled != doubts {
            api.list_metadata(&ListParams::default()).await?.iter().for_each(|object| self.saw(object));
            *settled = doubts;
        }
        Ok(self.floor.load(SeqCst))
    }
}
