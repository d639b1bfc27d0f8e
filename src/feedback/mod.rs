//! Tells another service of each change of state. A change is stored in its object's status, in the write that makes
//! it, and a controller of its own delivers it. So none is lost in a crash, and nothing waits for the receiver.

mod receiver;
mod subjects;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use machineops_crds::StateChange;
use serde::Serialize;

pub use self::receiver::{Event, Receiver};
pub use self::subjects::{Subject, operation_details};
use crate::engine::{Context, Kind, api, conditions};

/// Beyond it the oldest goes, which the receiver sees as a gap in the sequence.
const MOST_UNSENT: usize = 32;
const RETRY_WAITS: std::ops::RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(300);

/// For a status that is about to be stored.
pub fn note<K: Subject>(ctx: &Context, object: &K, status: &mut K::Status) {
    if ctx.options.events_url.is_none() {
        *K::outbox_in(status) = None;
        return;
    }
    let (mut outbox, (state, details)) = (object.outbox().cloned().unwrap_or_default(), object.state_by(status));
    if state != outbox.state {
        (outbox.sequence, outbox.state) = (outbox.sequence + 1, state.clone());
        outbox.unsent.push(StateChange {
            sequence: outbox.sequence,
            state,
            at: conditions::seconds(Timestamp::now()),
            details,
        });
        outbox.unsent.drain(..outbox.unsent.len().saturating_sub(MOST_UNSENT));
    }
    *K::outbox_in(status) = Some(outbox);
}

pub async fn deliver<K>(object: Arc<K>, ctx: Arc<Context>) -> Result<Action>
where
    K: Kind + Serialize + Subject<Status: Clone + PartialEq>,
{
    let (Some(url), Some(secret)) = (&ctx.options.events_url, &ctx.options.events_secret) else {
        return Ok(Action::await_change());
    };
    let uid = object.uid().unwrap_or_default();
    if let Some(wait) = ctx.feedback_schedule.wait(&uid, "").filter(|wait| !wait.is_zero()) {
        return Ok(Action::requeue(wait));
    }
    // The cache may not show yet what was just delivered.
    let live = ctx.api::<K>().get_opt(&object.name_any()).await?.filter(|live| live.uid() == object.uid());
    for change in live.as_ref().unwrap_or(&object).outbox().map(|it| it.unsent.clone()).unwrap_or_default() {
        let mut data = change.details;
        data.extend([("uid", uid.clone()), ("sequence", change.sequence.to_string())].map(|(k, v)| (k.to_owned(), v)));
        let event = Event {
            id: format!("{uid}-{}", change.sequence),
            type_: format!("{}.{}", K::WORD, change.state),
            subject: object.name_any(),
            time: change.at.0,
            data,
        };
        if let Err(error) = async { Receiver::new(&ctx, url.as_str(), secret).await?.send(&event).await }.await {
            tracing::warn!("an event was not delivered, and is kept: {}", error.message);
            return Ok(Action::requeue(ctx.feedback_schedule.record(&uid, String::new(), false, RETRY_WAITS)));
        }
        ctx.feedback_schedule.forget(&uid);
        strike_off(&ctx, &*object, change.sequence).await?;
    }
    Ok(Action::await_change())
}

async fn strike_off<K>(ctx: &Context, object: &K, sequence: i64) -> Result<()>
where
    K: Kind + Serialize + Subject<Status: Clone + PartialEq>,
{
    loop {
        let live = ctx.api::<K>().get_opt(&object.name_any()).await?.filter(|live| live.uid() == object.uid());
        let Some((mut status, live)) = live.and_then(|live| Some((live.status()?.clone(), live))) else {
            return Ok(());
        };
        K::outbox_in(&mut status).iter_mut().for_each(|outbox| outbox.unsent.retain(|it| it.sequence > sequence));
        match api::update_status(&ctx.api(), &live, status).await {
            Err(error) if api::is_stale(&error) => {}
            result => return result.map(drop),
        }
    }
}
