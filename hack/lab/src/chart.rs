//! The Helm chart, as far as it works with no container engine: its roles and policies are installed, and the
//! operator runs under its ServiceAccount with its arguments.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::{DynamicObject, PostParams};
use kube::config::Kubeconfig;
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::control_plane::objects;
use crate::{OPERATOR_NAMESPACE, process};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/machineops");
/// The Node that the operator is told it runs on.
const NODE_NAME: &str = "lab";
const RELEASE: &str = "machineops";
const TOKEN_SECONDS: i64 = 365 * 24 * 3600;

/// With none of the user's settings, plugins or cluster.
pub(crate) fn helm(dir: &Path) -> anyhow::Result<Command> {
    let mut command = process::isolated(process::find_program("helm")?);
    command.env("KUBECONFIG", "/dev/null");
    for home in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
        command.env(home, dir.join("helm"));
    }
    Ok(command)
}

/// Later `values` win. Returns the operator's arguments, from `run` on. The chart for a target cluster has none.
pub(crate) async fn install(client: &Client, dir: &Path, values: &[Value]) -> anyhow::Result<Vec<String>> {
    let mut command = helm(dir)?;
    command.args(["template", RELEASE, CHART, "--namespace", OPERATOR_NAMESPACE, "--kube-version=1.34.0"]);
    for (number, values) in values.iter().enumerate() {
        let path = dir.join(format!("values-{number}.json"));
        fs::write(&path, values.to_string())?;
        command.arg("--values").arg(path);
    }
    let output = tokio::process::Command::from(command).kill_on_drop(true).output().await.context("cannot run helm")?;
    ensure!(output.status.success(), "helm template failed: {}", String::from_utf8_lossy(&output.stderr));

    let rendered: Vec<DynamicObject> = serde_saphyr::from_multiple(&String::from_utf8(output.stdout)?)?;
    let is_for_pods = |object: &DynamicObject| {
        object.types.as_ref().is_some_and(|it| ["Deployment", "Service", "PodDisruptionBudget"].contains(&&*it.kind))
    };
    let (for_pods, others): (Vec<_>, Vec<_>) = rendered.into_iter().partition(is_for_pods);
    try_join_all(others.iter().map(|object| objects::create(client, object))).await?;
    let args = for_pods.iter().find_map(|object| object.data.pointer("/spec/template/spec/containers/0/args"));
    let args = args.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    Ok(args.map(|arg| arg.replace("$(NODE_NAME)", NODE_NAME)).collect())
}

/// The administrator's kubeconfig, with the ServiceAccount as its user.
pub(crate) async fn operator_kubeconfig(client: &Client, admin: &Path) -> anyhow::Result<String> {
    let spec = TokenRequestSpec { expiration_seconds: Some(TOKEN_SECONDS), ..TokenRequestSpec::default() };
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), OPERATOR_NAMESPACE);
    let request = TokenRequest { spec, ..TokenRequest::default() };
    let granted = accounts.create_token_request(RELEASE, &PostParams::default(), &request).await?;
    let mut kubeconfig = json!(Kubeconfig::read_from(admin)?);
    kubeconfig["users"][0]["user"] = json!({"token": granted.status.context("no token was issued")?.token});
    Ok(kubeconfig.to_string())
}
