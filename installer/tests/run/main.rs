//! Whole boots of the installer, against sparse files and an operator on loopback.
#![allow(clippy::unwrap_used, reason = "fixtures fail as their tests do")]

mod choosing;
mod connecting;
mod downloading;
mod erasing;
mod host;
mod installing;
mod reporting;
mod server;

use std::io::Cursor;
use std::sync::{Arc, Mutex};

use gpt::disk::LogicalBlockSize::Lb512;
use gpt::header::HeaderBuilder;
use gpt::partition::Partition;
use gpt::partition_types::{EFI, LINUX_FS};
use machineops_install_protocol::{
    DiskHints, Erase, Event, ImageSource, Install, Job, Order, REDEEM_PATH, Report, Task,
};
use machineops_installer::Error;
use sha2::{Digest, Sha256};

use host::{Host, MIB};

const USER_DATA: &str = "#cloud-config\n# SECRET token\n";
const IMAGE_BYTES: usize = 6 * MIB;

/// Numbered as cloud images are: the ESP is 15 and lies first, the root is 1 and lies last.
fn image() -> Vec<u8> {
    let mut disk = Cursor::new(vec![0; IMAGE_BYTES]);
    for (number, kind, first_mib, end_mib) in [(15, EFI, 1, 2), (1, LINUX_FS, 2, 5)] {
        for (index, sector) in disk.get_mut()[first_mib * MIB..end_mib * MIB].chunks_mut(512).enumerate() {
            sector.fill((index % 251) as u8 + 1);
        }
        let partition = Partition {
            part_type_guid: kind,
            part_guid: uuid::Uuid::from_u128(number.into()),
            first_lba: first_mib as u64 * 2048,
            last_lba: end_mib as u64 * 2048 - 1,
            flags: 0,
            name: format!("part{number}"),
        };
        for table in [2, IMAGE_BYTES as u64 / 512 - 33] {
            partition.write_to_device(&mut disk, number - 1, table, Lb512, 128).unwrap();
        }
    }
    let mut header = HeaderBuilder::new();
    header.backup_lba(IMAGE_BYTES as u64 / 512 - 1).disk_guid(LINUX_FS.guid);
    header.primary(true).build(Lb512).unwrap().write_primary(&mut disk, Lb512).unwrap();
    header.primary(false).build(Lb512).unwrap().write_backup(&mut disk, Lb512).unwrap();
    gpt::mbr::ProtectiveMBR::new().overwrite_lba0(&mut disk).unwrap();
    disk.into_inner()
}

fn order(task: Task) -> Order {
    Order { task, hints: DiskHints::default(), recorded_disk: None, used_disks: Vec::new(), now: 0 }
}

fn erase_root() -> Order {
    order(Task::Erase(Erase::default()))
}

/// An order for `file`, from a server that may send something else.
fn install_from(url: String, file: &[u8]) -> Order {
    let checksum = format!("sha256:{}", hex::encode(Sha256::digest(file)));
    order(Task::Install(Box::new(Install {
        image: ImageSource { url, checksum, ..ImageSource::default() },
        network_config: None,
        kexec: false,
        user_data: USER_DATA.into(),
        meta_data: "instance-id: one\n".into(),
    })))
}

fn edited(mut order: Order, edit: impl FnOnce(&mut Install)) -> Order {
    if let Task::Install(install) = &mut order.task {
        edit(install);
    }
    order
}

fn serve(file: Vec<u8>) -> String {
    server::http(move |_| server::reply(200, &file))
}

fn install(file: &[u8]) -> Order {
    install_from(serve(file.into()), file)
}

struct Outcome {
    result: Result<(), Error>,
    /// Those that the operator accepted.
    events: Vec<Event>,
    /// The boot number of each request.
    boots: Vec<String>,
    /// As the last accepted report had it.
    log: String,
}

impl Outcome {
    #[track_caller]
    fn assert_done(&self) {
        assert!(self.result.is_ok(), "{:?}", self.result);
        assert_eq!(self.events.last(), Some(&Event::Done));
    }

    #[track_caller]
    fn assert_failed(&self, expected_reason: &str, expected_words: &[&str]) {
        let Some(Event::Failed { reason, message }) = self.events.last() else {
            panic!("no failure was reported: {:?}, {:?}", self.events, self.result);
        };
        assert!(self.result.is_err());
        assert_eq!(reason, expected_reason, "{message}");
        assert!(expected_words.iter().all(|word| message.contains(word)), "{message}");
    }
}

fn boot(host: &Host, order: &Order) -> Outcome {
    boot_with(host, order, |_| 200)
}

#[track_caller]
fn boot_leaving_disks_alone(host: &Host, order: &Order) -> Outcome {
    let before = host.contents();
    let outcome = boot(host, order);
    assert!(host.contents() == before, "a disk was changed");
    outcome
}

/// `status` gives the operator's answer to an event, or to the redemption if there is none.
/// The word REQUEST-NUMBER in the order stands for just that.
fn boot_with(
    host: &Host,
    order: &impl serde::Serialize,
    status: impl FnMut(Option<&Event>) -> u16 + Send + 'static,
) -> Outcome {
    let heard = Arc::new(Mutex::new((Vec::new(), Vec::new(), String::new())));
    let (log, status) = (heard.clone(), Mutex::new(status));
    let order = serde_json::to_string(order).unwrap();
    let (report_url, report_ca) = server::https(move |request| {
        let (events, boots, lines) = &mut *log.lock().unwrap();
        let json: serde_json::Value = serde_json::from_slice(&request.body).unwrap();
        assert_eq!(json["caller"]["ticket"], "SECRET ticket");
        boots.push(json["caller"]["boot"].to_string());
        let sent = json["log"]["lines"].to_string();
        let event = (request.path != REDEEM_PATH).then(|| serde_json::from_value::<Report>(json).unwrap().event);
        match (status.lock().unwrap()(event.as_ref()), event) {
            (200, None) => server::reply(200, order.replace("REQUEST-NUMBER", &boots.len().to_string()).as_bytes()),
            (200, Some(event)) => {
                events.push(event);
                *lines = sent;
                server::reply(204, b"")
            }
            (status, _) => server::reply(status, br#"{"message": "not this boot"}"#),
        }
    });
    let result = machineops_installer::run(&Job { network: host.network.clone(), ..job(report_url, report_ca) }, host);
    let (events, boots, log) = heard.lock().unwrap().clone();
    Outcome { result, events, boots, log }
}

fn job(report_url: String, report_ca: String) -> Job {
    Job {
        operation: "install-1".into(),
        ticket: "SECRET ticket".into(),
        report_url,
        report_ca,
        network: None,
        standby_for: None,
    }
}
