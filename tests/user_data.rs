//! Rendered user data, judged by cloud-init itself.

use std::process::Command;

use machineops::bootstrap::{ClusterInfo, render};
use machineops_crds::{NodeInput, Taint, TaintEffect};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

const AWKWARD: &str =
    "it's \"so\" {{ 7*7 }} {% raw %} {# #}\n#x: [y\r\n  - \\ $HOME `id` %h \t\u{7f}\u{85}\u{2028}\u{feff} é🙂 ";

/// Every value that a user or a cluster supplies is `text`.
fn render_with(text: &str) -> machineops::bootstrap::Seed {
    let pair = || [(text.to_owned(), text.to_owned())].into();
    let cluster = ClusterInfo {
        api_server: text.into(),
        ca_certificate: text.into(),
        cluster_dns: vec![text.into()],
        version: text.into(),
        provider_labels: pair(),
        kubelet_config: json!({"maxPods": 64, text: {text: [text]}}).as_object().unwrap().clone(),
    };
    let taint = Taint { key: text.into(), value: Some(text.into()), effect: TaintEffect::NoExecute };
    let node = NodeInput {
        name: text.into(),
        provider_id: text.into(),
        labels: pair(),
        taints: vec![taint.clone()],
        startup_taints: vec![taint],
    };
    render(&cluster, &node, "uid", &text.into()).unwrap()
}

fn schema_check(user_data: &str) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, user_data).unwrap();
    let output = Command::new("cloud-init").args(["schema", "--config-file"]).arg(file.path()).output();
    let output = output.expect("cloud-init is not on PATH: run the tests with hack/test");
    if output.status.success() { Ok(()) } else { Err(format!("{output:?}")) }
}

#[test]
fn user_data_passes_the_cloud_init_schema_whatever_the_values() {
    for text in ["plain", AWKWARD, "", "null", "0123"] {
        schema_check(render_with(text).user_data.expose_secret()).unwrap();
    }
    schema_check("#cloud-config\nwrite_files: [{content: no path}]\n").unwrap_err();
}

#[test]
fn every_value_comes_out_as_it_went_in() {
    let seed = render_with(AWKWARD);
    let parse = |yaml: &str| serde_saphyr::from_str::<Value>(yaml).unwrap();
    let config = parse(seed.user_data.expose_secret());
    assert_eq!(config.as_object().unwrap().keys().collect::<Vec<_>>(), ["hostname", "runcmd", "write_files"]);
    let file = |name: &str| {
        let mut files = config["write_files"].as_array().unwrap().iter();
        files.find(|file| file["path"].as_str().unwrap().ends_with(name)).unwrap()["content"].as_str().unwrap()
    };
    let (kubeconfig, kubelet) = (parse(file("bootstrap-kubelet.conf")), parse(file("config.yaml")));
    let values = [
        &config["hostname"],
        &parse(&seed.meta_data)["local-hostname"],
        &json!(file("ca.crt")),
        &kubeconfig["users"][0]["user"]["token"],
        &kubelet["providerID"],
        &kubelet["clusterDNS"][0],
        &kubelet["registerWithTaints"][0]["key"],
        &kubelet["registerWithTaints"][1]["value"],
        &kubelet[AWKWARD][AWKWARD][0],
    ];
    for (index, value) in values.into_iter().enumerate() {
        assert_eq!(value, AWKWARD, "{index}");
    }
    assert_eq!(kubeconfig["clusters"][0]["cluster"]["server"], format!("https://{AWKWARD}"));
    assert_eq!(
        (&kubelet["maxPods"], &kubelet["registerWithTaints"][2]["key"]),
        (&json!(64), &json!("machineops.dev/startup"))
    );
    assert_eq!(file("20-machineops.conf").lines().count(), 3, "a value has added a line to the unit");
}
