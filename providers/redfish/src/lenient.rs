//! Field types that never fail to parse: a value of the wrong shape becomes an absent one.

use std::ops::Deref;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Trimmed, and never empty.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Text(Option<String>);

impl Text {
    pub fn get(&self) -> Option<&str> {
        self.0.as_deref()
    }

    pub fn owned(&self) -> Option<String> {
        self.0.clone()
    }

    pub fn is(&self, text: &str) -> bool {
        self.get().is_some_and(|own| own.eq_ignore_ascii_case(text))
    }
}

impl From<Value> for Text {
    fn from(value: Value) -> Self {
        Self(match value {
            Value::String(text) if !text.trim().is_empty() => Some(text.trim().to_owned()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        })
    }
}

/// A count or size. BMCs say 0 when they do not know.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Amount(pub Option<f64>);

impl From<Value> for Amount {
    fn from(value: Value) -> Self {
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        Self(number.filter(|number| number.is_finite() && *number > 0.0))
    }
}

#[derive(Debug, Default, Deserialize)]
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

/// An array, or one value in its place.
#[derive(Debug, Deserialize)]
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
        Self(items.into_iter().filter_map(|item| serde_json::from_value(item).ok()).collect())
    }
}

impl<T> Deref for Many<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

/// A nested value, or its default.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "Value", bound = "T: DeserializeOwned + Default")]
pub struct OrDefault<T>(T);

impl<T: DeserializeOwned + Default> From<Value> for OrDefault<T> {
    fn from(value: Value) -> Self {
        Self(serde_json::from_value(value).unwrap_or_default())
    }
}

impl<T> Deref for OrDefault<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
