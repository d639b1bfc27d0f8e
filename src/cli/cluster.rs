//! Finding the cluster, as kubectl does.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::Args;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::PostParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};

use crate::engine::conditions;

#[derive(Args, Default)]
#[command(next_help_heading = "Cluster")]
pub struct Cluster {
    /// The kubeconfig file to use
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The operator's namespace, where Secrets go
    #[arg(short, long, global = true, default_value = "machineops-system")]
    pub namespace: String,
    /// A user to act as
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to act as. It may be repeated
    #[arg(long, global = true, value_name = "GROUP", requires = "as_user")]
    as_group: Vec<String>,
}

impl Cluster {
    pub fn of(kubeconfig: PathBuf) -> Self {
        Self { kubeconfig: Some(kubeconfig), ..Self::default() }
    }

    pub async fn connect(&self) -> Result<Client> {
        let mut config = self.config().await.context("no cluster found: set KUBECONFIG or --kubeconfig")?;
        // A create that was stored but answered with 504 would be sent again, and a host installed twice.
        config.default_retry = false;
        if self.as_user.is_some() {
            config.auth_info.impersonate = self.as_user.clone();
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        Ok(Client::try_from(config)?)
    }

    async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        })
    }
}

/// The name under which the cluster knows the person, for the record of a decision.
pub async fn person(client: &Client) -> Result<String> {
    let review = Api::all(client.clone()).create(&PostParams::default(), &SelfSubjectReview::default()).await?;
    let name =
        review.status.and_then(|status| status.user_info?.username).context("the cluster knows no name for you")?;
    Ok(conditions::cut(&name, 256).to_owned())
}
