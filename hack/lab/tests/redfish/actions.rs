use std::time::Duration;

use machineops_lab::bmc::Change;
use machineops_provider_sdk::Action::{AttachInstaller, DetachInstaller, PowerOff, PowerOn};
use machineops_provider_sdk::{Advice, PowerState, Progress, Provider, reason};

use super::rig::{Rig, TICKET, preflight, provider, request};

#[tokio::test]
async fn the_installer_boots_once_and_repeated_actions_send_nothing() {
    let rig = Rig::with_power_delay(Duration::from_millis(30)).await;
    preflight(&rig.provider, &rig.target(), &rig.provider.describe().actions).await.unwrap();
    assert_eq!(rig.bmc.changes(), []);
    for action in [PowerOff, AttachInstaller, PowerOn, PowerOff, PowerOn, PowerOff, DetachInstaller] {
        rig.run(action).await;
        assert_eq!(rig.provider.begin(&rig.request(action)).await, Ok(Progress::Done));
    }
    let image = Some(rig.image(TICKET));
    assert_eq!(rig.server.boots(), [(image.clone(), true), (image, false)]);
    let cycle = [Change::PowerOn, Change::PowerOff];
    let attach = [Change::InsertMedia, Change::BootOverride];
    assert_eq!(rig.bmc.changes(), [&attach[..], &cycle, &cycle, &[Change::EjectMedia]].concat());
}

#[tokio::test]
async fn a_host_in_transit_is_unknown_and_is_sent_nothing_more() {
    let rig = Rig::with_power_delay(Duration::from_secs(3600)).await;
    let on = rig.request(PowerOn);
    let begun = rig.provider.begin(&on).await.unwrap();
    let Progress::Running { checkpoint, .. } = &begun else { panic!("{begun:?}") };
    assert_eq!(rig.observe(&rig.target()).await.unwrap().power, PowerState::Unknown);
    for provider in [&rig.provider, &provider()] {
        assert_eq!(provider.poll(&on, checkpoint).await.as_ref(), Ok(&begun));
        for request in [&on, &rig.request(PowerOff)] {
            assert!(matches!(provider.begin(request).await, Ok(Progress::Running { .. })));
        }
    }
    let attach = rig.provider.begin(&rig.request(AttachInstaller)).await;
    assert_eq!(attach.unwrap_err().reason, reason::BUSY);
    assert_eq!(rig.bmc.changes(), [Change::PowerOn]);
}

#[tokio::test]
async fn a_lost_reply_says_verify_and_the_write_is_not_repeated() {
    let attach = [Change::InsertMedia, Change::BootOverride];
    for (action, lost, all) in [
        (PowerOn, Change::PowerOn, &[Change::PowerOn][..]),
        (AttachInstaller, Change::InsertMedia, &attach),
        (AttachInstaller, Change::BootOverride, &attach),
    ] {
        let rig = Rig::start().await;
        rig.bmc.lose_reply_to(lost);
        let error = rig.provider.begin(&rig.request(action)).await.unwrap_err();
        assert_eq!(error.advice, Advice::Verify, "{error}");
        rig.run(action).await;
        assert_eq!(rig.bmc.changes(), all);
    }
}

#[tokio::test]
async fn an_unreachable_bmc_says_retry_and_works_once_it_is_back() {
    let rig = Rig::start().await;
    rig.observe(&rig.target()).await.unwrap();
    rig.bmc.set_reachable(false);
    let error = rig.provider.begin(&rig.request(PowerOn)).await.unwrap_err();
    assert_eq!(error.advice, Advice::Retry { after: None });
    assert_eq!(error.reason, reason::UNREACHABLE);
    assert!(error.message.contains(&rig.bmc.url()), "{error}");
    rig.bmc.set_reachable(true);
    rig.run(PowerOn).await;
    assert_eq!((rig.bmc.changes(), rig.bmc.open_sessions()), (vec![Change::PowerOn], 1));
}

#[tokio::test]
async fn the_installer_is_not_attached_to_a_running_host() {
    let rig = Rig::start().await;
    rig.run(PowerOn).await;
    let error = rig.provider.begin(&rig.request(AttachInstaller)).await.unwrap_err();
    assert_eq!((error.advice, error.reason.as_str()), (Advice::GiveUp, "HostIsOn"));
    assert_eq!(rig.bmc.changes(), [Change::PowerOn]);
}

#[tokio::test]
async fn another_image_survives_a_detach_but_makes_way_for_an_attach() {
    let rig = Rig::start().await;
    let other = rig.image("other");
    rig.provider.begin(&request(AttachInstaller, rig.target(), &other)).await.unwrap();
    rig.run(DetachInstaller).await;
    assert_eq!(rig.bmc.media(), Some(other));
    rig.run(AttachInstaller).await;
    assert_eq!(rig.bmc.media(), Some(rig.image(TICKET)));
}

#[tokio::test]
async fn detaching_before_the_boot_clears_the_override() {
    let rig = Rig::start().await;
    for action in [AttachInstaller, DetachInstaller, PowerOn] {
        rig.run(action).await;
    }
    assert_eq!(rig.server.boots(), [(None, false)]);
}

#[tokio::test]
async fn a_refused_image_is_explained_without_its_url() {
    let rig = Rig::start().await;
    for (folder, cause) in [("plain", "Accept-Ranges"), ("missing", "404")] {
        let image = format!("{}/{folder}/{TICKET}.iso", rig.media_base);
        let attach = request(AttachInstaller, rig.target(), &image);
        let message = rig.provider.begin(&attach).await.unwrap_err().message;
        assert!(message.contains(cause) && !message.contains(TICKET), "{message}");
    }
    assert_eq!(rig.bmc.changes(), []);
}

#[tokio::test]
async fn only_our_media_is_listed_and_not_by_its_url() {
    let rig = Rig::start().await;
    let owned = async |base: &str| rig.provider.list_owned(&rig.target(), base).await.unwrap();
    assert_eq!(owned(&rig.media_base).await, []);
    rig.run(AttachInstaller).await;
    let ours = owned(&rig.media_base).await;
    assert_eq!(ours.len(), 1);
    assert!(!format!("{ours:?}").contains(TICKET));
    assert_eq!(owned(&format!("{}/range", rig.media_base)).await, []);
}
