//! Whether an operation may start, and with what frozen input.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{
    ErasePolicy, Failure, Identity, Input, Machine, MachineOperation, MachineOperationSpec, OperationKind,
    OperationPhase, Origin, Record, TargetStatus, keys,
};
use machineops_provider_sdk::{Description, reason};
use url::Url;

use super::depends::Dependencies;
use super::host_setup::LEASE_PENDING;
use super::sources::Sources;
use super::subject::Subject;
use super::{freeze, gates, ledger, parameters, plan, run, safety};
use crate::engine::api::{edited, is_deleting, set_finalizer};
use crate::engine::conditions;
use crate::host::reach;
use crate::{configuration, disruption, options, tenant};

pub struct Facts<'a> {
    pub operation: &'a MachineOperation,
    pub subject: Subject,
    /// Every operation on the same host.
    pub queue: Vec<MachineOperation>,
    /// Of this operation, and of those in the queue.
    pub dependencies: Dependencies,
    /// Those that can reach the host.
    pub providers: Vec<&'a Description>,
    /// Why the host's plugin has not said what it can do.
    pub absent_plugin: Option<String>,
    pub sources: Sources,
    /// The host's Node, if that runs the control plane.
    pub control_plane_node: Option<String>,
    /// Why this operator may be looking for the host's Node in the wrong cluster.
    pub site_fault: Option<Failure>,
    pub container_isolation: bool,
    pub host_exec: bool,
    pub agent_download_prefixes: &'a [Url],
}

#[derive(Debug, PartialEq)]
pub enum Admission {
    Wait(String),
    Refuse(Failure),
    Start(Box<TargetStatus>),
}

/// It was first seen under another UID: it comes from a backup, or from `kubectl get -o yaml`.
pub fn is_copy(operation: &MachineOperation) -> bool {
    operation.annotations().get(keys::OPERATION_UID).is_some_and(|stamp| Some(stamp) != operation.metadata.uid.as_ref())
}

/// Marks an operation with its own UID, its host, and who holds that host now.
pub fn stamped(operation: &MachineOperation, subject: &Subject) -> MachineOperation {
    edited(operation, |stamped| {
        if is_copy(operation) {
            return;
        }
        stamped.annotations_mut().insert(keys::OPERATION_UID.to_owned(), operation.uid().unwrap_or_default());
        set_finalizer(stamped, keys::OPERATION_FINALIZER, true);
        if let Some(uid) = subject.uid() {
            let labels = stamped.labels_mut();
            labels.entry(keys::HOST_UID.to_owned()).or_insert(uid);
            labels.entry(keys::ALLOCATION_ID.to_owned()).or_insert(subject.claim().unwrap_or_default().to_owned());
        }
        if let Some(allocation) = &subject.allocation {
            stamped.labels_mut().insert(keys::OPEN_IN_CLASS.to_owned(), allocation.spec.class_ref.name.clone());
        }
    })
}

pub fn decide(facts: &Facts, now: Timestamp) -> Admission {
    admit(facts, now).unwrap_or_else(Admission::Refuse)
}

fn admit(facts: &Facts, now: Timestamp) -> Result<Admission, Failure> {
    let Facts { operation, subject, .. } = facts;
    let kind = operation.spec.operation_kind;
    check_spec(operation)?;
    check_subject(operation, subject)?;
    if operation.spec.allocation_ref.is_some() && !ledger::is_in_ledger(operation, subject)? {
        return Ok(Admission::Wait("waiting for its allocation to record it".to_owned()));
    }
    if operation.spec.suspend {
        return Ok(Admission::Wait("it is paused: unset spec.suspend".to_owned()));
    }
    if kind == OperationKind::HostExec && !facts.host_exec {
        let message = "HostExec gives root on hosts, and is off: start the operator with --enable-host-exec";
        return Err(Failure::new("HostExecDisabled", message));
    }
    if kind == OperationKind::AgentUpgrade && !facts.host_exec {
        parameters::check_source(&operation.spec, facts.agent_download_prefixes)
            .map_err(|why| Failure::new("DownloadNotAllowed", why))?;
    }
    if let Some(why) = facts.absent_plugin.clone().filter(|_| !safety::needs_no_contact(operation)) {
        return Ok(Admission::Wait(why));
    }
    let situation = situation(facts)?;
    let steps = plan::steps(&operation.spec, situation, &facts.providers).ok_or_else(|| unsupported(facts))?;
    facts.sources.provider_object.as_ref().map_err(Failure::clone)?;
    if let Some(blocker) = facts.dependencies.blocker(operation)?.or_else(|| ahead_in_queue(facts)) {
        return Ok(Admission::Wait(format!("waiting for MachineOperation {blocker}")));
    }
    if (kind == OperationKind::HostReplace || kind.tends_node()) && !ledger::is_installed(subject)? {
        return Ok(Admission::Wait("waiting for its allocation's first install".to_owned()));
    }
    if let Some(host) = &subject.host
        && Identity::read(host)?.is_none()
    {
        return match reach::fault(host, host.conditions()) {
            Some(fault) if fault.reason != reason::PLUGIN_UNAVAILABLE => {
                Err(Failure::new(&fault.reason, &fault.message))
            }
            _ => Ok(Admission::Wait(format!("waiting for the first contact with Host {}", host.name_any()))),
        };
    }
    if steps.iter().any(|step| plan::disturbs(step.name)) {
        check_cluster(facts)?;
    }
    let mut planned = TargetStatus { steps, ..TargetStatus::default() };
    let gates = facts.sources.gates.clone()?;
    gates::add_steps(&mut planned.steps, &gates);
    let input = match freeze::input(facts, &planned, situation) {
        Err(fault) if [configuration::PENDING, LEASE_PENDING].contains(&fault.reason.as_str()) => {
            return Ok(Admission::Wait(fault.message));
        }
        input => Input { hooks: gates.hooks, probes: gates.probes, ..input? },
    };
    // The first step only reads, so its first try is stored with the start.
    planned.steps.iter_mut().take(1).for_each(|first| first.started_at = Some(run::microseconds(now)));
    Ok(Admission::Start(Box::new(TargetStatus {
        attempts: 1,
        last_attempt_at: Some(conditions::seconds(now)),
        machine_ref: subject.machine.as_ref().map(Machine::name_any),
        host_ref: subject.host.as_ref().map(ResourceExt::name_any),
        observed_generation: subject.machine.as_ref().and_then(|machine| machine.metadata.generation),
        started_at: Some(conditions::seconds(now)),
        input,
        ..planned
    })))
}

fn check_cluster(Facts { operation, control_plane_node, site_fault, .. }: &Facts) -> Result<(), Failure> {
    if let Some(fault) = site_fault.clone().filter(|_| operation.spec.operation_kind.changes_node()) {
        return Err(fault);
    }
    let refused =
        control_plane_node.as_ref().filter(|_| !operation.spec.is_set(MachineOperationSpec::ALLOW_CONTROL_PLANE));
    refused.map_or(Ok(()), |node| Err(safety::control_plane_refusal(node)))
}

fn situation(Facts { operation, subject, sources, .. }: &Facts) -> Result<plan::Situation, Failure> {
    let Some(host) = &subject.host else { return Ok(plan::Situation::default()) };
    let kind = operation.spec.operation_kind;
    let holder = subject.allocation.as_ref().filter(|_| kind.changes_node() || kind == OperationKind::AgentReset);
    let origin = Origin::of(holder)?;
    let erase = sources.host_setup.as_ref().ok().and_then(|setup| setup.erase.policy);
    let is_asked_for = operation.spec.is_set(MachineOperationSpec::ERASE);
    Ok(plan::Situation {
        erase: erase.filter(|policy| !(is_asked_for && *policy == ErasePolicy::None)).unwrap_or_default(),
        // An allocation does what its snapshot says, whatever an earlier one left on the disk.
        origin: match kind {
            OperationKind::HostAllocate => origin,
            _ => plan::present_origin(host, origin),
        },
        installer_waits: host.spec.redfish.is_none() && reach::has_waiting_installer(host),
        only_leaves: plan::only_leaves(host, origin),
    })
}

fn unsupported(Facts { operation, subject, .. }: &Facts) -> Failure {
    let fix = match subject
        .host
        .as_ref()
        .filter(|host| host.spec.external.is_none())
        .map(|host| (&host.spec.redfish, &host.spec.ssh))
    {
        Some((None, Some(_))) => ". That needs a BMC, in spec.redfish",
        Some((Some(_), Some(_))) => ". Check the operator's --provider",
        Some((Some(_), None)) => ". That needs spec.ssh",
        _ => "",
    };
    let message = format!("no provider of {} can do this {:?}{fix}", subject.describe(), operation.spec.operation_kind);
    Failure::new("UnsupportedOperation", message)
}

pub fn check_spec(operation: &MachineOperation) -> Result<(), Failure> {
    let spec = &operation.spec;
    if is_copy(operation) {
        let message = "this is a restored or copied operation, which never runs. To do the work, create a new one";
        return Err(Failure::new("OperationCopied", message));
    }
    if spec.cancel || is_deleting(operation) {
        return Err(Failure::new("Cancelled", "it was cancelled before it started"));
    }
    if spec.machine_ref.is_none() && spec.host_ref.is_none() && !operation.is_rollout() {
        return Err(Failure::new("InvalidSpec", "name a target in machineRef, hostRef or machineSelector"));
    }
    if operation.is_rollout() && (spec.allocation_ref.is_some() || spec.operation_kind == OperationKind::HostErase) {
        return Err(Failure::new("InvalidSpec", format!("a {:?} takes no machineSelector", spec.operation_kind)));
    }
    parameters::check(spec).map_err(|why| Failure::new("InvalidSpec", why))?;
    let mut timeouts = spec.timeout.iter().chain(spec.drain.iter().flat_map(|drain| &drain.timeout));
    timeouts.try_for_each(|text| options::duration(text).map(drop)).map_err(|why| Failure::new("InvalidSpec", why))
}

fn check_subject(operation: &MachineOperation, subject: &Subject) -> Result<(), Failure> {
    let (spec, machine) = (&operation.spec, subject.machine.as_ref());
    if let (Some(name), None) = (&spec.machine_ref, machine) {
        return Err(Failure::new("MachineNotFound", format!("Machine {name} does not exist")));
    }
    let uid = subject.uid().ok_or_else(|| {
        let missing = subject.host_name(operation).map(|name| format!("Host {name} does not exist"));
        Failure::new("HostNotFound", missing.unwrap_or("the Machine names no Host and no instance".to_owned()))
    })?;
    if let Some(host) = subject.host.as_ref().filter(|_| !safety::needs_no_contact(operation)) {
        safety::check_management(host)?;
    }
    let label = |key| operation.labels().get(key).map_or("", String::as_str);
    let claim = subject.claim().unwrap_or_default();
    if (label(keys::HOST_UID), label(keys::ALLOCATION_ID)) != (&uid, claim)
        || machine.is_some_and(|machine| machine.allocation_id().unwrap_or_default() != claim)
    {
        return Err(safety::claim_changed(&subject.describe()));
    }
    if spec.tenant.as_deref() != subject.tenant() {
        let (own, named) = (tenant::describe(subject.tenant()), tenant::describe(spec.tenant.as_deref()));
        let message = format!("{} belongs to {own}, and spec.tenant names {named}", subject.describe());
        return Err(Failure::new("TenantMismatch", message));
    }
    match spec.operation_kind {
        OperationKind::HostErase if !claim.is_empty() || subject.host.is_none() => Err(Failure::new(
            "HostInUse",
            format!("{} is not a free Host: use `kubectl machine release`", subject.describe()),
        )),
        _ if !subject.is_retired() => Ok(()),
        OperationKind::HostRelease | OperationKind::HostCheck => Ok(()),
        OperationKind::HostAllocate => Err(Failure::new("AllocationFenced", "its allocation is over")),
        _ => Err(Failure::new(
            "MachineFenced",
            format!("{} is fenced or being deleted: only `kubectl machine release` acts on it now", subject.describe()),
        )),
    }
}

/// Whatever runs, else the oldest that waits. One that waits for a dependency steps aside, since that may be behind it.
fn ahead_in_queue(Facts { operation, queue, dependencies, .. }: &Facts) -> Option<String> {
    let is_in_line = |other: &&MachineOperation| match other.phase() {
        // A replace waits for the first install, so that must never wait for a replace.
        OperationPhase::Pending if operation.spec.operation_kind == OperationKind::HostAllocate => false,
        // What the budget or a window keeps waiting must not keep a person, or a repair, waiting.
        OperationPhase::Pending if other.spec.suspend || disruption::is_automatic(other) => false,
        OperationPhase::Pending => dependencies.blocker(other) == Ok(None),
        phase => phase == OperationPhase::InProgress,
    };
    let order =
        |it: &MachineOperation| (it.phase() != OperationPhase::InProgress, it.creation_timestamp(), it.name_any());
    let first = queue.iter().filter(is_in_line).filter(|other| !is_copy(other)).map(order).min()?;
    (first < order(operation)).then_some(first.2)
}
