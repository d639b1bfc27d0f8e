use kube::{Resource, ResourceExt};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub(crate) const SHA256_PATTERN: &str = "^sha256:[0-9a-fA-F]{64}$";
pub(crate) const NAME_PATTERN: &str = "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";
pub(crate) const TENANT_PATTERN: &str = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$";
pub(crate) const DURATION_PATTERN: &str = "^([0-9]{1,6}(ms|s|m|h)){1,4}$";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NameRef {
    #[schemars(length(max = 253), pattern(NAME_PATTERN))]
    pub name: String,
}

/// An object re-created under the same name is another object.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UidRef {
    #[schemars(length(max = 253), pattern(NAME_PATTERN))]
    pub name: String,
    #[schemars(length(min = 1, max = 64))]
    pub uid: Option<String>,
}

impl UidRef {
    pub fn to(object: &impl Resource) -> Self {
        Self { name: object.name_any(), uid: object.uid() }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigMapRef {
    /// It can only be the operator's `--provider-config-namespace`.
    #[schemars(length(max = 63))]
    pub namespace: Option<String>,
    #[schemars(length(max = 253), pattern(NAME_PATTERN))]
    pub name: String,
}

/// A ConfigMap, with the SHA-256 of its data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ContentRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub hash: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Taint {
    pub key: String,
    pub value: Option<String>,
    pub effect: TaintEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Debug, thiserror::Error)]
#[error("the annotation {key} of {object} is not what the operator wrote ({source}): restore or remove it")]
pub struct RecordError {
    key: &'static str,
    object: String,
    source: serde_json::Error,
}

impl From<RecordError> for crate::Failure {
    fn from(error: RecordError) -> Self {
        Self::new("InvalidRecord", error.to_string())
    }
}

/// A value kept as JSON in an annotation, where a backup keeps it too.
pub trait Record: Serialize + DeserializeOwned {
    const KEY: &'static str;

    /// A record that cannot be read is an error, never "absent": absence would let the work be done again.
    fn read(object: &impl Resource) -> Result<Option<Self>, RecordError> {
        let text = object.annotations().get(Self::KEY);
        text.map(|text| serde_json::from_str(text)).transpose().map_err(|source| RecordError {
            key: Self::KEY,
            object: object.name_any(),
            source,
        })
    }

    fn write(&self, object: &mut impl Resource) {
        object.annotations_mut().insert(Self::KEY.to_owned(), serde_json::json!(self).to_string());
    }
}

pub(crate) fn is_false(value: &bool) -> bool {
    !value
}

/// The CEL for optional fields that stay as they are. Comparing optional values is shorter, but over the cost limit.
pub(crate) fn unchanged(paths: &[&str]) -> String {
    let same = |path| {
        format!("has(self.{path}) == has(oldSelf.{path}) && (!has(self.{path}) || self.{path} == oldSelf.{path})")
    };
    paths.iter().map(same).collect::<Vec<_>>().join(" && ")
}
