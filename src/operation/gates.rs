//! The hooks and probes that an operation takes from its class, and their place in its plan.

use machineops_crds::{
    Failure, Hook, HookTime, MachineClass, MachineOperation, OperationKind, Probe, Step, StepStatus,
};
use machineops_provider_sdk::Action;

use super::plan::planned;
use super::subject::Subject;
use crate::engine::providers::Providers;
use crate::{disruption, options};

#[derive(Clone, Debug, Default)]
pub struct Gates {
    /// In the order of their steps.
    pub hooks: Vec<Hook>,
    pub probes: Vec<Probe>,
    /// A restart that nobody watches has not ended, for the budget, until its Node is back.
    pub awaits_node: bool,
}

pub fn choose(
    operation: &MachineOperation,
    subject: &Subject,
    class: Option<&MachineClass>,
    providers: &Providers,
) -> Result<Gates, Failure> {
    let kind = operation.spec.operation_kind;
    let applies =
        |hook: &&Hook| if hook.operations.is_empty() { kind.changes_node() } else { hook.operations.contains(&kind) };
    let mut hooks: Vec<_> = class.iter().flat_map(|class| &class.spec.hooks).filter(applies).cloned().collect();
    hooks.sort_by_key(|hook| hook.when == HookTime::After);
    let ends_with_node = subject.machine.is_some() && (kind.installs() || kind.restarts());
    let probes = operation.spec.probes.clone().or(class.map(|class| class.spec.probes.clone()));
    let probes = probes.filter(|_| ends_with_node).unwrap_or_default();
    for timeout in hooks.iter().flat_map(|it| &it.timeout).chain(probes.iter().flat_map(|it| &it.timeout)) {
        options::duration(timeout).map_err(|why| Failure::new("InvalidSpec", format!("in a hook or probe, {why}")))?;
    }
    // A plugin that has not said what it can do is waited for.
    let is_able =
        |name| providers.describe(name).map_or(providers.has(name), |it| it.actions.contains(&Action::RunJob));
    if let Some((hook, job)) =
        hooks.iter().find_map(|it| Some(it).zip(it.job.as_ref().filter(|job| !is_able(&job.provider))))
    {
        let message = format!("the hook {} names {}, which is no provider that runs jobs", hook.name, job.provider);
        return Err(Failure::new("InvalidSpec", message));
    }
    let restarts_host = ends_with_node && kind.restarts() && !kind.tends_node();
    let is_unwatched = disruption::is_automatic(operation) && kind != OperationKind::HostPowerOn;
    Ok(Gates { hooks, probes, awaits_node: restarts_host && is_unwatched })
}

pub fn add_steps(steps: &mut Vec<StepStatus>, gates: &Gates) {
    let hooks = |when| {
        gates.hooks.iter().filter(move |hook| hook.when == when).map(|hook| match &hook.job {
            Some(job) => planned(Step::RunJob, Some(job.provider.clone())),
            None => planned(Step::CallWebhook, None),
        })
    };
    steps.splice(1..1, hooks(HookTime::Before));
    steps.extend(gates.awaits_node.then(|| planned(Step::AwaitKubelet, None)));
    steps.extend(gates.probes.iter().map(|_| planned(Step::Probe, None)));
    steps.extend(hooks(HookTime::After));
}
