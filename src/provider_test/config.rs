//! The file that `--config` names.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use machineops_provider_sdk::conformance::Fixture;
use machineops_provider_sdk::{Action, Connection, ExternalConnection};
use serde::Deserialize;

use crate::options::duration;

const MOST_BYTES: u64 = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Config {
    credentials: BTreeMap<String, String>,
    not_secret: Vec<String>,
    config: BTreeMap<String, String>,
    image: Option<String>,
    offering: Option<String>,
    pub host: Option<String>,
    #[serde(rename = "installerURL")]
    installer_url: Option<String>,
    skip: Vec<String>,
    pub restart: Option<String>,
    provider_timeout: Option<String>,
    action_timeout: Option<String>,
    service_lag: Option<String>,
}

fn time(given: &Option<String>, default: Duration) -> Result<Duration> {
    given.as_deref().map_or(Ok(default), duration).map_err(anyhow::Error::msg)
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        let read = File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_string(&mut text));
        let size = read.with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
        ensure!(size as u64 <= MOST_BYTES, "{} is over 1 MiB", path.display());
        // The parser's own message would show the lines around the fault, and a credential with them.
        let parsed = serde_saphyr::from_str::<Option<Self>>(&text);
        Ok(parsed.map_err(|error| anyhow!("{}: {}", path.display(), error.without_snippet()))?.unwrap_or_default())
    }

    pub fn service_lag(&self) -> Result<Duration> {
        time(&self.service_lag, Duration::from_secs(300))
    }

    pub fn fixture(&self, path: &Path) -> Result<Fixture> {
        let mut fixture = Fixture::default();
        if !self.credentials.is_empty() {
            fixture.credentials.source = format!("`credentials` in {}", path.display());
            fixture.credentials.values =
                self.credentials.iter().map(|(key, it)| (key.clone(), it.as_str().into())).collect();
        }
        fixture.host = self.host.clone().map(|id| {
            let mut connection = ExternalConnection::default();
            connection.id = id;
            Connection::External(connection)
        });
        (fixture.not_secret, fixture.config) = (self.not_secret.clone(), self.config.clone());
        (fixture.image, fixture.offering) = (self.image.clone(), self.offering.clone());
        fixture.installer_url = self.installer_url.clone();
        fixture.skip = self.skip.iter().map(|name| action(name)).collect::<Result<_>>()?;
        fixture.deadline = time(&self.provider_timeout, fixture.deadline)?;
        fixture.patience = time(&self.action_timeout, fixture.patience)?;
        Ok(fixture)
    }
}

fn action(name: &str) -> Result<Action> {
    const SKIPPABLE: [Action; 6] =
        [Action::PowerOn, Action::PowerOff, Action::Reboot, Action::Replace, Action::Install, Action::Erase];
    let found = SKIPPABLE.into_iter().find(|action| format!("{action:?}").eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| anyhow!("`skip` cannot hold {name:.40?}: use any of {SKIPPABLE:?}"))
}
