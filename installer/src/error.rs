//! Why a run failed.

use std::io;

use machineops_install_protocol::Mac;
use machineops_install_protocol::image::ImageError;

const FORGET_DISK: &str = "remove the Host's annotation machineops.dev/root-disk";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the job's report address or CA cannot be used")]
    Client(#[source] reqwest::Error),
    #[error("the kernel gave no random number: {0}")]
    Random(getrandom::Error),
    #[error("no network card has the MAC address {mac}: correct the Host's spec.network. Cards seen: {seen}")]
    NoCard { mac: Mac, seen: String },
    #[error("the network cannot be set up")]
    Network(#[source] io::Error),
    #[error("the operator at {url} does not answer ({cause}): check its --report-url")]
    Unreachable { url: String, cause: String },
    #[error("the operator refused this boot: {0}")]
    Refused(String),
    #[error("the run was interrupted")]
    Interrupted(#[source] io::Error),
    #[error("the order cannot be read: build the installer from the same release as the operator")]
    Order(#[source] serde_json::Error),
    #[error("the machine's identity, disks or network cards cannot be read")]
    Inspect(#[source] io::Error),

    #[error("no fixed, writable disk matches: correct the Host's spec.rootDisk. Disks seen: {seen}")]
    NoDisk { seen: String },
    #[error("several disks match: name one in the Host's spec.rootDisk. They are: {matching}")]
    SeveralDisks { matching: String },
    #[error(
        "the disk of the last install ({recorded}) is missing or does not match spec.rootDisk: \
         if it was replaced, {FORGET_DISK}. Disks seen: {seen}"
    )]
    RecordedDiskMissing { recorded: String, seen: String },
    #[error(
        "a disk that may hold data ({used}) is now missing or cannot be written, so not all can be erased. If it was \
         taken out, remove the Host's annotation machineops.dev/used-disks. Disks seen: {seen}"
    )]
    UsedDiskMissing { used: String, seen: String },
    #[error(
        "{disk} has {sector_bytes}-byte sectors, and images need 512: \
         reformat it, or name another in the Host's spec.rootDisk"
    )]
    SectorSize { disk: String, sector_bytes: u64 },
    #[error(
        "{disk} is too small for the image, which needs {needed_bytes} bytes: \
         use a smaller image, or name another disk in the Host's spec.rootDisk"
    )]
    DiskTooSmall { disk: String, needed_bytes: u64 },
    #[error(
        "{disk} holds a volume labelled CIDATA, which cloud-init could read instead of the new \
         user data: erase or remove that volume"
    )]
    RivalSeed { disk: String },
    #[error("{disk} cannot be written")]
    Write { disk: String, source: io::Error },
    #[error(
        "{disk} cannot erase itself, as {why}. No disk was touched. If overwriting will do, set the Host's \
         spec.erase.policy to Full"
    )]
    NoOwnErase { disk: String, why: String },
    #[error("the drive's own erase of {disk} failed")]
    OwnEraseFailed { disk: String, source: io::Error },

    #[error("the image cannot be downloaded ({0}): check that the host can reach its URL")]
    Download(String),
    #[error(transparent)]
    Image(ImageError),
    #[error("the image's partition table cannot be used: rebuild the image")]
    ImageTable(#[source] io::Error),
    #[error("the image ends after {found_bytes} of its {expected_bytes} bytes: upload it again")]
    ImageTruncated { found_bytes: u64, expected_bytes: u64 },
    #[error("the image's checksum is {found}, not {expected}: correct imageChecksum or the image")]
    Checksum { found: String, expected: String },
    #[error("the user data does not fit the seed volume: shorten it")]
    Seed(#[source] io::Error),
}

impl Error {
    /// The reason to report, or `None` where the operator cannot or will not hear it.
    pub fn reason(&self) -> Option<&'static str> {
        Some(match self {
            Self::Client(_) | Self::Random(_) | Self::Unreachable { .. } | Self::Refused(_) | Self::Interrupted(_) => {
                return None;
            }
            Self::NoCard { .. } | Self::Network(_) => return None,
            Self::Order(_) => "InstallerOutdated",
            Self::Inspect(_) => "HardwareUnreadable",
            Self::NoDisk { .. } | Self::RecordedDiskMissing { .. } => "RootDiskNotFound",
            Self::UsedDiskMissing { .. } => "DiskMissing",
            Self::SeveralDisks { .. } => "RootDiskAmbiguous",
            Self::SectorSize { .. } => "RootDiskUnsupported",
            Self::DiskTooSmall { .. } => "RootDiskTooSmall",
            Self::RivalSeed { .. } => "SeedConflict",
            Self::Write { .. } => "DiskWriteFailed",
            Self::NoOwnErase { .. } => "SecureEraseUnsupported",
            Self::OwnEraseFailed { .. } => "SecureEraseFailed",
            Self::Download(_) | Self::Image(ImageError::Read(_)) => "ImageUnavailable",
            Self::Image(ImageError::TooLarge(_)) => "ImageTooLarge",
            Self::Image(_) | Self::ImageTable(_) | Self::ImageTruncated { .. } => "ImageInvalid",
            Self::Checksum { .. } => "ImageChecksumMismatch",
            Self::Seed(_) => "UserDataTooLarge",
        })
    }

    pub fn with_causes(&self) -> String {
        with_causes(self)
    }
}

pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    anyhow::Chain::new(error).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
