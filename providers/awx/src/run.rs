//! One step: launching its job once, and following it.

use std::sync::Arc;
use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use machineops_provider_sdk::web::Options;
use machineops_provider_sdk::{Action, Advice, Depth, ExposeSecret, Progress, ProviderError, StepRequest, reason};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::Api;
use crate::host::Host;
use crate::job::{self, Job, JobRef, STEP_ID};
use crate::template::{Template, USER_DATA, kind_of};
use crate::{Result, log};

const FAILURE_LINES: usize = 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum State {
    /// A launch has no idempotency key, and one whose reply was lost may still be on its way.
    Lost { since: SystemTime },
    /// `ignored` names what AWX dropped. Such a job is cancelled.
    Launched { job: JobRef, ignored: Option<String> },
}

impl State {
    pub fn lost() -> Self {
        Self::Lost { since: SystemTime::now() }
    }

    fn waiting(&self) -> Progress {
        match self {
            Self::Lost { .. } => Progress::waiting(self, "a launch may have reached AWX: looking for its job"),
            Self::Launched { job, .. } => Progress::waiting(self, format!("{job} was launched")),
        }
    }
}

#[derive(Deserialize)]
struct Launched {
    #[serde(flatten)]
    job: JobRef,
    #[serde(default)]
    ignored_fields: serde_json::Map<String, Value>,
}

pub struct Run<'a> {
    pub api: Arc<Api>,
    pub request: &'a StepRequest,
    pub options: &'a Options,
}

impl Run<'_> {
    fn host(&self) -> Result<&str> {
        Ok(&self.request.target.external()?.id)
    }

    /// The template and the body of its launch, once both are known to be safe.
    pub async fn prepare(&self) -> Result<(Template, Value)> {
        let Self { api, request, .. } = self;
        // Ansible can be set to evaluate variables, and base64 holds no template.
        let user_data = request.user_data.as_ref().map(|it| BASE64_STANDARD.encode(it.expose_secret()));
        if [&request.image, &request.image_checksum].into_iter().flatten().any(|text| text.contains('{')) {
            return Err(ProviderError::invalid("host.image holds a `{`, which Ansible could take for a template"));
        }
        let host = Host::find(api, &request.target).await?;
        let template = match &request.job {
            Some(name) => Template::named(api, name, "the hook", &host, 0).await?,
            None => Template::for_kind(api, kind_of(request), &host, user_data.as_ref().map_or(0, String::len)).await?,
        };
        let mut variables = json!({
            "machineops_operation_uid": request.operation.uid,
            "machineops_operation_kind": request.operation.kind,
            STEP_ID: request.step_id,
            "machineops_host": request.target.name,
        });
        if request.action == Action::RunJob {
            for (name, value) in &request.operation.parameters {
                if value.contains('{') {
                    return Err(ProviderError::invalid(format!(
                        "its {name} holds a `{{`, which Ansible could take for a template"
                    )));
                }
                variables[format!("machineops_{name}")] = json!(value);
            }
        } else {
            variables["machineops_uuid"] = json!(host.observe(api, Depth::State).await?.identity.uuid());
        }
        if request.action == Action::Install {
            (variables["machineops_image"], variables[USER_DATA]) = (json!(request.image), json!(user_data));
            variables["machineops_image_checksum"] = json!(request.image_checksum);
        } else if request.action == Action::Erase {
            variables["machineops_erase_policy"] = json!(request.erase_policy);
            variables["machineops_erase_all_disks"] = json!(request.erases_all_disks);
        }
        let mut body = json!({"limit": host.name, "extra_vars": variables});
        if template.ask_inventory_on_launch {
            body["inventory"] = json!(host.inventory);
        }
        Ok((template, body))
    }

    pub async fn begin(&self) -> Result<Progress> {
        match self.request.unsure {
            true => self.poll(State::lost(), false).await.map_err(ProviderError::waiting_out_auth),
            false => self.launch().await,
        }
    }

    async fn launch(&self) -> Result<Progress> {
        if self.request.makes_system() && self.request.user_data.is_none() {
            return Ok(Progress::NeedsUserData);
        }
        let (template, body) = self.prepare().await?;
        let sent = async {
            match self.api.post(&format!("{}/launch", template.path()), &body).await? {
                reply if reply.status.is_success() => reply.json::<Launched>("AWX"),
                reply => Err(self.api.refusal(&format!("the launch of {template}"), &reply)),
            }
        };
        let Launched { job, ignored_fields } = match sent.await {
            Err(error) if error.advice == Advice::Verify => return Ok(State::lost().waiting()),
            sent => sent?,
        };
        // Only their names: their values are what we sent.
        let ignored =
            Some(ignored_fields.keys().cloned().collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty());
        if ignored.is_some() {
            // Each poll tries again.
            let _ = self.cancel(&job).await;
        }
        Ok(State::Launched { job, ignored }.waiting())
    }

    async fn cancel(&self, job: &JobRef) -> Result<()> {
        match self.api.post(&format!("{}/cancel", job.path()), &json!({})).await? {
            // One that has just ended gives an administrator 405. Others get 403, and see its end in the next poll.
            reply if reply.status.is_success() || reply.status == StatusCode::METHOD_NOT_ALLOWED => Ok(()),
            reply => Err(ProviderError::retry(
                reason::REFUSED,
                self.api.refusal(&format!("the cancel of {job}"), &reply).message,
            )),
        }
    }

    pub async fn poll(&self, state: State, is_cancelled: bool) -> Result<Progress> {
        let created_at = self.request.operation.created_at.unwrap_or(SystemTime::UNIX_EPOCH);
        let (job, ignored) = match state {
            State::Launched { job, ignored } => (job, ignored),
            State::Lost { since } => match job::of_step(&self.api, self.host()?, &self.request.step_id, created_at)
                .await?
            {
                Some(job) => (job, None),
                None if !self.options.has_lag_passed(since) => return Ok(state.waiting()),
                None if is_cancelled => return Err(ProviderError::give_up(reason::CANCELLED, "no job was launched")),
                None => return self.launch().await,
            },
        };
        let found = job.read(&self.api).await?.ok_or_else(|| {
            let message = format!(
                "{job} has been deleted, so nothing says whether it did its work. It is not run again: look at the host"
            );
            ProviderError::give_up("OutcomeUnknown", message)
        })?;
        let ignored = ignored.or((found.limit.as_deref() != Some(self.host()?)).then(|| "limit".to_owned()));
        if found.has_ended() {
            return self.conclude(&found, ignored, is_cancelled).await;
        }
        if is_cancelled || ignored.is_some() {
            self.cancel(&job).await?;
        }
        let last_line = log::tail(&self.api, &job, 1).await.unwrap_or_default().pop();
        let message =
            format!("{job} is {}{}", found.status, last_line.map(|line| format!(": {line}")).unwrap_or_default());
        Ok(Progress::waiting(&State::Launched { job, ignored }, message))
    }

    async fn conclude(&self, found: &Job, ignored: Option<String>, is_cancelled: bool) -> Result<Progress> {
        let Job { at: job, status, .. } = found;
        let runs = if status == "successful" { job.playbook_runs(&self.api).await? } else { Vec::new() };
        let failed_part = runs.iter().find(|(_, status)| ["failed", "error", "canceled"].contains(&status.as_str()));
        let (reason, what) = match (ignored, status.as_str()) {
            (Some(names), _) => (
                "FieldsIgnored",
                format!("was launched without our {names}, and is {status}: see which hosts it reached"),
            ),
            // A workflow that handles a failure, if only by sending a message, counts as a success.
            (None, "successful") if let Some((run, status)) = failed_part => {
                ("JobFailed", format!("has succeeded, but its {run} has ended as {status}"))
            }
            (None, "successful") => match self.has_reached_host(&runs).await? {
                Some(true) => return Ok(Progress::Done),
                Some(false) => ("HostNotReached", format!("ran no task on {}: check its plays' `hosts`", self.host()?)),
                None => {
                    return Ok(Progress::waiting(
                        &State::Launched { job: job.clone(), ignored: None },
                        format!("{job} is being summed up"),
                    ));
                }
            },
            (None, "canceled") if is_cancelled => (reason::CANCELLED, "was cancelled".to_owned()),
            (None, _) => ("JobFailed", format!("has ended as {status}")),
        };
        let mut lines = vec![format!("{job} {what}")];
        lines.extend(
            found.job_explanation.iter().filter(|it| !it.is_empty()).map(|it| format!("{:.600}", self.api.redact(it))),
        );
        lines.extend(log::tail(&self.api, job, FAILURE_LINES).await.unwrap_or_default());
        Err(ProviderError::give_up(reason, lines.join("\n")))
    }

    /// A play that matches no host succeeds, and that must not pass for an erase. `None` until AWX can say.
    async fn has_reached_host(&self, runs: &[(JobRef, String)]) -> Result<Option<bool>> {
        let mut is_known = true;
        for (run, _) in runs {
            is_known &= run.read(&self.api).await?.is_none_or(|run| run.event_processing_finished != Some(false));
            let summaries: Vec<Value> =
                self.api.list(&format!("{}/job_host_summaries", run.path()), &[("host_name", self.host()?)]).await?;
            if summaries.iter().any(|summary| summary["ok"].as_u64() > Some(0)) {
                return Ok(Some(true));
            }
        }
        Ok(is_known.then_some(false))
    }
}
