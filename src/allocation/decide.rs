//! An allocation's next step. The order is finalizer, claim, snapshot, Machine, operation, ledger: each is stored
//! before the next begins, so a crash at any point leaves nothing that the next pass cannot find.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use machineops_crds::{
    Drain, Ending, Failure, Host, Ledger, LedgerEntry, Lifecycle, Machine, MachineAllocation, MachineClass,
    MachineOperation, NameRef, OperationKind, OperationPhase, Record, ReleaseRequest, Snapshot, UidRef, keys,
};

use super::{choose, objects, release};
use crate::class::Resolved;
use crate::engine::api::{edited, is_deleting, set_finalizer};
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
            (None, None) => choose::decide(facts),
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
