//! The folder that holds a lab's keys, disks and logs.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

/// A temporary one is removed on drop, unless a test is failing.
pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    is_temporary: bool,
}

impl Folder {
    pub(crate) fn create(wanted: Option<&Path>) -> anyhow::Result<Self> {
        let path = match wanted {
            Some(path) => {
                fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))?;
                let is_empty = fs::read_dir(path)?.next().is_none();
                ensure!(is_empty, "{} is not empty: give the lab a new folder", path.display());
                path.canonicalize()?
            }
            None => tempfile::Builder::new().prefix("machineops-lab-").tempdir()?.keep(),
        };
        // It will hold the cluster's keys.
        fs::set_permissions(&path, Permissions::from_mode(0o700))?;
        Ok(Self { path, is_temporary: wanted.is_none() })
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The lab's logs are kept in {}", self.path.display());
        } else if self.is_temporary {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}
