//! Reading a ConfigMap's or a Secret's keys as people type them.

use std::collections::BTreeMap;
use std::str::FromStr;

use secrecy::ExposeSecret;

use crate::{Credentials, ProviderError, reason};

/// Keys are found in any letter case. Values are trimmed, and an empty one is absent.
#[derive(Clone, PartialEq)]
pub struct Settings {
    values: BTreeMap<&'static str, String>,
    source: String,
    reason: &'static str,
}

impl Settings {
    /// The data of a class's `providerConfigRef`. A key that is not `known` is refused, since it is probably misspelt.
    pub fn of_class(config: &BTreeMap<String, String>, known: &[&'static str]) -> Result<Self, ProviderError> {
        let pairs = config.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let settings = Self::read(pairs, known, "the class's providerConfigRef", reason::INVALID_SPEC)?;
        match config.keys().find(|key| !known.iter().any(|it| it.eq_ignore_ascii_case(key))) {
            Some(key) => Err(settings.fault(&format!("has the unknown key {key:.64?}: use {}", known.join(", ")))),
            None => Ok(settings),
        }
    }

    /// Those of the Secret or, for the operator's own identity, of its `environment`.
    pub fn of_credentials(
        credentials: &Credentials,
        environment: &BTreeMap<String, String>,
        known: &[&'static str],
    ) -> Result<Self, ProviderError> {
        if credentials.source.is_empty() {
            let pairs = environment.iter().map(|(key, value)| (key.as_str(), value.as_str()));
            let exact = pairs.filter(|(key, _)| known.contains(key));
            return Self::read(exact, known, "the operator's environment", reason::AUTH_INVALID);
        }
        let pairs = credentials.values.iter().map(|(key, value)| (key.as_str(), value.expose_secret()));
        Self::read(pairs, known, &credentials.source, reason::AUTH_INVALID)
    }

    fn read<'a>(
        pairs: impl Iterator<Item = (&'a str, &'a str)>,
        known: &[&'static str],
        source: &str,
        reason: &'static str,
    ) -> Result<Self, ProviderError> {
        let mut settings = Self { values: BTreeMap::new(), source: source.to_owned(), reason };
        for (key, value) in pairs.filter(|(_, value)| !value.trim().is_empty()) {
            if let Some(key) = known.iter().find(|it| it.eq_ignore_ascii_case(key))
                && settings.values.insert(key, value.trim().to_owned()).is_some()
            {
                return Err(settings.fault(&format!("has {key} twice: keep one")));
            }
        }
        Ok(settings)
    }

    /// `what` follows the name of the ConfigMap or Secret.
    pub fn fault(&self, what: &str) -> ProviderError {
        ProviderError::give_up(self.reason, format!("{} {what}", self.source))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub fn require(&self, key: &str) -> Result<&str, ProviderError> {
        self.get(key).ok_or_else(|| self.fault(&format!("has no {key}: add it")))
    }

    /// `form` says what is wanted, such as "a number".
    pub fn parse<T: FromStr>(&self, key: &str, form: &str) -> Result<Option<T>, ProviderError> {
        let parsed = self.get(key).map(|text| text.to_lowercase().parse()).transpose();
        parsed.map_err(|_| self.fault(&format!("needs {form} under {key}")))
    }

    /// Words between commas, semicolons or spaces, or a YAML or JSON list of them. Each comes once.
    pub fn list(&self, key: &str) -> Vec<&str> {
        let words = self.get(key).unwrap_or_default().split(|c: char| c.is_whitespace() || ",;[]\"'".contains(c));
        words.filter(|word| !["", "-"].contains(word)).fold(Vec::new(), |mut list, word| {
            if !list.contains(&word) {
                list.push(word);
            }
            list
        })
    }

    pub fn require_list(&self, key: &str) -> Result<Vec<&str>, ProviderError> {
        Some(self.list(key)).filter(|it| !it.is_empty()).ok_or_else(|| self.fault(&format!("has no {key}: add it")))
    }

    /// `name=value`, between commas or on lines of their own.
    pub fn pairs(&self, key: &str) -> Result<BTreeMap<String, String>, ProviderError> {
        let items = self.get(key).unwrap_or_default().split([',', '\n']).filter(|item| !item.trim().is_empty());
        let pair = |item: &str| {
            let (name, value) = item.split_once('=').filter(|(name, _)| !name.trim().is_empty())?;
            Some((name.trim().to_owned(), value.trim().to_owned()))
        };
        items.map(pair).collect::<Option<_>>().ok_or_else(|| self.fault(&format!("needs name=value pairs under {key}")))
    }

    /// Whether each of the `capacityTypes` is spot. The default is on-demand alone.
    pub fn capacity_types(&self) -> Result<Vec<bool>, ProviderError> {
        let is_spot = |word: &str| match word.to_lowercase().replace(['-', '_'], "").as_str() {
            "ondemand" => Ok(false),
            "spot" => Ok(true),
            _ => Err(self.fault("needs on-demand, spot or both under capacityTypes")),
        };
        let mut types = self.list("capacityTypes").into_iter().map(is_spot).collect::<Result<Vec<_>, _>>()?;
        types.sort();
        types.dedup();
        Ok(if types.is_empty() { vec![false] } else { types })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn class(pairs: &[(&str, &str)]) -> Result<Settings, ProviderError> {
        let config = pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        Settings::of_class(&config, &["vmSizes", "capacityTypes"])
    }

    #[test]
    fn a_list_may_be_typed_in_any_usual_way() {
        for typed in ["a.1,b-2", " a.1, b-2,\n", "a.1;b-2;a.1", "- a.1\r\n\r\n- b-2\r\n", r#"["a.1", "b-2"]"#] {
            assert_eq!(class(&[("VMSIZES", typed)]).unwrap().list("vmSizes"), ["a.1", "b-2"], "{typed}");
        }
        assert_eq!(
            class(&[("capacityTypes", "Spot OnDemand on-demand")]).unwrap().capacity_types(),
            Ok(vec![false, true])
        );
    }

    #[test]
    fn a_misspelt_or_doubled_key_is_refused() {
        assert!(class(&[("vmSize", "a")]).err().unwrap().message.contains("\"vmSize\": use vmSizes"));
        assert!(class(&[("vmSizes", "a"), ("vmsizes", "b")]).err().unwrap().message.contains("twice"));
    }
}
