//! The installer writes and erases the right disks, and no others.

mod images;
mod network;
mod reports;

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use machineops_crds::{Host, HostState, MachineClass, keys};
use serde_json::json;

use crate::support::{HOST, World};

const ROOT: &str = "LAB0001-DISK";
const MIB: u64 = 1 << 20;

/// A disk, and a copy of it as it was.
struct Watched {
    disk: PathBuf,
    copy: PathBuf,
}

impl Watched {
    fn new(disk: PathBuf) -> Self {
        let copy = disk.with_extension("copy");
        let copied = std::process::Command::new("cp").arg("--sparse=always").args([&disk, &copy]).status();
        assert!(copied.unwrap().success());
        Self { disk, copy }
    }

    /// With data at its start, in its middle and at its end.
    fn filled(disk: PathBuf) -> Self {
        let file = File::options().write(true).open(&disk).unwrap();
        let last = file.metadata().unwrap().len() - 4;
        [0, last / 2, last].into_iter().for_each(|offset| file.write_all_at(b"data", offset).unwrap());
        Self::new(disk)
    }

    fn added(world: &World, serial: &str) -> Self {
        Self::filled(world.sim().add_disk(serial).unwrap())
    }

    fn is_unchanged(&self) -> bool {
        let mut copy = File::open(&self.copy).unwrap();
        every_chunk(&self.disk, |chunk| {
            let mut old = vec![0; chunk.len()];
            copy.read_exact(&mut old).is_ok() && old == chunk
        })
    }

    fn is_blank(&self) -> bool {
        every_chunk(&self.disk, |chunk| chunk == vec![0; chunk.len()])
    }
}

fn every_chunk(path: &Path, mut holds: impl FnMut(&[u8]) -> bool) -> bool {
    let (mut file, mut chunk) = (File::open(path).unwrap(), vec![0; MIB as usize]);
    (0..file.metadata().unwrap().len() / MIB).all(|_| file.read_exact(&mut chunk).is_ok() && holds(&chunk))
}

impl World {
    async fn set_host(&self, spec: serde_json::Value) {
        self.patch::<Host>(HOST, json!({"spec": spec})).await;
    }

    /// Gives the Host back afterwards.
    async fn allocate_fails(&self, words: &[&str]) {
        self.kubectl("machine allocate --class workers --name failed --wait-for-capacity").await.failed_with(words);
        self.kubectl("machine release failed --force").await.succeeded();
        self.kubectl("delete machineallocation failed").await.succeeded();
    }

    async fn allocate_when_free(&self) -> String {
        self.wait_for(HOST, "is free", |host: &Host| {
            host.state() == HostState::Available
                && host.status.as_ref().unwrap().observed_generation == host.metadata.generation
        })
        .await;
        self.allocate("web").await
    }
}

#[tokio::test]
async fn b1_b3_a_hint_that_matches_two_disks_or_none_writes_nothing() {
    let world = World::start(1, &[]).await;
    let disks = [Watched::filled(world.sim().disk_path()), Watched::added(&world, "DATA")];

    world.set_host(json!({"rootDisk": {"rotational": false}})).await;
    world.allocate_fails(&["RootDiskAmbiguous", ROOT, "serial DATA", "its disk was not touched"]).await;
    world.set_host(json!({"rootDisk": {"serial": "LAB0001-DISC"}})).await;
    world.allocate_fails(&["RootDiskNotFound", ROOT, "serial DATA"]).await;

    assert!(disks.iter().all(Watched::is_unchanged));
    let survey = world.get::<Host>(HOST).await.unwrap().status.unwrap().survey.unwrap();
    let serials: Vec<_> = survey.disks.iter().flat_map(|disk| &disk.identity.serial).collect();
    assert_eq!(serials, [ROOT, "DATA"]);
    assert_eq!(survey.nics[0].mac, world.lab.servers()[0].hardware.nameplate().mac);
}

#[tokio::test]
async fn b2_the_same_disk_is_written_after_the_names_swap() {
    let world = World::start(1, &[]).await;
    let data = Watched::added(&world, "DATA");
    world.set_host(json!({"rootDisk": {"serial": ROOT}})).await;
    world.sim().reverse_disk_names(true);
    world.allocate_when_free().await;

    // From here on, only the record of the first install tells the two apart.
    world.set_host(json!({"rootDisk": null})).await;
    world.sim().reverse_disk_names(false);
    world.kubectl("machine replace web --force").await.succeeded();

    let chosen = world.sim().log().into_iter().filter_map(|line| Some(line.split_once("root disk is ")?.1.to_owned()));
    assert_eq!(chosen.collect::<Vec<_>>(), ["nvme1n1", "nvme0n1"]);
    assert!(data.is_unchanged() && world.has_partition_table());
}

#[tokio::test]
async fn b4_a_release_touches_only_the_disks_that_its_policy_names() {
    let world = World::start(1, &[]).await;
    let (data, locked) = (Watched::added(&world, "DATA"), Watched::added(&world, "LOCKED"));
    fs::set_permissions(&locked.disk, std::os::unix::fs::PermissionsExt::from_mode(0o444)).unwrap();
    world.set_host(json!({"rootDisk": {"serial": ROOT}})).await;
    world.allocate_when_free().await;
    world.kubectl("machine release web --force").await.succeeded();
    assert!(!world.has_partition_table() && data.is_unchanged() && locked.is_unchanged());

    world.kubectl("delete machineallocation web").await.succeeded();
    world.allocate_when_free().await;
    world.patch::<MachineClass>("workers", json!({"spec": {"erase": {"policy": "Secure", "disks": "All"}}})).await;
    world.set_host(json!({"erase": {"policy": "Full"}})).await;
    world.kubectl("machine release web").await.failed_with(&["EVERY ONE of its disks", "policy Full"]);
    world.kubectl("machine release web --force").await.succeeded();
    assert!(Watched::new(world.sim().disk_path()).is_blank() && data.is_blank() && locked.is_unchanged());
}

#[tokio::test]
async fn an_erase_of_all_disks_fails_if_one_that_was_in_use_cannot_be_written() {
    let world = World::start(1, &[]).await;
    let data = Watched::added(&world, "DATA");
    world.set_host(json!({"rootDisk": {"serial": ROOT}, "erase": {"disks": "All"}})).await;
    world.allocate_when_free().await;
    fs::set_permissions(&data.disk, std::os::unix::fs::PermissionsExt::from_mode(0o444)).unwrap();

    world.kubectl("machine release web --force").await.failed_with(&["DiskMissing", "serial DATA", keys::USED_DISKS]);
    world.host_becomes(HOST, HostState::Quarantined).await;

    world.patch::<Host>(HOST, json!({"metadata": {"annotations": {keys::USED_DISKS: null}}})).await;
    world.kubectl("machine release web --force").await.succeeded();
    let annotations = world.host_becomes(HOST, HostState::Available).await.metadata.annotations.unwrap();
    assert!(annotations[keys::DISK_STATE].contains("Metadata") && !annotations.contains_key(keys::USED_DISKS));
}

#[tokio::test]
async fn b5_a_seed_left_on_another_disk_is_refused_by_name() {
    let (world, _) = World::allocated(&[]).await;
    let new = Watched::added(&world, "NEW");
    let forget = json!({"annotations": {"machineops.dev/root-disk": null}});
    world.patch::<Host>(HOST, json!({"metadata": forget, "spec": {"rootDisk": {"serial": "NEW"}}})).await;
    let old = Watched::new(world.sim().disk_path());

    world.kubectl("machine replace web --force").await.failed_with(&["SeedConflict", ROOT, "CIDATA"]);

    assert!(old.is_unchanged() && new.is_unchanged());
}

#[tokio::test]
async fn a_host_that_cannot_have_its_secure_erase_is_quarantined_and_stays_off() {
    let (world, _) = World::allocated(&[]).await;
    let root = Watched::new(world.sim().disk_path());
    world.patch::<MachineClass>("workers", json!({"spec": {"erase": {"policy": "Secure"}}})).await;

    world.kubectl("machine release web --force").await.failed_with(&["SecureEraseUnsupported", "spec.erase.policy"]);

    world.host_becomes(HOST, HostState::Quarantined).await;
    assert!(!world.is_on() && root.is_unchanged());
    world.set_host(json!({"erase": {"policy": "Metadata"}})).await;
    world.kubectl("machine release web --force").await.succeeded();
    world.host_becomes(HOST, HostState::Available).await;
}

#[tokio::test]
async fn the_policy_none_gives_a_host_back_off_and_with_its_disk_as_it_was() {
    let (world, node) = World::allocated(&[]).await;
    let root = Watched::new(world.sim().disk_path());
    world.set_host(json!({"erase": {"policy": "None"}})).await;

    world.kubectl("machine release web").await.failed_with(&["erases nothing"]);
    world.kubectl("machine release web --force").await.succeeded();

    world.host_becomes(HOST, HostState::Available).await;
    world.goes::<k8s_openapi::api::core::v1::Node>(&node).await;
    assert!(!world.is_on() && root.is_unchanged() && world.sim().installer_boots() == 1);
}

#[tokio::test]
async fn deleting_a_class_does_not_weaken_its_erase() {
    let world = World::start(1, &[]).await;
    world.patch::<MachineClass>("workers", json!({"spec": {"erase": {"policy": "Secure"}}})).await;
    world.allocate_when_free().await;
    world.kubectl("delete machineclass workers").await.succeeded();

    world.kubectl("machine release web --force").await.failed_with(&["SecureEraseUnsupported"]);
}
