//! An action as a step on the host. The host's record is the whole checkpoint, so a second `begin` finds the first.

use std::ops::Range;

use machineops_provider_sdk::{Action, Download, ExposeSecret, Output, Progress, ProviderError, StepRequest, reason};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::remote::Refusal;
use crate::{Result, cloud_config};

/// It is stored in operations.
const CHECKPOINT: &str = "v1";

/// Each with its name in `remote/steps.py`.
pub const ACTIONS: [(Action, &str); 10] = [
    (Action::Join, "join"),
    (Action::Leave, "leave"),
    (Action::RestartNode, "restart"),
    (Action::SoftReboot, "reboot"),
    (Action::UpgradeKubelet, "upgrade"),
    (Action::RevertKubelet, "revert"),
    (Action::Exec, "exec"),
    (Action::StageInstaller, "stage"),
    (Action::StartInstaller, "kexec"),
    (Action::UnstageInstaller, "unstage"),
];

pub fn name(action: Action) -> Result<&'static str> {
    let found = ACTIONS.iter().find(|(known, _)| *known == action).map(|(_, name)| *name);
    found.ok_or_else(|| ProviderError::give_up(reason::UNSUPPORTED, format!("SSH cannot do {action:?}")))
}

#[derive(Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum State {
    Absent,
    Running,
    /// The host has restarted since the step began, and it has left no result.
    Rebooted,
    /// Its process is gone, and it has left no result.
    Lost,
    Done {
        output: Option<Output>,
    },
    Failed(Refusal),
}

/// `None` until the engine has given the user data.
pub fn start(request: &StepRequest) -> Result<Option<Value>> {
    let mut step = json!({
        "action": name(request.action)?,
        "operation": request.operation.uid,
        "seconds": request.time_limit.as_secs_f64(),
        "was_joined": request.was_joined,
        "script": request.script.as_ref().map(ExposeSecret::expose_secret),
        "download": request.download.as_ref().map(download),
        "sha256": request.operation.parameters.get("sha256").map(|digest| digest.trim().trim_start_matches("sha256:").to_lowercase()),
    });
    if let Some((files, url)) = request.boot_files.as_ref().zip(request.installer_url.as_ref()) {
        let range = |range: &Range<u64>| [range.start, range.end];
        step["boot"] = json!({
            "url": url.expose_secret(),
            "ca": files.ca,
            "kernel": range(&files.kernel),
            "initramfs": range(&files.initramfs),
            "job": range(&files.job),
            "job_path": files.job_path,
            "command_line": files.command_line,
        });
    }
    if request.action == Action::Join {
        let Some(user_data) = &request.user_data else { return Ok(None) };
        step["config"] = cloud_config::parse(user_data.expose_secret())?.into();
    }
    Ok(Some(step))
}

fn download(Download { url, authorization, proxy, no_proxy, ca_bundle, .. }: &Download) -> Value {
    let authorization = authorization.as_ref().map(ExposeSecret::expose_secret);
    json!({"url": url, "authorization": authorization, "proxy": proxy, "no_proxy": no_proxy, "ca": ca_bundle})
}

pub fn progress(action: Action, state: State) -> Result<Progress> {
    let cut_off = |cause: &str| {
        Err(ProviderError::give_up("StepInterrupted", format!("{cause}. The step is not run again: look at the host")))
    };
    match (state, action) {
        (State::Failed(refusal), _) => Err(refusal.into()),
        (State::Rebooted, Action::SoftReboot) => Ok(Progress::Done),
        (State::Rebooted, Action::StartInstaller) => {
            let message = "the host has restarted into its old system, and not into the installer: see its console";
            Err(ProviderError::give_up("KexecFailed", message))
        }
        // The shutdown ends the step's own process.
        (State::Running, _) | (State::Lost, Action::SoftReboot | Action::StartInstaller) => {
            Ok(Progress::running(CHECKPOINT))
        }
        (State::Rebooted, _) => cut_off("the host restarted in the middle of this step"),
        (State::Lost, _) => {
            cut_off("the step's process on the host ended with no result: it was killed, or the disk is full")
        }
        (State::Absent, _) => cut_off("the step's record under /var/lib/machineops/steps is gone"),
        (State::Done { output: None }, _) => Ok(Progress::Done),
        (State::Done { output: Some(output) }, _) => Ok(Progress::Ran(output.into())),
    }
}
