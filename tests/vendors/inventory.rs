//! From what a BMC says of its server to a Host's status, labels and offerings.

use kube::ResourceExt;
use machineops_crds::{Host, HostState, MachineClass, keys};
use machineops_lab::LabConfig;
use machineops_lab::bmc::{Profile, Quirk, Recording, Shape};
use serde_json::json;

use crate::support::World;

#[tokio::test]
async fn a_request_for_64_cpus_512_gib_and_8_gpus_gets_the_smallest_free_host_that_fits() {
    let shapes = [(224, 2048, 8), (32, 512, 8), (64, 256, 8), (64, 512, 4), (64, 1024, 8), (64, 512, 8)];
    let profiles = shapes.map(|(cpu_threads, memory_gib, gpus)| Profile {
        shape: Some(Shape { cpu_threads, memory_gib, gpus }),
        ..Profile::with(if memory_gib == 512 { &[Quirk::BaseboardFirst, Quirk::NoSummaries] } else { &[] })
    });
    let world = World::with_profiles(&profiles, &[]).await;
    let offers_all = |class: &MachineClass| class.status.as_ref().is_some_and(|it| it.offerings.len() == shapes.len());
    let offerings = world.wait_for("workers", "offers each shape", offers_all).await.status.unwrap().offerings;
    assert!(offerings.iter().any(|offering| offering.name == "64cpu-512gi-8gpu" && offering.count == Some(1)));
    let selector = format!("{}=64,{}=512,{}=8,{}=amd64", keys::CPUS, keys::MEMORY_GIB, keys::GPUS, keys::ARCHITECTURE);
    let selected = world.kubectl(&format!("get hosts -o name -l {selector}")).await.succeeded();
    assert_eq!(selected.trim(), "host.machineops.dev/r1-06");

    let spec =
        json!({"classRef": {"name": "workers"}, "resources": {"cpu": "64", "memory": "512Gi", "nvidia.com/gpu": "8"}});
    for (name, host) in [("first", "r1-06"), ("second", "r1-05"), ("third", "r1-01")] {
        world.create("MachineAllocation", name, spec.clone()).await;
        let allocation = world.allocation_shows(name, "Ready", "NodeReady").await;
        assert_eq!(world.server_of(&allocation.status.unwrap().node_ref.unwrap().name).name, host);
    }
    world.create("MachineAllocation", "fourth", spec).await;
    world.allocation_shows("fourth", "Allocated", "WaitingForCapacity").await;
}

#[tokio::test]
async fn each_recorded_tree_gives_the_expected_system_and_inventory_or_asks_for_the_system() {
    let Some(recordings) = Recording::start_all().await.unwrap() else { return };
    assert_eq!(recordings.len(), 16);
    let mut world = World::empty(LabConfig::default()).await;
    world.start_operator(&[]).await;
    world.quick_start().await;
    for recording in &recordings {
        let (name, expected) = (recording.name.as_str(), &recording.expected);
        let redfish = json!({"url": recording.url, "credentialsRef": {"name": "bmc"}, "tls": {"insecure": true}});
        world.create("Host", name, json!({"redfish": redfish})).await;
        if expected.host_systems.len() > 1 {
            let ids: Vec<_> = expected.host_systems.iter().filter_map(|path| path.rsplit('/').next()).collect();
            let message = world.bmc_condition_becomes(name, "InvalidSpec").await;
            assert!(ids.iter().chain(&["spec.redfish.system"]).all(|word| message.contains(word)), "{message}");
            world.patch::<Host>(name, json!({"spec": {"redfish": {"system": ids[0]}}})).await;
        }
        let host = world.host_becomes(name, HostState::Registered).await;
        assert_eq!(format!("{:?}", host.power_state()), expected.power_state, "{name}");
        let status = host.status.clone().unwrap();
        assert_eq!(status.redfish.unwrap().system.unwrap().trim_end_matches('/'), expected.system);

        let found = status.inventory.unwrap();
        let names = [&expected.manufacturer, &expected.model, &expected.serial, &expected.uuid];
        assert_eq!([&found.manufacturer, &found.model, &found.serial, &found.uuid], names, "{name}");
        // A summary of 0 means that the BMC does not know.
        let gib = expected.memory_gib.filter(|gib| *gib > 0.0).or(expected.memory_gib_from_modules);
        let sockets = expected.cpu_sockets.filter(|count| *count > 0).or(expected.cpus_present);
        assert_eq!((found.memory_bytes, found.cpu_sockets), (gib.map(|gib| (gib as i64) << 30), sockets), "{name}");
        assert_eq!(found.nics.into_iter().map(|nic| nic.mac).collect::<Vec<_>>(), expected.nic_macs, "{name}");
        let drives = expected.drives.iter().chain(&expected.simple_storage_devices);
        let mut drives: Vec<_> = drives.map(|it| (it.serial.clone(), it.bytes.filter(|bytes| *bytes > 0))).collect();
        let mut disks: Vec<_> = found.disks.into_iter().map(|disk| (disk.serial, disk.size_bytes)).collect();
        drives.sort();
        disks.sort();
        assert_eq!(disks, drives, "{name}");

        // The expected values leave these out. They were counted in the trees.
        let gpus = match name {
            "dell-poweredge-r750" => Some("1"),
            "hpe-proliant-dl380a-gen11" => Some("2"),
            "nvidia-gb200-nvl" => Some("4"),
            "lenovo-thinksystem-sr670-v2" | "nvidia-dgx-h100" | "supermicro-sys-821ge-tnhr" => Some("8"),
            _ => None,
        };
        assert_eq!(host.labels().get(keys::GPUS).map(String::as_str), gpus, "{name}");
        let threads = match name {
            "nvidia-bluefield-3" | "openbmc-stock" => None,
            "dmtf-bladed" | "intel-s2600bpb" => Some(8),
            "dmtf-rackmount1" | "supermicro-x10sdv-tln4f" => Some(16),
            "hpe-proliant-dl360-gen12" | "hpe-proliant-dl365-gen10plus" => Some(64),
            "dell-poweredge-r750" => Some(72),
            "nvidia-gb200-nvl" => Some(144),
            "nvidia-dgx-h100" => Some(224),
            "hpe-cray-ex425" | "hpe-proliant-dl385-gen10plus-v2" => Some(256),
            _ => Some(128),
        };
        assert_eq!(found.cpu_threads, threads, "{name}");
        assert_eq!(recording.writes(), [""; 0], "{name}");
    }
}
