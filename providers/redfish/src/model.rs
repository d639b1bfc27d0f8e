//! The few fields that we read. The generated types drop ids and `AllowableValues`, and fail on odd values.

use serde::Deserialize;

use crate::lenient::{Amount, Flag, Link, Many, Member, OrDefault, Text};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ServiceRoot {
    pub redfish_version: Text,
    #[serde(rename = "UUID")]
    pub uuid: Text,
    pub vendor: Text,
    pub systems: Link,
    pub managers: Link,
    pub event_service: Link,
    pub update_service: Link,
    pub links: OrDefault<Links>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Links {
    pub sessions: Link,
    pub managed_by: Many<Link>,
    pub managers: Many<Link>,
    pub manager_for_servers: Many<Link>,
    pub oem: OrDefault<Oem>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Oem {
    #[serde(rename = "Dell")]
    pub dell: OrDefault<OemLinks>,
    pub ts_fujitsu: OrDefault<OemLinks>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct OemLinks {
    pub dell_attributes: Many<Link>,
    pub boot_config: Link,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct EventService {
    pub service_enabled: Flag,
    pub server_sent_event_uri: Link,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct UpdateService {
    pub firmware_inventory: Link,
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
    pub simple_storage: Link,
    pub memory: Link,
    pub virtual_media: Link,
    pub bios: Link,
    pub secure_boot: Link,
    #[serde(rename = "@Redfish.Settings")]
    pub settings: OrDefault<Settings>,
    pub oem: OrDefault<Oem>,
}

impl System {
    pub fn is_dell(&self) -> bool {
        self.manufacturer.get().is_some_and(|name| name.starts_with("Dell"))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Settings {
    pub settings_object: Link,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct SecureBoot {
    pub secure_boot_enable: Flag,
    pub secure_boot_mode: Text,
}

/// The BIOS's settings, or an iDRAC's.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Attributed {
    pub attributes: OrDefault<Attributes>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Attributes {
    #[serde(rename = "BootMode")]
    pub boot_mode: Text,
    #[serde(rename = "BootModeSelect")]
    pub supermicro_boot_mode: Text,
    #[serde(rename = "BootModes_SystemBootMode")]
    pub lenovo_boot_mode: Text,
    #[serde(rename = "ServerBoot.1.FirstBootDevice")]
    pub first_boot_device: Text,
    #[serde(rename = "ServerBoot.1.BootOnce")]
    pub boot_once: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct FujitsuBoot {
    pub boot_device: Text,
    pub boot_type: Text,
    pub next_boot_only_enabled: Member,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Status {
    pub state: Text,
    pub health: Text,
    pub health_rollup: Text,
}

impl Status {
    pub fn is_present(&self) -> bool {
        !self.state.is("Absent")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ProcessorSummary {
    pub count: Amount,
    pub logical_processor_count: Amount,
    pub model: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MemorySummary {
    #[serde(rename = "TotalSystemMemoryGiB")]
    pub gib: Amount,
}

#[derive(Clone, Default, Deserialize)]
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
    #[serde(rename = "HttpBootUri")]
    pub http_uri: Member,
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
    pub model: Text,
    pub firmware_version: Text,
    pub links: OrDefault<Links>,
    pub virtual_media: Link,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct VirtualMedia {
    pub id: Text,
    pub media_types: Many<Text>,
    pub image: Text,
    pub image_name: Text,
    pub inserted: Flag,
    pub connected_via: Text,
    pub actions: OrDefault<Actions>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Processor {
    pub processor_type: Text,
    pub processor_architecture: Text,
    pub instruction_set: Text,
    pub model: Text,
    pub version: Text,
    pub total_threads: Amount,
    pub status: OrDefault<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Memory {
    #[serde(rename = "CapacityMiB")]
    pub mib: Amount,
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
pub struct SimpleStorage {
    pub devices: Many<Drive>,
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
