//! `orphans`: has the operator look for them now.

use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::Args;
use kube::Client;
use machineops_crds::{DoctorRequest, MachineReviewSpec};

use super::terminal::{say, say_field, warn};
use super::{output, preview};

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Arguments {
    /// Ask the operator of this Site
    #[arg(long)]
    site: Option<String>,
}

pub async fn run(client: &Client, Arguments { site }: Arguments) -> Result<()> {
    let spec = MachineReviewSpec { orphans: Some(DoctorRequest { site_name: site }), ..MachineReviewSpec::default() };
    let answer = preview::ask(client, spec, PATIENCE)
        .await?
        .context("no operator has answered: run `kubectl machine doctor`")?;
    let status = answer.status.clone().unwrap_or_default();
    for orphan in &status.orphans {
        let fate = format!("first seen {}, and {}", orphan.first_seen.0, orphan.fate);
        say_field(&format!("{:?}", orphan.kind), [&orphan.name, &orphan.detail, &fate]);
    }
    if status.orphans.is_empty() {
        say("No orphans were found.");
    }
    status.findings.iter().for_each(|gap| warn(format!("{} could not be examined: {}", gap.topic, gap.message)));
    output::object(&answer)
}
