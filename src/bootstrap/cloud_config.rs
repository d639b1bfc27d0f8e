//! Merges cloud-config documents into one. cloud-init's own merging of parts would let a later list replace an earlier.

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Map, Value, json};

use super::quote;

#[derive(Default)]
pub struct CloudConfig(Map<String, Value>);

impl CloudConfig {
    /// Mappings merge, lists grow, and any other value takes the place of the earlier one.
    pub fn add(&mut self, text: &str) -> Result<()> {
        let text = text.trim_start_matches('\u{feff}');
        let start = text.trim_start();
        ensure!(!start.starts_with("#!"), "it is a script: put it in runcmd, or in the class's bootstrap.filesRef");
        ensure!(!start.starts_with("## template"), "jinja is not rendered: end the key in .tera, and use tera");
        // As in cloud-init's YAML 1.1, `permissions: 0644` is octal.
        let options = serde_saphyr::options! { legacy_octal_numbers: true };
        // The snippet would quote the user data, which is secret.
        let parsed = serde_saphyr::from_str_with_options::<Option<Value>>(text, options);
        match parsed.map_err(|error| anyhow!("it is not valid YAML: {}", error.without_snippet()))? {
            None | Some(Value::Null) => Ok(()),
            Some(Value::Object(layer)) => {
                let is_wrong = |key: &&str| layer.get(*key).is_some_and(|value| !value.is_array() && !value.is_null());
                match ["bootcmd", "runcmd", "write_files"].into_iter().find(is_wrong) {
                    Some(key) => bail!("{key} must be a list"),
                    None => merge(&mut self.0, layer),
                }
            }
            Some(_) => bail!("it is no cloud-config: it must be a mapping, with keys such as write_files and runcmd"),
        }
    }

    pub fn text(&self) -> String {
        let line = |(key, value): (&String, &Value)| format!("{}: {}\n", quote::yaml(&json!(key)), quote::yaml(value));
        format!("#cloud-config\n{}", self.0.iter().map(line).collect::<String>())
    }
}

fn merge(base: &mut Map<String, Value>, layer: Map<String, Value>) -> Result<()> {
    for (key, value) in layer {
        match (base.entry(&key).or_insert(Value::Null), value) {
            (Value::Object(earlier), Value::Object(later)) => merge(earlier, later)?,
            (Value::Array(earlier), Value::Array(later)) => earlier.extend(later),
            // A key with nothing under it yet.
            (Value::Object(_) | Value::Array(_), Value::Null) => {}
            (Value::Array(_), _) => bail!("{key} must be a list, as it is in an earlier layer"),
            (earlier, Value::Array(_)) if !earlier.is_null() => bail!("{key} must be a list in every layer"),
            (earlier, later) => *earlier = later,
        }
    }
    Ok(())
}
