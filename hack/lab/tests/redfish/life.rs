//! All that the engine asks of a BMC in a host's life, with all that must hold afterwards.

use machineops_lab::bmc::{Change, Profile, Quirk};
use machineops_lab::hardware::Hardware;
use machineops_provider_sdk::Action::{AttachInstaller, DetachInstaller, MountMedia, PowerOff, PowerOn, UnmountMedia};
use machineops_provider_sdk::{Action, Depth, HardwareIdentity, Provider, ProviderError, Verdict};

use super::rig::{Rig, TICKET, patiently, preflight};

const INSTALL: [Action; 4] = [AttachInstaller, PowerOn, PowerOff, DetachInstaller];

pub async fn live(profile: Profile) -> Rig {
    let (rig, who) = (Rig::with(profile.clone()).await, format!("{} {:?}", profile.name, profile.quirks));
    let (provider, target, nameplate) = (&rig.provider, rig.target(), rig.server.nameplate());
    let has = |quirk| profile.quirks.contains(&quirk);

    let seen = patiently(|| provider.inventory(&target, Depth::Full)).await.expect(&who);
    let of_firmware = HardwareIdentity::new(Some(&nameplate.uuid.to_string()), [&nameplate.serial]);
    assert!(seen.identity.is_same_machine(&of_firmware), "{who}: {}", seen.identity);
    let inventory = seen.inventory.unwrap();
    assert_eq!((inventory.cpu_threads, inventory.memory_bytes), (Some(64), Some(nameplate.memory_bytes)), "{who}");
    let parts = if has(Quirk::NoInventory) { (vec![], 0) } else { (vec![nameplate.mac], 1) };
    assert_eq!((inventory.macs, inventory.disks.len()), parts, "{who}");

    let findings = patiently(|| provider.check(&target)).await.expect(&who);
    assert!(findings.iter().all(|finding| finding.verdict != Verdict::Broken), "{who}: {findings:#?}");
    patiently(|| preflight(provider, &target, &INSTALL)).await.expect(&who);
    assert_eq!(rig.bmc.changes(), [], "{who}");

    let has_media = !Quirk::WITHOUT_MEDIA.iter().any(|quirk| has(*quirk));
    let mount: &[_] = if has_media { &[MountMedia, UnmountMedia] } else { &[] };
    // The third install is called off before its boot.
    for (ticket, actions) in [
        ("check", &[&[PowerOn], mount, &[PowerOff]].concat()[..]),
        ("first", &INSTALL),
        ("second", &INSTALL),
        ("third", &[AttachInstaller, DetachInstaller, PowerOn]),
    ] {
        for action in actions {
            rig.drive(*action, ticket).await.unwrap_or_else(|error| panic!("{who}: {action:?} of {ticket}: {error}"));
        }
        assert!(!rig.bmc.has_leftovers(), "{who}: after {ticket}");
    }

    let from_cd = |ticket| (Some(rig.image(ticket)), true);
    assert_eq!(rig.server.boots(), [(None, false), from_cd("first"), from_cd("second"), (None, false)], "{who}");
    let count = |change| rig.bmc.changes().into_iter().filter(|made| *made == change).count();
    let counts = [Change::PowerOn, Change::PowerOff, Change::Restart, Change::InsertMedia].map(count);
    assert_eq!(counts, [4, 3, 0, if has_media { 4 } else { 0 }], "{who}");
    assert_eq!((rig.bmc.complaints(), rig.bmc.failed_logins()), (vec![], 0), "{who}");
    assert_eq!(rig.bmc.open_sessions(), usize::from(!has(Quirk::FullSessionTable)), "{who}");
    provider.close().await;
    assert_eq!(rig.bmc.open_sessions(), 0, "{who}");
    rig
}

/// A life in which each of these quirks does make a difference.
pub async fn survives(quirks: &[Quirk]) -> Rig {
    let rig = live(Profile::with(quirks)).await;
    for quirk in quirks {
        assert!(rig.bmc.has_met(*quirk), "{quirk:?} made no difference");
    }
    rig
}

pub async fn survives_each(quirks: &[Quirk]) {
    for quirk in quirks {
        survives(&[*quirk]).await;
    }
}

/// A life that never runs into this quirk.
pub async fn avoids(quirk: Quirk) -> Rig {
    let rig = live(Profile::with(&[quirk])).await;
    assert!(!rig.bmc.has_met(quirk), "{quirk:?} was met");
    rig
}

/// The preflight of an install fails with these words, and nothing has changed.
pub async fn is_refused_early(quirks: &[Quirk], words: &[&str]) -> (Rig, ProviderError) {
    let rig = Rig::with(Profile::with(quirks)).await;
    let error = preflight(&rig.provider, &rig.target(), &INSTALL).await.unwrap_err();
    assert!(words.iter().all(|word| error.message.contains(word)), "{error}");
    assert_eq!((error.advice, rig.bmc.changes()), (machineops_provider_sdk::Advice::GiveUp, vec![]));
    (rig, error)
}

/// For what no read can show: attaching the installer is given up with these words, and can be undone.
pub async fn cannot_attach(quirks: &[Quirk], words: &[&str]) {
    let rig = Rig::with(Profile::with(quirks)).await;
    let error = rig.drive(AttachInstaller, TICKET).await.unwrap_err();
    assert!(words.iter().all(|word| error.message.contains(word)) && !error.message.contains(TICKET), "{error}");
    assert_eq!(error.advice, machineops_provider_sdk::Advice::GiveUp);
    rig.run(DetachInstaller).await;
    assert!(!rig.bmc.has_leftovers());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_vendor_and_a_few_mixes_get_through_a_life() {
    use futures::StreamExt;
    let profiles = Profile::vendors().into_iter().chain((200..212).map(Profile::mix));
    let lives = futures::stream::iter(profiles).map(|profile| tokio::spawn(live(profile))).buffer_unordered(8);
    assert_eq!(lives.filter(|ended| std::future::ready(ended.is_err())).count().await, 0, "so many lives failed");
}
