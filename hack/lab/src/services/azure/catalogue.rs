//! The sizes and the image that the lab's subscription is offered.

use serde_json::{Value, json};

pub const LOCATION: &str = "westeurope";
pub const SIZES: [&str; 2] = ["Standard_D2s_v5", "Standard_D4s_v5"];
pub const IMAGE: &str = "Debian:debian-12:12-gen2:latest";
/// In lower case, under the location.
pub const VERSIONS: &str = "publishers/debian/artifacttypes/vmimage/offers/debian-12/skus/12-gen2/versions";
pub const VERSION: &str = "0.20250101.1";

/// One size on each page. The second is barred from zone 2.
pub fn skus(page: usize, next: &str) -> Value {
    let (name, cpus) = (SIZES[page.min(1)], 2 << page.min(1));
    let capabilities =
        [("vCPUs", cpus.to_string()), ("MemoryGB", (cpus * 4).to_string()), ("LowPriorityCapable", "True".into())];
    let barred = json!({"type": "Zone", "values": [LOCATION], "reasonCode": "NotAvailableForSubscription",
        "restrictionInfo": {"locations": [LOCATION], "zones": ["2"]}});
    let sku = json!({
        "resourceType": "virtualMachines", "name": name, "tier": "Standard", "locations": [LOCATION],
        "locationInfo": [{"location": LOCATION, "zones": ["2", "1", "3"]}],
        "capabilities": capabilities.map(|(name, value)| json!({"name": name, "value": value})),
        "restrictions": if page == 0 { vec![] } else { vec![barred] },
    });
    let disk = json!({"resourceType": "disks", "name": "Premium_LRS", "locations": [LOCATION]});
    json!({"value": [disk, sku], "nextLink": (page == 0).then_some(next)})
}
