//! The whole life of a Host, behind the BMCs of each vendor.

mod bmcs;
mod inventory;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::panic::AssertUnwindSafe;

use futures::{FutureExt, StreamExt};
use kube::ResourceExt;
use machineops_crds::{Host, HostState, MachineAllocation, MachineOperation, OperationKind, Step};
use machineops_lab::bmc::{Change, Profile, Quirk};
use machineops_lab::{LabConfig, Server, Servers};
use serde_json::json;

use crate::support::{HOST, INSTALLER_RUN, World};

const MIXES: usize = 200;
const SERVERS_IN_A_LAB: usize = 25;
const LIVES_AT_ONCE: usize = 8;

impl World {
    /// The quick start, with one server for each profile.
    async fn with_profiles(profiles: &[Profile], flags: &[&str]) -> Self {
        let servers = Servers::Simulated(profiles.len());
        let mut world = Self::empty(LabConfig { servers, ..LabConfig::default() }).await;
        world.lab.servers().iter().zip(profiles).for_each(|(server, profile)| server.bmc.set_profile(profile.clone()));
        world.start_operator(flags).await;
        world.quick_start().await;
        world
    }
}

async fn life(world: &World, server: &Server, name: &str) {
    world.patch::<Host>(&server.name, json!({"metadata": {"labels": {"profile": name}}})).await;
    let this_one = json!([{"key": "profile", "operator": "In", "values": [name]}]);
    world.create("MachineAllocation", name, json!({"classRef": {"name": "workers"}, "requirements": this_one})).await;
    let ready = world.kubectl(&format!("wait machineallocation/{name} --for condition=Ready --timeout 80s")).await;
    let status = world.get::<MachineAllocation>(name).await.unwrap().status.unwrap();
    assert!(ready.success, "{:#?}", status.conditions);
    let node = status.node_ref.unwrap().name;
    let first_boot = world.ready_boot_id(&node).await;

    world.kubectl(&format!("machine replace {name} --force")).await.succeeded();
    assert_ne!(world.ready_boot_id(&node).await, first_boot);
    world.kubectl(&format!("machine release {name} --force")).await.succeeded();
    world.host_becomes(&server.name, HostState::Available).await;

    let (bmc, sim) = (&server.bmc, server.simulated().unwrap());
    assert_eq!((sim.installer_boots(), sim.disk_writes(), server.has_partition_table().unwrap()), (3, 3, false));
    let mut power = bmc.changes();
    power.retain(|change| matches!(change, Change::PowerOn | Change::PowerOff | Change::Restart));
    assert_eq!(power, [Change::PowerOn, Change::PowerOff].repeat(5));
    assert_eq!((bmc.complaints(), bmc.has_leftovers(), bmc.failed_logins()), (vec![], false, 0));
    assert!(bmc.open_sessions() <= 1 && bmc.open_streams() <= 1);
}

async fn lives(profiles: Vec<Profile>) {
    let mut failed = Vec::new();
    for profiles in profiles.chunks(SERVERS_IN_A_LAB) {
        let world = &World::with_profiles(profiles, &[]).await;
        let lives = world.lab.servers().iter().zip(profiles).map(async |(server, profile)| {
            let ended = AssertUnwindSafe(life(world, server, &profile.name)).catch_unwind().await;
            ended.err().map(|_| format!("{}: {profile:?}", server.name))
        });
        let ended: Vec<_> = futures::stream::iter(lives).buffer_unordered(LIVES_AT_ONCE).collect().await;
        failed.extend(ended.into_iter().flatten());
        // A failure that a second operation made good would not show in the counts.
        let operations = world.list::<MachineOperation>().await;
        failed.extend(operations.iter().filter_map(|it| Some(format!("{}: {}", it.name_any(), it.failure()?))));
        println!("{} more lives have ended. Failures so far: {failed:#?}", profiles.len());
    }
    assert!(failed.is_empty(), "{failed:#?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn allocate_replace_and_release_pass_for_every_vendor() {
    lives(Profile::vendors()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn allocate_replace_and_release_pass_for_a_sample_of_mixes() {
    lives((0..LIVES_AT_ONCE).map(Profile::mix).collect()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes many minutes: run `hack/test --mixes`"]
async fn allocate_replace_and_release_pass_for_all_mixes() {
    let seeds: Vec<_> = match std::env::var("MACHINEOPS_MIXES") {
        Ok(list) => list.split(',').map(|seed| seed.parse().expect("MACHINEOPS_MIXES is like 3,17")).collect(),
        Err(_) => (0..MIXES).collect(),
    };
    lives(seeds.into_iter().map(Profile::mix).collect()).await;
}

/// Every MiB of a bystanding disk. Some are data, so that zeroing shows too.
fn bystander_chunks() -> impl Iterator<Item = (u64, Vec<u8>)> {
    let fill = |index: u64| if [0, 1, 512, 1023].contains(&index) { 0xa5 } else { 0 };
    (0..1024).map(move |index| (index << 20, vec![fill(index); 1 << 20]))
}

#[tokio::test]
async fn b7_firmware_that_prefers_the_cd_installs_once_and_keeps_the_image_until_it_is_off() {
    let mut world =
        World::with_profiles(&[Profile::with(&[Quirk::PrefersVirtualMedia, Quirk::StreamsImage])], &[]).await;
    let others = ["DATA1", "DATA2"].map(|serial| world.sim().add_disk(serial).unwrap());
    let others = others.map(|path| File::options().read(true).write(true).open(path).unwrap());
    for (offset, chunk) in bystander_chunks().filter(|(_, chunk)| chunk[0] != 0) {
        others.iter().for_each(|disk| disk.write_all_at(&chunk, offset).unwrap());
    }
    world.patch::<Host>(HOST, json!({"spec": {"rootDisk": {"serial": "LAB0001-DISK"}}})).await;

    world.sim().hold_installer(true);
    let allocate = world.spawn("machine allocate --class workers --name web");
    world.reaches(OperationKind::HostAllocate, Step::WriteImage).await;
    crate::support::until("the installer boots", || world.sim().installer_boots() == 1).await;
    world.kill_operator().await;
    world.start_operator(&[]).await;
    machineops_lab::boot_image::read_job(&world.bmc().media().unwrap()).await.unwrap();
    world.sim().hold_installer(false);
    allocate.await.unwrap().succeeded();
    world.kubectl("machine reboot web --force").await.succeeded();

    let then = [Change::PowerOn, Change::PowerOff, Change::PowerOn];
    assert_eq!(world.bmc().changes(), [&INSTALLER_RUN[..], &then].concat());
    assert_eq!((world.sim().installer_boots(), world.sim().disk_writes(), world.bmc().complaints()), (1, 1, vec![]));
    let mut found = vec![0; 1 << 20];
    for (offset, chunk) in bystander_chunks() {
        for disk in &others {
            disk.read_exact_at(&mut found, offset).unwrap();
            assert!(found == chunk, "another disk has changed at {offset}");
        }
    }
    assert!(others.iter().all(|disk| disk.metadata().unwrap().len() == 1 << 30));
}

#[tokio::test]
async fn a_host_that_cannot_boot_the_installer_is_found_out_before_the_drain() {
    let (world, node) = World::allocated(&[]).await;
    for (quirk, words) in
        [(Quirk::SecureBoot, "Secure Boot"), (Quirk::ArmProcessor, "arm64"), (Quirk::LegacyOnly, "legacy BIOS")]
    {
        world.bmc().set_profile(Profile::with(&[quirk]));
        world.fails_harmlessly(&node, "machine replace web --force", &["UnsupportedOperation", words]).await;
    }
}

#[tokio::test]
async fn the_hosts_spec_can_name_the_boot_target() {
    let world = World::with_profiles(&[Profile::with(&[Quirk::VirtualCdIsCdBesideUsbCd])], &[]).await;
    world.patch::<Host>(HOST, json!({"spec": {"redfish": {"bootTarget": "Cd"}}})).await;
    world.allocate("web").await;
    // With a system on the disk, only the right target starts the installer.
    world.kubectl("machine replace web --force").await.succeeded();
    assert_eq!(world.sim().installer_boots(), 2);
}
