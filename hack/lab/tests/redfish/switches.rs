//! One test for each known way in which BMCs depart from the specification.

use machineops_lab::bmc::Quirk::*;
use machineops_lab::bmc::{Change, Profile, Shape};
use machineops_lab::hardware::Hardware;
use machineops_provider_sdk::Action::{AttachInstaller, DetachInstaller, MountMedia, PowerOff, PowerOn, UnmountMedia};
use machineops_provider_sdk::{Advice, Connection, Depth, PowerState, Progress, Provider, Trust, reason};
use reqwest::Method;
use serde_json::json;

use super::life::{avoids, cannot_attach, is_refused_early, live, survives, survives_each};
use super::rig::{Rig, TICKET, preflight, request, target, with_password};
use super::simulator::{admin, anonymous, status};

const SYSTEM: &str = "/redfish/v1/Systems/Node.7f3";
const RESET: &str = "/redfish/v1/Systems/Node.7f3/Actions/ComputerSystem.Reset";
const CD: &str = "/redfish/v1/Managers/Controller.c41/VirtualMedia/Slot.8";

/// The status of a careless client's change of the override.
async fn patch_boot(rig: &Rig, boot: serde_json::Value) -> u16 {
    let etag = admin(rig, Method::GET, SYSTEM).send().await.unwrap().headers()["etag"].clone();
    status(admin(rig, Method::PATCH, SYSTEM).header("if-match", etag).json(&json!({"Boot": boot}))).await
}

async fn insert(rig: &Rig, body: serde_json::Value) -> u16 {
    status(admin(rig, Method::POST, &format!("{CD}/Actions/VirtualMedia.InsertMedia")).json(&body)).await
}

#[tokio::test]
async fn q01_a_baseboard_that_comes_first_is_not_the_host_but_its_gpus_count() {
    survives(&[BaseboardFirst]).await;
    let shape = Some(Shape { cpu_threads: 64, memory_gib: 512, gpus: 8 });
    let rig = Rig::with(Profile { shape, ..Profile::with(&[BaseboardFirst]) }).await;
    let seen = rig.provider.inventory(&rig.target(), Depth::Full).await.unwrap();
    assert_eq!((seen.native_id.as_deref(), seen.inventory.unwrap().gpus), (Some(SYSTEM), Some(8)));
}

#[tokio::test]
async fn q02_the_manager_is_found_without_managed_by() {
    survives(&[NoManagedBy]).await;
    survives(&[NoManagerLink, BaseboardFirst, StrayMembers]).await;
}

#[tokio::test]
async fn q03_a_bare_root_and_stray_members_do_not_stop_discovery() {
    survives_each(&[BareRoot, StrayMembers]).await;
}

#[tokio::test]
async fn q04_identity_holds_whichever_fields_carry_it() {
    survives_each(&[ServiceTagInSku, NoVendor, SwappedUuid]).await;
}

#[tokio::test]
async fn q05_redirects_are_followed_only_within_the_address() {
    survives(&[SlashRedirects]).await;
    is_refused_early(&[RedirectsToOtherPort], &["not followed", "spec.redfish.url"]).await;
}

#[tokio::test]
async fn q06_a_name_that_the_bmc_refuses_is_explained() {
    let rig = avoids(ChecksHostHeader).await;
    let by_name = target(&rig.bmc.url().replace("127.0.0.1", "localhost"), None, Trust::Insecure);
    let error = rig.observe(&by_name).await.unwrap_err();
    assert!(error.message.contains("ManualDNSEntry") && error.message.contains("IP address"), "{error}");
}

#[tokio::test]
async fn q07_inventory_is_best_effort() {
    survives_each(&[NoInventory, EmptyMac, NoSummaries]).await;
}

#[tokio::test]
async fn q08_a_full_session_table_and_a_refused_logout_are_no_failures() {
    survives_each(&[FullSessionTable, LogoutRefused]).await;
}

#[tokio::test]
async fn q09_the_login_goes_where_the_root_says_and_the_session_is_found_in_the_body() {
    survives_each(&[SessionsElsewhere, NoSessionLocation]).await;
}

#[tokio::test]
async fn q10_a_wrong_password_never_gets_the_address_blocked() {
    let rig = Rig::with(Profile::with(&[BlocksAddress])).await;
    let wrong = with_password(rig.target(), "hunter2");
    for _ in 0..4 {
        rig.observe(&wrong).await.unwrap_err();
        rig.provider.check(&wrong).await.unwrap_err();
        rig.provider.begin(&request(PowerOn, wrong.clone(), "")).await.unwrap_err();
    }
    rig.observe(&rig.target()).await.unwrap();
    assert_eq!((rig.bmc.failed_logins(), rig.bmc.has_met(BlocksAddress)), (1, false));
    for _ in 0..3 {
        status(anonymous(&rig, Method::GET, SYSTEM).basic_auth("admin", Some("wrong"))).await;
    }
    assert_eq!(status(admin(&rig, Method::GET, SYSTEM)).await, 403);
}

#[tokio::test]
async fn q11_a_401_for_the_right_password_is_tried_again() {
    survives_each(&[SporadicUnauthorized, RefusesRightPassword]).await;
    survives(&[SporadicUnauthorized, FullSessionTable]).await;
}

#[tokio::test]
async fn q12_a_factory_password_has_its_own_reason_and_names_the_account() {
    let (rig, error) = is_refused_early(&[FactoryPassword], &["Accounts/2", "change the password"]).await;
    assert_eq!((error.reason.as_str(), error.logins.unwrap().refused), (reason::PASSWORD_CHANGE_REQUIRED, vec![]));
    assert_eq!(rig.bmc.open_sessions(), 1);
}

#[tokio::test]
async fn q13_a_missing_licence_is_named_and_costs_only_what_it_covers() {
    let (rig, error) = is_refused_early(&[UnlicensedMedia], &["SFT-DCMS-SINGLE"]).await;
    assert_eq!((error.reason.as_str(), error.logins.unwrap().refused), (reason::LICENSE_REQUIRED, vec![]));
    rig.run(PowerOn).await;
    survives(&[UnlicensedMedia, HttpBoot]).await;
}

#[tokio::test]
async fn q14_a_patch_carries_the_etag_of_its_own_resource() {
    survives(&[EtagOnlyInBody, BootInSettings, MediaByPatch]).await;
}

#[tokio::test]
async fn q15_a_bmc_that_rejects_its_own_etag_is_patched_all_the_same() {
    survives_each(&[WantsStrongEtag, RefusesEveryEtag, EmptyEtag, OneOffPreconditionFailure]).await;
}

#[tokio::test]
async fn q16_a_gzip_suffix_is_dropped() {
    let rig = survives(&[GzipEtag]).await;
    assert_eq!(patch_boot(&rig, json!({"BootSourceOverrideTarget": "Cd"})).await, 412);
}

#[tokio::test]
async fn q17_an_action_carries_if_match_only_on_demand() {
    survives(&[ActionsNeedEtag]).await;
    let rig = avoids(RefusesEtagOnActions).await;
    let off = admin(&rig, Method::POST, RESET).json(&json!({"ResetType": "ForceOff"}));
    assert_eq!(status(off.header("if-match", "*")).await, 412);
}

#[tokio::test]
async fn q18_the_reset_type_is_one_that_is_offered() {
    survives(&[OnlyForceOn, ResetTypesInActionInfo]).await;
    survives(&[OnlyForceOn, NoResetTypesListed]).await;
    is_refused_early(&[NoForceOff, ResetTypesInActionInfo], &["ForceOff", "GracefulShutdown"]).await;
}

#[tokio::test]
async fn q19_a_400_for_a_change_that_is_under_way_is_no_failure() {
    let rig = Rig::with_power_delay(std::time::Duration::from_secs(3600)).await;
    rig.bmc.set_profile(Profile::with(&[SameStateIsBadRequest, LatePowerChange]));
    let on = rig.request(PowerOn);
    rig.provider.begin(&on).await.unwrap();
    // As after a lost reply.
    assert_eq!(rig.provider.begin(&on).await.unwrap_err().advice, Advice::Retry { after: None });
    assert_eq!((rig.bmc.changes(), rig.bmc.has_met(SameStateIsBadRequest)), (vec![Change::PowerOn], true));
}

#[tokio::test]
async fn q20_a_power_on_that_comes_too_soon_is_tried_again() {
    survives_each(&[PowerOnConflictsAfterOff, PowerOnInvalidAfterOff]).await;
}

#[tokio::test]
async fn q21_a_restart_is_never_asked_for() {
    let rig = avoids(RestartLeavesOff).await;
    assert!(!rig.provider.describe().actions.contains(&machineops_provider_sdk::Action::Reboot));
    let restart = admin(&rig, Method::POST, RESET).json(&json!({"ResetType": "ForceRestart"}));
    assert_eq!((status(restart).await, rig.server.is_on()), (204, false));
}

#[tokio::test]
async fn q22_a_late_power_change_is_waited_for_and_not_asked_for_again() {
    let rig = live(Profile::with(&[LatePowerChange, SameStateIsBadRequest])).await;
    assert_eq!([LatePowerChange, SameStateIsBadRequest].map(|quirk| rig.bmc.has_met(quirk)), [true, false]);
}

#[tokio::test]
async fn q23_an_odd_power_state_is_never_off() {
    survives(&[OddPowerStates]).await;
    let rig = Rig::with_power_delay(std::time::Duration::from_secs(3600)).await;
    rig.bmc.set_profile(Profile::with(&[OddPowerStates]));
    rig.server.power_on(Default::default()).await.unwrap();
    assert_ne!(rig.provider.begin(&rig.request(PowerOff)).await.unwrap(), Progress::Done);
    assert_eq!(rig.observe(&rig.target()).await.unwrap().power, PowerState::Unknown);
}

#[tokio::test]
async fn q24_the_override_goes_to_the_place_that_takes_it() {
    survives_each(&[BootInSettings, SettingsRefuseBoot, UnlistedSettings]).await;
}

#[tokio::test]
async fn q25_the_boot_mode_is_not_sent_needlessly() {
    survives(&[NoBootMode]).await;
    let mode = json!({"BootSourceOverrideMode": "UEFI"});
    assert_eq!(patch_boot(&avoids(RefusesBootMode).await, mode.clone()).await, 400);
    let rig = avoids(ModeQueuesJob).await;
    assert_eq!((patch_boot(&rig, mode).await, rig.bmc.complaints().len()), (204, 1));
}

#[tokio::test]
async fn q26_the_boot_fields_are_sent_as_this_bmc_wants_them() {
    survives(&[NeedsAllBootFields]).await;
    let rig = avoids(OmittedEnabledBecomesOnce).await;
    patch_boot(&rig, json!({"BootSourceOverrideTarget": "Hdd"})).await;
    assert!(rig.bmc.has_leftovers());

    let rig = Rig::with(Profile::with(&[RefusesUnchangedEnabled])).await;
    patch_boot(&rig, json!({"BootSourceOverrideEnabled": "Once", "BootSourceOverrideTarget": "Hdd"})).await;
    rig.run(AttachInstaller).await;
    rig.run(PowerOn).await;
    assert!(rig.server.boots()[0].1 && rig.bmc.has_met(RefusesUnchangedEnabled));
}

#[tokio::test]
async fn q27_the_virtual_cd_is_booted_under_whichever_name_it_has() {
    survives_each(&[VirtualCdIsUsbCd, DellBootAttribute]).await;
    live(Profile { manufacturer: Some("Dell Inc."), ..Profile::with(&[DellBootAttribute]) }).await;
    // No reply tells this BMC from the first, so the Host's spec must.
    for (boot_target, boots) in [(None, false), (Some("Cd"), true)] {
        let rig = Rig::with(Profile::with(&[VirtualCdIsCdBesideUsbCd])).await;
        let mut attach = rig.request(AttachInstaller);
        let Connection::Redfish(connection) = &mut attach.target.connection else { panic!() };
        connection.boot_target = boot_target.map(Into::into);
        assert_eq!(rig.provider.begin(&attach).await, Ok(Progress::Done));
        rig.run(PowerOn).await;
        assert_eq!(rig.server.boots()[0].1, boots);
    }
}

#[tokio::test]
async fn q28_post_is_waited_out_and_a_pending_job_is_named() {
    survives(&[BusyInPost]).await;
    cannot_attach(&[JobPending], &["a job is pending"]).await;
}

#[tokio::test]
async fn q29_the_override_is_once_and_is_cleared_where_it_lasts() {
    survives_each(&[NoContinuous, OnceBecomesContinuous]).await;
}

#[tokio::test]
async fn q30_an_oem_boot_resource_is_used_and_http_boot_by_bios_setting_is_refused() {
    survives(&[FujitsuBootConfig]).await;
    is_refused_early(&[NoVirtualMedia, HttpBootWithoutUri], &["no virtual CD", "HttpBootUri"]).await;
    let dell = Profile { manufacturer: Some("Dell Inc."), ..Profile::with(&[NoVirtualMedia, HttpBootWithoutUri]) };
    let rig = Rig::with(dell).await;
    let error = preflight(&rig.provider, &rig.target(), &[AttachInstaller]).await.unwrap_err();
    assert!(error.message.contains("HttpDev1Uri"), "{error}");
}

#[tokio::test]
async fn q31_a_mode_that_the_target_changed_is_put_back() {
    survives(&[TargetChangesMode]).await;
}

#[tokio::test]
async fn q32_media_is_found_wherever_it_is_and_http_boot_stands_in_for_none() {
    survives_each(&[MediaUnderSystem, MediaInBothPlaces, EmptyMediaUnderSystem]).await;
    survives(&[NoVirtualMedia, HttpBoot]).await;
}

#[tokio::test]
async fn q33_the_image_goes_to_a_slot_that_works() {
    survives_each(&[ReservedSlots, DvdOnly, SpareSlotListedFirst]).await;
}

#[tokio::test]
async fn q34_a_slot_without_actions_is_patched() {
    survives(&[MediaByPatch]).await;
}

#[tokio::test]
async fn q35_optional_insert_parameters_are_sent_only_on_demand() {
    survives(&[NeedsTransferProtocol, NeedsTransferMethod, NeedsMediaLogin]).await;
    let rig = avoids(RefusesOptionalInsertParameters).await;
    assert_eq!(insert(&rig, json!({"Image": rig.image("a"), "WriteProtected": true})).await, 400);
}

#[tokio::test]
async fn q36_a_url_that_is_refused_for_its_form_is_explained() {
    let rig = avoids(PickyImageUrl).await;
    rig.run(PowerOff).await;
    let error = rig.drive(AttachInstaller, "with-hyphen").await.unwrap_err();
    assert!(error.message.contains("--media-url") && error.message.contains("letters"), "{error}");
}

#[tokio::test]
async fn q37_an_image_is_streamed_in_ranges() {
    survives(&[StreamsImage]).await;
}

#[tokio::test]
async fn q38_a_stale_slot_is_waited_for_and_never_judged_by_its_image_alone() {
    survives_each(&[StaleAfterEject, KeepsImageAfterEject]).await;
    for quirk in [StaleAfterEject, KeepsImageAfterEject] {
        let rig = Rig::with(Profile::with(&[quirk])).await;
        for action in [AttachInstaller, DetachInstaller, AttachInstaller] {
            rig.run(action).await;
        }
        assert_eq!(rig.bmc.media(), Some(rig.image(TICKET)));
    }
}

#[tokio::test]
async fn q39_ejecting_a_slot_that_is_already_empty_is_no_failure() {
    let rig = Rig::with(Profile::with(&[FussyEject, StaleAfterEject])).await;
    rig.run(MountMedia).await;
    rig.bmc.lose_reply_to(Change::EjectMedia);
    rig.run(UnmountMedia).await;
    assert!(rig.bmc.has_met(FussyEject));
    assert_eq!(status(admin(&rig, Method::POST, &format!("{CD}/Actions/VirtualMedia.EjectMedia"))).await, 415);
}

#[tokio::test]
async fn q40_firmware_that_prefers_the_cd_finds_none_afterwards() {
    survives(&[PrefersVirtualMedia]).await;
}

#[tokio::test]
async fn q41_a_setting_that_blocks_mounting_is_passed_on_with_the_firmware_version() {
    cannot_attach(&[MountBlockedBySetting], &["Virtual media is detached", "AutoAttach", "4.40.10.00"]).await;
}

#[tokio::test]
async fn q42_a_task_may_not_exist_yet() {
    survives(&[TaskAppearsLate]).await;
}

#[tokio::test]
async fn q43_a_task_that_is_gone_proves_nothing() {
    survives(&[TaskVanishes]).await;
    let rig = Rig::with(Profile::with(&[TaskVanishes, TaskFails])).await;
    let mount = rig.request(MountMedia);
    let Ok(Progress::Running { checkpoint, .. }) = rig.provider.begin(&mount).await else { panic!() };
    for _ in 0..4 {
        assert!(matches!(rig.provider.poll(&mount, &checkpoint).await, Ok(Progress::Running { .. })));
    }
}

#[tokio::test]
async fn q44_only_a_known_end_ends_the_wait_for_a_task_or_its_job() {
    survives_each(&[InsertIsTask, TaskBecomesJob]).await;
    cannot_attach(&[TaskFails], &["The share cannot be mounted"]).await;
    cannot_attach(&[TaskFails, TaskBecomesJob], &["The share cannot be mounted"]).await;
}

#[tokio::test]
async fn q45_both_kinds_of_next_link_are_followed() {
    survives(&[PagedCollections, BaseboardFirst]).await;
    survives(&[OldNextLink, BaseboardFirst]).await;
}

#[tokio::test]
async fn q46_counts_are_ignored_and_null_is_empty() {
    survives(&[NoCounts, EmptyMediaUnderSystem]).await;
}

#[tokio::test]
async fn q47_no_query_is_sent() {
    let rig = avoids(RefusesQueries).await;
    assert_eq!(status(admin(&rig, Method::GET, "/redfish/v1/Systems?$expand=*")).await, 400);
}

#[tokio::test]
async fn q48_errors_are_understood_in_every_shape() {
    for shape in [ErrorInfoIsObject, ErrorsUnderProperty, OddMessageIds, SuccessCarriesMessages] {
        survives(&[shape, BusyInPost, NeedsMediaLogin]).await;
    }
    cannot_attach(&[ReadOnlyAccount], &["403 Forbidden", "Secret lab/bmc"]).await;
}

#[tokio::test]
async fn q49_a_busy_bmc_is_asked_again_and_a_write_without_a_reply_takes_effect_once() {
    survives_each(&[SometimesReloading, LosesWriteReplies]).await;
    survives(&[LosesWriteReplies, TaskRefusesRepeat]).await;
}

#[tokio::test]
async fn q50_a_fragile_web_server_is_handled_with_care() {
    survives_each(&[ClosesReusedConnections, NoContentLength, Http2Only]).await;
    assert_eq!(survives(&[OneRequestAtATime]).await.bmc.most_requests_at_once(), 1);
    assert_eq!(status(admin(&avoids(NeedsStandardHeaders).await, Method::GET, SYSTEM)).await, 406);
}

#[tokio::test]
async fn q51_a_version_1_certificate_can_be_pinned_or_waved_through() {
    for quirks in [&[Version1Certificate][..], &[Version1Certificate, Tls12Only]] {
        let rig = survives(quirks).await;
        rig.observe(&target(&rig.bmc.url(), None, Trust::Insecure)).await.unwrap();
        let error = rig.observe(&target(&rig.bmc.url(), None, Trust::SystemRoots)).await.unwrap_err();
        assert_eq!(error.presented_fingerprint, Some(rig.bmc.fingerprint()), "{error}");
    }
}

#[tokio::test]
async fn q52_old_cipher_suites_are_named() {
    is_refused_early(&[OldCiphersOnly], &["old cipher suites", "ECDHE"]).await;
}

#[tokio::test]
async fn q53_any_event_is_a_cue_and_a_stream_may_end_or_be_refused() {
    use futures::StreamExt;
    let rig = Rig::with(Profile::with(&[MalformedEvents, StreamEndsAfterEachEvent])).await;
    for action in [PowerOn, PowerOff] {
        let cues = rig.provider.listen(&rig.target()).await.unwrap().unwrap();
        rig.run(action).await;
        assert_eq!(cues.count().await, 1);
    }
    let rig = Rig::with(Profile::with(&[NoFreeStream])).await;
    assert_eq!(rig.provider.listen(&rig.target()).await.err().unwrap().reason, reason::BUSY);
    rig.run(PowerOn).await;
}

#[tokio::test]
async fn q54_values_of_the_wrong_type_are_read() {
    survives(&[WrongTypes]).await;
}

#[tokio::test]
async fn q55_null_and_empty_values_are_absent() {
    survives_each(&[NullValues, EmptyUuid]).await;
}
