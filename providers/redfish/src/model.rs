//! The few fields that we read. The generated types drop ids and `AllowableValues`, and fail on odd values.

use serde::Deserialize;

use crate::lenient::{Amount, Link, Many, OrDefault, Text};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ServiceRoot {
    pub redfish_version: Text,
    pub systems: Link,
    pub managers: Link,
    pub links: OrDefault<Links>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Links {
    pub sessions: Link,
    pub managed_by: Many<Link>,
    pub managers: Many<Link>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Collection {
    pub members: Many<Link>,
    #[serde(rename = "Members@odata.nextLink")]
    pub next_link: Text,
    #[serde(rename = "@odata.nextLink")]
    pub old_next_link: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct System {
    pub id: Text,
    #[serde(rename = "UUID")]
    pub uuid: Text,
    pub serial_number: Text,
    #[serde(rename = "SKU")]
    pub sku: Text,
    pub manufacturer: Text,
    pub model: Text,
    pub bios_version: Text,
    pub power_state: Text,
    pub status: OrDefault<Status>,
    pub processor_summary: OrDefault<ProcessorSummary>,
    pub memory_summary: OrDefault<MemorySummary>,
    pub boot: OrDefault<Boot>,
    pub actions: OrDefault<Actions>,
    pub links: OrDefault<Links>,
    pub processors: Link,
    pub ethernet_interfaces: Link,
    pub storage: Link,
    pub virtual_media: Link,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Status {
    pub state: Text,
    pub health: Text,
    pub health_rollup: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ProcessorSummary {
    pub count: Amount,
    pub logical_processor_count: Amount,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MemorySummary {
    #[serde(rename = "TotalSystemMemoryGiB")]
    pub gib: Amount,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Boot {
    #[serde(rename = "BootSourceOverrideEnabled")]
    pub enabled: Text,
    #[serde(rename = "BootSourceOverrideEnabled@Redfish.AllowableValues")]
    pub allowed_enabled: Many<Text>,
    #[serde(rename = "BootSourceOverrideTarget")]
    pub target: Text,
    #[serde(rename = "BootSourceOverrideTarget@Redfish.AllowableValues")]
    pub allowed_targets: Many<Text>,
    #[serde(rename = "BootSourceOverrideMode")]
    pub mode: Text,
    #[serde(rename = "BootSourceOverrideMode@Redfish.AllowableValues")]
    pub allowed_modes: Many<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Actions {
    #[serde(rename = "#ComputerSystem.Reset")]
    pub reset: OrDefault<Action>,
    #[serde(rename = "#VirtualMedia.InsertMedia")]
    pub insert: OrDefault<Action>,
    #[serde(rename = "#VirtualMedia.EjectMedia")]
    pub eject: OrDefault<Action>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Action {
    #[serde(rename = "target")]
    pub target: Text,
    #[serde(rename = "ResetType@Redfish.AllowableValues")]
    pub reset_types: Many<Text>,
    #[serde(rename = "@Redfish.ActionInfo")]
    pub info: Link,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ActionInfo {
    pub parameters: Many<Parameter>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Parameter {
    pub name: Text,
    pub allowable_values: Many<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Manager {
    pub firmware_version: Text,
    pub virtual_media: Link,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct VirtualMedia {
    pub id: Text,
    pub media_types: Many<Text>,
    pub image: Text,
    pub inserted: OrDefault<Option<bool>>,
    pub connected_via: Text,
    pub actions: OrDefault<Actions>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Processor {
    pub processor_type: Text,
    pub status: OrDefault<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EthernetInterface {
    #[serde(rename = "MACAddress")]
    pub mac: Text,
    #[serde(rename = "PermanentMACAddress")]
    pub permanent_mac: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Storage {
    pub drives: Many<Link>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Drive {
    pub serial_number: Text,
    pub capacity_bytes: Amount,
    pub status: OrDefault<Status>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn odd_values_are_read_or_dropped_but_never_fail_the_resource() {
        let system: System = serde_json::from_value(json!({
            "Id": 1,
            "UUID": " ",
            "PowerState": null,
            "Status": [],
            "Boot": "none",
            "ProcessorSummary": {"Count": "2", "LogicalProcessorCount": 0},
            "Storage": {"href": "/storage"},
            "Links": {"ManagedBy": {"@odata.id": "/manager"}, "Managers": null},
        }))
        .unwrap();
        assert_eq!(system.id.get(), Some("1"));
        assert_eq!((system.uuid.get(), system.power_state.get()), (None, None));
        assert_eq!(system.processor_summary.count.0, Some(2.0));
        assert_eq!(system.processor_summary.logical_processor_count.0, None);
        assert_eq!(system.storage.get(), Some("/storage"));
        assert_eq!(system.links.managed_by[0].get(), Some("/manager"));
        assert!(system.links.managers.is_empty());
    }
}
