//! Offerings, and a Host as one.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{Availability, CapacityType, Host, Offering, keys};

use crate::host;

const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
const ZONE: &str = "topology.kubernetes.io/zone";

pub fn is_expired(offering: &Offering, now: Timestamp) -> bool {
    offering.valid_until.as_ref().is_some_and(|expiry| expiry.0 <= now)
}

pub fn is_on_offer(offering: &Offering, now: Timestamp) -> bool {
    offering.availability == Availability::Available && !is_expired(offering, now)
}

pub(super) fn with_implied_labels(mut offering: Offering) -> Offering {
    let implied = [
        (INSTANCE_TYPE, Some(offering.instance_type.clone())),
        (ZONE, offering.zone.clone()),
        (keys::CAPACITY_TYPE, Some(format!("{:?}", offering.capacity_type))),
    ];
    offering.labels.extend(implied.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    offering
}

/// In name order.
pub fn of_free_hosts(hosts: &[Arc<Host>]) -> Vec<Offering> {
    let mut offerings = BTreeMap::new();
    for shape in hosts.iter().filter(|host| host::is_free(host)).map(|host| of_host(host)) {
        *offerings.entry(shape.name.clone()).or_insert(shape).count.get_or_insert(0) += 1;
    }
    offerings.into_values().collect()
}

/// Hosts of one shape in one zone give equal offerings.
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
    with_implied_labels(Offering {
        name: zone.as_ref().map_or(instance_type.clone(), |zone| format!("{instance_type}-{zone}")),
        labels: BTreeMap::new(),
        instance_type,
        zone,
        capacity_type: CapacityType::OnDemand,
        availability: Availability::Available,
        capacity,
        overhead: None,
        price: None,
        observed_at: None,
        valid_until: None,
        count: None,
    })
}
