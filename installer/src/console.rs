//! The log, which goes to the machine's console at once and to the operator with the next report.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use machineops_install_protocol::Log;

use crate::platform::Platform;

pub struct Console<'a> {
    pub platform: &'a dyn Platform,
    start: Instant,
    kept: Mutex<(Log, String)>,
}

impl<'a> Console<'a> {
    pub fn new(platform: &'a dyn Platform) -> Self {
        Self { platform, start: Instant::now(), kept: Mutex::default() }
    }

    /// A line that repeats the last, as those of retries do, is kept once.
    pub fn log(&self, line: impl Into<String>) {
        let line = line.into();
        self.platform.log(&line);
        let (log, last) = &mut *self.kept();
        if line != *last {
            log.push(&format!("{:>4}s {line}", self.start.elapsed().as_secs()));
            *last = line;
        }
    }

    pub fn so_far(&self) -> Log {
        self.kept().0.clone()
    }

    fn kept(&self) -> MutexGuard<'_, (Log, String)> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
