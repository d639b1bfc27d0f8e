//! One offering for each VM size, zone and capacity type.

use std::time::{Duration, SystemTime};

use machineops_provider_sdk::{Offering, ProviderError};
use serde_json::Value;

use crate::Result;
use crate::arm::Arm;
use crate::config::Config;
use crate::model::{items, text};

const LIFE: Duration = Duration::from_secs(15 * 60);

fn is(value: &Value, word: &str) -> bool {
    value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(word))
}

fn capability(sku: &Value, name: &str) -> Option<String> {
    text(items(sku, "/capabilities").iter().find(|it| is(&it["name"], name))?, "/value")
}

pub async fn list(arm: &Arm, config: &Config) -> Result<Vec<Offering>> {
    let location = &config.location;
    let mut url = arm.url(&format!("/subscriptions/{}/providers/Microsoft.Compute/skus", config.subscription));
    url.query_pairs_mut().append_pair("$filter", &format!("location eq '{location}'"));
    let is_wanted = |sku: &Value| {
        is(&sku["resourceType"], "virtualMachines")
            && config.sizes.iter().any(|size| is(&sku["name"], size))
            && items(sku, "/locations").iter().any(|it| is(it, location))
    };
    let skus = arm.list(url, is_wanted).await?;
    let zones: Vec<_> = if config.zones.is_empty() { vec![None] } else { config.zones.iter().map(Some).collect() };

    let mut offerings = Vec::new();
    for (rank, size) in (1..).zip(&config.sizes) {
        let sku = skus.iter().find(|sku| is(&sku["name"], size));
        let sku = sku.ok_or_else(|| {
            ProviderError::invalid(format!("the subscription is offered no VM size {size:.64?} in {location}"))
        })?;
        for (zone, spot) in zones.iter().flat_map(|zone| config.spot.iter().map(move |spot| (*zone, *spot))) {
            let mut offering = shape(sku, location);
            (offering.zone, offering.spot) = (zone.map(|zone| format!("{location}-{zone}")), spot);
            // No price decides, so the name does. It puts spot first, and then keeps the order of the config.
            let (place, usage) =
                (offering.zone.as_ref().unwrap_or(location), if spot { "1-spot" } else { "2-on-demand" });
            offering.name = format!("{usage}-{rank:03}-{}-{place}", offering.instance_type.to_lowercase());
            let is_sold_so =
                !spot || capability(sku, "LowPriorityCapable").is_some_and(|it| it.eq_ignore_ascii_case("true"));
            offering.available = Some(is_sold_so && is_allowed(sku, zone));
            offerings.push(offering);
        }
    }
    Ok(offerings)
}

fn is_allowed(sku: &Value, zone: Option<&String>) -> bool {
    let lists_zone = |holder: &Value| zone.is_some_and(|zone| items(holder, "/zones").iter().any(|it| is(it, zone)));
    let bars =
        |restriction: &Value| is(&restriction["type"], "Location") || lists_zone(&restriction["restrictionInfo"]);
    !items(sku, "/restrictions").iter().any(bars)
        && (zone.is_none() || items(sku, "/locationInfo").iter().any(lists_zone))
}

fn shape(sku: &Value, location: &str) -> Offering {
    let (mut offering, now) = (Offering::default(), SystemTime::now());
    offering.instance_type = text(sku, "/name").unwrap_or_default();
    (offering.observed_at, offering.valid_until) = (Some(now), Some(now + LIFE));
    let is_arm = capability(sku, "CpuArchitectureType").is_some_and(|it| it.eq_ignore_ascii_case("Arm64"));
    offering.labels.insert("kubernetes.io/arch".into(), if is_arm { "arm64" } else { "amd64" }.into());
    offering.labels.insert("topology.kubernetes.io/region".into(), location.into());
    // A constrained size has fewer CPUs than its family.
    let cpus = capability(sku, "vCPUsAvailable").or_else(|| capability(sku, "vCPUs"));
    offering.capacity.extend(cpus.map(|count| ("cpu".into(), count)));
    offering.capacity.extend(capability(sku, "MemoryGB").map(|size| ("memory".into(), format!("{size}Gi"))));
    offering
}
