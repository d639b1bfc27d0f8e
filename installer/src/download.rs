//! The image as served: hashed as it is read, and resumed where a connection broke.

use std::io::{self, Read};
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::blocking::{Client, Response};
use sha2::{Digest, Sha256};

use crate::error::{Error, with_causes};
use crate::platform::Platform;
use crate::retry::{Failure, retry};

/// For each read, not for the whole body.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_RESUMES: u32 = 5;

pub struct Download<'a> {
    client: Client,
    url: &'a str,
    platform: &'a dyn Platform,
    body: Response,
    hash: Sha256,
    received_bytes: u64,
    resumes: u32,
}

impl<'a> Download<'a> {
    pub fn start(url: &'a str, platform: &'a dyn Platform) -> Result<Self, Error> {
        let client = Client::builder().no_proxy().timeout(STALL_TIMEOUT).build();
        let client = client.map_err(|error| Error::Download(with_causes(&error)))?;
        let body = retry(platform, PATIENCE, || get(&client, url, 0))?;
        Ok(Self { client, url, platform, body, hash: Sha256::new(), received_bytes: 0, resumes: 0 })
    }

    /// Call it once all was read.
    pub fn verify(self, expected: &str) -> Result<(), Error> {
        let found = format!("sha256:{}", hex::encode(self.hash.finalize()));
        if found.eq_ignore_ascii_case(expected) {
            return Ok(());
        }
        Err(Error::Checksum { found, expected: expected.into() })
    }

    fn resume(&mut self) -> io::Result<()> {
        self.resumes += 1;
        let offset = self.received_bytes;
        self.body = retry(self.platform, PATIENCE, || get(&self.client, self.url, offset)).map_err(io::Error::other)?;
        if self.body.status() != StatusCode::PARTIAL_CONTENT {
            io::copy(&mut self.body.by_ref().take(offset), &mut io::sink())?;
        }
        Ok(())
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.body.read(buffer) {
                Ok(count) => {
                    self.hash.update(&buffer[..count]);
                    self.received_bytes += count as u64;
                    return Ok(count);
                }
                Err(error) if self.resumes == MAX_RESUMES => return Err(error),
                Err(_) => self.resume()?,
            }
        }
    }
}

/// Errors leave the URL out, as it may be signed.
fn get(client: &Client, url: &str, offset: u64) -> Result<Response, Failure> {
    let mut request = client.get(url);
    if offset > 0 {
        request = request.header(reqwest::header::RANGE, format!("bytes={offset}-"));
    }
    let (transient, cause) = match request.send() {
        Ok(reply) if reply.status().is_success() => return Ok(reply),
        Ok(reply) => {
            let status = reply.status();
            let busy = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
            (busy, format!("its server answered {status}"))
        }
        Err(error) => (!error.is_builder(), with_causes(&error.without_url())),
    };
    let error = Error::Download(cause);
    Err(if transient { Failure::Transient(error) } else { Failure::Final(error) })
}
