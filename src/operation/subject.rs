//! What an operation acts on: a Host, or a Machine's cloud instance.

use anyhow::Result;
use kube::ResourceExt;
use machineops_crds::{ExternalInstance, Host, Lifecycle, Machine, MachineAllocation, MachineOperation, keys};

use crate::engine::Context;
use crate::engine::api::{self, is_deleting};

#[derive(Default)]
pub struct Subject {
    pub host: Option<Host>,
    pub machine: Option<Machine>,
    /// The one that holds the Host or the instance.
    pub allocation: Option<MachineAllocation>,
}

impl Subject {
    /// Reads the Host and the Machine that an operation names, one by way of the other.
    pub async fn of(ctx: &Context, operation: &MachineOperation) -> Result<Self> {
        let mut subject = Self::default();
        if let Some(name) = &operation.spec.machine_ref {
            subject.machine = ctx.api().get_opt(name).await?;
        }
        if let Some(name) = subject.host_name(operation) {
            subject.host = ctx.api().get_opt(name).await?;
        }
        let holder = match (&subject.host, &subject.machine) {
            (Some(host), _) => host.spec.claim_ref.as_ref().map(|claim| &claim.name),
            (None, machine) => machine.as_ref().and_then(|it| it.spec.allocation_ref.as_ref()).map(|it| &it.name),
        };
        if let (Some(name), Some(id)) = (holder, subject.claim().filter(|id| !id.is_empty())) {
            let found = ctx.api::<MachineAllocation>().get_opt(name).await?;
            subject.allocation = found.filter(|found| found.id() == Some(id));
        }
        if let (None, Some(id)) = (&subject.machine, subject.allocation.as_ref().and_then(MachineAllocation::id)) {
            subject.machine = api::labelled(&ctx.api(), keys::ALLOCATION_ID, id).await?.pop();
        }
        Ok(subject)
    }

    pub fn host_name<'a>(&'a self, operation: &'a MachineOperation) -> Option<&'a String> {
        operation.spec.host_ref.as_ref().or(self.machine.as_ref().and_then(|machine| machine.spec.host.name.as_ref()))
    }

    pub fn instance(&self) -> Option<ExternalInstance> {
        self.machine.as_ref().filter(|_| self.host.is_none())?.instance()
    }

    /// The one that its spec names, if it names one.
    pub fn provider(&self) -> Option<String> {
        let of_pool = self.host.as_ref().and_then(|host| Some(host.spec.external.clone()?.provider));
        of_pool.or_else(|| Some(self.instance()?.provider))
    }

    /// What its operations queue by.
    pub fn uid(&self) -> Option<String> {
        match &self.host {
            Some(host) => host.uid(),
            None => self.instance().and(self.machine.as_ref()?.uid()),
        }
    }

    /// The ID of the allocation that holds it.
    pub fn claim(&self) -> Option<&str> {
        match &self.host {
            Some(host) => host.claim_id(),
            None => self.instance().and(self.machine.as_ref()?.allocation_id()),
        }
    }

    pub fn tenant(&self) -> Option<&str> {
        crate::tenant::of(self.allocation.as_ref(), self.host.as_ref())
    }

    pub fn describe(&self) -> String {
        match (&self.host, &self.machine) {
            (Some(host), _) => format!("Host {}", host.name_any()),
            (None, machine) => format!("Machine {}", machine.as_ref().map(Machine::name_any).unwrap_or_default()),
        }
    }

    pub fn is_retired(&self) -> bool {
        self.machine.as_ref().is_some_and(|machine| machine.spec.fenced || is_deleting(machine))
            || self.allocation.as_ref().is_some_and(|it| it.spec.lifecycle == Lifecycle::Released || is_deleting(it))
    }

    /// A provider that this operator lacks may be another's.
    pub fn is_served(&self, ctx: &Context) -> bool {
        match (&self.host, self.instance().zip(self.machine.as_ref())) {
            (Some(host), _) => ctx.serves_host(host),
            (None, Some((instance, machine))) => {
                ctx.serves_site(machine.site()) && ctx.providers.has(&instance.provider)
            }
            (None, None) => true,
        }
    }
}
