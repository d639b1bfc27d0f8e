//! Rendered user data, judged by cloud-init, kubeadm and a shell.

pub mod boot;
pub mod inputs;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use machineops_crds::{Agent, Artifact, Flavor, SiteAccess};
use serde_json::{Value, json};

use self::boot::Boot;
use self::inputs::{Inputs, content, file, parse};

const AWKWARD: &str =
    "it's \"so\" {{ 7*7 }} {% raw %} {# #}\n#x: [y\r\n  - \\ $HOME `id` %h \t\u{7f}\u{85}\u{2028}\u{feff} é🙂 ";
const FLAVORS: [Flavor; 3] = [Flavor::Kubelet, Flavor::Kubeadm, Flavor::Agent];

fn check_with(program: &str, arguments: &[&str], text: &str) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let output = Command::new(program).args(arguments).arg(file.path()).output();
    let output = output.expect("a checker is not on PATH: run the tests with hack/test");
    if output.status.success() { Ok(()) } else { Err(format!("{output:?}")) }
}

fn site(text: &str) -> SiteAccess {
    SiteAccess {
        proxy: Some(text.into()),
        no_proxy: vec![text.into()],
        ca_bundle: Some(rcgen::generate_simple_self_signed([]).unwrap().cert.pem()),
        ntp_servers: ["time.example.com", "192.0.2.123", "2001:db8::123"].map(String::from).into(),
    }
}

#[test]
fn user_data_passes_the_cloud_init_schema_whatever_the_values() {
    let schema_check = |text: &str| check_with("cloud-init", &["schema", "--config-file"], text);
    for (text, flavor) in ["plain", AWKWARD, "", "null", "0123", AWKWARD].into_iter().zip(FLAVORS.repeat(2)) {
        let mut inputs = Inputs::all(text, flavor);
        inputs.contents.bootstrap_files = [("run".into(), text.into())].into();
        inputs.bootstrap.recipe.agent_artifact = Some(Artifact { url: text.into(), sha256: text.into() });
        inputs.bootstrap.site = site(text);
        schema_check(&inputs.text()).unwrap();
        assert_eq!(inputs.text(), inputs.text());
    }
    schema_check("#cloud-config\nwrite_files: [{content: no path}]\n").unwrap_err();
}

#[test]
fn every_value_comes_out_as_it_went_in() {
    let inputs = Inputs::all(AWKWARD, Flavor::Kubelet);
    let config = inputs.config();
    assert_eq!(config.as_object().unwrap().keys().collect::<Vec<_>>(), ["hostname", "runcmd", "write_files"]);
    let (kubeconfig, kubelet) =
        (parse(content(&config, "bootstrap-kubelet.conf")), parse(content(&config, "config.yaml")));
    let kubeadm = parse(content(&Inputs::all(AWKWARD, Flavor::Kubeadm).config(), "kubeadm.yaml"));
    let values = [
        &config["hostname"],
        &parse(&inputs.render().unwrap().meta_data)["local-hostname"],
        &file(&config, "ca.crt")["content"],
        &kubeconfig["users"][0]["user"]["token"],
        &kubelet["providerID"],
        &kubelet["clusterDNS"][0],
        &kubelet["registerWithTaints"][0]["key"],
        &kubelet["registerWithTaints"][1]["value"],
        &kubelet[AWKWARD][AWKWARD][0],
        &kubeadm["nodeRegistration"]["name"],
        &kubeadm["nodeRegistration"]["taints"][0]["value"],
        &kubeadm["nodeRegistration"]["kubeletExtraArgs"][1]["value"],
    ];
    for (index, value) in values.into_iter().enumerate() {
        assert_eq!(value, AWKWARD, "{index}");
    }
    assert_eq!(kubeconfig["clusters"][0]["cluster"]["server"], format!("https://{AWKWARD}"));
    assert_eq!(
        (&kubelet["maxPods"], &kubelet["registerWithTaints"][2]["key"]),
        (&json!(64), &json!("machineops.dev/startup"))
    );
    assert_eq!(content(&config, "20-machineops.conf").lines().count(), 4, "a value has added a line to the unit");
}

#[test]
fn a_sites_values_stay_text_and_reach_the_users_commands_and_containerd() {
    let mut inputs = Inputs::with_layers(&[
        ("m/a", "ntp: {servers: [mine]}"),
        ("m/b", r#"runcmd: ['printf "<%s>" "$HTTPS_PROXY" "$http_proxy" "$NO_PROXY"']"#),
    ]);
    inputs.bootstrap.site = site(AWKWARD);
    (inputs.cluster.api_server, inputs.cluster.networks) = ("[2001:db8::1]:6443".into(), vec!["10.96.0.0/12".into()]);
    let config = inputs.config();
    let direct = "localhost,127.0.0.1,127.0.0.0/8,::1,169.254.169.254,169.254.0.0/16,2001:db8::1,plain,.svc,\
                  .cluster.local,10.96.0.0/12";
    let printed = Boot::new().run(&config);
    let (before, _) = printed.split_once(&format!("<{AWKWARD}><{AWKWARD}><{direct},{AWKWARD}>")).expect(&printed);
    assert_eq!(before, "update-ca-certificates\nsystemctl daemon-reload\nsystemctl try-restart containerd\n");
    assert_eq!(config["ntp"]["servers"], json!(["time.example.com", "192.0.2.123", "2001:db8::123", "mine"]));
    assert_eq!(content(&config, "proxy.conf").lines().count(), 4, "a value has added a line to the unit");

    inputs.bootstrap.site = SiteAccess { proxy: Some("http://proxy:3128".into()), ..SiteAccess::default() };
    let settings = ["HTTP_PROXY=http://proxy:3128", "HTTPS_PROXY=http://proxy:3128", &format!("NO_PROXY={direct}")];
    let unit = format!("[Service]\n{}", settings.map(|setting| format!("Environment=\"{setting}\"\n")).concat());
    assert_eq!(content(&inputs.config(), "containerd.service.d/20-machineops-proxy.conf"), unit);
}

#[test]
fn a_sites_ca_bundle_is_checked_and_goes_where_the_distribution_keeps_them() {
    let mut inputs = Inputs::all("plain", Flavor::Kubelet);
    let pem = site("").ca_bundle.unwrap();
    inputs.bootstrap.site.ca_bundle = Some(format!("{pem}{}", pem.trim()));
    for (folder, update) in [
        ("usr/local/share/ca-certificates", "update-ca-certificates"),
        ("etc/pki/ca-trust/source/anchors", "update-ca-trust"),
    ] {
        let boot = Boot::new();
        boot.write(&format!("{folder}/README"), "", 0o644);
        assert!(boot.run(&inputs.config()).starts_with(update));
        assert_eq!(boot.read(&format!("{folder}/site-ca.crt")), pem.repeat(2));
    }
    for (bundle, words) in
        [("MIIB".to_owned(), "PEM"), (format!("{pem}{}", pem.replace("MII", "AAA")), "certificate 2")]
    {
        inputs.bootstrap.site.ca_bundle = Some(bundle);
        let error = format!("{:#}", inputs.render().unwrap_err());
        assert!(error.contains("caBundle") && error.contains(words), "{error}");
    }
}

#[test]
fn kubeadm_accepts_its_join_configuration() {
    let validate = |text: &str| check_with("kubeadm", &["config", "validate", "--config"], text);
    let config = Inputs::all("plain", Flavor::Kubeadm).config();
    // It looks for the discovery file.
    let discovery = tempfile::NamedTempFile::new().unwrap();
    let text = content(&config, "kubeadm.yaml")
        .replace("/var/lib/machineops/discovery.conf", discovery.path().to_str().unwrap());
    validate(&text).unwrap();
    validate(&text.replace("kubeletExtraArgs", "kubeletArgs")).unwrap_err();
}

#[test]
fn the_agent_gets_its_settings_under_upstreams_names() {
    let mut inputs = Inputs::all("a", Flavor::Agent);
    let settings = |inputs: &Inputs| {
        serde_json::from_str::<Value>(content(&inputs.config(), "/tmp/unbounded-agent.json")).unwrap()
    };
    inputs.node.labels = [("a", "machine's"), ("own", "x")].map(|(key, value)| (key.into(), value.into())).into();
    let mut want = json!({
        "MachineName": "a",
        "Isolation": "nspawn",
        "Cluster": {"CaCertBase64": "YQ==", "ClusterDNS": "a", "Version": "va"},
        "Kubelet": {
            "ApiServer": "https://a",
            "Auth": {"BootstrapToken": "a"},
            "Labels": {"a": "a", "own": "x", "machineops.dev/operation-uid": "uid"},
            "RegisterWithTaints": ["a=a:NoExecute", "a=a:NoSchedule", "machineops.dev/startup:NoSchedule"],
            "Configuration": {"providerID": "a"},
        },
    });
    assert_eq!(settings(&inputs), want);

    (inputs.bootstrap.kubernetes_version, inputs.bootstrap.container_isolation) = (Some("1.33.2".into()), true);
    inputs.bootstrap.agent =
        serde_json::from_value(json!({"image": "i", "downloads": {"cni": {"version": "1"}}})).unwrap();
    (want["Cluster"]["Version"], want["OCIImage"]) = (json!("v1.33.2"), json!("i"));
    (want["Downloads"], want["Experimental"]) = (json!({"CNI": {"Version": "1"}}), json!({"ContainerIsolation": true}));
    assert_eq!(settings(&inputs), want);
    let modes = ["unbounded-agent.json", "machina-agent-install.sh"]
        .map(|name| file(&inputs.config(), name)["permissions"].clone());
    assert_eq!(modes, ["0600", "0755"]);
}

#[test]
fn the_bootstrap_files_run_first_and_the_host_joins_only_if_they_succeed() {
    for (flavor, join) in [(Flavor::Kubelet, "restart --no-block kubelet"), (Flavor::Kubeadm, "kubeadm join")] {
        for code in [0, 1] {
            let (boot, mut inputs) = (Boot::new(), Inputs::all("plain", flavor));
            let files = [("run".into(), format!("cat greeting; exit {code}")), ("greeting".into(), AWKWARD.into())];
            inputs.contents.bootstrap_files = files.into();
            let printed = boot.run(&inputs.config());
            assert!(printed.starts_with(AWKWARD) && printed.contains(join) == (code == 0), "{printed}");
            assert_eq!(
                boot.path("var/lib/unbounded/bootstrap").metadata().unwrap().permissions().mode() & 0o777,
                0o700
            );
            if flavor == Flavor::Kubelet {
                assert!(
                    content(&inputs.config(), "20-machineops.conf").contains("test -e /var/lib/machineops/may-join")
                );
                assert_eq!(boot.path("var/lib/machineops/may-join").exists(), code == 0);
            }
        }
    }
}

#[test]
fn an_artifact_is_used_only_if_its_digest_holds() {
    let packing = Boot::new();
    packing.write("unbounded-agent", "#!/bin/sh\necho \"agent $1\"; cat \"$UNBOUNDED_AGENT_CONFIG_FILE\"\n", 0o755);
    let archive =
        Command::new("tar").args(["-cz", "unbounded-agent"]).current_dir(packing.path("")).output().unwrap().stdout;

    for (flavor, started) in
        [(Flavor::Agent, "agent start\n{\"Cluster\""), (Flavor::Kubelet, "restart --no-block kubelet")]
    {
        for is_intact in [true, false] {
            let (boot, mut inputs) = (Boot::new(), Inputs::all("plain", flavor));
            let mut artifact = boot.artifact("it's$(here);", &archive);
            if !is_intact {
                artifact.sha256 = "0".repeat(64);
            }
            inputs.bootstrap.recipe.agent_artifact = Some(artifact);
            let printed = boot.run(&inputs.config());
            assert_eq!(
                (printed.contains(started), printed.contains("has the SHA-256")),
                (is_intact, !is_intact),
                "{printed}"
            );
            assert_eq!(boot.path("usr/bin/kubelet").exists(), is_intact && flavor == Flavor::Kubelet);
            assert!(
                !boot.path("tmp/unbounded-agent.json").exists() && !boot.path("tmp/machina-agent-install.sh").exists()
            );
        }
    }

    let (boot, mut inputs) = (Boot::new(), Inputs::all("plain", Flavor::Agent));
    for architecture in ["amd64", "arm64"] {
        boot.artifact(&format!("mirror/download/v1/unbounded-agent-linux-{architecture}.tar.gz"), &archive);
    }
    let base_url = Some(format!("file://{}", boot.path("mirror").display()));
    inputs.bootstrap.agent = Agent { base_url, version: Some("v1".into()), ..Agent::default() };
    assert!(boot.run(&inputs.config()).contains("agent start"));
}

#[test]
fn layers_merge_in_order_and_the_join_comes_last() {
    let mut inputs = Inputs::with_layers(&[
        ("site/a", "#cloud-config\nntp: {enabled: yes, servers: [a]}\ntimezone: UTC\nruncmd: [first]\nhostname: mine"),
        ("class/empty", "#cloud-config\n# nothing yet\n"),
        ("class/b", "ntp: {servers: [b]}\ntimezone: Etc/GMT\nruncmd:\nwrite_files: [{path: /x, permissions: 0644}]"),
        ("allocation/c.tera", "runcmd:\n  - [echo, {{ values.v | yaml }}, {{ node_name | yaml }}]"),
    ]);
    inputs.bootstrap.recipe.values.insert("v".into(), AWKWARD.into());
    let config = inputs.config();
    assert_eq!(config["ntp"], json!({"enabled": true, "servers": ["a", "b"]}));
    assert_eq!([&config["timezone"], &config["hostname"]], ["Etc/GMT", "plain"]);
    assert_eq!(config["write_files"][0], json!({"path": "/x", "permissions": 0o644}));
    let commands = config["runcmd"].as_array().unwrap();
    assert_eq!(commands[..2], [json!("first"), json!(["echo", AWKWARD, "plain"])]);
    assert_eq!(commands.last().unwrap()[1], "restart");
}

#[test]
fn a_layer_as_an_editor_saves_it_gives_the_same_user_data() {
    let clean = "#cloud-config\nruncmd:\n  - a\nwrite_files:\n  - path: /x\n    content: |\n      one\n      two\n";
    let want = Inputs::with_layers(&[("m/k", clean)]).text();
    let saved = [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        format!("\n\n{clean}\n\n"),
        clean.replace("#cloud-config\n", ""),
        clean.replace("#cloud-config\n", "#cloud-config\n---\n"),
    ];
    for (text, name) in saved.iter().flat_map(|text| ["m/k", "m/k.tera"].map(|name| (text, name))) {
        assert_eq!(Inputs::with_layers(&[(name, text)]).text(), want, "{name} {text:?}");
    }
}

#[test]
fn a_layer_that_cannot_be_used_is_named_and_never_quoted() {
    let (deep, big) = (format!("a: {}", "[".repeat(100_000)), format!("a: {}", "hunter2 ".repeat(140_000)));
    let bomb =
        (1..30).fold("a0: &a0 [x, x]\n".to_owned(), |text, n| format!("{text}a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let cases = [
        ("m/k", "password: hunter2\n  oops: [", "line 2"),
        ("m/k", "#!/bin/sh\necho hunter2", "script"),
        ("m/k", "## template: jinja\n#cloud-config\na: hunter2", "jinja"),
        ("m/k", "- hunter2", "mapping"),
        ("m/k", "a: 1\n---\nb: hunter2", "YAML"),
        ("m/k", "a: hunter2\na: 2", "YAML"),
        ("m/k", &deep, "YAML"),
        ("m/k", &bomb, "YAML"),
        ("m/k", &big, "1 MiB"),
        ("m/k", "runcmd: hunter2", "runcmd must be a list"),
        ("m/k.tera", "password: hunter2 {{ values.missing }}", "missing"),
        ("m/k.tera", "password: hunter2 {{ token }}", "token"),
        (
            "m/k.tera",
            "{% for a in range(end=99999) %}{% for b in range(end=99999) %}x{% endfor %}{% endfor %}",
            "1 MiB",
        ),
    ];
    for (name, text, word) in cases {
        let error = format!("{:#}", Inputs::with_layers(&[(name, text)]).render().unwrap_err());
        assert!(error.contains(word) && error.contains(name) && !error.contains("hunter2"), "{word}: {error}");
    }
}
