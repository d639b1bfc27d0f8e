//! A host of the inventory, and the proof that a `limit` of its name means it alone.

use machineops_provider_sdk::{Depth, HardwareIdentity, Inventory, Observation, ProviderError, Target};
use serde::Deserialize;
use serde_json::Value;

use crate::Result;
use crate::api::{Api, by_id_or_name};

#[derive(Deserialize)]
pub struct Host {
    id: u64,
    pub name: String,
    pub inventory: u64,
    enabled: bool,
}

#[derive(Deserialize)]
struct Id {
    id: u64,
}

/// A limit is a pattern, in which much else has a meaning.
fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && !["all", "ungrouped", "localhost"].contains(&name)
}

impl Host {
    pub async fn find(api: &Api, target: &Target) -> Result<Self> {
        let (name, inventory) = (&target.external()?.id, api.settings.require("inventory")?);
        if !is_plain(name) {
            return Err(ProviderError::invalid(format!(
                "as a limit, {name:.100?} could match other hosts: give one host's name in spec.external.id"
            )));
        }
        let inventory = match &api.list::<Id>("inventories", &[by_id_or_name(inventory)]).await?[..] {
            [only] => only.id,
            [] => return Err(api.settings.fault("names an inventory that the token cannot see")),
            _ => return Err(api.settings.fault("names an inventory that several organizations have: give its ID")),
        };
        let mut found = api.list::<Self>(&format!("inventories/{inventory}/hosts"), &[("name", name)]).await?;
        let host = found.pop().filter(|host| found.is_empty() && host.name == *name);
        let host = host.ok_or_else(|| {
            ProviderError::give_up("HostNotFound", format!("AWX's inventory {inventory} has no host {name}"))
        })?;
        Ok(Self { inventory, ..host })
    }

    pub async fn check_limit(&self, api: &Api) -> Result<()> {
        let Self { name, inventory, .. } = self;
        if !self.enabled {
            return Err(ProviderError::invalid(format!(
                "{name} is disabled in AWX, so no job would run on it: enable it"
            )));
        }
        match api.list::<Id>(&format!("inventories/{inventory}/groups"), &[("name", name)]).await?.is_empty() {
            true => Ok(()),
            false => Err(ProviderError::invalid(format!(
                "AWX's inventory has a group {name} too, on all of which a job would run: rename one"
            ))),
        }
    }

    /// AWX cannot see a server's power.
    pub async fn observe(&self, api: &Api, depth: Depth) -> Result<Observation> {
        let read = async |part: &str| api.get::<Value>(&format!("hosts/{}/{part}", self.id), &[]).await;
        let mut identity =
            HardwareIdentity::new(read("variable_data").await?["machineops_uuid"].as_str(), None::<&str>);
        let facts =
            if depth == Depth::Full || identity.is_unknown() { read("ansible_facts").await? } else { Value::Null };
        let (text, number) = (|key: &str| facts[key].as_str().map(str::to_owned), |key: &str| facts[key].as_u64());
        if identity.is_unknown() {
            identity = HardwareIdentity::new(text("ansible_product_uuid").as_deref(), None::<&str>);
        }
        if identity.is_unknown() {
            let fix = "set its variable machineops_uuid to what /sys/class/dmi/id/product_uuid says";
            return Err(ProviderError::give_up(
                "IdentityUnknown",
                format!("AWX knows no UUID of {}: {fix}", self.name),
            ));
        }
        let mut inventory = Inventory::default();
        (inventory.manufacturer, inventory.model) = (text("ansible_system_vendor"), text("ansible_product_name"));
        // Ansible writes NA for what it cannot read.
        let serial = text("ansible_product_serial").filter(|serial| serial != "NA");
        inventory.take_from_linux(serial, text("ansible_architecture").as_deref());
        inventory.cpu_threads = number("ansible_processor_vcpus").and_then(|count| count.try_into().ok());
        inventory.memory_bytes = number("ansible_memtotal_mb").and_then(|size| size.checked_mul(1 << 20));
        let mut seen = Observation::default();
        (seen.identity, seen.inventory) = (identity, Some(inventory).filter(|_| depth == Depth::Full));
        Ok(seen)
    }
}

#[cfg(test)]
mod tests {
    use super::is_plain;

    #[test]
    fn no_pattern_passes_for_a_name() {
        assert!(["r1-07", "db_1.example.com", "192.0.2.7"].into_iter().all(is_plain));
        for pattern in ["", "all", "*", "a,b", "a:b", "a b", "!a", "&a", "~a.*", "@file", "a[0:9]", "a?", ".a"] {
            assert!(!is_plain(pattern), "{pattern}");
        }
    }
}
