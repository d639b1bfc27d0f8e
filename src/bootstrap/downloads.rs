//! Where a host gets each program that its image lacks, and what proves the download.

use anyhow::{Context as _, Result, bail};
use machineops_crds::{Download, Downloads, Flavor};

/// A project's releases. `{version}` is filled in here, and `{arch}` on the host.
struct Project {
    /// In `userData.downloads`.
    field: &'static str,
    /// What its variables for `templates/prepare.sh` start with.
    variable: &'static str,
    releases: &'static str,
    file: &'static str,
    checksum_file: &'static str,
    /// `None` follows the Node's Kubernetes version.
    version: Option<&'static str>,
    /// Of that version, for amd64 and arm64.
    digests: Option<[&'static str; 2]>,
}

const KUBELET: Project = Project {
    field: "kubelet",
    variable: "KUBELET",
    releases: "https://dl.k8s.io/release",
    file: "v{version}/bin/linux/{arch}/kubelet",
    checksum_file: "v{version}/bin/linux/{arch}/kubelet.sha256",
    version: None,
    digests: None,
};

const KUBEADM: Project = Project {
    field: "kubeadm",
    variable: "KUBEADM",
    file: "v{version}/bin/linux/{arch}/kubeadm",
    checksum_file: "v{version}/bin/linux/{arch}/kubeadm.sha256",
    ..KUBELET
};

/// The static build, which asks nothing of the image's C library.
const CONTAINERD: Project = Project {
    field: "containerd",
    variable: "CONTAINERD",
    releases: "https://github.com/containerd/containerd/releases/download",
    file: "v{version}/containerd-static-{version}-linux-{arch}.tar.gz",
    checksum_file: "v{version}/containerd-static-{version}-linux-{arch}.tar.gz.sha256sum",
    version: Some("2.3.6"),
    digests: None,
};

const RUNC: Project = Project {
    field: "runc",
    variable: "RUNC",
    releases: "https://github.com/opencontainers/runc/releases/download",
    file: "v{version}/runc.{arch}",
    checksum_file: "v{version}/runc.sha256sum",
    version: Some("1.4.3"),
    digests: Some([
        "f6ae8efc0fa40079e1475e97cbe9d1bd3f106a28d6af78a11d9f1bd565515e60",
        "633301e2e32f8a5ad54031aab4901eb00308bec677dd15faa2751e8f9dab5ca4",
    ]),
};

const CNI_PLUGINS: Project = Project {
    field: "cniPlugins",
    variable: "CNI",
    releases: "https://github.com/containernetworking/plugins/releases/download",
    file: "v{version}/cni-plugins-linux-{arch}-v{version}.tgz",
    checksum_file: "v{version}/cni-plugins-linux-{arch}-v{version}.tgz.sha256",
    version: Some("1.9.1"),
    digests: Some([
        "b98f74a0f8522f0a83867178729c1aa70f2158f90c45a2ca8fa791db1c76b303",
        "56171987d3947707c3563db2f4001bccaf50fd63468611b9f3cbecb1375ee7ec",
    ]),
};

/// The `NAME_URL` and `NAME_PROOF` of each program that the flavor needs.
pub fn variables(downloads: &Downloads, flavor: Flavor, kubernetes_version: &str) -> Result<Vec<(String, String)>> {
    let given = |download: &Option<Download>| download.clone().unwrap_or_default();
    let mut needed = match flavor {
        Flavor::Agent => Vec::new(),
        Flavor::Kubelet | Flavor::Kubeadm => vec![
            (RUNC, given(&downloads.runc)),
            (CNI_PLUGINS, given(&downloads.cni_plugins)),
            (CONTAINERD, given(&downloads.containerd)),
            (KUBELET, given(&downloads.kubelet)),
        ],
    };
    if flavor == Flavor::Kubeadm {
        let (kubeadm, kubelet) = (given(&downloads.kubeadm), given(&downloads.kubelet));
        let (mirror, version) = (kubeadm.mirror.or(kubelet.mirror), kubeadm.version.or(kubelet.version));
        needed.push((KUBEADM, Download { mirror, version, ..kubeadm }));
    }
    let mut variables = Vec::new();
    for (project, download) in needed {
        let located = project.locate(download, kubernetes_version);
        let (url, proof) = located.with_context(|| format!("cannot use userData.downloads.{}", project.field))?;
        variables.extend([(format!("{}_URL", project.variable), url), (format!("{}_PROOF", project.variable), proof)]);
    }
    Ok(variables)
}

impl Project {
    /// The file's URL, and either its digests or the URL of its checksum file.
    fn locate(&self, download: Download, kubernetes_version: &str) -> Result<(String, String)> {
        let sha256 = download.sha256.filter(|digest| !digest.trim().is_empty());
        if let Some(url) = download.url {
            return Ok((url, sha256.context("its url needs a sha256")?));
        }
        let version = download.version.as_deref().or(self.version).unwrap_or(kubernetes_version);
        let version = release_of(version).with_context(|| {
            format!("the version {version:?} names no release: give all three numbers, as in 1.34.3")
        })?;
        let base = download.mirror.as_deref().unwrap_or(self.releases).trim_end_matches('/');
        let url = |file: &str| format!("{base}/{}", file.replace("{version}", version));
        let pinned = self.digests.filter(|_| self.version == Some(version)).map(|digests| digests.join(" "));
        let proof = match sha256.or(pinned) {
            Some(digests) => digests,
            None if base.starts_with("http://") => {
                bail!("a checksum file from an http:// mirror proves nothing: give a sha256, or use https://")
            }
            None => url(self.checksum_file),
        };
        Ok((url(self.file), proof))
    }
}

/// Drops the `v`, and what a distribution adds. The project's own pre-releases are kept.
fn release_of(version: &str) -> Option<&str> {
    let version = version.trim_start_matches('v').split('+').next()?;
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (numbers, suffix) = version.split_once('-').unwrap_or((version, ""));
    let is_pre_release = suffix
        .split_once('.')
        .is_some_and(|(stage, count)| ["alpha", "beta", "rc"].contains(&stage) && is_number(count));
    (numbers.split('.').count() == 3 && numbers.split('.').all(is_number)).then_some(if is_pre_release {
        version
    } else {
        numbers
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distributions_version_names_the_release_that_it_was_built_from() {
        for version in
            ["v1.34.3", "1.34.3", "v1.34.3+k3s1", "v1.34.3-eks-113cf36", "v1.34.3-gke.1200", "v1.34.3-rc1+rke2r1"]
        {
            assert_eq!(release_of(version), Some("1.34.3"), "{version}");
        }
        assert_eq!(release_of("v1.35.0-rc.1+abc"), Some("1.35.0-rc.1"));
        for version in ["", "v", "1.34", "1.34.x", "1.34.3.1", "1..3", "latest", "1.34.3/../x"] {
            assert_eq!(release_of(version), None, "{version}");
        }
    }
}
