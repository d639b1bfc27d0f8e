//! Redfish error replies.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::Quirk::{ErrorInfoIsObject, ErrorsUnderProperty, OddMessageIds};
use super::state::Switches;

#[derive(Debug)]
pub struct Fault {
    status: StatusCode,
    /// A message of the DMTF Base registry, or a vendor's.
    id: &'static str,
    message: String,
    /// A property or a resource.
    subject: Option<String>,
    resolution: Option<&'static str>,
}

impl Fault {
    pub fn new(status: StatusCode, id: &'static str, message: impl Into<String>) -> Self {
        Self { status, id, message: message.into(), subject: None, resolution: None }
    }

    pub fn bad_request(id: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, id, message)
    }

    pub fn conflict(id: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, id, message)
    }

    pub fn not_found(path: &str) -> Self {
        let message = format!("The resource at the URI '{path}' was not found.");
        Self::new(StatusCode::NOT_FOUND, "ResourceMissingAtURI", message)
    }

    pub fn unauthorized() -> Self {
        let message = "There is no valid session established with the implementation.";
        Self::new(StatusCode::UNAUTHORIZED, "NoValidSession", message)
    }

    pub fn not_allowed() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "OperationNotAllowed", "The method is not allowed on this resource.")
    }

    pub fn about(self, subject: &str) -> Self {
        Self { subject: Some(subject.into()), ..self }
    }

    pub fn resolved_by(self, resolution: &'static str) -> Self {
        Self { resolution: Some(resolution), ..self }
    }

    pub fn render(self, switches: &Switches) -> Response {
        const GENERAL: &str = "A general error has occurred. See ExtendedInfo for more information.";
        let registry = if switches.meets(OddMessageIds) { "Base.v1_4_0" } else { "Base.1.16" };
        let info = json!({
            "MessageId": format!("{registry}.{}", self.id),
            "Message": self.message,
            "MessageArgs": self.subject.as_slice(),
            "Resolution": self.resolution,
        });
        let body = if switches.meets(ErrorInfoIsObject) {
            json!({"error": {"Message": GENERAL, "@Message.ExtendedInfo": info}})
        } else if switches.meets(ErrorsUnderProperty) {
            json!({format!("{}@Message.ExtendedInfo", self.subject.unwrap_or_default()): [info]})
        } else {
            json!({"error": {"code": "Base.1.16.GeneralError", "message": GENERAL, "@Message.ExtendedInfo": [info]}})
        };
        let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"BMC\"")];
        (self.status, (self.status == StatusCode::UNAUTHORIZED).then_some(challenge), Json(body)).into_response()
    }
}
