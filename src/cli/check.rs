//! `host check`: the operator examines the Host, since only it reaches the BMC and counts its failed logins.

use anyhow::{Context as _, Result, bail};
use clap::Args;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{MachineOperation, MachineOperationSpec, OperationKind, UidRef, Verdict};

use super::lookup::look_up;
use super::terminal::say;
use super::{follow, until_interrupted};
use crate::engine::conditions::cut;

const KEEP_SECONDS: i32 = 300;

#[derive(Args)]
pub struct Arguments {
    /// A Host, or the Machine or allocation that holds one
    name: String,
    /// Also insert our boot image, see the BMC fetch it, and eject it. The host is not restarted
    #[arg(long)]
    mount: bool,
}

pub async fn run(client: &Client, Arguments { name, mount }: Arguments) -> Result<()> {
    let found = look_up(client, &name).await?;
    let host = found.host.as_ref().with_context(|| format!("{name} holds no Host"))?.name_any();
    let generate_name = Some(format!("{}-check-", cut(&host, 46).trim_end_matches('.')));
    let spec = MachineOperationSpec {
        host_ref: Some(host.clone()),
        parameters: mount.then(|| (MachineOperationSpec::MOUNT.to_owned(), "true".to_owned())).into_iter().collect(),
        ttl_seconds_after_finished: Some(KEEP_SECONDS),
        ..MachineOperationSpec::new(OperationKind::HostCheck)
    };
    let operation =
        MachineOperation { metadata: ObjectMeta { generate_name, ..ObjectMeta::default() }, spec, status: None };
    let operations = Api::all(client.clone());
    let operation = operations.create(&PostParams::default(), &operation).await?;
    say(format!("{}: machineoperation/{}", found.describe(), operation.name_any()));
    let ending = until_interrupted(follow::operation(client, UidRef::to(&operation))).await?;

    let operation = operations.get(&operation.name_any()).await?;
    let findings = operation.target().map_or(&[][..], |target| &target.findings);
    let width = findings.iter().map(|finding| finding.topic.chars().count()).max().unwrap_or_default();
    say("");
    for finding in findings {
        say(format!("  {:<7}  {:<width$}  {}", format!("{:?}", finding.verdict), finding.topic, finding.message));
    }
    ending?;
    let broken: Vec<_> = findings.iter().filter(|it| it.verdict == Verdict::Broken).map(|it| &*it.topic).collect();
    if !broken.is_empty() {
        bail!("on Host {host}, this will not work: {}", broken.join(", "));
    }
    say(match mount {
        true => format!("Nothing stands in the way of Host {host}, and its BMC reached our media."),
        false if found.host.is_some_and(|it| it.spec.redfish.is_none()) => {
            format!("Nothing stands in the way of Host {host}.")
        }
        false => format!("Nothing stands in the way of Host {host}. To see its BMC fetch our media, add --mount."),
    });
    Ok(())
}
