//! Changes to how a resource is written, which leave its meaning alone.

use serde_json::{Map, Value, json};

use super::Quirk::*;
use super::state::Switches;

pub fn page(switches: &Switches, collection: &mut Value, skip: usize) {
    let Some(members) = collection["Members"].as_array().filter(|members| members.len() > 1).cloned() else { return };
    let key = match () {
        () if switches.meets(OldNextLink) => "@odata.nextLink",
        () if switches.meets(PagedCollections) => "Members@odata.nextLink",
        () => return,
    };
    collection["Members"] = members.iter().skip(skip).take(1).cloned().collect();
    if skip < members.len() - 1 {
        collection[key] = format!("{}?$skip={}", collection["@odata.id"].as_str().unwrap_or_default(), skip + 1).into();
    }
}

pub fn distort(switches: &Switches, resource: &mut Value) {
    let Some(members) = resource.as_object_mut() else { return };
    if members.contains_key("Members") && switches.meets(NoCounts) {
        members.remove("Members@odata.count");
        members.entry("Members").and_modify(|list| *list = if *list == json!([]) { Value::Null } else { list.take() });
    }
    if switches.meets(NullValues) {
        members.remove("Name");
        members.entry("CapacityBytes").and_modify(|bytes| *bytes = Value::Null);
        members.insert("LastResetTime".into(), "0000-00-00T00:00:00+00:00".into());
        if let Some(boot) = members.get_mut("Boot") {
            boot["BootOrder"] = json!(["Boot0019: Ubuntu", null]);
        }
    }
    if switches.meets(WrongTypes) {
        members.entry("Oem").or_insert(json!([]));
        members.values_mut().for_each(mistype);
    }
}

fn mistype(value: &mut Value) {
    match value {
        Value::Number(number) => *value = number.to_string().into(),
        Value::Object(members) if members.len() == 1 && members.contains_key("@odata.id") => {
            *members = Map::from_iter(members.remove("@odata.id").map(|path| ("href".to_owned(), path)));
        }
        Value::Object(members) => members.values_mut().for_each(mistype),
        Value::Array(items) => {
            items.iter_mut().for_each(mistype);
            if let [only] = &mut items[..] {
                *value = only.take();
            }
        }
        _ => {}
    }
}
