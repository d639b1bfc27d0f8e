//! The operator against sushy-tools. Its servers boot nothing, and change their power up to 11 seconds late.

use machineops_crds::{Host, HostState, MachineOperation, OperationKind, PowerState, Step};
use machineops_lab::{LabConfig, Servers, Sushy};
use serde_json::{Value, json};

use crate::support::{World, eventually};

const OURS: &str = "27946b59-9e44-4fa7-8e91-f3527a1ef094";
const OTHER: &str = "11111111-9e44-4fa7-8e91-f3527a1ef094";
const MAC: &str = "02:5c:52:31:3a:9c";

/// Power, boot target, and whether the virtual CD is in.
async fn state(sushy: &Sushy, uuid: &str) -> Value {
    let system = sushy.get(&format!("Systems/{uuid}")).await.unwrap();
    let drive = sushy.get(&format!("Systems/{uuid}/VirtualMedia/Cd")).await.unwrap();
    json!([system["PowerState"], system["Boot"]["BootSourceOverrideTarget"], drive["Inserted"]])
}

#[tokio::test]
async fn inventory_power_and_boot_override_work_against_sushy_tools() {
    let mut world = World::empty(LabConfig { servers: Servers::Simulated(0), ..LabConfig::default() }).await;
    let systems = json!([
        {"uuid": OTHER, "name": "other", "power_state": "On", "nics": [{"mac": "02:00:00:00:00:01"}]},
        {"uuid": OURS, "name": "ours", "power_state": "Off", "nics": [{"mac": MAC}]},
    ]);
    let sushy = Sushy::start(world.lab.dir(), &systems).await.unwrap();
    world.start_operator(&[]).await;
    world.quick_start().await;
    world.set_password(Sushy::PASSWORD).await;
    let redfish = json!({"url": sushy.url(), "credentialsRef": {"name": "bmc"}});
    world.create("Host", "h", json!({"allowErase": true, "redfish": redfish})).await;
    let asks = |host: &Host| {
        let message = host.status.as_ref().and_then(|status| status.message.as_deref()).unwrap_or_default();
        ["spec.redfish.system", OURS, OTHER].iter().all(|word| message.contains(word))
    };
    world.wait_for("h", "asks which System it is", asks).await;

    let chosen = json!({"metadata": {"labels": {"pool": "workers"}}, "spec": {"redfish": {"system": OURS}}});
    world.patch::<Host>("h", chosen).await;
    let status = world.host_becomes("h", HostState::Available).await.status.unwrap();
    let inventory = status.inventory.unwrap();
    assert_eq!((inventory.manufacturer.unwrap(), inventory.uuid.unwrap()), ("Sushy Emulator".into(), OURS.into()));
    assert_eq!((&*inventory.nics[0].mac, inventory.nics.len(), status.power_state), (MAC, 1, PowerState::Off));

    world.kubectl("machine host check h --mount").await.succeeded();
    assert_eq!(state(&sushy, OURS).await, json!(["Off", "Hdd", false]));

    let allocate = world.spawn("machine allocate --class workers --name web");
    let operation = world.reaches(OperationKind::HostAllocate, Step::WriteImage).await;
    assert_eq!(state(&sushy, OURS).await, json!(["On", "Cd", true]));

    // It keeps an override for good, whatever was asked for, so the way back to the disk must be set.
    world.patch::<MachineOperation>(&operation.metadata.name.unwrap(), json!({"spec": {"cancel": true}})).await;
    allocate.await.unwrap().failed_with(&["Cancelled"]);
    let undone = async || (state(&sushy, OURS).await == json!(["Off", "Hdd", false])).then_some(());
    eventually("the install is undone", undone).await;
    assert_eq!(state(&sushy, OTHER).await, json!(["On", "Hdd", false]));
}
