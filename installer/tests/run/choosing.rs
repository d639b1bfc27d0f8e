use machineops_install_protocol::{DiskHints, DiskIdentity, Order};

use crate::host::{DISK_BYTES, Host, MIB};
use crate::*;

#[track_caller]
fn assert_changes_only(host: &Host, order: &Order, disk: usize) {
    let before = host.contents();
    boot(host, order).assert_done();
    let changed: Vec<_> = (0..before.len()).filter(|&i| host.content(i) != before[i]).collect();
    assert_eq!(changed, [disk], "{:?}", order.hints);
}

fn erase(hint: impl Fn(&mut DiskHints)) -> Order {
    let mut order = erase_root();
    hint(&mut order.hints);
    order
}

#[test]
fn each_hint_picks_its_disk() {
    for order in [
        erase(|hints| hints.serial = Some("B".into())),
        erase(|hints| hints.wwn = Some("5000C500A1".into())),
        erase(|hints| hints.model = Some("Fast  SSD".into())),
        erase(|hints| hints.by_path = Some("/dev/disk/by-path/pci-1-ata-2".into())),
        erase(|hints| hints.min_bytes = Some(DISK_BYTES as u64)),
        erase(|hints| hints.rotational = Some(true)),
    ] {
        let mut host = Host::with_disks(&["A", "B"]);
        host.disks[0].identity.size_bytes -= 512;
        host.disks[1].rotational = true;
        host.disks[1].identity.wwn = Some("0x5000c500a1".into());
        host.disks[1].identity.model = Some("Fast_SSD".into());
        host.disks[1].identity.by_path = Some("pci-1-ata-2".into());
        assert_changes_only(&host, &order, 1);
    }
}

#[test]
fn two_matching_disks_are_listed_and_neither_is_written() {
    for order in [erase(|_| ()), erase(|hints| hints.rotational = Some(false)), install(&image())] {
        boot_leaving_disks_alone(&Host::with_disks(&["A", "B"]), &order)
            .assert_failed("RootDiskAmbiguous", &["serial A", "serial B", "spec.rootDisk"]);
    }
}

#[test]
fn a_hint_that_does_not_hold_is_never_ignored() {
    for order in [
        erase(|hints| hints.serial = Some("A2".into())),
        erase(|hints| hints.wwn = Some("0x1".into())),
        erase(|hints| (hints.serial, hints.max_bytes) = (Some("A1".into()), Some(1))),
    ] {
        boot_leaving_disks_alone(&Host::with_disks(&["A1"]), &order)
            .assert_failed("RootDiskNotFound", &["serial A1", "spec.rootDisk"]);
    }
}

#[test]
fn a_misspelt_hint_is_an_error() {
    let host = Host::with_disks(&["A"]);
    let order = serde_json::json!({"task": erase_root().task, "hints": {"serail": "B"}, "now": 0});
    boot_with(&host, &order, |_| 200).assert_failed("InstallerOutdated", &["serail"]);
    assert_eq!(*host.accesses.lock().unwrap(), []);
}

#[test]
fn removable_and_read_only_disks_are_passed_over() {
    let mut host = Host::with_disks(&["USB", "LOCKED", "ROOT"]);
    host.disks[0].removable = true;
    host.disks[1].read_only = true;
    assert_changes_only(&host, &install(&image()), 2);
    boot_leaving_disks_alone(&host, &erase(|hints| hints.serial = Some("USB".into())))
        .assert_failed("RootDiskNotFound", &["removable"]);
}

#[test]
fn the_recorded_disk_is_found_after_the_names_swap() {
    let mut order = install(&image());
    order.recorded_disk = Some(Host::with_disks(&["A", "B"]).disks[0].identity.clone());
    assert_changes_only(&Host::with_disks(&["B", "A"]), &order, 1);
}

#[test]
fn no_other_disk_stands_in_for_the_recorded_one() {
    let host = Host::with_disks(&["NEW"]);
    let old = DiskIdentity { serial: Some("OLD".into()), ..host.disks[0].identity.clone() };
    let nameless = DiskIdentity { serial: None, ..old.clone() };
    for recorded in [old, nameless] {
        let order = Order { recorded_disk: Some(recorded), ..erase_root() };
        boot_leaving_disks_alone(&host, &order)
            .assert_failed("RootDiskNotFound", &["serial NEW", "machineops.dev/root-disk"]);
    }
}

#[test]
fn a_disk_must_have_room_for_the_image_and_the_seed() {
    let mut host = Host::with_disks(&["A"]);
    host.disks[0].identity.size_bytes = (IMAGE_BYTES + 3 * MIB - 512) as u64;
    boot_leaving_disks_alone(&host, &install(&image())).assert_failed("RootDiskTooSmall", &["serial A"]);
    host.disks[0].identity.size_bytes += 512;
    boot(&host, &install(&image())).assert_done();
}

#[test]
fn a_disk_with_large_sectors_is_refused() {
    let mut host = Host::with_disks(&["A"]);
    host.disks[0].sector_bytes = 4096;
    boot_leaving_disks_alone(&host, &install(&image())).assert_failed("RootDiskUnsupported", &["4096"]);
}
