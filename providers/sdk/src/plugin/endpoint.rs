//! Where a plugin listens.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use tonic::transport::{Certificate, Identity};
use url::Url;

#[derive(Clone, Debug)]
pub struct Endpoint(pub(super) Address);

#[derive(Clone, Debug)]
pub(super) enum Address {
    Unix(PathBuf),
    Tcp { authority: String, tls: PathBuf },
}

/// Its debug form is the message, which is what `main` prints.
#[derive(thiserror::Error)]
#[error("{0}")]
pub struct EndpointError(pub(super) String);

impl fmt::Debug for EndpointError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Endpoint {
    /// `address` is `unix:///path` or `tcp://host:port`. TCP is always mutual TLS, and needs the folder `tls`, with this
    /// side's `tls.crt` and `tls.key`, and the other side's authority in `ca.crt`.
    pub fn new(address: &str, tls: Option<&Path>) -> Result<Self, EndpointError> {
        let address = address.trim();
        if let Some(path) = address.strip_prefix("unix://").filter(|path| path.starts_with('/')) {
            return Ok(Self(Address::Unix(path.into())));
        }
        let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "tcp" | "https"));
        let authority = url.and_then(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?)));
        match (authority, tls) {
            (None, _) => Err(EndpointError(format!("{address:.200?} is neither unix:///PATH nor tcp://HOST:PORT"))),
            (Some(authority), Some(tls)) => read_tls(tls).map(|_| Self(Address::Tcp { authority, tls: tls.into() })),
            (Some(_), None) => Err(EndpointError(format!(
                "{address} needs mutual TLS: name a folder with ca.crt, tls.crt and tls.key"
            ))),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Address::Unix(path) => write!(f, "unix://{}", path.display()),
            Address::Tcp { authority, .. } => write!(f, "tcp://{authority}"),
        }
    }
}

pub(super) fn read_tls(folder: &Path) -> Result<(Certificate, Identity), EndpointError> {
    let read = |name| {
        let path = folder.join(name);
        fs::read(&path).map_err(|error| EndpointError(format!("cannot read {}: {error}", path.display())))
    };
    Ok((Certificate::from_pem(read("ca.crt")?), Identity::from_pem(read("tls.crt")?, read("tls.key")?)))
}

/// Each of an error's causes, once.
pub(super) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut all: Vec<_> =
        std::iter::successors(Some(error), |error| (*error).source()).map(|it| it.to_string()).collect();
    all.dedup();
    all.join(": ")
}
