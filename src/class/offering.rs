//! A Host as an offering.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use machineops_crds::{Availability, CapacityType, Host, Offering, keys};

const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
const ZONE: &str = "topology.kubernetes.io/zone";

/// Hosts of one shape in one zone give equal offerings. The count is left at 0.
pub fn of_host(host: &Host) -> Offering {
    let inventory = host.status.as_ref().and_then(|status| status.inventory.clone()).unwrap_or_default();
    // The resource, its amount, that amount's unit, and its word in the instance type.
    let known = [
        ("cpu", inventory.cpu_threads, "", "cpu"),
        ("memory", inventory.memory_bytes.map(|bytes| bytes >> 30), "Gi", "gi"),
        (keys::GPU, inventory.gpus.filter(|gpus| *gpus > 0), "", "gpu"),
    ];
    let (mut capacity, mut words) = (BTreeMap::new(), Vec::new());
    for (resource, amount, unit, word) in known {
        if let Some(amount) = amount {
            capacity.insert(resource.to_owned(), Quantity(format!("{amount}{unit}")));
            words.push(format!("{amount}{word}"));
        }
    }
    let instance_type = if words.is_empty() { "unknown".to_owned() } else { words.join("-") };
    let zone = host.labels().get(ZONE).cloned();
    let labels =
        [(INSTANCE_TYPE, Some(&*instance_type)), (ZONE, zone.as_deref()), (keys::CAPACITY_TYPE, Some("OnDemand"))];
    Offering {
        name: zone.as_ref().map_or(instance_type.clone(), |zone| format!("{instance_type}-{zone}")),
        labels: labels.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned()))).collect(),
        instance_type,
        zone,
        capacity_type: CapacityType::OnDemand,
        availability: Availability::Available,
        capacity,
        count: 0,
    }
}
