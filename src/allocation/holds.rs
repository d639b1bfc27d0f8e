//! The reasons of the condition `Released` that do not end by themselves.

/// Another try at the release may end these.
pub const RETRIED: [&str; 3] = ["ReleaseFailed", "ReleaseRestored", "ProviderConflict"];
/// With these, no operation is made.
pub const BEFORE_ANY_TRY: [&str; 3] = ["OwnershipUnknown", "ProviderConflict", "SnapshotMissing"];

pub fn needs_a_person(reason: &str) -> bool {
    RETRIED.contains(&reason) || BEFORE_ANY_TRY.contains(&reason)
}
