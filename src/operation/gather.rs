//! Reads the facts that an operation's decisions rest on.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use machineops_crds::{Host, Machine, MachineAllocation, MachineOperation, OperationKind, Step, TargetStatus, keys};

use super::admit::{self, Subject};
use super::depends::Dependencies;
use super::{Outcome, run, safety};
use crate::class;
use crate::engine::calls::Call;
use crate::engine::providers::cluster_error;
use crate::engine::{Context, api};

/// The Host and the Machine that an operation names, one by way of the other.
pub async fn subject(ctx: &Context, operation: &MachineOperation) -> Result<Subject> {
    let mut machine: Option<Machine> = match &operation.spec.machine_ref {
        Some(name) => ctx.api().get_opt(name).await?,
        None => None,
    };
    let host_name =
        operation.spec.host_ref.as_ref().or(machine.as_ref().and_then(|machine| machine.spec.host.name.as_ref()));
    let host: Option<Host> = match host_name {
        Some(name) => ctx.api().get_opt(name).await?,
        None => None,
    };
    let claim = host.as_ref().and_then(|host| host.spec.claim_ref.as_ref()).filter(|claim| !claim.id.is_empty());
    let mut allocation = None;
    if let Some(claim) = claim {
        allocation =
            ctx.api::<MachineAllocation>().get_opt(&claim.name).await?.filter(|found| found.id() == Some(&claim.id));
    }
    if let (None, Some(id)) = (&machine, allocation.as_ref().and_then(MachineAllocation::id)) {
        machine = api::labelled(&ctx.api(), keys::ALLOCATION_ID, id).await?.pop();
    }
    Ok(Subject { host, machine, allocation })
}

pub async fn for_admission<'a>(
    ctx: &'a Context,
    operation: &'a MachineOperation,
    subject: Subject,
) -> Result<admit::Facts<'a>> {
    let (mut queue, mut providers) = (Vec::new(), Vec::new());
    if let Some(host) = &subject.host {
        // The live list shows what runs. The cache adds older operations that have not been given their label yet.
        queue = api::labelled(&ctx.api(), keys::HOST_UID, &host.uid().unwrap_or_default()).await?;
        let machine = subject.machine.as_ref().and_then(|machine| machine.metadata.name.as_ref());
        let unlabelled = ctx.cache.operations.filter(|other| {
            let names_it = other.spec.host_ref == host.metadata.name
                || (machine.is_some() && other.spec.machine_ref.as_ref() == machine);
            names_it && !other.labels().contains_key(keys::HOST_UID)
        });
        queue.extend(unlabelled.iter().map(|other| MachineOperation::clone(other)));
        providers = ctx.providers.reaching(host);
    }
    let configuration = subject.machine.as_ref().and_then(|machine| machine.spec.configuration_ref.as_ref());
    let configuration = match configuration.filter(|_| operation.spec.operation_kind == OperationKind::HostReplace) {
        Some(reference) => Some(class::template(ctx, reference).await?),
        None => None,
    };
    let waiting = queue.iter().chain([operation]).filter(|other| !other.is_finished());
    let dependencies = Dependencies::of(waiting, |name| ctx.cache.operations.get(name));
    Ok(admit::Facts { operation, subject, queue, dependencies, providers, configuration })
}

/// A read that fails is the step's outcome, so that it is shown, and deadlines and cancels still work.
pub async fn for_step<'a>(
    ctx: &Context,
    operation: &'a MachineOperation,
    target: TargetStatus,
    mut last: Call<Outcome>,
) -> run::Facts<'a> {
    let (mut node, mut machine, mut pods, mut objection) = (None, None, Vec::new(), None);
    let read = async {
        match (target.current().map(|step| step.name), &target.input.node) {
            (Some(Step::Drain), Some(input)) => {
                node = Api::<Node>::all(ctx.target.clone()).get_opt(&input.name).await?;
                let on_node = ListParams::default().fields(&format!("spec.nodeName={}", input.name));
                pods = Api::<Pod>::all(ctx.target.clone()).list(&on_node).await?.items;
            }
            (Some(Step::DeleteNode | Step::JoinNode | Step::Uncordon), Some(input)) => {
                node = Api::<Node>::all(ctx.target.clone()).get_opt(&input.name).await?;
                machine = ctx.api::<Machine>().get_opt(&input.name).await?;
            }
            (Some(Step::WriteImage | Step::EraseDisk), _) => {
                objection = safety::live_host(ctx, operation, &target).await?.err();
            }
            _ => {}
        }
        anyhow::Ok(())
    };
    if let Err(error) = read.await {
        last = Call::Ended(Outcome::Error(cluster_error(error)));
    }
    let claim = ctx.cache.hosts.get(&target.host_ref).and_then(|host| host.spec.claim_ref.clone());
    let allocation = claim.and_then(|claim| ctx.cache.allocations.get(&claim.name));
    run::Facts {
        allocation: allocation.filter(|allocation| allocation.id() == target.input.allocation_id.as_deref()),
        operation,
        target,
        last,
        node,
        machine,
        pods,
        objection,
        timing: ctx.options.timing,
        operator_started_at: ctx.started_at,
        quiet_time: ctx.term.quiet_time(),
        now: Timestamp::now(),
    }
}
