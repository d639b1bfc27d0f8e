use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::Parser;
use machineops::options::Options;
use machineops_provider_redfish::Redfish;
use machineops_provider_ssh::Ssh;
use tracing_subscriber::EnvFilter;

/// Turns servers into Kubernetes Nodes, replaces them and gives them back.
#[derive(Parser)]
#[command(name = "machineops", version)]
enum Command {
    /// Run the operator
    Run(Box<Options>),
    /// Print the CustomResourceDefinitions
    Crds,
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(options) => run(*options).await,
        Command::Crds => print_crds(),
    };
    if let Err(error) = &result {
        eprintln!("error: {error:#}");
    }
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn run(options: Options) -> Result<()> {
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,machineops=info".into()))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    let redfish = Redfish::new(machineops_provider_redfish::Options { proxy: options.bmc_proxy.clone() })?;
    machineops::operator::run(options, vec![Arc::new(redfish), Arc::new(Ssh::default())]).await
}

fn print_crds() -> Result<()> {
    for (_, document) in machineops::crd_yaml::documents()? {
        std::io::stdout().write_all(document.as_bytes())?;
    }
    Ok(())
}
