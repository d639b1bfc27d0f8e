//! Metal3's BareMetalHost.

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use machineops_crds::{
    Erase, ErasePolicy, Host, HostSpec, MachineConfiguration, Management, NameRef, Network, RedfishSpec, RootDisk,
    TlsSpec,
};
use machineops_install_protocol::Mac;
use serde_json::{Value, json};

use super::source::Source;
use super::upstream::disk_at;
use crate::cli::bmc_address;

pub fn convert(source: &mut Source) -> Result<Vec<Value>> {
    let is_detached = source.remove("/metadata/annotations/baremetalhost.metal3.io~1detached").is_some();
    let management = match (is_detached, source.take("/spec/externallyProvisioned")?) {
        (true, _) => Management::Unmanaged,
        (false, Some(true)) => Management::Manual,
        (false, _) => Management::Managed,
    };
    let policy = source.take_as("/spec/automatedCleaningMode", |mode| match mode {
        "disabled" => Some(ErasePolicy::None),
        "metadata" => Some(ErasePolicy::Metadata),
        _ => None,
    });
    source.take_as("/spec/bootMode", |mode| (mode == "UEFI").then_some(()));
    source.take_as("/spec/architecture", |architecture| (architecture == "x86_64").then_some(()));
    let mac = source.take_as("/spec/bootMACAddress", |mac| Some(mac.parse::<Mac>().ok()?.to_string()));
    let spec = HostSpec {
        redfish: redfish(source)?,
        root_disk: Some(root_disk(source)?).filter(|disk| *disk != RootDisk::default()),
        network: mac.map(|mac| Network { mac: Some(mac), ..Network::default() }),
        erase: policy.map(|policy| Erase { policy: Some(policy), disks: None }),
        management,
        ..HostSpec::default()
    };
    let host = Host { metadata: source.metadata("metal3.io")?, spec, status: None };
    Ok([json!(host)].into_iter().chain(configuration(source)?).collect())
}

fn redfish(source: &mut Source) -> Result<Option<RedfishSpec>> {
    // With no scheme, Metal3 speaks IPMI.
    let address =
        source.take_as("/spec/bmc/address", |text| bmc_address::parse(text).ok().filter(|_| text.contains("://")));
    let Some(address) = address else {
        source.note("it has no Redfish address: give the Host spec.redfish or spec.ssh");
        return Ok(None);
    };
    let name = source.text("/spec/bmc/credentialsName").unwrap_or_else(|| "bmc".to_owned());
    source.note(format!("the Secret {name} must be in the namespace {}", source.namespace));
    let insecure =
        source.take("/spec/bmc/disableCertificateVerification")? == Some(true) || address.url.starts_with("http://");
    Ok(Some(RedfishSpec {
        url: address.url,
        system: address.system,
        credentials_ref: NameRef { name },
        tls: insecure.then(|| TlsSpec { insecure, ..TlsSpec::default() }),
        boot_target: None,
    }))
}

/// A hint that is lost cannot lead to another disk, since the rest must still fit exactly one.
fn root_disk(source: &mut Source) -> Result<RootDisk> {
    let at = |hint: &str| format!("/spec/rootDeviceHints/{hint}");
    let named = source.take_as(&at("deviceName"), disk_at).unwrap_or_default();
    Ok(RootDisk {
        serial: source.text(&at("serialNumber")),
        wwn: source.text(&at("wwnWithExtension")).or_else(|| source.text(&at("wwn"))).or(named.wwn),
        model: source.text(&at("model")),
        by_path: named.by_path,
        // Ironic counts in GiB.
        min_size: source.take::<u64>(&at("minSizeGigabytes"))?.map(|size| Quantity(format!("{size}Gi"))),
        max_size: None,
        rotational: source.take(&at("rotational"))?,
    })
}

/// Only for a disk image whose SHA-256 stands in the object itself.
fn configuration(source: &mut Source) -> Result<Option<Value>> {
    let is_disk = source.rest.pointer("/spec/image/format").is_none_or(|format| format == "raw" || format == "qcow2");
    if !is_disk || source.name.len() > 63 || !source.has("/spec/image/url") {
        return Ok(None);
    }
    let is_sha256 = |digest: &str| hex::decode(digest).is_ok_and(|bytes| bytes.len() == 32);
    let Some(digest) = source.take_as("/spec/image/checksum", |it| is_sha256(it).then(|| it.to_lowercase())) else {
        return Ok(None);
    };
    ["/spec/image/format", "/spec/image/checksumType"].iter().for_each(|pointer| drop(source.remove(pointer)));
    let host = json!({"image": source.text("/spec/image/url"), "imageChecksum": format!("sha256:{digest}")});
    let spec = serde_json::from_value(json!({"template": {"host": host}}))?;
    Ok(Some(json!(MachineConfiguration::new(&source.name, spec))))
}
