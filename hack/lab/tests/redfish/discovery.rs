use machineops_lab::hardware::Hardware;
use machineops_provider_redfish::Redfish;
use machineops_provider_sdk::{
    Action, Advice, Depth, HardwareIdentity, Health, PowerState, Provider, ProviderError, Trust, reason,
};
use serde_json::json;

use super::rig::{Rig, Server, provider, request, target};
use super::scripted::{IMAGE, Scripted, link, merge, refuse, tree};

async fn chosen(provider: &Redfish, service: &Scripted, system: Option<&str>) -> Result<String, ProviderError> {
    Ok(provider.inventory(&service.target(system), Depth::State).await?.native_id.unwrap())
}

#[tokio::test]
async fn the_full_inventory_is_the_nameplate() {
    let rig = Rig::start().await;
    let nameplate = rig.server.nameplate();
    let observed = rig.provider.inventory(&rig.target(), Depth::Full).await.unwrap();
    let uuid = nameplate.uuid.to_string();
    assert_eq!(observed.identity, HardwareIdentity::new(Some(&uuid), ["SN1"]));
    assert_eq!((observed.power, observed.health), (PowerState::Off, Some(Health::Ok)));
    let inventory = observed.inventory.unwrap();
    assert_eq!(inventory.model, Some(nameplate.model));
    assert_eq!((inventory.cpu_sockets, inventory.cpu_threads), (Some(2), Some(64)));
    assert_eq!(inventory.memory_bytes, Some(nameplate.memory_bytes));
    assert_eq!(inventory.macs, [nameplate.mac]);
    let disks = inventory.disks.into_iter().map(|d| (d.serial.unwrap(), d.size_bytes.unwrap()));
    assert_eq!(disks.collect::<Vec<_>>(), nameplate.disks);
    assert_eq!(inventory.firmware.keys().collect::<Vec<_>>(), ["bios", "bmc"]);
}

#[tokio::test]
async fn the_state_is_one_fresh_request() {
    let rig = Rig::start().await;
    rig.observe(&rig.target()).await.unwrap();
    let before = rig.bmc.requests();
    rig.server.power_on(Default::default()).await.unwrap();
    assert_eq!(rig.observe(&rig.target()).await.unwrap().power, PowerState::On);
    assert_eq!(rig.bmc.requests(), before + 1);
}

#[tokio::test]
async fn a_swapped_server_shows_its_own_identity_and_is_not_taken_for_the_named_one() {
    let rig = Rig::start().await;
    let named = target(&rig.bmc.url(), Some("sn1"), Trust::Insecure);
    let before = rig.observe(&rig.target()).await.unwrap();
    rig.observe(&named).await.unwrap();
    rig.bmc.swap_hardware(Server::new("SN2"));
    assert!(!rig.observe(&rig.target()).await.unwrap().identity.is_same_machine(&before.identity));
    let error = rig.provider.begin(&request(Action::PowerOn, named, IMAGE)).await.unwrap_err();
    assert!(error.message.contains("SN2"), "{error}");
    assert_eq!(rig.bmc.changes(), []);
}

#[tokio::test]
async fn several_hosts_are_listed_until_one_is_named() {
    let (provider, service) = (provider(), Scripted::plain(tree(&["a", "b"])).await);
    for system in [None, Some("c"), Some("")] {
        let error = chosen(&provider, &service, system).await.unwrap_err();
        assert_eq!(error.advice, Advice::GiveUp);
        for part in ["spec.redfish.system", "SN-A", "SN-B"] {
            assert!(error.message.contains(part), "{error}");
        }
    }
    for system in ["b", "sn-b", "AAAAAAAA-0000-4000-8000-000000000001"] {
        assert_eq!(chosen(&provider, &service, Some(system)).await.unwrap(), "/s/b");
    }
}

#[tokio::test]
async fn a_blade_that_moves_is_followed_and_its_old_path_is_not_used() {
    let (provider, service) = (provider(), Scripted::plain(tree(&["a", "b"])).await);
    assert_eq!(chosen(&provider, &service, Some("SN-a")).await.unwrap(), "/s/a");
    merge(&mut service.tree(), "/s/a", json!({"SerialNumber": "SN-b"}));
    merge(&mut service.tree(), "/s/b", json!({"SerialNumber": "SN-a"}));
    assert_eq!(chosen(&provider, &service, Some("SN-a")).await.unwrap(), "/s/b");
}

#[tokio::test]
async fn a_gpu_baseboard_is_not_the_host_even_when_the_host_is_unreadable() {
    let service = Scripted::plain(tree(&["HGX_Baseboard_0", "a"])).await;
    assert_eq!(chosen(&provider(), &service, None).await.unwrap(), "/s/a");
    service.tree().remove("/s/a");
    let error = chosen(&provider(), &service, None).await.unwrap_err();
    assert!(error.message.contains("spec.redfish.system"), "{error}");
}

#[tokio::test]
async fn pages_are_followed_but_not_for_ever() {
    let mut tree = tree(&["a"]);
    tree.insert("/more".into(), tree["/s"].clone());
    merge(&mut tree, "/s", json!({"Members": null, "Members@odata.nextLink": "/more"}));
    let service = Scripted::plain(tree).await;
    assert_eq!(chosen(&provider(), &service, None).await.unwrap(), "/s/a");
    merge(&mut service.tree(), "/more", json!({"@odata.nextLink": "/s"}));
    assert_eq!(chosen(&provider(), &service, None).await.unwrap_err().reason, reason::BAD_REPLY);
}

#[tokio::test]
async fn an_oversized_reply_is_refused() {
    let mut tree = tree(&["a"]);
    merge(&mut tree, "/s", json!({"Name": "x".repeat(5 << 20)}));
    let error = chosen(&provider(), &Scripted::plain(tree).await, None).await.unwrap_err();
    assert!(error.message.contains("over 4 MiB"), "{error}");
}

#[tokio::test]
async fn broken_storage_costs_only_the_disks() {
    let mut tree = tree(&["a"]);
    merge(&mut tree, "/s/a", json!({"Storage": link("/broken"), "Processors": link("/cpus")}));
    tree.insert("/cpus".into(), json!({"Members": [link("/gpu")]}));
    tree.insert("/gpu".into(), json!({"ProcessorType": "GPU"}));
    let service = Scripted::start(tree, |seen, _| refuse(500, "No").filter(|_| seen.path == "/broken")).await;
    let observed = provider().inventory(&service.target(None), Depth::Full).await.unwrap();
    let inventory = observed.inventory.unwrap();
    assert_eq!((inventory.disks.len(), inventory.gpus), (0, Some(1)));
}
