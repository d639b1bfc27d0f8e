//! The installer's code writes a large image to a file, and so does a pipeline.

use std::fs::{self, File};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kube::Api;
use kube::api::Patch;
use machineops_crds::MachineConfiguration;

use super::usage::{memory_mib, peak_growth};
use super::{Figures, replace, until};
use crate::sample_image::write_large_image;
use crate::{Lab, LabConfig, ServedImage, image_server, process};

const IMAGE_BYTES: usize = 4 << 30;
const PIPELINE: &str = r#"set -o pipefail
curl --silent --show-error --fail "$0" | tee >(sha256sum >/dev/null) | zstd -d | dd of="$1" bs=1M iflag=fullblock conv=fsync status=none"#;

pub async fn run(operator: &Path) -> Result<Figures> {
    let lab = Lab::start(LabConfig::default()).await?;
    let image = tokio::task::block_in_place(|| publish(&lab))?;
    let sim = lab.servers()[0].simulated().context("the server is not simulated")?;
    let disk = File::options().write(true).open(sim.disk_path())?;
    disk.set_len(IMAGE_BYTES as u64 + (1 << 30))?;
    let _operator = lab.start_operator(operator, &[]).await?;
    lab.apply(&lab.manifests()).await?;
    Api::<MachineConfiguration>::all(lab.client())
        .patch("worker", &Default::default(), &Patch::Merge(image.patch()))
        .await?;

    let has_said = |words: &'static str| until(words, move || sim.log().iter().any(|line| line.contains(words)));
    let install = async {
        has_said("fetching the image").await?;
        let start = Instant::now();
        // The installer is a thread of this process, which also serves the image.
        let before = memory_mib("self")?;
        let memory = before + peak_growth(|| memory_mib("self"), has_said("all is on the disk")).await?;
        // A simulated disk takes no notice of the installer's own flush.
        tokio::task::block_in_place(|| disk.sync_all())?;
        Ok((start.elapsed().as_secs_f64(), memory))
    };
    let ((seconds, memory), ()) = tokio::try_join!(install, replace::allocate(&lab))?;

    let mut pipeline = tokio::process::Command::from(process::isolated("bash"));
    let start = Instant::now();
    let status = pipeline.args(["-c", PIPELINE, &image.url]).arg(lab.dir().join("piped.raw")).status().await?;
    ensure!(status.success(), "the pipeline failed: it needs curl and zstd");
    Ok(vec![("image.seconds", seconds), ("image.memory", memory), ("pipeline.seconds", start.elapsed().as_secs_f64())])
}

fn publish(lab: &Lab) -> Result<ServedImage> {
    const NAME: &str = "large.raw.zst";
    let (raw, path) = (lab.dir().join("large.raw"), lab.image().path.with_file_name(NAME));
    write_large_image(&raw, IMAGE_BYTES)?;
    let packed = File::create(&path)?;
    zstd::stream::copy_encode(File::open(&raw)?, &packed, 1)?;
    fs::remove_file(raw)?;
    packed.sync_all()?;
    let url = url::Url::parse(&lab.image().url)?.join(NAME)?.into();
    Ok(ServedImage { url, checksum: image_server::checksum(&path)?, path })
}
