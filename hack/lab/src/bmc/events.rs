//! Server-sent events, one for each change of a host's power.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use serde_json::{Value, json};

use super::Quirk::{self, *};
use super::fault::Fault;
use super::resources::STREAM;
use super::{Service, power};

const MOST_STREAMS: usize = 10;
/// The hardware tells nobody when a person presses its button.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

struct Stream {
    service: Arc<Service>,
    seen: Vec<Value>,
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.service.state().streams -= 1;
    }
}

pub fn open(service: &Arc<Service>) -> Result<Response, Fault> {
    let mut state = service.state();
    if !state.switches.has_any(Quirk::STREAMS) {
        return Err(Fault::not_found(STREAM));
    }
    if state.streams >= MOST_STREAMS || state.switches.meets(NoFreeStream) {
        let message = "There are too many subscriptions.";
        return Err(Fault::new(StatusCode::SERVICE_UNAVAILABLE, "EventSubscriptionLimitExceeded", message));
    }
    state.streams += 1;
    state.switches.meets(EventStream);
    let most = if state.switches.meets(StreamEndsAfterEachEvent) { 1 } else { usize::MAX };
    let seen = state.hosts.iter().map(power::state).collect();
    drop(state);
    let events = futures::stream::unfold(Stream { service: service.clone(), seen }, next).take(most);
    let body = futures::stream::iter([": open\n\n".to_owned()]).chain(events).map(Ok::<_, Infallible>);
    Ok(([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(body)).into_response())
}

async fn next(mut stream: Stream) -> Option<(String, Stream)> {
    loop {
        tokio::time::sleep(LOOK_INTERVAL).await;
        let now: Vec<_> = stream.service.state().hosts.iter().map(power::state).collect();
        if std::mem::replace(&mut stream.seen, now) != stream.seen {
            break;
        }
    }
    let event = match stream.service.state().switches.meets(MalformedEvents) {
        true => "data:{\"Events\": {\"EventTimestamp\": \"2020-01-01T00:00:00-0600\",\r\n\r\n".to_owned(),
        false => {
            let record = json!({"MemberId": "0", "MessageId": "ResourceEvent.1.3.ResourcePowerStateChanged"});
            format!("data: {}\n\n", json!({"@odata.type": "#Event.v1_7_0.Event", "Id": "1", "Events": [record]}))
        }
    };
    Some((event, stream))
}
