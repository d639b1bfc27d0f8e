//! The commands that each make one MachineOperation.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{MachineOperation, MachineOperationSpec, OperationKind, UidRef, keys};

use super::flags::{Care, ControlPlane, Subject, Waiting, spell_duration};
use super::follow::{self, operation_hint, until_interrupted};
use super::lookup::{Found, look_up};
use super::rollout::Manner;
use super::terminal::{confirm, say, say_wrapped};
use super::{logs, output, preview, spare};
use crate::engine::conditions::cut;
use crate::options;

const KEEP_FAILED_SECONDS: i32 = 7 * 24 * 3600;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    pub(super) subject: Subject,
    #[command(flatten)]
    pub(super) waiting: Waiting,
    #[command(flatten)]
    pub(super) limits: Limits,
    /// The name of the MachineOperation [default: generated]
    #[arg(long, value_name = "NAME")]
    operation_name: Option<String>,
}

#[derive(Args)]
pub struct Limits {
    #[command(flatten)]
    pub control_plane: ControlPlane,
    /// Stop the operation if it takes longer
    #[arg(long, value_name = "DURATION", value_parser = options::duration)]
    timeout: Option<Duration>,
    /// Seconds to keep the operation after it succeeds; 0 is for ever. A failed one stays seven days
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(i32).range(0..))]
    ttl: i32,
}

impl Limits {
    pub fn apply(&self, mut asked: MachineOperationSpec) -> MachineOperationSpec {
        if self.control_plane.allow_control_plane {
            asked.parameters.insert(MachineOperationSpec::ALLOW_CONTROL_PLANE.to_owned(), "true".to_owned());
        }
        let ttl = Some(self.ttl).filter(|ttl| *ttl > 0);
        MachineOperationSpec {
            ttl_seconds_after_finished: ttl,
            ttl_seconds_after_failed: ttl.map(|ttl| ttl.max(KEEP_FAILED_SECONDS)),
            timeout: self.timeout.map(spell_duration),
            ..asked
        }
    }
}

impl From<Arguments> for Manner {
    fn from(Arguments { subject, waiting, limits, operation_name }: Arguments) -> Self {
        Self { name: operation_name, care: subject.care, wait: waiting.wait, limits }
    }
}

pub struct Wording {
    pub command: &'static str,
    done: &'static str,
    /// To follow the word "This". If there is one, the person is asked first.
    pub consequence: Option<&'static str>,
}

pub fn wording(kind: OperationKind) -> Wording {
    let (command, done, consequence) = match kind {
        OperationKind::HostAllocate => ("allocate", "is Ready", None),
        OperationKind::HostRelease => ("release", "is released", None),
        OperationKind::HostCheck => ("host check", "is checked", None),
        OperationKind::HostReplace => ("replace", "is Ready on a new system", Some("drains and reinstalls")),
        OperationKind::HostPowerOn => ("power-on", "is on", None),
        OperationKind::HostPowerOff => ("power-off", "is off", Some("cuts the power, with no drain, of")),
        OperationKind::HostHardReboot => ("reboot", "is on again", Some("power-cycles, with no drain,")),
        OperationKind::HostSoftReboot => ("soft-reboot", "has restarted", Some("reboots, with no drain,")),
        OperationKind::NodeReboot => ("node-reboot", "is Ready again", None),
        OperationKind::AgentUpgrade => ("agent-upgrade", "is Ready on the new kubelet", None),
        OperationKind::AgentReset => {
            ("agent-reset", "has left the cluster", Some("drains and takes out of the cluster"))
        }
        OperationKind::HostErase => ("host erase", "is erased", Some("erases, in full, every disk of")),
        OperationKind::HostExec => ("exec", "has run the script", Some("runs a script as root on")),
    };
    Wording { command, done, consequence }
}

/// `asked` has the kind, and its drain and parameters.
pub async fn run(client: &Client, arguments: Arguments, asked: MachineOperationSpec) -> Result<()> {
    let Arguments { subject: Subject { name, care }, waiting, limits, operation_name } = arguments;
    let found = look_up(client, &name).await?;
    let mut operation = draft(&found, &name, asked, &limits)?;
    operation.metadata.name = operation_name;
    submit(client, &operation, &found, &name, care, waiting.wait).await
}

pub async fn submit(
    client: &Client,
    operation: &MachineOperation,
    found: &Found,
    typed: &str,
    care: Care,
    wait: bool,
) -> Result<()> {
    if care.dry_run.is_set() {
        return preview::run(client, vec![preview::of_operation(&operation.spec)]).await;
    }
    ask(care.force, typed, operation.spec.operation_kind, &found.describe())?;
    let operation = Api::all(client.clone()).create(&PostParams::default(), operation).await?;
    say_wrapped(format!("{}: machineoperation/{}", found.describe(), operation.name_any()));
    let ending = if wait { follow_to_the_end(client, &operation).await } else { Ok(()) };
    output::latest(client, &operation).await.and(ending)
}

pub fn ask(force: bool, answer: &str, kind: OperationKind, what: &str) -> Result<()> {
    let Some(consequence) = wording(kind).consequence else { return Ok(()) };
    let loss = if kind.installs() { ". All on its root disk is lost" } else { "" };
    confirm(force, answer, &format!("This {consequence} {what}{loss}"))
}

/// Its labels hold what the person was shown. If that changes hands before the operator looks, it is refused.
pub fn draft(found: &Found, typed: &str, asked: MachineOperationSpec, limits: &Limits) -> Result<MachineOperation> {
    let kind = asked.operation_kind;
    let (own_name, uid, claim) = match (&found.host, &found.machine) {
        (Some(host), _) => (host.name_any(), host.uid(), host.claim_id()),
        (None, Some(machine)) if found.is_instance() => (machine.name_any(), machine.uid(), machine.allocation_id()),
        (None, _) => bail!("{typed} holds no Host and no instance"),
    };
    let machine = found.machine.as_ref().map(ResourceExt::name_any);
    ensure!(
        machine.is_some() || !(kind.installs() || kind.tends_node()),
        "{} is not allocated: use `kubectl machine allocate`",
        found.describe()
    );
    let target = cut(machine.as_ref().unwrap_or(&own_name), 46).trim_end_matches('.');
    let labels = [(keys::HOST_UID, uid.as_deref()), (keys::ALLOCATION_ID, claim)];
    Ok(MachineOperation {
        metadata: ObjectMeta {
            generate_name: Some(format!("{target}-{}-", wording(kind).command.replace(' ', "-"))),
            labels: Some(labels.map(|(key, value)| (key.to_owned(), value.unwrap_or_default().to_owned())).into()),
            ..ObjectMeta::default()
        },
        spec: MachineOperationSpec {
            host_ref: machine.is_none().then_some(own_name),
            machine_ref: machine,
            tenant: found.tenant(),
            ..limits.apply(asked)
        },
        status: None,
    })
}

pub async fn follow_to_the_end(client: &Client, operation: &MachineOperation) -> Result<()> {
    let (name, kind) = (operation.name_any(), operation.spec.operation_kind);
    let ending = until_interrupted(&operation_hint(&name), follow::operation(client, UidRef::to(operation))).await?;
    if operation.is_rollout() {
        return ending.map_err(|failure| anyhow!("{failure}. For more: kubectl machine describe {name}"));
    }
    let ended = Api::all(client.clone()).get_opt(&name).await?.unwrap_or_else(|| operation.clone());
    logs::show_output(&ended);
    let Err(failure) = ending else {
        say(format!("{} {}.", target(operation), wording(kind).done));
        return Ok(());
    };
    let Some(again) = retry_command(operation) else { return Err(failure.into()) };
    let is_on_host = ended.target().is_some_and(|target| target.host_ref.is_some());
    let otherwise = spare::suggestion(&failure, &format!("replace {} --to-spare", target(operation)))
        .filter(|_| kind == OperationKind::HostReplace && is_on_host);
    bail!("{failure}. To try again: {again}{}", otherwise.unwrap_or_default())
}

fn target(MachineOperation { spec, .. }: &MachineOperation) -> &str {
    spec.machine_ref.as_deref().or(spec.host_ref.as_deref()).unwrap_or_default()
}

/// None where the command would need flags that only the person knows.
pub fn retry_command(operation: &MachineOperation) -> Option<String> {
    let MachineOperationSpec { operation_kind, parameters, allocation_ref, configuration_ref, .. } = &operation.spec;
    (parameters.is_empty() && allocation_ref.is_none() && configuration_ref.is_none())
        .then(|| format!("kubectl machine {} {}", wording(*operation_kind).command, target(operation)))
}

#[cfg(test)]
mod tests {
    use machineops_crds::ConfigurationRef;

    use super::*;

    #[test]
    fn no_retry_is_offered_that_would_install_another_version() {
        let spec = MachineOperationSpec {
            machine_ref: Some("a".into()),
            ..MachineOperationSpec::new(OperationKind::HostReplace)
        };
        let mut replace = MachineOperation::new("b", spec);
        assert_eq!(retry_command(&replace).unwrap(), "kubectl machine replace a");
        replace.spec.configuration_ref = Some(ConfigurationRef { name: "worker".into(), version: Some(1) });
        assert_eq!(retry_command(&replace), None);
    }
}
