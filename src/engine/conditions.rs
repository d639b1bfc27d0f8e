//! The one writer of conditions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

pub const MESSAGE_BYTES: usize = 32_768;
const REASON_BYTES: usize = 128;

pub struct Conditions<'a> {
    list: &'a mut Vec<Condition>,
    generation: Option<i64>,
    now: Timestamp,
}

impl<'a> Conditions<'a> {
    pub fn new(list: &'a mut Vec<Condition>, generation: Option<i64>, now: Timestamp) -> Self {
        Self { list, generation, now }
    }

    /// `None` is `Unknown`. The time moves only when the status does.
    pub fn set(&mut self, type_: &str, status: impl Into<Option<bool>>, reason: &str, message: &str) {
        let status = match status.into() {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        let unchanged = find(self.list, type_).filter(|old| old.status == status);
        let condition = Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: cut(reason, REASON_BYTES).to_owned(),
            message: cut(message, MESSAGE_BYTES).to_owned(),
            observed_generation: self.generation,
            last_transition_time: unchanged.map_or(seconds(self.now), |old| old.last_transition_time.clone()),
        };
        match self.list.iter_mut().find(|old| old.type_ == type_) {
            Some(old) => *old = condition,
            None => self.list.push(condition),
        }
    }
}

pub fn find<'a>(list: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    list.iter().find(|condition| condition.type_ == type_)
}

pub fn is_true(list: &[Condition], type_: &str) -> bool {
    find(list, type_).is_some_and(|condition| condition.status == "True")
}

/// A reason that comes from outside, if it is one word.
pub fn reason_or<'a>(given: &'a str, default: &'a str) -> &'a str {
    let is_word = (1..=REASON_BYTES).contains(&given.len()) && given.chars().all(|c| c.is_ascii_alphanumeric());
    if is_word { given } else { default }
}

pub fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// A status message, under the limit of a condition's.
pub fn message(text: &str) -> Option<String> {
    Some(cut(text, MESSAGE_BYTES).to_owned())
}

/// As the API server stores it, so that a status compares equal to itself once it has been read back.
pub fn seconds(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let mut list = Vec::new();
        Conditions::new(&mut list, None, at(0)).set("Ready", false, "Failed", &"€".repeat(40_000));
        assert_eq!(list[0].message, "€".repeat(10_922));
    }

    #[test]
    fn the_time_moves_only_with_the_status() {
        let mut list = Vec::new();
        for (second, status, want) in [(1, false, 1), (2, false, 1), (3, true, 3)] {
            Conditions::new(&mut list, None, at(second)).set("Ready", status, "Reason", &second.to_string());
            assert_eq!((list.len(), list[0].last_transition_time.0), (1, at(want)));
        }
    }
}
