//! The CRDs as YAML.

use anyhow::Result;
use kube::ResourceExt;

/// Each CRD's name and its YAML document.
pub fn documents() -> Result<Vec<(String, String)>> {
    machineops_crds::all()
        .iter()
        .map(|crd| Ok((crd.name_any(), format!("---\n{}", serde_saphyr::to_string(crd)?))))
        .collect()
}
