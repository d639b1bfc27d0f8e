//! Whether an operation may start, and with what frozen input.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{
    Ending, Failure, Host, Identity, Input, Ledger, Lifecycle, Machine, MachineAllocation, MachineOperation, NodeInput,
    OperationKind, OperationPhase, Record, Snapshot, TargetStatus, Template, UidRef, keys,
};
use machineops_provider_sdk::Description;

use super::depends::Dependencies;
use super::{plan, safety};
use crate::bootstrap::settings;
use crate::engine::api::{edited, is_deleting, set_finalizer};
use crate::engine::conditions;
use crate::host::BMC_REACHABLE;
use crate::options;

#[derive(Default)]
pub struct Subject {
    pub host: Option<Host>,
    pub machine: Option<Machine>,
    /// The one that holds the Host.
    pub allocation: Option<MachineAllocation>,
}

pub struct Facts<'a> {
    pub operation: &'a MachineOperation,
    pub subject: Subject,
    /// Every operation on the same Host.
    pub queue: Vec<MachineOperation>,
    /// Of this operation, and of those in the queue.
    pub dependencies: Dependencies,
    /// Those that can reach the Host.
    pub providers: Vec<&'a Description>,
    /// For a replace: the Machine's configuration as it stands.
    pub configuration: Option<Result<Template, Failure>>,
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

/// Marks an operation with its own UID, its Host, and who holds that Host now.
pub fn stamped(operation: &MachineOperation, subject: &Subject) -> MachineOperation {
    edited(operation, |stamped| {
        if is_copy(operation) {
            return;
        }
        stamped.annotations_mut().insert(keys::OPERATION_UID.to_owned(), operation.uid().unwrap_or_default());
        set_finalizer(stamped, keys::OPERATION_FINALIZER, true);
        if let Some(host) = &subject.host {
            let labels = stamped.labels_mut();
            labels.entry(keys::HOST_UID.to_owned()).or_insert(host.uid().unwrap_or_default());
            let claim = host.claim_id();
            labels.entry(keys::ALLOCATION_ID.to_owned()).or_insert(claim.unwrap_or_default().to_owned());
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
    let host = check_subject(operation, subject)?;
    if operation.spec.allocation_ref.is_some() && !is_in_ledger(operation, subject)? {
        return Ok(Admission::Wait("waiting for its allocation to record it".to_owned()));
    }
    let steps = plan::steps(kind, &facts.providers, host)?;
    if let Some(blocker) = facts.dependencies.blocker(operation)?.or_else(|| ahead_in_queue(facts)) {
        return Ok(Admission::Wait(format!("waiting for MachineOperation {blocker}")));
    }
    if kind == OperationKind::HostReplace && !is_installed(subject)? {
        return Ok(Admission::Wait("waiting for its allocation's first install".to_owned()));
    }
    let Some(identity) = Identity::read(host)? else {
        return match host.status.as_ref().and_then(|status| conditions::find(&status.conditions, BMC_REACHABLE)) {
            Some(fault) if fault.status != "True" => Err(Failure::new(&fault.reason, &fault.message)),
            _ => Ok(Admission::Wait(format!("waiting for the first contact with Host {}", host.name_any()))),
        };
    };
    let mut input = Input {
        host_uid: host.uid().unwrap_or_default(),
        allocation_id: host.claim_id().map(str::to_owned),
        identity,
        ..Input::default()
    };
    if kind.overwrites_disk() {
        freeze_install(facts, host, &mut input)?;
    }
    Ok(Admission::Start(Box::new(TargetStatus {
        machine_ref: subject.machine.as_ref().map(Machine::name_any),
        host_ref: host.name_any(),
        started_at: Some(conditions::seconds(now)),
        input,
        steps,
        ..TargetStatus::default()
    })))
}

fn check_spec(operation: &MachineOperation) -> Result<(), Failure> {
    let spec = &operation.spec;
    if is_copy(operation) {
        let message = "this is a restored or copied operation, which never runs. To do the work, create a new one";
        return Err(Failure::new("OperationCopied", message));
    }
    if spec.cancel || is_deleting(operation) {
        return Err(Failure::new("Cancelled", "it was cancelled before it started"));
    }
    if spec.machine_selector.is_some() {
        return Err(Failure::new(
            "UnsupportedOperation",
            "machineSelector is not supported: create an operation for each Machine",
        ));
    }
    if spec.machine_ref.is_none() && spec.host_ref.is_none() {
        return Err(Failure::new("InvalidSpec", "name a target in machineRef or hostRef"));
    }
    let mut timeouts = spec.timeout.iter().chain(spec.drain.iter().flat_map(|drain| &drain.timeout));
    timeouts.try_for_each(|text| options::duration(text).map(drop)).map_err(|why| Failure::new("InvalidSpec", why))
}

fn check_subject<'a>(operation: &MachineOperation, subject: &'a Subject) -> Result<&'a Host, Failure> {
    let (spec, machine) = (&operation.spec, subject.machine.as_ref());
    if let (Some(name), None) = (&spec.machine_ref, machine) {
        return Err(Failure::new("MachineNotFound", format!("Machine {name} does not exist")));
    }
    let host = subject.host.as_ref().ok_or_else(|| {
        let name = spec.host_ref.as_ref().or(machine.and_then(|machine| machine.spec.host.name.as_ref()));
        Failure::new(
            "HostNotFound",
            name.map_or("the Machine names no Host".to_owned(), |name| format!("Host {name} does not exist")),
        )
    })?;
    safety::check_management(host)?;

    let label = |labels: &std::collections::BTreeMap<String, String>, key| labels.get(key).cloned().unwrap_or_default();
    let claim = host.claim_id().unwrap_or_default();
    if label(operation.labels(), keys::HOST_UID) != host.uid().unwrap_or_default()
        || label(operation.labels(), keys::ALLOCATION_ID) != claim
        || machine.is_some_and(|machine| label(machine.labels(), keys::ALLOCATION_ID) != claim)
    {
        return Err(safety::claim_changed(host));
    }
    let retired = machine.is_some_and(|machine| machine.spec.fenced || is_deleting(machine))
        || subject
            .allocation
            .as_ref()
            .is_some_and(|holder| holder.spec.lifecycle == Lifecycle::Released || is_deleting(holder));
    match spec.operation_kind {
        OperationKind::HostAllocate if retired => Err(Failure::new("AllocationFenced", "its allocation is over")),
        kind if retired && kind != OperationKind::HostRelease => Err(Failure::new(
            "MachineFenced",
            format!(
                "the allocation of Host {} is over: only `kubectl machine release` acts on it now",
                host.name_any()
            ),
        )),
        _ => Ok(host),
    }
}

/// Nobody but an allocation can make a HostAllocate or HostRelease run.
fn is_in_ledger(operation: &MachineOperation, subject: &Subject) -> Result<bool, Failure> {
    let is_named = |holder: &&MachineAllocation| operation.spec.allocation_ref.as_ref() == Some(&UidRef::to(*holder));
    let holder = subject.allocation.as_ref().filter(is_named);
    let holder = holder.ok_or_else(|| {
        Failure::new("AllocationUnavailable", "allocationRef is not the allocation that holds the Host")
    })?;
    let ledger = Ledger::read(holder)?.unwrap_or_default();
    let machine = operation.spec.machine_ref.as_deref().unwrap_or_default();
    let (entry, next_name) = match operation.spec.operation_kind {
        OperationKind::HostRelease => {
            let retry = machineops_crds::ReleaseRequest::read(holder)?.unwrap_or_default().retry;
            (
                ledger.release,
                Some(crate::allocation::release_name(machine, retry))
                    .filter(|_| holder.spec.lifecycle == Lifecycle::Released),
            )
        }
        _ => (ledger.allocate, Some(crate::allocation::allocate_name(machine))),
    };
    match entry.map(|entry| entry.operation) {
        Some(entered) if entered == UidRef::to(operation) => Ok(true),
        entered
            if next_name == operation.metadata.name
                && entered.as_ref().map(|entered| &entered.name) != next_name.as_ref() =>
        {
            Ok(false)
        }
        _ => Err(Failure::new(
            "OperationNotRecorded",
            "only an allocation makes these: use `kubectl machine allocate` or `release`",
        )),
    }
}

/// A replace skips the checks that keep an allocation off a server in someone else's use. So it needs a system of ours.
fn is_installed(subject: &Subject) -> Result<bool, Failure> {
    let holder = subject.allocation.as_ref().ok_or_else(not_allocated)?;
    match Ledger::read(holder)?.and_then(|ledger| ledger.allocate?.ending) {
        Some(Ending::Failed(_)) => Err(Failure::new(
            "AllocationFailed",
            format!("its allocation failed: run `kubectl machine release {}`, and allocate again", holder.name_any()),
        )),
        ending => Ok(ending.is_some()),
    }
}

fn not_allocated() -> Failure {
    Failure::new("InvalidSpec", "the Host is not allocated: use `kubectl machine allocate`")
}

/// Whatever runs, else the oldest that waits. One that waits for a dependency steps aside, since that may be behind it.
fn ahead_in_queue(Facts { operation, queue, dependencies, .. }: &Facts) -> Option<String> {
    let is_in_line = |other: &&MachineOperation| match other.phase() {
        // A replace waits for the first install, so that must never wait for a replace.
        OperationPhase::Pending if operation.spec.operation_kind == OperationKind::HostAllocate => false,
        OperationPhase::Pending => dependencies.blocker(other) == Ok(None),
        phase => phase == OperationPhase::InProgress,
    };
    let order =
        |it: &MachineOperation| (it.phase() != OperationPhase::InProgress, it.creation_timestamp(), it.name_any());
    let first = queue.iter().filter(is_in_line).filter(|other| !is_copy(other)).map(order).min()?;
    (first < order(operation)).then_some(first.2)
}

fn freeze_install(facts: &Facts, host: &Host, input: &mut Input) -> Result<(), Failure> {
    let invalid = |why: String| Failure::new("InvalidSpec", why);
    let holder = facts.subject.machine.as_ref().zip(facts.subject.allocation.as_ref());
    let snapshot = holder.and_then(|(_, allocation)| Snapshot::read(allocation).ok().flatten());
    let (Some((machine, _)), Some(snapshot)) = (holder, snapshot) else {
        return Err(not_allocated());
    };
    if host.spec.network.is_some() {
        return Err(invalid(format!(
            "Host {} sets spec.network, but only DHCP is supported: remove it",
            host.name_any()
        )));
    }
    input.root_disk = host.spec.root_disk.clone().or(snapshot.root_disk);
    settings::disk_hints(input.root_disk.as_ref()).map_err(invalid)?;

    let own = &machine.spec.kubernetes;
    let provider_id =
        own.provider_id.clone().ok_or_else(|| invalid("the Machine has no kubernetes.providerID".to_owned()))?;
    let node = input.node.insert(NodeInput { name: machine.name_any(), provider_id, ..NodeInput::default() });
    if !facts.operation.spec.operation_kind.installs() {
        return Ok(());
    }
    let mut template = facts.configuration.clone().unwrap_or(Ok(snapshot.template))?;
    if machine.spec.host.image.is_some() {
        template.host.image = machine.spec.host.image.clone();
        template.host.image_checksum = machine.spec.host.image_checksum.clone();
    }
    template.kubernetes.node_labels.extend(own.node_labels.clone());
    template.kubernetes.node_labels.insert(keys::MACHINE.to_owned(), machine.name_any());
    template.kubernetes.register_with_taints.extend(own.register_with_taints.clone());
    settings::check_template(&template).and(settings::check_taints(&own.startup_taints)).map_err(invalid)?;

    // A Node may have only one taint of each key and effect. The last one given wins.
    for taint in settings::parse_taints(&template.kubernetes.register_with_taints).map_err(invalid)? {
        node.taints.retain(|other| (&other.key, other.effect) != (&taint.key, taint.effect));
        node.taints.push(taint);
    }
    for taint in &own.startup_taints {
        if !node
            .taints
            .iter()
            .chain(&node.startup_taints)
            .any(|other| (&other.key, other.effect) == (&taint.key, taint.effect))
        {
            node.startup_taints.push(taint.clone());
        }
    }
    node.labels = template.kubernetes.node_labels;
    (input.host_image, input.host_image_checksum) = (template.host.image, template.host.image_checksum);
    Ok(())
}
