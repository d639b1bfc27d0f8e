//! Picks the root disk, or refuses to guess.

use machineops_install_protocol::{DiskHints, DiskIdentity};

use crate::Error;
use crate::platform::Disk;

pub fn root_disk<'a>(disks: &'a [Disk], hints: &DiskHints, recorded: Option<&DiskIdentity>) -> Result<&'a Disk, Error> {
    let matching: Vec<_> = disks
        .iter()
        .filter(|disk| is_fixed_and_writable(disk))
        .filter(|disk| hints.admit(&disk.identity) && hints.rotational.is_none_or(|wanted| disk.rotational == wanted))
        .filter(|disk| recorded.is_none_or(|recorded| disk.identity.is_recorded_as(recorded)))
        .collect();
    match (matching.as_slice(), recorded) {
        ([disk], _) => Ok(disk),
        ([], None) => Err(Error::NoDisk { seen: list(disks) }),
        ([], Some(recorded)) => Err(Error::RecordedDiskMissing { recorded: facts(recorded), seen: list(disks) }),
        _ => Err(Error::SeveralDisks { matching: list(matching) }),
    }
}

pub fn require_writable(disks: &[Disk], wanted: &[DiskIdentity]) -> Result<(), Error> {
    let is_there = |it| disks.iter().any(|disk| is_fixed_and_writable(disk) && disk.identity.is_recorded_as(it));
    match wanted.iter().find(|it| !is_there(it)) {
        Some(missing) => Err(Error::UsedDiskMissing { used: facts(missing), seen: list(disks) }),
        None => Ok(()),
    }
}

pub fn is_fixed_and_writable(disk: &Disk) -> bool {
    !disk.removable && !disk.read_only && disk.identity.size_bytes > 0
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
