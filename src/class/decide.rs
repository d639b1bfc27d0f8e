use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kube::core::Selector;
use machineops_crds::{Failure, MachineClass, MachineClassStatus, Site, Template};

use super::{Resolved, offering};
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
    for shape in resolved.hosts.iter().filter(|host| host::is_free(host)).map(|host| offering::of_host(host)) {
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
