//! Shared with the operator, and no part of the interface.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tokio::sync::OwnedMutexGuard;

/// A first-come, first-served queue for each name.
#[derive(Default)]
pub struct Locks(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl Locks {
    pub async fn acquire(&self, name: &str) -> OwnedMutexGuard<()> {
        let queue = {
            let mut queues = lock(&self.0);
            if queues.len() == queues.capacity() {
                queues.retain(|_, queue| queue.strong_count() > 0);
            }
            let queue = queues.get(name).and_then(Weak::upgrade).unwrap_or_default();
            queues.insert(name.to_owned(), Arc::downgrade(&queue));
            queue
        };
        queue.lock_owned().await
    }
}

/// Our mutexes guard plain maps, which a panic elsewhere cannot leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
