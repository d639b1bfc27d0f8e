//! The part of a cloud-config that can be run on a system without cloud-init.

use machineops_provider_sdk::ProviderError;
use serde_json::{Map, Value};

use crate::Result;

const RUN: [&str; 3] = ["bootcmd", "write_files", "runcmd"];
/// A server that is joined as it is keeps its own.
const LEFT: [&str; 2] = ["hostname", "ntp"];

pub fn parse(text: &str) -> Result<Map<String, Value>> {
    let refusal = |why: String| ProviderError::give_up("BootstrapDataFailed", why);
    // The snippet would quote the token.
    let parsed = serde_saphyr::from_str::<Map<String, Value>>(text);
    let mut config =
        parsed.map_err(|error| refusal(format!("the user data is damaged: {}", error.without_snippet())))?;
    config.retain(|key, _| !LEFT.contains(&key.as_str()));
    let others: Vec<_> = config.keys().map(String::as_str).filter(|key| !RUN.contains(key)).collect();
    if others.is_empty() {
        return Ok(config);
    }
    Err(refusal(format!(
        "the user data has {}, which only cloud-init can run. For a join, use {}",
        others.join(", "),
        RUN.join(", ")
    )))
}
