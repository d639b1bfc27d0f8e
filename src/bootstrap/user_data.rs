//! Renders the Site's settings, the user's layers and then the join into one cloud-config.

use std::collections::BTreeMap;
use std::io::Cursor;

use anyhow::{Context as _, Result, anyhow, ensure};
use machineops_crds::Flavor;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tera::Tera;

use super::cloud_config::CloudConfig;
use super::{Registration, quote, site};

/// Half of the seed's partition.
const MAX_BYTES: usize = 1 << 20;

/// The files and commands that the cloud-configs hold, each under the name by which they use it.
const PARTS: [(&str, &str); 9] = [
    ("bootstrap_kubeconfig", include_str!("../../templates/bootstrap-kubeconfig.yaml.tera")),
    ("kubelet_config", include_str!("../../templates/kubelet-config.yaml.tera")),
    ("kubelet_unit", include_str!("../../templates/kubelet.conf.tera")),
    ("kubeadm_config", include_str!("../../templates/kubeadm-config.yaml.tera")),
    ("agent_command", include_str!("../../templates/agent-command.tera")),
    ("fetch_kubelet", include_str!("../../templates/fetch-kubelet.tera")),
    ("prepare_command", include_str!("../../templates/prepare-command.tera")),
    ("proxy_unit", include_str!("../../templates/proxy.conf.tera")),
    ("site_commands", include_str!("../../templates/site-commands.tera")),
];
const SITE: &str = include_str!("../../templates/site.yaml.tera");
const COMMON: &str = include_str!("../../templates/common.yaml.tera");
const PREPARE: &str = include_str!("../../templates/prepare.yaml.tera");
const META_DATA: &str = include_str!("../../templates/meta-data.yaml.tera");

/// The data of a recipe's ConfigMaps.
#[derive(Default)]
pub struct Contents {
    /// `<ConfigMap>/<key>` and its text, in the order in which they merge.
    pub cloud_configs: Vec<(String, String)>,
    pub bootstrap_files: BTreeMap<String, String>,
}

/// The two files of a NoCloud data source.
#[derive(Debug)]
pub struct Seed {
    pub user_data: SecretString,
    pub meta_data: String,
}

/// Equal inputs give equal output.
pub fn render(registration: &Registration, contents: &Contents) -> Result<Seed> {
    let (tera, recipe) = (quote::tera(), &registration.bootstrap.recipe);
    ensure!(
        recipe.flavor != Flavor::Agent || !registration.node.external_cloud_provider,
        "the flavor Agent cannot leave the Node's provider ID to this cloud: use Kubelet or Kubeadm"
    );
    ensure!(
        recipe.flavor != Flavor::Agent || !registration.bootstrap.as_is,
        "a join with the flavor Agent could not be undone: use Kubelet or Kubeadm, or set onAllocate to Reimage"
    );
    let context = own_context(&tera, registration, contents)?;
    let mut config = CloudConfig::default();
    config.add(&tera.render_str(SITE, &context, false)?).context("cannot add the Site's settings to the user data")?;
    for (name, text) in &contents.cloud_configs {
        let text = if name.ends_with(".tera") { render_users(&tera, text, registration) } else { Ok(text.clone()) };
        let added = text.and_then(|text| config.add(&text)).and_then(|()| check_size(&config.text()));
        added.with_context(|| format!("cannot use the user data {name}"))?;
    }

    let join = match recipe.flavor {
        Flavor::Kubelet => include_str!("../../templates/join-kubelet.yaml.tera"),
        Flavor::Kubeadm => include_str!("../../templates/join-kubeadm.yaml.tera"),
        Flavor::Agent => include_str!("../../templates/join-agent.yaml.tera"),
    };
    let prepare = (recipe.flavor != Flavor::Agent).then_some(PREPARE);
    for template in [Some(COMMON), prepare, Some(join)].into_iter().flatten() {
        config.add(&tera.render_str(template, &context, false)?).context("cannot add the join to the user data")?;
    }
    let user_data = config.text();
    check_size(&user_data)?;
    Ok(Seed { user_data: user_data.into(), meta_data: tera.render_str(META_DATA, &context, false)? })
}

fn check_size(user_data: &str) -> Result<()> {
    ensure!(user_data.len() <= MAX_BYTES, "the user data is over 1 MiB: have the host download the large files");
    Ok(())
}

/// A user's template sees no secret, so its errors may be shown.
fn render_users(tera: &Tera, template: &str, registration: &Registration) -> Result<String> {
    let context = tera::Context::from_serialize(&json!({
        "node_name": registration.node.name,
        "labels": registration.node.labels,
        "kubernetes_version": registration.version(),
        "server": registration.server(),
        "values": registration.bootstrap.recipe.values,
    }))?;
    let mut buffer = vec![0; MAX_BYTES];
    let mut output = Cursor::new(&mut buffer[..]);
    let result = tera.render_str_to(template, &context, false, &mut output);
    let length = usize::try_from(output.position())?;
    ensure!(length < MAX_BYTES, "it renders to 1 MiB or more");
    // The lines below quote the template, which may hold a secret of the user's.
    result.map_err(|error| {
        anyhow!("{}", error.to_string().lines().take(2).map(str::trim).collect::<Vec<_>>().join(" "))
    })?;
    buffer.truncate(length);
    Ok(String::from_utf8(buffer)?)
}

fn own_context(tera: &Tera, registration: &Registration, contents: &Contents) -> Result<tera::Context> {
    let artifact = &registration.bootstrap.recipe.agent_artifact;
    // The API server lets a ConfigMap's key be nothing but a plain file name.
    let file = |(name, content)| json!({"path": format!("/var/lib/unbounded/bootstrap/{name}"), "content": content});
    let mut context = tera::Context::from_serialize(&json!({
        "instance_id": registration.operation_uid,
        "node_name": registration.node.name,
        "server": registration.server(),
        "ca_certificate": registration.cluster.ca_certificate,
        "ca_base64": registration.ca_base64(),
        "token": registration.token.expose_secret(),
        "taints": registration.taints(),
        "kubelet_settings": registration.kubelet_settings(),
        "kubelet_arguments": registration.kubelet_arguments(),
        "kubeadm_arguments": registration.kubeadm_arguments(),
        "agent_config": registration.agent_config(),
        "agent_variables": registration.agent_variables(),
        "agent_install_script": without_comments(include_str!("../../templates/agent-install.sh")),
        "fetch_script": without_comments(include_str!("../../templates/fetch.py")),
        "prepare_script": without_comments(include_str!("../../templates/prepare.sh")),
        "prepare_variables": registration.prepare_variables()?,
        "site": site::context(registration)?,
        "as_is": registration.bootstrap.as_is,
        "artifact": artifact.clone().unwrap_or_default(),
        "bootstrap_files": contents.bootstrap_files.iter().map(file).collect::<Vec<_>>(),
    }))?;
    for (name, template) in PARTS {
        context.insert(name, tera.render_str(template, &context, false)?.as_str());
    }
    Ok(context)
}

/// Clouds allow little user data: EC2 16 KiB.
fn without_comments(script: &str) -> String {
    let is_needed = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with("# ");
    script.split_inclusive('\n').filter(is_needed).collect()
}
