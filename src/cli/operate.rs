//! The commands that each make one MachineOperation.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Args;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{MachineOperation, MachineOperationSpec, OperationKind, UidRef, keys};

use super::lookup::look_up;
use super::terminal::{confirm, say};
use super::{Subject, follow, logs, spare, spell_duration, until_interrupted};
use crate::engine::conditions::cut;
use crate::options;

const KEEP_FAILED_SECONDS: i32 = 7 * 24 * 3600;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    pub(super) subject: Subject,
    /// Stop the operation if it takes longer
    #[arg(long, value_name = "DURATION", value_parser = options::duration)]
    timeout: Option<Duration>,
    /// Seconds to keep the operation after it succeeds; 0 is for ever. A failed one stays seven days
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(i32).range(0..))]
    ttl: i32,
    /// The name of the MachineOperation [default: generated]
    #[arg(long, value_name = "NAME")]
    operation_name: Option<String>,
}

/// `asked` has the kind, and its drain and parameters.
pub async fn run(client: &Client, arguments: Arguments, asked: MachineOperationSpec) -> Result<()> {
    let kind = asked.operation_kind;
    let Subject { name, force } = &arguments.subject;
    let found = look_up(client, name).await?;
    // What the person was shown. If it changes hands before the operator looks, the operation is refused.
    let (own_name, uid, claim) = match (&found.host, &found.machine) {
        (Some(host), _) => (host.name_any(), host.uid(), host.claim_id()),
        (None, Some(machine)) if found.is_instance() => (machine.name_any(), machine.uid(), machine.allocation_id()),
        (None, _) => bail!("{name} holds no Host and no instance"),
    };
    let what = found.describe();
    let (command, done, consequence) = match kind {
        _ if (kind.installs() || kind.tends_node()) && found.machine.is_none() => {
            bail!("{what} is not allocated: use `kubectl machine allocate`")
        }
        OperationKind::HostReplace => ("replace", "is Ready on a new system", Some("drains and reinstalls")),
        OperationKind::HostPowerOff => ("power-off", "is off", Some("cuts the power, with no drain, of")),
        OperationKind::HostHardReboot => ("reboot", "is on again", Some("power-cycles, with no drain,")),
        OperationKind::HostSoftReboot => ("soft-reboot", "has restarted", Some("reboots, with no drain,")),
        OperationKind::NodeReboot => ("node-reboot", "is Ready again", None),
        OperationKind::AgentUpgrade => ("agent-upgrade", "is Ready on the new kubelet", None),
        OperationKind::AgentReset => {
            ("agent-reset", "has left the cluster", Some("drains and takes out of the cluster"))
        }
        OperationKind::HostExec => ("exec", "has run the script", Some("runs a script as root on")),
        _ => ("power-on", "is on", None),
    };
    if let Some(consequence) = consequence {
        let loss = if kind.installs() { ". All on its root disk is lost" } else { "" };
        confirm(*force, name, &format!("This {consequence} {what}{loss}"))?;
    }

    let machine = found.machine.as_ref().map(ResourceExt::name_any);
    let target = machine.clone().unwrap_or(own_name.clone());
    let labels = [(keys::HOST_UID, uid.as_deref()), (keys::ALLOCATION_ID, claim)];
    let ttl = Some(arguments.ttl).filter(|ttl| *ttl > 0);
    let operation = MachineOperation {
        metadata: ObjectMeta {
            generate_name: Some(format!("{}-{command}-", cut(&target, 46).trim_end_matches('.'))),
            name: arguments.operation_name,
            labels: Some(labels.map(|(key, value)| (key.to_owned(), value.unwrap_or_default().to_owned())).into()),
            ..ObjectMeta::default()
        },
        spec: MachineOperationSpec {
            host_ref: machine.is_none().then_some(own_name),
            machine_ref: machine,
            ttl_seconds_after_finished: ttl,
            ttl_seconds_after_failed: ttl.map(|ttl| ttl.max(KEEP_FAILED_SECONDS)),
            timeout: arguments.timeout.map(spell_duration),
            ..asked
        },
        status: None,
    };
    let operation = Api::all(client.clone()).create(&PostParams::default(), &operation).await?;
    say(format!("{what}: machineoperation/{}", operation.name_any()));
    let ending = until_interrupted(follow::operation(client, UidRef::to(&operation))).await?;
    if kind == OperationKind::HostExec {
        logs::show_output(&Api::all(client.clone()).get(&operation.name_any()).await?);
    }
    if let Err(failure) = ending {
        let is_replace_of_host = kind == OperationKind::HostReplace && found.host.is_some();
        let otherwise =
            spare::suggestion(&failure, &format!("replace {target} --to-spare")).filter(|_| is_replace_of_host);
        ensure!(operation.spec.parameters.is_empty(), "{failure}");
        bail!("{failure}. To try again: kubectl machine {command} {target}{}", otherwise.unwrap_or_default());
    }
    say(format!("{target} {done}."));
    Ok(())
}
