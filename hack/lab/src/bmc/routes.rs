//! From a request to the part that answers it.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use super::fault::Fault;
use super::media::{self, Slot};
use super::parameters::{ACTION, Parameters, RESOURCE};
use super::resources::{self, EJECT, INSERT, RESET, ROOT, SESSIONS, SYSTEM};
use super::sessions::TOKEN_HEADER;
use super::{Change, Service, power};
use crate::faults::{Mishap, Place};

pub async fn serve(
    State(service): State<Arc<Service>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    service.state().requests += 1;
    let path = uri.path().trim_end_matches('/');
    let (faults, request) = (service.state().faults.clone(), format!("{method} {path}"));
    let mut response = match faults.pass(Place::Bmc, request, route(&service, method, path, &headers, &body)).await {
        Ok(reply) => reply.into_response(),
        Err(Mishap::Conflict) => {
            Fault::new(StatusCode::CONFLICT, "ResourceInUse", "The resource is in use.").into_response()
        }
        Err(Mishap::LostReply) => {
            service.cable.drop_connections();
            StatusCode::NO_CONTENT.into_response()
        }
    };
    response.headers_mut().insert("odata-version", HeaderValue::from_static("4.0"));
    response
}

async fn route(
    service: &Arc<Service>,
    method: Method,
    path: &str,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Response, Fault> {
    let parameters = |vocabulary| Parameters::parse(headers, body, vocabulary);
    match (&method, path) {
        (&Method::GET, ROOT) => return read(service, path),
        (&Method::POST, SESSIONS) => return log_in(service, parameters(RESOURCE)?),
        _ => service.state().sessions.authenticate(&service.config, headers)?,
    }
    let slot_of = |action: &str| Slot::ALL.into_iter().find(|slot| path == resources::slot_path(*slot) + action);
    let session = path.strip_prefix(SESSIONS).and_then(|rest| rest.strip_prefix('/'));
    match (method, path) {
        (Method::GET, _) => return read(service, path),
        (Method::PATCH, SYSTEM) => patch_system(service, headers, parameters(RESOURCE)?)?,
        (Method::POST, RESET) => power::reset(service, parameters(ACTION)?).await?,
        (Method::POST, _) if let Some(slot) = slot_of(INSERT) => {
            media::insert(service, slot, parameters(ACTION)?).await?;
        }
        (Method::POST, _) if let Some(slot) = slot_of(EJECT) => {
            media::eject(service, slot, parameters(ACTION)?)?;
        }
        (Method::DELETE, _) if let Some(id) = session => {
            if !service.state().sessions.close(id) {
                return Err(Fault::not_found(path));
            }
        }
        (method, _) => {
            read(service, path)?;
            let message = format!("{method} is not allowed on this resource.");
            return Err(Fault::new(StatusCode::METHOD_NOT_ALLOWED, "OperationNotAllowed", message));
        }
    }
    Ok(StatusCode::NO_CONTENT.into_response())
}

fn read(service: &Service, path: &str) -> Result<Response, Fault> {
    let mut resource = resources::find(&mut service.state(), path).ok_or_else(|| Fault::not_found(path))?;
    let etag = resources::etag(&resource);
    resource["@odata.etag"] = etag.as_str().into();
    Ok(([(header::ETAG, etag)], Json(resource)).into_response())
}

fn log_in(service: &Service, mut parameters: Parameters) -> Result<Response, Fault> {
    let username: String = parameters.required("UserName")?;
    let password: String = parameters.required("Password")?;
    let context = parameters.optional("Context")?;
    parameters.finish()?;
    let session = service.state().sessions.log_in(&service.config, &username, &password, context)?;
    let headers = [(TOKEN_HEADER, session.token.clone()), ("location", format!("{SESSIONS}/{}", session.id))];
    Ok((StatusCode::CREATED, headers, Json(resources::session(&session))).into_response())
}

fn patch_system(service: &Service, headers: &HeaderMap, patch: Parameters) -> Result<(), Fault> {
    let Some(expected) = headers.get(header::IF_MATCH) else {
        let message = "PATCH needs an If-Match header.";
        return Err(Fault::new(StatusCode::PRECONDITION_REQUIRED, "PreconditionRequired", message));
    };
    let mut state = service.state();
    if *expected != resources::etag(&resources::system(&state.host)) {
        let message = "The ETag supplied is not that of the resource.";
        return Err(Fault::new(StatusCode::PRECONDITION_FAILED, "PreconditionFailed", message));
    }
    state.host.boot.patch(patch)?;
    service.record(&mut state, Change::BootOverride);
    Ok(())
}
