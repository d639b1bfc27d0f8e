//! The kubelet's checks of `--node-labels`. A real one exits when they fail.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};

/// From `k8s.io/kubelet/pkg/apis/well_known_labels.go`.
const KUBELET_LABELS: &[&str] = &[
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];
const KUBELET_DOMAINS: &[&str] = &["kubelet.kubernetes.io", "node.kubernetes.io"];
const RESERVED_DOMAINS: &[&str] = &["kubernetes.io", "k8s.io"];

pub(super) fn parse(flag: &str) -> anyhow::Result<BTreeMap<String, String>> {
    let mut labels = BTreeMap::new();
    for pair in flag.split(',').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').with_context(|| format!("{pair:?} has no ="))?;
        let (key, value) = (key.trim(), value.trim());
        let (domain, name) = key.split_once('/').map_or((None, key), |(d, name)| (Some(d), name));
        ensure!(
            domain.is_none_or(is_domain) && is_name(name) && (value.is_empty() || is_name(value)),
            "{pair:?} is not a valid label"
        );
        ensure!(
            !is_within(domain, RESERVED_DOMAINS) || is_within(domain, KUBELET_DOMAINS) || KUBELET_LABELS.contains(&key),
            "a kubelet may not set the label {key}"
        );
        labels.insert(key.into(), value.into());
    }
    Ok(labels)
}

fn is_within(domain: Option<&str>, parents: &[&str]) -> bool {
    let domain = format!(".{}", domain.unwrap_or_default());
    parents.iter().any(|parent| domain.ends_with(&format!(".{parent}")))
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, &['-', '_', '.'])
}

fn is_domain(text: &str) -> bool {
    text.len() <= 253 && text == text.to_lowercase() && text.split('.').all(|part| is_word(part, &['-']))
}

fn is_word(text: &str, inner: &[char]) -> bool {
    !text.is_empty()
        && text.trim_matches(inner) == text
        && text.chars().all(|c| c.is_ascii_alphanumeric() || inner.contains(&c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_that_a_kubelet_refuses_are_refused() {
        for (flag, is_allowed) in [
            ("pool=a,machineops.dev/rack=r1,empty=", true),
            ("topology.kubernetes.io/zone=a", true),
            ("x.node.kubernetes.io/a=b", true),
            ("notkubernetes.io/a=b", true),
            ("node-role.kubernetes.io/worker=", false),
            ("node-restriction.kubernetes.io/a=b", false),
            ("k8s.io/a=b", false),
            ("a=two words", false),
            ("a=-b", false),
            ("a/b/c=d", false),
            ("a", false),
        ] {
            assert_eq!(parse(flag).is_ok(), is_allowed, "{flag}");
        }
    }
}
