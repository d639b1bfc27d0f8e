//! What an allocation's decisions rest on, and what they can ask for.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{
    Failure, Host, Ledger, LedgerEntry, Lifecycle, Machine, MachineAllocation, MachineClass,
    MachineConfigurationVersion, MachineOperation, Record, ReleaseRequest, Snapshot, UidRef, keys,
};
use machineops_provider_sdk::PlanRequest;

use super::{PlanAnswer, objects};
use crate::class::Resolved;
use crate::engine::api::{edited, is_deleting};
use crate::engine::consumers::Consumer;
use crate::machine::node;

pub struct Records {
    pub snapshot: Option<Snapshot>,
    pub ledger: Ledger,
    pub release: ReleaseRequest,
}

pub struct Facts {
    pub allocation: MachineAllocation,
    pub records: Records,
    /// Read live while something may still be chosen, and from the cache after that.
    pub class: Option<Arc<MachineClass>>,
    /// Only while something may still be chosen. It has the allocation's own layer of user data.
    pub resolved: Option<Result<Resolved, Failure>>,
    /// The answer to [`Next::Plan`].
    pub plan: Option<PlanAnswer>,
    pub consumer: Consumer,
    /// The Hosts that bear this allocation's claim, read live.
    pub claimed: Vec<Host>,
    pub operations: Vec<MachineOperation>,
    /// Whatever has the Machine's name. With no snapshot to give that name, whatever has the allocation's ID.
    pub machine: Option<Machine>,
    pub node: Option<Arc<Node>>,
    /// Whatever has the spare's name, if one is wanted.
    pub spare: Option<MachineAllocation>,
    /// How many others count against its quota, read live while it has yet to choose.
    pub other_seats: usize,
    /// A receiver of events has yet to be told that it is released.
    pub owes_events: bool,
    pub now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Update(Box<MachineAllocation>),
    UpdateHost {
        current: Box<Host>,
        wanted: Box<Host>,
    },
    Plan {
        provider: String,
        request: Box<PlanRequest>,
    },
    Deploy(Box<MachineConfigurationVersion>),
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
    CreateSpare(Box<MachineAllocation>),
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

    pub fn update_operation(current: &MachineOperation, edit: impl FnOnce(&mut MachineOperation)) -> Self {
        Self::UpdateOperation { current: current.clone().into(), wanted: edited(current, edit).into() }
    }
}

impl Facts {
    pub fn operation(&self, entry: &LedgerEntry) -> Option<&MachineOperation> {
        self.operations.iter().find(|found| UidRef::to(*found) == entry.operation)
    }

    pub fn id(&self) -> &str {
        self.allocation.id().unwrap_or_default()
    }

    pub fn machine_name(&self, snapshot: &Snapshot) -> String {
        objects::machine_name(&self.allocation, snapshot.host_name.as_deref())
    }

    pub fn operation_stem(&self, snapshot: &Snapshot) -> String {
        objects::operation_stem(&self.allocation, &self.machine_name(snapshot))
    }

    /// The snapshot's Host, if the claim on it still stands.
    pub fn host(&self) -> Option<&Host> {
        let name = &self.records.snapshot.as_ref()?.host_name;
        self.claimed.iter().find(|host| host.metadata.name == *name)
    }

    pub fn own_machine(&self) -> Option<&Machine> {
        self.machine.as_ref().filter(|machine| machine.allocation_id() == Some(self.id()))
    }

    pub fn node_provider_id(&self) -> Option<String> {
        let snapshot = self.records.snapshot.as_ref()?;
        match snapshot.provider_sets_node_id {
            true => self.own_machine()?.spec.kubernetes.provider_id.clone(),
            false => Some(objects::provider_id(self.id(), snapshot)),
        }
    }

    pub fn own_node(&self) -> Option<&Node> {
        // A Node that is yet to be adopted may have that provider ID already.
        let is_bound = |node: &&Node| self.allocation.spec.adopt.is_none() || node.labels().contains_key(keys::MACHINE);
        self.node
            .as_deref()
            .filter(is_bound)
            .filter(|node| node::has_provider_id(node, self.node_provider_id().as_deref()))
    }

    pub fn is_released(&self) -> bool {
        self.allocation.spec.lifecycle == Lifecycle::Released
    }

    /// Why the allocation is over, if it is.
    pub fn retirement(&self) -> Option<&str> {
        if self.is_released() {
            Some("LifecycleReleased")
        } else if is_deleting(&self.allocation) {
            Some("AllocationDeleting")
        } else {
            self.records.ledger.retired.as_deref().or(self.passing_signal())
        }
    }

    /// One that could go away again, and so must be recorded.
    pub fn passing_signal(&self) -> Option<&'static str> {
        // After a restore, the consumer has a new UID too.
        let is_restored = self.allocation.id().is_some_and(|id| Some(id) != self.allocation.metadata.uid.as_deref());
        let uid = self.allocation.spec.consumer_ref.as_ref().and_then(|it| it.uid.as_ref()).filter(|_| !is_restored);
        match &self.consumer {
            Consumer::Absent => Some("ConsumerGone"),
            Consumer::Found(found) if uid.is_some() && uid != found.uid.as_ref() => Some("ConsumerGone"),
            Consumer::Found(found) if found.deletion_timestamp.is_some() => Some("ConsumerTerminating"),
            _ if self.records.snapshot.is_some() && self.own_machine().is_some_and(is_deleting) => {
                Some("MachineDeleting")
            }
            _ => None,
        }
    }

    pub fn with_ledger(&self, edit: impl FnOnce(&mut Ledger)) -> Next {
        Next::Update(edited(&self.allocation, |allocation| edited(&self.records.ledger, edit).write(allocation)).into())
    }
}

/// Who let go of the host, if someone has. Alone, the annotation permits nothing.
pub fn abandoned_by(allocation: &MachineAllocation) -> Option<&String> {
    allocation.annotations().get(keys::ABANDONED_BY).filter(|_| allocation.spec.lifecycle == Lifecycle::Released)
}
