//! Whether a disk is the one asked for. The installer chooses by this, and the operator's preflight foresees the choice.

use crate::{DiskHints, DiskIdentity};

impl DiskHints {
    /// Every hint but `rotational`, which is no part of a disk's identity.
    pub fn admit(&self, disk: &DiskIdentity) -> bool {
        let Self { serial, wwn, model, by_path, min_bytes, max_bytes, rotational: _ } = self;
        holds(serial, &disk.serial, plain_text)
            && holds(wwn, &disk.wwn, plain_wwn)
            && holds(model, &disk.model, plain_text)
            && holds(by_path, &disk.by_path, plain_path)
            && min_bytes.is_none_or(|min| disk.size_bytes >= min)
            && max_bytes.is_none_or(|max| disk.size_bytes <= max)
    }

    /// As [`Self::admit`], for a disk that was recorded earlier and may have moved to another slot since.
    pub fn could_still_name(&self, recorded: &DiskIdentity) -> bool {
        let may_have_moved = recorded.serial.is_some() || recorded.wwn.is_some();
        Self { by_path: self.by_path.clone().filter(|_| !may_have_moved), ..self.clone() }.admit(recorded)
    }
}

impl DiskIdentity {
    /// A disk with a serial or WWN may move to another slot. One with neither is known only by its place and shape.
    pub fn is_recorded_as(&self, recorded: &Self) -> bool {
        if recorded.serial.is_none() && recorded.wwn.is_none() {
            return self == recorded;
        }
        holds(&recorded.serial, &self.serial, plain_text) && holds(&recorded.wwn, &self.wwn, plain_wwn)
    }
}

fn holds(wanted: &Option<String>, found: &Option<String>, plain: fn(&str) -> String) -> bool {
    wanted.as_deref().is_none_or(|wanted| found.as_deref().map(plain) == Some(plain(wanted)))
}

/// udev writes a run of spaces as one underscore, and BMCs and labels do not.
fn plain_text(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join("_")
}

fn plain_wwn(wwn: &str) -> String {
    let wwn = wwn.trim().to_ascii_lowercase();
    ["0x", "naa.", "eui."].iter().find_map(|prefix| wwn.strip_prefix(prefix)).unwrap_or(&wwn).into()
}

fn plain_path(path: &str) -> String {
    path.trim_start_matches("/dev/disk/by-path/").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_disk_with_a_name_of_its_own_may_have_moved() {
        let hints = DiskHints { by_path: Some("slot-2".into()), ..DiskHints::default() };
        let nameless = DiskIdentity { by_path: Some("slot-1".into()), ..DiskIdentity::default() };
        let named = DiskIdentity { serial: Some("A1".into()), ..nameless.clone() };
        assert!(hints.could_still_name(&named) && !hints.admit(&named));
        assert!(!hints.could_still_name(&nameless));
    }
}
