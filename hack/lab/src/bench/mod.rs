//! `hack/bench`: runs each case several times, and compares the medians with their goals.

mod fleet;
mod image;
mod ironic;
mod power;
mod replace;
mod report;
mod scale;
mod soak;
mod usage;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;

/// How often both read an idle BMC, and so how long each is watched while idle.
const IDLE_PERIOD: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(30 * 60);

/// What one run of a case measured, by name.
type Figures = Vec<(&'static str, f64)>;

#[derive(clap::Args)]
#[command(override_usage = "hack/bench [OPTIONS] [CASES]...")]
pub struct Arguments {
    /// [default: all but soak]
    cases: Vec<Case>,
    /// How often to run each
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    repeat: u8,
    /// Print JSON, with the figures of every run
    #[arg(long)]
    json: bool,
    #[arg(long, hide = true)]
    operator: PathBuf,
    /// The Python that has Ironic.
    #[arg(long, hide = true)]
    python: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Case {
    /// A 4 GiB image is written
    // First, since it is charged with all the memory of this process.
    Image,
    /// 100 hosts, powered on and idle, beside Ironic
    Power,
    /// 1,000 and 10,000 hosts
    Scale,
    /// 1,000 BMCs that send events
    Streams,
    /// One host's power operation and replace
    Replace,
    /// 500 allocations at once
    Claims,
    /// 1,000 of 2,000 BMCs hang
    Hang,
    /// 200 BMCs read boot images
    Media,
    /// 30 minutes of random operations and faults on 1,000 hosts, run once
    Soak,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let runs_of = |case: &Case| match (case, arguments.cases.contains(case)) {
        (Case::Soak, is_named) => is_named.into(),
        (_, is_named) if is_named || arguments.cases.is_empty() => arguments.repeat,
        _ => 0,
    };
    let (mut runs, operator) = (BTreeMap::<_, Vec<_>>::new(), &arguments.operator);
    for (case, run) in Case::value_variants().iter().flat_map(|it| (1..=runs_of(it)).map(move |n| (it, n))) {
        // So that no schedule of polls can be fitted to it.
        let delay = Duration::from_millis(1500 + getrandom::u64()? % 1000);
        eprintln!("{case:?}, run {run} of {}, with BMCs that take {delay:?} to switch the power", runs_of(case));
        let figures = match case {
            Case::Power => power::beside_ironic(operator, &arguments.python, delay).await?,
            Case::Scale => scale::growth(operator, delay).await?,
            Case::Streams => scale::streams(operator).await?,
            Case::Replace => replace::run(operator, delay).await?,
            Case::Claims => scale::claims(operator, delay).await?,
            Case::Hang => scale::hang(operator, delay).await?,
            Case::Media => scale::media(operator).await?,
            Case::Image => image::run(operator).await?,
            Case::Soak => soak::run(operator, delay).await?,
        };
        eprintln!("  {figures:.3?}");
        figures.into_iter().for_each(|(name, value)| runs.entry(name).or_default().push(value));
    }
    println!("{}", if arguments.json { report::json(&runs).to_string() } else { report::table(&runs) });
    Ok(())
}

/// For what costs the programs under test nothing to look at.
async fn until(what: &str, mut has_happened: impl FnMut() -> bool) -> Result<()> {
    let start = Instant::now();
    while !has_happened() {
        ensure!(start.elapsed() < PATIENCE, "this never happened: {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(())
}
