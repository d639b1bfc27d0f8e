use std::process::Stdio;

use machineops_crds::{MachineConfiguration, OperationKind, Step};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{HOST, PLUGIN, World, offline};

#[tokio::test]
async fn doctor_finds_each_fault_and_gives_its_fix() {
    let mut world = World::start(1, &[]).await;
    let shown = world.kubectl("machine doctor").await.succeeded();
    let topics =
        ["CRDs", "operator", "RBAC", "cluster info", "joining", "media URL", "report URL", "class", "image", "hosts"];
    assert!(topics.iter().all(|topic| shown.contains(&format!("Works    {topic} "))), "{shown}");

    world.stop_operator().await;
    world.kubectl("machine doctor --timeout 1s").await.failed_with(&["operator"]);
    let elsewhere = world.lab.image().url.rsplit_once('/').unwrap().0.to_owned();
    world.set_password("wrong").await;
    world.start_operator(&[&format!("--media-url={elsewhere}"), "--join-token-group=system:bootstrappers:other"]).await;
    let checksum = format!("sha256:{}", "0".repeat(64));
    world
        .patch::<MachineConfiguration>("worker", json!({"spec": {"template": {"host": {"imageChecksum": checksum}}}}))
        .await;
    world
        .wait_for("worker", "has its version", |it: &MachineConfiguration| {
            it.status.as_ref().unwrap().observed_generation == Some(2)
        })
        .await;
    world.bmc_condition_becomes(HOST, "AuthFailed").await;
    let remove = r#"-p=[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/ntpServers"}]"#;
    world.kubectl(&format!("patch crd sites.machineops.dev --type=json {remove}")).await.succeeded();
    world.kubectl("delete rolebinding machineops-joining -n kube-node-lease").await.succeeded();
    world.kubectl("delete service kube-dns -n kube-system").await.succeeded();

    let finished = world.kubectl("machine doctor").await;
    let fixes = [
        ("CRDs", "machineops crds"),
        ("RBAC", "get leases in kube-node-lease"),
        ("cluster info", "--cluster-dns"),
        ("joining", "kubectl create clusterrolebinding"),
        ("media URL", "--media-url"),
        ("image", "hecksum"),
        ("hosts", "AuthFailed on r1-01"),
    ];
    for (topic, fix) in fixes {
        let is_told = |line: &str| line.contains(&format!("Broken   {topic} ")) && line.contains(fix);
        assert!(!finished.success && finished.stdout.lines().any(is_told), "{topic}: {finished:#?}");
    }
}

#[tokio::test]
async fn ctrl_c_detaches_and_describe_says_what_is_awaited_until_it_is_cancelled() {
    let (world, node) = World::allocated(&[]).await;
    world.guarded_pod(&node).await;
    let mut command = tokio::process::Command::from(world.lab.command(PLUGIN));
    command
        .args(["replace", "web", "--force", "--operation-name", "slow"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut replace = command.kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(replace.stdout.take().unwrap()).lines();
    while !lines.next_line().await.unwrap().unwrap().contains("keep-db") {}
    assert!(
        world
            .lab
            .command("sh")
            .arg("-c")
            .arg(format!("kill -INT {}", replace.id().unwrap()))
            .status()
            .unwrap()
            .success()
    );
    let said = String::from_utf8(replace.wait_with_output().await.unwrap().stderr).unwrap();
    assert!(
        said.contains("kubectl machine operation wait slow") && said.contains("kubectl machine cancel slow"),
        "{said}"
    );

    world.reaches(OperationKind::HostReplace, Step::Drain).await;
    for name in [HOST, &node, "WEB", "slow"] {
        let shown = world.kubectl(&format!("machine describe {name}")).await.succeeded();
        let wanted = ["done      Preflight", "now       Drain the Node", "keep-db", "kubectl machine cancel slow"];
        assert!(wanted.iter().all(|words| shown.contains(words)) && !shown.contains('\x1b'), "{shown}");
    }
    assert!(world.kubectl("machine status").await.succeeded().contains("» 1 busy"));
    world.kubectl("machine operation wait slow --timeout 100ms").await.failed_with(&["goes on"]);
    assert_eq!(world.kubectl("machine cancel web -o name").await.succeeded(), "machineoperation.machineops.dev/slow\n");
    world.kubectl("machine operation wait slow").await.failed_with(&["Cancelled"]);
    world.kubectl("machine cancel web").await.failed_with(&["nothing to cancel"]);
    world.ready_boot_id(&node).await;
}

#[tokio::test]
async fn a_selector_runs_one_operation_after_another() {
    let world = World::start(2, &[]).await;
    tokio::join!(world.allocate("a"), world.allocate("b"));
    let create = "machine operation create cycle --kind hosthardreboot --selector machineops.dev/allocation-id";
    world.kubectl(create).await.failed_with(&["--force"]);
    let made = world.json(&format!("{create} --force --wait")).await;
    let child = async |n: usize| {
        let child = world.finished(made["status"]["targets"][n]["rollout"]["operation"].as_str().unwrap()).await;
        assert_eq!(child.failure(), None);
        child.target().unwrap().clone()
    };
    let (first, second) = (child(0).await, child(1).await);
    assert_ne!(first.machine_ref, second.machine_ref);
    assert!(first.steps.last().unwrap().ended_at <= second.steps[0].started_at);
    world.kubectl(&format!("{create} --force")).await.failed_with(&["already exists"]);

    world.kubectl("machine operation create b --kind HostPowerOn --machine a").await.succeeded();
    world.kubectl("machine cancel b").await.failed_with(&["operation/b", "allocation/b"]);
}

#[tokio::test]
async fn it_has_kubectls_habits() {
    let world = World::start(2, &[]).await;
    world.kubectl("label host r1-02 odd=no").await.succeeded();
    assert_eq!(
        world.kubectl("machine status -l odd=no -o name --context lab").await.succeeded(),
        "host.machineops.dev/r1-02\n"
    );
    assert!(world.kubectl("machine status -o wide").await.succeeded().contains(&world.bmc().url()));
    world.kubectl("machine status --context other").await.failed_with(&["other"]);
    let completions = [
        ("repl", "replace\n"),
        ("describe r1", "r1-01\nr1-02\n"),
        ("allocate --class w", "workers\n"),
        ("host offer --d", "--dry-run\n"),
    ];
    for (typed, want) in completions {
        assert_eq!(world.kubectl(&format!("machine complete -- {typed}")).await.succeeded(), format!("{want}:4\n"));
    }

    let mut command = tokio::process::Command::from(world.lab.command(PLUGIN));
    let mut watch = command.args(["status", "--watch"]).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "r1  □□");
    world.kubectl("label host r1-02 machineops.dev/rack=r2 --overwrite").await.succeeded();
    while lines.next_line().await.unwrap().unwrap() != "r2  □" {}

    let made =
        offline("config create gpu --image ami-1 --kubernetes-version v1.34.3 --dry-run -o yaml").await.succeeded();
    world.lab.apply(&made).await.unwrap();
    assert_eq!(world.json("get mc gpu").await["spec"]["template"]["kubernetes"]["version"], "v1.34.3");
}
