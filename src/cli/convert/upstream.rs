//! Upstream's kinds. Most differ only in their group. A Machine that is a server becomes a Host.

use std::collections::BTreeSet;

use anyhow::Result;
use kube::Resource;
use machineops_crds::{
    ConfigMapRef, Host, HostSpec, Machine, MachineAllocation, MachineClass, MachineConfiguration, MachineOperation,
    MachineOperationCredential, NameRef, Network, RedfishSpec, RootDisk, Site, SiteSpec, SshSpec, TlsSpec,
};
use serde_json::{Value, json};

use super::source::Source;
use crate::cli::bmc_address;
use crate::cli::host::row::with_prefix_length;

pub const GROUP: &str = "unbounded-cloud.io";
const NETBOOT: [&str; 2] = ["/spec/host/netboot", "/spec/pxe"];

pub fn becomes_host(source: &Source) -> bool {
    let is_in_cloud = ["/spec/host/external", "/spec/host/azure", "/spec/provider"].iter().any(|it| source.has(it));
    let is_server = source.has("/spec/ssh") || NETBOOT.iter().any(|it| source.has(it));
    source.kind == "Machine" && is_server && !is_in_cloud
}

/// `hosts` are the Machines that become Hosts.
pub fn convert(source: &mut Source, hosts: &BTreeSet<String>) -> Result<Vec<Value>> {
    if source.has("/spec/allocationRef") || (source.kind == "MachineAllocation" && source.has("/status")) {
        return Ok(source.leave_out("it is an allocation's that has run. Use `kubectl machine adopt` for its Node"));
    }
    ["/spec", "/metadata/labels"].iter().for_each(|it| source.rest.pointer_mut(it).into_iter().for_each(rename_keys));
    let name = source.name.clone();
    let object = match source.kind.as_str() {
        "Machine" if becomes_host(source) => with_metadata(Host::new(&name, host(source)?), source)?,
        "Machine" => with_metadata(Machine::new(&name, source.take_known("/spec")?), source)?,
        "MachineOperation" => with_metadata(operation(source, hosts)?, source)?,
        "MachineConfiguration" => with_metadata(MachineConfiguration::new(&name, source.take_known("/spec")?), source)?,
        "Site" => with_metadata(Site::new(&name, SiteSpec::default()), source)?,
        "MachineClass" => {
            let mut class = MachineClass::new(&name, source.take_known("/spec")?);
            let files = class.spec.bootstrap.iter_mut().flat_map(|bootstrap| &mut bootstrap.files_ref);
            for ConfigMapRef { namespace, name } in
                class.spec.provider_config_ref.iter_mut().map(|it| &mut it.config_map).chain(files)
            {
                move_home(source, "ConfigMap", name, namespace);
            }
            if let Some(version) = class.spec.configuration_ref.version.take() {
                source.note(format!(
                    "spec.configurationRef.version ({version}) is not carried over, since versions are numbered afresh"
                ));
            }
            with_metadata(class, source)?
        }
        "MachineAllocation" => {
            let mut allocation = MachineAllocation::new(&name, source.take_known("/spec")?);
            if allocation.spec.class_ref.uid.take().is_some() {
                source.note("spec.classRef.uid is not carried over, since the class gets a new one");
            }
            with_metadata(allocation, source)?
        }
        "MachineOperationCredential" => {
            let mut credential = MachineOperationCredential::new(&name, source.take_known("/spec")?);
            if let Some(secret) = &mut credential.spec.auth.secret_ref {
                move_home(source, "Secret", secret.name.as_deref().unwrap_or_default(), &mut secret.namespace);
            }
            with_metadata(credential, source)?
        }
        "MachineConfigurationVersion" => return Ok(source.leave_out("its MachineConfiguration makes versions")),
        _ => return Ok(source.leave_out("it has no counterpart")),
    };
    Ok(vec![object])
}

fn with_metadata(mut object: impl Resource + serde::Serialize, source: &mut Source) -> Result<Value> {
    *object.meta_mut() = source.metadata(GROUP)?;
    Ok(json!(object))
}

/// Of labels and taints, wherever they stand.
fn rename_keys(value: &mut Value) {
    let renamed = |text: &str| Some(format!("machineops.dev/{}", text.strip_prefix(GROUP)?.strip_prefix('/')?));
    match value {
        Value::String(text) => *text = renamed(text).unwrap_or(std::mem::take(text)),
        Value::Array(items) => items.iter_mut().for_each(rename_keys),
        Value::Object(fields) => {
            *fields =
                std::mem::take(fields).into_iter().map(|(key, field)| (renamed(&key).unwrap_or(key), field)).collect();
            fields.values_mut().for_each(rename_keys);
        }
        _ => {}
    }
}

/// The operator reads nothing outside its own namespace.
fn move_home(source: &mut Source, kind: &str, name: &str, namespace: &mut Option<String>) {
    if let Some(old) = namespace.replace(source.namespace.to_owned()).filter(|old| old != source.namespace) {
        source.note(format!("copy the {kind} {name} from the namespace {old} to {}", source.namespace));
    }
}

fn operation(source: &mut Source, hosts: &BTreeSet<String>) -> Result<MachineOperation> {
    if let Some(kind) = source.rest.pointer_mut("/spec/operationKind").filter(|kind| *kind == "HostReboot") {
        *kind = json!("HostHardReboot");
    }
    let mut operation = MachineOperation::new(&source.name.clone(), source.take_known("/spec")?);
    operation.spec.host_ref = operation.spec.machine_ref.take_if(|name| hosts.contains(name));
    if source.has("/status") {
        operation.spec.cancel = true;
        source.note("it has been started once, so it gets cancel: true and never runs here");
    }
    if operation.spec.machine_selector.is_some() {
        source.note("it works on one Machine at a time, and stops at the first failure: see spec.rollout");
    }
    Ok(operation)
}

fn host(source: &mut Source) -> Result<HostSpec> {
    let mut spec = HostSpec::default();
    if source.has("/spec/ssh") {
        let mut ssh: SshSpec = source.take_known("/spec/ssh")?;
        for key in [&mut ssh.server].into_iter().chain(&mut ssh.bastion).flat_map(|it| &mut it.private_key_ref) {
            move_home(source, "Secret", &key.name, &mut key.namespace);
        }
        spec.ssh = Some(ssh);
    }
    if let Some(netboot) = NETBOOT.into_iter().find(|it| source.has(it)) {
        spec.redfish = redfish(source, &format!("{netboot}/redfish"));
        spec.network = network(source, &format!("{netboot}/dhcpLeases/0"))?;
        spec.root_disk = source.take_as(&format!("{netboot}/targetDisk"), disk_at);
    }
    if spec.redfish.is_none() && spec.ssh.is_none() {
        source.note("it has no way to reach the server: give the Host spec.redfish or spec.ssh");
    }
    source.note("it becomes a Host. Its image and Kubernetes settings belong in a MachineConfiguration");
    Ok(spec)
}

fn redfish(source: &mut Source, at: &str) -> Option<RedfishSpec> {
    let address = source.take_as(&format!("{at}/url"), |url| bmc_address::parse(url).ok())?;
    let name = source.text(&format!("{at}/passwordRef/name")).unwrap_or_else(|| "bmc".to_owned());
    let [username, _, _] =
        ["username", "passwordRef/namespace", "passwordRef/key"].map(|it| source.text(&format!("{at}/{it}")));
    source.note(format!(
        "the Secret {name} must be in the namespace {}, with the keys username ({}) and password",
        source.namespace,
        username.unwrap_or_default()
    ));
    let fingerprint = source.take_as("/status/redfish/certFingerprint", |text| {
        let digits = text.trim_start_matches("sha256:").replace(':', "").to_lowercase();
        hex::decode(&digits).is_ok_and(|bytes| bytes.len() == 32).then(|| format!("sha256:{digits}"))
    });
    let insecure = address.url.starts_with("http://");
    let tls = TlsSpec { fingerprint: fingerprint.filter(|_| !insecure), insecure, ca_bundle_ref: None };
    Some(RedfishSpec {
        url: address.url,
        credentials_ref: NameRef { name },
        system: source.text(&format!("{at}/deviceID")).or(address.system),
        tls: Some(tls).filter(|tls| *tls != TlsSpec::default()),
        boot_target: None,
    })
}

/// Upstream's lease is a fixed address, which it serves by DHCP.
fn network(source: &mut Source, at: &str) -> Result<Option<Network>> {
    if !source.has(at) {
        return Ok(None);
    }
    let [mac, address, mask, gateway] =
        ["mac", "ipv4", "subnetMask", "gateway"].map(|it| source.text(&format!("{at}/{it}")));
    let address = with_prefix_length(&format!("{}/{}", address.unwrap_or_default(), mask.unwrap_or_default()));
    let network = Network {
        mac,
        addresses: Some(vec![address]),
        gateway,
        dns: source.take(&format!("{at}/dns"))?,
        ..Network::default()
    };
    crate::media::network::parse(&network)
        .map_err(|why| anyhow::anyhow!("its first DHCP lease is not valid: {why}"))?;
    Ok(Some(network))
}

/// A name such as `/dev/sda` may be another disk at the next boot.
pub fn disk_at(path: &str) -> Option<RootDisk> {
    let after = |prefix| path.strip_prefix(prefix).map(str::to_owned);
    let disk =
        RootDisk { by_path: after("/dev/disk/by-path/"), wwn: after("/dev/disk/by-id/wwn-"), ..RootDisk::default() };
    Some(disk).filter(|disk| *disk != RootDisk::default())
}
