//! Proves before the drain that an OS image is there, is whole, and is of a kind that the installer can write.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use machineops_install_protocol::image;
use machineops_provider_sdk::ProviderError;
use reqwest::header::{CONTENT_LENGTH, ETAG, HeaderValue, LAST_MODIFIED};
use reqwest::{Certificate, Client, Response};
use sha2::{Digest, Sha256};

use crate::engine::locks::{Locks, lock};

/// More than a zstd block, which must be whole before any of it can be decoded.
const HEAD_BYTES: usize = 1 << 20;

pub struct ImageChecks {
    http: Client,
    /// By checksum and URL.
    verified: Mutex<HashMap<String, Verified>>,
    under_way: Locks,
}

#[derive(Clone)]
struct Verified {
    version: [Option<HeaderValue>; 3],
    disk_bytes: u64,
}

impl ImageChecks {
    pub fn new() -> Result<Self> {
        // The installer has only the public roots, so a certificate that just this machine trusts must not pass.
        let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().map(|root| Certificate::from_der(root));
        let http = Client::builder()
            .tls_certs_only(roots.collect::<Result<Vec<_>, _>>()?)
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(Duration::from_secs(60));
        Ok(Self { http: http.build()?, verified: Mutex::default(), under_way: Locks::default() })
    }

    /// Returns the size of the disk in the image. The file is downloaded once, and again only if its server says that
    /// it has changed.
    pub async fn verify(&self, url: &str, checksum: &str) -> Result<u64, ProviderError> {
        let key = format!("{checksum} {url}");
        let _alone = self.under_way.acquire(&key).await;
        let response = self.http.get(url).send().await.map_err(|error| unreachable(url, error))?;
        let status = response.status();
        if !status.is_success() {
            let message = format!("the image {url} cannot be fetched: its server answered {status}");
            return Err(match status.is_server_error() {
                true => ProviderError::retry("ImageUnreachable", message),
                false => ProviderError::give_up("ImageNotFound", format!("{message}. Correct host.image")),
            });
        }
        let version = [ETAG, LAST_MODIFIED, CONTENT_LENGTH].map(|name| response.headers().get(name).cloned());
        if let Some(known) = lock(&self.verified).get(&key).filter(|known| known.version == version) {
            return Ok(known.disk_bytes);
        }
        let disk_bytes = read(url, checksum, response).await?;
        lock(&self.verified).insert(key, Verified { version, disk_bytes });
        Ok(disk_bytes)
    }
}

async fn read(url: &str, checksum: &str, mut response: Response) -> Result<u64, ProviderError> {
    let (mut hash, mut head) = (Sha256::new(), Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(|error| unreachable(url, error))? {
        hash.update(&chunk);
        if head.len() < HEAD_BYTES {
            head.extend_from_slice(&chunk);
        }
    }
    let found = format!("sha256:{}", hex::encode(hash.finalize()));
    if !found.eq_ignore_ascii_case(checksum) {
        let message =
            format!("the image {url} has the checksum {found}, not {checksum}. Correct the file or host.imageChecksum");
        return Err(ProviderError::give_up("ImageChecksumMismatch", message));
    }
    let unsupported =
        |error| ProviderError::give_up("ImageUnsupported", format!("{url}: {:#}", anyhow::Error::new(error)));
    image::open(&head[..]).map(|image| image.disk_bytes).map_err(unsupported)
}

fn unreachable(url: &str, error: reqwest::Error) -> ProviderError {
    let cause = anyhow::Error::new(error);
    ProviderError::retry("ImageUnreachable", format!("the image {url} cannot be fetched: {}", cause.root_cause()))
}
