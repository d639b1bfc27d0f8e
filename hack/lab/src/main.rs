//! `machineops-lab`: the lab and an operator, for a person to use or to measure.

mod trial;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use machineops_lab::{Lab, LabConfig, Operator, Pace, ServedImage, Servers, bench};
use tokio::signal::unix::{SignalKind, signal};

/// The image takes just over the five seconds between two progress reports.
const WATCHABLE: Pace = Pace { power_delay: Duration::from_millis(250), image_chunk_delay: Duration::from_millis(420) };

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Runs a control plane, servers and the operator until SIGINT or SIGTERM.
    Up(Up),
    /// Measures release builds. See docs/performance.md.
    Bench(bench::Arguments),
}

#[derive(clap::Args)]
struct Up {
    /// A new folder. It gets the logs, `kubeconfig`, `quick-start.yaml` and, last, `ready`.
    #[arg(long)]
    dir: PathBuf,
    /// The `machineops` binary.
    #[arg(long, value_name = "BIN")]
    operator: PathBuf,
    /// The number of simulated servers.
    #[arg(long, value_name = "N", default_value_t = 8, conflicts_with = "vm")]
    servers: usize,
    /// Kill the operator and count outages while the file `trial` exists in the folder.
    #[arg(long, conflicts_with = "vm")]
    fleet: bool,
    /// Use one virtual machine instead.
    #[arg(long, requires_all = ["installer", "node_image"])]
    vm: bool,
    /// The base boot image, from `hack/images installer`.
    #[arg(long, value_name = "ISO", requires = "vm")]
    installer: Option<PathBuf>,
    /// The OS image, from `hack/images node --lab`.
    #[arg(long, value_name = "FILE", requires = "vm")]
    node_image: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let command = Command::parse();
    // kube logs an error for each poll of an API server that is still starting.
    let log = tracing_subscriber::fmt().with_env_filter("info,kube_client=off");
    log.with_writer(std::io::stderr).with_ansi(false).init();
    match command {
        Command::Up(up) => run(up).await,
        Command::Bench(arguments) => tokio::select! {
            result = bench::run(arguments) => result,
            _ = tokio::signal::ctrl_c() => anyhow::bail!("interrupted"),
        },
    }
}

async fn run(up: Up) -> anyhow::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut signalled = std::pin::pin!(async {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    });

    let (lab, mut operator, new_image) = tokio::select! {
        started = start(&up) => started?,
        () = &mut signalled => return Ok(()),
    };
    if let Some(image) = &new_image {
        operator = tokio::select! {
            last = trial::run(&lab, &up.operator, operator, image) => last?,
            () = &mut signalled => return Ok(()),
        };
    }
    let outcome = tokio::select! {
        error = operator.crashed() => Err(error),
        () = &mut signalled => operator.stop().await,
    };
    let _ = fs::remove_file(lab.dir().join("ready"));
    lab.stop().await;
    outcome
}

async fn start(up: &Up) -> anyhow::Result<(Lab, Operator, Option<ServedImage>)> {
    let (servers, pace) = match up.installer.clone().zip(up.node_image.clone()) {
        Some((installer, node_image)) => (Servers::Vm { installer, node_image }, Pace::default()),
        None if up.fleet => (Servers::Simulated(up.servers), Pace { image_chunk_delay: Duration::ZERO, ..WATCHABLE }),
        None => (Servers::Simulated(up.servers), WATCHABLE),
    };
    let config = LabConfig {
        dir: Some(up.dir.clone()),
        servers,
        chart_values: serde_json::json!({"logFormat": "text"}),
        ..LabConfig::default()
    };
    let lab = Lab::start_paced(config, pace).await?;
    let operator = lab.start_operator(&up.operator, if up.fleet { trial::FLAGS } else { &[] }).await?;
    let new_image = up.fleet.then(|| trial::prepare(&lab)).transpose()?;
    fs::write(lab.dir().join("quick-start.yaml"), lab.manifests())?;
    fs::write(lab.dir().join("ready"), "")?;
    println!("The lab is ready. Its kubeconfig is {}", lab.kubeconfig().display());
    Ok((lab, operator, new_image))
}
