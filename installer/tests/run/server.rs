//! A small HTTP server on loopback, with or without TLS. It answers one request for each connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub struct Request {
    pub path: String,
    pub range_start: Option<usize>,
    pub authorization: Option<String>,
    pub body: Vec<u8>,
}

pub fn reply(status: u16, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

/// Returns the URL.
pub fn http(handle: impl Fn(Request) -> Vec<u8> + Send + 'static) -> String {
    format!("http://{}", listen(None, handle))
}

/// Returns the URL and the certificate.
pub fn https(handle: impl Fn(Request) -> Vec<u8> + Send + 'static) -> (String, String) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    #[allow(deprecated, reason = "ring is the one TLS provider of this workspace")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into());
    (format!("https://{}", listen(Some(config.unwrap().into()), handle)), identity.cert.pem())
}

fn listen(
    tls: Option<Arc<ServerConfig>>,
    handle: impl Fn(Request) -> Vec<u8> + Send + 'static,
) -> std::net::SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            socket.set_nodelay(true).unwrap();
            // A client may hang up at any point.
            let _ = match tls.clone().map(|config| ServerConnection::new(config).unwrap()) {
                Some(connection) => answer(StreamOwned::new(connection, socket), &handle),
                None => answer(socket, &handle),
            };
        }
    });
    address
}

fn answer(stream: impl Read + Write, handle: impl Fn(Request) -> Vec<u8>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let lines = stream.by_ref().lines();
    let head = lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = head.collect::<io::Result<Vec<_>>>()?;
    let number = |prefix| head.iter().find_map(|line| line.strip_prefix(prefix)?.trim_end_matches('-').parse().ok());
    let mut body = vec![0; number("content-length: ").unwrap_or(0)];
    stream.read_exact(&mut body)?;
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().into();
    let authorization = head.iter().find_map(|line| line.strip_prefix("authorization: ")).map(Into::into);
    let reply = handle(Request { path, authorization, range_start: number("range: bytes="), body });
    stream.get_mut().write_all(&reply)?;
    stream.get_mut().flush()
}
