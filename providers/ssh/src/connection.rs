//! A login at a host, through a bastion where it has one.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use machineops_provider_sdk::{ProviderError, SshConnection, SshServer, reason};
use russh::client::{self, Config, Handle, Handler, Msg};
use russh::keys::{Algorithm, HashAlg, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{AlgorithmKind, Channel, Preferred};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::keys::{self, Keys};
use crate::{Result, address};

/// For each server on the way: connecting, the key exchange and the login.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);
const CHANNEL_TIMEOUT: Duration = Duration::from_secs(5);
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub struct Connection {
    server: Handle<Pin>,
    _bastion: Option<Handle<Pin>>,
}

impl Connection {
    pub async fn open(way: &SshConnection, keys: &Keys) -> Result<Self> {
        let server = Hop { server: &way.server, is_bastion: false };
        let (host, port) = address::parse(&way.server.address)?;
        let Some(bastion) = &way.bastion else {
            return Ok(Self { server: server.log_in(keys, dial(host, port)).await?, _bastion: None });
        };
        let (first, first_port) = address::parse(&bastion.address)?;
        let bastion = Hop { server: bastion, is_bastion: true }.log_in(keys, dial(first, first_port)).await?;
        let tunnel = async {
            let opened = bastion.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await;
            opened.map(Channel::into_stream).map_err(|error| format!("the bastion opens no way to it ({error})"))
        };
        Ok(Self { server: server.log_in(keys, tunnel).await?, _bastion: Some(bastion) })
    }

    /// `None` if the connection has died.
    pub async fn channel(&self) -> Option<Channel<Msg>> {
        tokio::time::timeout(CHANNEL_TIMEOUT, self.server.channel_open_session()).await.ok()?.ok()
    }
}

async fn dial(host: String, port: u16) -> Result<TcpStream, String> {
    let stream = TcpStream::connect((host, port)).await;
    stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream)).map_err(|error| error.to_string())
}

struct Pin {
    wanted: Option<PublicKey>,
    refused: Arc<OnceLock<PublicKey>>,
}

impl Handler for Pin {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        let is_wanted = self.wanted.as_ref().is_some_and(|wanted| wanted.key_data() == key.key_data());
        if !is_wanted {
            self.refused.get_or_init(|| key.clone());
        }
        Ok(is_wanted)
    }
}

struct Hop<'a> {
    server: &'a SshServer,
    is_bastion: bool,
}

impl Hop<'_> {
    fn name(&self) -> String {
        format!("the {} {}", if self.is_bastion { "bastion" } else { "SSH server" }, self.server.address.trim())
    }

    fn unreachable(&self, cause: impl std::fmt::Display) -> ProviderError {
        let message = format!("cannot reach {}: {cause}. Check spec.ssh and the network", self.name());
        ProviderError::retry(reason::UNREACHABLE, message)
    }

    async fn log_in<S>(&self, keys: &Keys, stream: impl Future<Output = Result<S, String>>) -> Result<Handle<Pin>>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let key = keys.of(self.server).await?;
        let wanted = self.server.host_key.as_deref().map(keys::host_key).transpose()?;
        let login = async {
            let mut handle = self.shake_hands(stream.await.map_err(|cause| self.unreachable(cause))?, wanted).await?;
            let mut hash = None;
            if key.algorithm().is_rsa() {
                let offered = handle.best_supported_rsa_hash().await.map_err(|error| self.unreachable(error))?;
                hash = offered.flatten().or(Some(HashAlg::Sha256));
            }
            let SshServer { username, credentials, .. } = self.server;
            let answer = handle.authenticate_publickey(username, PrivateKeyWithHashAlg::new(key.clone(), hash)).await;
            if answer.map_err(|error| self.unreachable(error))?.success() {
                return Ok(handle);
            }
            let message = format!(
                "{} refused the key in {} ({}) for the user {username}: add it to that user's authorized_keys, or \
                 correct the username",
                self.name(),
                credentials.source,
                key.fingerprint(HashAlg::Sha256),
            );
            Err(ProviderError::give_up(reason::AUTH_FAILED, message))
        };
        tokio::time::timeout(LOGIN_TIMEOUT, login).await.map_err(|_| self.unreachable("no answer within 10s"))?
    }

    async fn shake_hands<S>(&self, stream: S, wanted: Option<PublicKey>) -> Result<Handle<Pin>>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        // A server with several keys shows the first kind that the client names.
        let mut kinds = Preferred::DEFAULT.key.to_vec();
        kinds.retain(|kind| *kind != Algorithm::Rsa { hash: None });
        let own = wanted.as_ref().map(PublicKey::algorithm);
        kinds.sort_by_key(|kind| !own.as_ref().is_some_and(|own| own == kind || (is_rsa(own) && is_rsa(kind))));
        let mut config = Config::default();
        config.preferred.key = kinds.into();
        (config.keepalive_interval, config.keepalive_max) = (Some(KEEP_ALIVE), 3);
        let (refused, was_pinned) = (Arc::<OnceLock<_>>::default(), wanted.is_some());
        let shaken = client::connect_stream(config.into(), stream, Pin { wanted, refused: refused.clone() }).await;
        match (shaken, refused.get()) {
            (_, Some(shown)) => Err(self.untrusted(shown, was_pinned)),
            (Err(russh::Error::NoCommonAlgo { kind, theirs, .. }), _) => {
                let what = if matches!(kind, AlgorithmKind::Key) { "host keys" } else { "algorithms" };
                let message =
                    format!("{} has only {what} that we lack ({:.200}): update it", self.name(), theirs.join(", "));
                Err(ProviderError::give_up(reason::UNSUPPORTED, message))
            }
            (shaken, None) => shaken.map_err(|error| self.unreachable(error)),
        }
    }

    fn untrusted(&self, shown: &PublicKey, was_pinned: bool) -> ProviderError {
        let message = format!(
            "{} shows the {} host key {}, which is {}",
            self.name(),
            shown.algorithm(),
            shown.fingerprint(HashAlg::Sha256),
            if was_pinned { "not the one that is pinned" } else { "not pinned" }
        );
        let mut error = ProviderError::untrusted(keys::line(shown), message);
        error.reason = if self.is_bastion { reason::UNTRUSTED_BASTION_KEY } else { reason::UNTRUSTED_HOST_KEY }.into();
        error
    }
}

fn is_rsa(kind: &Algorithm) -> bool {
    matches!(kind, Algorithm::Rsa { .. })
}
