//! A BMC's server-sent events. Many are malformed, and each is only a cue to read, so none is parsed as JSON.

use std::sync::Arc;

use futures::StreamExt;
use machineops_provider_sdk::{Advice, Cues, reason};
use reqwest::Response;
use tokio::sync::watch;

use crate::Result;
use crate::bmc::Bmc;
use crate::model::{EventService, ServiceRoot};
use crate::origin::SERVICE_ROOT;
use crate::transport::Authorization;

/// Telemetry comes down the same stream, and says nothing new of the host.
const TELEMETRY: &[u8] = b"#MetricReport.";
const DATA: &[u8] = b"data";

pub async fn stream_link(bmc: &mut Bmc) -> Result<Option<String>> {
    let root = bmc.get::<ServiceRoot>(SERVICE_ROOT).await?;
    let service = bmc.glance::<EventService>(root.event_service.get()).await?;
    let service = service.filter(|service| service.service_enabled.0 != Some(false));
    // As with sessions, a BMC behind NAT names an address that is not the one we use.
    Ok(service.and_then(|service| bmc.transport.origin.path_of(service.server_sent_event_uri.get()?)))
}

/// All who listen to one BMC share one stream, which is closed when the last has gone.
pub async fn listen(bmc: &mut Bmc) -> Result<Option<Cues>> {
    let receiver = match bmc.endpoint.events.upgrade() {
        Some(sender) => sender.subscribe(),
        None => {
            let Some(link) = stream_link(bmc).await? else { return Ok(None) };
            let auth = bmc.endpoint.authorization().unwrap_or(&Authorization::None);
            let response = bmc.transport.open_stream(&link, auth).await?;
            if !response.status().is_success() {
                let problem = format!("answered GET {link:.200} with {}", response.status());
                return Err(bmc.error(Advice::Retry { after: None }, reason::BUSY, problem));
            }
            let (sender, receiver) = watch::channel(());
            let sender = Arc::new(sender);
            bmc.endpoint.events = Arc::downgrade(&sender);
            tokio::spawn(relay(response, sender));
            receiver
        }
    };
    let next = |mut receiver: watch::Receiver<()>| async { receiver.changed().await.ok().map(|()| ((), receiver)) };
    Ok(Some(futures::stream::unfold(receiver, next).boxed()))
}

async fn relay(mut response: Response, sender: Arc<watch::Sender<()>>) {
    let read = async {
        let mut scanner = Scanner::default();
        while let Ok(Some(chunk)) = response.chunk().await {
            if scanner.feed(&chunk) > 0 {
                sender.send_replace(());
            }
        }
    };
    tokio::select! { () = read => {}, () = sender.closed() => {} }
}

/// Finds the ends of events, in a few bytes of memory however long they are.
#[derive(Default)]
pub struct Scanner {
    /// The length of the line so far, and how much of it matches `data`.
    column: usize,
    matched: usize,
    follows_return: bool,
    has_data: bool,
    /// How much of [`TELEMETRY`] has been seen in this event.
    telemetry: usize,
}

impl Scanner {
    /// Returns the number of events that ended.
    pub fn feed(&mut self, bytes: &[u8]) -> usize {
        bytes.iter().filter(|byte| self.ends_event(**byte)).count()
    }

    fn ends_event(&mut self, byte: u8) -> bool {
        let follows_return = std::mem::replace(&mut self.follows_return, byte == b'\r');
        match byte {
            b'\n' if follows_return => {}
            b'\n' | b'\r' if self.column == 0 => {
                let is_telemetry = std::mem::take(&mut self.telemetry) == TELEMETRY.len();
                return std::mem::take(&mut self.has_data) && !is_telemetry;
            }
            b'\n' | b'\r' => (self.column, self.matched) = (0, 0),
            _ => {
                self.has_data |= (self.column, self.matched, byte) == (DATA.len(), DATA.len(), b':');
                self.matched += usize::from(DATA.get(self.column) == Some(&byte));
                self.column = self.column.saturating_add(1);
                if let Some(expected) = TELEMETRY.get(self.telemetry) {
                    self.telemetry = if byte == *expected { self.telemetry + 1 } else { usize::from(byte == b'#') };
                }
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_counted_however_the_stream_is_cut_up() {
        for (stream, events) in [
            ("id: 1\ndata: {\ndata: }\n\ndata:not JSON\r\n\r\ndata: x\r\r", 3),
            (": keep-alive\n\nid: 2\n\ndatabase: x\n\n\n", 0),
            ("data: {}\r\n", 0),
            ("data: {\"@odata.type\": \"##MetricReport.v1_4_2.MetricReport\"}\n\ndata: {}\n\n", 1),
        ] {
            for size in 1..=stream.len() {
                let mut scanner = Scanner::default();
                let found: usize = stream.as_bytes().chunks(size).map(|chunk| scanner.feed(chunk)).sum();
                assert_eq!(found, events, "{stream:?} in chunks of {size}");
            }
        }
    }
}
