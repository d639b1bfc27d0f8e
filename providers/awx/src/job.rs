//! Jobs and workflow jobs, which AWX keeps under different paths.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;
use crate::api::Api;

pub const STEP_ID: &str = "machineops_step_id";
/// AWX's clock may be behind the cluster's.
const CLOCK_MARGIN: Duration = Duration::from_secs(3600);
const MOST_RUNS: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
pub struct JobRef {
    pub id: u64,
    /// A job template with slices launches a workflow, so only the job can say.
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
pub struct Job {
    #[serde(flatten)]
    pub at: JobRef,
    pub status: String,
    pub limit: Option<String>,
    launch_type: Option<String>,
    /// JSON in a string. Newer versions leave it out of lists.
    extra_vars: Option<String>,
    pub job_explanation: Option<String>,
    pub event_processing_finished: Option<bool>,
}

impl fmt::Display for JobRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AWX {} {}", self.kind.replace('_', " "), self.id)
    }
}

impl JobRef {
    fn is_workflow(&self) -> bool {
        self.kind == "workflow_job"
    }

    pub fn path(&self) -> String {
        format!("{}/{}", if self.is_workflow() { "workflow_jobs" } else { "jobs" }, self.id)
    }

    pub async fn read(&self, api: &Api) -> Result<Option<Job>> {
        api.find(&self.path(), &[]).await
    }

    /// The runs of playbooks that it is or has started, oldest first, each with its status if it is a workflow's.
    pub async fn playbook_runs(&self, api: &Api) -> Result<Vec<(Self, String)>> {
        let (mut open, mut runs) = (vec![(self.clone(), String::new())], Vec::new());
        for _ in 0..MOST_RUNS {
            match open.pop() {
                None => break,
                Some((job, _)) if job.is_workflow() => {
                    let nodes: Vec<Value> = api.list(&format!("{}/workflow_nodes", job.path()), &[]).await?;
                    let started = nodes.iter().filter_map(|node| Job::deserialize(&node["summary_fields"]["job"]).ok());
                    open.extend(started.map(|job| (job.at, job.status)));
                }
                Some(run) if run.0.kind == "job" => runs.push(run),
                Some(_) => {}
            }
        }
        runs.sort_by_key(|(job, _)| job.id);
        Ok(runs)
    }
}

impl Job {
    pub fn has_ended(&self) -> bool {
        matches!(self.status.as_str(), "successful" | "failed" | "error" | "canceled")
    }

    /// Of one that we launched on this host. A workflow's steps inherit it, and do not count.
    async fn step_id(&self, api: &Api, host: &str) -> Result<Option<String>> {
        let is_playbook_or_workflow = self.at.kind == "job" || self.at.is_workflow();
        // With no limit, it may be ours all the same, and must be stopped.
        let is_for_another = self.limit.as_deref().is_some_and(|limit| !limit.is_empty() && limit != host);
        if !is_playbook_or_workflow || is_for_another || self.launch_type.as_deref() == Some("workflow") {
            return Ok(None);
        }
        let variables = match &self.extra_vars {
            Some(text) => Some(text.clone()),
            None => self.at.read(api).await?.and_then(|job| job.extra_vars),
        };
        let variables: Value = serde_json::from_str(&variables.unwrap_or_default()).unwrap_or_default();
        Ok(variables[STEP_ID].as_str().map(str::to_owned))
    }
}

/// AWX refuses to search variables, so the host's recent jobs are read, under whichever template.
pub async fn of_step(api: &Api, host: &str, step_id: &str, since: SystemTime) -> Result<Option<JobRef>> {
    let since =
        humantime::format_rfc3339_seconds(since.checked_sub(CLOCK_MARGIN).unwrap_or(since).max(SystemTime::UNIX_EPOCH))
            .to_string();
    for job in api.list::<Job>("unified_jobs", &[("created__gte", &since)]).await? {
        if job.step_id(api, host).await?.as_deref() == Some(step_id) {
            return Ok(Some(job.at));
        }
    }
    Ok(None)
}

pub async fn active_on(api: &Api, host: &str) -> Result<Vec<JobRef>> {
    let mut active = Vec::new();
    for job in api.list::<Job>("unified_jobs", &[("status__in", "new,pending,waiting,running")]).await? {
        if job.step_id(api, host).await?.is_some() {
            active.push(job.at);
        }
    }
    Ok(active)
}
