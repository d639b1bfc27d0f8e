//! Field types that never fail to parse: a value of the wrong shape becomes an absent one.

use std::fmt;
use std::ops::Deref;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const MAX_TEXT_BYTES: usize = 2048;
const MAX_STORED_CHARS: usize = 128;

/// Trimmed, never empty, and with nothing that a terminal would obey.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Text(Option<String>);

impl Text {
    pub fn get(&self) -> Option<&str> {
        self.0.as_deref()
    }

    /// Short enough to be stored in a Host's status.
    pub fn owned(&self) -> Option<String> {
        self.get().map(|text| text.chars().take(MAX_STORED_CHARS).collect())
    }

    pub fn is(&self, text: &str) -> bool {
        self.get().is_some_and(|own| own.eq_ignore_ascii_case(text))
    }
}

impl From<Value> for Text {
    fn from(value: Value) -> Self {
        Self(match value {
            Value::String(text) if text.len() <= MAX_TEXT_BYTES => {
                Some(text.replace(char::is_control, " ").trim().to_owned()).filter(|text| !text.is_empty())
            }
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        })
    }
}

/// A count or size. BMCs say 0 when they do not know.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Amount(pub Option<f64>);

impl Amount {
    pub fn count(&self) -> Option<u32> {
        self.0.map(|count| count as u32).filter(|count| *count > 0)
    }
}

impl From<Value> for Amount {
    fn from(value: Value) -> Self {
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        Self(number.filter(|number| number.is_finite() && *number > 0.0))
    }
}

/// Some BMCs quote their booleans.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Flag(pub Option<bool>);

impl From<Value> for Flag {
    fn from(value: Value) -> Self {
        Self(value.as_bool().or_else(|| value.as_str()?.trim().to_ascii_lowercase().parse().ok()))
    }
}

/// Whether a member exists, even as null.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Member(pub Option<Value>);

impl From<Value> for Member {
    fn from(value: Value) -> Self {
        Self(Some(value))
    }
}

/// The last part of a path.
pub fn leaf(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// BMCs spell one path in several ways.
pub fn is_same_path(a: &str, b: &str) -> bool {
    a.trim_end_matches('/').eq_ignore_ascii_case(b.trim_end_matches('/'))
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Link(Text);

impl Link {
    pub fn get(&self) -> Option<&str> {
        self.0.get()
    }
}

impl From<Value> for Link {
    fn from(value: Value) -> Self {
        Self(value.get("@odata.id").or(value.get("href")).unwrap_or(&value).clone().into())
    }
}

pub const MAX_MEMBERS: usize = 2048;

/// An array, or one value in its place. It keeps one member over the limit, so that a caller can tell.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Value", bound = "T: DeserializeOwned")]
pub struct Many<T>(Vec<T>);

impl Many<Text> {
    pub fn has(&self, text: &str) -> bool {
        self.iter().any(|item| item.is(text))
    }

    /// For `AllowableValues`: a BMC that lists nothing may take anything.
    pub fn allows(&self, text: &str) -> bool {
        self.is_empty() || self.has(text)
    }
}

impl fmt::Display for Many<Text> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().filter_map(Text::get).collect::<Vec<_>>().join(", "))
    }
}

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: DeserializeOwned> From<Value> for Many<T> {
    fn from(value: Value) -> Self {
        let items = match value {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            one => vec![one],
        };
        Self(items.into_iter().filter_map(|item| serde_json::from_value(item).ok()).take(MAX_MEMBERS + 1).collect())
    }
}

impl<T> Deref for Many<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

/// A nested value, or its default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Value", bound = "T: DeserializeOwned + Default")]
pub struct OrDefault<T>(T);

impl<T: DeserializeOwned + Default> From<Value> for OrDefault<T> {
    fn from(value: Value) -> Self {
        // Serde would fill a struct's fields from an array, in their order.
        let value = match value {
            Value::Array(items) => items.into_iter().next().filter(Value::is_object).unwrap_or_default(),
            other => other,
        };
        Self(serde_json::from_value(value).unwrap_or_default())
    }
}

impl<T> Deref for OrDefault<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
