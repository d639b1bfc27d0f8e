use std::io::{Cursor, Read};

use machineops_install_protocol::Event;

use crate::host::{Access, DISK_BYTES, Host, MIB};
use crate::*;

#[test]
fn the_disk_gets_the_image_a_seed_at_its_end_and_tables_of_its_own_size() {
    let image = image();
    for file in [image.clone(), zstd::encode_all(&image[..], 1).unwrap()] {
        let host = Host::with_disks(&["A"]);
        let outcome = boot(&host, &install(&file));

        outcome.assert_done();
        let started = Event::Progress { done_bytes: 0, total_bytes: IMAGE_BYTES as u64 };
        assert_eq!(outcome.events[..2], [Event::DiskChosen(host.disks[0].identity.clone()), started]);
        let disk = host.content(0);
        assert!(disk[MIB..5 * MIB] == image[MIB..5 * MIB]);
        assert_eq!(disk.chunks(512).filter(|sector| sector.starts_with(b"EFI PART")).count(), 2);

        let table = gpt::GptConfig::new().only_valid_headers(true).open(host.path(0)).unwrap();
        assert_eq!(table.header().backup_lba, DISK_BYTES as u64 / 512 - 1);
        let mut partitions = table.partitions().clone();
        let seed = partitions.remove(&16).unwrap();
        let original = gpt::GptConfig::new().open_from_device(Cursor::new(image.clone())).unwrap();
        assert_eq!(&partitions, original.partitions());
        assert_eq!((seed.first_lba, seed.last_lba + 1), (13 * 2048, 15 * 2048));

        let volume = Cursor::new(disk[13 * MIB..15 * MIB].to_vec());
        let seed = fatfs::FileSystem::new(volume, fatfs::FsOptions::new()).unwrap();
        assert_eq!(seed.read_volume_label_from_root_dir().unwrap().unwrap(), "CIDATA");
        for (name, expected) in [("user-data", USER_DATA), ("meta-data", "instance-id: one\n")] {
            let mut text = String::new();
            seed.root_dir().open_file(name).unwrap().read_to_string(&mut text).unwrap();
            assert_eq!(text, expected);
        }

        let entry = host.boot_entries.lock().unwrap()[0].clone();
        assert_eq!((entry.partition_number, entry.first_sector, entry.sectors), (15, 2048, 2048));
    }
}

#[test]
fn the_tables_are_written_only_after_all_else_is_flushed() {
    let host = Host::with_disks(&["A"]);
    boot(&host, &install(&image())).assert_done();

    let write = |offset: usize| Access::Write { offset: offset as u64 };
    let (seed, backup) = (write(13 * MIB), DISK_BYTES - 512);
    let tables = [write(backup - 32 * 512), write(backup), write(1024), write(512)];
    let end = [&[seed, Access::Sync][..], &tables, &[Access::Sync, write(0), Access::Sync]].concat();
    let accesses = host.accesses.lock().unwrap();
    assert!(accesses.ends_with(&end), "{accesses:?}");
}

#[test]
fn what_is_wrong_from_the_start_fails_before_any_write() {
    let mut broken_table = image();
    broken_table[1024 + 40] ^= 1;
    let answering = |status| install_from(server::http(move |_| server::reply(status, b"no")), b"no");
    let wordy = edited(install(&image()), |install| install.user_data = "x".repeat(3 * MIB).into());
    for (order, reason, word) in [
        (answering(404), "ImageUnavailable", "404"),
        (answering(503), "ImageUnavailable", "503"),
        (install_from("not a URL".into(), b""), "ImageUnavailable", "URL"),
        (answering(200), "ImageInvalid", "GPT"),
        (install(&broken_table), "ImageInvalid", "CRC"),
        (wordy, "UserDataTooLarge", "shorten"),
    ] {
        let outcome = boot_leaving_disks_alone(&Host::with_disks(&["A"]), &order);
        outcome.assert_failed(reason, &[word]);
        assert_eq!(outcome.events.len(), 1);
    }
}

#[test]
fn an_image_that_turns_out_bad_leaves_no_table_and_no_user_data() {
    let image = image();
    let mut altered = image.clone();
    altered[3 * MIB] ^= 1;
    let compressed = zstd::encode_all(&image[..], 1).unwrap();
    let whole_reply = server::reply(200, &image);
    let always_cut_off = server::http(move |_| whole_reply[..3 * MIB].into());
    for (order, reason) in [
        (install_from(serve(altered), &image), "ImageChecksumMismatch"),
        (install_from(always_cut_off, &image), "ImageUnavailable"),
        (install(&image[..3 * MIB]), "ImageInvalid"),
        (install(&compressed[..compressed.len() - 10]), "ImageUnavailable"),
    ] {
        let host = Host::with_disks(&["A"]);
        boot(&host, &install(&image)).assert_done();
        boot(&host, &order).assert_failed(reason, &[]);
        assert!(!host.has_partition_table(0), "{reason}");
        assert!(host.content(0)[13 * MIB..] == [0; 3 * MIB], "{reason}");
    }
}

#[test]
fn a_full_boot_menu_does_not_fail_the_install() {
    let mut host = Host::with_disks(&["A"]);
    host.firmware_is_full = true;
    boot(&host, &install(&image())).assert_done();
}

#[test]
fn a_seed_left_on_another_disk_stops_the_install() {
    let host = Host::with_disks(&["A", "B"]);
    let mut order = install(&image());
    order.hints.serial = Some("A".into());
    boot(&host, &order).assert_done();

    order.hints.serial = Some("B".into());
    boot_leaving_disks_alone(&host, &order).assert_failed("SeedConflict", &["serial A", "CIDATA"]);
}

const QCOW2: &[u8] = include_bytes!("../../protocol/tests/images/deflate.qcow2.zst");

#[test]
fn the_holes_of_a_qcow2_image_overwrite_what_the_disk_held() {
    let raw = zstd::decode_all(&include_bytes!("../../protocol/tests/images/disk.raw.zst")[..]).unwrap();
    let host = Host::with_disks(&["A"]);
    host.put(0, 0, &vec![7; DISK_BYTES]);
    boot(&host, &install(QCOW2)).assert_done();
    assert!(host.content(0)[MIB..2 * MIB + MIB / 2] == raw[MIB..2 * MIB + MIB / 2]);
}

#[test]
fn a_qcow2_image_is_verified_whole_before_any_write() {
    let mut host = Host::with_disks(&["A"]);
    boot_leaving_disks_alone(&host, &install_from(serve(QCOW2.into()), b"other"))
        .assert_failed("ImageChecksumMismatch", &["imageChecksum"]);
    host.memory_bytes = 4096;
    boot_leaving_disks_alone(&host, &install(QCOW2)).assert_failed("ImageTooLarge", &["raw image"]);
}
