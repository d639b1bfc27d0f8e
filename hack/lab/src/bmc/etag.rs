//! ETags, and what a write must do with them.

use axum::http::{Method, StatusCode};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Quirk::*;
use super::fault::Fault;
use super::front::Request;
use super::resources;
use super::state::{State, Switches};

fn digest(resource: &Value) -> String {
    hex::encode(&Sha256::digest(resource.to_string())[..8])
}

pub fn shown(switches: &Switches, resource: &Value) -> String {
    match digest(resource) {
        _ if switches.meets(EmptyEtag) => "\"\"".into(),
        digest if switches.meets(WantsStrongEtag) => format!("W/\"{digest}\""),
        digest if switches.meets(GzipEtag) => format!("\"{digest}-gzip\""),
        digest => format!("\"{digest}\""),
    }
}

pub fn check(state: &mut State, request: &Request) -> Result<(), Fault> {
    let failed = || Fault::new(StatusCode::PRECONDITION_FAILED, "PreconditionFailed", "The ETag does not match.");
    let missing = |switches: &Switches| match switches.meets(EtagOnlyInBody) {
        true => Fault::bad_request("PreconditionHeaderMissing", "If-Match is missing."),
        false => Fault::new(StatusCode::PRECONDITION_REQUIRED, "PreconditionRequired", "If-Match is missing."),
    };
    let given = request.header("if-match");
    if request.method != Method::PATCH {
        return match given {
            Some(_) if state.switches.meets(RefusesEtagOnActions) => Err(failed()),
            None if state.switches.meets(ActionsNeedEtag) => Err(missing(&state.switches)),
            _ => Ok(()),
        };
    }
    let resource = resources::find(state, request.path()).ok_or_else(|| Fault::not_found(request.path()))?;
    let switches = &state.switches;
    match given {
        _ if switches.meets_first_time(OneOffPreconditionFailure) => Err(failed()),
        None if switches.has_any(&[RefusesEveryEtag, EmptyEtag]) => Ok(()),
        Some(_) if switches.meets(RefusesEveryEtag) || switches.meets(EmptyEtag) => Err(failed()),
        None => Err(missing(switches)),
        Some(given) if given == format!("\"{}\"", digest(&resource)) => Ok(()),
        Some(_) => Err(failed()),
    }
}
