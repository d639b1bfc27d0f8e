//! A mirror of the projects' releases on loopback, over HTTP and HTTPS. It is also a proxy that leads only to itself.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use sha2::{Digest, Sha256};

use crate::user_data::boot::{Boot, stand_in};

/// No resolver knows it, so only the proxy leads there.
pub const NAME: &str = "mirror.invalid";
pub const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

#[derive(Default)]
pub struct State {
    pub files: BTreeMap<String, Vec<u8>>,
    pub redirects: BTreeMap<String, String>,
    /// So many replies end early.
    pub cuts: usize,
    /// Each path, and whether it came through the proxy.
    pub requests: Vec<(String, bool)>,
}

pub struct Mirror {
    pub address: SocketAddr,
    pub ca: String,
    state: Arc<Mutex<State>>,
}

impl Mirror {
    pub fn start() -> Self {
        let issued =
            rcgen::generate_simple_self_signed([NAME, "localhost", "127.0.0.1", "192.0.2.1"].map(String::from))
                .unwrap();
        let key = issued.signing_key.serialize_der().try_into().unwrap();
        #[allow(deprecated, reason = "ring is the one TLS provider of this workspace")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions().unwrap();
        let tls = tls.with_no_client_auth().with_single_cert(vec![issued.cert.der().clone()], key);
        let (tls, listener) = (Arc::new(tls.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
        let mirror = Self { address: listener.local_addr().unwrap(), ca: issued.cert.pem(), state: Arc::default() };
        let state = mirror.state.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|it| drop(serve(it, &tls, &state))));
        mirror.publish_releases();
        mirror
    }

    pub fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Each checksum file has its project's own form.
    fn publish_releases(&self) {
        let files = &mut self.state().files;
        let mut publish = |path: String, content: Vec<u8>, listing: String, form: &str| {
            let name = path.rsplit('/').next().unwrap();
            files.insert(listing, form.replace("DIGEST", &sha256(&content)).replace("FILE", name).into());
            files.insert(path, content);
        };
        for program in ["kubelet", "kubeadm"] {
            let path = format!("/kubernetes/v1.34.3/bin/linux/{ARCH}/{program}");
            publish(path.clone(), stand_in(program).into(), path + ".sha256", "DIGEST");
        }
        let signed = format!(
            "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n{}  runc.s390x\nDIGEST  FILE\n\
             -----BEGIN PGP SIGNATURE-----\n\n{}\n-----END PGP SIGNATURE-----\n",
            sha256(b"another file"),
            "iQ".repeat(32),
        );
        publish(
            format!("/runc/v1.0.0/runc.{ARCH}"),
            stand_in("runc").into(),
            "/runc/v1.0.0/runc.sha256sum".into(),
            &signed,
        );
        let path = format!("/containerd/v2.0.0/containerd-static-2.0.0-linux-{ARCH}.tar.gz");
        let content = archive(&["bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr"]);
        publish(path.clone(), content, path + ".sha256sum", "DIGEST  FILE\n");
        let path = format!("/cni/v1.0.0/cni-plugins-linux-{ARCH}-v1.0.0.tgz");
        publish(path.clone(), archive(&["./bridge", "./loopback", "./portmap"]), path + ".sha256", "DIGEST  FILE\n");
    }
}

pub fn sha256(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}

pub fn archive(programs: &[&str]) -> Vec<u8> {
    let folder = Boot::stock();
    programs.iter().for_each(|path| folder.write(path, stand_in(path.rsplit('/').next().unwrap()), 0o755));
    Command::new("tar").arg("-cz").args(programs).current_dir(folder.path("")).output().unwrap().stdout
}

fn serve(mut stream: TcpStream, tls: &Arc<ServerConfig>, state: &Mutex<State>) -> io::Result<()> {
    let mut first = [0];
    stream.peek(&mut first)?;
    if first == *b"G" {
        return answer(&mut stream, false, state);
    }
    let is_tunnel = first == *b"C";
    if is_tunnel {
        read_target(&mut stream)?;
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    }
    let mut stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream);
    answer(&mut stream, is_tunnel, state)?;
    stream.conn.send_close_notify();
    stream.flush()
}

fn answer(stream: &mut (impl Read + Write), is_tunnel: bool, state: &Mutex<State>) -> io::Result<()> {
    let target = read_target(stream)?;
    let whole_url = url::Url::parse(&target).ok();
    let path = whole_url.as_ref().map_or(&*target, url::Url::path);
    let state = &mut *state.lock().unwrap();
    state.requests.push((path.to_owned(), is_tunnel || whole_url.is_some()));
    let (status, body) = match (state.redirects.get(path), state.files.get(path)) {
        (Some(url), _) => (format!("302 Found\r\nLocation: {url}"), &[][..]),
        (None, Some(content)) => ("200 OK".to_owned(), &content[..]),
        (None, None) => ("404 Not Found".to_owned(), &[][..]),
    };
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())?;
    let sent = if state.cuts > 0 { body.len() / 2 } else { body.len() };
    state.cuts = state.cuts.saturating_sub(1);
    stream.write_all(&body[..sent])
}

/// Reads no further than the request's head.
fn read_target(stream: &mut impl Read) -> io::Result<String> {
    let (mut head, mut byte) = (String::new(), [0]);
    while !head.ends_with("\r\n\r\n") {
        stream.read_exact(&mut byte)?;
        head.push(byte[0].into());
    }
    Ok(head.split(' ').nth(1).unwrap().to_owned())
}
