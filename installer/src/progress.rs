//! Progress reports, from a thread of their own so that a slow operator never stalls the write.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use machineops_install_protocol::{Event, REPORT_INTERVAL};

use crate::operator::Operator;

/// Runs `work`, which counts its bytes. Returns once no report is in flight.
pub fn reporting<T>(operator: &Operator, total_bytes: u64, work: impl FnOnce(&AtomicU64) -> T) -> T {
    let done = &AtomicU64::new(0);
    thread::scope(|scope| {
        let (_working, finished) = mpsc::channel::<()>();
        scope.spawn(move || {
            operator.report_once(Event::Progress { done_bytes: 0, total_bytes });
            while finished.recv_timeout(REPORT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let done_bytes = done.load(Ordering::Relaxed).min(total_bytes);
                operator.report_once(Event::Progress { done_bytes, total_bytes });
            }
        });
        work(done)
    })
}
