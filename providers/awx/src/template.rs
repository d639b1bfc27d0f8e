//! Finding a template, and the checks before it is launched. AWX silently drops what one does not prompt for.

use std::fmt;

use machineops_provider_sdk::{Action, ProviderError, StepRequest, reason};
use serde::Deserialize;
use serde_json::Value;

use crate::Result;
use crate::api::{Api, by_id_or_name};
use crate::host::Host;

/// The keys of the Secret that name templates.
pub const KINDS: [&str; 6] =
    ["HostAllocate", "HostReplace", "HostRelease", "HostPowerOn", "HostPowerOff", "HostHardReboot"];
pub const USER_DATA: &str = "machineops_user_data";
const WORKFLOW: &str = "workflow_job_template";
const MOST_TEMPLATES: usize = 100;

#[derive(Deserialize)]
pub struct Template {
    pub id: u64,
    name: String,
    #[serde(rename = "type")]
    kind: String,
    job_type: Option<String>,
    inventory: Option<u64>,
    #[serde(default)]
    ask_limit_on_launch: bool,
    #[serde(default)]
    ask_variables_on_launch: bool,
    #[serde(default)]
    pub ask_inventory_on_launch: bool,
    #[serde(default)]
    survey_enabled: bool,
    #[serde(default)]
    summary_fields: Value,
}

#[derive(Deserialize)]
struct Node {
    unified_job_template: Option<u64>,
    inventory: Option<u64>,
    job_type: Option<String>,
    summary_fields: Value,
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {:?} ({})", self.kind.replace('_', " "), self.name, self.id)
    }
}

pub fn kind_of(request: &StepRequest) -> &'static str {
    match request.action {
        Action::Install if request.operation.kind == "HostReplace" => "HostReplace",
        Action::Install => "HostAllocate",
        Action::Erase => "HostRelease",
        Action::PowerOn => "HostPowerOn",
        Action::PowerOff => "HostPowerOff",
        Action::Reboot => "HostHardReboot",
        _ => "such action",
    }
}

impl Template {
    pub fn path(&self) -> String {
        format!("{}s/{}", self.kind, self.id)
    }

    /// One that would run on this host alone, with all our variables.
    pub async fn for_kind(api: &Api, kind: &str, host: &Host, user_data_chars: usize) -> Result<Self> {
        let name = api.settings.get(kind).ok_or_else(|| {
            ProviderError::give_up(
                reason::UNSUPPORTED,
                api.settings.fault(&format!("names no template under {kind}")).message,
            )
        })?;
        Self::named(api, name, kind, host, user_data_chars).await
    }

    /// `kind` is what names it.
    pub async fn named(api: &Api, name: &str, kind: &str, host: &Host, user_data_chars: usize) -> Result<Self> {
        let mut found: Vec<Self> = api.list("job_templates", &[by_id_or_name(name)]).await?;
        found.extend(api.list("workflow_job_templates", &[by_id_or_name(name)]).await?);
        if found.len() > 1 {
            let all = found.iter().map(Self::to_string).collect::<Vec<_>>().join(" and ");
            return Err(ProviderError::invalid(format!("{kind} could be {all}: give its ID")));
        }
        let template = found.pop().ok_or_else(|| {
            ProviderError::invalid(format!("the token can see no template {name:?}, which {kind} names"))
        })?;
        let user_data_chars = matches!(kind, "HostAllocate" | "HostReplace").then_some(user_data_chars);
        host.check_limit(api).await?;
        template.check_reach(api, host, user_data_chars).await?;
        template.check_launch(api, user_data_chars.is_some()).await?;
        Ok(template)
    }

    /// What AWX would refuse at the launch, which comes after the drain.
    async fn check_launch(&self, api: &Api, has_user_data: bool) -> Result<()> {
        if self.summary_fields["user_capabilities"]["start"] == false {
            return Err(ProviderError::invalid(format!(
                "the token may not launch {self}: give its user the role Execute"
            )));
        }
        let needs: Value = api.get(&format!("{}/launch", self.path()), &[]).await?;
        let names = |key: &str| needs[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        let is_given = |name: &&str| name.starts_with("machineops_") && (has_user_data || *name != USER_DATA);
        let mut missing =
            names("variables_needed_to_start").filter(|name| !is_given(name)).chain(names("passwords_needed_to_start"));
        match missing.next() {
            Some(name) => Err(ProviderError::invalid(format!(
                "{self} must be given {name:.100} at each launch: store it, or make it optional"
            ))),
            None => Ok(()),
        }
    }

    /// A workflow's limit reaches only those of its steps whose own templates prompt for one.
    async fn check_reach(&self, api: &Api, host: &Host, user_data_chars: Option<usize>) -> Result<()> {
        let mut open = vec![(self.id, self.kind.clone(), Some(host.inventory), None)];
        for _ in 0..MOST_TEMPLATES {
            let Some((id, kind, offered, job_type)) = open.pop() else { return Ok(()) };
            let template: Self = api.get(&format!("{kind}s/{id}"), &[]).await?;
            let inventory = offered.filter(|_| template.ask_inventory_on_launch).or(template.inventory);
            if !template.ask_limit_on_launch {
                return Err(ProviderError::invalid(format!(
                    "{template} would run on every host: tick \"Prompt on launch\" for its limit"
                )));
            }
            // A job inside a workflow is given its variables whether it prompts for them or not.
            if template.id == self.id || template.kind == WORKFLOW {
                if !template.ask_variables_on_launch {
                    return Err(ProviderError::invalid(format!(
                        "{template} would drop our variables: tick \"Prompt on launch\" for them"
                    )));
                }
                if let Some(chars) = user_data_chars {
                    template.check_survey(api, chars).await?;
                }
            }
            if template.kind == WORKFLOW {
                for node in api.list::<Node>(&format!("{}/workflow_nodes", template.path()), &[]).await? {
                    let kind = match node.summary_fields["unified_job_template"]["unified_job_type"].as_str() {
                        Some("job") => "job_template",
                        Some("workflow_job") => WORKFLOW,
                        _ => continue,
                    };
                    open.extend(
                        node.unified_job_template
                            .map(|id| (id, kind.to_owned(), inventory.or(node.inventory), node.job_type)),
                    );
                }
            } else if inventory != Some(host.inventory) {
                return Err(ProviderError::invalid(format!(
                    "{template} has another inventory, where {} may be another server",
                    host.name
                )));
            } else if job_type.filter(|it: &String| !it.is_empty()).or(template.job_type.clone()).as_deref()
                != Some("run")
            {
                return Err(ProviderError::invalid(format!(
                    "{template} only checks, and would change nothing: make its job type Run"
                )));
            }
        }
        Err(ProviderError::invalid(format!("{self} has over {MOST_TEMPLATES} steps, or contains itself")))
    }

    /// Only a survey's password is kept from those who may read the job.
    async fn check_survey(&self, api: &Api, user_data_chars: usize) -> Result<()> {
        let survey: Value = api.get(&format!("{}/survey_spec", self.path()), &[]).await?;
        let mut questions = survey["spec"].as_array().into_iter().flatten();
        let question =
            questions.find(|it| self.survey_enabled && it["variable"] == USER_DATA && it["type"] == "password");
        let question = question.ok_or_else(|| {
            ProviderError::invalid(format!("{self} would show the join token to all who see its jobs: enable a survey with a password question {USER_DATA}"))
        })?;
        match question["max"].as_u64() {
            Some(most) if most < user_data_chars as u64 => Err(ProviderError::invalid(format!(
                "{USER_DATA} has {user_data_chars} characters, and the survey of {self} takes {most}: raise that"
            ))),
            _ => Ok(()),
        }
    }
}
