//! Static addresses, as far as a simulated server shows them. The VM tests use them for real.

use machineops_lab::boot_image::read_job;

use super::*;

#[tokio::test]
async fn the_installer_and_the_installed_system_get_the_hosts_network_with_its_classs_defaults() {
    let world = World::start(1, &[]).await;
    let shared = json!({"spec": {"network": {"gateway": "192.0.2.1", "dns": ["192.0.2.53"], "vlan": 7}}});
    world.patch::<MachineClass>("workers", shared).await;
    world.set_host(json!({"network": {"addresses": ["192.0.2.7/24"]}})).await;
    world.sim().hold_installer(true);
    let allocate = world.spawn("machine allocate --class workers --name web --wait-for-capacity");
    crate::support::until("the installer boots", || world.sim().installer_boots() == 1).await;

    let job = read_job(&world.bmc().media().unwrap()).await.unwrap();
    let mac = world.lab.servers()[0].hardware.nameplate().mac;
    let want = json!({
        "cards": [mac], "bond": null, "vlan": 7, "mtu": null,
        "addresses": ["192.0.2.7/24"], "gateways": ["192.0.2.1"], "dns": ["192.0.2.53"],
    });
    assert_eq!(json!(job.network), want);

    world.sim().hold_installer(false);
    allocate.await.unwrap().succeeded();
    let seed: serde_json::Value = serde_json::from_str(&world.sim().network_config().unwrap()).unwrap();
    assert_eq!(seed["ethernets"]["nic0"]["match"]["macaddress"], mac);
    assert_eq!(seed["vlans"]["nic0.7"]["addresses"], want["addresses"]);
}

#[tokio::test]
async fn a_network_that_cannot_work_is_refused_before_the_drain() {
    let (world, node) = World::allocated(&[]).await;
    let mac = world.lab.servers()[0].hardware.nameplate().mac;
    for (network, words) in [
        (json!({"mac": "02:00:00:00:00:99"}), ["it has no card 02:00:00:00:00:99", &mac]),
        (json!({"mac": null, "addresses": ["192.0.2.7/24"], "gateway": "192.0.3.1"}), ["spec.network", "192.0.3.1"]),
    ] {
        world.set_host(json!({"network": network})).await;
        world.fails_harmlessly(&node, "machine replace web --force", &words).await;
    }
    let shared =
        world.try_patch::<MachineClass>("workers", json!({"spec": {"network": {"addresses": ["192.0.2.7/24"]}}}));
    assert!(shared.await.unwrap_err().to_string().contains("cannot share"));
}
