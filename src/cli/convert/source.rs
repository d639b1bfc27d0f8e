//! An object that is being converted. What is carried over is taken out of it, and all that is left is warned of.

use anyhow::{Context as _, Result, bail};
use kube::api::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The API server's own, which say nothing about the object.
const BOOKKEEPING: [&str; 8] = [
    "/metadata/uid",
    "/metadata/resourceVersion",
    "/metadata/generation",
    "/metadata/creationTimestamp",
    "/metadata/managedFields",
    "/metadata/selfLink",
    "/metadata/namespace",
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
];

pub struct Source<'a> {
    pub group: String,
    pub kind: String,
    pub name: String,
    /// The operator's.
    pub namespace: &'a str,
    pub rest: Value,
    notes: Vec<String>,
}

impl<'a> Source<'a> {
    pub fn new(rest: Value, namespace: &'a str) -> Result<Self> {
        let [group, kind, name] = [(); 3].map(|()| String::new());
        let mut source = Self { group, kind, name, namespace, rest, notes: Vec::new() };
        let [Some(version), Some(kind), Some(name)] =
            ["/apiVersion", "/kind", "/metadata/name"].map(|it| source.text(it))
        else {
            bail!("a document is no Kubernetes object: each needs apiVersion, kind and metadata.name");
        };
        source.group = version.split_once('/').unwrap_or_default().0.to_owned();
        (source.kind, source.name) = (kind, name);
        BOOKKEEPING.iter().for_each(|pointer| drop(source.remove(pointer)));
        Ok(source)
    }

    pub fn has(&self, pointer: &str) -> bool {
        self.rest.pointer(pointer).is_some_and(|value| !is_empty(value))
    }

    pub fn remove(&mut self, pointer: &str) -> Option<Value> {
        self.rest.pointer_mut(pointer).map(Value::take).filter(|value| !is_empty(value))
    }

    pub fn take<T: DeserializeOwned>(&mut self, pointer: &str) -> Result<Option<T>> {
        let typed = self.remove(pointer).map(serde_json::from_value).transpose();
        typed.with_context(|| format!("{} is not valid", path(pointer)))
    }

    /// Takes it only if `convert` accepts it. An ID that was typed without quotes counts as text.
    pub fn take_as<T>(&mut self, pointer: &str, convert: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let converted = match self.rest.pointer(pointer)? {
            Value::String(text) if !text.trim().is_empty() => convert(text.trim())?,
            Value::Number(number) if number.is_u64() => convert(&number.to_string())?,
            _ => return None,
        };
        self.remove(pointer).map(|_| converted)
    }

    pub fn text(&mut self, pointer: &str) -> Option<String> {
        self.take_as(pointer, |text| Some(text.to_owned()))
    }

    /// Takes those of its fields that `T` has.
    pub fn take_known<T: DeserializeOwned + Serialize>(&mut self, pointer: &str) -> Result<T> {
        let value = self.rest.pointer(pointer).filter(|value| !value.is_null()).cloned();
        let typed = serde_json::from_value(value.unwrap_or_else(|| Value::Object(Default::default())));
        let typed = typed.with_context(|| format!("{} is not valid", path(pointer)))?;
        let known = serde_json::to_value(&typed)?;
        self.rest.pointer_mut(pointer).into_iter().for_each(|value| subtract(value, &known));
        Ok(typed)
    }

    /// Annotations of `owner` are that controller's records, and stay behind.
    pub fn metadata(&mut self, owner: &str) -> Result<ObjectMeta> {
        let own = self.rest.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut).into_iter().flatten();
        let others = own.filter(|(key, value)| !key.contains(owner) && value.is_string());
        let annotations = others.filter_map(|(key, value)| Some((key.clone(), value.take().as_str()?.to_owned())));
        let annotations = Some(annotations.collect::<std::collections::BTreeMap<_, _>>()).filter(|all| !all.is_empty());
        Ok(ObjectMeta {
            name: Some(self.name.clone()),
            labels: self.take("/metadata/labels")?,
            annotations,
            ..ObjectMeta::default()
        })
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub fn leave_out(&mut self, why: &str) -> Vec<Value> {
        self.rest = Value::Null;
        self.note(format!("it is left out: {why}"));
        Vec::new()
    }

    pub fn warnings(mut self) -> Vec<String> {
        let mut lost = Vec::from_iter(self.remove("/status").map(|_| "status".to_owned()));
        leaves(&self.rest, "", &mut lost);
        let lost = lost.into_iter().map(|path| format!("{path} is not carried over"));
        self.notes.into_iter().chain(lost).map(|note| format!("{} {}: {note}", self.kind, self.name)).collect()
    }
}

fn path(pointer: &str) -> String {
    pointer[1..].replace('/', ".")
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.values().all(|field| field.is_null() || (!field.is_string() && is_empty(field)))
        }
        Value::Array(items) => items.iter().all(is_empty),
        other => other.is_null(),
    }
}

fn subtract(value: &mut Value, known: &Value) {
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| subtract(field, &known[key])),
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(index, item)| subtract(item, &known[index])),
        // Our types do not write a false.
        other if other == known || *other == false => *other = Value::Null,
        _ => {}
    }
}

fn leaves(value: &Value, path: &str, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(key, field)| leaves(field, format!("{path}.{key}").trim_start_matches('.'), found));
        }
        Value::Array(items) if items.iter().all(Value::is_object) => {
            items.iter().enumerate().for_each(|(index, item)| leaves(item, &format!("{path}[{index}]"), found));
        }
        other if is_empty(other) || other == "" => {}
        _ => found.push(path.to_owned()),
    }
}
