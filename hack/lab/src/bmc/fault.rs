//! Redfish error replies.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

#[derive(Debug)]
pub struct Fault {
    status: StatusCode,
    /// A message of the DMTF Base registry.
    id: &'static str,
    message: String,
}

impl Fault {
    pub fn new(status: StatusCode, id: &'static str, message: impl Into<String>) -> Self {
        Self { status, id, message: message.into() }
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
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let body = json!({"error": {
            "code": "Base.1.16.GeneralError",
            "message": "A general error has occurred. See ExtendedInfo for more information.",
            "@Message.ExtendedInfo": [{
                "MessageId": format!("Base.1.16.{}", self.id),
                "Message": self.message,
            }],
        }});
        let mut response = (self.status, Json(body)).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static("Basic realm=\"BMC\"");
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}
