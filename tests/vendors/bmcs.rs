//! How the operator treats a BMC: its turns, its failed logins and its events.

use machineops_crds::{Host, HostState, PowerState};
use machineops_lab::bmc::{BmcConfig, Profile, Quirk};
use machineops_lab::{LabConfig, Servers, SimHost};
use serde_json::json;

use crate::support::{HOST, World, until};

impl World {
    async fn add_blade(&self, name: &str, serial: &str) {
        let redfish = json!({"url": self.bmc().url(), "credentialsRef": {"name": "bmc"}, "system": serial});
        let metadata = json!({"name": name, "labels": {"pool": "workers"}});
        let spec = json!({"allowErase": true, "redfish": redfish});
        self.apply(
            json!({"apiVersion": "machineops.dev/v1alpha1", "kind": "Host", "metadata": metadata, "spec": spec}),
        )
        .await;
    }

    async fn power_shows(&self, name: &str, state: PowerState) {
        self.wait_for(name, &format!("is {state:?}"), |host: &Host| host.power_state() == state).await;
    }
}

#[tokio::test]
async fn blades_behind_one_bmc_are_installed_at_once_with_one_session_and_one_request_at_a_time() {
    let world = World::with_profiles(&[Profile::with(&[Quirk::OneRequestAtATime, Quirk::EventStream])], &[]).await;
    world.patch::<Host>(HOST, json!({"spec": {"redfish": {"system": "LAB0001"}}})).await;
    let mut blades = Vec::new();
    for name in ["blade2", "blade3"] {
        blades.push(SimHost::create(&world.lab.dir().join(name), name).unwrap());
        blades.last().into_iter().for_each(|blade| world.bmc().add_host(blade.clone()));
        world.add_blade(name, name).await;
        world.host_becomes(name, HostState::Available).await;
    }
    futures::future::join_all(["a", "b", "c"].map(|name| world.allocate(name))).await;
    assert!(blades.iter().map(|blade| &**blade).chain([world.sim()]).all(|sim| sim.disk_writes() == 1));
    let bmc = world.bmc();
    assert_eq!((bmc.open_sessions(), bmc.open_streams(), bmc.most_requests_at_once()), (1, 1, 1));
    blades.iter().for_each(|blade| blade.unplug());
}

#[tokio::test]
async fn a_refused_password_is_not_sent_again_after_a_restart_or_for_another_host() {
    let mut world = World::empty(LabConfig::default()).await;
    world.lab.apply(&world.lab.manifests()).await.unwrap();
    world.set_password("wrong").await;
    world.start_operator(&[]).await;
    world.bmc_condition_becomes(HOST, "AuthFailed").await;
    for newcomer in ["a", "b", "c"] {
        world.kill_operator().await;
        world.add_blade(newcomer, "LAB0001").await;
        world.start_operator(&[]).await;
        world.bmc_condition_becomes(newcomer, "AuthFailed").await;
    }
    assert_eq!(world.bmc().failed_logins(), 1);

    world.set_password(&BmcConfig::default().password).await;
    world.bmc_condition_becomes(HOST, "Connected").await;
}

#[tokio::test]
async fn bmcs_that_never_answer_do_not_hold_up_an_install_elsewhere() {
    // Taken in turn, their time-outs would add up to more than the test waits.
    let mut world = World::empty(LabConfig { servers: Servers::Simulated(12), ..LabConfig::default() }).await;
    world.lab.servers()[1..].iter().for_each(|server| server.bmc.set_stalled(true));
    world.start_operator(&["--max-concurrent-reconciles=1"]).await;
    world.lab.apply(&world.lab.manifests()).await.unwrap();
    until("each is asked", || world.lab.servers().iter().all(|server| server.bmc.requests() > 0)).await;
    world.host_becomes(HOST, HostState::Available).await;
    assert!(world.allocate("web").await.starts_with(HOST));
}

#[tokio::test]
async fn events_bring_a_reading_forward_and_polls_stand_in_for_them() {
    let quirks: [&[_]; 3] =
        [&[Quirk::EventStream], &[Quirk::StreamEndsAfterEachEvent, Quirk::MalformedEvents], &[Quirk::NoFreeStream]];
    let mut world = World::with_profiles(&quirks.map(Profile::with), &["--host-poll-interval=1h"]).await;
    for server in &world.lab.servers()[..2] {
        until("a stream opens", || server.bmc.open_streams() == 1).await;
        server.hardware.power_on(Default::default()).await.unwrap();
        world.power_shows(&server.name, PowerState::On).await;
        // The simulated BMC looks at the power every 100 ms, and has no event for an on and off between two looks.
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        server.hardware.power_off().await;
        world.power_shows(&server.name, PowerState::Off).await;
    }
    world.patch::<Host>(HOST, json!({"spec": {"management": "Unmanaged"}})).await;
    until("the stream closes", || world.bmc().open_streams() == 0).await;

    world.stop_operator().await;
    world.start_operator(&["--host-poll-interval=100ms"]).await;
    let refusing = &world.lab.servers()[2];
    refusing.hardware.power_on(Default::default()).await.unwrap();
    world.power_shows(&refusing.name, PowerState::On).await;
    refusing.hardware.power_off().await;
    world.power_shows(&refusing.name, PowerState::Off).await;
}
