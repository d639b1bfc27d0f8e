//! The peer: Ironic as one process with SQLite, in its faster form.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::IDLE_PERIOD;
use super::fleet::REQUESTS_AT_ONCE;
use super::usage::Programs;
use crate::bmc::{Bmc, BmcConfig};
use crate::net::{self, Port};
use crate::process::{self, Process};

const DRIVER: &str = include_str!("ironic.py");

pub struct Ironic {
    process: Process,
    python: PathBuf,
    client: reqwest::Client,
    port: Port,
    folder: TempDir,
}

fn node(number: usize) -> String {
    uuid::Uuid::from_u128(number as u128 + 1).to_string()
}

impl Ironic {
    pub async fn start(python: &Path) -> Result<Self> {
        let (folder, port) = (tempfile::tempdir()?, Port::reserve()?);
        let mut command = process::tethered(python);
        command.current_dir(&folder).args([
            "-c",
            DRIVER,
            "serve",
            &port.number.to_string(),
            &IDLE_PERIOD.as_secs().to_string(),
        ]);
        let process = Process::spawn("Ironic", command, folder.path().join("ironic.log"))?;
        let ironic = Self { process, python: python.into(), client: net::http_client()?, port, folder };
        let has_conductor = || async { ironic.send(Method::GET, "drivers/redfish", None).await.is_ok() };
        ironic.process.wait_until(has_conductor).await?;
        Ok(ironic)
    }

    pub fn programs(&self) -> Programs {
        Programs(vec![self.process.id()])
    }

    /// In this version of its API, a new node is `available` at once.
    async fn send(&self, method: Method, path: &str, body: Option<Value>) -> Result<()> {
        loop {
            let request = self.client.request(method.clone(), format!("http://{}/v1/{path}", self.port.address()));
            let request = request.header("X-OpenStack-Ironic-API-Version", "1.10");
            let reply = body.iter().fold(request, |request, body| request.json(body)).send().await?;
            // A node is locked while it is polled, and the pool of workers may be full.
            if [409, 503].contains(&reply.status().as_u16()) {
                tokio::time::sleep(Duration::from_millis(200)).await;
                continue;
            }
            ensure!(reply.status().is_success(), "Ironic answered {path} with {}", reply.text().await?);
            return Ok(());
        }
    }

    pub async fn enrol(&self, bmcs: &[Bmc]) -> Result<()> {
        let BmcConfig { username, password, .. } = BmcConfig::default();
        for (number, bmc) in bmcs.iter().enumerate() {
            let driver_info = json!({
                "redfish_address": bmc.url(),
                "redfish_system_id": format!("/redfish/v1/Systems/{}", crate::bmc::Profile::default().system_id),
                "redfish_username": username,
                "redfish_password": password,
                "redfish_verify_ca": false,
            });
            let properties = json!({"vendor": "machineops"});
            let body = json!({"uuid": node(number), "driver": "redfish", "driver_info": driver_info, "properties": properties});
            self.send(Method::POST, "nodes", Some(body)).await?;
        }
        Ok(())
    }

    /// Returns the seconds until its database shows that all `count` have got there.
    pub async fn switch_all(&self, count: usize, target: &str) -> Result<f64> {
        let mut watch = tokio::process::Command::from(process::isolated(&self.python));
        watch.current_dir(&self.folder).args(["-c", DRIVER, "await", target]).kill_on_drop(true);
        let switch = async |number| {
            self.send(Method::PUT, &format!("nodes/{}/states/power", node(number)), Some(json!({"target": target})))
                .await
        };
        let (start, sent) = (Instant::now(), stream::iter(0..count).map(switch).buffer_unordered(REQUESTS_AT_ONCE));
        let ((), watched) =
            tokio::try_join!(sent.try_collect(), async { watch.output().await.context("cannot run Python") })?;
        ensure!(
            watched.status.success(),
            self.process.explain(&format!("failed: {}", String::from_utf8_lossy(&watched.stderr)))
        );
        Ok(start.elapsed().as_secs_f64())
    }
}

impl Drop for Ironic {
    fn drop(&mut self) {
        // Its workers would outlive it.
        let _ = Pid::from_raw(self.process.id() as i32).map(|group| kill_process_group(group, Signal::KILL));
    }
}
