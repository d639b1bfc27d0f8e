//! What lies below HTTP: a certificate, and a cable that can be pulled.

use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use axum_server::accept::Accept;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::lock;

#[expect(deprecated, reason = "ring has no post-quantum algorithms, and neither have BMCs")]
pub fn crypto() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// A new certificate and its fingerprint. As from the factory, it does not name the BMC's address.
pub fn self_signed() -> anyhow::Result<(Arc<ServerConfig>, String)> {
    let identity = rcgen::generate_simple_self_signed(["bmc.invalid".to_owned()])?;
    let certificate = identity.cert.der().clone();
    let fingerprint = format!("sha256:{}", hex::encode(Sha256::digest(&certificate)));
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key.into())?;
    Ok((Arc::new(config), fingerprint))
}

/// Each connection lives as long as the token that was current when it was accepted.
#[derive(Clone, Default)]
pub struct Cable(Arc<Mutex<CancellationToken>>);

impl Cable {
    pub fn set_plugged_in(&self, plugged_in: bool) {
        let mut token = lock(&self.0);
        if !plugged_in {
            token.cancel();
        } else if token.is_cancelled() {
            *token = CancellationToken::new();
        }
    }

    pub fn drop_connections(&self) {
        let mut token = lock(&self.0);
        if !token.is_cancelled() {
            std::mem::take(&mut *token).cancel();
        }
    }
}

impl<S> Accept<TcpStream, S> for Cable {
    type Stream = Connection;
    type Service = S;
    type Future = Ready<io::Result<(Connection, S)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        let cut = Box::pin(lock(&self.0).clone().cancelled_owned());
        ready(stream.set_nodelay(true).map(|()| (Connection { stream, cut }, service)))
    }
}

pub struct Connection {
    stream: TcpStream,
    cut: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl Connection {
    fn unless_cut(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        match self.cut.as_mut().poll(context) {
            Poll::Ready(()) => Err(io::ErrorKind::ConnectionAborted.into()),
            Poll::Pending => Ok(Pin::new(&mut self.stream)),
        }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.unless_cut(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.unless_cut(context)?.poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unless_cut(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
