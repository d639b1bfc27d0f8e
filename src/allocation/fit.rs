//! Which Hosts meet an allocation's `resources` and `requirements`.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use machineops_crds::{Host, MachineAllocationSpec, Offering, Requirement, RequirementOperator, keys};

use crate::class::offering;
use crate::quantity;

/// Refuses what no Host could ever be judged by.
pub fn check(spec: &MachineAllocationSpec) -> Result<(), String> {
    if let Some((name, amount)) = spec.resources.iter().find(|(_, amount)| quantity::parse(amount).is_none()) {
        return Err(format!("the amount {:?} of {name} is not valid: write it as 64, 500m or 512Gi", amount.0));
    }
    spec.requirements.iter().try_for_each(|requirement| {
        let (valid, rule) = match requirement.operator {
            RequirementOperator::In | RequirementOperator::NotIn => {
                (!values(requirement).is_empty(), "at least one value")
            }
            RequirementOperator::Exists | RequirementOperator::DoesNotExist => {
                (values(requirement).is_empty(), "no values")
            }
            RequirementOperator::Gt | RequirementOperator::Lt => (bound(requirement).is_some(), "one whole number"),
        };
        valid
            .then_some(())
            .ok_or_else(|| format!("the requirement {} {:?} takes {rule}", requirement.key, requirement.operator))
    })
}

/// Those of `free` that fit, or the demand that left none.
pub fn candidates<'a>(spec: &MachineAllocationSpec, free: &[&'a Arc<Host>]) -> Result<Vec<&'a Arc<Host>>, String> {
    let mut left: Vec<_> = free.iter().map(|host| (*host, offering::of_host(host))).collect();
    for (name, amount) in &spec.resources {
        // A BMC counts GPUs, but does not say which device plugin will claim them.
        let resource = if name.ends_with("/gpu") { keys::GPU } else { name };
        let has = |offering: &Offering| offering.capacity.get(resource).and_then(quantity::parse).unwrap_or_default();
        left.retain(|(_, offering)| quantity::parse(amount).is_some_and(|wanted| has(offering) >= wanted));
        if left.is_empty() {
            return Err(format!("{} of {name}", amount.0));
        }
    }
    for requirement in &spec.requirements {
        left.retain(|(host, offering)| meets(requirement, label(host, offering, &requirement.key)));
        if left.is_empty() {
            return Err(format!("{} {:?} [{}]", requirement.key, requirement.operator, values(requirement).join(", ")));
        }
    }
    for requirement in &spec.requirements {
        let distinct: BTreeSet<_> =
            left.iter().filter_map(|(host, offering)| label(host, offering, &requirement.key)).collect();
        if let Some(least) =
            requirement.min_values.filter(|least| usize::try_from(*least).is_ok_and(|least| distinct.len() < least))
        {
            return Err(format!("a choice of {least} values of {}", requirement.key));
        }
    }
    Ok(left.into_iter().map(|(host, _)| host).collect())
}

fn label<'a>(host: &'a Host, offering: &'a Offering, key: &str) -> Option<&'a String> {
    offering.labels.get(key).or(host.labels().get(key))
}

fn values(requirement: &Requirement) -> &[String] {
    requirement.values.as_deref().unwrap_or_default()
}

fn bound(requirement: &Requirement) -> Option<i64> {
    if let [only] = values(requirement) { only.parse().ok() } else { None }
}

fn meets(requirement: &Requirement, found: Option<&String>) -> bool {
    let listed = found.is_some_and(|found| values(requirement).contains(found));
    let numbers = found.and_then(|found| found.parse::<i64>().ok()).zip(bound(requirement));
    match requirement.operator {
        RequirementOperator::In => listed,
        RequirementOperator::NotIn => !listed,
        RequirementOperator::Exists => found.is_some(),
        RequirementOperator::DoesNotExist => found.is_none(),
        RequirementOperator::Gt => numbers.is_some_and(|(found, bound)| found > bound),
        RequirementOperator::Lt => numbers.is_some_and(|(found, bound)| found < bound),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(mut spec: Value) -> MachineAllocationSpec {
        spec["classRef"] = json!({"name": "c"});
        serde_json::from_value(spec).unwrap()
    }

    fn requiring(key: &str, operator: &str, values: &[&str]) -> Value {
        json!({"requirements": [{"key": key, "operator": operator, "values": values}]})
    }

    #[test]
    fn a_candidate_covers_every_resource_and_meets_every_requirement() {
        let hosts = [
            ("small", json!({"cpuThreads": 16, "memoryBytes": 64_u64 << 30}), json!({"rack": "9"})),
            ("big", json!({"cpuThreads": 128, "memoryBytes": 512_u64 << 30, "gpus": 8}), json!({"rack": "10"})),
            ("silent", json!({}), json!({})),
        ]
        .map(|(name, inventory, labels)| {
            let host =
                json!({"metadata": {"name": name, "labels": labels}, "spec": {}, "status": {"inventory": inventory}});
            Arc::new(serde_json::from_value::<Host>(host).unwrap())
        });
        let distinct = |least| json!({"requirements": [{"key": "rack", "operator": "Exists", "minValues": least}]});
        let cases = [
            (json!({}), Ok("small big silent")),
            (json!({"resources": {"cpu": "16000m", "memory": "64Gi"}}), Ok("small big")),
            (json!({"resources": {"cpu": "17"}}), Ok("big")),
            (json!({"resources": {"nvidia.com/gpu": "8"}}), Ok("big")),
            (json!({"resources": {"nvidia.com/gpu": "9"}}), Err("9 of nvidia.com/gpu")),
            (json!({"resources": {"example.com/fpga": "1"}}), Err("1 of example.com/fpga")),
            (requiring("node.kubernetes.io/instance-type", "In", &["16cpu-64gi"]), Ok("small")),
            (requiring("machineops.dev/capacity-type", "In", &["Spot"]), Err("machineops.dev/capacity-type In [Spot]")),
            (requiring("rack", "NotIn", &["9"]), Ok("big silent")),
            (requiring("rack", "DoesNotExist", &[]), Ok("silent")),
            (requiring("rack", "Gt", &["9"]), Ok("big")),
            (requiring("rack", "Lt", &["10"]), Ok("small")),
            (distinct(2), Ok("small big")),
            (distinct(3), Err("a choice of 3 values of rack")),
        ];
        for (demand, want) in cases {
            assert_eq!(check(&spec(demand.clone())), Ok(()));
            let found = candidates(&spec(demand.clone()), &hosts.iter().collect::<Vec<_>>());
            let names = found.map(|hosts| hosts.iter().map(|host| host.name_any()).collect::<Vec<_>>().join(" "));
            assert_eq!(names.as_deref().map_err(String::as_str), want, "{demand}");
        }
    }

    #[test]
    fn a_demand_with_no_meaning_is_refused() {
        let demands = [
            json!({"resources": {"memory": "512GB"}}),
            requiring("rack", "In", &[]),
            requiring("rack", "Exists", &["1"]),
            requiring("rack", "Gt", &["one"]),
            requiring("rack", "Lt", &["1", "2"]),
        ];
        for demand in demands {
            assert!(check(&spec(demand.clone())).is_err(), "{demand}");
        }
    }
}
