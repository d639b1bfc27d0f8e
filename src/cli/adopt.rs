//! `adopt`: gives running Nodes an allocation each, and leaves them as they are.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use k8s_openapi::api::core::v1::Node;
use kube::api::{ListParams, ObjectMeta, PostParams};
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Adopt, Machine, MachineAllocation, MachineAllocationSpec, MachineClass, ReleaseRequest, UidRef};

use super::cluster::Cluster;
use super::flags::DryRun;
use super::follow::until_interrupted;
use super::lookup::named;
use super::register::{self, SshArguments};
use super::terminal::{describe_error, say};
use super::{allocate, output, release};
use crate::engine::api;
use crate::names::is_label_value;

#[derive(Args)]
pub struct Arguments {
    /// The Node
    #[arg(required_unless_present = "selector")]
    node: Option<String>,
    /// Adopt every Node that has these labels
    #[arg(short = 'l', long, conflicts_with_all = ["node", "ssh_host"])]
    selector: Option<String>,
    /// The MachineClass that says what a later replace installs
    #[arg(long)]
    class: String,
    /// The cluster that the Nodes are in, if that is another
    #[arg(long, value_name = "FILE")]
    target_kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    ssh: SshArguments,
}

pub async fn run(client: &Client, arguments: Arguments) -> Result<()> {
    let name = arguments.class.trim().to_lowercase();
    let class = named::<MachineClass>(client, &name).await?;
    let class =
        class.with_context(|| format!("MachineClass {name} does not exist: see `kubectl get machineclasses`"))?;
    let target = match arguments.target_kubeconfig {
        Some(path) => Cluster::of(path).connect().await?,
        None => client.clone(),
    };
    let nodes = match (&arguments.node, &arguments.selector) {
        (Some(typed), _) => {
            let name = typed.trim().to_lowercase();
            let node = named::<Node>(&target, name.trim_start_matches("node/")).await?;
            vec![node.with_context(|| format!("there is no Node {name:?}: see `kubectl get nodes`"))?]
        }
        (None, selector) => {
            let selector = selector.as_deref().filter(|it| !it.trim().is_empty()).context("--selector is empty")?;
            Api::<Node>::all(target).list(&ListParams::default().labels(selector)).await?.items
        }
    };
    ensure!(!nodes.is_empty(), "no Node has those labels: see `kubectl get nodes --show-labels`");
    let (mut failed, mut machines) = (Vec::new(), Vec::new());
    for node in &nodes {
        match until_interrupted("See `kubectl machine status`", async {
            Ok(adopt(client, node, &class, &arguments.ssh, arguments.dry_run).await)
        })
        .await?
        {
            Err(error) if nodes.len() > 1 => {
                say(format!("Node {} is not adopted: {}", node.name_any(), describe_error(&error)));
                failed.push(node.name_any());
            }
            result => result?,
        }
        machines.extend(named::<Machine>(client, &node.name_any()).await?.map(|machine| serde_json::json!(machine)));
    }
    output::list(machines)?;
    ensure!(failed.is_empty(), "{} of {} Nodes are not adopted: {}", failed.len(), nodes.len(), failed.join(", "));
    Ok(())
}

async fn adopt(client: &Client, node: &Node, class: &MachineClass, ssh: &SshArguments, dry_run: DryRun) -> Result<()> {
    let node_name = node.name_any();
    ensure!(is_label_value(&node_name), "its name is over 63 characters, and must fit in a label");
    if let Some(machine) = named::<Machine>(client, &node_name).await? {
        let holder =
            machine.spec.allocation_ref.with_context(|| format!("a Machine is named {node_name}: delete it"))?;
        say(format!("Node {node_name} already has the allocation {}.", holder.name));
        return Ok(());
    }
    let selector = class.spec.host_selector.clone().context("only a class with a hostSelector can adopt a Node")?;
    if dry_run.is_set() {
        say(format!("Node {node_name} would be bound to {} (dry run)", register::foresee(client, node, ssh).await?));
        return Ok(());
    }
    let host = register::host_of(client, node, class, ssh).await?;
    ensure!(
        Selector::try_from(selector)?.matches(host.labels()),
        "MachineClass {} does not select Host {}: give it the labels of the class's hostSelector",
        class.name_any(),
        host.name_any()
    );
    let spec = MachineAllocationSpec {
        class_ref: UidRef { name: class.name_any(), uid: None },
        tenant: class.spec.tenant.clone(),
        adopt: Some(Adopt { node_name: node_name.clone(), host_name: host.name_any() }),
        ..MachineAllocationSpec::default()
    };
    let metadata = ObjectMeta { generate_name: Some(format!("{node_name}-")), ..ObjectMeta::default() };
    let allocations = Api::all(client.clone());
    let allocation =
        allocations.create(&PostParams::default(), &MachineAllocation { metadata, spec, status: None }).await?;
    say(format!("machineallocation/{} created", allocation.name_any()));
    let Err(error) = allocate::follow_allocation(client, &allocation, false).await else { return Ok(()) };

    // The release of an adoption that has failed touches nothing. One that still waits could yet succeed.
    let ended = allocations.get(&allocation.name_any()).await?;
    let Some(cause) = ended.status.as_ref().and_then(|status| status.failure_message.clone()) else {
        return Err(error);
    };
    release::permit(client, &ended, &ReleaseRequest::default()).await?;
    api::delete(&allocations, &ended).await?;
    bail!("{}. The allocation is withdrawn", cause.trim_end_matches('.'))
}
