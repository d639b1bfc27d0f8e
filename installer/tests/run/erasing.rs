use machineops_install_protocol::Task;

use crate::host::{DISK_BYTES, Host, MIB};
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

        boot(&host, &order(Task::Erase)).assert_done();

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

    boot(&host, &order(Task::Erase)).assert_done();

    assert!(host.content(0) == vec![0; DISK_BYTES]);
}

#[test]
fn an_erase_that_cannot_write_is_reported_as_failed() {
    let mut host = Host::with_disks(&["A"]);
    host.disk_is_failing = true;
    boot(&host, &order(Task::Erase)).assert_failed("DiskWriteFailed", &[]);
}
