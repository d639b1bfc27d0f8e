//! `config create` and `site init`.

use anyhow::{Result, anyhow};
use clap::{Args, Subcommand};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use machineops_crds::{
    AgentTemplate, HostTemplate, KubernetesTemplate, MachineConfiguration, NameRef, Site, SiteAccess, SiteSpec,
    Template,
};
use serde::Serialize;
use serde_json::json;

use super::cluster::Cluster;
use super::flags::DryRun;
use super::output;
use super::terminal::say;
use crate::bootstrap::settings;
use crate::engine::Kind;

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Create a MachineConfiguration, which says what to install
    Create(Configuration),
}

#[derive(Args)]
pub struct Configuration {
    #[arg(value_name = "NAME")]
    new_name: String,
    /// A disk image's URL, or a cloud's name for one
    #[arg(long)]
    image: Option<String>,
    /// Of the file as served
    #[arg(long, value_name = "sha256:HEX", requires = "image")]
    image_checksum: Option<String>,
    /// [default: the cluster's]
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<String>,
    /// For the flavor Agent: the OCI image of the node's root file system
    #[arg(long, value_name = "IMAGE")]
    agent_image: Option<String>,
    #[command(flatten)]
    dry_run: DryRun,
}

#[derive(Subcommand)]
pub enum SiteCommand {
    /// Create a Site. It needs no join token, since each install gets its own
    Init(NewSite),
}

#[derive(Args)]
pub struct NewSite {
    #[arg(value_name = "NAME")]
    new_name: String,
    /// The proxy through which its hosts download
    #[arg(long, value_name = "URL")]
    proxy: Option<String>,
    /// What they reach without it
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    no_proxy: Vec<String>,
    /// Their time servers
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    ntp_servers: Vec<String>,
    /// The Secret with the kubeconfig of the cluster that its Nodes join, if that is another
    #[arg(long, value_name = "NAME")]
    target_kubeconfig_secret: Option<String>,
    #[command(flatten)]
    dry_run: DryRun,
}

pub async fn configuration(cluster: &Cluster, ConfigCommand::Create(given): ConfigCommand) -> Result<()> {
    let digest = given.image_checksum.map(|it| format!("sha256:{}", it.trim().trim_start_matches("sha256:")));
    let template = Template {
        host: HostTemplate { image: given.image, image_checksum: digest, ..HostTemplate::default() },
        kubernetes: KubernetesTemplate { version: given.kubernetes_version, ..KubernetesTemplate::default() },
        agent: given.agent_image.map(|image| AgentTemplate { image: Some(image) }),
        user_data: None,
    };
    let is_for_hosts = template.host.image.as_ref().is_some_and(|image| image.contains("://"));
    settings::check_template(&template, is_for_hosts).map_err(|why| anyhow!(why))?;
    // By way of JSON, to get the API's defaults.
    let spec = serde_json::from_value(json!({"template": template}))?;
    store(cluster, MachineConfiguration::new(&given.new_name, spec), given.dry_run).await
}

pub async fn site(cluster: &Cluster, SiteCommand::Init(given): SiteCommand) -> Result<()> {
    let NewSite { new_name, proxy, no_proxy, ntp_servers, target_kubeconfig_secret, dry_run } = given;
    let spec = SiteSpec {
        target_kubeconfig_ref: target_kubeconfig_secret.map(|name| NameRef { name }),
        access: SiteAccess { proxy, no_proxy, ntp_servers, ca_bundle: None },
        user_data: None,
    };
    store(cluster, Site::new(&new_name, spec), dry_run).await
}

async fn store<K: Kind + Serialize>(cluster: &Cluster, mut object: K, dry_run: DryRun) -> Result<()> {
    if !dry_run.needs_no_cluster() {
        let params = PostParams { dry_run: dry_run.is_set(), ..PostParams::default() };
        object = Api::all(cluster.connect().await?).create(&params, &object).await?;
    }
    say(format!("{}/{} created{}", K::kind(&()).to_lowercase(), object.name_any(), dry_run.suffix()));
    output::object(&object)
}
