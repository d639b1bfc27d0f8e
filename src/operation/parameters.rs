//! `spec.parameters`, for the kinds that the engine itself reads them of.

use std::time::Duration;

use machineops_crds::{MachineOperationSpec as Spec, OperationKind, Step};
use url::Url;

use crate::bootstrap::settings::is_object_name;
use crate::options::{self, Timing};

const DEFAULT_SCRIPT_KEY: &str = "run";
const DEFAULT_SCRIPT_TIME: Duration = Duration::from_secs(600);

/// The error says what to correct.
pub fn check(spec: &Spec) -> Result<(), String> {
    let known: &[_] = match spec.operation_kind {
        OperationKind::HostSoftReboot => &[Spec::ESCALATE_AFTER],
        OperationKind::AgentUpgrade => &[Spec::DOWNLOAD_URL, Spec::SHA256],
        OperationKind::HostExec => &[Spec::CONFIG_MAP, Spec::KEY, Spec::TIMEOUT],
        _ => return Ok(()),
    };
    if let Some(other) = spec.parameters.keys().find(|name| !known.contains(&name.as_str())) {
        return Err(format!("{:?} has no parameter {other:.64?}: it has {}", spec.operation_kind, known.join(", ")));
    }
    for name in [Spec::ESCALATE_AFTER, Spec::TIMEOUT] {
        spec.parameter(name)
            .map(options::duration)
            .transpose()
            .map_err(|why| format!("in the parameter {name}, {why}"))?;
    }
    match spec.operation_kind {
        OperationKind::AgentUpgrade => check_download(spec),
        OperationKind::HostExec if !spec.parameter(Spec::CONFIG_MAP).is_some_and(is_object_name) => {
            Err("the parameter configMap must name the ConfigMap that holds the script".to_owned())
        }
        _ => Ok(()),
    }
}

fn check_download(spec: &Spec) -> Result<(), String> {
    let url = spec.parameter(Spec::DOWNLOAD_URL).and_then(|text| Url::parse(text).ok());
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("the parameter downloadURL must be the http:// or https:// URL of a kubelet")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("downloadURL must hold no user name or password, since anyone may read it here".to_owned());
    }
    let digest = spec.parameter(Spec::SHA256).unwrap_or_default().trim_start_matches("sha256:");
    match hex::decode(digest) {
        Ok(bytes) if bytes.len() == 32 => Ok(()),
        _ => Err("the parameter sha256 must be the kubelet's digest, in 64 hex digits".to_owned()),
    }
}

pub fn script_key(spec: &Spec) -> &str {
    spec.parameter(Spec::KEY).unwrap_or(DEFAULT_SCRIPT_KEY)
}

/// How long a provider may be at a step on a Host.
pub fn time_limit(step: Step, spec: &Spec, timing: &Timing) -> Duration {
    let given = |name| spec.parameter(name).and_then(|text| options::duration(text).ok());
    match step {
        Step::Exec => given(Spec::TIMEOUT).unwrap_or(DEFAULT_SCRIPT_TIME),
        Step::SoftReboot => given(Spec::ESCALATE_AFTER).unwrap_or(timing.boot_timeout),
        Step::StartInstaller => timing.boot_timeout,
        // They download.
        Step::Join | Step::UpgradeKubelet | Step::StageInstaller => timing.join_timeout,
        _ => timing.step_timeout,
    }
}
