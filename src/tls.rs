//! The one crypto provider of both programs.

use rustls::crypto::CryptoProvider;

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// For the clients that take the process's default. A second call changes nothing.
pub fn install() {
    let _ = provider().install_default();
}
