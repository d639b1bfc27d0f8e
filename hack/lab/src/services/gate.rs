//! What each request to a service passes first: faults, and answers that a test has scripted.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::body::{Body, Bytes};
use axum::http::Response;
use futures::stream;

use crate::faults::{Faults, Mishap, Place};
use crate::lock;

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Answer {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string() }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

#[derive(Default)]
pub struct Gate(Mutex<State>);

#[derive(Default)]
struct State {
    faults: Arc<Faults>,
    script: Vec<(String, Answer)>,
    requests: Vec<(String, Instant)>,
    is_behind: bool,
}

impl Gate {
    pub fn inject_faults(&self, faults: Arc<Faults>) {
        lock(&self.0).faults = faults;
    }

    /// The next request with `words` in its name gets this, and has no effect. Answers are given in this order.
    pub fn script(&self, words: &str, answer: Answer) {
        lock(&self.0).script.push((words.to_owned(), answer));
    }

    pub fn unused_answers(&self) -> usize {
        lock(&self.0).script.len()
    }

    /// When each request with `words` in its name came.
    pub fn requests(&self, words: &str) -> Vec<Instant> {
        lock(&self.0).requests.iter().filter(|(name, _)| name.contains(words)).map(|(_, time)| *time).collect()
    }

    /// While it is behind, a cloud's reads show no instance.
    pub fn set_behind(&self, is_behind: bool) {
        lock(&self.0).is_behind = is_behind;
    }

    pub(super) fn is_behind(&self) -> bool {
        lock(&self.0).is_behind
    }

    pub(super) async fn pass(
        &self,
        name: String,
        throttled: Answer,
        work: impl Future<Output = anyhow::Result<Answer>> + Send + 'static,
    ) -> Response<Body> {
        let (faults, scripted) = {
            let mut state = lock(&self.0);
            state.requests.push((name.clone(), Instant::now()));
            let is_next = state.script.first().is_some_and(|(words, _)| name.contains(words));
            (state.faults.clone(), is_next.then(|| state.script.remove(0).1))
        };
        let answer = async {
            let outcome = match scripted {
                Some(answer) => Ok(answer),
                // A request that has arrived is carried out, even if its sender hangs up.
                None => tokio::spawn(work).await.unwrap_or_else(|error| Err(error.into())),
            };
            outcome.unwrap_or_else(|error| {
                eprintln!("the lab's service has failed: {error:#}");
                Answer::new(500, "")
            })
        };
        let answer = match faults.pass(Place::Service, name, answer).await {
            Ok(answer) => answer,
            Err(Mishap::Conflict) => throttled,
            Err(Mishap::LostReply) => {
                return Response::new(Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::other("lost"))])));
            }
        };
        let reply =
            answer.headers.into_iter().fold(Response::builder(), |reply, (name, value)| reply.header(name, value));
        reply.status(answer.status).body(answer.body.into()).unwrap_or_default()
    }
}
