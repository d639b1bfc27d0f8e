//! The part of `hack/demo --fleet` that is not typed: it kills the operator again and again, and judges what happened.

use std::fs;
use std::path::Path;
use std::time::Duration;

use machineops_lab::{Lab, Observer, Operator, ServedImage, SimHost, image_without_loader, sample_image};
use tokio::time::sleep;

/// A boot image that nobody served is tried again after `--boot-timeout`, and simulated servers boot at once.
pub const FLAGS: &[&str] = &["--boot-timeout=20s", "--rack-power-on-interval=100ms"];
const BUDGET_PERCENT: usize = 10;
const LIFE_MILLIS: std::ops::Range<u64> = 3000..6000;

/// Writes the patches `bad-image.json` and `new-image.json`. Returns the new image.
pub fn prepare(lab: &Lab) -> anyhow::Result<ServedImage> {
    let bad = lab.add_image("bad.raw.zst", &image_without_loader()?)?;
    let new = lab.add_image("new.raw.zst", &sample_image()?)?;
    fs::write(lab.dir().join("bad-image.json"), bad.patch().to_string())?;
    fs::write(lab.dir().join("new-image.json"), new.patch().to_string())?;
    Ok(new)
}

/// Runs while the file `trial` exists. Then it writes `passed` or `failed`, and returns the last operator.
pub async fn run(lab: &Lab, binary: &Path, mut operator: Operator, image: &ServedImage) -> anyhow::Result<Operator> {
    let switch = lab.dir().join("trial");
    while !switch.exists() {
        tokio::select! { error = operator.crashed() => return Err(error), () = sleep(Duration::from_millis(100)) => {} }
    }
    let writes = || lab.servers().iter().map(|it| it.simulated().map_or(0, SimHost::disk_writes)).collect::<Vec<_>>();
    let (observer, before, mut kills) = (Observer::start(lab).await?, writes(), 0);
    fs::write(lab.dir().join("observing"), "")?;
    while switch.exists() {
        let life = LIFE_MILLIS.start + getrandom::u64()? % (LIFE_MILLIS.end - LIFE_MILLIS.start);
        tokio::select! { error = operator.crashed() => return Err(error), () = sleep(Duration::from_millis(life)) => {} }
        operator.kill().await;
        (operator, kills) = (lab.start_operator(binary, FLAGS).await?, kills + 1);
    }
    let (total, worst) = (before.len(), observer.worst());
    let once = writes().iter().zip(before).filter(|(after, before)| **after == before + 1).count();
    let renewed = lab.servers().iter().filter(|it| it.has_image(image).is_ok_and(|has| has)).count();
    let budget = total * BUDGET_PERCENT / 100;
    let report = format!(
        "The operator was killed {kills} times.\n\
         Most servers out of service at once: {}, with a budget of {budget}. Most racks: {}.\n\
         Disks written exactly once: {once} of {total}. With the new image: {renewed}.\n",
        worst.servers, worst.racks
    );
    let has_passed = (1..=budget).contains(&worst.servers) && (worst.racks, once, renewed) == (1, total, total);
    fs::write(lab.dir().join("report"), report)?;
    fs::write(lab.dir().join(if has_passed { "passed" } else { "failed" }), "")?;
    Ok(operator)
}
