//! What a BMC answered, and what a refusal means for the caller.

use std::net::SocketAddr;
use std::time::Duration;

use machineops_provider_sdk::{Advice, ProviderError, reason, web};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::origin::Origin;
use crate::redact::Redactor;

/// Message ids that mean "not now", whichever status carries them.
const BUSY: &[&str] = &[
    "InvalidOperationForSystemState",
    "RAC0218",
    "ResourceInUse",
    "SYS518",
    "ServiceTemporarilyUnavailable",
    "SessionLimitExceeded",
    "UnableToModifyDuringSystemPOST",
];
/// What an iDRAC says while a configuration job is queued.
const JOB_IS_PENDING: &[&str] = &["LC068", "SYS011"];
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

pub struct Reply {
    pub method: Method,
    pub path: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub peer: Option<SocketAddr>,
    /// Null unless it is JSON.
    pub body: Value,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
    }

    /// `None` unless the body is an object.
    pub fn resource<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(Some(&self.body).filter(|body| body.is_object())?).ok()
    }

    /// The header's, then the body's. A front end that compresses adds a suffix that the BMC does not know.
    pub fn etags(&self) -> Vec<String> {
        let given = self.header("etag").into_iter().chain(self.body["@odata.etag"].as_str());
        let usable = given.filter(|etag| !etag.trim_start_matches("W/").trim_matches('"').is_empty());
        let usable = usable.filter(|etag| HeaderValue::from_str(etag).is_ok());
        let mut etags: Vec<_> = usable.map(|etag| etag.replace("-gzip", "")).collect();
        etags.dedup();
        etags
    }

    pub fn retry_after(&self) -> Option<Duration> {
        Some(web::retry_after(&self.headers)?.min(MAX_RETRY_AFTER))
    }

    /// Whether this word, such as the name of a parameter, is anywhere in the body.
    pub fn mentions(&self, word: &str) -> bool {
        self.body.to_string().contains(word)
    }

    pub fn has_id(&self, ids: &[&str]) -> bool {
        self.messages().into_iter().filter_map(id).any(|id| ids.contains(&id))
    }

    /// The first argument of the message with this id.
    pub fn argument_of(&self, wanted: &str) -> Option<&str> {
        self.messages().into_iter().find(|message| id(message) == Some(wanted))?["MessageArgs"][0].as_str()
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 409 | 412 | 429 | 503) || self.has_id(BUSY)
    }

    pub fn wants_etag(&self) -> bool {
        matches!(self.status.as_u16(), 412 | 428) || self.has_id(&["PreconditionHeaderMissing"])
    }

    /// Each vendor has an id of its own for this.
    pub fn wants_license(&self) -> bool {
        !self.status.is_success() && self.messages().into_iter().filter_map(id).any(|id| id.contains("Licens"))
    }

    pub fn wants_new_password(&self) -> bool {
        !self.status.is_success() && self.has_id(&["PasswordChangeRequired"])
    }

    /// Nothing happened, and the same request in another form or at another place may work.
    pub fn refuses_form(&self) -> bool {
        matches!(self.status.as_u16(), 400 | 404 | 405 | 422 | 501)
            && !(self.is_busy() || self.wants_license() || self.has_id(JOB_IS_PENDING))
    }

    /// The status, and the BMC's messages with their resolutions.
    pub fn summary(&self, redactor: &Redactor) -> String {
        let mut texts = Vec::new();
        for message in self.messages() {
            let text = message["Message"].as_str().or(message["message"].as_str()).or(id(message));
            texts.extend(text.into_iter().chain(message["Resolution"].as_str()));
        }
        match redactor.clean(&texts.join(" ")).trim_end_matches('.') {
            "" => self.status.to_string(),
            said => format!("{} ({said})", self.status),
        }
    }

    pub fn refusal(&self, bmc: &Origin, redactor: &Redactor) -> ProviderError {
        let mut fix = String::new();
        let (advice, reason) = if self.wants_new_password() {
            let account = self.argument_of("PasswordChangeRequired").unwrap_or("the account");
            fix = format!(": change the password of {} on the BMC, and then in the Secret", redactor.clean(account));
            (Advice::GiveUp, reason::PASSWORD_CHANGE_REQUIRED)
        } else if self.wants_license() {
            fix = ": install the licence for this on the BMC".into();
            (Advice::GiveUp, reason::LICENSE_REQUIRED)
        } else if self.has_id(JOB_IS_PENDING) {
            fix = ": a job is pending on the BMC. Let it run, or delete it there".into();
            (Advice::GiveUp, reason::REFUSED)
        } else if self.is_busy() {
            (Advice::Retry { after: self.retry_after() }, reason::BUSY)
        } else if self.status.is_client_error() || self.status == StatusCode::NOT_IMPLEMENTED {
            (Advice::GiveUp, reason::REFUSED)
        } else if self.method == Method::GET {
            (Advice::Retry { after: None }, reason::BAD_REPLY)
        } else {
            (Advice::Verify, reason::BAD_REPLY)
        };
        let (method, path, summary) = (&self.method, &self.path, self.summary(redactor));
        let message = format!("BMC {bmc} answered {method} {path:.200} with {summary}{fix}");
        ProviderError::new(advice, reason, message)
    }

    /// The extended messages, wherever this BMC puts them, or a task's, or else the error itself.
    fn messages(&self) -> Vec<&Value> {
        let error = &self.body["error"];
        let extended: Vec<_> = [error, &self.body, &self.body["Boot"]]
            .into_iter()
            .filter_map(Value::as_object)
            .flatten()
            .filter(|(key, _)| key.ends_with("@Message.ExtendedInfo") || *key == "Messages")
            .flat_map(|(_, info)| info.as_array().map_or(std::slice::from_ref(info), Vec::as_slice))
            .collect();
        if extended.is_empty() { vec![error] } else { extended }
    }
}

/// Without its registry and version, which BMCs spell in many ways.
fn id(message: &Value) -> Option<&str> {
    let id = ["MessageId", "MessageID", "code"].iter().find_map(|key| message[key].as_str())?;
    id.rsplit('.').next()
}

#[cfg(test)]
mod tests {
    use machineops_provider_sdk::Trust;
    use serde_json::json;

    use super::*;

    fn reply(method: Method, status: u16, body: Value) -> Reply {
        let status = StatusCode::from_u16(status).unwrap();
        Reply { method, path: "/x".into(), status, headers: HeaderMap::new(), peer: None, body }
    }

    #[test]
    fn a_refusal_advises_the_next_move() {
        let bmc = Origin::parse("https://bmc.test", &Trust::Insecure).unwrap();
        let retry = Advice::Retry { after: None };
        let in_post = json!({"error": {"code": "iLO.2.1.UnableToModifyDuringSystemPOST"}});
        for (method, status, body, advice) in [
            (Method::GET, 500, Value::Null, retry),
            (Method::POST, 500, Value::Null, Advice::Verify),
            (Method::POST, 303, Value::Null, Advice::Verify),
            (Method::POST, 503, Value::Null, retry),
            (Method::PATCH, 400, in_post, retry),
            (Method::PATCH, 400, Value::Null, Advice::GiveUp),
        ] {
            let error = reply(method, status, body).refusal(&bmc, &Redactor::default());
            assert_eq!(error.advice, advice, "{error}");
        }
    }

    #[test]
    fn a_wait_is_read_as_seconds_or_a_date_and_is_capped() {
        for (text, wait) in [
            ("7", Some(Duration::from_secs(7))),
            ("86400", Some(MAX_RETRY_AFTER)),
            ("Sun, 06 Nov 1994 08:49:37 GMT", Some(Duration::ZERO)),
            ("Fri, 31 Dec 9999 23:59:59 GMT", Some(MAX_RETRY_AFTER)),
            ("soon", None),
        ] {
            let mut reply = reply(Method::GET, 503, Value::Null);
            reply.headers.insert("retry-after", HeaderValue::from_static(text));
            assert_eq!(reply.retry_after(), wait, "{text}");
        }
    }

    #[test]
    fn an_etag_that_cannot_match_or_be_sent_is_dropped() {
        for (given, usable) in [("\"7-gzip\"", vec!["\"7\""]), ("W/\"\"", vec![]), ("", vec![]), ("\"a\nb\"", vec![])] {
            assert_eq!(reply(Method::GET, 200, json!({"@odata.etag": given})).etags(), usable, "{given}");
        }
    }

    #[test]
    fn messages_are_found_in_every_known_shape() {
        for body in [
            json!({"error": {"message": "General", "@Message.ExtendedInfo": [{"Message": "No"}]}}),
            json!({"error": {"@Message.ExtendedInfo": {"MessageId": "Base.v1_4_0.No"}}}),
            json!({"UserName@Message.ExtendedInfo": [{"Message": "No."}]}),
            json!({"error": {"Message": "No"}}),
        ] {
            let summary = reply(Method::POST, 400, body).summary(&Redactor::default());
            assert_eq!(summary, "400 Bad Request (No)");
        }
    }
}
