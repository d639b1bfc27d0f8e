//! A file on an HTTP server, fetched block by block as a parser asks for it.

use std::cell::Cell;
use std::collections::HashMap;
use std::io;
use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::StatusCode;
use reqwest::header::{CONTENT_LENGTH, CONTENT_RANGE, RANGE};

use crate::fat::Medium;
use crate::net;

/// Smaller than the job's slot, so that reads begin and end inside it.
const BLOCK_BYTES: u64 = 12 * 1024;

pub(super) struct RemoteFile {
    client: reqwest::Client,
    url: String,
    size: u64,
    blocks: HashMap<u64, Vec<u8>>,
}

impl RemoteFile {
    pub(super) async fn open(url: &str) -> anyhow::Result<Self> {
        net::require_loopback(url)?;
        let client = net::http_client()?;
        let head = send(|| client.head(url)).await.and_then(|reply| reply.error_for_status());
        // The URL is left out: who knows it can read the ticket.
        let head = head.map_err(reqwest::Error::without_url).context("HEAD failed")?;
        let size = head.headers().get(CONTENT_LENGTH).and_then(|n| n.to_str().ok()?.parse().ok());
        let size = size.context("the reply to HEAD has no Content-Length")?;
        Ok(Self { client, url: url.into(), size, blocks: HashMap::new() })
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    /// Runs a blocking parser again after each block that it missed. It thus needs no thread,
    /// and cutting the power stops it.
    pub(super) async fn parse<T>(&mut self, parser: impl Fn(&dyn Medium) -> anyhow::Result<T>) -> anyhow::Result<T> {
        loop {
            let missed = {
                let fetched = Fetched { file: self, missed: Cell::new(None) };
                let result = parser(&fetched);
                let Some(missed) = fetched.missed.get() else { return result };
                missed
            };
            let block = self.fetch(missed).await.context("a Range request failed")?;
            self.blocks.insert(missed, block);
        }
    }

    async fn fetch(&self, block: u64) -> anyhow::Result<Vec<u8>> {
        let first = block * BLOCK_BYTES;
        let last = self.size.min(first + BLOCK_BYTES) - 1;
        let request = || self.client.get(&self.url).header(RANGE, format!("bytes={first}-{last}"));
        let reply = send(request).await.map_err(reqwest::Error::without_url)?;
        ensure!(reply.status() == StatusCode::PARTIAL_CONTENT, "the status is {}", reply.status());
        let expected = format!("bytes {first}-{last}/{}", self.size);
        let range = reply.headers().get(CONTENT_RANGE);
        ensure!(range.is_some_and(|range| range == &expected), "got {range:?}, not {expected}");
        let body = reply.bytes().await.map_err(reqwest::Error::without_url)?;
        ensure!(body.len() as u64 == last + 1 - first, "got {} bytes for {expected}", body.len());
        Ok(body.into())
    }
}

/// Real firmware spends far longer than this in its self-test before it reads the CD, so an operator that restarts at
/// power-on is back in time. A reply of any kind is final.
async fn send(request: impl Fn() -> reqwest::RequestBuilder) -> reqwest::Result<reqwest::Response> {
    for _ in 0..100 {
        match request().send().await {
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            reply => return reply,
        }
    }
    request().send().await
}

struct Fetched<'a> {
    file: &'a RemoteFile,
    missed: Cell<Option<u64>>,
}

impl Medium for Fetched<'_> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset >= self.file.size {
            return Ok(0);
        }
        let number = offset / BLOCK_BYTES;
        let Some(block) = self.file.blocks.get(&number) else {
            self.missed.set(Some(number));
            return Err(io::ErrorKind::WouldBlock.into());
        };
        io::Read::read(&mut &block[(offset % BLOCK_BYTES) as usize..], buffer)
    }
}
