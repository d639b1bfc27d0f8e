use axum::http::Method;
use machineops_provider_sdk::Action::{AttachInstaller, DetachInstaller, PowerOff, PowerOn};
use machineops_provider_sdk::{Advice, Checkpoint, Progress, Provider, ProviderError, reason};
use serde_json::json;

use super::rig::{preflight, provider};
use super::scripted::{IMAGE, Scripted, Tree, apply_patch, link, merge, refuse, tree};

fn checkpoint(progress: Result<Progress, ProviderError>) -> Checkpoint {
    match progress {
        Ok(Progress::Running { checkpoint, .. }) => checkpoint,
        other => panic!("{other:?}"),
    }
}

fn tree_with_media_actions() -> Tree {
    let mut tree = tree(&["a"]);
    let actions = json!({
        "#VirtualMedia.InsertMedia": {"target": "/insert"},
        "#VirtualMedia.EjectMedia": {"target": "/eject"},
    });
    merge(&mut tree, "/cd", json!({"Actions": actions}));
    tree
}

#[tokio::test]
async fn preflight_names_what_is_missing() {
    let reset = json!({"target": "/reset", "@Redfish.ActionInfo": "/info"});
    let no_cd = json!({"BootSourceOverrideTarget@Redfish.AllowableValues": ["Pxe"]});
    for (action, path, change, missing) in [
        (PowerOn, "/s/a", json!({"Actions": {}}), "ComputerSystem.Reset"),
        (PowerOff, "/s/a", json!({"Actions": {"#ComputerSystem.Reset": reset}}), "ForceOff"),
        (AttachInstaller, "/s/a", json!({"Boot": no_cd}), "boot override"),
        (AttachInstaller, "/s/a", json!({"Boot": null}), "boot override"),
        (AttachInstaller, "/cd", json!({"MediaTypes": ["USBStick"]}), "virtual CD"),
    ] {
        let mut tree = tree(&["a"]);
        let parameter = json!({"Name": "ResetType", "AllowableValues": ["On", "PushPowerButton"]});
        tree.insert("/info".into(), json!({"Parameters": [parameter]}));
        merge(&mut tree, path, change);
        let target = Scripted::plain(tree).await.target(None);
        let error = preflight(&provider(), &target, &[action]).await.unwrap_err();
        assert!(error.reason == reason::UNSUPPORTED && error.message.contains(missing), "{error}");
    }
}

#[tokio::test]
async fn a_slot_without_actions_is_patched() {
    let (provider, service) = (provider(), Scripted::start(tree(&["a"]), apply_patch).await);
    for action in [AttachInstaller, DetachInstaller] {
        assert_eq!(provider.begin(&service.request(action)).await, Ok(Progress::Done));
    }
    let patches = [json!({"Image": IMAGE, "Inserted": true}), json!({"Image": null, "Inserted": false})];
    assert_eq!(service.writes("/cd"), patches);
}

#[tokio::test]
async fn our_image_is_ejected_from_any_slot_and_a_pxe_override_stays() {
    let mut tree = tree(&["a"]);
    let pxe = json!({"BootSourceOverrideEnabled": "Once", "BootSourceOverrideTarget": "Pxe"});
    merge(&mut tree, "/s/a", json!({"Boot": pxe}));
    merge(&mut tree, "/media", json!({"Members": [link("/cd"), link("/usb")]}));
    tree.insert("/usb".into(), json!({"MediaTypes": "USBStick", "Image": IMAGE}));
    let service = Scripted::start(tree, apply_patch).await;
    assert_eq!(provider().begin(&service.request(DetachInstaller)).await, Ok(Progress::Done));
    assert_eq!(["/usb", "/cd", "/s/a"].map(|path| service.writes(path).len()), [1, 0, 0]);
}

#[tokio::test]
async fn slow_media_is_waited_for_and_each_request_is_sent_once() {
    let mut tree = tree_with_media_actions();
    merge(&mut tree, "/cd", json!({"Image": "http://media.invalid/old.iso", "Inserted": true}));
    let (provider, service) = (provider(), Scripted::start(tree, apply_patch).await);
    let attach = service.request(AttachInstaller);

    let ejected = checkpoint(provider.begin(&attach).await);
    assert_eq!(checkpoint(provider.poll(&attach, &ejected).await), ejected);
    merge(&mut service.tree(), "/cd", json!({"Inserted": false}));
    let inserted = checkpoint(provider.poll(&attach, &ejected).await);
    assert_eq!(checkpoint(provider.poll(&attach, &inserted).await), inserted);
    merge(&mut service.tree(), "/cd", json!({"Image": IMAGE, "Inserted": true}));
    for stored in [&inserted, &inserted, &ejected] {
        assert_eq!(provider.poll(&attach, stored).await, Ok(Progress::Done));
    }
    assert_eq!(["/eject", "/insert", "/s/a"].map(|path| service.writes(path).len()), [1, 1, 1]);
}

#[tokio::test]
async fn an_insert_parameter_is_added_once_when_it_is_asked_for() {
    let service = Scripted::start(tree_with_media_actions(), |seen, _| {
        refuse(400, "TransferProtocolType is missing").filter(|_| seen.path == "/insert")
    })
    .await;
    provider().begin(&service.request(AttachInstaller)).await.unwrap_err();
    let with_protocol = json!({"Image": IMAGE, "TransferProtocolType": "HTTP"});
    assert_eq!(service.writes("/insert"), [json!({"Image": IMAGE}), with_protocol]);
}

#[tokio::test]
async fn a_bmc_that_rejects_its_own_etag_is_still_patched() {
    for accepted in [Some("\"7\""), None] {
        let mut tree = tree(&["a"]);
        merge(&mut tree, "/s/a", json!({"@odata.etag": "W/\"7\""}));
        let service = Scripted::start(tree, move |seen, tree| {
            let etag = seen.headers.get("if-match").map(|etag| etag.to_str().unwrap());
            if seen.method == Method::PATCH && seen.path == "/s/a" && etag != accepted {
                return refuse(412, "No");
            }
            apply_patch(seen, tree)
        })
        .await;
        assert_eq!(provider().begin(&service.request(AttachInstaller)).await, Ok(Progress::Done));
    }
}

#[tokio::test]
async fn the_boot_mode_is_sent_only_if_it_is_wrong_or_demanded() {
    for (mode, demanded, sent) in [("UEFI", false, false), ("Legacy", false, true), ("UEFI", true, true)] {
        let mut tree = tree(&["a"]);
        tree.get_mut("/s/a").unwrap()["Boot"]["BootSourceOverrideMode"] = mode.into();
        let service = Scripted::start(tree, move |seen, tree| match seen.body.get("Boot") {
            Some(boot) if demanded && boot.get("BootSourceOverrideMode").is_none() => {
                refuse(400, "BootSourceOverrideMode is missing")
            }
            _ => apply_patch(seen, tree),
        })
        .await;
        assert_eq!(provider().begin(&service.request(AttachInstaller)).await, Ok(Progress::Done));
        let last = service.writes("/s/a").pop().unwrap();
        assert_eq!(last["Boot"]["BootSourceOverrideMode"] == "UEFI", sent);
    }
}

#[tokio::test]
async fn an_override_that_is_accepted_but_not_applied_is_not_done() {
    let mut tree = tree(&["a"]);
    merge(&mut tree, "/cd", json!({"Image": IMAGE, "Inserted": true}));
    let attach = Scripted::plain(tree).await.request(AttachInstaller);
    assert_eq!(provider().begin(&attach).await.unwrap_err().advice, Advice::Verify);
}

#[tokio::test]
async fn a_conflict_is_done_only_if_the_power_is_as_wanted() {
    for (power, outcome) in [("On", Ok(Progress::Done)), ("Off", Err(reason::BUSY.to_owned()))] {
        let service = Scripted::start(tree(&["a"]), move |seen, tree| {
            let refusal = refuse(409, "Conflict").filter(|_| seen.path == "/reset")?;
            merge(tree, "/s/a", json!({"PowerState": power}));
            Some(refusal)
        })
        .await;
        let progress = provider().begin(&service.request(PowerOn)).await;
        assert_eq!(progress.map_err(|error| error.reason), outcome);
    }
}

#[tokio::test]
async fn an_accepted_reset_is_not_sent_again_while_the_power_lags() {
    let (provider, service) = (provider(), Scripted::plain(tree(&["a"])).await);
    let on = service.request(PowerOn);
    let sent = checkpoint(provider.begin(&on).await);
    assert_eq!(checkpoint(provider.poll(&on, &sent).await), sent);
    assert_eq!(service.writes("/reset"), [json!({"ResetType": "On"})]);
}

#[tokio::test]
async fn an_image_is_ejected_from_a_managers_drive_only_if_no_other_host_can_use_it() {
    for (hosts, served, ejects) in [
        (&["a"][..], &[][..], true),
        (&["a", "b"], &["a"], true),
        (&["a", "b"], &[], false),
        (&["a", "b"], &["a", "b"], false),
    ] {
        let mut tree = tree(hosts);
        let served: Vec<_> = served.iter().map(|id| link(&format!("/s/{id}"))).collect();
        tree.insert("/m".into(), json!({"VirtualMedia": link("/media"), "Links": {"ManagerForServers": served}}));
        merge(&mut tree, "/s/a", json!({"VirtualMedia": null, "Links": {"ManagedBy": [link("/m")]}}));
        merge(&mut tree, "/cd", json!({"ImageName": "rescue.iso", "Inserted": true}));
        let service = Scripted::start(tree, apply_patch).await;
        let attach = super::rig::request(AttachInstaller, service.target(Some("a")), IMAGE);
        let outcome = provider().begin(&attach).await.map_err(|error| error.reason);
        assert_eq!(outcome, if ejects { Ok(Progress::Done) } else { Err(reason::BUSY.into()) }, "{hosts:?} {served:?}");
        assert_eq!(service.writes("/cd").is_empty(), !ejects);
    }
}

#[tokio::test]
async fn an_http_boot_address_is_cleared_also_where_the_bmc_has_respelt_it() {
    let mut tree = tree(&["a"]);
    let boot = json!({
        "BootSourceOverrideEnabled": "Once",
        "BootSourceOverrideTarget": "UefiHttp",
        "HttpBootUri": IMAGE.replace("media.invalid", "MEDIA.invalid:80"),
    });
    merge(&mut tree, "/s/a", json!({"Boot": boot}));
    let service = Scripted::start(tree, apply_patch).await;
    assert_eq!(provider().begin(&service.request(DetachInstaller)).await, Ok(Progress::Done));
    assert_eq!(service.tree()["/s/a"]["Boot"]["BootSourceOverrideEnabled"], "Disabled");
}

#[tokio::test]
async fn an_inventory_with_a_part_that_could_not_be_read_says_so() {
    for part in ["Processors", "EthernetInterfaces", "Storage"] {
        let mut tree = tree(&["a"]);
        merge(&mut tree, "/s/a", json!({part: link("/part")}));
        let service = Scripted::start(tree, |seen, _| refuse(500, "No").filter(|_| seen.path == "/part")).await;
        let seen = provider().inventory(&service.target(None), machineops_provider_sdk::Depth::Full).await.unwrap();
        assert!(seen.inventory.unwrap().incomplete, "{part}");
    }
}
