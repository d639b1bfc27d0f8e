//! An allocation's next step. The order is finalizer, claim, snapshot, Machine, operation, ledger: each is stored
//! before the next begins, so a crash at any point leaves nothing that the next pass cannot find.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use machineops_crds::{
    Drain, Ending, Failure, Host, Ledger, LedgerEntry, Lifecycle, Machine, MachineAllocation, MachineClass,
    MachineOperation, NameRef, OperationKind, OperationPhase, Record, ReleaseRequest, Snapshot, UidRef, keys,
};
use sha2::{Digest, Sha256};

use super::{objects, release};
use crate::bootstrap::settings;
use crate::class::Resolved;
use crate::engine::api::{edited, is_deleting, set_finalizer};
use crate::host;
use crate::machine::node;

pub struct Records {
    pub snapshot: Option<Snapshot>,
    pub ledger: Ledger,
    pub release: ReleaseRequest,
}

pub struct Facts {
    pub allocation: MachineAllocation,
    pub records: Records,
    /// Looked up only until there is a snapshot.
    pub class: Option<(MachineClass, Result<Resolved, Failure>)>,
    /// The Hosts that bear this allocation's claim, read live.
    pub claimed: Vec<Host>,
    pub operations: Vec<MachineOperation>,
    /// Whatever has the Machine's name.
    pub machine: Option<Machine>,
    pub node: Option<Arc<Node>>,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Update(Box<MachineAllocation>),
    UpdateHost {
        current: Box<Host>,
        wanted: Box<Host>,
    },
    CreateMachine(Box<Machine>),
    UpdateMachine {
        current: Box<Machine>,
        wanted: Box<Machine>,
    },
    DeleteMachine(Box<Machine>),
    CreateOperation(Box<MachineOperation>),
    UpdateOperation {
        current: Box<MachineOperation>,
        wanted: Box<MachineOperation>,
    },
    /// Nothing to do now; with the obstacle, if there is one.
    Rest(Option<Failure>),
}

impl Next {
    pub fn hold(reason: &str, message: impl Into<String>) -> Self {
        Self::Rest(Some(Failure::new(reason, message)))
    }

    pub fn update_host(current: &Host, wanted: Host) -> Self {
        Self::UpdateHost { current: current.clone().into(), wanted: wanted.into() }
    }

    pub fn update_machine(current: &Machine, edit: impl FnOnce(&mut Machine)) -> Self {
        Self::UpdateMachine { current: current.clone().into(), wanted: edited(current, edit).into() }
    }
}

impl Facts {
    pub fn new(allocation: MachineAllocation, records: Records) -> Self {
        Self {
            allocation,
            records,
            class: None,
            claimed: Vec::new(),
            operations: Vec::new(),
            machine: None,
            node: None,
        }
    }

    pub fn id(&self) -> &str {
        self.allocation.id().unwrap_or_default()
    }

    /// The snapshot's Host, if the claim on it still stands.
    pub fn host(&self) -> Option<&Host> {
        let name = &self.records.snapshot.as_ref()?.host_name;
        self.claimed.iter().find(|host| host.metadata.name.as_ref() == Some(name))
    }

    pub fn own_machine(&self) -> Option<&Machine> {
        self.machine
            .as_ref()
            .filter(|machine| machine.labels().get(keys::ALLOCATION_ID).is_some_and(|id| id == self.id()))
    }

    pub fn own_node(&self) -> Option<&Node> {
        self.node.as_deref().filter(|node| node::has_provider_id(node, &objects::provider_id(self.id())))
    }

    pub fn is_released(&self) -> bool {
        self.allocation.spec.lifecycle == Lifecycle::Released
    }

    /// Why the allocation is over, if it is.
    pub fn retirement(&self) -> Option<&'static str> {
        let signals = [
            (self.is_released(), "LifecycleReleased"),
            (is_deleting(&self.allocation), "AllocationDeleting"),
            (self.own_machine().is_some_and(is_deleting), "MachineDeleting"),
        ];
        signals.into_iter().find_map(|(raised, signal)| raised.then_some(signal))
    }

    pub fn with_ledger(&self, edit: impl FnOnce(&mut Ledger)) -> Next {
        Next::Update(edited(&self.allocation, |allocation| edited(&self.records.ledger, edit).write(allocation)).into())
    }

    /// Makes an operation, then enters it in the ledger, which lets it run.
    pub fn start(&self, snapshot: &Snapshot, name: &str, kind: OperationKind, drain: Option<Drain>) -> Next {
        let wanted = objects::operation(&self.allocation, snapshot, name, kind, drain);
        let Some(found) = self.operations.iter().find(|operation| operation.name_any() == name) else {
            return Next::CreateOperation(wanted.into());
        };
        if (found.spec.operation_kind, &found.spec.machine_ref) != (kind, &wanted.spec.machine_ref) {
            return Next::Rest(Some(name_taken(name)));
        }
        let entry = Some(LedgerEntry { operation: UidRef::to(found), ending: None });
        self.with_ledger(|ledger| match kind {
            OperationKind::HostRelease => ledger.release = entry,
            _ => ledger.allocate = entry,
        })
    }
}

pub fn name_taken(operation: &str) -> Failure {
    Failure::new("ProviderConflict", format!("another MachineOperation is named {operation}: delete it"))
}

pub fn decide(facts: &Facts) -> Next {
    let Records { snapshot, ledger, .. } = &facts.records;
    let marked = marked(&facts.allocation, ledger);
    if marked != facts.allocation {
        return Next::Update(marked.into());
    }
    if ledger.closed {
        return Next::Rest(None);
    }
    let Some(snapshot) = snapshot else {
        return match (facts.retirement(), &ledger.refusal) {
            (Some(_), _) => release::give_back(facts),
            (None, Some(_)) => Next::Rest(None),
            (None, None) => choose(facts),
        };
    };
    // A claim that was on its way during a crash can land after another was made.
    if let Some(extra) = facts.claimed.iter().find(|host| host.name_any() != snapshot.host_name) {
        return Next::update_host(extra, objects::unclaim(extra));
    }
    let (allocate, release) = (settle(facts, &ledger.allocate, "Allocate"), settle(facts, &ledger.release, "Release"));
    if (&allocate, &release) != (&ledger.allocate, &ledger.release) {
        return facts.with_ledger(|ledger| (ledger.allocate, ledger.release) = (allocate, release));
    }
    if facts.retirement().is_some() { release::decide(facts, snapshot) } else { launch(facts, snapshot) }
}

/// With its ID and its finalizer.
fn marked(allocation: &MachineAllocation, ledger: &Ledger) -> MachineAllocation {
    edited(allocation, |marked| {
        let name = allocation.name_any();
        let first_name = marked.annotations_mut().insert(keys::ALLOCATION_NAME.to_owned(), name.clone());
        // A copy bears the original's ID and records, and with them could fence or release its Machine.
        let original = first_name.filter(|first| *first != name);
        if let Some(original) = &original {
            marked.annotations_mut().retain(|key, _| ![keys::SNAPSHOT, keys::RELEASE].contains(&key.as_str()));
            let message = format!("this is a copy of the allocation {original}: create one with only a spec");
            Ledger { refusal: Some(Failure::new("InvalidRequest", message)), ..Ledger::default() }.write(marked);
        }
        if allocation.id().is_none() || original.is_some() {
            marked.labels_mut().insert(keys::ALLOCATION_ID.to_owned(), allocation.uid().unwrap_or_default());
        }
        set_finalizer(marked, keys::ALLOCATION_FINALIZER, !ledger.closed);
    })
}

/// The entry, with its operation's ending once that is known.
fn settle(facts: &Facts, entry: &Option<LedgerEntry>, what: &str) -> Option<LedgerEntry> {
    let LedgerEntry { operation, ending } = entry.clone()?;
    let ending = ending.or_else(|| match facts.operations.iter().find(|found| UidRef::to(*found) == operation) {
        Some(found) if found.phase() == OperationPhase::Complete => Some(Ending::Complete),
        Some(found) => found.failure().map(Ending::Failed),
        None => Some(Ending::Failed(Failure::new(
            format!("{what}OperationMissing"),
            format!(
                "MachineOperation {} was deleted or restored before it ended, so its outcome is unknown",
                operation.name
            ),
        ))),
    });
    Some(LedgerEntry { operation, ending })
}

fn choose(facts: &Facts) -> Next {
    let (class, resolved) = match validate(facts) {
        Ok((class, Ok(resolved))) => (class, resolved),
        Ok((class, Err(fault))) => {
            return Next::hold(
                "ClassNotReady",
                format!("MachineClass {} is not ready: {}", class.name_any(), fault.message),
            );
        }
        Err(why) => {
            return facts.with_ledger(|ledger| ledger.refusal = Some(Failure::new("InvalidRequest", why)));
        }
    };
    if let Some(host) = facts.claimed.first() {
        let snapshot = Snapshot {
            class_uid: class.uid().unwrap_or_default(),
            class_generation: class.metadata.generation,
            provider: class.spec.provider.clone(),
            site_name: class.spec.site_ref.as_ref().map(|site| site.name.clone()),
            host_name: host.name_any(),
            configuration: class.spec.configuration_ref.clone(),
            template: resolved.template.clone(),
            root_disk: class.spec.root_disk.clone(),
        };
        return Next::Update(edited(&facts.allocation, |allocation| snapshot.write(allocation)).into());
    }
    // The smallest goes first. Among equals, each allocation has an order of its own, so that they seldom collide.
    let rank = |host: &&Arc<Host>| {
        let inventory = host.status.as_ref().and_then(|status| status.inventory.as_ref());
        let size = inventory.map(|inventory| (inventory.gpus, inventory.cpu_threads, inventory.memory_bytes));
        (size, Sha256::digest(format!("{}{}", facts.id(), host.name_any())))
    };
    match resolved.hosts.iter().filter(|host| host::is_free(host)).min_by_key(rank) {
        Some(host) => Next::update_host(host, objects::claim(host, &facts.allocation, facts.id())),
        None if resolved.hosts.iter().any(|host| host::is_being_discovered(host)) => {
            Next::hold("DiscoveringHosts", "no Host is free yet, but some have not been read")
        }
        None => Next::hold("WaitingForCapacity", why_none_is_free(class, &resolved.hosts)),
    }
}

fn validate(facts: &Facts) -> Result<&(MachineClass, Result<Resolved, Failure>), String> {
    let spec = &facts.allocation.spec;
    let name = &spec.class_ref.name;
    let found =
        facts.class.as_ref().ok_or(format!("MachineClass {name} does not exist: see `kubectl get machineclasses`"))?;
    if spec.class_ref.uid.is_some() && spec.class_ref.uid != found.0.metadata.uid {
        return Err(format!("MachineClass {name} has another UID than classRef.uid"));
    }
    let mut label_values = [Some(name), found.0.spec.site_ref.as_ref().map(|site| &site.name)].into_iter().flatten();
    if let Some(name) = label_values.find(|name| !settings::is_label_value(name)) {
        return Err(format!("the name {name} must fit in a label: use at most 63 characters"));
    }
    if !spec.resources.is_empty() || !spec.requirements.is_empty() {
        return Err(
            "resources and requirements are not supported: use a class whose hostSelector picks the Hosts".to_owned()
        );
    }
    if let Some(node) = &spec.node_template {
        settings::check_labels(&node.labels)?;
        settings::check_taints(&node.taints)?;
        settings::check_taints(&node.startup_taints)?;
    }
    Ok(found)
}

fn why_none_is_free(class: &MachineClass, hosts: &[Arc<Host>]) -> String {
    const NAMED: usize = 3;
    let (claimed, others): (Vec<_>, Vec<_>) = hosts.iter().partition(|host| host.spec.claim_ref.is_some());
    let explain = |host: &&Arc<Host>| {
        let why = host.status.as_ref().and_then(|status| status.message.clone());
        format!("{}: {}", host.name_any(), why.unwrap_or_else(|| format!("{:?}", host.state())))
    };
    let mut reasons: Vec<_> = others.iter().take(NAMED).map(explain).collect();
    if others.len() > NAMED {
        reasons.push(format!("{} more are not offered", others.len() - NAMED));
    }
    if !claimed.is_empty() {
        reasons.push(format!("{} of {} claimed", claimed.len(), hosts.len()));
    }
    if hosts.is_empty() {
        reasons.push("its hostSelector matches no Host that its provider can reach".to_owned());
    }
    format!("MachineClass {} has no free Host. {}", class.name_any(), reasons.join("; "))
}

fn launch(facts: &Facts, snapshot: &Snapshot) -> Next {
    let name = objects::machine_name(snapshot, facts.id());
    let launched = facts.records.ledger.allocate.is_some();
    match (facts.own_machine(), &facts.machine) {
        (None, _) if launched => Next::Rest(None),
        (None, None) => Next::CreateMachine(objects::machine(&facts.allocation, snapshot, facts.id()).into()),
        (None, Some(_)) => Next::hold("ProviderConflict", format!("another Machine is named {name}")),
        (Some(_), _) if !launched => {
            facts.start(snapshot, &objects::allocate_name(&name), OperationKind::HostAllocate, None)
        }
        (Some(machine), _) if machine.spec.kubernetes.node_ref.is_none() && facts.own_node().is_some() => {
            Next::update_machine(machine, |machine| machine.spec.kubernetes.node_ref = Some(NameRef { name }))
        }
        (Some(_), _) => Next::Rest(None),
    }
}
