//! Checks of what users write for a host, so that a slip shows before the drain and not in a kubelet's log.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use machineops_crds::{Failure, ProvisioningFormat, RootDisk, Taint, TaintEffect, Template};
use machineops_install_protocol::DiskHints;
use url::Url;

use crate::media::registry;
use crate::names::{is_label_value, is_object_name};
use crate::quantity;

pub const FORMAT_UNSUPPORTED: &str = "ProvisioningFormatUnsupported";

pub fn check_format(template: &Template) -> Result<(), Failure> {
    match template.host.provisioning_format {
        Some(ProvisioningFormat::Ignition) => {
            Err(Failure::new(FORMAT_UNSUPPORTED, "provisioningFormat Ignition is not supported: use CloudInit"))
        }
        Some(ProvisioningFormat::CloudInit) | None => Ok(()),
    }
}

/// A cloud provider has its own names for images, and its own default.
pub fn check_template(template: &Template, for_host: bool) -> Result<(), String> {
    if for_host {
        check_image(template.host.image.as_deref(), template.host.image_checksum.as_deref())?;
    }
    check_labels(&template.kubernetes.node_labels)?;
    parse_taints(&template.kubernetes.register_with_taints).map(drop)
}

fn check_image(image: Option<&str>, checksum: Option<&str>) -> Result<(), String> {
    if let Some(reference) = image.and_then(registry::reference) {
        return reference.map(drop);
    }
    let url = image.and_then(|image| Url::parse(image).ok()).filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("host.image must be an http://, https:// or oci:// URL")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("host.image must hold no user name or password, since it is shown in status".to_owned());
    }
    checksum.map(drop).ok_or_else(|| "host.imageChecksum is missing: give sha256: and the file's digest".to_owned())
}

pub fn check_labels(labels: &BTreeMap<String, String>) -> Result<(), String> {
    labels.iter().try_for_each(|(key, value)| check_pair("label", key, value))
}

pub fn check_taints(taints: &[Taint]) -> Result<(), String> {
    taints.iter().try_for_each(|taint| check_pair("taint", &taint.key, taint.value.as_deref().unwrap_or_default()))
}

/// From the kubelet's spelling, `key=value:Effect` or `key:Effect`.
pub fn parse_taints(texts: &[String]) -> Result<Vec<Taint>, String> {
    let parse = |text: &String| {
        let (pair, effect) = match text.trim().rsplit_once(':') {
            Some((pair, "NoSchedule")) => (pair, TaintEffect::NoSchedule),
            Some((pair, "PreferNoSchedule")) => (pair, TaintEffect::PreferNoSchedule),
            Some((pair, "NoExecute")) => (pair, TaintEffect::NoExecute),
            _ => {
                return Err(format!("the taint {text:?} must end in :NoSchedule, :PreferNoSchedule or :NoExecute"));
            }
        };
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Ok(Taint { key: key.to_owned(), value: Some(value.to_owned()).filter(|value| !value.is_empty()), effect })
    };
    let taints = texts.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    check_taints(&taints).map(|()| taints)
}

pub fn spell_taint(taint: &Taint) -> String {
    match &taint.value {
        Some(value) => format!("{}={value}:{:?}", taint.key, taint.effect),
        None => format!("{}:{:?}", taint.key, taint.effect),
    }
}

fn check_pair(what: &str, key: &str, value: &str) -> Result<(), String> {
    const RULE: &str = "up to 63 letters, digits, '-', '_' and '.', starting and ending with a letter or digit";
    let valid_key = key
        .split_once('/')
        .map_or(is_label_value(key), |(domain, name)| is_object_name(domain) && is_label_value(name));
    if !valid_key {
        Err(format!("the {what} key {key:?} is not valid: after an optional lower-case domain and '/', use {RULE}"))
    } else if !value.is_empty() && !is_label_value(value) {
        Err(format!("the value {value:?} of the {what} {key} is not valid: use {RULE}"))
    } else {
        Ok(())
    }
}

pub fn disk_hints(root_disk: Option<&RootDisk>) -> Result<DiskHints, String> {
    let RootDisk { serial, wwn, model, by_path, min_size, max_size, rotational } =
        root_disk.cloned().unwrap_or_default();
    let (min_bytes, max_bytes) = (min_size.as_ref().map(bytes).transpose()?, max_size.as_ref().map(bytes).transpose()?);
    Ok(DiskHints { serial, wwn, model, by_path, min_bytes, max_bytes, rotational })
}

fn bytes(size: &Quantity) -> Result<u64, String> {
    let invalid = || format!("the rootDisk size {:?} is not valid: write it as 480G, 1.92T or 100Gi", size.0);
    quantity::parse(size).map(|bytes| bytes.round() as u64).ok_or_else(invalid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_kubernetes_reads_them() {
        for (text, want) in [("512", 512), ("480G", 480_000_000_000), ("1.92T", 1_920_000_000_000), ("2Gi", 2 << 30)] {
            assert_eq!(bytes(&Quantity(text.into())), Ok(want));
        }
        for text in ["", "G", "480GB", "480 G", "-1G", "1,5T"] {
            assert!(bytes(&Quantity(text.into())).unwrap_err().contains("480G"), "{text}");
        }
    }

    #[test]
    fn taints_are_spelt_as_the_kubelet_spells_them() {
        for text in ["example.com/gpu=a100:NoSchedule", "spot:PreferNoSchedule", "a=b:NoExecute"] {
            assert_eq!(spell_taint(&parse_taints(&[text.into()]).unwrap()[0]), text);
        }
        for text in ["gpu", "gpu:noschedule", ":NoSchedule", "a=b c:NoSchedule"] {
            assert!(parse_taints(&[text.into()]).is_err(), "{text}");
        }
    }

    #[test]
    fn labels_that_the_api_server_would_refuse_are_refused() {
        assert_eq!(check_pair("label", "node-role.kubernetes.io/worker", ""), Ok(()));
        let long = "x".repeat(64);
        for (key, value) in
            [("a", "b,c=d"), ("a", "-b"), ("a", &long), ("A.com/b", "c"), ("a/b/c", "d"), ("/a", "b"), ("", "b")]
        {
            assert!(check_pair("label", key, value).is_err(), "{key}={value}");
        }
    }
}
