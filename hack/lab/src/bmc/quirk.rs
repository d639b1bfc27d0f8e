//! The ways in which real BMCs depart from the specification, or from each other. Each is one switch.

macro_rules! quirks {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Quirk { $($(#[$doc])* $name,)* }

        impl Quirk {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

quirks! {
    // Discovery and inventory.
    /// A GPU baseboard, with a reset action and a Manager of its own, is the first System. It lists the GPUs.
    BaseboardFirst,
    /// The System has `Links.Managers` in place of `Links.ManagedBy`.
    NoManagedBy,
    NoManagerLink,
    /// The service root links to nothing.
    BareRoot,
    /// Systems and Managers list resources of other kinds, some of them unreadable.
    StrayMembers,
    /// The firmware's serial is in `SKU`, and `SerialNumber` is the board's.
    ServiceTagInSku,
    NoVendor,
    SwappedUuid,
    /// Every path without a trailing slash is redirected, whatever the method.
    SlashRedirects,
    RedirectsToOtherPort,
    /// Refuses requests for a DNS name.
    ChecksHostHeader,
    /// No NICs, storage or processors.
    NoInventory,
    EmptyMac,
    /// CPUs and memory show only one by one.
    NoSummaries,

    // Sessions.
    FullSessionTable,
    /// Ends the session, and answers 401.
    LogoutRefused,
    /// Logins go to `/redfish/v1/Sessions`, with no other credentials attached.
    SessionsElsewhere,
    NoSessionLocation,
    /// After three wrong passwords, even sessions are refused.
    BlocksAddress,
    /// Drops a session in mid-use, or refuses good Basic credentials.
    SporadicUnauthorized,
    /// As above, and refuses the login that follows, once.
    RefusesRightPassword,
    FactoryPassword,
    UnlicensedMedia,
    /// Every write gets 403 with an XHTML body.
    ReadOnlyAccount,

    // ETags. Without any of these, a PATCH needs the present one.
    /// A missing `If-Match` gets 400, and the ETag is only in the body.
    EtagOnlyInBody,
    WantsStrongEtag,
    RefusesEveryEtag,
    EmptyEtag,
    /// The first PATCH gets 412 for no reason.
    OneOffPreconditionFailure,
    /// The ETag has a `-gzip` suffix that never matches, and `Accept-Encoding: identity` is refused.
    GzipEtag,
    RefusesEtagOnActions,
    ActionsNeedEtag,

    // Power.
    ResetTypesInActionInfo,
    NoResetTypesListed,
    /// `ForceOn` in place of `On`, and no restart.
    OnlyForceOn,
    NoForceOff,
    /// Asking for the present state gets 400, not 409.
    SameStateIsBadRequest,
    /// The first power-on after a power-off gets 409.
    PowerOnConflictsAfterOff,
    /// The same, with 400.
    PowerOnInvalidAfterOff,
    RestartLeavesOff,
    /// The old state shows until the change is over.
    LatePowerChange,
    /// `Reset` or null shows during a change.
    OddPowerStates,

    // The boot override.
    /// The System's `Boot` is read-only, and only its Settings resource lists the targets.
    BootInSettings,
    SettingsRefuseBoot,
    /// `Boot` is writable only in `SD`, to which nothing links.
    UnlistedSettings,
    RefusesBootMode,
    /// Sending the mode that is already set costs a reboot.
    ModeQueuesJob,
    NoBootMode,
    NeedsAllBootFields,
    OmittedEnabledBecomesOnce,
    RefusesUnchangedEnabled,
    /// Lists `Cd` and `UsbCd`, and the virtual drive is `UsbCd`.
    VirtualCdIsUsbCd,
    /// Lists both, and the virtual drive is `Cd`.
    VirtualCdIsCdBesideUsbCd,
    /// `Cd` is the physical drive. The virtual one is chosen in an attribute of the Manager.
    DellBootAttribute,
    FujitsuBootConfig,
    /// Refuses changes while the host is on, and once more after it goes off.
    BusyInPost,
    JobPending,
    NoContinuous,
    OnceBecomesContinuous,
    TargetChangesMode,
    HttpBoot,
    /// Lists `UefiHttp`, with no `HttpBootUri`.
    HttpBootWithoutUri,
    SecureBoot,
    ArmProcessor,
    LegacyOnly,

    // Virtual media. Without any of these it is under the Manager, and the first slot is a floppy.
    NoVirtualMedia,
    MediaUnderSystem,
    MediaInBothPlaces,
    EmptyMediaUnderSystem,
    /// Two CD slots come first: one has no actions, and one refuses them.
    ReservedSlots,
    DvdOnly,
    /// A CD slot with a higher id is listed first. It takes an image, and never boots.
    SpareSlotListedFirst,
    MediaByPatch,
    RefusesOptionalInsertParameters,
    NeedsTransferProtocol,
    NeedsTransferMethod,
    NeedsMediaLogin,
    /// The path must be letters and digits, and end in `.iso`.
    PickyImageUrl,
    /// Reads ranges of the image when it is inserted, and again before it is ejected.
    StreamsImage,
    /// Shows the image for two reads after an eject, and answers the next insert with 500.
    StaleAfterEject,
    KeepsImageAfterEject,
    /// Ejecting an empty slot gets a vendor's own error.
    FussyEject,
    /// The firmware boots an inserted image, whatever the override says.
    PrefersVirtualMedia,
    MountBlockedBySetting,

    // Tasks. With any of these, an insert gets 202 and is carried out later.
    InsertIsTask,
    TaskAppearsLate,
    /// Answers 204 once and then 404, before the slot shows the image.
    TaskVanishes,
    TaskBecomesJob,
    /// Another insert gets 400 while the task runs, and not 409.
    TaskRefusesRepeat,
    /// Ends as `Completed`, with the status `Critical`.
    TaskFails,

    // Collections and JSON.
    /// One member a page.
    PagedCollections,
    /// The same, under `@odata.nextLink`.
    OldNextLink,
    /// No counts, and null for no members.
    NoCounts,
    RefusesQueries,
    /// Numbers are strings, a list of one is its member, links are `href`, and an empty object is `[]`.
    WrongTypes,
    NullValues,
    EmptyUuid,

    // Errors and HTTP.
    ErrorInfoIsObject,
    ErrorsUnderProperty,
    OddMessageIds,
    SuccessCarriesMessages,
    /// Now and then a request gets 500 with `SYS518`.
    SometimesReloading,
    /// The first change of each kind takes effect, and its reply never comes.
    LosesWriteReplies,
    ClosesReusedConnections,
    NeedsStandardHeaders,
    NoContentLength,
    Http2Only,
    /// Is slow, and refuses a request while it serves another.
    OneRequestAtATime,

    // TLS.
    Version1Certificate,
    Tls12Only,
    /// Has no cipher suite in common with a modern client.
    OldCiphersOnly,

    // Events. With any of these, there is a stream.
    EventStream,
    StreamEndsAfterEachEvent,
    MalformedEvents,
    NoFreeStream,
}

use Quirk::*;

impl Quirk {
    pub(super) const TASKS: &[Self] =
        &[InsertIsTask, TaskAppearsLate, TaskVanishes, TaskBecomesJob, TaskRefusesRepeat, TaskFails];
    pub(super) const STREAMS: &[Self] = &[EventStream, StreamEndsAfterEachEvent, MalformedEvents, NoFreeStream];

    /// No install can succeed until a person changes the BMC or the Host's spec.
    pub const NEED_A_PERSON: &[Self] = &[
        RedirectsToOtherPort,
        FactoryPassword,
        ReadOnlyAccount,
        NoForceOff,
        VirtualCdIsCdBesideUsbCd,
        JobPending,
        SecureBoot,
        ArmProcessor,
        LegacyOnly,
        MountBlockedBySetting,
        TaskFails,
        OldCiphersOnly,
    ];

    /// An install then needs [`HttpBoot`].
    pub const WITHOUT_MEDIA: &[Self] = &[NoVirtualMedia, UnlicensedMedia];

    /// One BMC has at most one of each list: they contradict each other, or leave a client nothing to go by.
    const EXCLUSIVE: &[&[Self]] = &[
        &[NoManagedBy, NoManagerLink],
        &[BareRoot, SessionsElsewhere],
        &[ServiceTagInSku, EmptyUuid],
        &[NoInventory, NoSummaries],
        &[FullSessionTable, RefusesRightPassword],
        &[EtagOnlyInBody, WantsStrongEtag, RefusesEveryEtag, EmptyEtag, GzipEtag],
        &[RefusesEtagOnActions, ActionsNeedEtag],
        &[ResetTypesInActionInfo, NoResetTypesListed],
        &[LatePowerChange, OddPowerStates],
        &[BootInSettings, SettingsRefuseBoot, UnlistedSettings],
        &[RefusesBootMode, NoBootMode, TargetChangesMode],
        &[RefusesBootMode, NoBootMode, ModeQueuesJob, NeedsAllBootFields],
        &[NeedsAllBootFields, OmittedEnabledBecomesOnce, RefusesUnchangedEnabled],
        &[VirtualCdIsUsbCd, DellBootAttribute, FujitsuBootConfig],
        &[NoContinuous, OnceBecomesContinuous],
        &[HttpBoot, HttpBootWithoutUri],
        &[MediaUnderSystem, MediaInBothPlaces, EmptyMediaUnderSystem],
        &[MediaByPatch, RefusesOptionalInsertParameters],
        &[ErrorInfoIsObject, ErrorsUnderProperty],
    ];

    pub fn excludes(self, other: Self) -> bool {
        self != other && Self::EXCLUSIVE.iter().any(|list| list.contains(&self) && list.contains(&other))
    }
}
