//! Launching, running and cancelling.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::routes::not_found;
use super::{Answer, State, edit};

const RUN_TIME: Duration = Duration::from_millis(600);
const USER_DATA: &str = "machineops_user_data";

pub struct Job {
    pub shown: Value,
    /// A workflow's one job, by its position.
    pub step: Option<usize>,
    pub lines: Vec<String>,
    pub reached: Vec<String>,
    pub is_purged: bool,
    plays: String,
    user_data: String,
    due: Instant,
}

impl Job {
    fn new(id: usize, fields: &Value) -> Self {
        let mut shown =
            json!({"id": id, "type": "job", "status": "pending", "job_explanation": "", "extra_vars": "{}"});
        shown["created"] = json!(format!("{:.0}", Timestamp::now()));
        edit(&mut shown, fields);
        let (lines, reached, plays, user_data) = Default::default();
        Self { shown, step: None, lines, reached, is_purged: false, plays, user_data, due: Instant::now() + RUN_TIME }
    }

    pub fn of_someone_else(id: usize) -> Self {
        Self::new(id, &json!({"status": "successful", "limit": "elsewhere", "launch_type": "scheduled"}))
    }

    fn is_active(&self) -> bool {
        self.shown["status"] == "pending" || self.shown["status"] == "running"
    }
}

fn forbidden() -> Answer {
    Answer::new(403, json!({"detail": "You do not have permission to perform this action."}))
}

impl State {
    pub(super) fn post(&mut self, path: &str, body: &Value) -> Answer {
        match path.split('/').collect::<Vec<_>>()[..] {
            ["", kind, id, "launch"] if let Some(position) = self.template(kind, id) => {
                self.edit_at_launch.take().inspect(|change| edit(&mut self.templates[position], change));
                let template = &self.templates[position];
                if template["summary_fields"]["user_capabilities"]["start"] == false {
                    return forbidden();
                }
                if let Some(name) = template["requires"].as_str().filter(|name| body["extra_vars"][name].is_null()) {
                    return Answer::new(400, json!({"variables_needed_to_start": [format!("'{name}' value missing")]}));
                }
                let (job, ignored) = self.launch(&self.templates[position].clone(), body, "manual");
                let mut shown = self.jobs[job].shown.clone();
                shown["ignored_fields"] = ignored;
                Answer::new(201, shown)
            }
            ["", kind, id, "cancel"] if let Some(position) = self.job(kind, id) => {
                if !self.jobs[position].is_active() {
                    return forbidden();
                }
                let all = [position].into_iter().chain(self.jobs[position].step);
                all.for_each(|position| self.jobs[position].shown["status"] = json!("canceled"));
                Answer::new(202, "")
            }
            _ => not_found(),
        }
    }

    /// Returns the job's position, and the fields that its template does not prompt for.
    fn launch(&mut self, template: &Value, body: &Value, launch_type: &str) -> (usize, Value) {
        let (mut taken, mut ignored) = (json!({"limit": "", "extra_vars": {}}), json!({}));
        for (field, value) in body.as_object().into_iter().flatten() {
            let prompt = format!("ask_{}_on_launch", field.replace("extra_vars", "variables"));
            (if template[prompt] == true { &mut taken } else { &mut ignored })[field] = value.clone();
        }
        let inner = self.templates.iter().find(|it| it["id"] == template["step"]).cloned();
        let step = inner.map(|inner| self.launch(&inner, &taken, "workflow").0);
        let user_data = taken["extra_vars"][USER_DATA].as_str().unwrap_or_default().to_owned();
        if template["survey_enabled"] == true {
            taken["extra_vars"][USER_DATA] = json!("$encrypted$");
        }
        let fields = json!({
            "type": if step.is_some() { "workflow_job" } else { "job" },
            "limit": taken["limit"], "extra_vars": taken["extra_vars"].to_string(), "launch_type": launch_type,
        });
        let plays = template["plays"].as_str().unwrap_or_default().to_owned();
        self.jobs.push(Job { step, plays, user_data, ..Job::new(self.jobs.len() + 1, &fields) });
        (self.jobs.len() - 1, ignored)
    }

    pub(super) fn work(&mut self) {
        for position in 0..self.jobs.len() {
            let job = &self.jobs[position];
            let status = match job.step {
                _ if !job.is_active() || job.is_purged => continue,
                Some(step) if job.plays == "forgive" && self.jobs[step].shown["status"] == "failed" => {
                    json!("successful")
                }
                Some(step) => self.jobs[step].shown["status"].clone(),
                None if job.lines.is_empty() => {
                    self.jobs[position].lines.push("\r\n\x1b[0;32mTASK [Talk to the BMC] *********\x1b[0m".into());
                    json!("running")
                }
                None if self.is_held || Instant::now() < job.due => continue,
                None => json!(self.play(position)),
            };
            self.jobs[position].shown["status"] = status;
        }
    }

    /// With no limit, on every host.
    fn play(&mut self, position: usize) -> &'static str {
        let job = &mut self.jobs[position];
        let user_data = BASE64_STANDARD.decode(&job.user_data).unwrap_or_default();
        let names = self.hosts.iter().filter_map(|host| host["name"].as_str());
        for host in names.filter(|name| job.shown["limit"] == "" || job.shown["limit"] == *name) {
            match ["delete", "on", "off", "restart"].into_iter().find(|verb| job.plays == *verb) {
                Some(verb) => self.fleet.apply(verb, host),
                None if job.plays == "nothing" => continue,
                None if job.plays == "report" => {}
                None if job.plays == "install" && self.fleet.install(host, &user_data).is_ok() => {}
                None => {
                    job.lines.push(format!("fatal: [{host}]: FAILED! => no boot disk, with {}", job.user_data));
                    return "failed";
                }
            }
            job.reached.push(host.to_owned());
        }
        "successful"
    }
}
