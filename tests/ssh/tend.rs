use k8s_openapi::api::core::v1::Node;
use machineops_crds::{Host, HostState};
use machineops_lab::Mood;
use machineops_lab::bmc::Change;
use serde_json::json;

use crate::support::{HOST, World, ssh_spec};

const KUBELET: &str = "/usr/local/bin/kubelet";
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

#[tokio::test]
async fn node_reboot_soft_reboot_and_agent_reset_each_do_their_one_thing() {
    let world = World::over_ssh(1, &[]).await;
    let system = world.system();
    world.kubectl("machine node-reboot r1-01").await.failed_with(&["not allocated"]);
    let (node, boot) = (world.allocate("web").await, system.read(BOOT_ID));

    world.kubectl("machine node-reboot web").await.succeeded();
    assert_eq!(system.read(BOOT_ID), boot);
    world.kubectl("machine soft-reboot web --force").await.succeeded();
    assert_ne!(system.read(BOOT_ID), boot);
    world.fails_harmlessly(&node, "machine soft-reboot web --force --escalate-after 1m", &["needs a BMC"]).await;

    world.guarded_pod(&node).await;
    world.patch::<Node>(&node, json!({"metadata": {"labels": {"team": "search"}}})).await;
    world.kubectl("machine agent-reset web --force --drain-timeout 1s").await.failed_with(&["keep-db"]);
    world.kubectl("delete pdb keep-db").await.succeeded();
    world.kubectl("machine agent-reset web --force").await.succeeded();
    assert!(world.get::<Node>(&node).await.is_none() && !system.path("/etc/kubernetes/kubelet.conf").exists());
    assert_eq!(system.changes(), ["start kubelet", "start kubelet", "reboot", "stop kubelet"]);
    assert_eq!(world.get::<Host>(HOST).await.unwrap().state(), HostState::Claimed);

    world.kubectl("machine replace web --force").await.succeeded();
    world.ready_boot_id(&node).await;
    assert_eq!(world.get::<Node>(&node).await.unwrap().metadata.labels.unwrap()["team"], "search");
}

#[tokio::test]
async fn an_upgrade_is_verified_and_is_rolled_back_if_the_node_does_not_return() {
    let mut world = World::with_running_servers(1).await;
    let allowed = format!("--agent-download-prefix={}", world.serve("good", "").0.trim_end_matches("good"));
    world.start_operator(&["--step-timeout=25s", &allowed]).await;
    world.register_over_ssh().await;
    let (system, node) = (world.system(), world.allocate("web").await);
    let upgrade = async |(url, digest): (String, String)| {
        world.kubectl(&format!("machine agent-upgrade web --download-url {url} --sha256 {digest}")).await
    };
    let good = "#!/bin/sh\n# newer\n";
    let (url, digest) = world.serve("good", good);
    for (download, words) in [
        ((url.clone(), "1".repeat(64)), ["ChecksumMismatch", &digest]),
        ((url.clone(), "latest".into()), ["InvalidSpec", "64 hex digits"]),
        ((format!("{url}';reboot;'"), digest.clone()), ["DownloadFailed", "404"]),
        ((url.replace("127.0.0.1", "localhost"), digest.clone()), ["DownloadNotAllowed", "--agent-download-prefix"]),
        (("file:///bin/sh".into(), digest.clone()), ["InvalidSpec", "https://"]),
        (world.serve("broken", "#!/bin/sh\nexit 3\n"), ["KubeletUnusable", "status 3"]),
    ] {
        upgrade(download).await.failed_with(&words);
    }
    assert_eq!((system.read(KUBELET), system.changes().len()), ("#!/bin/sh\n".into(), 1));

    upgrade((url, digest.to_uppercase())).await.succeeded();
    assert_eq!(system.read(KUBELET), good);

    upgrade(world.serve("bad", "#!/bin/sh\n# crashes\n")).await.failed_with(&["NodeNotReady", "its old kubelet"]);
    assert_eq!((system.read(KUBELET), system.changes().len()), (good.into(), 4));
    world.kubectl(&format!("wait --for condition=Ready node/{node}")).await.succeeded();
}

#[tokio::test]
async fn a_soft_reboot_goes_on_to_the_bmc_only_after_its_deadline_and_only_if_it_may() {
    let mut world = World::with_running_servers(1).await;
    world.start_operator(&[]).await;
    world.register_bmcs_instead().await;
    world.patch::<Host>(HOST, json!({"spec": {"ssh": ssh_spec(&world.lab.servers()[0])}})).await;
    world.ssh_condition_becomes(HOST, "Connected").await;
    let system = world.system();

    world.kubectl("machine soft-reboot r1-01 --force --escalate-after 1m").await.succeeded();
    system.set_mood(Mood::IgnoresReboot);
    let boot = system.read(BOOT_ID);
    world.kubectl("machine soft-reboot r1-01 --force --timeout 3s").await.failed_with(&["Time"]);
    assert_eq!((world.bmc().changes(), system.read(BOOT_ID)), (vec![], boot));

    world.kubectl("machine soft-reboot r1-01 --force --escalate-after 3s").await.succeeded();
    assert_eq!(world.bmc().changes(), [Change::PowerOff, Change::PowerOn]);
    assert_eq!(system.changes(), ["reboot"; 3]);
}
