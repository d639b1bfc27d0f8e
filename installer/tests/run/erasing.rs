use machineops_install_protocol::EraseMethod::{self, Full, Metadata, Secure};

use crate::host::{DISK_BYTES, Firmware, Host, MIB, SCRAMBLED};
use crate::*;

#[test]
fn an_erase_clears_the_tables_the_seed_and_each_partitions_edges() {
    for primary_is_damaged in [false, true] {
        let host = Host::with_disks(&["A"]);
        boot(&host, &install(&image())).assert_done();
        if primary_is_damaged {
            host.put(0, 512, b"damaged!");
        }
        let mut expected = vec![0; DISK_BYTES];
        expected[3 * MIB..4 * MIB].copy_from_slice(&image()[3 * MIB..4 * MIB]);

        boot(&host, &erase_root()).assert_done();

        assert!(host.content(0) == expected, "more than the middle of the root is left");
    }
}

#[test]
fn mbr_partitions_are_erased_even_if_they_run_past_the_disk() {
    let host = Host::with_disks(&["A"]);
    let record = [[0; 4], [0x83, 0, 0, 0], 8192u32.to_le_bytes(), u32::MAX.to_le_bytes()];
    host.put(0, 446, &record.concat());
    host.put(0, 510, &[0x55, 0xaa]);
    host.put(0, 4 * MIB + 1024, b"superblock");

    boot(&host, &erase_root()).assert_done();

    assert!(host.content(0) == vec![0; DISK_BYTES]);
}

#[test]
fn an_erase_that_cannot_write_is_reported_as_failed() {
    let mut host = Host::with_disks(&["A"]);
    host.disk_is_failing = true;
    boot(&host, &erase_root()).assert_failed("DiskWriteFailed", &[]);
}

/// Each disk is full of data.
fn server_with(serials: &[&str]) -> Host {
    let mut host = Host::with_disks(serials);
    host.firmware = vec![Firmware::Scrambles; serials.len()];
    (0..serials.len()).for_each(|disk| host.put(disk, 0, &vec![7; DISK_BYTES]));
    host
}

fn erase(method: EraseMethod, all_disks: bool) -> Order {
    let mut order = order(Task::Erase(Erase { method, all_disks }));
    order.hints.serial = Some("ROOT".into());
    order
}

#[test]
fn b4_each_policy_does_its_work_on_the_disks_that_it_names_and_on_no_other() {
    let untouched = vec![7; DISK_BYTES];
    let edges_cleared = [vec![0; MIB], vec![7; 12 * MIB], vec![0; 3 * MIB]].concat();
    for (method, erased) in
        [(Metadata, edges_cleared), (Full, vec![0; DISK_BYTES]), (Secure, vec![SCRAMBLED; DISK_BYTES])]
    {
        for all_disks in [false, true] {
            let mut host = server_with(&["DATA", "ROOT", "LOCKED", "USB"]);
            (host.disks[2].read_only, host.disks[3].removable) = (true, true);

            let outcome = boot(&host, &erase(method, all_disks));

            outcome.assert_done();
            let data = if all_disks { &erased } else { &untouched };
            assert!(host.contents().iter().eq([data, &erased, &untouched, &untouched]), "{method:?} {all_disks}");
            assert!(outcome.log.contains("read-only) is left as it is"), "{}", outcome.log);
        }
    }
}

#[test]
fn the_namespaces_of_one_drive_are_erased_in_turn() {
    let host = server_with(&["ROOT", "TWO", "TWO"]);
    let log = boot(&host, &erase(Secure, true)).log;
    assert!(log.find("nvme1n1 is erased").unwrap() < log.find("erasing nvme2n1").unwrap(), "{log}");
}

#[test]
fn a_secure_erase_is_never_downgraded() {
    let mut host = server_with(&["ROOT", "OLD"]);
    host.firmware.pop();
    boot_leaving_disks_alone(&host, &erase(Secure, true))
        .assert_failed("SecureEraseUnsupported", &["serial OLD", "too old"]);

    for (firmware, words) in [(Firmware::Fails, "aborted"), (Firmware::OnlySaysSo, "still holds the data")] {
        host.firmware = vec![Firmware::Scrambles, firmware];
        boot(&host, &erase(Secure, true)).assert_failed("SecureEraseFailed", &["serial OLD", words]);
    }
}

#[test]
fn a_secure_erase_is_refused_if_it_could_reach_another_namespace_of_the_drive() {
    let mut host = server_with(&["ROOT", "ROOT"]);
    host.disks[1].rotational = true;
    let mut order = erase(Secure, false);
    order.hints.rotational = Some(false);
    boot_leaving_disks_alone(&host, &order).assert_failed("SecureEraseUnsupported", &["nvme1n1, which must stay"]);
}

#[test]
fn the_partitions_of_a_disk_with_large_sectors_are_found() {
    let mut host = Host::with_disks(&["ROOT"]);
    host.disks[0].sector_bytes = 4096;
    let config = gpt::GptConfig::new().writable(true).logical_block_size(gpt::disk::LogicalBlockSize::Lb4096);
    let mut table = config.create(host.path(0)).unwrap();
    table.add_partition_at("data", 1, 1024, 1024, LINUX_FS, 0).unwrap();
    table.write().unwrap();
    host.put(0, 4 * MIB + 1024, b"superblock");

    boot(&host, &erase_root()).assert_done();

    assert!(host.content(0) == vec![0; DISK_BYTES]);
}
