//! `allocate`: makes a MachineAllocation, and follows it to a Ready Node.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use clap::Args;
use kube::api::{ListParams, ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{
    Lifecycle, MachineAllocation, MachineAllocationSpec, MachineClass, MachineReviewSpec, NameRef, UidRef,
};

use super::flags::{DryRun, Waiting};
use super::follow::{self, Watch};
use super::terminal::say;
use super::{preview, release};
use crate::engine::conditions;

/// An obstacle counts once it has lasted this long, since the operator may not have seen the newest objects yet.
const SETTLING_TIME: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Arguments {
    /// The MachineClass to take a host from
    #[arg(long)]
    class: String,
    /// The name of the MachineAllocation [default: generated]
    #[arg(long = "name", value_name = "NAME")]
    new_name: Option<String>,
    /// Whom it is for
    #[arg(long)]
    tenant: Option<String>,
    /// If no Host is free, wait for one instead of failing
    #[arg(long)]
    wait_for_capacity: bool,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(client: &Client, arguments: Arguments) -> Result<()> {
    let class = arguments.class.trim().to_lowercase();
    let classes = Api::<MachineClass>::all(client.clone()).list_metadata(&ListParams::default()).await?;
    let classes: Vec<_> = classes.iter().map(ResourceExt::name_any).collect();
    if !classes.contains(&class) {
        let others = if classes.is_empty() {
            "create it first".to_owned()
        } else {
            format!("use one of {}", classes.join(", "))
        };
        bail!("MachineClass {class} does not exist: {others}");
    }
    if arguments.dry_run.is_set() {
        let question = MachineReviewSpec {
            allocate: Some(NameRef { name: class }),
            tenant: arguments.tenant,
            ..MachineReviewSpec::default()
        };
        return preview::run(client, vec![question]).await;
    }
    let allocation = MachineAllocation {
        metadata: ObjectMeta {
            name: arguments.new_name,
            generate_name: Some(format!("{class}-")),
            ..ObjectMeta::default()
        },
        spec: MachineAllocationSpec {
            class_ref: UidRef { name: class, uid: None },
            tenant: arguments.tenant,
            ..MachineAllocationSpec::default()
        },
        status: None,
    };
    let allocation = Api::all(client.clone()).create(&PostParams::default(), &allocation).await?;
    say(format!("machineallocation/{} created", allocation.name_any()));
    let following = follow_allocation(client, &allocation, arguments.wait_for_capacity);
    release::conclude(client, &allocation, arguments.waiting, following).await
}

pub async fn follow_allocation(client: &Client, allocation: &MachineAllocation, patient: bool) -> Result<()> {
    let name = allocation.name_any();
    let release = format!("kubectl machine release {name}");
    let gone = || format!("MachineAllocation {name} was deleted");
    let mut watch = Watch::<MachineAllocation>::new(client, UidRef::to(allocation));
    let mut state = watch.until(|allocation| allocation.status.is_some().then(|| allocation.clone())).await?;
    let (mut followed, mut said) = (None, String::new());
    loop {
        let allocation = state.with_context(gone)?;
        let status = allocation.status.unwrap_or_default();
        let chosen = status.snapshot.map(|snapshot| match snapshot.host_name {
            Some(host) => format!("Host {host}"),
            None => format!("Offering {}", snapshot.offering.name),
        });
        // After a failure, the allocation says whether there is another try.
        if let Some(operation) = status.operations.allocate.filter(|operation| Some(operation) != followed.as_ref()) {
            followed = Some(operation.clone());
            say(format!("{}: machineoperation/{}", chosen.unwrap_or_default(), operation.name));
            if let Err(failure) = follow::operation(client, operation).await? {
                say(format!("  It failed with {}.", failure.reason));
            }
        }
        let allocated =
            conditions::find(&status.conditions, "Allocated").context("the allocation has no condition Allocated")?;
        let cause = format!("{}: {}", allocated.reason, allocated.message);
        state = match allocated.reason.as_str() {
            "Allocated" => {
                let state = if allocation.spec.adopt.is_some() { "adopted" } else { "Ready" };
                say(format!("Node {} is {state}.", status.machine_ref.unwrap_or_default().name));
                return Ok(());
            }
            _ if status.failure_reason.is_some() && followed.is_some() => bail!("{cause}. To end it: {release}"),
            _ if status.failure_reason.is_some() => bail!("{cause}"),
            _ if allocation.spec.lifecycle == Lifecycle::Released => {
                bail!("the allocation was released before it had a Node")
            }
            "Launching" | "DiscoveringHosts" | "ClassInputsChanged" | "Pending" => watch.next().await?,
            _ if patient => {
                if said != cause {
                    say(&cause);
                    said = cause;
                }
                watch.next().await?
            }
            _ => match tokio::time::timeout(SETTLING_TIME, watch.next()).await {
                Ok(next) => next?,
                Err(_) => bail!(
                    "{cause}. The allocation keeps waiting, and goes ahead as soon as it can. To withdraw it: {release}"
                ),
            },
        };
    }
}
