//! Stands between the operator and the API server. It speaks plain HTTP on loopback, and forwards as the operator.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures::{FutureExt, StreamExt};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::{Faults, Mishap, Place};
use crate::lock;

const MAX_BODY_BYTES: usize = 4 << 20;
const EVENTS_IN_FLIGHT: usize = 1024;

/// Stops on drop.
pub(crate) struct ApiProxy {
    _task: JoinSet<io::Result<()>>,
}

impl ApiProxy {
    /// Writes a kubeconfig that leads through it.
    pub(crate) async fn start(client: kube::Client, faults: Arc<Faults>, kubeconfig: &Path) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let config = json!({
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "current-context": "proxy",
        });
        fs::write(kubeconfig, config.to_string())?;
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let mut task = JoinSet::new();
        task.spawn(axum::serve(listener, Router::new().fallback(serve).with_state((client, faults))).into_future());
        Ok(Self { _task: task })
    }
}

async fn serve(State((client, faults)): State<(kube::Client, Arc<Faults>)>, request: Request) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let is_bookkeeping =
        ["/apis/events.k8s.io/", "/apis/coordination.k8s.io/"].iter().any(|api| uri.path().starts_with(api));
    let reply = async {
        forward(&client, request)
            .await
            .unwrap_or_else(|error| refusal(StatusCode::BAD_GATEWAY, "InternalError", &error.to_string()))
    };
    if uri.query().is_some_and(|query| query.contains("watch=true")) {
        return reply.await.map(|events| disturb(events, faults));
    }
    if method == Method::GET || is_bookkeeping {
        return reply.await;
    }
    match faults.pass(Place::ApiServer, format!("{method} {}", uri.path()), reply).await {
        Ok(reply) => reply,
        Err(Mishap::LostReply) => refusal(StatusCode::GATEWAY_TIMEOUT, "Timeout", "the reply was lost"),
        Err(Mishap::Conflict) => refusal(StatusCode::CONFLICT, "Conflict", "the object has been modified"),
    }
}

async fn forward(client: &kube::Client, request: Request) -> anyhow::Result<Response> {
    let (mut head, body) = request.into_parts();
    head.headers.remove(header::HOST);
    let body = axum::body::to_bytes(body, MAX_BODY_BYTES).await?.to_vec();
    Ok(client.send(Request::from_parts(head, body.into())).await?.map(Body::new))
}

fn disturb(events: Body, faults: Arc<Faults>) -> Body {
    let dropped = lock(&faults.state).watches.clone().cancelled_owned();
    let delay = move |event| {
        let lag = tokio::time::sleep(lock(&faults.state).watch_lag);
        lag.map(|()| event)
    };
    let late = events.into_data_stream().map(delay).buffered(EVENTS_IN_FLIGHT);
    Body::from_stream(late.take_until(dropped))
}

fn refusal(code: StatusCode, reason: &str, message: &str) -> Response {
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code.as_u16(), "reason": reason, "message": message});
    (code, Json(status)).into_response()
}
