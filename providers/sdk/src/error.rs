use std::time::Duration;

use crate::LoginRecord;

/// Reasons that several providers share. They appear in conditions; a provider may use others.
pub mod reason {
    pub const UNREACHABLE: &str = "Unreachable";
    pub const BUSY: &str = "Busy";
    pub const AUTH_FAILED: &str = "AuthFailed";
    pub const AUTH_INVALID: &str = "AuthInvalid";
    pub const PASSWORD_CHANGE_REQUIRED: &str = "AuthPasswordChangeRequired";
    pub const LICENSE_REQUIRED: &str = "LicenseRequired";
    pub const UNTRUSTED: &str = "UntrustedCertificate";
    pub const UNTRUSTED_HOST_KEY: &str = "UntrustedHostKey";
    pub const UNTRUSTED_BASTION_KEY: &str = "UntrustedBastionKey";
    pub const INVALID_SPEC: &str = "InvalidSpec";
    pub const UNSUPPORTED: &str = "UnsupportedOperation";
    pub const REFUSED: &str = "RequestRefused";
    pub const BAD_REPLY: &str = "BadReply";
    pub const CANCELLED: &str = "Cancelled";
    /// What bears the name that was planned is someone else's.
    pub const CONFLICT: &str = "ProviderConflict";
    pub const IMAGE_NOT_FOUND: &str = "ImageNotFound";
    /// A plugin is down, late, or not understood. Its operations wait for it.
    pub const PLUGIN_UNAVAILABLE: &str = "PluginUnavailable";
    /// After one of these two, the engine tries the next offering, unless the allocation has left something behind.
    pub const INSUFFICIENT_CAPACITY: &str = "InsufficientCapacity";
    pub const QUOTA_EXCEEDED: &str = "QuotaExceeded";
}

/// What the caller should do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Nothing happened. Call again, no sooner than `after`.
    Retry { after: Option<Duration> },
    /// It may have happened. Look at the host before sending again.
    Verify,
    /// Calling again cannot help. Tell a person.
    GiveUp,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ProviderError {
    pub advice: Advice,
    /// One CamelCase word.
    pub reason: String,
    /// The cause and, where known, the fix.
    pub message: String,
    /// The fingerprint of a certificate, or the line of an SSH key, that was not trusted, so that it can be pinned.
    pub presented_fingerprint: Option<String>,
    /// If absent, the last one stands.
    pub logins: Option<Box<LoginRecord>>,
}

impl ProviderError {
    pub fn new(advice: Advice, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { advice, reason: reason.into(), message: message.into(), presented_fingerprint: None, logins: None }
    }

    pub fn retry(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(Advice::Retry { after: None }, reason, message)
    }

    pub fn verify(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(Advice::Verify, reason, message)
    }

    pub fn give_up(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(Advice::GiveUp, reason, message)
    }

    /// A spec or a setting is at fault.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::give_up(reason::INVALID_SPEC, message)
    }

    /// For a call that changed nothing, whatever became of it.
    pub fn of_a_read(mut self) -> Self {
        if self.advice == Advice::Verify {
            self.advice = Advice::Retry { after: None };
        }
        self
    }

    /// For work that must not be left halfway: a refused credential is waited out, since a person can put it right.
    pub fn waiting_out_auth(mut self) -> Self {
        if self.advice == Advice::GiveUp && self.reason.starts_with("Auth") {
            self.advice = Advice::Retry { after: None };
        }
        self
    }

    /// The peer showed `fingerprint` (`sha256:<hex>`), which is not trusted. No credential was sent to it.
    pub fn untrusted(fingerprint: impl Into<String>, message: impl Into<String>) -> Self {
        Self { presented_fingerprint: Some(fingerprint.into()), ..Self::give_up(reason::UNTRUSTED, message) }
    }
}
