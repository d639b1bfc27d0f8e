//! From a request to the part that answers it.

use std::sync::Arc;

use axum::Json;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use serde_json::json;

use super::Quirk::*;
use super::boot::{self, Place};
use super::fault::Fault;
use super::front::Request;
use super::parameters::{ACTION, RESOURCE};
use super::resources::{self, BASEBOARD, EJECT, INSERT, RESET, ROOT, STREAM};
use super::sessions::TOKEN_HEADER;
use super::state::State;
use super::{Change, Service, dialect, etag, events, media, power, tasks};

/// What a path stands for. The numbers are those of a host, and of one of its slots.
enum Writable {
    Boot(usize, Place),
    Reset(usize),
    Slot(usize, usize),
    Insert(usize, usize),
    Eject(usize, usize),
}

pub async fn route(service: &Arc<Service>, request: &Request) -> Result<Response, Fault> {
    let path = request.path();
    let sessions_path = resources::sessions_path(&service.state().switches);
    match request.method {
        Method::GET if path == ROOT => return read(&mut service.state(), request),
        Method::POST if path == sessions_path => return log_in(service, request),
        _ => {}
    }
    {
        let state = &mut *service.state();
        state.sessions.authenticate(&service.config, &state.switches, &request.headers)?;
        if let Some(id) = path.strip_prefix(sessions_path).filter(|_| request.method == Method::DELETE) {
            return log_out(state, id.trim_start_matches('/'));
        }
        check_rights(state, path)?;
        tasks::carry_on(state);
    }
    match request.method {
        Method::GET if path == STREAM => events::open(service),
        Method::GET => read(&mut service.state(), request),
        _ if service.state().switches.meets(ReadOnlyAccount) => {
            let page = "<html xmlns=\"http://www.w3.org/1999/xhtml\"><body><h1>403 - Forbidden</h1></body></html>";
            Ok((StatusCode::FORBIDDEN, Html(page)).into_response())
        }
        _ => write(service, request).await,
    }
}

fn check_rights(state: &State, path: &str) -> Result<(), Fault> {
    if state.switches.meets(FactoryPassword) {
        let fault = Fault::new(StatusCode::FORBIDDEN, "PasswordChangeRequired", "The password must be changed.");
        return Err(fault.about("/redfish/v1/AccountService/Accounts/2"));
    }
    if path.contains("/VirtualMedia") && state.switches.meets(UnlicensedMedia) {
        let message = "This needs the licence SFT-DCMS-SINGLE.";
        return Err(Fault::new(StatusCode::FORBIDDEN, "OemLicenseNotPassed", message));
    }
    Ok(())
}

fn read(state: &mut State, request: &Request) -> Result<Response, Fault> {
    let path = request.path();
    if let Some(reply) = tasks::read(state, path) {
        return reply;
    }
    let mut resource = resources::find(state, path).ok_or_else(|| Fault::not_found(path))?;
    if let Some(Writable::Slot(host, slot)) = locate(state, path) {
        state.hosts[host].slots[slot].note_read();
    }
    let etag = etag::shown(&state.switches, &resource);
    dialect::page(&state.switches, &mut resource, request.skip().unwrap_or_default());
    dialect::distort(&state.switches, &mut resource);
    resource["@odata.etag"] = etag.as_str().into();
    let header = (!state.switches.meets(EtagOnlyInBody)).then_some([(header::ETAG, etag)]);
    Ok((header, Json(resource)).into_response())
}

fn locate(state: &State, path: &str) -> Option<Writable> {
    state.hosts.iter().enumerate().find_map(|(index, host)| {
        if path.strip_prefix(&host.system) == Some(RESET) {
            return Some(Writable::Reset(index));
        }
        if let Some((place, _)) = boot::places(host, &state.switches).into_iter().find(|(_, own)| own == path) {
            return Some(Writable::Boot(index, place));
        }
        let collections = media::collections(host, &state.switches);
        let rest = collections.iter().find_map(|collection| path.strip_prefix(collection)?.strip_prefix('/'))?;
        host.slots.iter().enumerate().find_map(|(number, slot)| match rest.strip_prefix(slot.id)? {
            "" => Some(Writable::Slot(index, number)),
            INSERT => Some(Writable::Insert(index, number)),
            EJECT => Some(Writable::Eject(index, number)),
            _ => None,
        })
    })
}

async fn write(service: &Arc<Service>, request: &Request) -> Result<Response, Fault> {
    let (found, by_patch) = {
        let state = &mut *service.state();
        if request.path().starts_with(BASEBOARD) {
            state.complaints.push(format!("{} {} is not for the host", request.method, request.path()));
        }
        etag::check(state, request)?;
        (locate(state, request.path()), state.switches.meets(MediaByPatch))
    };
    let mut task = None;
    match (&request.method, found) {
        (&Method::PATCH, Some(Writable::Boot(host, place))) => {
            let state = &mut *service.state();
            boot::patch(state, host, place, request.parameters(RESOURCE)?)?;
            service.record(state, Change::BootOverride);
        }
        (&Method::POST, Some(Writable::Reset(host))) => {
            power::reset(service, host, request.parameters(ACTION)?).await?
        }
        (&Method::PATCH, Some(Writable::Slot(host, slot))) if by_patch => {
            task = media::patch(service, host, slot, request.parameters(RESOURCE)?).await?;
        }
        (&Method::POST, Some(Writable::Insert(host, slot))) if !by_patch => {
            task = media::insert(service, host, slot, request.parameters(ACTION)?).await?;
        }
        (&Method::POST, Some(Writable::Eject(host, slot))) if !by_patch => {
            media::eject(service, host, slot, request.parameters(ACTION)?).await?;
        }
        _ => {
            resources::find(&mut service.state(), request.path()).ok_or_else(|| Fault::not_found(request.path()))?;
            return Err(Fault::not_allowed());
        }
    }
    Ok(match task {
        Some(monitor) => tasks::accepted(monitor),
        None if service.state().switches.meets(SuccessCarriesMessages) => {
            let info = json!([{"MessageId": "Base.1.16.Success", "Message": "Successfully Completed Request"}]);
            Json(json!({"error": {"code": "Base.1.16.ExtendedInfo", "@Message.ExtendedInfo": info}})).into_response()
        }
        None => StatusCode::NO_CONTENT.into_response(),
    })
}

fn log_in(service: &Service, request: &Request) -> Result<Response, Fault> {
    let mut parameters = request.parameters(RESOURCE)?;
    let username: String = parameters.required("UserName")?;
    let password: String = parameters.required("Password")?;
    let context = parameters.optional("Context")?;
    parameters.finish()?;
    let State { sessions, switches, .. } = &mut *service.state();
    if request.header(TOKEN_HEADER).or(request.header("authorization")).is_some() && switches.meets(SessionsElsewhere) {
        return Err(Fault::unauthorized());
    }
    let session = sessions.log_in(&service.config, switches, (&username, &password), context)?;
    let body = resources::session(switches, &session);
    let location = body["@odata.id"].as_str().and_then(|path| HeaderValue::from_str(path).ok());
    let location = location.filter(|_| !switches.meets(NoSessionLocation)).map(|path| [(header::LOCATION, path)]);
    Ok((StatusCode::CREATED, [(TOKEN_HEADER, session.token)], location, Json(body)).into_response())
}

fn log_out(state: &mut State, id: &str) -> Result<Response, Fault> {
    match state.sessions.close(id) {
        false => Err(Fault::not_found(id)),
        true if state.switches.meets(LogoutRefused) => Err(Fault::unauthorized()),
        true => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}
