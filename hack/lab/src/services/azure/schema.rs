//! The part of Resource Manager's models that the lab takes. Any other member is refused, and so is one that is read-only.

use serde_json::Value;

/// A model's name, then its members. `!` marks one that is required, `[]` a list and `{}` a map. After `:` comes a model,
/// `int`, `bool`, or the values of an enum. The default is a string.
const MODELS: &[&str] = &[
    "virtualMachines location! tags{} zones[] plan:Plan identity:Identity properties!:VmProperties",
    "Plan name publisher product promotionCode",
    "Identity type:SystemAssigned|UserAssigned|None userAssignedIdentities{}:Empty",
    "Empty",
    "Link id!",
    "VmProperties hardwareProfile:Hardware storageProfile:Storage osProfile:Os networkProfile:Network \
     diagnosticsProfile:Diagnostics priority:Regular|Low|Spot evictionPolicy:Deallocate|Delete userData",
    "Hardware vmSize",
    "Storage imageReference:Image osDisk:OsDisk dataDisks[]:DataDisk",
    "Image id publisher offer sku version sharedGalleryImageId communityGalleryImageId",
    "OsDisk name osType:Windows|Linux caching:None|ReadOnly|ReadWrite createOption!:FromImage|Empty|Attach diskSizeGB:int \
     managedDisk:Managed deleteOption:Delete|Detach",
    "DataDisk lun!:int name caching:None|ReadOnly|ReadWrite createOption!:FromImage|Empty|Attach diskSizeGB:int \
     managedDisk:Managed toBeDetached:bool writeAcceleratorEnabled:bool deleteOption:Delete|Detach",
    "Managed id storageAccountType:Standard_LRS|Premium_LRS|StandardSSD_LRS|UltraSSD_LRS|Premium_ZRS|StandardSSD_ZRS",
    "Os computerName adminUsername customData linuxConfiguration:Linux allowExtensionOperations:bool",
    "Linux disablePasswordAuthentication:bool provisionVMAgent:bool ssh:Ssh",
    "Ssh publicKeys[]:Key",
    "Key path keyData",
    "Network networkInterfaces[]:NicLink",
    "NicLink id! properties:NicUse",
    "NicUse primary:bool deleteOption:Delete|Detach",
    "Diagnostics bootDiagnostics:Boot",
    "Boot enabled:bool storageUri",
    "VmUpdate tags{} properties:VmProperties",
    "networkInterfaces location! tags{} properties!:NicProperties",
    "NicProperties networkSecurityGroup:Link ipConfigurations![]:Address",
    "Address name! properties!:AddressProperties",
    "AddressProperties primary:bool privateIPAddress privateIPAllocationMethod:Static|Dynamic subnet!:Link",
    "disks location! tags{}",
];

pub fn check(value: &Value, form: &str, path: &str) -> Result<(), String> {
    let model =
        MODELS.iter().map(|model| model.split(' ')).find_map(|mut words| (words.next() == Some(form)).then_some(words));
    let fits = match (model, value) {
        (Some(members), Value::Object(given)) => {
            let members: Vec<_> = members.map(|member| member.split_once(':').unwrap_or((member, ""))).collect();
            let name = |spelt: &'static str| spelt.trim_end_matches(['!', '[', ']', '{', '}']);
            if let Some((lacking, _)) = members.iter().find(|(it, _)| it.contains('!') && !given.contains_key(name(it)))
            {
                return Err(format!("Required parameter '{path}.{}' is missing.", name(lacking)));
            }
            for (key, value) in given {
                let unknown = || format!("Could not find member '{key}' at '{path}'.");
                let (spelt, form) = members.iter().find(|(it, _)| name(it) == key).ok_or_else(unknown)?;
                let items: Option<Vec<_>> = match spelt.chars().last() {
                    Some(']') => value.as_array().map(|list| list.iter().collect()),
                    Some('}') => value.as_object().map(|map| map.values().collect()),
                    _ => Some(vec![value]),
                };
                let items = items.ok_or_else(|| format!("'{path}.{key}' has the wrong type."))?;
                items.into_iter().try_for_each(|item| check(item, form, &format!("{path}.{key}")))?;
            }
            true
        }
        (None, Value::String(text)) => form.is_empty() || (form.contains('|') && form.split('|').any(|it| it == text)),
        (None, Value::Bool(_)) => form == "bool",
        (None, Value::Number(number)) => form == "int" && number.is_u64(),
        _ => false,
    };
    fits.then_some(()).ok_or_else(|| format!("The value of '{path}' is not valid."))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_member_that_is_unknown_missing_or_of_another_type_is_refused() {
        let check = |disk| super::check(&disk, "DataDisk", "").is_ok();
        assert!(check(json!({"lun": 0, "createOption": "Attach", "managedDisk": {"id": "a"}})));
        assert!(!check(json!({"lun": 0, "createOption": "Attach", "managedDisk": {"size": "a"}})));
        assert!(!check(json!({"createOption": "Attach"})) && !check(json!({"lun": "0", "createOption": "Attach"})));
        assert!(!check(json!({"lun": 0, "createOption": "Borrow"})));
    }
}
