//! Picks the root disk, or refuses to guess.

use machineops_install_protocol::{DiskHints, DiskIdentity};

use crate::Error;
use crate::disk::SECTOR;
use crate::platform::Disk;

pub fn root_disk<'a>(disks: &'a [Disk], hints: &DiskHints, recorded: Option<&DiskIdentity>) -> Result<&'a Disk, Error> {
    let matching: Vec<_> = disks
        .iter()
        .filter(|disk| !disk.removable && !disk.read_only && disk.identity.size_bytes > 0)
        .filter(|disk| satisfies(disk, hints))
        .filter(|disk| recorded.is_none_or(|recorded| is_recorded(&disk.identity, recorded)))
        .collect();
    match (matching.as_slice(), recorded) {
        ([disk], _) if disk.sector_bytes == SECTOR => Ok(disk),
        ([disk], _) => Err(Error::SectorSize { disk: describe(disk), sector_bytes: disk.sector_bytes }),
        ([], None) => Err(Error::NoDisk { seen: list(disks) }),
        ([], Some(recorded)) => Err(Error::RecordedDiskMissing { recorded: facts(recorded), seen: list(disks) }),
        _ => Err(Error::SeveralDisks { matching: list(matching) }),
    }
}

fn satisfies(disk: &Disk, hints: &DiskHints) -> bool {
    let DiskHints { serial, wwn, model, by_path, min_bytes, max_bytes, rotational } = hints;
    let identity = &disk.identity;
    holds(serial, &identity.serial, plain_text)
        && holds(wwn, &identity.wwn, plain_wwn)
        && holds(model, &identity.model, plain_text)
        && holds(by_path, &identity.by_path, plain_path)
        && min_bytes.is_none_or(|min| identity.size_bytes >= min)
        && max_bytes.is_none_or(|max| identity.size_bytes <= max)
        && rotational.is_none_or(|rotational| disk.rotational == rotational)
}

/// A disk with a serial or WWN may move to another slot. One with neither is known only by its place and shape.
fn is_recorded(disk: &DiskIdentity, recorded: &DiskIdentity) -> bool {
    if recorded.serial.is_none() && recorded.wwn.is_none() {
        return disk == recorded;
    }
    holds(&recorded.serial, &disk.serial, plain_text) && holds(&recorded.wwn, &disk.wwn, plain_wwn)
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

fn list<'a>(disks: impl IntoIterator<Item = &'a Disk>) -> String {
    let described: Vec<_> = disks.into_iter().map(describe).collect();
    if described.is_empty() { "none".into() } else { described.join("; ") }
}

pub fn describe(disk: &Disk) -> String {
    let traits = [(disk.rotational, ", rotational"), (disk.removable, ", removable"), (disk.read_only, ", read-only")];
    let traits: String = traits.iter().filter(|(has, _)| *has).map(|(_, word)| *word).collect();
    format!("{} ({}{traits})", disk.name, facts(&disk.identity))
}

/// Under the names that spec.rootDisk uses, so that they can be copied there.
fn facts(identity: &DiskIdentity) -> String {
    let DiskIdentity { serial, wwn, model, by_path, size_bytes } = identity;
    [("serial", serial), ("wwn", wwn), ("model", model), ("byPath", by_path)]
        .iter()
        .filter_map(|(name, value)| Some(format!("{name} {}", value.as_ref()?)))
        .chain([format!("{size_bytes} bytes")])
        .collect::<Vec<_>>()
        .join(", ")
}
