//! Counts CPUs and GPUs, and tells the architecture.

use crate::bmc::{Bmc, Resource};
use crate::lenient::{Link, leaf};
use crate::model::{Processor, ServiceRoot, System, UpdateService};
use crate::origin::SERVICE_ROOT;
use crate::{Result, discovery};

pub const AMD64: &str = "amd64";
const ARM64: &str = "arm64";
/// For BMCs that name only the model.
const MODELS: [(&str, &str); 11] = [
    ("xeon", AMD64),
    ("epyc", AMD64),
    ("armv", ARM64),
    ("cortex", ARM64),
    ("neoverse", ARM64),
    ("grace", ARM64),
    ("ampere", ARM64),
    ("bluefield", ARM64),
    ("kunpeng", ARM64),
    ("power9", "ppc64le"),
    ("power1", "ppc64le"),
];

/// Those that are present.
pub struct Processors(Vec<Resource<Processor>>);

impl Processors {
    pub async fn read(bmc: &mut Bmc, collection: &Link) -> Result<Self> {
        let mut all = bmc.get_all::<Processor>(collection).await?;
        all.retain(|processor| processor.status.is_present());
        Ok(Self(all))
    }

    /// Up to the first CPU, since a GPU server may list dozens of processors.
    pub async fn read_first(bmc: &mut Bmc, collection: &Link) -> Result<Self> {
        let mut found = Self(Vec::new());
        let Some(collection) = collection.get() else { return Ok(found) };
        for member in bmc.members(collection).await? {
            found.0.extend(bmc.find::<Processor>(&member).await?.filter(|it| it.status.is_present()));
            if found.sockets().is_some() {
                break;
            }
        }
        Ok(found)
    }

    fn cpus(&self) -> impl Iterator<Item = &Resource<Processor>> {
        self.0.iter().filter(|it| it.processor_type.get().is_none() || it.processor_type.is("CPU"))
    }

    pub fn sockets(&self) -> Option<u32> {
        count(self.cpus().count())
    }

    /// Only if every CPU gives its own.
    pub fn threads(&self) -> Option<u32> {
        let sum = self.cpus().try_fold(0_u32, |sum, cpu| sum.checked_add(cpu.total_threads.count()?));
        sum.filter(|sum| *sum > 0)
    }

    pub fn architecture(&self, system: &System) -> Option<&'static str> {
        architecture(self.cpus().map(|cpu| &**cpu), system)
    }

    fn own_gpus(&self) -> usize {
        self.0.iter().filter(|processor| processor.processor_type.is("GPU")).count()
    }

    /// Many BMCs do not list GPUs anywhere, so finding none says nothing.
    pub async fn gpus(&self, bmc: &mut Bmc) -> Result<Option<u32>> {
        if self.own_gpus() > 0 {
            return Ok(count(self.own_gpus()));
        }
        let root = bmc.get::<ServiceRoot>(SERVICE_ROOT).await?;
        let (boards, is_only_host) = discovery::baseboards(bmc, &root).await?;
        if !is_only_host {
            return Ok(None);
        }
        let mut gpus = 0;
        for board in boards {
            if let Some(board) = bmc.glance::<System>(Some(&board)).await? {
                gpus += Self::read(bmc, &board.processors).await?.own_gpus();
            }
        }
        // Supermicro lists them only as devices with firmware.
        if gpus == 0
            && let Some(updates) = bmc.glance::<UpdateService>(root.update_service.get()).await?
            && let Some(devices) = updates.firmware_inventory.get()
        {
            let is_gpu = |link: &&String| leaf(link).strip_prefix("GPU").is_some_and(|it| it.parse::<u8>().is_ok());
            gpus = bmc.members(devices).await?.iter().filter(is_gpu).count();
        }
        Ok(count(gpus))
    }
}

pub fn architecture<'a>(cpus: impl Iterator<Item = &'a Processor>, system: &System) -> Option<&'static str> {
    let cpus: Vec<_> = cpus.collect();
    let stated = cpus.iter().flat_map(|cpu| [&cpu.instruction_set, &cpu.processor_architecture]);
    let mut stated = stated.filter_map(|text| match text.get()?.to_ascii_lowercase().as_str() {
        "x86" | "x86-64" => Some(AMD64),
        "arm" | "arm-a64" => Some(ARM64),
        "arm-a32" => Some("arm"),
        "power" | "powerisa" => Some("ppc64le"),
        "risc-v" | "rv64" => Some("riscv64"),
        "mips" | "mips64" => Some("mips64"),
        "ia-64" => Some("ia64"),
        _ => None,
    });
    stated.next().or_else(|| {
        let names = cpus
            .iter()
            .flat_map(|cpu| [&cpu.model, &cpu.version])
            .chain([&system.processor_summary.model, &system.model]);
        let words = names.filter_map(|name| name.get()).flat_map(str::split_whitespace).map(str::to_ascii_lowercase);
        let mut known = words.filter_map(|word| MODELS.iter().find(|(start, _)| word.starts_with(start)));
        known.next().map(|(_, architecture)| *architecture)
    })
}

fn count(count: usize) -> Option<u32> {
    u32::try_from(count).ok().filter(|count| *count > 0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_architecture_is_what_is_stated_or_else_what_the_model_implies() {
        for (cpu, want) in [
            (json!({"InstructionSet": "x86-64", "Model": "Ampere"}), Some(AMD64)),
            (json!({"ProcessorArchitecture": "ARM"}), Some(ARM64)),
            (json!({"InstructionSet": "OEM", "Model": "Ampere(R) Altra(R)"}), Some(ARM64)),
            (json!({"Model": "POWER10"}), Some("ppc64le")),
            (json!({"Model": "Low Power Processor"}), None),
            (json!({"Model": "Central Processor"}), None),
        ] {
            let parsed: Processor = serde_json::from_value(cpu.clone()).unwrap();
            assert_eq!(architecture([&parsed].into_iter(), &System::default()), want, "{cpu}");
        }
    }
}
