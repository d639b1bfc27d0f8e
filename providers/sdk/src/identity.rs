use std::collections::BTreeSet;
use std::fmt;

use uuid::Uuid;

/// What firmware leaves in a serial field that nobody filled in.
const BLANK_SERIALS: &[&str] = &[
    "0123456789",
    "123456789",
    "DEFAULT STRING",
    "N/A",
    "NA",
    "NONE",
    "NOT APPLICABLE",
    "NOT AVAILABLE",
    "NOT SPECIFIED",
    "SYSTEM SERIAL NUMBER",
    "TO BE FILLED BY O.E.M.",
    "UNKNOWN",
];

/// SMBIOS's "absent" and "unset", and the default of AMI firmware in both byte orders.
const BLANK_UUIDS: [u128; 4] =
    [0, u128::MAX, 0x03000200_0400_0500_0006_000700080009, 0x00020003_0004_0005_0006_000700080009];

/// What tells one physical machine from another. Blank and placeholder values are dropped, so they never match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HardwareIdentity {
    uuid: Option<Uuid>,
    serials: BTreeSet<String>,
}

impl HardwareIdentity {
    /// A machine may have several serials: Dell's BMC and its firmware each call a different one "the" serial.
    pub fn new<S: AsRef<str>>(uuid: Option<&str>, serials: impl IntoIterator<Item = S>) -> Self {
        Self {
            uuid: uuid
                .and_then(|text| Uuid::parse_str(text.trim()).ok())
                .filter(|uuid| !BLANK_UUIDS.contains(&uuid.as_u128())),
            serials: serials
                .into_iter()
                .map(|serial| serial.as_ref().trim().to_uppercase())
                .filter(|serial| serial.contains(|c: char| c.is_alphanumeric() && c != '0'))
                .filter(|serial| !BLANK_SERIALS.contains(&serial.as_str()))
                .collect(),
        }
    }

    pub fn uuid(&self) -> Option<String> {
        self.uuid.map(|uuid| uuid.to_string())
    }

    pub fn serials(&self) -> impl Iterator<Item = &str> {
        self.serials.iter().map(String::as_str)
    }

    pub fn is_unknown(&self) -> bool {
        self.uuid.is_none() && self.serials.is_empty()
    }

    /// True if the two have something to compare, and agree on all of it.
    pub fn is_same_machine(&self, other: &Self) -> bool {
        // Some BMCs give the first three fields of the UUID in the other byte order.
        let uuids = self.uuid.zip(other.uuid).map(|(a, b)| a == b || a == Uuid::from_bytes(b.to_bytes_le()));
        let serials =
            (!self.serials.is_empty() && !other.serials.is_empty()).then(|| !self.serials.is_disjoint(&other.serials));
        uuids.or(serials).is_some() && uuids != Some(false) && serials != Some(false)
    }
}

impl fmt::Display for HardwareIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let uuid = self.uuid.map_or("no UUID".to_owned(), |uuid| format!("UUID {uuid}"));
        match self.serials().collect::<Vec<_>>().join("/").as_str() {
            "" => write!(f, "{uuid}, no serial"),
            serials => write!(f, "{uuid}, serial {serials}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: Option<&str> = Some("4c4c4544-0042-3010-8052-b4c04f4d4b33");
    const SWAPPED: Option<&str> = Some("44454C4C-4200-1030-8052-B4C04F4D4B33");
    const OTHER: Option<&str> = Some("4c4c4544-0042-3010-8052-b4c04f4d4b34");
    const ZERO: Option<&str> = Some("00000000-0000-0000-0000-000000000000");

    #[test]
    fn machines_match_only_on_real_values_that_all_agree() {
        let id = |uuid, serials: &[&str]| HardwareIdentity::new(uuid, serials);
        let cases = [
            ("equal", id(UUID, &["A1"]), id(UUID, &[" a1 "]), true),
            ("byte-swapped", id(UUID, &[]), id(SWAPPED, &["A1"]), true),
            ("service tag", id(UUID, &["BOARD1", "TAG1"]), id(UUID, &["TAG1"]), true),
            ("serial alone", id(None, &["A1"]), id(UUID, &["A1"]), true),
            ("shared serial", id(UUID, &["A1"]), id(OTHER, &["A1"]), false),
            ("cloned UUID", id(UUID, &["A1"]), id(UUID, &["A2"]), false),
            ("nothing to compare", id(UUID, &[]), id(None, &["A1"]), false),
            ("blank", id(ZERO, &["", "000", "Default string"]), id(ZERO, &["", "000", "Default string"]), false),
        ];
        for (name, a, b, same) in cases {
            assert_eq!((a.is_same_machine(&b), b.is_same_machine(&a)), (same, same), "{name}");
        }
    }
}
