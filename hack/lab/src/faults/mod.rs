//! Faults between the operator and what it talks to: the API server, the BMCs, the SSH servers and the clouds.

mod api_proxy;

use std::sync::Mutex;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub(crate) use self::api_proxy::ApiProxy;
use crate::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Writes only, and not those of Events or Leases.
    ApiServer,
    /// Every request.
    Bmc,
    /// Every command.
    Ssh,
    /// Every request to a cloud, or to AWX.
    Service,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The operator dies, and its request never arrives.
    CrashBefore,
    /// The request takes effect, and the operator dies before it hears of that.
    CrashAfter,
    /// The request takes effect, and the operator gets an error.
    LostReply,
    /// The request is refused with 409, or is throttled by a cloud.
    Conflict,
    /// The request takes effect, and its reply waits for [`Faults::let_reply_go`].
    HeldReply,
}

impl Fault {
    pub const SWEPT: [Self; 4] = [Self::CrashBefore, Self::CrashAfter, Self::LostReply, Self::Conflict];
}

/// One fault at one request, counted from 0 at its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub place: Place,
    pub index: usize,
    pub fault: Fault,
}

/// What happened since [`Faults::begin`].
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The method and path of each.
    pub api_writes: Vec<String>,
    pub bmc_requests: Vec<String>,
    pub ssh_commands: Vec<String>,
    pub service_requests: Vec<String>,
    /// The request that met the fault. A run with fewer requests than another may never reach it.
    pub struck: Option<String>,
}

/// What a caller gets in place of the real reply.
pub(crate) enum Mishap {
    LostReply,
    Conflict,
}

#[derive(Default)]
pub struct Faults {
    state: Mutex<State>,
    hanging: Notify,
    reply: Notify,
}

#[derive(Default)]
struct State {
    armed: Option<Point>,
    aimed: Option<(String, Fault)>,
    trace: Trace,
    watch_lag: Duration,
    conflict_period: usize,
    watches: CancellationToken,
}

impl Faults {
    /// Starts counting afresh, with at most one fault to come.
    pub fn begin(&self, armed: Option<Point>) {
        let mut state = lock(&self.state);
        (state.armed, state.trace) = (armed, Trace::default());
    }

    /// Starts counting afresh, with a fault for the first request that has `words` in its method and path.
    pub fn aim(&self, words: &str, fault: Fault) {
        self.begin(None);
        lock(&self.state).aimed = Some((words.to_owned(), fault));
    }

    pub fn trace(&self) -> Trace {
        lock(&self.state).trace.clone()
    }

    /// Returns when a request hangs: for a crash, the moment to kill the operator.
    pub async fn request_hangs(&self) {
        self.hanging.notified().await;
    }

    pub fn let_reply_go(&self) {
        self.reply.notify_one();
    }

    /// Holds back each watch event, so that the operator's caches are stale.
    pub fn lag_watches(&self, lag: Duration) {
        lock(&self.state).watch_lag = lag;
    }

    /// Refuses every `period`th write to the API server with 409. With 0, none.
    pub fn conflict_every(&self, period: usize) {
        lock(&self.state).conflict_period = period;
    }

    /// Ends the watches that are open now.
    pub fn drop_watches(&self) {
        std::mem::take(&mut lock(&self.state).watches).cancel();
    }

    /// Lets a request through, unless it is the one to meet the fault.
    pub(crate) async fn pass<T>(
        &self,
        place: Place,
        request: String,
        forward: impl Future<Output = T>,
    ) -> Result<T, Mishap> {
        let Some(fault) = self.count(place, request) else { return Ok(forward.await) };
        let reply = match fault {
            Fault::Conflict => return Err(Mishap::Conflict),
            Fault::CrashBefore => None,
            Fault::CrashAfter | Fault::LostReply | Fault::HeldReply => Some(forward.await),
        };
        if fault == Fault::LostReply {
            return Err(Mishap::LostReply);
        }
        self.hanging.notify_one();
        match reply.filter(|_| fault == Fault::HeldReply) {
            Some(reply) => Ok(self.reply.notified().map(|()| reply).await),
            None => std::future::pending().await,
        }
    }

    fn count(&self, place: Place, request: String) -> Option<Fault> {
        let State { armed, aimed, trace, conflict_period, .. } = &mut *lock(&self.state);
        let seen = match place {
            Place::ApiServer => &mut trace.api_writes,
            Place::Bmc => &mut trace.bmc_requests,
            Place::Ssh => &mut trace.ssh_commands,
            Place::Service => &mut trace.service_requests,
        };
        seen.push(request.clone());
        if place == Place::ApiServer && seen.len().is_multiple_of(*conflict_period) {
            return Some(Fault::Conflict);
        }
        let counted = armed.take_if(|point| (point.place, point.index + 1) == (place, seen.len()));
        let named = aimed.take_if(|(words, _)| request.contains(words.as_str()));
        let fault = counted.map(|point| point.fault).or(named.map(|(_, fault)| fault))?;
        trace.struck = Some(request);
        Some(fault)
    }
}
