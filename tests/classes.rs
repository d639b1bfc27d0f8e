//! A class's inputs, revision and offerings.

use std::time::{Duration, SystemTime};

use machineops_crds::{MachineClass, MachineConfiguration, MachineOperationCredential, Site};
use machineops_lab::OPERATOR_NAMESPACE;
use machineops_provider_sdk::{ExposeSecret, ProviderError};
use serde_json::{Value, json};

use crate::support::cloud::{CloudWorld, offering};
use crate::support::{reason, until};

async fn revision(world: &CloudWorld, class: &str) -> String {
    let is_current =
        |it: &MachineClass| it.status.as_ref().is_some_and(|own| own.observed_generation == it.metadata.generation);
    world.wait_for(class, "is resolved", is_current).await.status.unwrap().resolved_revision.unwrap()
}

#[tokio::test]
async fn a_class_shows_the_first_fault_of_its_inputs() {
    let world = CloudWorld::start(&[]).await;
    let config_map = |name: &str, more: Value| {
        let mut map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": OPERATOR_NAMESPACE}});
        map.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        map
    };
    world.apply(config_map("mutable", json!({"data": {"run": "true"}}))).await;
    world
        .apply(config_map("binary", json!({"immutable": true, "data": {"run": "true"}, "binaryData": {"a": "AA=="}})))
        .await;
    world.create_config_map("blank", json!({"run": " \n"})).await;
    world.create_config_map("good", json!({"run": "true"})).await;
    world.create("MachineConfigurationVersion", "stray-v1", json!({"version": 2, "template": {}})).await;

    // All is wrong at first. Each repair brings the next fault to light.
    let wrong = json!({
        "siteRef": {"name": "west"},
        "providerConfigRef": {"kind": "Secret", "name": "absent", "namespace": "default"},
        "bootstrap": {"filesRef": {"name": "absent", "namespace": "default"}},
        "configurationRef": {"name": "vm", "version": 9},
        "hostSelector": {},
    });
    world.create_class("c", wrong).await;
    world.class_shows("c", "Ready", "SiteNotFound").await;
    world.create("Site", "west", json!({})).await;
    let files = |reference: Value| json!({"bootstrap": {"filesRef": reference}});
    let repairs = [
        ("HostSelectorInvalid", json!({"hostSelector": null})),
        ("ProviderConfigInvalid", json!({"providerConfigRef": {"kind": "ConfigMap"}})),
        ("ProviderConfigForbidden", json!({"providerConfigRef": {"namespace": OPERATOR_NAMESPACE}})),
        ("ProviderConfigNotFound", json!({"providerConfigRef": {"name": "mutable"}})),
        ("ProviderConfigNotImmutable", json!({"providerConfigRef": {"name": "binary"}})),
        ("ProviderConfigInvalid", json!({"providerConfigRef": {"name": "good"}})),
        ("BootstrapFilesForbidden", files(json!({"namespace": null}))),
        ("BootstrapFilesNotFound", files(json!({"name": "mutable"}))),
        ("BootstrapFilesNotImmutable", files(json!({"name": "blank"}))),
        ("BootstrapFilesInvalid", files(json!({"name": "good"}))),
        ("ConfigurationNotFound", json!({"configurationRef": {"name": "stray", "version": 1}})),
        ("ConfigurationMismatch", json!({"configurationRef": {"name": "vm"}})),
    ];
    for (want, repair) in repairs {
        let class = world.class_shows("c", "Ready", want).await;
        assert_eq!(reason(class.conditions(), "OfferingsCurrent"), "ClassNotReady");
        world.patch::<MachineClass>("c", json!({"spec": repair})).await;
    }
    world.class_shows("c", "Ready", "AuthNotFound").await;
    world.create_credential("first").await;
    let status = world.class_shows("c", "Ready", "Resolved").await.status.unwrap();
    assert_eq!([status.site.clone().unwrap().name, status.credential.clone().unwrap().name], ["west", "west"]);
    assert_eq!(status.provider_config.as_ref().unwrap().hash.len(), 64);
    assert_eq!(
        (&status.bootstrap_files, &*status.configuration.as_ref().unwrap().version_name),
        (&status.provider_config, "vm-v1")
    );
    let asked = world.cloud.state().resolves.last().unwrap().clone();
    assert_eq!((&*asked.name, asked.site.as_deref(), &*asked.config["run"]), ("c", Some("west"), "true"));
    assert_eq!(asked.credentials.values["account"].expose_secret(), "first");

    // A failure leaves what was published as it was.
    world.patch::<Site>("west", json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;
    world.kubectl("delete --wait=false site west").await.succeeded();
    let failed = world.class_shows("c", "Ready", "SiteDeleting").await.status.unwrap();
    assert_eq!((failed.offerings, failed.resolved_revision), (status.offerings, status.resolved_revision));
    world.kubectl("machine allocate --class c").await.failed_with(&["ClassNotReady", "being deleted"]);
}

#[tokio::test]
async fn a_site_needs_exactly_one_usable_credential() {
    let world = CloudWorld::start(&[]).await;
    world.create("Site", "west", json!({})).await;
    world.create_class("c", json!({"siteRef": {"name": "west"}})).await;
    let machine = json!({"name": "pet", "labels": {"machineops.dev/site": "west"}});
    let spec = json!({"host": {"external": {"provider": "Cloud", "providerID": "i"}}});
    world
        .apply(json!({"apiVersion": "machineops.dev/v1alpha1", "kind": "Machine", "metadata": machine, "spec": spec}))
        .await;
    let shows = async |want: &str| {
        world.class_shows("c", "Ready", want).await;
        world.kubectl("machine reboot pet --force").await.failed_with(&[want]);
    };
    world.create("MachineOperationCredential", "other", json!({"siteName": "east", "provider": "Cloud"})).await;
    shows("AuthNotFound").await;
    world.create("MachineOperationCredential", "a", json!({"siteName": "west", "provider": "Cloud"})).await;
    shows("AuthInvalid").await;
    let cases = [
        (json!({"namespace": "default", "name": "s"}), "AuthSecretForbidden"),
        (json!({"namespace": null}), "AuthInvalid"),
        (json!({"namespace": OPERATOR_NAMESPACE}), "AuthSecretNotFound"),
        (json!({"name": "../x"}), "AuthInvalid"),
    ];
    for (secret, want) in cases {
        let auth = json!({"spec": {"auth": {"mode": "ExternalPlugin", "secretRef": secret}}});
        world.patch::<MachineOperationCredential>("a", auth).await;
        shows(want).await;
        let says_so =
            |it: &MachineOperationCredential| it.status.iter().any(|it| reason(&it.conditions, "Ready") == want);
        world.wait_for("a", want, says_so).await;
    }
    let own_identity = json!({"siteName": "west", "provider": "Cloud", "auth": {"mode": "WorkloadIdentity"}});
    world.create("MachineOperationCredential", "b", own_identity).await;
    shows("AuthAmbiguous").await;
    assert!(world.cloud.state().calls.is_empty());

    world.kubectl("delete machineoperationcredential a").await.succeeded();
    world.class_shows("c", "Ready", "Resolved").await;
    world.kubectl("machine reboot pet --force").await.succeeded();
    assert!(world.cloud.state().calls[0].1.target.credentials.values.is_empty());
}

#[tokio::test]
async fn the_revision_follows_the_inputs_and_nothing_else() {
    let world = CloudWorld::start(&[]).await;
    let mut seen = vec![revision(&world, "vms").await];
    world.cloud.state().offerings = vec![offering("z", "1", None), offering("a", "1", None)];
    world.create_class("twin", json!({})).await;
    assert_eq!(revision(&world, "twin").await, seen[0]);
    let offerings = world.get::<MachineClass>("twin").await.unwrap().status.unwrap().offerings;
    assert_eq!(offerings.iter().map(|it| &it.name).collect::<Vec<_>>(), ["a", "z"]);

    world.create_config_map("one", json!({"run": "1"})).await;
    world.create("MachineConfiguration", "other", json!({"template": {}})).await;
    let edits = [
        json!({"providerConfigRef": {"name": "one"}}),
        json!({"bootstrap": {"filesRef": {"name": "one"}}}),
        json!({"bootstrap": {"agentArtifact": {"url": "file:///a", "sha256": "0".repeat(64)}}}),
        json!({"userData": {"flavor": "Kubeadm"}}),
        json!({"configurationRef": {"name": "other"}}),
    ];
    for edit in edits {
        world.patch::<MachineClass>("twin", json!({"spec": edit})).await;
        let next = revision(&world, "twin").await;
        assert!(next.len() == 64 && !seen.contains(&next), "{edit}");
        seen.push(next);
    }
    world.patch::<MachineConfiguration>("vm", json!({"spec": {"template": {"host": {"image": "new"}}}})).await;
    let has_moved = |it: &MachineClass| it.status.as_ref().unwrap().resolved_revision.as_ref() != Some(&seen[0]);
    world.wait_for("vms", "follows its configuration", has_moved).await;
}

#[tokio::test]
async fn offerings_are_renewed_as_they_expire_and_outlast_a_passing_fault() {
    let world = CloudWorld::start(&[]).await;
    let edit_class = async |value: &str| {
        world.patch::<MachineClass>("vms", json!({"spec": {"userData": {"values": {"a": value}}}})).await
    };
    let offer_for =
        |seconds| world.cloud.state().offerings[0].valid_until = Some(SystemTime::now() + Duration::from_secs(seconds));
    assert_eq!(world.cloud.state().resolves.len(), 1, "its own status writes must not cause calls");

    // The refresh is minutes away, so only the expiry brings the next call.
    offer_for(3);
    edit_class("1").await;
    revision(&world, "vms").await;
    world.cloud.state().resolve_error = Some(ProviderError::retry("Throttled", "slow down"));
    let class = world.class_shows("vms", "OfferingsCurrent", "ResolveFailed").await;
    assert_eq!((reason(class.conditions(), "Ready"), class.status.as_ref().unwrap().offerings.len()), ("Resolved", 1));
    world.create("MachineAllocation", "a", json!({"classRef": {"name": "vms"}})).await;
    world.allocation_shows("a", "Allocated", "ClassNotReady").await;

    world.cloud.state().offerings[0].valid_until = None;
    world.cloud.state().resolve_error = None;
    let class = world.class_shows("vms", "OfferingsCurrent", "OfferingsInvalid").await;
    assert_eq!(reason(class.conditions(), "Ready"), "Resolved");
    edit_class("2").await;
    world.class_shows("vms", "Ready", "OfferingsInvalid").await;

    world.cloud.state().resolve_error = Some(ProviderError::give_up("BadRegion", "no such region"));
    world.class_shows("vms", "Ready", "ProviderConfigRejected").await;
    assert_eq!(world.event("vms", "ProviderConfigRejected").await, "no such region");

    world.cloud.state().resolve_error = None;
    offer_for(3600);
    edit_class("3").await;
    world.allocation_shows("a", "Allocated", "Allocated").await;

    // Offerings that are stale on arrival are asked for again, but no faster than the minimum requeue.
    offer_for(0);
    edit_class("4").await;
    world.class_shows("vms", "OfferingsCurrent", "NoOfferingsAvailable").await;
    let (since, before) = (std::time::Instant::now(), world.cloud.state().resolves.len());
    until("three more calls", || world.cloud.state().resolves.len() >= before + 3).await;
    assert!(since.elapsed() >= Duration::from_secs(2));
}
