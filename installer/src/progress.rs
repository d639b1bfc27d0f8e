//! Progress reports, from a thread of their own so that a slow operator never stalls the work.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use machineops_install_protocol::{Event, REPORT_INTERVAL};

use crate::operator::Operator;

pub struct Progress<'a> {
    operator: &'a Operator<'a>,
    done_bytes: AtomicU64,
    total_bytes: AtomicU64,
}

impl Progress<'_> {
    /// Until this is called, reports only show that the installer is alive.
    pub fn start(&self, total_bytes: u64) {
        self.total_bytes.store(total_bytes, Ordering::Relaxed);
        self.report();
    }

    pub fn add(&self, bytes: u64) {
        self.done_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    fn report(&self) {
        let total_bytes = self.total_bytes.load(Ordering::Relaxed);
        let done_bytes = self.done_bytes.load(Ordering::Relaxed).min(total_bytes);
        self.operator.report_once(Event::Progress { done_bytes, total_bytes });
    }
}

/// Returns once `work` is over and no report is in flight.
pub fn reporting<T>(operator: &Operator, work: impl FnOnce(&Progress) -> T) -> T {
    let progress = &Progress { operator, done_bytes: AtomicU64::new(0), total_bytes: AtomicU64::new(0) };
    thread::scope(|scope| {
        let (_working, finished) = mpsc::channel::<()>();
        scope.spawn(move || {
            while finished.recv_timeout(REPORT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                progress.report();
            }
        });
        work(progress)
    })
}
