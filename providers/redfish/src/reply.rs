//! What a BMC answered, and what a refusal means for the caller.

use std::time::Duration;

use machineops_provider_sdk::{Advice, ProviderError, reason};
use reqwest::header::HeaderMap;
use reqwest::{Method, StatusCode};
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
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

pub struct Reply {
    pub method: Method,
    pub path: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Null unless it is JSON.
    pub body: Value,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
    }

    pub fn etag(&self) -> Option<String> {
        let etag = self.header("etag").or(self.body["@odata.etag"].as_str())?;
        (!etag.trim_matches('"').is_empty()).then(|| etag.to_owned())
    }

    /// Whether this word, such as the name of a parameter, is anywhere in the body.
    pub fn mentions(&self, word: &str) -> bool {
        self.body.to_string().contains(word)
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 409 | 412 | 429 | 503)
            || self.messages().iter().filter_map(|m| id(m)).any(|id| BUSY.contains(&id))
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
        let (advice, reason) = if self.is_busy() {
            let seconds = self.header("retry-after").and_then(|text| text.parse().ok());
            let after = seconds.map(|seconds| Duration::from_secs(seconds).min(MAX_RETRY_AFTER));
            (Advice::Retry { after }, reason::BUSY)
        } else if self.status.is_client_error() || self.status == StatusCode::NOT_IMPLEMENTED {
            (Advice::GiveUp, reason::REFUSED)
        } else if self.method == Method::GET {
            (Advice::Retry { after: None }, reason::BAD_REPLY)
        } else {
            (Advice::Verify, reason::BAD_REPLY)
        };
        let (method, path, summary) = (&self.method, &self.path, self.summary(redactor));
        let message = format!("BMC {bmc} answered {method} {path:.200} with {summary}");
        ProviderError::new(advice, reason, message)
    }

    /// The extended messages, wherever this BMC puts them, or else the error itself.
    fn messages(&self) -> Vec<&Value> {
        let error = &self.body["error"];
        let extended: Vec<_> = [error, &self.body]
            .into_iter()
            .filter_map(Value::as_object)
            .flatten()
            .filter(|(key, _)| key.ends_with("@Message.ExtendedInfo"))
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
        Reply { method, path: "/x".into(), status, headers: HeaderMap::new(), body }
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
