//! A class's `providerConfigRef`.

use std::collections::BTreeMap;

use machineops_provider_sdk::Settings;

use crate::Result;
use crate::machine::is_name;

const KEYS: &[&str] = &[
    "subscriptionID",
    "resourceGroup",
    "location",
    "vmSizes",
    "zones",
    "subnetID",
    "sshPublicKey",
    "adminUsername",
    "capacityTypes",
    "image",
    "osDiskSizeGB",
    "osDiskType",
    "securityGroupID",
    "identityID",
    "cloudControllerManager",
    "tags",
];
/// A resource takes 50.
const MOST_TAGS: usize = 47;

pub struct Config {
    pub subscription: String,
    pub group: String,
    pub location: String,
    pub sizes: Vec<String>,
    pub zones: Vec<String>,
    pub spot: Vec<bool>,
    pub subnet: String,
    pub ssh_key: String,
    pub admin: String,
    pub image: Option<String>,
    pub disk_gb: Option<u32>,
    pub disk_type: String,
    pub security_group: Option<String>,
    pub identity: Option<String>,
    pub has_cloud_controller: bool,
    pub tags: BTreeMap<String, String>,
}

impl Config {
    pub fn read(data: &BTreeMap<String, String>) -> Result<Self> {
        let settings = Settings::of_class(data, KEYS)?;
        let own = |key| settings.get(key).map(str::to_owned);
        let name = |key| {
            let text = Some(settings.require(key)?).filter(|text| is_name(text));
            text.map(str::to_owned).ok_or_else(|| settings.fault(&format!("needs a plain name under {key}")))
        };
        let config = Self {
            subscription: name("subscriptionID")?,
            group: name("resourceGroup")?,
            // The portal shows `West Europe`.
            location: settings.require("location")?.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), ""),
            sizes: settings.require_list("vmSizes")?.into_iter().map(str::to_owned).collect(),
            zones: settings.list("zones").into_iter().map(str::to_owned).collect(),
            spot: settings.capacity_types()?,
            subnet: settings.require("subnetID")?.to_owned(),
            ssh_key: settings.require("sshPublicKey")?.to_owned(),
            admin: own("adminUsername").unwrap_or("azureuser".to_owned()),
            image: own("image"),
            disk_gb: settings.parse("osDiskSizeGB", "a whole number")?,
            disk_type: own("osDiskType").unwrap_or("StandardSSD_LRS".to_owned()),
            security_group: own("securityGroupID"),
            identity: own("identityID"),
            has_cloud_controller: settings.parse("cloudControllerManager", "true or false")?.unwrap_or_default(),
            tags: settings.pairs("tags")?,
        };
        let faults = [
            (config.ssh_key.starts_with("ssh-"), "needs a public key, as ssh-keygen writes it, under sshPublicKey"),
            (config.zones.iter().all(|zone| zone.parse::<u8>().is_ok()), "needs numbers, such as 1, under zones"),
            (config.tags.len() <= MOST_TAGS, "may have 47 tags"),
        ];
        faults.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, fault)| Err(settings.fault(fault))).map(|()| config)
    }
}
