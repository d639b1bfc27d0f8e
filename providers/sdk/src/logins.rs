//! What must outlast a restart of the operator, so that restarts do not lock an account.

use std::time::SystemTime;

/// A provider reports it with each observation and error, and gets it back in [`crate::Target::logins`].
/// It names credentials only by their [`crate::Credentials::version`], which says nothing of a password.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LoginRecord {
    /// The target's credentials, if they are known to have worked.
    pub accepted: Option<String>,
    /// The recent failures at the target's endpoint, whichever host they were for.
    pub refused: Vec<RefusedLogin>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefusedLogin {
    /// In whole microseconds. It tells one failure from another.
    pub at: SystemTime,
    pub credentials: String,
}
