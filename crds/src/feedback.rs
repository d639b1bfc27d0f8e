use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Present with `--events-url`. A change is stored here in the write that makes it, and stays until it is delivered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Outbox {
    /// The last state that was noted, and its number.
    pub state: String,
    pub sequence: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unsent: Vec<StateChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StateChange {
    pub sequence: i64,
    pub state: String,
    pub at: Time,
    #[serde(default)]
    pub details: BTreeMap<String, String>,
}
