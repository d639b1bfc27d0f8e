//! The group's VMs, interfaces and disks, and the long-running operations on them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, Method};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use uuid::Uuid;

use super::catalogue::{self, LOCATION, SIZES};
use super::{Azure, SUBSCRIPTION, schema};
use crate::services::{Answer, Fleet};

const WORK_TIME: Duration = Duration::from_millis(150);
const CUSTOM_DATA_BYTES: usize = 65_535;

pub struct Group {
    url: String,
    fleet: Arc<Fleet>,
    /// By ID in lower case.
    resources: BTreeMap<String, Value>,
    operations: Vec<Operation>,
    pub sold_out: Option<String>,
    pub image_gb: u64,
    pub retry_after: u64,
    pub early_polls: usize,
}

struct Operation {
    key: String,
    work: Work,
    due: Instant,
    next_poll: Instant,
    /// With the code of its error, if it has failed.
    ending: Option<Result<(), &'static str>>,
}

#[derive(Clone)]
enum Work {
    Launch { custom_data: Vec<u8> },
    Settle,
    Switch(&'static str),
    Delete,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn invalid(message: &str) -> Answer {
    Azure::error(400, "InvalidParameter", message)
}

/// The key of each disk and interface of a VM, and whether it is deleted with it.
fn attachments(vm: &Value) -> Vec<(String, bool)> {
    let (storage, network) = (&vm["properties"]["storageProfile"], &vm["properties"]["networkProfile"]);
    let disks = items(&storage["dataDisks"])
        .chain([&storage["osDisk"]])
        .map(|it| (&it["managedDisk"]["id"], &it["deleteOption"]));
    let nics = items(&network["networkInterfaces"]).map(|it| (&it["id"], &it["properties"]["deleteOption"]));
    disks.chain(nics).filter_map(|(id, option)| Some((id.as_str()?.to_lowercase(), option == "Delete"))).collect()
}

fn merge(old: &mut Value, new: Value) {
    match new {
        Value::Object(members) if old.is_object() => {
            members.into_iter().for_each(|(key, value)| merge(&mut old[key], value))
        }
        new => *old = new,
    }
}

impl Group {
    pub fn new(url: &str, fleet: Arc<Fleet>) -> Self {
        let (resources, operations) = Default::default();
        Self {
            url: url.to_owned(),
            fleet,
            resources,
            operations,
            sold_out: None,
            image_gb: 30,
            retry_after: 1,
            early_polls: 0,
        }
    }

    pub fn names(&self) -> Vec<String> {
        self.resources.values().map(|resource| text(&resource["name"]).to_owned()).collect()
    }

    fn user_of(&self, key: &str) -> Option<&Value> {
        self.resources.values().find(|vm| attachments(vm).iter().any(|(attached, _)| attached == key))
    }

    pub fn list(&self, collection: &str) -> Vec<Value> {
        let prefix = format!("{}/", collection.to_lowercase());
        self.resources.keys().filter(|key| key.starts_with(&prefix)).filter_map(|key| self.read(key, false)).collect()
    }

    pub fn read(&self, id: &str, with_view: bool) -> Option<Value> {
        let key = id.to_lowercase();
        let mut resource = self.resources.get(&key)?.clone();
        if let Some(vm) = self.user_of(&key).filter(|_| key.contains("/networkinterfaces/")) {
            resource["properties"]["virtualMachine"] = json!({"id": vm["id"]});
        }
        let properties = resource["properties"].as_object_mut()?;
        if let Some(power) = properties.remove("power").filter(|_| with_view) {
            let state = match text(&properties["provisioningState"]) {
                "Failed" => {
                    json!({"code": "ProvisioningState/failed/ZonalAllocationFailed", "message": "Allocation failed."})
                }
                state => json!({"code": format!("ProvisioningState/{}", state.to_lowercase())}),
            };
            let power = power.as_str().map(|power| json!({"code": format!("PowerState/{power}")}));
            let statuses: Value = [state].into_iter().chain(power).collect();
            properties.insert("instanceView".into(), json!({"statuses": statuses}));
        }
        Some(resource)
    }

    pub fn change(&mut self, method: &Method, path: &str, headers: &HeaderMap, body: Value) -> Answer {
        let (id, verb) = if method == Method::POST { path.rsplit_once('/').unwrap_or_default() } else { (path, "") };
        let (key, kind) = (id.to_lowercase(), id.rsplit('/').nth(1).unwrap_or_default());
        let old = self.resources.get(&key);
        let is_stale = headers.get("if-match").is_some_and(|etag| old.is_none_or(|old| etag != text(&old["etag"])));
        if is_stale || (old.is_some() && headers.contains_key("if-none-match")) {
            return Azure::error(412, "PreconditionFailed", "The precondition does not hold.");
        }
        if self.operations.iter().any(|operation| operation.key == key && operation.ending.is_none()) {
            return Azure::error(
                409,
                "AnotherOperationInProgress",
                "Another operation on this resource is in progress.",
            );
        }
        let model = if method == Method::PATCH { "VmUpdate" } else { kind };
        if let (true, Err(why)) = ([Method::PUT, Method::PATCH].contains(method), schema::check(&body, model, "")) {
            return Azure::error(400, "BadRequest", &why);
        }
        let is_running = old.is_some_and(|vm| vm["properties"]["power"] == "running");
        let (status, state, work) = match (method.as_str(), verb, old.is_some()) {
            ("PUT", _, true) => {
                return Azure::error(409, "PropertyChangeNotAllowed", "Changing a property is not allowed.");
            }
            ("PUT", _, false) => match self.create(id, kind, body) {
                Ok(work) => (201, "Creating", work),
                Err(refusal) => return refusal,
            },
            ("DELETE", _, false) => return Answer::new(204, ""),
            (_, _, false) => return Azure::error(404, "ResourceNotFound", "The resource was not found."),
            ("DELETE", ..) if self.user_of(&key).is_some() => {
                return Azure::error(400, "NicInUse", "It is used by a VM.");
            }
            ("DELETE", ..) => (202, "Deleting", Work::Delete),
            ("PATCH", ..) => {
                self.resources.entry(key.clone()).and_modify(|old| merge(old, body));
                (200, "Updating", Work::Settle)
            }
            ("POST", "start", _) => (202, "Updating", Work::Switch("on")),
            ("POST", "powerOff", _) => (202, "Updating", Work::Switch("off")),
            ("POST", "restart", _) if is_running => (202, "Updating", Work::Switch("restart")),
            _ => return Azure::error(409, "OperationNotAllowed", "The operation is not allowed."),
        };
        let etag = format!("\"{}\"", self.operations.len());
        self.resources
            .entry(key.clone())
            .and_modify(|it| merge(it, json!({"etag": etag, "properties": {"provisioningState": state}})));
        let (namespace, version) = match kind {
            "networkInterfaces" => ("Network", "2024-05-01"),
            _ => ("Compute", "2024-07-01"),
        };
        let place =
            format!("{}/subscriptions/{SUBSCRIPTION}/providers/Microsoft.{namespace}/locations/{LOCATION}", self.url);
        let link = format!("{place}/operations/{}?api-version={version}", self.operations.len());
        let body = self.read(id, false).filter(|_| status != 202).map(|it| it.to_string()).unwrap_or_default();
        let next_poll = Instant::now() + Duration::from_secs(self.retry_after);
        self.operations.push(Operation { key, work, due: Instant::now() + WORK_TIME, next_poll, ending: None });
        Answer::new(status, body).with("azure-asyncoperation", link).with("retry-after", self.retry_after)
    }

    fn create(&mut self, id: &str, kind: &str, mut body: Value) -> Result<Work, Answer> {
        let work = match kind {
            "virtualMachines" => self.complete_vm(&mut body)?,
            _ => {
                merge(&mut body, json!({"properties": {"resourceGuid": Uuid::new_v4().to_string()}}));
                Work::Settle
            }
        };
        merge(&mut body, json!({"id": id, "name": id.rsplit('/').next(), "type": kind}));
        self.resources.insert(id.to_lowercase(), body);
        Ok(work)
    }

    /// Checks a new VM, adds what Azure adds, and makes its OS disk.
    fn complete_vm(&mut self, vm: &mut Value) -> Result<Work, Answer> {
        let custom_data =
            vm["properties"]["osProfile"].as_object_mut().and_then(|it| it.remove("customData")).unwrap_or_default();
        let custom_data = BASE64_STANDARD.decode(text(&custom_data)).ok().filter(|it| it.len() <= CUSTOM_DATA_BYTES);
        let custom_data =
            custom_data.ok_or(invalid("Custom data must be in Base64, with at most 87380 characters."))?;
        let (properties, storage) = (&vm["properties"], &vm["properties"]["storageProfile"]);
        let image =
            ["publisher", "offer", "sku", "version"].map(|part| text(&storage["imageReference"][part])).join(":");
        let disk = Azure::id(&format!("Microsoft.Compute/disks/{}", text(&storage["osDisk"]["name"])));
        for (holds, fault) in [
            (
                vm["location"] == LOCATION && SIZES.contains(&text(&properties["hardwareProfile"]["vmSize"])),
                "There is no such size.",
            ),
            (image == catalogue::IMAGE, "The image is not available."),
            (
                storage["osDisk"]["createOption"] == "FromImage" && storage["osDisk"]["managedDisk"]["id"].is_null(),
                "It needs a new disk.",
            ),
            (
                !self.resources.contains_key(&disk.to_lowercase()),
                "The disk exists. Only CreateOption.Attach is supported.",
            ),
            (
                items(&storage["dataDisks"]).all(|it| it["createOption"] == "Attach"),
                "A data disk that exists must be attached.",
            ),
            (items(&properties["networkProfile"]["networkInterfaces"]).count() > 0, "It needs a network interface."),
        ] {
            holds.then_some(()).ok_or(invalid(fault))?;
        }
        for (key, _) in attachments(vm) {
            self.resources.get(&key).ok_or(Azure::error(404, "NotFound", &format!("Resource {key} not found.")))?;
            self.user_of(&key).map_or(Ok(()), |_| Err(Azure::error(400, "NicInUse", "It is used by another VM.")))?;
        }
        let (least, size) = (self.image_gb, storage["osDisk"]["diskSizeGB"].as_u64().unwrap_or(self.image_gb));
        if size < least {
            let message = format!(
                "The specified disk size {size} GB is smaller than the size of the corresponding disk in the VM image: {least} GB."
            );
            return Err(Azure::error(409, "OperationNotAllowed", &message));
        }
        let made = json!({"id": disk, "name": storage["osDisk"]["name"], "properties": {"diskSizeGB": size}});
        self.resources.insert(disk.to_lowercase(), made);
        let os_disk =
            json!({"osType": "Linux", "caching": "ReadWrite", "diskSizeGB": size, "managedDisk": {"id": disk}});
        let added = json!({
            "vmId": Uuid::new_v4().to_string(),
            "timeCreated": "2026-01-01T00:00:00+00:00",
            "power": null,
            "osProfile": {"requireGuestProvisionSignal": true, "allowExtensionOperations": true},
            "storageProfile": {"osDisk": os_disk, "imageReference": {"exactVersion": catalogue::VERSION}},
        });
        merge(&mut vm["properties"], added);
        if vm["properties"]["storageProfile"]["dataDisks"].is_null() {
            vm["properties"]["storageProfile"]["dataDisks"] = json!([]);
        }
        Ok(Work::Launch { custom_data })
    }

    pub fn status(&mut self, number: usize) -> Answer {
        let Some(operation) = self.operations.get_mut(number) else {
            return Azure::error(404, "NotFound", "It is not known.");
        };
        self.early_polls += usize::from(Instant::now() < operation.next_poll);
        match operation.ending {
            Some(Ok(())) => Answer::new(200, json!({"status": "Succeeded"})),
            Some(Err(code)) => {
                Answer::new(200, json!({"status": "Failed", "error": {"code": code, "message": "It has failed."}}))
            }
            None => {
                operation.next_poll = Instant::now() + Duration::from_secs(self.retry_after);
                Answer::new(200, json!({"status": "InProgress"})).with("retry-after", self.retry_after)
            }
        }
    }

    pub fn finish_all(&mut self) {
        self.operations.iter_mut().for_each(|operation| operation.due = Instant::now());
        self.work();
    }

    pub fn work(&mut self) {
        for number in 0..self.operations.len() {
            let Operation { key, work, due, ending, .. } = &self.operations[number];
            if ending.is_none() && *due <= Instant::now() {
                self.operations[number].ending = Some(self.finish(&key.clone(), work.clone()));
            }
        }
    }

    fn finish(&mut self, key: &str, work: Work) -> Result<(), &'static str> {
        let resource = self.resources.get_mut(key).ok_or("NotFound")?;
        let (attached, properties) = (attachments(resource), &mut resource["properties"]);
        let server = text(&properties["vmId"]).to_owned();
        properties["provisioningState"] = json!("Succeeded");
        match work {
            Work::Launch { .. } if properties["hardwareProfile"]["vmSize"].as_str() == self.sold_out.as_deref() => {
                properties["provisioningState"] = json!("Failed");
                return Err("ZonalAllocationFailed");
            }
            Work::Launch { custom_data } => {
                self.fleet.install(&server, &custom_data).map_err(|_| "OSProvisioningClientError")?;
                properties["power"] = json!("running");
            }
            Work::Switch(verb) => {
                self.fleet.apply(verb, &server);
                properties["power"] = json!(if verb == "off" { "stopped" } else { "running" });
            }
            Work::Delete => {
                self.fleet.apply("delete", &server);
                self.resources.retain(|other, _| other != key && !attached.contains(&(other.clone(), true)));
            }
            Work::Settle => {}
        }
        Ok(())
    }
}
