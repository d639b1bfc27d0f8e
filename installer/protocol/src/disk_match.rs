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
