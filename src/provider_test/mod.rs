//! `machineops provider test`.

mod config;

use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, ensure};
use clap::Args;
use futures::FutureExt;
use machineops_provider_sdk::conformance::{self, Restart};
use machineops_provider_sdk::plugin::{Endpoint, Plugin};
use machineops_provider_sdk::{ConnectionKind, Provider};

use self::config::Config;
use crate::built_in;
use crate::cli::terminal::{confirm, say};

/// The suite's own deadline must come first, since only that fails a check.
const LONGER: u32 = 2;
const START_TIME: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Arguments {
    /// The plugin: unix:///PATH, or tcp://HOST:PORT with --plugin-tls
    #[arg(long, required_unless_present = "provider", conflicts_with = "provider")]
    endpoint: Option<String>,
    /// A built-in provider in its place: EC2, AzureVM or AWX
    #[arg(long)]
    provider: Option<String>,
    /// What to test it with, as YAML: see docs/plugins.md
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// A folder with this side's tls.crt and tls.key, and the plugin's authority in ca.crt
    #[arg(long, value_name = "FOLDER")]
    plugin_tls: Option<PathBuf>,
    /// Do not ask first
    #[arg(long)]
    force: bool,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    crate::tls::install();
    let config = Config::read(&arguments.config)?;
    let mut fixture = config.fixture(&arguments.config)?;
    let provider = match &arguments.endpoint {
        Some(address) => {
            let endpoint = Endpoint::new(address, arguments.plugin_tls.as_deref())?;
            let plugin: Arc<dyn Provider> = Arc::new(connect(&endpoint, fixture.deadline * LONGER).await?);
            fixture.restart = config.restart.clone().map(|command| by_command(command, plugin.clone()));
            plugin
        }
        None => {
            let (name, lag) = (arguments.provider.unwrap_or_default(), config.service_lag()?);
            let first = compiled_in(&name, lag)?;
            fixture.restart = Some(Box::new(move || {
                std::future::ready(compiled_in(&name, lag).map_err(|it| it.to_string())).boxed()
            }));
            first
        }
    };
    let description = provider.describe();
    let warning = match &config.host {
        Some(host) if description.connection != ConnectionKind::Instance => format!(
            "This test creates and destroys real resources: it powers, installs and ERASES the server {host} through {}",
            description.name
        ),
        _ => {
            format!("This test creates and destroys real resources through {}, which may cost money", description.name)
        }
    };
    if arguments.force {
        say(format!("{warning}."));
    }
    confirm(arguments.force, &description.name, &warning)?;
    let results = conformance::run(provider, &fixture, &|doing| say(format!("...   {doing}"))).await;
    let _ = writeln!(std::io::stdout(), "{results}");
    ensure!(results.conforms(), "the provider was not shown to conform");
    Ok(())
}

/// It may have been started only just before.
async fn connect(endpoint: &Endpoint, deadline: Duration) -> Result<Plugin> {
    let start = Instant::now();
    loop {
        match Plugin::connect(endpoint.clone(), deadline).await {
            Err(_) if start.elapsed() < START_TIME => tokio::time::sleep(START_TIME / 30).await,
            outcome => return Ok(outcome?),
        }
    }
}

fn compiled_in(name: &str, lag: Duration) -> Result<Arc<dyn Provider>> {
    let mut all = built_in::providers(None, lag, Duration::ZERO)?;
    all.retain(|it| matches!(it.describe().connection, ConnectionKind::Instance | ConnectionKind::External));
    let names = all.iter().map(|it| it.describe().name).collect::<Vec<_>>().join(", ");
    all.into_iter()
        .find(|it| it.describe().name.eq_ignore_ascii_case(name))
        .ok_or(anyhow!("--provider must be one of: {names}"))
}

/// The plugin's client finds it again by itself.
fn by_command(command: String, plugin: Arc<dyn Provider>) -> Restart {
    Box::new(move || {
        let (command, plugin) = (command.clone(), plugin.clone());
        let run = async move {
            // A plugin that it leaves running must not keep our output open.
            let mut shell = tokio::process::Command::new("sh");
            shell.args(["-c", &command]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            let status = shell.status().await.context("cannot run sh")?;
            ensure!(status.success(), "the config's `restart` ended with {status}");
            Ok(plugin)
        };
        run.map(|result| result.map_err(|error| format!("{error:#}"))).boxed()
    })
}
