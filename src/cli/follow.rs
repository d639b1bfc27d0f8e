//! Watching an object until it has an answer.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use futures::{Stream, StreamExt, future};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, watch_object};
use kube::{Api, Client};
use machineops_crds::{Failure, MachineOperation, UidRef};

use super::progress::Progress;
use super::rollout;
use super::terminal::{describe_error, say};
use crate::engine::Kind;

const OPERATOR_SILENCE: Duration = Duration::from_secs(10);

pub struct Watch<K> {
    states: std::pin::Pin<Box<dyn Stream<Item = Result<Option<K>, watcher::Error>> + Send>>,
    reference: UidRef,
}

impl<K: Kind> Watch<K> {
    pub fn new(client: &Client, reference: UidRef) -> Self {
        let states = watch_object(Api::<K>::all(client.clone()), &reference.name).default_backoff();
        Self { states: Box::pin(states), reference }
    }

    /// The object's next state, or `None` once it is gone. A lost connection is waited out.
    pub async fn next(&mut self) -> Result<Option<K>> {
        loop {
            match self.states.next().await.context("the watch ended")? {
                Ok(state) => return Ok(state.filter(|object| UidRef::to(object) == self.reference)),
                Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error)) if matches!(&error, kube::Error::Api(status) if matches!(status.code, 401 | 403)) =>
                {
                    return Err(error.into());
                }
                Err(error) => say(format!("Still watching, after: {}", describe_error(&error.into()))),
            }
        }
    }

    /// The next state that `pick` accepts. Says so if the operator seems not to be there.
    pub async fn until<T>(&mut self, mut pick: impl FnMut(&K) -> Option<T>) -> Result<Option<T>> {
        let picked = async {
            while let Some(state) = self.next().await? {
                if let Some(picked) = pick(&state) {
                    return Ok(Some(picked));
                }
            }
            Ok(None)
        };
        let hint = async {
            tokio::time::sleep(OPERATOR_SILENCE).await;
            say("Still waiting for the operator. If this lasts, run `kubectl machine doctor`.");
            future::pending().await
        };
        tokio::select! { picked = picked => picked, never = hint => never }
    }
}

/// Ctrl-C stops the watching, never the work. `hint` says how to get back to that.
pub async fn until_interrupted<T>(hint: &str, watching: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        result = watching => result,
        _ = tokio::signal::ctrl_c() => bail!("interrupted. The work goes on. {hint}"),
    }
}

pub fn operation_hint(name: &str) -> String {
    format!("To follow it: kubectl machine operation wait {name}. To stop it: kubectl machine cancel {name}")
}

pub fn allocation_hint(name: &str) -> String {
    operation_hint(&format!("allocation/{name}"))
}

/// Shows an operation's steps as they happen. The outer error is the watch's.
pub async fn operation(client: &Client, reference: UidRef) -> Result<Result<(), Failure>> {
    let gone = format!("MachineOperation {} was deleted before it was seen to end", reference.name);
    let mut watch = Watch::<MachineOperation>::new(client, reference);
    let (mut progress, mut said) = (Progress::new(), String::new());
    let mut state = watch.until(|operation| operation.status.is_some().then(|| operation.clone())).await?;
    loop {
        let operation = state.with_context(|| gone.clone())?;
        match operation.is_rollout().then(|| rollout::progress(&operation)) {
            Some(line) if line == said || operation.failure().is_some() => {}
            Some(line) => {
                say(&line);
                said = line;
            }
            None => progress.show(&operation),
        }
        if operation.is_finished() {
            return Ok(operation.failure().map_or(Ok(()), Err));
        }
        state = watch.next().await?;
    }
}
