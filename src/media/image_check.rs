//! Proves before the drain that an OS image is there, is whole, and is of a kind that the installer can write.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::Result;
use machineops_install_protocol::{ImageSource, image};
use machineops_provider_sdk::ProviderError;
use reqwest::header::{CONTENT_LENGTH, ETAG, HeaderValue, LAST_MODIFIED};
use reqwest::{Response, StatusCode};
use sha2::{Digest, Sha256};

use super::image_source::{self, unreachable};
use machineops_provider_sdk::locks::{Locks, lock};

#[derive(Default)]
pub struct ImageChecks {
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
    /// Returns the size of the disk in the image. The file is downloaded once, and again only if its server says that
    /// it has changed.
    pub async fn verify(&self, source: &ImageSource) -> Result<u64, ProviderError> {
        let ImageSource { url, checksum, .. } = source;
        let key = format!("{checksum} {url}");
        let _alone = self.under_way.acquire(&key).await;
        let response = image_source::get(source).await?;
        let status = response.status();
        if !status.is_success() {
            let message = format!("the image {url} cannot be fetched: its server answered {status}");
            return Err(match status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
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
        if head.len() < image::INSPECTED_BYTES {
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
    let inspected = tokio::task::spawn_blocking(move || image::inspect(&head)).await;
    inspected.map_err(|error| ProviderError::retry("ImageUnsupported", error.to_string()))?.map_err(unsupported)
}
