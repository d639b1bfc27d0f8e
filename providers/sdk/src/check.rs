//! What a provider can and cannot do for one host.

/// One line of `kubectl machine host check`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// A word or two, such as `power`.
    pub topic: String,
    pub verdict: Verdict,
    /// What was found and, unless it works, the fix.
    pub message: String,
}

impl Finding {
    pub fn new(topic: impl Into<String>, verdict: Verdict, message: impl Into<String>) -> Self {
        Self { topic: topic.into(), verdict, message: message.into() }
    }
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Works,
    /// It works with a limit, or it cannot be told without changing the host.
    Warning,
    /// An operation that needs this will fail.
    Broken,
}
