//! `spec.dependsOn`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use machineops_crds::{Failure, MachineOperation, OperationPhase};

/// Every operation that some others depend on, however indirectly, by name.
#[derive(Default)]
pub struct Dependencies(BTreeMap<String, Arc<MachineOperation>>);

impl Dependencies {
    pub fn of<'a>(
        operations: impl IntoIterator<Item = &'a MachineOperation>,
        look_up: impl Fn(&str) -> Option<Arc<MachineOperation>>,
    ) -> Self {
        let mut found = BTreeMap::new();
        let mut wanted: Vec<_> =
            operations.into_iter().flat_map(|operation| operation.spec.depends_on.clone()).collect();
        while let Some(name) = wanted.pop() {
            if let Some(dependency) = look_up(&name).filter(|_| !found.contains_key(&name)) {
                wanted.extend(dependency.spec.depends_on.clone());
                found.insert(name, dependency);
            }
        }
        Self(found)
    }

    /// What the operation waits for, if anything, or why it can never start.
    pub fn blocker(&self, operation: &MachineOperation) -> Result<Option<String>, Failure> {
        let own_name = operation.name_any();
        let mut blocker = None;
        for name in &operation.spec.depends_on {
            if self.leads_to(name, &own_name) {
                let message = format!("it depends on MachineOperation {name}, which leads back to it");
                return Err(Failure::new("DependencyCycle", message));
            }
            match self.0.get(name).map(|dependency| dependency.phase()) {
                Some(OperationPhase::Complete) => {}
                Some(OperationPhase::Failed) => {
                    return Err(Failure::new(
                        "DependencyFailed",
                        format!("it depends on MachineOperation {name}, which failed"),
                    ));
                }
                Some(_) => blocker = blocker.or(Some(name.clone())),
                None => blocker = blocker.or(Some(format!("{name}, which does not exist yet"))),
            }
        }
        Ok(blocker)
    }

    /// Only through operations that still wait: the others' dependencies no longer count.
    fn leads_to(&self, start: &str, goal: &str) -> bool {
        let (mut seen, mut ahead) = (BTreeSet::new(), vec![start]);
        while let Some(name) = ahead.pop() {
            if let Some(waiting) = self.0.get(name).filter(|found| found.phase() == OperationPhase::Pending)
                && !seen.contains(name)
            {
                ahead.extend(waiting.spec.depends_on.iter().map(String::as_str));
            }
            seen.insert(name);
        }
        seen.contains(goal)
    }
}

pub fn is_waiting_for(operation: &MachineOperation, dependency: &str) -> bool {
    operation.phase() == OperationPhase::Pending && operation.spec.depends_on.iter().any(|name| name == dependency)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_operation_starts_only_after_all_that_it_depends_on_have_completed() {
        let operation = |name: &str, phase: &str, depends_on: &[&str]| {
            let spec = json!({"operationKind": "HostPowerOn", "dependsOn": depends_on});
            let object = json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": phase}});
            Arc::new(serde_json::from_value::<MachineOperation>(object).unwrap())
        };
        let others = [
            operation("done", "Complete", &["me"]),
            operation("failed", "Failed", &[]),
            operation("running", "InProgress", &[]),
            operation("far", "Pending", &["near"]),
            operation("near", "Pending", &["me"]),
            operation("own-loop", "Pending", &["own-loop"]),
        ];
        let cases: [(&[&str], _); 8] = [
            (&[], Ok(None)),
            (&["done"], Ok(None)),
            (&["done", "running"], Ok(Some("running"))),
            (&["absent"], Ok(Some("absent, which does not exist yet"))),
            (&["own-loop"], Ok(Some("own-loop"))),
            (&["running", "failed"], Err("DependencyFailed")),
            (&["me"], Err("DependencyCycle")),
            (&["far"], Err("DependencyCycle")),
        ];
        for (depends_on, want) in cases {
            let me = operation("me", "Pending", depends_on);
            let look_up = |name: &str| others.iter().chain([&me]).find(|other| other.name_any() == name).cloned();
            let got = Dependencies::of([&*me], look_up).blocker(&me);
            assert_eq!(got.as_ref().map(Option::as_deref).map_err(|failure| &*failure.reason), want, "{depends_on:?}");
        }
    }
}
