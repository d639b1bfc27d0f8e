//! A class's `providerConfigRef`.

use std::collections::BTreeMap;

use machineops_provider_sdk::Settings;

use crate::Result;

const KEYS: &[&str] = &[
    "region",
    "instanceTypes",
    "subnets",
    "securityGroups",
    "capacityTypes",
    "image",
    "instanceProfile",
    "keyName",
    "rootVolumeSizeGiB",
    "rootVolumeType",
    "metadataHopLimit",
    "tags",
];
/// One request takes 200 filter values in all, and an instance 50 tags.
const MOST_ITEMS: usize = 100;
const MOST_TAGS: usize = 46;

pub struct Config {
    pub region: String,
    pub instance_types: Vec<String>,
    pub subnets: Vec<String>,
    pub security_groups: Vec<String>,
    pub spot: Vec<bool>,
    pub image: Option<String>,
    pub instance_profile: Option<String>,
    pub key_name: Option<String>,
    pub root_gib: Option<u32>,
    pub root_type: String,
    pub metadata_hops: u8,
    pub tags: BTreeMap<String, String>,
}

impl Config {
    pub fn read(data: &BTreeMap<String, String>) -> Result<Self> {
        let settings = Settings::of_class(data, KEYS)?;
        let lower = |words: Vec<&str>| words.into_iter().map(str::to_lowercase).collect::<Vec<_>>();
        let own = |key| settings.get(key).map(str::to_owned);
        let config = Self {
            region: settings.require("region")?.to_lowercase(),
            instance_types: lower(settings.require_list("instanceTypes")?),
            subnets: lower(settings.require_list("subnets")?),
            security_groups: lower(settings.list("securityGroups")),
            spot: settings.capacity_types()?,
            image: own("image"),
            instance_profile: own("instanceProfile"),
            key_name: own("keyName"),
            root_gib: settings.parse("rootVolumeSizeGiB", "a whole number")?,
            root_type: settings.get("rootVolumeType").unwrap_or("gp3").to_lowercase(),
            metadata_hops: settings.parse("metadataHopLimit", "a number from 1 to 64")?.unwrap_or(1),
            tags: settings.pairs("tags")?,
        };
        if config.instance_types.len().max(config.subnets.len()) > MOST_ITEMS || config.tags.len() > MOST_TAGS {
            return Err(
                settings.fault(&format!("may have {MOST_ITEMS} instanceTypes, as many subnets, and {MOST_TAGS} tags"))
            );
        }
        Ok(config)
    }
}
