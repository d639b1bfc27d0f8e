//! The power of one boot. The installer's thread cannot be killed, so all that it does asks here first.

use std::io;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::lock;

#[derive(Debug, Default)]
pub(super) struct Power {
    is_cut: Mutex<bool>,
    changed: Condvar,
}

impl Power {
    /// Returns once no [`Self::run`] is under way. None starts afterwards.
    pub(super) fn cut(&self) {
        *lock(&self.is_cut) = true;
        self.changed.notify_all();
    }

    pub(super) fn run<T>(&self, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let is_cut = lock(&self.is_cut);
        if *is_cut { Err(power_cut()) } else { action() }
    }

    pub(super) fn sleep(&self, duration: Duration) -> io::Result<()> {
        let woken = self.changed.wait_timeout_while(lock(&self.is_cut), duration, |cut| !*cut);
        let (is_cut, _) = woken.unwrap_or_else(PoisonError::into_inner);
        if *is_cut { Err(power_cut()) } else { Ok(()) }
    }
}

fn power_cut() -> io::Error {
    io::Error::other("the power is off")
}
