//! AWX's API, with one inventory of three hosts and a template for each kind of operation. It runs no Ansible.

mod jobs;
mod routes;

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use serde_json::{Value, json};

use self::jobs::Job;
use super::{Answer, Fleet, Front, Service, Socket, form, pairs};
use crate::hardware::Hardware;
use crate::lock;

const TOKEN: &str = "lab-awx-token";
const INVENTORY: u64 = 1;

pub struct Awx {
    front: Front,
    state: Arc<Mutex<State>>,
}

struct State {
    fleet: Arc<Fleet>,
    hosts: Vec<Value>,
    groups: Vec<Value>,
    /// Beside AWX's fields, each has `plays`: what its playbook does. A workflow has `step`: the ID of its one template.
    templates: Vec<Value>,
    jobs: Vec<Job>,
    is_held: bool,
    edit_at_launch: Option<Value>,
}

fn template(id: u64, name: &str, plays: &str) -> Value {
    json!({
        "id": id, "name": name, "type": "job_template", "job_type": "run", "inventory": INVENTORY, "plays": plays,
        "ask_limit_on_launch": true, "ask_variables_on_launch": true, "ask_inventory_on_launch": false,
        "survey_enabled": plays == "install", "summary_fields": {"user_capabilities": {"start": true}},
    })
}

fn edit(template: &mut Value, change: &Value) {
    change.as_object().into_iter().flatten().for_each(|(key, value)| template[key] = value.clone());
}

impl Awx {
    pub const HOSTS: [&str; 3] = ["metal-1", "metal-2", "metal-3"];

    /// `base` is `/api/v2` or `/api/controller/v2`. `HostReplace` is a workflow around the template of `HostAllocate`.
    pub async fn start(lab_dir: &Path, base: &'static str) -> Result<Self> {
        let (mut front, socket) = (Front::new("AWX", "debian-12", lab_dir), Socket::open().await?);
        let mut workflow = template(15, "rebuild", "install");
        edit(&mut workflow, &json!({"type": "workflow_job_template", "step": 10, "job_type": null, "inventory": null}));
        let mut templates: Vec<_> =
            (10..).zip(["install", "delete", "on", "off", "restart"]).map(|(id, it)| template(id, it, it)).collect();
        templates.push(workflow);
        front.secret = pairs([("url", socket.url.as_str()), ("token", TOKEN), ("inventory", "metal")]);
        front.secret.extend(pairs([
            ("HostAllocate", "install"),
            ("HostReplace", "rebuild"),
            ("HostRelease", "delete"),
        ]));
        front.secret.extend(pairs([("HostPowerOn", "on"), ("HostPowerOff", "13"), ("HostHardReboot", "restart")]));
        let host = |(id, name)| {
            let uuid = front.fleet.server(name)?.nameplate().uuid.to_string();
            Ok(json!({"id": id, "name": name, "inventory": INVENTORY, "enabled": true, "uuid": uuid}))
        };
        let hosts = (1..).zip(Self::HOSTS).map(host).collect::<Result<_>>()?;
        let (fleet, jobs) = (front.fleet.clone(), (1..=30).map(Job::of_someone_else).collect());
        let state = State { fleet, hosts, groups: Vec::new(), templates, jobs, is_held: false, edit_at_launch: None };
        let (state, gate) = (Arc::new(Mutex::new(state)), front.gate.clone());
        let shared = state.clone();
        let handle = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let last = uri.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            let (name, state) = (format!("{method} {last} at {}", uri.path()), shared.clone());
            let work = async move {
                let is_known = headers.get("authorization").is_some_and(|given| *given == format!("Bearer {TOKEN}"));
                let query = form(uri.query().unwrap_or_default().as_bytes());
                Ok(match uri.path().strip_prefix(base).and_then(|path| path.strip_suffix('/')) {
                    None => Answer::new(200, "<html>The web interface</html>"),
                    Some("/ping") => Answer::new(200, json!({"version": "24.6.1"})),
                    Some(_) if !is_known => {
                        Answer::new(401, json!({"detail": "Authentication credentials were not provided."}))
                    }
                    Some(path) if method == Method::GET => lock(&state).get(path, &query),
                    Some(path) => lock(&state).post(path, &serde_json::from_slice(&body)?),
                })
            };
            gate.pass(name, Answer::new(429, "").with("retry-after", 1), work).await
        };
        front.serve(socket, Router::new().fallback(handle))?;
        let working = state.clone();
        front.keep_working(move || lock(&working).work());
        Ok(Self { front, state })
    }

    /// Returns the fields' old values. `plays` may become `fail`, `report` for one that changes no host, `nothing` for a play that matches no host, or
    /// `forgive` for a workflow that handles its step's failure. `requires` is a question that must be answered.
    pub fn edit_template(&self, name: &str, change: &Value) -> Value {
        let (mut state, mut old) = (lock(&self.state), json!({}));
        for template in state.templates.iter_mut().filter(|it| it["name"] == name) {
            change.as_object().into_iter().flatten().for_each(|(key, _)| old[key] = template[key].clone());
            edit(template, change);
        }
        old
    }

    /// Someone edits the next template to be launched, after it has been checked.
    pub fn edit_at_launch(&self, change: Value) {
        lock(&self.state).edit_at_launch = Some(change);
    }

    pub fn set_groups(&self, names: &[&str]) {
        lock(&self.state).groups = (1..).zip(names).map(|(id, name)| json!({"id": id, "name": name})).collect();
    }

    /// While held, a job runs and does not end.
    pub fn hold_jobs(&self, is_held: bool) {
        lock(&self.state).is_held = is_held;
    }

    pub fn purge_jobs(&self) {
        lock(&self.state).jobs.iter_mut().for_each(|job| job.is_purged = true);
    }

    /// Those that were launched through the API, as it shows them.
    pub fn launched(&self) -> Vec<Value> {
        lock(&self.state)
            .jobs
            .iter()
            .map(|job| job.shown.clone())
            .filter(|job| job["launch_type"] == "manual")
            .collect()
    }
}

impl Service for Awx {
    fn front(&self) -> &Front {
        &self.front
    }
}
