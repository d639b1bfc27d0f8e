//! Which offerings meet an allocation's `resources` and `requirements`, and which of them comes first.

use std::collections::{BTreeMap, BTreeSet};

use machineops_crds::{MachineAllocationSpec, Offering, Requirement, RequirementOperator, keys};

use crate::quantity;

/// Refuses what no offering could ever be judged by.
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

/// Those whose offering fits, or the demand that left none.
pub fn candidates<T>(spec: &MachineAllocationSpec, mut left: Vec<(T, Offering)>) -> Result<Vec<T>, String> {
    for (name, amount) in &spec.resources {
        // Sums of decimal fractions are not exact.
        let wanted = quantity::parse(amount).unwrap_or(f64::INFINITY) * (1.0 - 1e-13);
        left.retain(|(_, offering)| left_for_pods(offering, name) >= wanted);
        if left.is_empty() {
            return Err(format!("{} of {name}", amount.0));
        }
    }
    for requirement in &spec.requirements {
        left.retain(|(_, offering)| meets(requirement, offering.labels.get(&requirement.key)));
        if left.is_empty() {
            return Err(format!("{} {:?} [{}]", requirement.key, requirement.operator, values(requirement).join(", ")));
        }
    }
    for requirement in &spec.requirements {
        let distinct: BTreeSet<_> = left.iter().filter_map(|(_, it)| it.labels.get(&requirement.key)).collect();
        if let Some(least) =
            requirement.min_values.filter(|least| usize::try_from(*least).is_ok_and(|least| distinct.len() < least))
        {
            return Err(format!("a choice of {least} values of {}", requirement.key));
        }
    }
    Ok(left.into_iter().map(|(candidate, _)| candidate).collect())
}

fn left_for_pods(offering: &Offering, name: &str) -> f64 {
    let amount = |list: &BTreeMap<_, _>, name: &str| list.get(name).and_then(quantity::parse);
    // A BMC counts GPUs, but does not say which device plugin will claim them.
    let any_gpu = amount(&offering.capacity, keys::GPU).filter(|_| name.ends_with("/gpu"));
    let reserved =
        offering.overhead.iter().flat_map(|it| [&it.kube_reserved, &it.system_reserved, &it.eviction_threshold]);
    let reserved: f64 = reserved.filter_map(|list| amount(list, name)).sum();
    (amount(&offering.capacity, name).or(any_gpu).unwrap_or_default() - reserved).max(0.0)
}

/// Those with a price come before those with none, and the name breaks ties.
pub fn cheapest<'a>(offerings: impl Iterator<Item = &'a Offering>) -> Option<&'a Offering> {
    let price =
        |it: &Offering| it.price.as_ref().and_then(|price| price.per_hour.parse().ok()).unwrap_or(f64::INFINITY);
    offerings.min_by(|a, b| price(a).total_cmp(&price(b)).then(a.name.cmp(&b.name)))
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
    use kube::ResourceExt;
    use machineops_crds::Host;
    use serde_json::{Value, json};

    use super::*;
    use crate::class::offering;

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
            let host = serde_json::from_value::<Host>(host).unwrap();
            let mut offering = offering::of_host(&host);
            offering.labels.extend(host.labels().clone());
            (name, offering)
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
            let found = candidates(&spec(demand.clone()), hosts.to_vec());
            let names = found.map(|names| names.join(" "));
            assert_eq!(names.as_deref().map_err(String::as_str), want, "{demand}");
        }
    }

    fn cloud_offering(name: &str, mut more: Value) -> Offering {
        for (key, value) in
            [("name", name), ("instanceType", "t"), ("capacityType", "Spot"), ("availability", "Available")]
        {
            more[key] = value.into();
        }
        serde_json::from_value(more).unwrap()
    }

    #[test]
    fn all_three_kinds_of_overhead_are_taken_off_the_capacity() {
        let overhead = json!({"kubeReserved": {"cpu": "100m"}, "systemReserved": {"cpu": "0.2"}, "evictionThreshold": {"cpu": "70m"}});
        let offering = cloud_offering("a", json!({"capacity": {"cpu": "2"}, "overhead": overhead}));
        let fits = |cpu| candidates(&spec(json!({"resources": {"cpu": cpu}})), vec![((), offering.clone())]).is_ok();
        assert_eq!(["1630m", "1631m"].map(fits), [true, false]);
    }

    #[test]
    fn priced_offerings_come_first_by_amount_and_then_by_name() {
        let priced = |name, amount| cloud_offering(name, json!({"price": {"currency": "USD", "perHour": amount}}));
        let mut left = vec![cloud_offering("a", json!({})), priced("b", "10"), priced("d", "9.5"), priced("c", "9.50")];
        for want in ["c", "d", "b", "a"] {
            assert_eq!(cheapest(left.iter()).unwrap().name, want);
            left.retain(|offering| offering.name != want);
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
