//! The cluster that Nodes join. An operator has one for its whole life.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use kube::config::{Kubeconfig, KubeconfigError};
use kube::{Api, Client, Config};
use machineops_crds::{NameRef, Site};
use secrecy::{ExposeSecret, SecretString};

use super::Context;
use crate::options::Options;
use crate::{config_map, credential};

/// The second is Cluster API's.
const SECRET_KEYS: [&str; 2] = ["kubeconfig", "value"];

#[derive(Clone, Debug, PartialEq)]
pub enum TargetSource {
    Home,
    Flag,
    Site { secret: NameRef, digest: String },
}

impl TargetSource {
    pub fn secret(&self) -> Option<&NameRef> {
        match self {
            Self::Site { secret, .. } => Some(secret),
            Self::Home | Self::Flag => None,
        }
    }

    fn of_site(secret: &NameRef, kubeconfig: &SecretString) -> Self {
        Self::Site { secret: secret.clone(), digest: config_map::hash(&kubeconfig.expose_secret()) }
    }
}

pub async fn connect(home: &Client, options: &Options) -> Result<(Client, TargetSource)> {
    let (kubeconfig, source) = match (&options.target_kubeconfig, named_by_site(home, options).await?) {
        (None, None) => return Ok((home.clone(), TargetSource::Home)),
        (Some(_), Some(_)) => bail!("the Site has a targetKubeconfigRef: leave out --target-kubeconfig"),
        (Some(path), None) => (read(path).context("cannot read --target-kubeconfig")?, TargetSource::Flag),
        (None, Some((secret, text))) => {
            let kubeconfig = self_contained(&text).with_context(|| format!("cannot use the Secret {}", secret.name))?;
            (kubeconfig, TargetSource::of_site(&secret, &text))
        }
    };
    let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await;
    let mut config = config.context("cannot use the target cluster's kubeconfig")?;
    config.default_retry = false;
    let (url, client) = (config.cluster_url.clone(), Client::try_from(config)?);
    client.apiserver_version().await.with_context(|| format!("cannot reach the target cluster at {url}"))?;
    Ok((client, source))
}

fn read(path: &Path) -> Result<Kubeconfig> {
    match Kubeconfig::read_from(path) {
        // The parser's own error would quote the line, with its key.
        Err(KubeconfigError::Parse(_)) => bail!("it holds no valid kubeconfig"),
        result => Ok(result?),
    }
}

async fn named_by_site(home: &Client, options: &Options) -> Result<Option<(NameRef, SecretString)>> {
    let Some(name) = &options.site else { return Ok(None) };
    let site = Api::<Site>::all(home.clone()).get_opt(name).await?;
    let Some(secret) = site.and_then(|site| site.spec.target_kubeconfig_ref) else { return Ok(None) };
    let found = credential::secret_in(home, &options.credential_secret_namespace, &secret.name).await?;
    let text = SECRET_KEYS.iter().find_map(|key| found.values.get(*key));
    let text = text.with_context(|| format!("{} has no key `kubeconfig`: add it", found.source))?;
    Ok(Some((secret, text.clone())))
}

/// Otherwise whoever writes the Secret could run a program in our pod, or have its token sent anywhere.
fn self_contained(text: &SecretString) -> Result<Kubeconfig> {
    let kubeconfig = Kubeconfig::from_yaml(text.expose_secret()).ok().context("it holds no valid kubeconfig")?;
    let user_reaches_out = kubeconfig.auth_infos.iter().flat_map(|it| &it.auth_info).any(|it| {
        let files = [&it.token_file, &it.client_certificate, &it.client_key];
        it.exec.is_some() || it.auth_provider.is_some() || files.iter().any(|file| file.is_some())
    });
    let names_ca_file =
        kubeconfig.clusters.iter().flat_map(|it| &it.cluster).any(|it| it.certificate_authority.is_some());
    ensure!(
        !user_reaches_out && !names_ca_file,
        "its kubeconfig names a file or a program: put the token or the certificates into it"
    );
    Ok(kubeconfig)
}

/// Ends the operator once its Site names another kubeconfig, so that it starts again with that.
pub async fn guard(ctx: Arc<Context>) -> Result<()> {
    loop {
        tokio::time::sleep(ctx.options.timing.poll_interval).await;
        match named_by_site(&ctx.home, &ctx.options).await {
            Ok(Some((secret, text))) if TargetSource::of_site(&secret, &text) != ctx.target_source => {
                bail!("the Site's target kubeconfig has changed: the operator must start again")
            }
            Ok(_) => {}
            Err(error) => tracing::warn!("cannot read the Site's target kubeconfig: {error:#}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_kubeconfig_is_never_quoted() {
        let (text, file) = ("users: [{name: a, user: {token: hunter2}\n", tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, text).unwrap();
        for result in [read(file.path()), self_contained(&text.into())] {
            assert_eq!(format!("{:#}", result.unwrap_err()), "it holds no valid kubeconfig");
        }
    }

    #[test]
    fn a_kubeconfig_from_a_secret_may_name_no_file_and_no_program() {
        let with_user = |user: &str| self_contained(&format!("users: [{{name: a, user: {user}}}]").into());
        assert!(with_user("{token: t}").is_ok());
        for user in ["{tokenFile: /f}", "{client-key: /f}", "{exec: {command: c}}", "{auth-provider: {name: oidc}}"] {
            assert!(with_user(user).unwrap_err().to_string().contains("a file or a program"), "{user}");
        }
    }
}
