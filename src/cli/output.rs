//! `--output`. In a format for programs, standard output holds the objects alone.

use std::io::Write;
use std::sync::OnceLock;

use anyhow::Result;
use clap::ValueEnum;
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};

use crate::engine::Kind;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Wide,
    Name,
}

static FORMAT: OnceLock<Format> = OnceLock::new();

/// The first choice stands.
pub fn choose(format: Format) {
    FORMAT.get_or_init(|| format);
}

pub fn is_wide() -> bool {
    FORMAT.get() == Some(&Format::Wide)
}

pub fn is_for_programs() -> bool {
    FORMAT.get().is_some() && !is_wide()
}

pub fn object(object: &impl Serialize) -> Result<()> {
    let object = tidy(json!(object));
    print(&object, std::slice::from_ref(&object))
}

pub fn list(items: Vec<Value>) -> Result<()> {
    let items: Vec<_> = items.into_iter().map(tidy).collect();
    print(&json!({"apiVersion": "v1", "kind": "List", "items": items}), &items)
}

/// The object as it is now, or as it was if it is gone.
pub async fn latest<K: Kind + Serialize>(client: &Client, known: &K) -> Result<()> {
    if !is_for_programs() {
        return Ok(());
    }
    let now = Api::<K>::all(client.clone()).get_opt(&known.name_any()).await?;
    object(now.as_ref().filter(|now| now.uid() == known.uid()).unwrap_or(known))
}

fn tidy(mut object: Value) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    object
}

fn print(whole: &Value, items: &[Value]) -> Result<()> {
    let text = match FORMAT.get() {
        Some(Format::Json) => format!("{whole:#}\n"),
        Some(Format::Yaml) => {
            let documents = items.iter().map(serde_saphyr::to_string);
            documents.collect::<Result<Vec<_>, _>>()?.join("---\n")
        }
        Some(Format::Name) => items.iter().map(|item| super::terminal::printable(&name(item)) + "\n").collect(),
        Some(Format::Wide) | None => return Ok(()),
    };
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// As kubectl writes it.
fn name(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let group = text("/apiVersion").split_once('/').map(|(group, _)| format!(".{group}")).unwrap_or_default();
    format!("{}{group}/{}", text("/kind").to_lowercase(), text("/metadata/name"))
}
