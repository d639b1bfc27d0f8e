//! `host check`: the operator examines the Host, since only it reaches the BMC and counts its failed logins.

use anyhow::{Result, bail};
use clap::Args;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Host, MachineOperation, MachineOperationSpec, OperationKind, UidRef, Verdict};
use serde_json::json;

use super::Choice;
use crate::cli::flags::DryRun;
use crate::cli::follow::{self, operation_hint, until_interrupted};
use crate::cli::lookup::look_up;
use crate::cli::preview;
use crate::cli::terminal::{say, say_findings, say_wrapped};
use crate::engine::conditions::cut;

const KEEP_SECONDS: i32 = 300;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// Also insert our boot image, see the BMC fetch it, and eject it. The host is not restarted
    #[arg(long)]
    mount: bool,
    #[command(flatten)]
    dry_run: DryRun,
}

pub async fn run(client: &Client, Arguments { choice, mount, dry_run }: Arguments) -> Result<()> {
    let hosts = choice.hosts(client).await?;
    if dry_run.is_set() {
        let questions = hosts.iter().map(|(host, _)| preview::of_operation(&draft(host, mount).spec));
        return preview::run(client, questions.collect()).await;
    }
    let operations = Api::all(client.clone());
    let (mut ended, mut faults) = (Vec::new(), Vec::new());
    for (host, described) in &hosts {
        let mut operation = draft(host, mount);
        operation.spec.tenant = look_up(client, &format!("host/{}", host.name_any())).await?.tenant();
        let operation = operations.create(&PostParams::default(), &operation).await?;
        let name = operation.name_any();
        say_wrapped(format!("{described}: machineoperation/{name}"));
        let ending =
            until_interrupted(&operation_hint(&name), follow::operation(client, UidRef::to(&operation))).await?;

        let operation = operations.get(&name).await?;
        let findings = operation.target().map_or(&[][..], |target| &target.findings);
        say("");
        say_findings(findings);
        let broken: Vec<_> = findings.iter().filter(|it| it.verdict == Verdict::Broken).map(|it| &*it.topic).collect();
        let name = host.name_any();
        match ending {
            Err(failure) => faults.push(format!("on Host {name}, {failure}")),
            Ok(()) if !broken.is_empty() => {
                faults.push(format!("on Host {name}, this will not work: {}", broken.join(", ")))
            }
            Ok(()) if mount => say(format!("Nothing stands in the way of Host {name}, and its BMC reached our media.")),
            Ok(()) => {
                say(format!("Nothing stands in the way of Host {name}."));
                host.spec.redfish.iter().for_each(|_| say("To see its BMC fetch our media, add --mount."));
            }
        }
        ended.push(json!(operation));
    }
    choice.print(ended)?;
    if !faults.is_empty() {
        bail!("{}", faults.join("; "));
    }
    Ok(())
}

fn draft(host: &Host, mount: bool) -> MachineOperation {
    let generate_name = Some(format!("{}-check-", cut(&host.name_any(), 46).trim_end_matches('.')));
    let spec = MachineOperationSpec {
        host_ref: Some(host.name_any()),
        parameters: mount.then(|| (MachineOperationSpec::MOUNT.to_owned(), "true".to_owned())).into_iter().collect(),
        ttl_seconds_after_finished: Some(KEEP_SECONDS),
        ..MachineOperationSpec::new(OperationKind::HostCheck)
    };
    MachineOperation { metadata: ObjectMeta { generate_name, ..ObjectMeta::default() }, spec, status: None }
}
