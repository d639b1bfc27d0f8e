//! The generated CRDs, and what the API server refuses because of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use machineops_crds::{MachineAllocation, MachineClass, MachineOperation};
use machineops_lab::{LabConfig, Servers};
use serde_json::json;

use crate::support::World;

#[test]
fn the_committed_crds_are_those_of_the_types() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("crds/yaml");
    let documents = machineops::crd_yaml::documents().unwrap();
    let generated: BTreeMap<_, _> =
        documents.into_iter().map(|(name, yaml)| (folder.join(format!("{name}.yaml")), yaml)).collect();
    if std::env::var_os("UPDATE_CRDS").is_some() {
        generated.iter().for_each(|(path, yaml)| fs::write(path, yaml).unwrap());
    }
    let paths = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let committed: BTreeMap<_, _> = paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect();
    assert!(committed == generated, "crds/yaml is stale: run `UPDATE_CRDS=1 hack/test committed_crds`");
}

#[tokio::test]
async fn the_api_server_refuses_what_cannot_work() {
    let world = World::empty(LabConfig { servers: Servers::Simulated(0), ..LabConfig::default() }).await;
    world
        .lab
        .apply(&machineops::crd_yaml::documents().unwrap().into_iter().map(|(_, yaml)| yaml).collect::<String>())
        .await
        .unwrap();
    let bmc = |url: &str, tls| json!({"redfish": {"url": url, "credentialsRef": {"name": "bmc"}, "tls": tls}});
    let cases = [
        ("Host", bmc("http://bmc.invalid", json!({})), "tls.insecure"),
        ("Host", bmc("https://admin:secret@bmc.invalid", json!({})), "spec.redfish.url"),
        ("Host", bmc("https://bmc.invalid", json!({"insecure": true, "caBundleRef": {"name": "ca"}})), "only one of"),
        ("Host", json!({"rootDisk": {"serail": "A1"}}), "serail"),
        ("MachineConfiguration", json!({"template": {"host": {"imageChecksum": "abc"}}}), "imageChecksum"),
        ("MachineOperation", json!({"operationKind": "HostRelease", "machineRef": "a"}), "allocationRef is required"),
        ("MachineOperation", json!({"operationKind": "HostPowerOn", "machineRef": "a", "hostRef": "b"}), "only one of"),
        ("MachineOperation", json!({"operationKind": "HostPowerOn", "hostRef": "a", "timeout": "soon"}), "timeout"),
    ];
    for (kind, spec, word) in cases {
        let error = world.try_create(kind, "bad", spec).await.unwrap_err().to_string();
        assert!(error.contains(word), "{word} in {error}");
    }

    world.create("MachineAllocation", "a", json!({"classRef": {"name": "c"}, "lifecycle": "Released"})).await;
    world.create("MachineClass", "c", json!({"provider": "Redfish", "configurationRef": {"name": "w"}})).await;
    world
        .create("MachineOperation", "o", json!({"operationKind": "HostPowerOn", "hostRef": "h", "cancel": true}))
        .await;
    let edits = [
        world.try_patch::<MachineAllocation>("a", json!({"spec": {"lifecycle": "Active"}})).await.err(),
        world.try_patch::<MachineAllocation>("a", json!({"spec": {"classRef": {"name": "d"}}})).await.err(),
        world.try_patch::<MachineClass>("c", json!({"spec": {"provider": "SSH"}})).await.err(),
        world.try_patch::<MachineOperation>("o", json!({"spec": {"hostRef": "other"}})).await.err(),
        world.try_patch::<MachineOperation>("o", json!({"spec": {"operationKind": "HostReplace"}})).await.err(),
        world.try_patch::<MachineOperation>("o", json!({"spec": {"cancel": false}})).await.err(),
    ];
    for (index, refusal) in edits.iter().enumerate() {
        assert!(
            refusal.as_ref().is_some_and(|refusal| refusal.to_string().contains("cannot be")),
            "{index}: {refusal:?}"
        );
    }
}
