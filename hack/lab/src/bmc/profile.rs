//! What a BMC calls things, and which quirks it has. A vendor's profile gathers what has been reported of any of
//! that vendor's firmware, so it is harder than any one real BMC.

use sha2::{Digest, Sha256};

use super::Quirk::{self, *};

#[derive(Clone, Debug)]
pub struct Profile {
    pub name: String,
    /// In place of the server's own.
    pub manufacturer: Option<&'static str>,
    pub system_id: &'static str,
    pub manager_id: &'static str,
    pub quirks: Vec<Quirk>,
    /// In place of the server's own.
    pub shape: Option<Shape>,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub cpu_threads: u32,
    pub memory_gib: u32,
    pub gpus: u32,
}

impl Default for Profile {
    fn default() -> Self {
        Self::with(&[])
    }
}

/// The name, the manufacturer, the System's id, the Manager's, and the quirks.
type Vendor = (&'static str, &'static str, &'static str, &'static str, &'static [Quirk]);

#[rustfmt::skip]
const VENDORS: &[Vendor] = &[
    ("dell-idrac9", "Dell Inc.", "System.Embedded.1", "iDRAC.Embedded.1", &[
        ServiceTagInSku, ChecksHostHeader, SessionsElsewhere, BlocksAddress, GzipEtag, LatePowerChange, ModeQueuesJob,
        DellBootAttribute, HttpBootWithoutUri, MediaInBothPlaces, StreamsImage, StaleAfterEject, FussyEject,
        PrefersVirtualMedia, PagedCollections, NoCounts, RefusesQueries, NullValues, ErrorInfoIsObject,
        SometimesReloading, ClosesReusedConnections, NeedsStandardHeaders, StreamEndsAfterEachEvent, MalformedEvents,
    ]),
    ("dell-idrac10", "Dell Inc.", "System.Embedded.1", "iDRAC.Embedded.1", &[
        ServiceTagInSku, ChecksHostHeader, FullSessionTable, BlocksAddress, RefusesEtagOnActions,
        PowerOnConflictsAfterOff, LatePowerChange, BootInSettings, DellBootAttribute, HttpBootWithoutUri,
        MediaUnderSystem, SpareSlotListedFirst, StaleAfterEject, TaskAppearsLate, TaskBecomesJob, EventStream,
    ]),
    ("hpe-ilo", "HPE", "1", "1", &[
        SlashRedirects, SporadicUnauthorized, RefusesRightPassword, GzipEtag, SameStateIsBadRequest,
        PowerOnInvalidAfterOff, OddPowerStates, RefusesBootMode, BusyInPost, FussyEject, NoSummaries,
        SuccessCarriesMessages, OddMessageIds,
    ]),
    ("lenovo-xcc", "Lenovo", "1", "1", &[
        OneOffPreconditionFailure, RestartLeavesOff, SettingsRefuseBoot, NoContinuous, EmptyMediaUnderSystem,
        MediaByPatch, SpareSlotListedFirst, EventStream,
    ]),
    ("supermicro", "Supermicro", "1", "1", &[
        SlashRedirects, SwappedUuid, OmittedEnabledBecomesOnce, VirtualCdIsUsbCd, RefusesOptionalInsertParameters,
        PickyImageUrl, KeepsImageAfterEject, InsertIsTask, OddMessageIds, Tls12Only,
    ]),
    ("nvidia-dgx-ami", "NVIDIA", "DGX", "BMC", &[
        BaseboardFirst, BareRoot, StrayMembers, EtagOnlyInBody, ActionsNeedEtag, ResetTypesInActionInfo,
        BootInSettings, NeedsAllBootFields, NoVirtualMedia, HttpBoot, NoSummaries, RefusesQueries,
        NullValues, ErrorsUnderProperty,
    ]),
    ("nvidia-openbmc", "NVIDIA", "System_0", "BMC_0", &[
        BaseboardFirst, SporadicUnauthorized, BootInSettings, NoBootMode, HttpBoot, NoVirtualMedia, NoCounts,
        WrongTypes, MalformedEvents,
    ]),
    ("openbmc", "OpenBMC", "system", "bmc", &[
        NoVendor, NoInventory, ResetTypesInActionInfo, RestartLeavesOff, TaskVanishes, ErrorsUnderProperty,
        SuccessCarriesMessages, Version1Certificate, NoFreeStream,
    ]),
    ("cisco-cimc", "Cisco Systems Inc", "WZP1", "CIMC", &[
        NoSessionLocation, NoInventory, ReservedSlots, DvdOnly, NeedsTransferProtocol, WrongTypes, OneRequestAtATime,
    ]),
    ("huawei-ibmc", "Huawei", "1", "1", &[NoManagedBy, WantsStrongEtag, EmptyMac, InsertIsTask]),
    ("fujitsu-irmc", "FUJITSU", "0", "iRMC", &[FujitsuBootConfig, NoResetTypesListed]),
    ("gigabyte-ami", "GIGABYTE", "Self", "Self", &[
        RefusesEveryEtag, UnlistedSettings, NeedsAllBootFields, NeedsTransferProtocol, NoContentLength,
        NeedsMediaLogin, NeedsTransferMethod,
    ]),
];

impl Profile {
    pub fn with(quirks: &[Quirk]) -> Self {
        let (name, quirks) = ("lab".into(), quirks.into());
        Self { name, manufacturer: None, system_id: "Node.7f3", manager_id: "Controller.c41", quirks, shape: None }
    }

    pub fn vendors() -> Vec<Self> {
        let profile = |&(name, manufacturer, system_id, manager_id, quirks): &Vendor| Self {
            name: name.into(),
            manufacturer: Some(manufacturer),
            system_id,
            manager_id,
            ..Self::with(quirks)
        };
        VENDORS.iter().map(profile).collect()
    }

    /// A BMC that nobody makes: some vendor's names, and about a quarter of the quirks that need no person.
    pub fn mix(seed: usize) -> Self {
        let roll = |what: &str| Sha256::digest(format!("{seed} {what}"))[0];
        let mut drawn: Vec<_> = Quirk::ALL.iter().map(|quirk| (roll(&format!("{quirk:?}")), *quirk)).collect();
        drawn.sort();
        // Rarer, since each makes all the quirks of virtual media moot.
        let odds = |quirk| if Quirk::WITHOUT_MEDIA.contains(quirk) { 12 } else { 64 };
        let drawn = drawn.iter().filter(|(roll, quirk)| *roll < odds(quirk) && !Quirk::NEED_A_PERSON.contains(quirk));
        let needs_http = drawn.clone().any(|(_, quirk)| Quirk::WITHOUT_MEDIA.contains(quirk));
        let mut quirks = Vec::new();
        for quirk in needs_http.then_some(HttpBoot).into_iter().chain(drawn.map(|(_, quirk)| *quirk)) {
            if !quirks.iter().any(|other| *other == quirk || quirk.excludes(*other)) {
                quirks.push(quirk);
            }
        }
        quirks.sort();
        let vendor = Self::vendors().swap_remove(usize::from(roll("vendor")) % VENDORS.len());
        Self { name: format!("mix-{seed}"), quirks, ..vendor }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_profile_contradicts_itself_and_the_mixes_use_every_quirk_that_needs_no_person() {
        let mixes: Vec<_> = (0..200).map(Profile::mix).collect();
        for Profile { name, quirks, .. } in mixes.iter().chain(&Profile::vendors()) {
            assert!(quirks.iter().all(|a| quirks.iter().all(|b| !a.excludes(*b))), "{name}");
        }
        for quirk in Quirk::ALL {
            let uses = mixes.iter().filter(|mix| mix.quirks.contains(quirk)).count();
            assert_eq!(uses >= 5, !Quirk::NEED_A_PERSON.contains(quirk), "{quirk:?} is in {uses}");
        }
    }
}
