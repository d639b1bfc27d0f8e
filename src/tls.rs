//! The one crypto provider of both programs.

use rustls::crypto::CryptoProvider;

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
pub fn provider() -> CryptoProvider {
    let mut crypto = rustls::crypto::ring::default_provider();
    // By far the slowest, so it is only for a server that takes no other.
    crypto.kx_groups.sort_by_key(|group| group.name() == rustls::NamedGroup::secp384r1);
    crypto
}

/// For the clients that take the process's default. A second call changes nothing.
pub fn install() {
    let _ = provider().install_default();
}
