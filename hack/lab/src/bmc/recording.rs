//! Replays what a real Redfish service answered to GET. The recordings are not part of this repository.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Context;
use axum::Json;
use axum::http::{Method, StatusCode, Uri};
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::lock;

const FOLDER_VARIABLE: &str = "MACHINEOPS_REDFISH_TREES";
const SESSION: &str = "/redfish/v1/SessionService/Sessions/replay";

/// Serves plain HTTP on loopback until it is dropped.
pub struct Recording {
    pub name: String,
    pub url: String,
    /// What a separate script found in the tree.
    pub expected: Expected,
    writes: Arc<Mutex<Vec<String>>>,
    server: JoinHandle<std::io::Result<()>>,
}

#[derive(Debug, Deserialize)]
pub struct Expected {
    pub system: String,
    pub host_systems: Vec<String>,
    pub manufacturer: Option<String>,
    pub model: Option<String>,
    pub serial: Option<String>,
    pub uuid: Option<String>,
    pub power_state: String,
    pub cd_slots: Vec<String>,
    pub memory_gib: Option<f64>,
    pub memory_gib_from_modules: Option<f64>,
    pub cpu_sockets: Option<i64>,
    pub cpus_present: Option<i64>,
    pub nic_macs: Vec<String>,
    pub drives: Vec<ExpectedDrive>,
    pub simple_storage_devices: Vec<ExpectedDrive>,
}

#[derive(Debug, Deserialize)]
pub struct ExpectedDrive {
    pub serial: Option<String>,
    pub bytes: Option<i64>,
}

impl Recording {
    /// `None`, with a word on standard error, if no folder of recordings is named.
    pub async fn start_all() -> anyhow::Result<Option<Vec<Self>>> {
        let Some(folder) = std::env::var_os(FOLDER_VARIABLE).filter(|it| !it.is_empty()).map(PathBuf::from) else {
            eprintln!("skipped: {FOLDER_VARIABLE} names no folder of recorded Redfish trees");
            return Ok(None);
        };
        let mut all = Vec::new();
        for (file, expected) in read::<Expected>(&folder.join("expected.json"))? {
            all.push(Self::start(file.trim_end_matches(".json"), read(&folder.join(&file))?, expected).await?);
        }
        Ok(Some(all))
    }

    async fn start(name: &str, tree: BTreeMap<String, Value>, expected: Expected) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let (tree, writes) = (Arc::new(tree), Arc::<Mutex<Vec<String>>>::default());
        let seen = writes.clone();
        let answer = move |method: Method, uri: Uri| async move {
            let path = uri.path().trim_end_matches('/');
            let in_any_case = || tree.iter().find(|(key, _)| key.eq_ignore_ascii_case(path)).map(|(_, body)| body);
            match method {
                Method::GET => {
                    tree.get(path).or_else(in_any_case).map(Json).ok_or(StatusCode::NOT_FOUND).into_response()
                }
                Method::POST if path.ends_with("/Sessions") => {
                    (StatusCode::CREATED, [("x-auth-token", "replay"), ("location", SESSION)]).into_response()
                }
                Method::DELETE if path == SESSION => StatusCode::NO_CONTENT.into_response(),
                _ => {
                    lock(&seen).push(format!("{method} {path}"));
                    StatusCode::METHOD_NOT_ALLOWED.into_response()
                }
            }
        };
        let server = tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Ok(Self { name: name.into(), url, expected, writes, server })
    }

    /// Other than logging in and out. All are refused.
    pub fn writes(&self) -> Vec<String> {
        lock(&self.writes).clone()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn read<T: serde::de::DeserializeOwned>(path: &Path) -> anyhow::Result<BTreeMap<String, T>> {
    let parsed = std::fs::read(path).map_err(anyhow::Error::from).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    parsed.with_context(|| format!("cannot read {}: check {FOLDER_VARIABLE}", path.display()))
}
