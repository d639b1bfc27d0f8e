//! Never the wrong host: pins, identity, and who may be offered.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{Host, HostState, OperationKind, PowerState, Step, keys};
use machineops_lab::bmc::{Profile, Quirk};
use machineops_lab::hardware::{Boot, Hardware};
use machineops_lab::{LabConfig, SimHost};
use serde_json::json;
use tokio::time::sleep;

use crate::support::{HOST, World, eventually};

const OFTEN: &str = "--host-poll-interval=100ms";

async fn withheld(world: &World, name: &str, why: &str) {
    let says_so = |host: &Host| {
        host.state() == HostState::Registered
            && host.status.iter().flat_map(|it| &it.message).any(|it| it.contains(why))
    };
    world.wait_for(name, &format!("is withheld: {why}"), says_so).await;
}

#[tokio::test]
async fn registering_only_reads_and_a_changed_certificate_is_refused_until_trusted() {
    let world = World::start(1, &[OFTEN]).await;
    let (host, plate) = (world.get::<Host>(HOST).await.unwrap(), world.lab.servers()[0].hardware.nameplate());
    assert_eq!(host.annotations()[keys::TLS_PIN], world.bmc().fingerprint());
    let log = std::fs::read_to_string(world.lab.operator_log()).unwrap();
    assert!(!log.contains("ERROR"), "{log}");
    let inventory = host.status.unwrap().inventory.unwrap();
    assert_eq!((inventory.serial, inventory.uuid), (Some(plate.serial), Some(plate.uuid.to_string())));
    assert_eq!((inventory.cpu_threads, &inventory.nics[0].mac), (Some(plate.cpu_threads.into()), &plate.mac));

    world.bmc().rotate_certificate();
    let message = world.bmc_condition_becomes(HOST, "UntrustedCertificate").await;
    assert!(
        message.contains(&world.bmc().fingerprint()) && message.contains("kubectl machine host trust r1-01"),
        "{message}"
    );
    world.kubectl("machine power-on r1-01").await.failed_with(&["UntrustedCertificate"]);
    assert_eq!(world.bmc().changes(), []);

    world.kubectl("machine host trust r1-01 --force").await.succeeded();
    world.host_becomes(HOST, HostState::Available).await;
}

#[tokio::test]
async fn with_require_pins_an_unknown_bmc_is_sent_nothing() {
    let mut world = World::empty(LabConfig::default()).await;
    world.start_operator(&["--require-pins"]).await;
    world.lab.apply(&world.lab.manifests()).await.unwrap();
    world.bmc_condition_becomes(HOST, "UntrustedCertificate").await;
    assert_eq!(world.bmc().requests(), 0);

    let fingerprint = world.bmc().fingerprint().to_uppercase().replace("SHA256", "sha256");
    world.patch::<Host>(HOST, json!({"spec": {"redfish": {"tls": {"fingerprint": fingerprint}}}})).await;
    world.host_becomes(HOST, HostState::Available).await;
}

#[tokio::test]
async fn another_machine_at_the_same_address_is_left_alone_even_in_mid_operation() {
    let (world, _) = World::allocated(&[]).await;
    world.sim().hold_installer(true);
    let replace = world.spawn("machine replace web --force --operation-name replace");
    world.reaches(OperationKind::HostReplace, Step::WriteImage).await;

    let stranger = SimHost::create(&world.lab.dir().join("stranger"), "STRANGER").unwrap();
    stranger.power_on(Boot::default()).await.unwrap();
    world.bmc().swap_hardware(stranger.clone());
    let changes = world.bmc().changes();
    world.sim().hold_installer(false);

    replace.await.unwrap().failed_with(&["IdentityChanged", "STRANGER"]);
    world.kubectl("machine power-off r1-01 --force").await.failed_with(&["IdentityChanged"]);
    world.kubectl("machine release web --force").await.failed_with(&["IdentityChanged"]);
    assert_eq!((world.bmc().changes(), stranger.is_on(), stranger.disk_writes()), (changes, true, 0));

    // Trusting the new machine is no consent to erase it.
    world.bmc_condition_becomes(HOST, "IdentityChanged").await;
    world.kubectl("machine host trust r1-01 --force").await.succeeded();
    world.bmc_condition_becomes(HOST, "Connected").await;
    world.kubectl("machine release web --force").await.failed_with(&["EraseNotAllowed"]);
}

#[tokio::test]
async fn a_host_is_offered_only_with_consent_and_while_nothing_else_is_that_machine() {
    let world = World::start(1, &[OFTEN]).await;
    let server = &world.lab.servers()[0];

    world.patch::<Host>(HOST, json!({"spec": {"allowErase": false}})).await;
    withheld(&world, HOST, "spec.allowErase").await;
    world.kubectl("machine host offer r1-01 --force").await.succeeded();
    world.host_becomes(HOST, HostState::Available).await;

    let redfish = json!({"url": server.bmc.url(), "credentialsRef": {"name": "bmc"}});
    world.create("Host", "twin", json!({"allowErase": true, "redfish": redfish})).await;
    withheld(&world, HOST, "Host twin is the same machine").await;
    withheld(&world, "twin", "Host r1-01 is the same machine").await;
    world.kubectl("machine power-on twin").await.failed_with(&["HostConflict"]);
    world.kubectl("delete host twin").await.succeeded();
    world.host_becomes(HOST, HostState::Available).await;

    // The Node's firmware gives the first three fields in the other byte order.
    let swapped = hex::encode(server.hardware.nameplate().uuid.to_bytes_le());
    let node = json!({"metadata": {"name": "legacy"}, "status": {"nodeInfo": {"systemUUID": swapped}}});
    let node: k8s_openapi::api::core::v1::Node = serde_json::from_value(node).unwrap();
    world.api().create(&Default::default(), &node).await.unwrap();
    withheld(&world, HOST, "running as Node legacy").await;
    world.kubectl("delete node legacy").await.succeeded();
    world.host_becomes(HOST, HostState::Available).await;

    server.hardware.power_on(Boot::default()).await.unwrap();
    withheld(&world, HOST, "someone else powered it on").await;
    server.hardware.power_off().await;
    world.wait_for(HOST, "is off", |host: &Host| host.power_state() == PowerState::Off).await;
    world.kubectl("machine allocate --class workers --name web").await.failed_with(&["someone else powered it on"]);
    assert_eq!(server.bmc.changes(), []);
    world.kubectl("machine host offer r1-01 --force").await.succeeded();
    world.allocation_shows("web", "Allocated", "Allocated").await;
}

#[tokio::test]
async fn our_own_power_on_is_not_taken_for_anothers_when_it_outlasts_its_operation() {
    for quirks in [&[][..], &[Quirk::LatePowerChange]] {
        let mut world = World::with_power_delay(LabConfig::default(), Duration::from_secs(6)).await;
        world.bmc().set_profile(Profile::with(quirks));
        world.start_operator(&["--step-timeout=1s", "--host-poll-interval=7s"]).await;
        world.quick_start().await;
        world.kubectl("machine power-on r1-01").await.failed_with(&["StepTimeout"]);
        let host = world.wait_for(HOST, "is on", |host: &Host| host.power_state() == PowerState::On).await;
        let withdrawn = host.annotations().get(keys::WITHDRAWN);
        assert_eq!((host.state(), withdrawn), (HostState::Available, None), "{quirks:?}");
        assert_eq!(host.status.unwrap().power_on_expected_until, None, "it excuses one start only");
    }
}

#[tokio::test]
async fn a_failed_power_on_is_expected_for_two_minutes_however_rare_the_polls() {
    let mut world = World::with_power_delay(LabConfig::default(), Duration::from_secs(600)).await;
    world.start_operator(&["--step-timeout=1s", "--host-poll-interval=1h"]).await;
    world.quick_start().await;
    let before = Timestamp::now().as_second();
    world.kubectl("machine power-on r1-01").await.failed_with(&["StepTimeout"]);
    let until = world.get::<Host>(HOST).await.unwrap().status.unwrap().power_on_expected_until.unwrap();
    assert!((before..=Timestamp::now().as_second()).contains(&(until.0.as_second() - 120)), "{until:?}");
}

#[tokio::test]
async fn a_failed_power_on_does_not_vouch_for_a_host_that_is_seen_on_much_later() {
    let mut world = World::with_power_delay(LabConfig::default(), Duration::from_secs(6)).await;
    world.start_operator(&["--step-timeout=3s", OFTEN]).await;
    world.quick_start().await;
    let lose_bmc = async {
        eventually("the BMC is asked", async || world.bmc().changes().pop()).await;
        world.bmc().set_reachable(false);
    };
    let (power_on, ()) = tokio::join!(world.kubectl("machine power-on r1-01"), lose_bmc);
    power_on.failed_with(&["StepTimeout"]);
    // Many poll intervals, in which anyone could have put the server to use.
    sleep(Duration::from_secs(4)).await;
    world.bmc().set_reachable(true);
    withheld(&world, HOST, "someone else powered it on").await;
}

#[tokio::test]
async fn a_host_that_was_powered_on_since_the_last_poll_is_not_overwritten() {
    let world = World::start(1, &["--host-poll-interval=1h"]).await;
    world.lab.servers()[0].hardware.power_on(Boot::default()).await.unwrap();
    world.kubectl("machine allocate --class workers --name web").await.failed_with(&["HostInUse"]);
    world.kubectl("machine replace web --force").await.failed_with(&["AllocationFailed", "release web"]);
    world.kubectl("machine release web --force").await.succeeded();
    withheld(&world, HOST, "someone else powered it on").await;
    assert_eq!((world.bmc().changes(), world.is_on()), (vec![], true));
}
