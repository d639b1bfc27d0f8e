//! `convert`: our objects for those of upstream and of Metal3. None of them has consent to erase.

mod metal3;
mod source;
mod upstream;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use serde_json::Value;

use self::source::Source;
use super::output::{self, Format};
use super::terminal::warn;

#[derive(Args)]
pub struct Arguments {
    /// YAML or JSON, or - for standard input. It may be repeated
    #[arg(short, long, value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,
}

pub fn run(arguments: &Arguments, namespace: &str) -> Result<()> {
    output::choose(Format::Yaml);
    ensure!(output::is_for_programs(), "convert prints objects: use -o yaml, json or name");
    let mut objects = Vec::new();
    for path in &arguments.filename {
        objects.extend(parse(&super::input::read(path)?).with_context(|| format!("cannot read {}", path.display()))?);
    }
    let (converted, warnings) = convert(objects, namespace)?;
    warnings.into_iter().for_each(warn);
    ensure!(!converted.is_empty(), "nothing could be converted. It takes upstream's kinds, and Metal3's BareMetalHost");
    output::list(converted)
}

fn parse(text: &str) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    // The lines around a fault may be a Secret's.
    let options = serde_saphyr::options! { with_snippet: false };
    for mut document in serde_saphyr::from_multiple_with_options::<Value>(text, options)? {
        match document.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => objects.extend(items),
            _ => objects.extend(Some(document).filter(|document| !document.is_null())),
        }
    }
    Ok(objects)
}

/// Returns the warnings too.
fn convert(objects: Vec<Value>, namespace: &str) -> Result<(Vec<Value>, Vec<String>)> {
    let sources = objects.into_iter().map(|object| Source::new(object, namespace)).collect::<Result<Vec<_>>>()?;
    let hosts =
        sources.iter().filter(|source| upstream::becomes_host(source)).map(|source| source.name.clone()).collect();
    let (mut converted, mut warnings, mut names) = (Vec::new(), Vec::new(), BTreeSet::new());
    for mut source in sources {
        let result = match (source.group.as_str(), source.kind.as_str()) {
            ("metal3.io", "BareMetalHost") => metal3::convert(&mut source),
            (group, _) if group.ends_with(upstream::GROUP) => upstream::convert(&mut source, &hosts),
            ("", "Secret" | "ConfigMap") => Ok(source.leave_out(&format!("copy it to the namespace {namespace}"))),
            _ => Ok(source.leave_out("it has no counterpart")),
        };
        for object in result.with_context(|| format!("cannot convert {} {}", source.kind, source.name))? {
            let (kind, name) = (&object["kind"], &object["metadata"]["name"]);
            if !names.insert(format!("{kind}{name}")) {
                bail!(
                    "two objects would become the {} {name}, which has no namespace: rename one",
                    kind.as_str().unwrap_or_default()
                );
            }
            converted.push(object);
        }
        warnings.extend(source.warnings());
    }
    Ok((converted, warnings))
}

#[cfg(test)]
mod tests;
