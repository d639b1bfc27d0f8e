//! Reads the facts that an operation's decisions rest on.

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::jiff::Timestamp;
use kube::{Api, ResourceExt};
use machineops_crds::{Failure, Machine, MachineOperation, Step, TargetStatus, keys};
use machineops_provider_sdk::{ConnectionKind, HardwareIdentity};

use super::depends::Dependencies;
use super::subject::Subject;
use super::{Outcome, admit, drain, plan, run, safety, sources};
use crate::engine::Context;
use crate::engine::cache::{By, hardware};
use crate::engine::calls::Call;
use crate::engine::providers::cluster_error;
use crate::engine::target::TargetSource;
use crate::host::identity;
use crate::machine::node;

pub async fn for_admission<'a>(
    ctx: &'a Context,
    operation: &'a MachineOperation,
    subject: Subject,
) -> Result<admit::Facts<'a>> {
    let mut queue = Vec::new();
    if let Some(uid) = subject.uid() {
        // The live list shows what runs. The cache adds older operations that have not been given their label yet.
        queue = ctx.cache.operations.recent.labelled(&ctx.api(), keys::HOST_UID, &uid).await?;
        let host = subject.host.as_ref().and_then(|host| host.metadata.name.as_ref());
        let machine = subject.machine.as_ref().and_then(|machine| machine.metadata.name.as_ref());
        let names: Vec<_> = host.into_iter().chain(machine).map(|name| By::Target(name)).collect();
        let unlabelled = ctx.cache.operations.among(&names, |other| {
            let names_it = (host.is_some() && other.spec.host_ref.as_ref() == host)
                || (machine.is_some() && other.spec.machine_ref.as_ref() == machine);
            names_it && !other.labels().contains_key(keys::HOST_UID)
        });
        queue.extend(unlabelled.iter().map(|other| MachineOperation::clone(other)));
    }
    let absent_plugin = subject.provider().and_then(|name| ctx.providers.absence(&name));
    let providers = match (&subject.host, subject.instance()) {
        (Some(host), _) => ctx.providers.reaching(host),
        (None, instance) => {
            let named = instance.and_then(|instance| ctx.providers.describe(&instance.provider));
            named.into_iter().filter(|provider| provider.connection == ConnectionKind::Instance).collect()
        }
    };
    let sources = sources::read(ctx, operation, &subject).await?;
    let waiting = queue.iter().chain([operation]).filter(|other| !other.is_finished());
    let dependencies = Dependencies::of(waiting, |name| ctx.cache.operations.get(name));
    let pinned = subject.host.as_ref().and_then(identity::pinned);
    let machine = subject.machine.as_ref().and_then(|machine| machine.metadata.name.as_deref());
    let named = [&ctx.cache.nodes, &ctx.cache.home_nodes].into_iter().filter_map(|nodes| nodes.get(machine?));
    let mut nodes = named.chain(pinned.iter().flat_map(|it| ctx.cache.nodes_on(it)));
    let control_plane_node = nodes.find(|it| node::runs_control_plane(it)).map(|node| node.name_any());
    let site_fault = site_fault(ctx, &subject);
    let container_isolation = ctx.options.experimental_container_isolation;
    let (host_exec, agent_download_prefixes) = (ctx.options.enable_host_exec, &ctx.options.agent_download_prefix[..]);
    Ok(admit::Facts {
        operation,
        subject,
        queue,
        dependencies,
        providers,
        absent_plugin,
        sources,
        control_plane_node,
        site_fault,
        container_isolation,
        host_exec,
        agent_download_prefixes,
    })
}

/// A Site may name the cluster that its Nodes are in, and a drain in another would find nothing to do.
fn site_fault(ctx: &Context, subject: &Subject) -> Option<Failure> {
    let allocated = subject.machine.as_ref().filter(|machine| machine.allocation_id().is_some());
    let site = allocated.and_then(Machine::site).or(ctx.options.site.as_deref());
    if let Some(site) = site.filter(|site| ctx.cache.sites.get(site).is_none()) {
        return Some(Failure::new("SiteNotFound", format!("Site {site} does not exist: create it again, as it was")));
    }
    let moved = allocated.filter(|machine| !ctx.serves_site(machine.site()))?;
    let (host, site) = (subject.describe(), moved.site().map_or("no Site".to_owned(), |site| format!("Site {site}")));
    Some(Failure::new("SiteChanged", format!("{host} was allocated in {site}: put its label {} back", keys::SITE)))
}

/// By its hardware too, since a Host may be running as a Node that no Machine stands for.
fn is_of(node: &Node, machine: Option<&str>, hardware: Option<&HardwareIdentity>) -> bool {
    node.metadata.name.as_deref() == machine || hardware.is_some_and(|it| identity::of_node(node).is_same_machine(it))
}

/// A read that fails is the step's outcome, so that it is shown, and deadlines and cancels still work.
pub async fn for_step<'a>(
    ctx: &Context,
    operation: &'a MachineOperation,
    target: TargetStatus,
    mut last: Call<Outcome>,
) -> run::Facts<'a> {
    let (mut node, mut machine, mut pods, mut objection) = (None, None, Vec::new(), None);
    let mut heartbeat = None;
    let read = async {
        match (target.current().map(|step| step.name), &target.input.node) {
            (Some(Step::Drain | Step::FreeVolumes), Some(input)) => {
                node = Api::<Node>::all(ctx.target.clone()).get_opt(&input.name).await?;
                pods = drain::pods_on(&ctx.target, &input.name).await?;
            }
            (
                Some(
                    Step::AssumeOff
                    | Step::DeleteNode
                    | Step::RecordInstance
                    | Step::JoinNode
                    | Step::Uncordon
                    | Step::BindNode,
                ),
                Some(input),
            ) => {
                node = Api::<Node>::all(ctx.target.clone()).get_opt(&input.name).await?;
                machine = ctx.api::<Machine>().get_opt(&input.name).await?;
            }
            (Some(Step::AwaitKubelet), Some(input)) => {
                let leases = Api::<Lease>::namespaced(ctx.target.clone(), "kube-node-lease");
                heartbeat = leases.get_opt(&input.name).await?.and_then(|lease| lease.spec?.renew_time);
                node = Api::<Node>::all(ctx.target.clone()).get_opt(&input.name).await?;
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
    let awaited = target.current().is_some_and(|step| step.name == Step::JoinNode) && node.is_none();
    let own = identity::load(&target.input.identity);
    let twin = awaited.then(|| ctx.cache.nodes.among(&hardware(&own), |node| is_of(node, None, Some(&own))).pop());
    let id = target.input.allocation_id.as_deref().filter(|id| !id.is_empty());
    let holder = match (&target.host_ref, &target.machine_ref) {
        (Some(host), _) => ctx.cache.hosts.get(host).and_then(|host| Some(host.spec.claim_ref.clone()?.name)),
        (None, Some(name)) => ctx.cache.machines.get(name).and_then(|it| Some(it.spec.allocation_ref.clone()?.name)),
        (None, None) => None,
    };
    let step = target.current().and_then(|step| step.provider.as_ref().zip(plan::action(step.name)));
    let description = step.and_then(|(name, _)| ctx.providers.describe(name));
    let is_absent = |name| description.is_none() && ctx.providers.has(name);
    let own_machine = target.machine_ref.as_ref().and_then(|name| ctx.cache.machines.get(name));
    let (home_nodes, node_name) = match ctx.target_source {
        TargetSource::Home => (&ctx.cache.nodes, target.machine_ref.as_deref()),
        _ => (&ctx.cache.home_nodes, None),
    };
    let own_node = ctx.options.node_name.as_ref().and_then(|name| home_nodes.get(name));
    run::Facts {
        runs_there: own_node.is_some_and(|node| is_of(&node, node_name, Some(&own))),
        allocation: holder.and_then(|name| ctx.cache.allocations.get(&name)).filter(|holder| holder.id() == id),
        is_fenced: own_machine.is_some_and(|machine| machine.spec.fenced && machine.allocation_id() == id),
        may_repeat: step.is_some_and(|(name, action)| description.map_or(is_absent(name), |it| it.may_repeat(action))),
        is_in_pool: step.is_some_and(|(name, _)| {
            let is_external = description.map_or(is_absent(name), |it| it.connection == ConnectionKind::External);
            is_external && (target.input.instance.is_none() || target.current_hook().is_some())
        }),
        twin: twin.flatten().map(|node| node.name_any()),
        operation,
        target,
        last,
        node,
        machine,
        pods,
        objection,
        heartbeat,
        timing: ctx.options.timing,
        operator_started_at: ctx.started_at,
        quiet_time: ctx.term.quiet_time(),
        now: Timestamp::now(),
    }
}
