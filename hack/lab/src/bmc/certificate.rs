//! A BMC's certificate and TLS settings, as from the factory.

use std::sync::Arc;

use rcgen::{CertificateParams, KeyPair, PublicKeyData, SigningKey};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, SignatureAlgorithm};
use sha2::{Digest, Sha256};

use super::Quirk::{self, Http2Only, OldCiphersOnly, Tls12Only, Version1Certificate};
use super::state::Switches;
use crate::net::generate_key;

pub const QUIRKS: &[Quirk] = &[Http2Only, OldCiphersOnly, Tls12Only, Version1Certificate];

#[expect(deprecated, reason = "ring has no post-quantum algorithms, and neither have BMCs")]
pub fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// With its fingerprint. It does not name the BMC's address.
pub fn self_signed(switches: &Switches) -> anyhow::Result<(Arc<ServerConfig>, String)> {
    let signing_key = generate_key()?;
    let certificate = match switches.meets(Version1Certificate) {
        true => version_1(&signing_key)?,
        false => CertificateParams::new(["bmc.invalid".to_owned()])?.self_signed(&signing_key)?.der().clone(),
    };
    let fingerprint = format!("sha256:{}", hex::encode(Sha256::digest(&certificate)));
    let mut crypto = crypto();
    // rustls would turn down the client's first offer to get this one. OpenSSL, which BMCs have, takes that offer.
    crypto.kx_groups.retain(|group| group.name() != rustls::NamedGroup::secp384r1);
    let key = crypto.key_provider.load_private_key(PrivatePkcs8KeyDer::from(signing_key.serialize_der()).into())?;
    if switches.meets(OldCiphersOnly) {
        // rustls has no old suites. With only those that its key cannot serve, it sends the same alert.
        crypto.cipher_suites.retain(|suite| !suite.usable_for_signature_algorithm(SignatureAlgorithm::ECDSA));
    }
    let is_old = switches.meets(Tls12Only) || switches.has(OldCiphersOnly);
    let versions = if is_old { vec![&rustls::version::TLS12] } else { rustls::DEFAULT_VERSIONS.to_vec() };
    let mut config = ServerConfig::builder_with_provider(crypto.into())
        .with_protocol_versions(&versions)?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(vec![certificate], key))));
    if switches.meets(Http2Only) {
        config.alpn_protocols = vec![b"h2".to_vec()];
    }
    Ok((Arc::new(config), fingerprint))
}

/// No library makes these any more. The layout is that of RFC 5280, section 4.1, without version and extensions.
fn version_1(key: &KeyPair) -> anyhow::Result<CertificateDer<'static>> {
    const ECDSA_WITH_SHA256: &[u8] = &[0x06, 8, 0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2];
    const COMMON_NAME: &[u8] = &[0x06, 3, 0x55, 4, 3];
    let sequence = |parts: &[&[u8]]| der(0x30, &parts.concat());
    let algorithm = sequence(&[ECDSA_WITH_SHA256]);
    let name = sequence(&[&der(0x31, &sequence(&[COMMON_NAME, &der(0x0c, b"testhost")]))]);
    let validity = sequence(&[&der(0x17, b"200101000000Z"), &der(0x17, b"491231000000Z")]);
    let body = sequence(&[&der(0x02, &[1]), &algorithm, &name, &validity, &name, &key.subject_public_key_info()]);
    let signature = der(0x03, &[&[0][..], &key.sign(&body)?].concat());
    Ok(sequence(&[&body, &algorithm, &signature]).into())
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let header = match (content.len() as u16).to_be_bytes() {
        [0, length @ ..0x80] => vec![tag, length],
        [0, length] => vec![tag, 0x81, length],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&header, content].concat()
}
