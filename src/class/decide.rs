use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::jiff::Timestamp;
use kube::core::Selector;
use machineops_crds::{
    Availability, CapacityType, Failure, Host, MachineClass, MachineClassStatus, Offering, Site, Template,
};

use super::Resolved;
use crate::bootstrap::settings;
use crate::engine::api::is_deleting;
use crate::engine::conditions::Conditions;
use crate::host;

/// The first fault in a class's inputs, if any.
pub fn check(
    class: &MachineClass,
    site: Option<&Site>,
    providers: &[&str],
    template: Result<Template, Failure>,
) -> Result<(Template, Selector), Failure> {
    let spec = &class.spec;
    match (&spec.site_ref, site) {
        (Some(site), None) => {
            return Err(Failure::new("SiteNotFound", format!("Site {} does not exist", site.name)));
        }
        (Some(site), Some(found)) if is_deleting(found) => {
            return Err(Failure::new("SiteDeleting", format!("Site {} is being deleted", site.name)));
        }
        _ => {}
    }
    if !providers.contains(&spec.provider.as_str()) {
        let message = format!("there is no provider {:?}: use one of {}", spec.provider, providers.join(", "));
        return Err(Failure::new("ProviderNotFound", message));
    }
    let invalid_selector = |why: String| Failure::new("HostSelectorInvalid", format!("spec.hostSelector {why}"));
    let selector =
        spec.host_selector.clone().ok_or_else(|| invalid_selector("is missing: say which Hosts to use".into()))?;
    let selector =
        Selector::try_from(selector).map_err(|error| invalid_selector(format!("cannot be read: {error}")))?;
    let template = template?;
    settings::check_template(&template).map_err(|why| {
        Failure::new("ConfigurationInvalid", format!("MachineConfiguration {}: {why}", spec.configuration_ref.name))
    })?;
    Ok((template, selector))
}

pub fn status(class: &MachineClass, resolved: Result<&Resolved, &Failure>, now: Timestamp) -> MachineClassStatus {
    let mut status = class.status.clone().unwrap_or_default();
    let mut conditions = Conditions::new(&mut status.conditions, class.metadata.generation, now);
    let resolved = match resolved {
        Ok(resolved) => resolved,
        Err(failure) => {
            conditions.set("Ready", false, &failure.reason, &failure.message);
            conditions.set("OfferingsCurrent", false, "ClassNotReady", "");
            return status;
        }
    };
    let mut offerings = BTreeMap::new();
    for shape in resolved.hosts.iter().filter(|host| host::is_free(host)).map(|host| shape(host)) {
        offerings.entry(shape.name.clone()).or_insert(shape).count += 1;
    }
    conditions.set("Ready", true, "Resolved", "");
    match offerings.is_empty() {
        true => conditions.set("OfferingsCurrent", false, "NoOfferingsAvailable", "no Host of this class is free"),
        false => conditions.set("OfferingsCurrent", true, "OfferingsAvailable", ""),
    }
    status.observed_generation = class.metadata.generation;
    status.free_hosts = offerings.values().map(|offering| offering.count).sum();
    status.offerings = offerings.into_values().collect();
    status
}

fn shape(host: &Host) -> Offering {
    let inventory = host.status.as_ref().and_then(|status| status.inventory.clone()).unwrap_or_default();
    let gibibytes = inventory.memory_bytes.map(|bytes| bytes >> 30);
    let parts = [(inventory.cpu_threads, "cpu"), (gibibytes, "gi"), (inventory.gpus.filter(|gpus| *gpus > 0), "gpu")];
    let parts: Vec<_> = parts.iter().filter_map(|(count, unit)| count.map(|count| format!("{count}{unit}"))).collect();
    let name = if parts.is_empty() { "unknown".to_owned() } else { parts.join("-") };
    let capacity =
        [("cpu", inventory.cpu_threads.map(|n| n.to_string())), ("memory", gibibytes.map(|n| format!("{n}Gi")))];
    Offering {
        instance_type: name.clone(),
        name,
        capacity_type: CapacityType::OnDemand,
        availability: Availability::Available,
        capacity: capacity.into_iter().filter_map(|(key, amount)| Some((key.to_owned(), Quantity(amount?)))).collect(),
        count: 0,
    }
}
