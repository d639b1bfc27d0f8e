//! The states that are told of, for each kind.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::core::object::HasStatus;
use machineops_crds::{
    Host, HostStatus, MachineAllocation, MachineAllocationStatus, MachineOperation, MachineOperationStatus, Outbox,
    TargetStatus, keys,
};

use crate::engine::api::label;
use crate::engine::conditions;

const DETAIL_BYTES: usize = 512;

type Details = BTreeMap<String, String>;

pub trait Subject: HasStatus {
    /// Its part of an event's type.
    const WORD: &'static str;

    fn outbox(&self) -> Option<&Outbox>;

    fn outbox_in(status: &mut Self::Status) -> &mut Option<Outbox>;

    fn state_by(&self, status: &Self::Status) -> (String, Details);

    fn has_unsent(&self) -> bool {
        self.outbox().is_some_and(|outbox| !outbox.unsent.is_empty())
    }
}

fn details<const N: usize>(pairs: [(&str, Option<&str>); N]) -> Details {
    let known = pairs.into_iter().filter_map(|(key, value)| Some((key, value.filter(|it| !it.is_empty())?)));
    known.map(|(key, value)| (key.to_owned(), conditions::cut(value, DETAIL_BYTES).to_owned())).collect()
}

impl Subject for Host {
    const WORD: &'static str = "host";

    fn outbox(&self) -> Option<&Outbox> {
        self.status.as_ref()?.outbox.as_ref()
    }

    fn outbox_in(status: &mut HostStatus) -> &mut Option<Outbox> {
        &mut status.outbox
    }

    fn state_by(&self, status: &HostStatus) -> (String, Details) {
        let details = details([
            ("serial", status.inventory.as_ref().and_then(|it| it.serial.as_deref())),
            ("allocation", self.spec.claim_ref.as_ref().map(|claim| &*claim.name)),
            ("rack", label(self, keys::RACK)),
            ("tenant", self.spec.tenant.as_deref()),
            ("message", status.message.as_deref()),
        ]);
        (format!("{:?}", status.state), details)
    }
}

impl Subject for MachineAllocation {
    const WORD: &'static str = "allocation";

    fn outbox(&self) -> Option<&Outbox> {
        self.status.as_ref()?.outbox.as_ref()
    }

    fn outbox_in(status: &mut MachineAllocationStatus) -> &mut Option<Outbox> {
        &mut status.outbox
    }

    fn state_by(&self, status: &MachineAllocationStatus) -> (String, Details) {
        let is = |type_| conditions::is_true(&status.conditions, type_);
        let states = [
            ("Released", is("Released")),
            ("Fenced", is("Fenced")),
            ("Failed", status.failure_reason.is_some()),
            ("Ready", is("Ready")),
            ("NotReady", is("Allocated")),
            ("Launching", status.snapshot.is_some()),
        ];
        let details = details([
            ("class", Some(&self.spec.class_ref.name)),
            ("tenant", self.spec.tenant.as_deref()),
            ("host", status.snapshot.as_ref().and_then(|snapshot| snapshot.host_name.as_deref())),
            ("machine", status.machine_ref.as_ref().map(|machine| &*machine.name)),
            ("message", status.failure_message.as_deref()),
        ]);
        (states.iter().find(|(_, holds)| *holds).map_or("Pending", |(state, _)| state).to_owned(), details)
    }
}

impl Subject for MachineOperation {
    const WORD: &'static str = "operation";

    fn outbox(&self) -> Option<&Outbox> {
        self.status.as_ref()?.outbox.as_ref()
    }

    fn outbox_in(status: &mut MachineOperationStatus) -> &mut Option<Outbox> {
        &mut status.outbox
    }

    fn state_by(&self, status: &MachineOperationStatus) -> (String, Details) {
        let mut all = operation_details(self, status.targets.first().filter(|_| !self.is_rollout()));
        let reason = conditions::find(&status.conditions, "Completed").map(|it| &*it.reason);
        all.extend(details([("reason", reason), ("message", status.message.as_deref())]));
        (format!("{:?}", status.phase), all)
    }
}

pub fn operation_details(operation: &MachineOperation, target: Option<&TargetStatus>) -> Details {
    let (spec, network) = (&operation.spec, target.and_then(|target| target.input.network.as_ref()));
    details([
        ("operation", Some(&operation.name_any())),
        ("kind", Some(&format!("{:?}", spec.operation_kind))),
        ("host", target.and_then(|it| it.host_ref.as_deref()).or(spec.host_ref.as_deref())),
        ("machine", target.and_then(|it| it.machine_ref.as_deref()).or(spec.machine_ref.as_deref())),
        ("class", label(operation, keys::OPEN_IN_CLASS)),
        ("tenant", spec.tenant.as_deref()),
        ("addresses", network.and_then(|it| it.addresses.as_ref()).map(|all| all.join(",")).as_deref()),
        ("vlan", network.and_then(|it| it.vlan).map(|id| id.to_string()).as_deref()),
    ])
}
