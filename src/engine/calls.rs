//! Slow work, run outside the reconcile slots. An object has one call at a time, and is woken when it ends.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::cache::Wakeups;
use machineops_provider_sdk::locks::lock;

pub struct Calls<T> {
    slots: Arc<Mutex<HashMap<String, Slot<T>>>>,
    wakeups: Arc<Wakeups>,
    /// Each call holds it for reading, so taking it for writing waits for them all.
    under_way: Arc<RwLock<()>>,
    closing: CancellationToken,
}

enum Slot<T> {
    Running(CancellationToken),
    Ended { question: String, answer: T },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Call<T> {
    Idle,
    Running,
    Ended(T),
}

impl<T: Clone + Send + 'static> Calls<T> {
    pub fn new(wakeups: Arc<Wakeups>) -> Self {
        Self { slots: Arc::default(), wakeups, under_way: Arc::default(), closing: CancellationToken::new() }
    }

    /// An answer counts only for the question that it was asked for. It stays until [`Self::forget`], so that a
    /// write that conflicts does not lose it.
    pub fn state(&self, name: &str, question: &str) -> Call<T> {
        match lock(&self.slots).get(name) {
            Some(Slot::Running(_)) => Call::Running,
            Some(Slot::Ended { question: asked, answer }) if asked == question => Call::Ended(answer.clone()),
            _ => Call::Idle,
        }
    }

    /// `work` is told of an interruption, and returns `None` if it gave way before it changed anything.
    pub fn start<F>(&self, name: String, question: String, work: impl FnOnce(CancellationToken) -> F)
    where
        F: Future<Output = Option<T>> + Send + 'static,
    {
        let interrupted = self.closing.child_token();
        lock(&self.slots).insert(name.clone(), Slot::Running(interrupted.clone()));
        // A task of its own, so that a provider that panics frees the slot.
        let (work, under_way) = (work(interrupted), self.under_way.clone().read_owned());
        let work = work.in_current_span();
        let task = tokio::spawn(async move {
            let _under_way = under_way.await;
            work.await
        });
        let (slots, wakeups) = (self.slots.clone(), self.wakeups.clone());
        tokio::spawn(async move {
            let answer = task.await;
            if answer.is_err() {
                tokio::time::sleep(std::time::Duration::from_secs(5)).await;
            }
            match answer {
                Ok(Some(answer)) => lock(&slots).insert(name.clone(), Slot::Ended { question, answer }),
                _ => lock(&slots).remove(&name),
            };
            wakeups.wake(name);
        });
    }

    /// Drops a call's answer, or interrupts it if it still runs.
    pub fn forget(&self, name: &str) {
        let mut slots = lock(&self.slots);
        match slots.get(name) {
            Some(Slot::Running(interrupted)) => interrupted.cancel(),
            _ => drop(slots.remove(name)),
        }
    }

    pub async fn close(&self) {
        self.closing.cancel();
        drop(self.under_way.write().await);
    }
}
