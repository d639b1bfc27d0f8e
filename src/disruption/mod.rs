//! What rollouts, pools and repair share: which Nodes they may take down, and how many at once.
//!
//! All three only ask, by making operations. The limit is kept in one place: where an operation is admitted.

pub mod budget;
pub mod gate;
mod power_ons;
pub mod window;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Resource, ResourceExt};
use machineops_crds::{
    Host, Lifecycle, Machine, MachineAllocation, MachineOperation, Management, OperationPhase, PowerState, Record,
    ReleaseRequest, keys,
};

pub use self::power_ons::PowerOns;
use crate::engine::api::{is_deleting, label};
use crate::engine::{Context, api, conditions};
use crate::machine::node;
use crate::operation;

/// The parameter of a release that a pool or a repair has asked for.
pub const AUTOMATIC: &str = "automatic";

pub fn is_automatic(operation: &MachineOperation) -> bool {
    [keys::PARENT_UID, keys::REPAIR_OF].iter().any(|key| operation.labels().contains_key(*key))
        || operation.spec.is_set(AUTOMATIC)
}

/// Only the budget, a window or a mark on its Machine may be keeping it from starting.
pub fn is_gated(operation: &MachineOperation) -> bool {
    operation.phase() == OperationPhase::Pending && !operation.spec.suspend && is_automatic(operation)
}

pub fn is_protected(object: &impl Resource) -> bool {
    object.annotations().get(keys::DO_NOT_DISRUPT).is_some_and(|value| !value.trim().eq_ignore_ascii_case("false"))
}

/// The Machine whose Node it takes down, while it runs.
pub fn disturbed_by(operation: &MachineOperation) -> Option<&str> {
    let target = operation.target().filter(|_| operation.phase() == OperationPhase::InProgress)?;
    target.machine_ref.as_deref().filter(|_| target.steps.iter().any(|step| operation::disturbs(step.name)))
}

/// The Machines of a class that have an operation running, other than a repair.
pub fn busy(ctx: &Context, class: &str) -> BTreeSet<String> {
    let open = ctx.cache.operations.labelled(keys::OPEN_IN_CLASS, class);
    let running =
        open.iter().filter(|it| it.phase() == OperationPhase::InProgress && label(&***it, keys::REPAIR_OF).is_none());
    running.filter_map(|it| it.target()?.machine_ref.clone()).collect()
}

/// Asks for a release that keeps to the budget, unless the allocation has changed since it was read.
pub async fn release(ctx: &Context, allocation: &MachineAllocation, request: ReleaseRequest) -> Result<bool> {
    if allocation.spec.lifecycle == Lifecycle::Released {
        return Ok(false);
    }
    let wanted = api::edited(allocation, |allocation| {
        allocation.spec.lifecycle = Lifecycle::Released;
        ReleaseRequest { automatic: true, ..request }.write(allocation);
    });
    api::update(&ctx.api(), allocation, &wanted).await.map(|_| true)
}

/// A Machine, with what the caches know around it.
#[derive(Clone)]
pub struct Standing {
    pub machine: Arc<Machine>,
    pub node: Option<Arc<Node>>,
    pub host: Option<Arc<Host>>,
    pub allocation: Option<Arc<MachineAllocation>>,
}

impl Standing {
    pub fn of(ctx: &Context, machine: Arc<Machine>) -> Self {
        let provider_id = node::provider_id_of(&machine);
        Self {
            node: ctx
                .cache
                .nodes
                .get(&machine.name_any())
                .filter(|it| node::has_provider_id(it, provider_id.as_deref())),
            host: machine.spec.host.name.as_ref().and_then(|name| ctx.cache.hosts.get(name)),
            allocation: machine.spec.allocation_ref.as_ref().and_then(|it| ctx.cache.allocations.get(&it.name)),
            machine,
        }
    }

    /// With the Node as it is now. A cache that lags would show one that has been cured as still down.
    pub async fn with_live_node(ctx: &Context, machine: Arc<Machine>) -> Result<Self> {
        let found = Api::<Node>::all(ctx.target.clone()).get_opt(&machine.name_any()).await?;
        let node = found.filter(|it| node::has_provider_id(it, node::provider_id_of(&machine).as_deref()));
        Ok(Self { node: node.map(Arc::new), ..Self::of(ctx, machine) })
    }

    pub fn in_class(ctx: &Context, class: &str) -> Vec<Self> {
        ctx.cache.machines.labelled(keys::CLASS, class).into_iter().map(|machine| Self::of(ctx, machine)).collect()
    }

    /// A Node stays Ready for a while after its host has lost power.
    pub fn is_up(&self) -> bool {
        self.node.as_deref().is_some_and(|node| node::is_ready(node) && !node::is_starting(node))
            && self.host.as_ref().is_none_or(|host| host.power_state() != PowerState::Off)
    }

    /// Its first install has ended well.
    pub fn has_served(&self) -> bool {
        self.machine.annotations().contains_key(keys::INSTALLED)
            || self.allocation.as_ref().is_some_and(|it| conditions::is_true(it.conditions(), "Allocated"))
    }

    pub fn is_retired(&self) -> bool {
        self.machine.spec.fenced || is_deleting(&*self.machine)
    }

    pub fn is_spare(&self) -> bool {
        self.machine.spec.kubernetes.startup_taints.iter().any(|taint| taint.key == keys::SPARE)
    }

    pub fn is_protected(&self) -> bool {
        is_protected(&*self.machine) || self.node.as_deref().is_some_and(is_protected)
    }

    /// Nothing automatic may start on it.
    pub fn is_off_limits(&self) -> bool {
        self.is_protected() || self.host.as_ref().is_some_and(|host| host.spec.management != Management::Managed)
    }
}
