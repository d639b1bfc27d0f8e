//! The chart: what it installs, and what its roles and policies allow.

use std::fs;
use std::path::Path;

use clap::{Args, FromArgMatches};
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use machineops::options::Options;
use machineops_lab::bmc::BmcConfig;
use machineops_lab::{CHART, LabConfig};
use serde_json::{Value, json};

use crate::support::{HOST, World, assert_committed, eventually};

const AS_OPERATOR: &str = "--as system:serviceaccount:machineops-system:machineops";
const TEMPLATE: &str = "template machineops deploy/machineops --kube-version 1.34.0 --namespace machineops-system";

fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

#[tokio::test]
async fn helm_installs_a_release_for_each_site_with_arguments_that_the_operator_takes() {
    let world = World::bare(json!({})).await;
    world.kubectl(&format!("delete --filename {CHART}/crds")).await.succeeded();
    let plugin = json!({"name": "Example", "container": {"image": "example:1", "args": ["$(ENDPOINT)"]}});
    let releases = [
        (
            "west",
            json!({"media": {"url": "http://192.0.2.1:8090"}, "reports": {"url": "https://192.0.2.1:8443"}, "plugins": [plugin]}),
        ),
        (
            "east",
            json!({"networks": ["bmc@lo"], "media": {"interface": "lo"}, "reports": {"url": "https://192.0.2.2:8443"}}),
        ),
        (
            "south",
            json!({"hostNetwork": true, "ipv6": true, "nodeSelector": {"bmc": "true"}, "monitoring": {"grafana": true}}),
        ),
        ("north", json!({"cluster": "management", "targetKubeconfigSecret": "north"})),
    ];
    let mut found = Vec::new();
    for (site, values) in releases {
        let file = world.lab.dir().join("values.json");
        fs::write(&file, values.to_string()).unwrap();
        if site != "south" {
            world.kubectl(&format!("create namespace {site}")).await.succeeded();
            world
                .kubectl(&format!("label namespace {site} pod-security.kubernetes.io/enforce=restricted"))
                .await
                .succeeded();
        }
        let install = format!(
            "install {site} deploy/machineops -n {site} --create-namespace --set site={site} -f {}",
            file.display()
        );
        let installed = world.helm(&install).await;
        assert!(!installed.stderr.contains("PodSecurity"), "{installed:#?}");
        assert!(installed.succeeded().contains(&format!("kubectl machine doctor --site {site}")));

        let deployment =
            Api::<Deployment>::namespaced(world.lab.client(), site).get(&format!("machineops-{site}")).await;
        let spec = deployment.unwrap().spec.unwrap();
        let pod = spec.template.spec.unwrap();
        assert_eq!(spec.replicas, Some(2));
        assert!(
            pod.containers
                .iter()
                .all(|it| it.security_context.as_ref().unwrap().read_only_root_filesystem == Some(true))
        );
        let args = pod.containers[0].args.iter().flatten().map(|arg| arg.replace("$(POD_IP)", "192.0.2.9"));
        let matches = Options::augment_args(clap::Command::new("run")).try_get_matches_from(args).unwrap();
        let options = Options::from_arg_matches(&matches).unwrap();
        assert_eq!((options.site.as_deref(), &*options.credential_secret_namespace), (Some(site), site));
        assert_eq!(options.health_probe_bind_address.0.unwrap().is_ipv6(), site == "south");
        let media = options.media_bind_address.public_url(options.media_url.as_ref(), "http").map(String::from);
        found.push((
            media.unwrap_or_default(),
            options.plugin.len(),
            pod.containers.len(),
            options.target_kubeconfig.is_some(),
        ));
    }
    let want = [
        ("http://192.0.2.1:8090/", 1, 2, false),
        ("http://127.0.0.1:8090/", 0, 1, false),
        ("http://192.0.2.9:8090/", 0, 1, false),
        ("", 0, 1, true),
    ];
    assert_eq!(found, want.map(|(url, plugins, containers, target)| (url.to_owned(), plugins, containers, target)));
    world
        .kubectl(
            "get --namespace west service/machineops-west-media service/machineops-west-reports pdb/machineops-west",
        )
        .await
        .succeeded();

    world.create("Site", "west", json!({})).await;
    world.helm("upgrade west deploy/machineops -n west --reuse-values --set replicas=3").await.succeeded();
    world.helm("uninstall west -n west").await.succeeded();
    world.kubectl("get site west").await.succeeded();

    let mistakes = [
        ("media.url=http://a", "reports.url"),
        ("reports.url=http://a", "reports"),
        ("hostnetwork=true", "hostnetwork"),
        ("cluster=management", "targetKubeconfigSecret"),
        ("replicas=1 --namespace kube-system", "one of its own"),
    ];
    for (setting, word) in mistakes {
        world.helm(&format!("{TEMPLATE} --set {setting}")).await.failed_with(&[word]);
    }
}

#[tokio::test]
async fn the_committed_plain_manifests_are_the_charts() {
    let world = World::bare(json!({})).await;
    let urls = "media.url=http://192.0.2.1:8090,reports.url=https://192.0.2.1:8443";
    let rendered = world.helm(&format!("{TEMPLATE} --set {urls}")).await.succeeded();
    let lines = rendered.lines().filter(|line| !line.is_empty() && !line.starts_with("# Source:"));
    let header = "# Rendered from the chart. Put in your own image and the two URLs at 192.0.2.1. See docs/install.md.";
    let manifests: String = [header].into_iter().chain(lines).map(|line| format!("{line}\n")).collect();
    assert_committed("deploy/manifests.yaml", &manifests, documents);
    world.lab.apply(&manifests).await.unwrap();

    let chart: Value =
        serde_saphyr::from_str(&fs::read_to_string(Path::new(CHART).join("Chart.yaml")).unwrap()).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[tokio::test]
async fn the_operator_reads_no_foreign_secret_and_touches_only_its_own_tokens() {
    let world = World::bare(json!({})).await;
    let token = |id: &str| {
        format!("-n kube-system create secret generic bootstrap-token-{id} --type bootstrap.kubernetes.io/token")
    };
    world.kubectl(&token("theirs")).await.succeeded();
    let policy = "only its own join tokens";
    let is_enforced = async || {
        world.kubectl(&format!("{} {AS_OPERATOR} --dry-run=server", token("ours00"))).await.stderr.contains(policy)
    };
    eventually("the policy is enforced", async || is_enforced().await.then_some(())).await;

    let labelled = json!({"name": "any", "namespace": "kube-system", "labels": {"machineops.dev/operation-uid": "1"}});
    fs::write(
        world.lab.dir().join("other.json"),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": labelled}).to_string(),
    )
    .unwrap();
    let refusals = [
        ("create -f other.json", policy),
        ("-n kube-system delete secret bootstrap-token-theirs", policy),
        ("-n kube-system get secret bootstrap-token-theirs", "cannot get"),
        ("-n kube-system get secrets", "cannot list"),
        ("-n default get secrets", "cannot list"),
        ("get secrets --all-namespaces", "cannot list"),
        ("delete hosts.machineops.dev any", "cannot delete"),
    ];
    for (words, refusal) in refusals {
        world.kubectl(&format!("{words} {AS_OPERATOR}")).await.failed_with(&[refusal]);
    }
}

#[tokio::test]
async fn each_role_for_people_does_its_job_and_no_more() {
    let user = |name: &str| json!([{"kind": "User", "name": name}]);
    let people = json!({"viewer": user("viewer"), "operator": user("on-call"), "admin": user("admin")});
    let mut world = World::empty(LabConfig { chart_values: json!({"people": people}), ..LabConfig::default() }).await;
    world.start_operator(&[]).await;
    world.quick_start().await;
    let BmcConfig { username, password, .. } = BmcConfig::default();
    let sheet = format!("name,bmc,username,password\n{HOST},{},{username},{password}", world.bmc().url());
    fs::write(world.lab.dir().join("hosts.csv"), sheet).unwrap();
    let machine = json!({"apiVersion": "machineops.dev/v1alpha1", "kind": "Machine", "metadata": {"name": "m"}, "spec": {"allocationRef": {"name": "a"}}});
    fs::write(world.lab.dir().join("machine.json"), machine.to_string()).unwrap();

    for (file, more) in
        [("data.json", json!({"userData": {}})), ("adopt.json", json!({"adopt": {"nodeName": "a", "hostName": "a"}}))]
    {
        let mut allocation = json!({"apiVersion": "machineops.dev/v1alpha1", "kind": "MachineAllocation", "metadata": {"name": "a"}, "spec": more});
        allocation["spec"]["classRef"] = json!({"name": "workers"});
        fs::write(world.lab.dir().join(file), allocation.to_string()).unwrap();
    }

    world.policies_hold("on-call").await;
    let tries = [
        ("viewer", "machine allocate --class workers", "forbidden"),
        ("on-call", "machine host import hosts.csv", "forbidden"),
        ("on-call", "get secrets -n machineops-system", "forbidden"),
        ("admin", "get secrets -n kube-system", "forbidden"),
        ("admin", "machine host import hosts.csv", ""),
        ("on-call", "machine doctor", ""),
        ("on-call", "machine allocate --class workers --name web", ""),
        ("viewer", "machine status", ""),
        ("viewer", "machine describe web", ""),
        ("viewer", "machine logs web", ""),
        ("viewer", "machine power-off web --force", "forbidden"),
        ("on-call", "create -f data.json", "need the verb configure"),
        ("on-call", "create -f adopt.json", "need the verb configure"),
        ("on-call", "annotate malloc web machineops.dev/snapshot={} --overwrite", "need the verb configure"),
        ("on-call", "annotate malloc web machineops.dev/ledger-", "need the verb configure"),
        ("admin", "create -f data.json --dry-run=server", ""),
        ("on-call", "machine replace web --dry-run", ""),
        ("on-call", "machine release web --force", ""),
        ("on-call", "patch host r1-01 --type=merge -p {\"spec\":{\"allowErase\":false}}", "forbidden"),
        ("admin", "create -f machine.json", "needs the verb allocate"),
    ];
    for (user, words, refusal) in tries {
        let finished = world.kubectl(&format!("{words} --as {user}")).await;
        assert!(
            finished.success == refusal.is_empty() && finished.stderr.contains(refusal),
            "{user}: {words}: {finished:#?}"
        );
    }
}

#[tokio::test]
async fn the_dashboard_and_the_alerts_use_metrics_that_exist_and_the_log_names_each_operation() {
    let world = World::start(2, &[]).await;
    world.allocate("web").await;
    let redfish = json!({"url": world.bmc().url().replace("127.0.0.1", "localhost"), "credentialsRef": {"name": "bmc"}, "system": "absent"});
    world.create("Host", "wrong", json!({"redfish": redfish})).await;
    let node = world.lab.servers().iter().find(|server| !server.hardware.is_on()).unwrap();
    node.simulated().unwrap().hold_installer(true);
    world.kubectl("machine allocate --class workers --wait=false").await.succeeded();
    let lines = [
        "machineops_leader 1",
        r#"machineops_operations_finished_total{kind="HostAllocate",phase="Complete",reason="Succeeded"} 1"#,
        r#"machineops_step_duration_seconds_count{step="JoinNode"} 1"#,
        r#"machineops_operations{kind="HostAllocate",phase="InProgress"} 1"#,
        r#"machineops_free_hosts{class="workers"} 0"#,
        r#"machineops_hosts{state="Claimed"} 2"#,
        r#"machineops_oldest_step_seconds{step="#,
        r#"machineops_unreachable_hosts{reason="#,
        r#"machineops_provider_call_errors_total{provider="Redfish",call="inventory""#,
    ];
    let has_all = |metrics: &String| lines.iter().all(|line| metrics.contains(line));
    let metrics = eventually("the metrics tell it", async || world.lab.metrics().await.ok().filter(has_all)).await;
    for file in ["alerts.yaml", "dashboard.json"] {
        let text = fs::read_to_string(Path::new(CHART).join("files").join(file)).unwrap();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let names: Vec<_> = words.filter(|word| word.starts_with("machineops_")).collect();
        let is_served = |name: &&str| metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name));
        assert!(names.len() > 5 && names.iter().all(is_served), "{names:?} in {metrics}");
    }
    let rules = documents(&world.helm(&format!("{TEMPLATE} --set monitoring.prometheus=true")).await.succeeded());
    let rules = rules.iter().find(|it| it["kind"] == "PrometheusRule").unwrap();
    assert_eq!(
        rules["spec"]["groups"][0]["rules"][0]["expr"],
        r#"absent(machineops_leader{job="machineops-system/machineops"} == 1)"#
    );

    let uid = &world.json("get machineallocation web").await["status"]["operations"]["allocate"]["uid"];
    let log = fs::read_to_string(world.lab.operator_log()).unwrap();
    let entries: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(uid.is_string() && entries.iter().any(|entry| entry["span"]["uid"] == *uid), "{log}");
}
