use std::fs;

use serde_json::{Value, json};

use crate::support::{World, offline};

#[tokio::test]
async fn every_upstream_manifest_converts_to_objects_that_the_api_server_accepts() {
    let Some(folder) = std::env::var_os("MACHINEOPS_UPSTREAM_MANIFESTS") else {
        return eprintln!("skipped: MACHINEOPS_UPSTREAM_MANIFESTS is not set");
    };
    // With no operator, nothing calls the addresses in them.
    let world = World::bare(json!({})).await;
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut kinds = std::collections::BTreeSet::new();
    for file in files.filter(|path| path.extension().is_some_and(|it| it == "yaml")) {
        let converted = offline(&format!("convert -f {}", file.display())).await.succeeded();
        assert!(!converted.contains("unbounded-") && !converted.contains("allowErase"), "{converted}");
        let filled = converted.replace("<consumer-uid>", "uid-1").replace("<provider-name>", "Example");
        fs::write(world.lab.dir().join("converted.yaml"), &filled).unwrap();
        let stored = world.json("create --validate=strict -f converted.yaml").await;
        let printed: Value = serde_saphyr::from_str(&filled).unwrap();
        assert!(
            printed["spec"].as_object().unwrap().iter().all(|(key, value)| stored["spec"][key] == *value),
            "{stored:#}"
        );
        kinds.insert(stored["kind"].as_str().unwrap().to_owned());
        world.kubectl("delete -f converted.yaml").await.succeeded();
    }
    assert_eq!(kinds.len(), 7, "{kinds:?}");
}

#[tokio::test]
async fn a_bare_metal_host_becomes_one_that_is_read_and_not_offered() {
    let mut world = World::empty(Default::default()).await;
    world.start_operator(&[]).await;
    let bmc = json!({"address": world.bmc().url().replace("https", "redfish-virtualmedia"), "credentialsName": "bmc"});
    let spec = json!({"online": true, "bmc": bmc, "rootDeviceHints": {"minSizeGigabytes": 1}, "automatedCleaningMode": "disabled"});
    let file = world.lab.dir().join("metal3.json");
    fs::write(
        &file,
        json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": "n1"}, "spec": spec})
            .to_string(),
    )
    .unwrap();
    let finished = offline(&format!("convert -f {}", file.display())).await;
    assert!(finished.stderr.contains("Warning: BareMetalHost n1: spec.online is not carried over"), "{finished:#?}");
    world.lab.apply(world.lab.manifests().split("---").next().unwrap()).await.unwrap();
    world.lab.apply(&finished.succeeded()).await.unwrap();
    world.host_becomes("n1", machineops_crds::HostState::Registered).await;
}
