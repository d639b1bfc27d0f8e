//! The Python example as a process, with a simulated server for each of its files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs};

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde::Deserialize;

use super::{Fleet, Front, Service};
use crate::lock;
use crate::process::{Process, tethered};

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../providers/examples/python/plugin.py");

pub struct PythonExample {
    process: Mutex<Option<Process>>,
    front: Front,
    dir: PathBuf,
}

#[derive(Deserialize)]
struct Server {
    ready_at: f64,
    user_data: String,
    is_on: bool,
}

impl PythonExample {
    /// The plugin itself is not started yet.
    pub fn new(lab_dir: &Path) -> Self {
        let mut front = Front::new("Example", "image-1", lab_dir);
        let (folder, fleet, mut orders) = (lab_dir.join("example-servers"), front.fleet.clone(), BTreeMap::new());
        front.keep_working(move || drop(follow(&folder, &fleet, &mut orders)));
        Self { process: Mutex::default(), front, dir: lab_dir.to_owned() }
    }

    pub fn address(&self) -> String {
        format!("unix://{}", self.dir.join("example.sock").display())
    }

    pub async fn start(&self) -> Result<()> {
        self.kill();
        let tools = PathBuf::from(env::var_os("MACHINEOPS_LAB_PYTHON_PLUGIN").context("run this with hack/test")?);
        let mut command = tethered(&tools.join("venv/bin/python"));
        command.arg(PROGRAM).arg(self.address()).arg(self.dir.join("example-servers"));
        command.env("PYTHONPATH", tools.join("generated"));
        let process = Process::spawn("the Python example", command, self.dir.join("example.log"))?;
        let socket = &self.dir.join("example.sock");
        process.wait_until(|| async move { tokio::net::UnixStream::connect(socket).await.is_ok() }).await?;
        *lock(&self.process) = Some(process);
        Ok(())
    }

    /// SIGKILL.
    pub fn kill(&self) {
        lock(&self.process).take();
    }

    /// SIGSTOP, or SIGCONT.
    pub fn set_frozen(&self, frozen: bool) -> Result<()> {
        lock(&self.process).as_ref().context("it does not run")?.signal(if frozen {
            Signal::STOP
        } else {
            Signal::CONT
        })
    }
}

impl Service for PythonExample {
    fn front(&self) -> &Front {
        &self.front
    }
}

/// `orders` tells each server's last order from another, even one of the same step.
fn follow(folder: &Path, fleet: &Fleet, orders: &mut BTreeMap<String, f64>) -> Result<()> {
    let mut seen = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".json") {
            seen.insert(name.to_owned(), serde_json::from_slice::<Server>(&fs::read(entry.path())?)?);
        }
    }
    orders.extract_if(.., |name, _| !seen.contains_key(name)).for_each(|(name, _)| fleet.apply("delete", &name));
    for (name, server) in seen {
        if orders.insert(name.clone(), server.ready_at) != Some(server.ready_at) {
            fleet.install(&name, server.user_data.as_bytes())?;
        }
        fleet.apply(if server.is_on { "on" } else { "off" }, &name);
    }
    Ok(())
}
