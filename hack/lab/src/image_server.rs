//! Serves a folder over HTTP on loopback, with HEAD and Range.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::middleware::map_response;
use axum::response::Response;
use futures::StreamExt;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tower_http::services::ServeDir;

const CHUNK_BYTES: usize = 64 * 1024;

/// The OS image that the lab's manifests name.
#[derive(Clone, Debug)]
pub struct ServedImage {
    pub url: String,
    /// `sha256:<hex>`.
    pub checksum: String,
    /// Files put beside it are served beside `url`.
    pub path: PathBuf,
}

impl ServedImage {
    /// A merge patch that makes a MachineConfiguration install it.
    pub fn patch(&self) -> serde_json::Value {
        serde_json::json!({"spec": {"template": {"host": {"image": self.url, "imageChecksum": self.checksum}}}})
    }
}

/// It ignores the host that a request names, so it also works as an HTTP proxy that forwards nothing.
/// Stops on drop.
pub struct ImageServer {
    address: SocketAddr,
    _task: JoinSet<io::Result<()>>,
}

impl ImageServer {
    /// Waits for `chunk_delay` before each 64 KiB.
    pub async fn start(folder: &Path, chunk_delay: Duration) -> io::Result<Self> {
        let files = ServeDir::new(folder).with_buf_chunk_size(CHUNK_BYTES);
        let mut router = Router::new().fallback_service(files);
        if !chunk_delay.is_zero() {
            router = router.layer(map_response(move |reply| slow_down(reply, chunk_delay)));
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let mut task = JoinSet::new();
        task.spawn(axum::serve(listener, router).into_future());
        Ok(Self { address, _task: task })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

async fn slow_down(reply: Response, delay: Duration) -> Response {
    reply.map(|body| {
        Body::from_stream(body.into_data_stream().then(move |chunk| async move {
            tokio::time::sleep(delay).await;
            chunk
        }))
    })
}

pub(crate) fn checksum(path: &Path) -> io::Result<String> {
    let mut file = BufReader::with_capacity(CHUNK_BYTES, File::open(path)?);
    let mut hash = Sha256::new();
    loop {
        let chunk = file.fill_buf()?;
        if chunk.is_empty() {
            return Ok(format!("sha256:{}", hex::encode(hash.finalize())));
        }
        hash.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
}
