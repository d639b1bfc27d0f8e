//! What lies below TLS: a cable that can be pulled.

use std::collections::HashMap;
use std::future::{Ready, ready};
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use axum_server::accept::Accept;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_util::sync::{CancellationToken, DropGuard, WaitForCancellationFutureOwned};

use super::lock;

#[derive(Clone, Default)]
pub struct Cable {
    /// Each connection lives as long as the token that was current when it was accepted.
    token: Arc<Mutex<CancellationToken>>,
    open: Arc<Mutex<HashMap<SocketAddr, Line>>>,
}

struct Line {
    token: CancellationToken,
    was_used: bool,
}

impl Cable {
    pub fn set_plugged_in(&self, plugged_in: bool) {
        let mut token = lock(&self.token);
        if !plugged_in {
            token.cancel();
        } else if token.is_cancelled() {
            *token = CancellationToken::new();
        }
    }

    /// Asked once for each request.
    pub fn is_reused(&self, peer: SocketAddr) -> bool {
        lock(&self.open).get_mut(&peer).is_some_and(|line| std::mem::replace(&mut line.was_used, true))
    }

    pub fn hang_up(&self, peer: SocketAddr) {
        if let Some(line) = lock(&self.open).get(&peer) {
            line.token.cancel();
        }
    }

    pub fn drop_connections(&self) {
        let mut token = lock(&self.token);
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
        let (token, mut open) = (lock(&self.token).child_token(), lock(&self.open));
        open.retain(|_, line| !line.token.is_cancelled());
        open.extend(stream.peer_addr().map(|peer| (peer, Line { token: token.clone(), was_used: false })));
        let (cut, _closed) = (Box::pin(token.clone().cancelled_owned()), token.drop_guard());
        ready(stream.set_nodelay(true).map(|()| (Connection { stream, cut, _closed }, service)))
    }
}

pub struct Connection {
    stream: TcpStream,
    cut: Pin<Box<WaitForCancellationFutureOwned>>,
    _closed: DropGuard,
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
