//! The generated CRDs, and what the API server refuses because of them.

use std::fs;
use std::path::Path;

use machineops_crds::Machine;
use machineops_lab::{LabConfig, Servers};
use serde_json::{Value, json};

use crate::support::{ROOT, World, assert_committed};

#[test]
fn the_committed_crds_are_those_of_the_types() {
    let documents = machineops::crd_yaml::documents().unwrap();
    for (name, yaml) in &documents {
        assert_committed(&format!("crds/yaml/{name}.yaml"), yaml, str::to_owned);
    }
    assert_eq!(fs::read_dir(Path::new(ROOT).join("crds/yaml")).unwrap().count(), documents.len());
}

async fn api_server() -> World {
    World::empty(LabConfig { servers: Servers::Simulated(0), ..LabConfig::default() }).await
}

#[tokio::test]
async fn the_api_server_refuses_what_cannot_work() {
    let world = api_server().await;
    let crds: String = machineops::crd_yaml::documents().unwrap().into_iter().map(|(_, yaml)| yaml).collect();
    world.lab.apply(&crds).await.unwrap();
    let bmc = |url: &str, tls| json!({"redfish": {"url": url, "credentialsRef": {"name": "bmc"}, "tls": tls}});
    let artifact = |url: &str, digit: &str| {
        let bootstrap = json!({"agentArtifact": {"url": url, "sha256": digit.repeat(64)}});
        json!({"provider": "P", "configurationRef": {"name": "w"}, "bootstrap": bootstrap})
    };
    let owned =
        |kind: &str, key: &str, value| json!({"operationKind": kind, "allocationRef": {"name": "a"}, key: value});
    let cases = [
        ("Host", bmc("http://bmc.invalid", json!({})), "tls.insecure"),
        ("Host", bmc("https://admin:secret@bmc.invalid", json!({})), "spec.redfish.url"),
        ("Host", bmc("https://bmc.invalid", json!({"insecure": true, "caBundleRef": {"name": "ca"}})), "only one of"),
        ("Machine", json!({"host": {"name": "h", "external": {"provider": "P"}}}), "only one of"),
        ("Machine", json!({"host": {"azure": {"resourceID": "r"}}, "providerID": "i"}), "only one of"),
        ("Machine", json!({"fenced": true}), "fenced needs allocationRef"),
        ("Machine", json!({"isolation": "vm"}), "nspawn"),
        (
            "MachineAllocation",
            json!({"classRef": {"name": "c"}, "requirements": [{"key": "a", "operator": "Exists", "minValues": 0}]}),
            "minValues",
        ),
        ("MachineClass", artifact("http://a.invalid/b", "0"), "agentArtifact.url"),
        ("MachineClass", artifact("https://me@a.invalid/b", "0"), "agentArtifact.url"),
        ("MachineClass", artifact("https://a.invalid/b?c", "0"), "agentArtifact.url"),
        ("MachineClass", artifact("file:///a#b", "0"), "agentArtifact.url"),
        ("MachineClass", artifact(&format!("file:///{}", "a".repeat(2048)), "0"), "agentArtifact.url"),
        ("MachineClass", artifact("file:///a", "A"), "agentArtifact.sha256"),
        ("MachineConfiguration", json!({"template": {"host": {"imageChecksum": "abc"}}}), "imageChecksum"),
        ("MachineConfiguration", json!({"template": {}, "revisionHistoryLimit": -1}), "revisionHistoryLimit"),
        ("MachineConfigurationVersion", json!({"template": {}, "version": 0}), "spec.version"),
        ("MachineOperation", json!({"operationKind": "HostRelease", "machineRef": "a"}), "allocationRef is required"),
        ("MachineOperation", owned("HostPowerOn", "machineRef", json!("m")), "refused for other kinds"),
        ("MachineOperation", owned("HostRelease", "machineSelector", json!({})), "need machineRef"),
        ("MachineOperation", owned("HostAllocate", "ttlSecondsAfterFinished", json!(1)), "take no TTL"),
        ("MachineOperation", json!({"operationKind": "HostPowerOn", "machineRef": "a", "hostRef": "b"}), "only one of"),
        ("MachineOperation", json!({"operationKind": "HostPowerOn", "hostRef": "a", "timeout": "soon"}), "timeout"),
    ];
    for (kind, spec, word) in cases {
        let error = world.try_create(kind, "bad", spec).await.unwrap_err().to_string();
        assert!(error.contains(word), "{word} in {error}");
    }
}

#[tokio::test]
async fn a_misspelt_key_of_a_disk_or_network_setting_is_refused_also_without_strict_validation() {
    let world = api_server().await;
    world.create("Host", "h", json!({})).await;
    world.create("MachineClass", "c", json!({"provider": "Redfish", "configurationRef": {"name": "w"}})).await;
    for object in ["host/h", "mcls/c"] {
        // A patch is never validated strictly.
        let patch =
            async |spec| world.kubectl(&format!("patch {object} --type merge -p {}", json!({"spec": spec}))).await;
        for (spec, field, key) in [
            (json!({"rootDisk": {"serail": "A1", "minSize": "1Gi"}}), "spec.rootDisk", "serial"),
            (json!({"erase": {"Policy": "Secure"}}), "spec.erase", "policy"),
            (json!({"network": {"vlanID": 7}}), "spec.network", "vlan"),
            (json!({"network": {"bond": {"mod": "802.3ad"}}}), "spec.network.bond", "mode"),
        ] {
            patch(spec).await.failed_with(&[field, "misspelt", key]);
        }
        let network = json!({"vlan": 7, "bond": {"mode": "802.3ad"}});
        patch(json!({"rootDisk": {"serial": "A1"}, "erase": {"policy": "Secure"}, "network": network}))
            .await
            .succeeded();
    }
}

#[tokio::test]
async fn fields_that_are_immutable_or_one_way_stay_so() {
    let world = api_server().await;
    let objects = [
        ("MachineAllocation", "a", json!({"classRef": {"name": "c"}, "lifecycle": "Released"})),
        ("MachineClass", "c", json!({"provider": "Redfish", "configurationRef": {"name": "w"}})),
        ("MachineOperation", "o", json!({"operationKind": "HostPowerOn", "hostRef": "h", "cancel": true})),
        (
            "MachineOperation",
            "own",
            json!({"operationKind": "HostAllocate", "machineRef": "m", "allocationRef": {"name": "a"}}),
        ),
        ("Machine", "m", json!({"allocationRef": {"name": "a"}, "fenced": true})),
        ("Machine", "vm", json!({"host": {"azure": {"resourceID": "r"}}})),
    ];
    for (kind, name, spec) in objects {
        world.create(kind, name, spec).await;
    }
    let patch = async |object: &str, part: &str, value: Value| {
        let subresource = if part == "status" { " --subresource status" } else { "" };
        world.kubectl(&format!("patch {object}{subresource} --type merge -p {}", json!({part: value}))).await
    };
    patch("mop/own", "status", json!({"allocation": {"zone": "a"}})).await.succeeded();
    let edits = [
        ("malloc/a", json!({"lifecycle": "Active"})),
        ("malloc/a", json!({"classRef": {"name": "d"}})),
        ("malloc/a", json!({"consumerRef": {"kind": "K", "name": "n"}})),
        ("malloc/a", json!({"resources": {"cpu": "1"}})),
        ("malloc/a", json!({"requirements": [{"key": "a", "operator": "Exists"}]})),
        ("malloc/a", json!({"nodeTemplate": {}})),
        ("mcls/c", json!({"provider": "SSH"})),
        ("mcls/c", json!({"siteRef": {"name": "s"}})),
        ("mop/o", json!({"hostRef": "other"})),
        ("mop/o", json!({"operationKind": "HostReplace"})),
        ("mop/o", json!({"cancel": false})),
        ("mop/o", json!({"parameters": {"a": "b"}})),
        ("mop/own", json!({"machineRef": "other"})),
        ("mop/own", json!({"allocationRef": {"uid": "u"}})),
        ("mop/own", json!({"timeout": "1h"})),
        ("mach/m", json!({"fenced": false})),
        ("mach/vm", json!({"host": {"azure": {"resourceID": "s"}}})),
    ];
    for (object, edit) in edits {
        patch(object, "spec", edit).await.failed_with(&["cannot be"]);
    }
    patch("mach/vm", "spec", json!({"allocationRef": {"name": "a"}})).await.failed_with(&["at creation or never"]);
    patch("mop/own", "status", json!({"allocation": {"zone": "b"}})).await.failed_with(&["cannot be changed"]);
    patch("mop/o", "status", json!({"allocation": {}})).await.failed_with(&["only for HostAllocate"]);
    let azure = world.get::<Machine>("vm").await.unwrap().instance().unwrap();
    assert_eq!((&*azure.provider, azure.provider_id.as_deref()), ("AzureVM", Some("r")));
}

#[test]
fn each_kind_has_upstreams_short_name_and_columns() {
    let want = [
        ("Machine", "mach", "Host,Phase,K8s Version,Age"),
        ("MachineOperation", "mop", "Machine,Operation,Phase,Message,Age"),
        ("MachineClass", "mcls", "Site,Provider,Ready,Age"),
        ("MachineAllocation", "malloc", "Class,Lifecycle,Allocated,Node,Age"),
        ("MachineOperationCredential", "mocred", "Age"),
        ("MachineConfiguration", "mc", "Latest Version,Update Strategy,Age"),
        ("MachineConfigurationVersion", "mcv", "Configuration,Version,Deployed,Machines,Age"),
    ];
    for (kind, short_name, columns) in want {
        let spec = machineops_crds::all().into_iter().find(|crd| crd.spec.names.kind == kind).unwrap().spec;
        assert_eq!((&*spec.scope, spec.names.short_names.unwrap()), ("Cluster", vec![short_name.to_owned()]));
        let mut ours = spec.versions[0].additional_printer_columns.iter().flatten();
        assert!(columns.split(',').all(|name| ours.any(|column| column.name == name)), "{kind}");
    }
}
