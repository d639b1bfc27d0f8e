//! `spec.parameters`, for the kinds that the engine itself reads them of.

use std::time::Duration;

use machineops_crds::{MachineOperationSpec as Spec, OperationKind, Step};
use url::Url;

use crate::names::is_object_name;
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
    if let Some(other) =
        spec.parameters.keys().find(|name| !known.contains(&name.as_str()) && *name != Spec::ALLOW_CONTROL_PLANE)
    {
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

/// With `..` resolved, so that the host fetches what was checked.
pub fn download_url(spec: &Spec) -> Option<Url> {
    Url::parse(spec.parameter(Spec::DOWNLOAD_URL)?).ok()
}

pub fn check_source(spec: &Spec, prefixes: &[Url]) -> Result<(), String> {
    let url = download_url(spec).map(String::from).unwrap_or_default();
    // Some servers decode a slash before they resolve `..`.
    let is_below = |prefix: &Url| {
        let rest = url.strip_prefix(prefix.as_str().trim_end_matches('/'));
        rest.is_some_and(|rest| rest.starts_with('/') && !rest.contains("..") && !rest.to_lowercase().contains("%2e"))
    };
    if prefixes.iter().any(is_below) {
        return Ok(());
    }
    let allowed = prefixes.iter().map(Url::as_str).collect::<Vec<_>>().join(", ");
    Err(format!(
        "the file runs as root, so downloadURL must be under {allowed}, the operator's --agent-download-prefix"
    ))
}

fn check_download(spec: &Spec) -> Result<(), String> {
    let url = download_url(spec).filter(|url| matches!(url.scheme(), "http" | "https"));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_url_below_a_prefix_is_allowed() {
        let prefixes = ["https://example.com/kubelets", "https://example.org"].map(|it| it.parse().unwrap());
        for (url, is_allowed) in [
            ("https://EXAMPLE.com/kubelets/v1", true),
            ("https://example.org/v1", true),
            ("https://example.com/kubelets-other/v1", false),
            ("https://example.com/kubelets/../v1", false),
            ("https://example.com/kubelets/%2E%2E%2Fv1", false),
            ("https://example.org.example.net/v1", false),
            ("http://example.org/v1", false),
        ] {
            let mut spec = Spec::new(OperationKind::AgentUpgrade);
            spec.parameters.insert(Spec::DOWNLOAD_URL.into(), url.into());
            assert_eq!(check_source(&spec, &prefixes).is_ok(), is_allowed, "{url}");
        }
    }
}
