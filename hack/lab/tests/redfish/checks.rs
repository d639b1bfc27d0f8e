//! What is found out without changing the host, and media that is only mounted.

use machineops_lab::bmc::Quirk::*;
use machineops_lab::bmc::{Change, Profile, Recording};
use machineops_provider_sdk::Action::{MountMedia, PowerOn, UnmountMedia};
use machineops_provider_sdk::Verdict::{Broken, Warning, Works};
use machineops_provider_sdk::{Depth, Finding, Provider, Trust};
use serde_json::json;

use super::life::is_refused_early;
use super::rig::{Rig, TICKET, preflight, provider, target};
use super::scripted::{Scripted, link, merge, tree};

fn about<'a>(findings: &'a [Finding], topic: &str) -> &'a Finding {
    findings.iter().find(|finding| finding.topic == topic).unwrap()
}

#[tokio::test]
async fn a_check_changes_nothing_and_each_lack_shows_under_its_own_topic() {
    for (quirks, lacks) in [
        (&[][..], &[][..]),
        (&[SecureBoot], &[("Secure Boot", Broken)]),
        (&[ArmProcessor], &[("architecture", Broken)]),
        (&[LegacyOnly], &[("boot mode", Broken)]),
        (&[NoForceOff], &[("power", Broken)]),
        (&[UnlicensedMedia], &[("media", Broken), ("boot override", Broken)]),
        (&[NoVirtualMedia, HttpBoot], &[("media", Warning)]),
        (&[FullSessionTable], &[("login", Warning)]),
        (&[EmptyUuid], &[("identity", Warning)]),
    ] {
        let rig = Rig::with(Profile::with(&[quirks, &[EventStream]].concat())).await;
        let findings = rig.provider.check(&rig.target()).await.unwrap();
        let found = findings.iter().filter(|it| it.verdict != Works).map(|it| (it.topic.as_str(), it.verdict));
        assert_eq!((&found.collect::<Vec<_>>()[..], rig.bmc.changes()), (lacks, vec![]), "{findings:#?}");
    }
}

#[tokio::test]
async fn a_host_that_cannot_boot_the_installer_fails_its_preflight_but_can_be_switched() {
    for (quirk, words) in [(SecureBoot, "turn Secure Boot off"), (ArmProcessor, "arm64"), (LegacyOnly, "legacy BIOS")] {
        let (rig, _) = is_refused_early(&[quirk], &[words]).await;
        preflight(&rig.provider, &rig.target(), &[PowerOn]).await.unwrap();
    }
}

#[tokio::test]
async fn firmware_that_is_set_to_legacy_is_found_in_the_bios_settings() {
    let mut tree = tree(&["a"]);
    merge(&mut tree, "/s/a", json!({"Bios": link("/bios")}));
    tree.insert("/bios".into(), json!({"Attributes": {"BootMode": "Bios"}}));
    let findings = provider().check(&Scripted::plain(tree).await.target(None)).await.unwrap();
    assert_eq!(about(&findings, "boot mode").verdict, Broken);
}

#[tokio::test]
async fn mounting_touches_neither_the_power_nor_the_override_nor_other_media() {
    let rig = Rig::start().await;
    rig.run(PowerOn).await;
    for action in [MountMedia, MountMedia] {
        rig.run(action).await;
        assert_eq!(rig.bmc.media(), Some(rig.image(TICKET)));
    }
    assert_eq!(rig.drive(MountMedia, "other").await.unwrap_err().reason, "MediaInUse");
    rig.drive(UnmountMedia, "other").await.unwrap();
    assert_eq!(rig.bmc.media(), Some(rig.image(TICKET)));
    for action in [UnmountMedia, UnmountMedia] {
        rig.run(action).await;
    }
    assert_eq!(rig.bmc.changes(), [Change::PowerOn, Change::InsertMedia, Change::EjectMedia]);
}

#[tokio::test]
async fn what_a_bmc_says_cannot_steer_a_terminal_or_flood_a_status() {
    let mut tree = tree(&["a"]);
    let odd = json!({"Model": "R1\u{1b}[2J\u{9b}", "BiosVersion": "1\r\n2", "Manufacturer": "x".repeat(2000)});
    merge(&mut tree, "/s/a", odd);
    let target = Scripted::plain(tree).await.target(None);
    let inventory = provider().inventory(&target, Depth::Full).await.unwrap().inventory.unwrap();
    assert_eq!((inventory.model.as_deref(), inventory.manufacturer.unwrap().len()), (Some("R1 [2J"), 128));
    assert!(provider().check(&target).await.unwrap().iter().all(|it| !it.message.contains(char::is_control)));
}

#[tokio::test]
async fn each_recorded_tree_is_judged_by_what_it_offers() {
    let Some(recordings) = Recording::start_all().await.unwrap() else { return };
    for recording in &recordings {
        let (name, expected) = (recording.name.as_str(), &recording.expected);
        let target = target(&recording.url, expected.system.rsplit('/').next(), Trust::Insecure);
        let findings = provider().check(&target).await.unwrap();
        println!("{name}: {findings:#?}");
        assert_eq!(about(&findings, "power").verdict, Works, "{name}");
        let by_http = ["nvidia-bluefield-3", "nvidia-dgx-h100"].contains(&name);
        let media = about(&findings, "media");
        match &expected.cd_slots[..] {
            [] => assert_eq!(media.verdict, if by_http { Warning } else { Broken }, "{name}"),
            slots => assert!(slots.iter().any(|slot| media.message.contains(slot)), "{name}"),
        }
        let can_override = about(&findings, "boot override").verdict != Broken;
        assert_eq!(can_override, by_http || !expected.cd_slots.is_empty(), "{name}");
        let is_arm = ["nvidia-bluefield-3", "nvidia-gb200-nvl"].contains(&name);
        assert_eq!(about(&findings, "architecture").verdict == Broken, is_arm, "{name}");
        assert!(["Secure Boot", "boot mode"].iter().all(|topic| about(&findings, topic).verdict != Broken), "{name}");
        assert_eq!(recording.writes(), [""; 0], "{name}");
    }
}
