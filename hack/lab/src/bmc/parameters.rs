//! Strict reading of request bodies.

use axum::http::{HeaderMap, StatusCode, header};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::fault::Fault;

/// The message ids for a mistake, which differ between an action and a resource.
pub struct Vocabulary {
    unknown: &'static str,
    missing: &'static str,
    wrong_type: &'static str,
    not_in_list: &'static str,
}

pub const ACTION: &Vocabulary = &Vocabulary {
    unknown: "ActionParameterUnknown",
    missing: "ActionParameterMissing",
    wrong_type: "ActionParameterValueTypeError",
    not_in_list: "ActionParameterValueNotInList",
};

pub const RESOURCE: &Vocabulary = &Vocabulary {
    unknown: "PropertyUnknown",
    missing: "PropertyMissing",
    wrong_type: "PropertyValueTypeError",
    not_in_list: "PropertyValueNotInList",
};

/// A JSON object from which each known member is taken. [`Parameters::finish`] refuses the rest.
pub struct Parameters {
    members: Map<String, Value>,
    vocabulary: &'static Vocabulary,
}

impl Parameters {
    pub fn parse(headers: &HeaderMap, body: &[u8], vocabulary: &'static Vocabulary) -> Result<Self, Fault> {
        let media_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
        if media_type.map(str::trim) != Some("application/json") {
            let message = "Content-Type must be application/json.";
            return Err(Fault::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "HeaderInvalid", message));
        }
        let members = serde_json::from_slice(body)
            .map_err(|_| Fault::bad_request("MalformedJSON", "The body is not a JSON object."))?;
        Ok(Self { members, vocabulary })
    }

    pub fn has(&self, name: &str) -> bool {
        self.members.contains_key(name)
    }

    pub fn optional<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Fault> {
        self.members.remove(name).map(serde_json::from_value).transpose().map_err(|_| {
            let message = format!("The value of {name} is of the wrong type.");
            Fault::bad_request(self.vocabulary.wrong_type, message)
        })
    }

    pub fn required<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, Fault> {
        self.optional(name)?.ok_or_else(|| self.missing(name))
    }

    pub fn object(&mut self, name: &str) -> Result<Self, Fault> {
        Ok(Self { members: self.required(name)?, vocabulary: self.vocabulary })
    }

    pub fn one_of(&mut self, name: &str, allowed: &[&'static str]) -> Result<Option<&'static str>, Fault> {
        let Some(value) = self.optional::<String>(name)? else { return Ok(None) };
        allowed.iter().copied().find(|choice| *choice == value).map(Some).ok_or_else(|| {
            let message = format!("The value '{value}' of {name} is not an acceptable value.");
            Fault::bad_request(self.vocabulary.not_in_list, message)
        })
    }

    pub fn missing(&self, name: &str) -> Fault {
        Fault::bad_request(self.vocabulary.missing, format!("{name} is required.")).about(name)
    }

    pub fn finish(self) -> Result<(), Fault> {
        self.members.keys().next().map_or(Ok(()), |name| {
            Err(Fault::bad_request(self.vocabulary.unknown, format!("{name} is not known here.")).about(name))
        })
    }
}
