//! Health probes and metrics.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use machineops_crds::MachineOperation;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::Context;

pub struct Metrics {
    registry: Registry,
    finished: Family<[(&'static str, String); 2], Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self { registry: Registry::with_prefix("machineops"), finished: Family::default() };
        metrics.registry.register("operations_finished", "Operations that have ended", metrics.finished.clone());
        metrics
    }

    pub fn count_finished(&self, operation: &MachineOperation) {
        let labels =
            [("kind", format!("{:?}", operation.spec.operation_kind)), ("phase", format!("{:?}", operation.phase()))];
        self.finished.get_or_create(&labels).inc();
    }
}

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
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &ctx.metrics.registry)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
