//! The ports for health probes and metrics.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::Context;

pub async fn serve(ctx: &Arc<Context>, parts: &mut JoinSet<Result<()>>) -> Result<()> {
    let health = Router::new().route("/healthz", get(StatusCode::OK)).route("/readyz", get(ready));
    let servers = [
        ("--health-probe-bind-address", ctx.options.health_probe_bind_address, health),
        ("--metrics-bind-address", ctx.options.metrics_bind_address, Router::new().route("/metrics", get(metrics))),
    ];
    for (flag, address, routes) in servers {
        let Some(address) = address.0 else { continue };
        let listener =
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address} ({flag})"))?;
        let routes = routes.with_state(ctx.clone());
        parts.spawn(async move { Ok(axum::serve(listener, routes).await?) });
    }
    Ok(())
}

async fn ready(State(ctx): State<Arc<Context>>) -> StatusCode {
    if ctx.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

async fn metrics(State(ctx): State<Arc<Context>>) -> Result<impl IntoResponse, StatusCode> {
    let text = super::metrics::encode(&ctx).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
