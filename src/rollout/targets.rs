//! Which Machines a rollout is for, and in what order. The plugin's preview is made by the same code.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use machineops_crds::{
    Failure, Host, Input, Machine, MachineAllocation, MachineOperationSpec, MachinePhase, Management, Rollout,
    RolloutTarget, Skipped, TargetStatus, keys,
};

use crate::engine::api::{is_deleting, label};
use crate::engine::conditions;
use crate::{config_map, configuration, tenant};

/// Each has an entry in the rollout's status, which must fit in one object.
pub const MOST_TARGETS: usize = 2000;

pub struct Candidate<'a> {
    pub machine: &'a Machine,
    pub host: Option<&'a Host>,
    pub allocation: Option<&'a MachineAllocation>,
}

impl Candidate<'_> {
    fn objection(&self, spec: &MachineOperationSpec) -> Option<String> {
        let owner = self.allocation.and_then(|allocation| allocation.spec.tenant.as_deref());
        if self.machine.spec.fenced || is_deleting(self.machine) {
            Some("it is fenced or being deleted".to_owned())
        } else if let Some(host) = self.host.filter(|host| host.spec.management != Management::Managed) {
            Some(format!("its Host is {:?}", host.spec.management))
        } else if owner != spec.tenant.as_deref() {
            Some(format!("it belongs to {}", tenant::describe(owner)))
        } else if self.allocation.is_some_and(|it| !conditions::is_true(it.conditions(), "Allocated")) {
            Some("its first install has not succeeded".to_owned())
        } else if self.uid().is_none() {
            Some("it has no Host and no instance".to_owned())
        } else {
            None
        }
    }

    fn uid(&self) -> Option<String> {
        self.host.map_or_else(|| self.machine.instance().and(self.machine.uid()), Host::uid)
    }

    fn domain(&self, key: &str) -> Option<String> {
        let as_node = self.machine.spec.kubernetes.node_labels.get(key).map(String::as_str);
        self.host.and_then(|host| label(host, key)).or(label(self.machine, key)).or(as_node).map(str::to_owned)
    }

    fn is_ready(&self) -> bool {
        self.machine.status.as_ref().is_some_and(|status| status.phase == MachinePhase::Ready)
    }

    fn target(&self, domain: Option<String>) -> TargetStatus {
        let from = configuration::installed_version(self.machine);
        TargetStatus {
            machine_ref: Some(self.machine.name_any()),
            host_ref: self.host.map(Host::name_any),
            input: Input {
                host_uid: self.uid().unwrap_or_default(),
                allocation_id: self.machine.allocation_id().map(str::to_owned),
                ..Input::default()
            },
            rollout: Some(RolloutTarget { domain, from, ..RolloutTarget::default() }),
            ..TargetStatus::default()
        }
    }
}

/// Those that are down go first: they cost the budget nothing, and give it back.
pub fn select<'a>(
    spec: &MachineOperationSpec,
    all: impl IntoIterator<Item = Candidate<'a>>,
) -> Result<(Vec<TargetStatus>, Vec<Skipped>), Failure> {
    let selector = Selector::try_from(spec.machine_selector.clone().unwrap_or_default())
        .map_err(|why| Failure::new("InvalidSpec", format!("machineSelector cannot be read: {why}")))?;
    if selector.selects_all() {
        let message = format!("machineSelector is empty. For every allocated Machine, select by {}", keys::CLASS);
        return Err(Failure::new("InvalidSpec", message));
    }
    let mut matched: Vec<_> = all.into_iter().filter(|it| selector.matches(it.machine.labels())).collect();
    if matched.len() > MOST_TARGETS {
        let message = format!("{} Machines match, and a rollout takes {MOST_TARGETS}: narrow it", matched.len());
        return Err(Failure::new("InvalidSpec", message));
    }
    matched.sort_by_key(|it| (it.is_ready(), it.machine.name_any()));
    let key = spec.rollout.as_ref().and_then(|rollout| rollout.topology_key.as_deref());
    let (mut domains, mut skipped) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for candidate in &matched {
        match candidate.objection(spec) {
            Some(why) => skipped.push(Skipped { machine: candidate.machine.name_any(), why }),
            None => domains.entry(key.and_then(|key| candidate.domain(key))).or_default().push(candidate),
        }
    }
    if domains.is_empty() {
        let but = skipped.first().map(|it| format!(" that it may act on. {} is left alone: {}", it.machine, it.why));
        return Err(Failure::new(
            "NoMachinesMatched",
            format!("{selector} matches no Machine{}", but.unwrap_or_default()),
        ));
    }
    if let Some(key) = key.filter(|_| domains.keys().all(Option::is_none)) {
        let message = format!("none of the Machines or their Hosts has the label {key}: correct topologyKey");
        return Err(Failure::new("InvalidSpec", message));
    }
    let mut domains: Vec<_> = domains.into_iter().collect();
    domains.sort_by_key(|(_, members)| members.iter().all(|it| it.is_ready()));
    let targets = domains.iter().flat_map(|(domain, members)| members.iter().map(|it| it.target(domain.clone())));
    Ok((targets.collect(), skipped))
}

pub fn of_allocations(ids: Vec<String>) -> LabelSelector {
    let among = LabelSelectorRequirement { key: keys::ALLOCATION_ID.into(), operator: "In".into(), values: Some(ids) };
    LabelSelector { match_expressions: Some(vec![among]), match_labels: None }
}

/// The same for the same hosts under the same allocations, in any order.
pub fn fingerprint(targets: &[TargetStatus]) -> String {
    let mut hosts: Vec<_> = targets.iter().map(|it| (&it.input.host_uid, &it.input.allocation_id)).collect();
    hosts.sort();
    config_map::hash(&hosts)
}

pub fn domain(target: &TargetStatus) -> Option<&str> {
    target.rollout.as_ref()?.domain.as_deref()
}

/// The groups that `left` would go in if all took equally long. `done` have completed, of `total`.
pub fn waves<'a>(
    rollout: &Rollout,
    left: &[&'a TargetStatus],
    done: usize,
    total: usize,
) -> Vec<Vec<&'a TargetStatus>> {
    let (canaries, others) = left.split_at(rollout.canaries().saturating_sub(done).min(left.len()));
    let domains = [canaries, others].into_iter().flat_map(|part| part.chunk_by(|a, b| domain(a) == domain(b)));
    domains.flat_map(|members| members.chunks(rollout.width(total).max(1))).map(<[_]>::to_vec).collect()
}
