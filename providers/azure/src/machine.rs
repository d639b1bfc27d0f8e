//! One Machine's VM and network interface, and whose they are.

use std::sync::Arc;

use machineops_provider_sdk::web::{ALLOCATION_TAG, INSTALLATION_TAG};
use machineops_provider_sdk::{Instance, OwnedResource, ProviderError, reason};
use serde_json::Value;

use crate::Result;
use crate::arm::Arm;
use crate::config::Config;
use crate::model::{tag, text};

pub struct VmId {
    pub subscription: String,
    pub group: String,
    pub name: String,
}

/// Whether it can be one segment of a resource ID.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.ends_with('.') && text.chars().all(|c| c.is_alphanumeric() || "-_.()".contains(c))
}

impl VmId {
    /// A resource ID, with or without the `azure://` of a provider ID.
    pub fn parse(text: &str) -> Result<Self> {
        let parts: Vec<_> = text.trim().trim_start_matches("azure:").trim_matches('/').split('/').collect();
        let fixed = [
            (0, "subscriptions"),
            (2, "resourceGroups"),
            (4, "providers"),
            (5, "Microsoft.Compute"),
            (6, "virtualMachines"),
        ];
        match parts[..] {
            [_, subscription, _, group, _, _, _, name]
                if fixed.iter().all(|(index, word)| parts[*index].eq_ignore_ascii_case(word))
                    && parts.iter().all(|it| is_name(it)) =>
            {
                Ok(Self { subscription: subscription.into(), group: group.into(), name: name.into() })
            }
            _ => Err(ProviderError::invalid(format!(
                "{text:.300?} is not /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Compute/virtualMachines/NAME"
            ))),
        }
    }

    fn in_group(&self, group: &str, resource: &str) -> String {
        format!("/subscriptions/{}/resourceGroups/{group}/providers/{resource}", self.subscription)
    }

    pub fn vm(&self) -> String {
        self.in_group(&self.group, &format!("Microsoft.Compute/virtualMachines/{}", self.name))
    }

    pub fn nic(&self) -> String {
        self.in_group(&self.group, &format!("Microsoft.Network/networkInterfaces/{}-nic", self.name))
    }

    /// Azure's cloud controller manager writes the group in lower case.
    pub fn of_node(&self) -> String {
        let resource = format!("Microsoft.Compute/virtualMachines/{}", self.name);
        format!("azure://{}", self.in_group(&self.group.to_lowercase(), &resource))
    }
}

pub async fn of_installation(arm: &Arm, config: Config, installation: &str) -> Result<Vec<Instance>> {
    let all = VmId { subscription: config.subscription, group: config.group, name: String::new() }.vm();
    let own = arm.list(arm.url(&all), |vm| tag(vm, INSTALLATION_TAG) == Some(installation)).await?;
    let describe = |vm: &Value| {
        let allocation_id = tag(vm, ALLOCATION_TAG)?.to_owned();
        Some(Instance { provider_id: format!("azure://{}", text(vm, "/id")?), allocation_id })
    };
    Ok(own.iter().filter_map(describe).collect())
}

pub struct Machine {
    pub arm: Arc<Arm>,
    pub id: VmId,
    pub allocation_id: Option<String>,
}

impl Machine {
    /// Whichever has the name.
    pub async fn vm(&self) -> Result<Option<Value>> {
        let mut url = self.arm.url(&self.id.vm());
        url.query_pairs_mut().append_pair("$expand", "instanceView");
        self.arm.get(url).await
    }

    pub async fn nic(&self) -> Result<Option<Value>> {
        self.arm.get(self.arm.url(&self.id.nic())).await
    }

    pub fn owns(&self, resource: &Value) -> bool {
        self.allocation_id.is_some() && tag(resource, ALLOCATION_TAG) == self.allocation_id.as_deref()
    }

    /// A Machine that a person wrote stands for whatever it names.
    pub fn require_own(&self, resource: Option<Value>) -> Result<Option<Value>> {
        match resource {
            Some(found) if self.allocation_id.is_some() && !self.owns(&found) => {
                let id = text(&found, "/id").unwrap_or_default();
                Err(ProviderError::give_up(
                    reason::CONFLICT,
                    format!("{id} exists, and lacks this allocation's tag {ALLOCATION_TAG}"),
                ))
            }
            resource => Ok(resource),
        }
    }

    pub async fn own_vm(&self) -> Result<Option<Value>> {
        self.require_own(self.vm().await?)
    }

    pub async fn owned(&self) -> Result<Vec<OwnedResource>> {
        let (vm, nic) = (self.vm().await?.filter(|it| self.owns(it)), self.nic().await?.filter(|it| self.owns(it)));
        let disk = vm.as_ref().and_then(|vm| text(vm, "/properties/storageProfile/osDisk/managedDisk/id"));
        let all = [
            vm.map(|vm| (self.id.vm(), text(&vm, "/properties/vmId"))),
            nic.map(|nic| (self.id.nic(), text(&nic, "/properties/resourceGuid"))),
            disk.map(|id| (id, None)),
        ];
        Ok(all.into_iter().flatten().map(|(id, native_id)| OwnedResource { id, native_id }).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vm_is_named_as_upstream_takes_it_and_by_nothing_else() {
        let id = "/subscriptions/s/resourceGroups/G(1)/providers/Microsoft.Compute/virtualMachines/vm";
        for typed in [id, &format!(" azure://{id}/"), &id.replace("resourceGroups", "RESOURCEGROUPS")] {
            assert_eq!(VmId::parse(typed).ok().map(|it| it.vm()).as_deref(), Some(id));
        }
        for typed in ["", "vm", &id.replace("/vm", "/.."), &format!("{id}?x"), &id.replace("virtualMachines", "disks")]
        {
            assert!(VmId::parse(typed).is_err(), "{typed}");
        }
    }
}
