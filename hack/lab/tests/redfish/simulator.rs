//! The other tests prove little unless the simulator really is strict.

use machineops_lab::bmc::{BmcConfig, Change};
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};

use super::rig::{Rig, install_crypto};

pub fn anonymous(rig: &Rig, method: Method, path: &str) -> RequestBuilder {
    install_crypto();
    let client = Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build();
    client.unwrap().request(method, rig.bmc.url() + path)
}

pub fn admin(rig: &Rig, method: Method, path: &str) -> RequestBuilder {
    let BmcConfig { username, password, .. } = BmcConfig::default();
    anonymous(rig, method, path).basic_auth(username, Some(password))
}

pub async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

async fn get(rig: &Rig, link: &Value) -> Value {
    let request = admin(rig, Method::GET, link["@odata.id"].as_str().unwrap());
    request.send().await.unwrap().json().await.unwrap()
}

async fn system(rig: &Rig) -> Value {
    let systems = get(rig, &json!({"@odata.id": "/redfish/v1/Systems"})).await;
    get(rig, &systems["Members"][0]).await
}

#[tokio::test]
async fn only_the_root_is_open_and_five_wrong_passwords_lock_the_account() {
    let rig = Rig::start().await;
    let systems = || anonymous(&rig, Method::GET, "/redfish/v1/Systems");
    assert_eq!(status(anonymous(&rig, Method::GET, "/redfish/v1/")).await, 200);
    assert_eq!(status(systems()).await, 401);
    for (wrong_tries, then) in [(4, 200), (5, 401)] {
        for _ in 0..wrong_tries {
            assert_eq!(status(systems().basic_auth("admin", Some("wrong"))).await, 401);
        }
        assert_eq!(status(admin(&rig, Method::GET, "/redfish/v1/Systems")).await, then);
    }
}

#[tokio::test]
async fn a_sloppy_or_needless_reset_is_refused() {
    let rig = Rig::start().await;
    let system = system(&rig).await;
    let target = system["Actions"]["#ComputerSystem.Reset"]["target"].as_str().unwrap();
    let reset = || admin(&rig, Method::POST, target);
    assert_eq!(status(reset().body(r#"{"ResetType": "On"}"#)).await, 415);
    for (body, expected) in [
        (json!({}), 400),
        (json!({"ResetType": 1}), 400),
        (json!({"ResetType": "Nmi"}), 400),
        (json!({"ResetType": "On", "Delay": 0}), 400),
        (json!({"ResetType": "ForceOff"}), 409),
        (json!({"ResetType": "ForceRestart"}), 409),
        (json!({"ResetType": "On"}), 204),
        (json!({"ResetType": "On"}), 409),
        (json!({"ResetType": "ForceRestart"}), 204),
    ] {
        assert_eq!(status(reset().json(&body)).await, expected, "{body}");
    }
    assert_eq!(rig.bmc.changes(), [Change::PowerOn, Change::Restart]);
    assert_eq!(rig.server.boots().len(), 2);
}

#[tokio::test]
async fn a_patch_needs_the_present_etag() {
    let rig = Rig::start().await;
    let system = system(&rig).await;
    let (path, etag) = (system["@odata.id"].as_str(), system["@odata.etag"].as_str());
    let body = json!({"Boot": {"BootSourceOverrideTarget": "Cd"}});
    let patch = || admin(&rig, Method::PATCH, path.unwrap()).json(&body);
    assert_eq!(status(patch()).await, 428);
    for expected in [204, 412] {
        assert_eq!(status(patch().header("if-match", etag.unwrap())).await, expected);
    }
}

#[tokio::test]
async fn the_first_slot_is_not_the_cd_and_an_occupied_slot_refuses_an_image() {
    let rig = Rig::start().await;
    let manager = get(&rig, &system(&rig).await["Links"]["ManagedBy"][0]).await;
    let slot = get(&rig, &get(&rig, &manager["VirtualMedia"]).await["Members"][0]).await;
    let target = slot["Actions"]["#VirtualMedia.InsertMedia"]["target"].as_str().unwrap();
    for expected in [204, 409] {
        let insert = admin(&rig, Method::POST, target).json(&json!({"Image": rig.image("a")}));
        assert_eq!(status(insert).await, expected);
    }
    assert_eq!(rig.bmc.media(), None);
}
