//! The way in for `hack/fuzz`: all that reads a BMC's bytes, with no network.

use machineops_provider_sdk::Trust;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};

use crate::events::Scanner;
use crate::model::{
    ActionInfo, Attributed, Collection, EthernetInterface, EventService, FujitsuBoot, Manager, Memory, Processor,
    SecureBoot, ServiceRoot, SimpleStorage, Storage, System, UpdateService, VirtualMedia,
};
use crate::origin::Origin;
use crate::redact::Redactor;
use crate::reply::Reply;
use crate::{discovery, inventory, leftovers, power, processors, task, transport};

const PASSWORD: &str = "hunter2";
const STATUSES: [u16; 8] = [200, 202, 400, 401, 403, 412, 500, 503];

/// The first byte picks a status, the rest of the first line is every header's value, and the body follows.
/// Panics if a parser does, or breaks one of its promises.
pub fn read_reply(bytes: &[u8]) {
    let events = |size| {
        let mut scanner = Scanner::default();
        bytes.chunks(size).map(|chunk| scanner.feed(chunk)).sum::<usize>()
    };
    assert_eq!(events(3), events(usize::MAX), "the events depend on how the stream is cut up");

    let Ok(origin) = Origin::parse("https://bmc.test", &Trust::Insecure) else { return };
    let Some(reply) = reply(bytes) else { return };
    let mut redactor = Redactor::default();
    redactor.hide(PASSWORD);
    let message = reply.refusal(&origin, &redactor).message;
    assert!(!message.contains(PASSWORD) && !message.contains(char::is_control), "{message}");
    assert!(reply.etags().iter().all(|etag| HeaderValue::from_str(etag).is_ok()));
    let _ = (reply.retry_after(), reply.refuses_form(), reply.wants_etag(), leftovers::refuses_mark(&reply));
    let _ = task::has_failed(&reply);
    if !reply.body.is_object() {
        return;
    }
    let collection: Collection = resource(&reply);
    let links = collection.members.iter().filter_map(|link| link.get());
    for link in links.chain(collection.next_link.get()).chain(reply.header("location")).chain(task::job_of(&reply)) {
        for link in [link.to_owned()].into_iter().chain(origin.path_of(link)) {
            let url = origin.resolve(&link).ok();
            assert!(url.is_none_or(|url| url.as_str().starts_with("https://bmc.test/")), "{link} leads elsewhere");
        }
    }
    read_resources(&reply);
}

fn reply(bytes: &[u8]) -> Option<Reply> {
    let (first, rest) = bytes.split_first()?;
    let (line, body) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')?);
    let mut headers = HeaderMap::new();
    if let Ok(value) = HeaderValue::from_bytes(line) {
        headers.extend(["etag", "location", "retry-after"].map(|name| (name.parse().ok(), value.clone())));
    }
    let status = StatusCode::from_u16(STATUSES[usize::from(*first) % STATUSES.len()]).ok()?;
    let body = transport::parse_body(body)?;
    Some(Reply { method: Method::GET, path: "/".into(), status, headers, peer: None, body })
}

fn read_resources(reply: &Reply) {
    let system: System = resource(reply);
    let _ = (discovery::identity(&system).to_string(), power::state(&system), inventory::summary(&system));
    let _ = processors::architecture([&resource::<Processor>(reply)].into_iter(), &system);
    let _ = leftovers::can_mark(&resource::<ServiceRoot>(reply));
    let _ = resource::<EthernetInterface>(reply).mac.get().map(inventory::mac);
    let slot: VirtualMedia = resource(reply);
    let _ = (slot.holds("http://media.test/0123456789abcdef.iso"), slot.takes_cd());
    let _: (Manager, Memory, Storage, SimpleStorage) =
        (resource(reply), resource(reply), resource(reply), resource(reply));
    let _: (ActionInfo, Attributed, FujitsuBoot) = (resource(reply), resource(reply), resource(reply));
    let _: (EventService, UpdateService, SecureBoot) = (resource(reply), resource(reply), resource(reply));
}

fn resource<T: serde::de::DeserializeOwned>(reply: &Reply) -> T {
    reply.resource().unwrap_or_else(|| panic!("an odd value failed the whole {}", std::any::type_name::<T>()))
}
