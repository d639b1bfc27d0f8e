//! One offering for each instance type, zone and capacity type.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use machineops_provider_sdk::{Offering, Price, ProviderError};
use serde::Deserialize;

use crate::Result;
use crate::api::{Api, Parameters, Set};
use crate::config::Config;

const LIFE: Duration = Duration::from_secs(15 * 60);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subnet {
    pub subnet_id: String,
    pub availability_zone: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InstanceType {
    instance_type: String,
    supported_usage_classes: Set<String>,
    processor_info: Processor,
    v_cpu_info: Cpus,
    memory_info: Memory,
    gpu_info: Option<Gpus>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Processor {
    supported_architectures: Set<String>,
}

#[derive(Deserialize)]
struct Cpus {
    #[serde(rename = "defaultVCpus")]
    count: u32,
}

#[derive(Deserialize)]
struct Memory {
    #[serde(rename = "sizeInMiB")]
    mib: u64,
}

#[derive(Deserialize)]
struct Gpus {
    #[serde(default)]
    gpus: Set<Gpu>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Gpu {
    manufacturer: String,
    count: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Place {
    instance_type: String,
    #[serde(alias = "availabilityZone")]
    location: String,
    spot_price: Option<String>,
    timestamp: Option<String>,
}

/// In the order of the config.
pub async fn subnets(api: &Api, config: &Config) -> Result<Vec<Subnet>> {
    let mut found: Vec<Subnet> =
        api.describe("DescribeSubnets", &Parameters::filter("subnet-id", &config.subnets)).await?;
    let take = |id: &String| {
        let position = found.iter().position(|subnet| subnet.subnet_id == *id);
        position
            .map(|it| found.remove(it))
            .ok_or_else(|| ProviderError::invalid(format!("{} has no subnet {id:.64?}", api.region)))
    };
    config.subnets.iter().map(take).collect()
}

pub async fn list(api: &Api, config: &Config) -> Result<Vec<Offering>> {
    let zones: BTreeSet<_> = subnets(api, config).await?.into_iter().map(|subnet| subnet.availability_zone).collect();
    let mut by_type = Parameters::filter("instance-type", &config.instance_types);
    let types: Vec<InstanceType> = api.describe("DescribeInstanceTypes", &by_type).await?;
    by_type.set("LocationType", "availability-zone");
    let places: Vec<Place> = api.describe("DescribeInstanceTypeOfferings", &by_type).await?;
    let prices = if config.spot.contains(&true) { spot_prices(api, config).await? } else { Vec::new() };

    let mut offerings = Vec::new();
    for (rank, name) in (1..).zip(&config.instance_types) {
        let found = types.iter().find(|it| it.instance_type == *name);
        let found =
            found.ok_or_else(|| ProviderError::invalid(format!("{} has no instance type {name:.64?}", api.region)))?;
        for (zone, spot) in zones.iter().flat_map(|zone| config.spot.iter().map(move |spot| (zone, *spot))) {
            let is_here = |place: &&Place| (&place.instance_type, &place.location) == (name, zone);
            let (mut offering, usage) = (shape(found, &api.region), if spot { "spot" } else { "on-demand" });
            // Where no price decides, the name does. So it keeps the order of the config.
            offering.name = format!("{rank:03}-{name}-{zone}-{usage}");
            (offering.zone, offering.spot) = (Some(zone.clone()), spot);
            let is_sold_so = found.supported_usage_classes.item.iter().any(|it| it == usage);
            offering.available = Some(is_sold_so && places.iter().any(|place| is_here(&place)));
            let latest = prices.iter().filter(is_here).max_by_key(|price| &price.timestamp).filter(|_| spot);
            offering.price = latest.and_then(|it| it.spot_price.clone()).map(|per_hour| {
                let mut price = Price::default();
                price.currency = if api.region.starts_with("cn-") { "CNY" } else { "USD" }.into();
                (price.per_hour, price.source) = (per_hour, Some("DescribeSpotPriceHistory".into()));
                price
            });
            offerings.push(offering);
        }
    }
    Ok(offerings)
}

async fn spot_prices(api: &Api, config: &Config) -> Result<Vec<Place>> {
    let mut parameters = Parameters::of("InstanceType", &config.instance_types);
    parameters
        .list("ProductDescription", ["Linux/UNIX"])
        .set("StartTime", humantime::format_rfc3339_seconds(SystemTime::now()));
    api.describe("DescribeSpotPriceHistory", &parameters).await
}

fn shape(found: &InstanceType, region: &str) -> Offering {
    let (mut offering, now) = (Offering::default(), SystemTime::now());
    offering.instance_type = found.instance_type.clone();
    (offering.observed_at, offering.valid_until) = (Some(now), Some(now + LIFE));
    let is_arm = found.processor_info.supported_architectures.item.iter().any(|it| it.starts_with("arm64"));
    offering.labels.insert("kubernetes.io/arch".into(), if is_arm { "arm64" } else { "amd64" }.into());
    offering.labels.insert("topology.kubernetes.io/region".into(), region.into());
    offering.capacity.insert("cpu".into(), found.v_cpu_info.count.to_string());
    offering.capacity.insert("memory".into(), format!("{}Mi", found.memory_info.mib));
    for gpu in found.gpu_info.iter().flat_map(|it| &it.gpus.item).filter(|gpu| gpu.count > 0) {
        if let maker @ ("nvidia" | "amd") = gpu.manufacturer.to_lowercase().as_str() {
            offering.capacity.insert(format!("{maker}.com/gpu"), gpu.count.to_string());
        }
    }
    offering
}
