//! The web server in front of the Redfish service.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, Version, header};
use axum::response::{IntoResponse, Response};

use super::Quirk::*;
use super::fault::Fault;
use super::parameters::{Parameters, Vocabulary};
use super::{Service, routes};
use crate::faults::{Mishap, Place};

pub struct Request {
    pub method: Method,
    pub uri: Uri,
    version: Version,
    pub headers: HeaderMap,
    body: Bytes,
}

impl Request {
    pub fn path(&self) -> &str {
        self.uri.path().trim_end_matches('/')
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn parameters(&self, vocabulary: &'static Vocabulary) -> Result<Parameters, Fault> {
        Parameters::parse(&self.headers, &self.body, vocabulary)
    }

    /// The one query that its own links have.
    pub fn skip(&self) -> Option<usize> {
        self.uri.query()?.strip_prefix("$skip=")?.parse().ok()
    }
}

struct InFlight<'a>(&'a Service);

impl<'a> InFlight<'a> {
    fn begin(service: &'a Service) -> Self {
        let mut state = service.state();
        state.requests += 1;
        state.in_flight += 1;
        state.most_in_flight = state.most_in_flight.max(state.in_flight);
        Self(service)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.state().in_flight -= 1;
    }
}

pub async fn serve(
    State(service): State<Arc<Service>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    method: Method,
    uri: Uri,
    version: Version,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (request, _in_flight) = (Request { method, uri, version, headers, body }, InFlight::begin(&service));
    // Fails only without a sender, and the service has it.
    let _ = service.is_stalled.subscribe().wait_for(|is_stalled| !is_stalled).await;
    if service.cable.is_reused(peer) && service.state().switches.meets(ClosesReusedConnections) {
        service.cable.hang_up(peer);
        return StatusCode::NO_CONTENT.into_response();
    }
    let (faults, name) = (service.state().faults.clone(), format!("{} {}", request.method, request.path()));
    let reply = match faults.pass(Place::Bmc, name, answer(&service, &request)).await {
        Ok(reply) => reply,
        Err(Mishap::Conflict) => Err(Fault::conflict("ResourceInUse", "The resource is in use.")),
        Err(Mishap::LostReply) => {
            service.cable.drop_connections();
            Ok(StatusCode::NO_CONTENT.into_response())
        }
    };
    let mut response = reply.unwrap_or_else(|fault| fault.render(&service.state().switches));
    response.headers_mut().insert("odata-version", HeaderValue::from_static("4.0"));
    if response.status() != StatusCode::NO_CONTENT && service.state().switches.meets(NoContentLength) {
        response = response.map(|body| Body::from_stream(body.into_data_stream()));
    }
    response
}

async fn answer(service: &Arc<Service>, request: &Request) -> Result<Response, Fault> {
    screen(service, request)?;
    if service.state().switches.meets(OneRequestAtATime) {
        tokio::time::sleep(Duration::from_millis(3)).await;
    }
    match redirect(service, request) {
        Some(location) => Ok((StatusCode::MOVED_PERMANENTLY, [(header::LOCATION, location)]).into_response()),
        None => routes::route(service, request).await,
    }
}

fn screen(service: &Service, request: &Request) -> Result<(), Fault> {
    let state = service.state();
    let switches = &state.switches;
    let authority = request.header("host").or(request.uri.authority().map(|it| it.as_str())).unwrap_or_default();
    let lacks_headers =
        request.header("accept").is_none_or(|it| it == "*/*") || request.header("odata-version").is_none();
    // The gaps grow, so that no client's retries can fall in step with them.
    let is_bad_moment = state.requests > 1 && state.requests.isqrt().pow(2) == state.requests;
    let (status, id) = if authority.parse::<SocketAddr>().is_err() && switches.meets(ChecksHostHeader) {
        (StatusCode::BAD_REQUEST, "GeneralError")
    } else if request.version != Version::HTTP_2 && switches.meets(Http2Only) {
        (StatusCode::HTTP_VERSION_NOT_SUPPORTED, "GeneralError")
    } else if (lacks_headers && switches.meets(NeedsStandardHeaders))
        || (request.header("accept-encoding") == Some("identity") && switches.meets(GzipEtag))
    {
        (StatusCode::NOT_ACCEPTABLE, "HeaderInvalid")
    } else if request.uri.query().is_some() && request.skip().is_none() && switches.meets(RefusesQueries) {
        (StatusCode::BAD_REQUEST, "QueryNotSupported")
    } else if state.in_flight > 1 && switches.meets(OneRequestAtATime) {
        (StatusCode::SERVICE_UNAVAILABLE, "ServiceTemporarilyUnavailable")
    } else if is_bad_moment && request.method != Method::DELETE && switches.meets(SometimesReloading) {
        (StatusCode::INTERNAL_SERVER_ERROR, "SYS518")
    } else {
        return Ok(());
    };
    Err(Fault::new(status, id, "The request was not carried out."))
}

fn redirect(service: &Service, request: &Request) -> Option<String> {
    let (switches, path) = (&service.state().switches, request.uri.path());
    if switches.meets(RedirectsToOtherPort) {
        let other = service.other_port.get_or_init(|| TcpListener::bind((service.config.address, 0)));
        return Some(format!("https://{}{path}", other.as_ref().ok()?.local_addr().ok()?));
    }
    let query = request.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    (!path.ends_with('/') && switches.meets(SlashRedirects)).then(|| format!("{path}/{query}"))
}
