//! A cloud provider's offerings, between its form and the API's.

use std::collections::BTreeMap;
use std::time::SystemTime;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use machineops_crds::{Availability, CapacityType, Offering, Overhead, Price};
use machineops_provider_sdk as sdk;

use super::offering::with_implied_labels;
use crate::bootstrap::settings;
use crate::engine::conditions::{cut, seconds};
use crate::quantity;

/// They must fit in one object's status, beside its conditions.
const MAX_BYTES: usize = 1 << 20;

/// In name order, or what is wrong with them.
pub fn from_provider(given: &[sdk::Offering]) -> Result<Vec<Offering>, String> {
    let mut offerings = BTreeMap::new();
    for offering in given {
        let name = cut(&offering.name, 253);
        let checked = check(offering).map_err(|why| format!("the offering {name:?} {why}"))?;
        if offerings.insert(&offering.name, checked).is_some() {
            return Err(format!("two offerings are named {name:?}"));
        }
    }
    let offerings: Vec<_> = offerings.into_values().collect();
    if serde_json::json!(offerings).to_string().len() > MAX_BYTES {
        return Err(format!("its {} offerings take over 1 MiB: narrow the class's providerConfigRef", offerings.len()));
    }
    Ok(offerings)
}

fn check(given: &sdk::Offering) -> Result<Offering, String> {
    if given.name.is_empty() || given.instance_type.is_empty() {
        return Err("needs a name and an instance type".to_owned());
    }
    let overhead = Overhead {
        kube_reserved: amounts(&given.kube_reserved)?,
        system_reserved: amounts(&given.system_reserved)?,
        eviction_threshold: amounts(&given.eviction_threshold)?,
    };
    let offering = with_implied_labels(Offering {
        name: given.name.clone(),
        instance_type: given.instance_type.clone(),
        zone: given.zone.clone(),
        labels: given.labels.clone(),
        capacity_type: if given.spot { CapacityType::Spot } else { CapacityType::OnDemand },
        availability: match given.available {
            Some(true) => Availability::Available,
            Some(false) => Availability::Unavailable,
            None => Availability::Unknown,
        },
        capacity: amounts(&given.capacity)?,
        overhead: Some(overhead).filter(|overhead| *overhead != Overhead::default()),
        price: given.price.as_ref().map(price).transpose()?,
        observed_at: time(given.observed_at),
        valid_until: Some(time(given.valid_until).ok_or("has no validUntil")?),
        count: None,
    });
    settings::check_labels(&offering.labels).map_err(|why| format!("cannot label a Node: {why}"))?;
    Ok(offering)
}

fn amounts(given: &sdk::Resources) -> Result<BTreeMap<String, Quantity>, String> {
    let read = |(name, amount): (&String, &String)| match quantity::parse(&Quantity(amount.clone())) {
        Some(_) => Ok((name.clone(), Quantity(amount.clone()))),
        None => Err(format!("has {amount:?} of {name}, which is no quantity")),
    };
    given.iter().map(read).collect()
}

fn price(given: &sdk::Price) -> Result<Price, String> {
    let sdk::Price { currency, per_hour, source, observed_at, .. } = given.clone();
    let is_decimal = per_hour.chars().all(|c| c.is_ascii_digit() || c == '.') && per_hour.parse::<f64>().is_ok();
    if currency.len() != 3 || !currency.chars().all(|c| c.is_ascii_uppercase()) || !is_decimal {
        return Err(format!("costs {per_hour:?} {currency:?}, which is not a decimal number and three capitals"));
    }
    Ok(Price { currency, per_hour, source, observed_at: time(observed_at) })
}

fn time(given: Option<SystemTime>) -> Option<Time> {
    given?.try_into().ok().map(seconds)
}

/// The offering that was chosen, as its provider gets it back.
pub fn for_provider(chosen: &Offering) -> sdk::Offering {
    let mut offering = sdk::Offering::default();
    (offering.name, offering.instance_type) = (chosen.name.clone(), chosen.instance_type.clone());
    (offering.zone, offering.labels) = (chosen.zone.clone(), chosen.labels.clone());
    (offering.spot, offering.available) = (chosen.capacity_type == CapacityType::Spot, Some(true));
    offering.capacity = chosen.capacity.iter().map(|(name, amount)| (name.clone(), amount.0.clone())).collect();
    offering
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offering_that_is_not_well_formed_is_named_with_its_fault() {
        let mut good = sdk::Offering::default();
        (good.name, good.instance_type, good.valid_until) = ("a".into(), "t".into(), Some(SystemTime::UNIX_EPOCH));
        let costing = |offering: &mut sdk::Offering, per_hour: &str, currency: &str| {
            let price = offering.price.insert(sdk::Price::default());
            (price.per_hour, price.currency) = (per_hour.into(), currency.into());
        };
        type Spoil<'a> = &'a dyn Fn(&mut sdk::Offering);
        let cases: [(Spoil, &str); 9] = [
            (&|it| it.name = "a".into(), "two offerings"),
            (&|it| it.instance_type.clear(), "instance type"),
            (&|it| it.valid_until = None, "validUntil"),
            (&|it| it.zone = Some("west 1".into()), "west 1"),
            (&|it| it.kube_reserved = [("memory".into(), "1GB".into())].into(), "1GB"),
            (&|it| costing(it, "-1", "USD"), "-1"),
            (&|it| costing(it, "1e3", "USD"), "1e3"),
            (&|it| costing(it, "0.5", "usd"), "usd"),
            (&|it| it.name = "x".repeat(MAX_BYTES), "1 MiB"),
        ];
        for (spoil, word) in cases {
            let mut other = good.clone();
            other.name = "b".into();
            assert_eq!(from_provider(&[other.clone(), good.clone()]).unwrap()[0].name, "a");
            spoil(&mut other);
            assert!(from_provider(&[good.clone(), other]).unwrap_err().contains(word), "{word}");
        }
    }
}
