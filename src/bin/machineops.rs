use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use machineops::options::{LogFormat, Options};
use machineops::provider_test;
use tracing::Level;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

/// The C library's keeps what a burst of operations has freed.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Turns servers into Kubernetes Nodes, replaces them and gives them back.
#[derive(Parser)]
#[command(name = "machineops", version)]
enum Command {
    /// Run the operator
    Run(Box<Options>),
    /// Print the CustomResourceDefinitions
    Crds,
    /// For authors of providers
    #[command(subcommand)]
    Provider(ProviderCommand),
}

#[derive(Subcommand)]
enum ProviderCommand {
    /// Check that a provider keeps the rules. It needs no cluster, and creates and destroys real resources
    Test(provider_test::Arguments),
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(options) => run(*options).await,
        Command::Crds => print_crds(),
        Command::Provider(ProviderCommand::Test(arguments)) => provider_test::run(arguments).await,
    };
    if let Err(error) = &result {
        eprintln!("error: {error:#}");
    }
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn run(options: Options) -> Result<()> {
    // The verifier logs an error for each BMC with a certificate of its own, though that is then pinned. Its
    // warnings are the only sign of a root certificate that could not be loaded.
    let is_news = filter_fn(|it| !(*it.level() == Level::ERROR && it.target().starts_with("rustls_platform_verifier")));
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,machineops=info".into()))
        .with_writer(std::io::stderr);
    match options.log_format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).finish().with(is_news).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).finish().with(is_news).init(),
    }
    let providers = machineops::built_in::providers(
        options.bmc_proxy.clone(),
        options.timing.service_lag,
        options.timing.host_poll_interval,
    )?;
    machineops::operator::run(options, providers).await
}

fn print_crds() -> Result<()> {
    for (_, document) in machineops::crd_yaml::documents()? {
        std::io::stdout().write_all(document.as_bytes())?;
    }
    Ok(())
}
