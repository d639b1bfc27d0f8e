//! Decides whether to trust a BMC's certificate, and remembers which one was shown.

use std::sync::{Arc, LazyLock, Mutex};

use machineops_provider_sdk::{ProviderError, Trust, reason};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::{AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use sha2::{Digest, Sha256};

use crate::origin::Origin;
use crate::{Result, lock};

#[expect(deprecated, reason = "ring has no post-quantum algorithms, and neither have BMCs")]
static CRYPTO: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    let mut crypto = rustls::crypto::ring::default_provider();
    // It would come first, and cost more than all the rest of a poll.
    crypto.kx_groups.sort_by_key(|group| group.name() == rustls::NamedGroup::secp384r1);
    crypto.into()
});

/// An error on a machine without roots, such as a bare container. Pins and bundles still work there.
static SYSTEM_ROOTS: LazyLock<Result<rustls_platform_verifier::Verifier, rustls::Error>> =
    LazyLock::new(|| rustls_platform_verifier::Verifier::new(CRYPTO.clone()));

#[derive(Debug)]
enum Policy {
    SystemRoots,
    Pin(String),
    Bundle(Arc<WebPkiServerVerifier>),
    Any,
}

#[derive(Debug)]
pub struct Verifier {
    origin: Origin,
    policy: Policy,
    accepted: Mutex<Option<String>>,
    rejection: Mutex<Option<ProviderError>>,
}

impl Verifier {
    pub fn new(origin: Origin, trust: &Trust) -> Result<Arc<Self>> {
        let policy = match trust {
            Trust::SystemRoots => Policy::SystemRoots,
            Trust::Fingerprint(pin) => Policy::Pin(parse_pin(pin)?),
            Trust::CaBundle(pem) => Policy::Bundle(parse_bundle(pem)?),
            Trust::Insecure => Policy::Any,
            _ => return Err(ProviderError::invalid("spec.redfish.tls has a mode that this version lacks")),
        };
        let (accepted, rejection) = Default::default();
        Ok(Arc::new(Self { origin, policy, accepted, rejection }))
    }

    pub fn client_config(self: &Arc<Self>) -> Result<ClientConfig> {
        let mut config = ClientConfig::builder_with_provider(CRYPTO.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| ProviderError::invalid(format!("cannot set up TLS: {error}")))?
            .dangerous()
            .with_custom_certificate_verifier(self.clone())
            .with_no_client_auth();
        // A resumed handshake shows no certificate, so a change would go unseen.
        config.resumption = Resumption::disabled();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }

    /// Of the certificate that was last accepted.
    pub fn fingerprint(&self) -> Option<String> {
        lock(&self.accepted).clone()
    }

    /// Why the last handshake failed, if the certificate was the cause.
    pub fn take_rejection(&self) -> Option<ProviderError> {
        lock(&self.rejection).take()
    }

    fn explain(&self, fingerprint: String, cause: &rustls::Error) -> ProviderError {
        let problem = match &self.policy {
            Policy::Pin(pin) => {
                format!("but {pin} is pinned: if the change is expected, pin the new one")
            }
            Policy::Bundle(_) => format!(
                "which the CA bundle does not verify ({cause}): check spec.redfish.tls.caBundleRef and the names in the certificate"
            ),
            Policy::SystemRoots | Policy::Any => format!(
                "which the system's roots do not verify ({cause}): set spec.redfish.tls.fingerprint or caBundleRef"
            ),
        };
        let message = format!("BMC {} shows the certificate {fingerprint}, {problem}", self.origin);
        ProviderError::untrusted(fingerprint, message)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let fingerprint = format!("sha256:{}", hex::encode(Sha256::digest(certificate)));
        let verdict = match &self.policy {
            Policy::SystemRoots => SYSTEM_ROOTS
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|roots| roots.verify_server_cert(certificate, chain, name, ocsp, now)),
            Policy::Bundle(roots) => roots.verify_server_cert(certificate, chain, name, ocsp, now),
            Policy::Pin(pin) if *pin != fingerprint => Err(CertificateError::ApplicationVerificationFailure.into()),
            Policy::Pin(_) | Policy::Any => Ok(ServerCertVerified::assertion()),
        };
        match &verdict {
            Ok(_) => *lock(&self.accepted) = Some(fingerprint),
            Err(cause) => *lock(&self.rejection) = Some(self.explain(fingerprint, cause)),
        }
        verdict
    }

    // Certificates are public, so a pin means nothing without these proofs that the peer holds the key.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 a scheme does not name the curve, so it may stand for several algorithms.
        let schemes = CRYPTO.signature_verification_algorithms.mapping.iter();
        let mut algorithms = schemes.filter(|(scheme, _)| *scheme == signature.scheme).flat_map(|(_, all)| *all);
        match algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signature.signature()).is_ok()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &CRYPTO.signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &public_key(certificate)?, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        CRYPTO.signature_verification_algorithms.supported_schemes()
    }
}

/// rustls's own parser refuses the X.509 version 1 certificates that some BMCs make.
fn public_key<'a>(certificate: &'a CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'a>, rustls::Error> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
    Ok(parsed.tbs_certificate.subject_pki.raw.into())
}

/// Why a handshake failed, if trying again cannot help.
pub fn incompatibility(bmc: &Origin, error: &rustls::Error) -> Option<ProviderError> {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
    let problem = match error {
        rustls::Error::AlertReceived(HandshakeFailure | InsufficientSecurity | ProtocolVersion)
        | rustls::Error::PeerIncompatible(_) => {
            "offers only old cipher suites or TLS versions. The operator needs TLS 1.2 or 1.3, with ECDHE and with \
             AES-GCM or ChaCha20: enable those on the BMC, or update its firmware"
        }
        rustls::Error::InvalidCertificate(CertificateError::BadSignature | CertificateError::BadEncoding) => {
            "did not prove that it holds its certificate's key. If that is an RSA key of under 2048 bits, give the BMC \
             a new certificate"
        }
        _ => return None,
    };
    Some(ProviderError::give_up(reason::UNSUPPORTED, format!("BMC {bmc} {problem} ({error})")))
}

fn parse_pin(pin: &str) -> Result<String> {
    let pin = pin.to_ascii_lowercase();
    match pin.strip_prefix("sha256:").map(hex::decode) {
        Some(Ok(digest)) if digest.len() == 32 => Ok(pin),
        _ => Err(ProviderError::invalid("spec.redfish.tls.fingerprint must be sha256: and 64 hex digits")),
    }
}

fn parse_bundle(pem: &str) -> Result<Arc<WebPkiServerVerifier>> {
    let unusable = |cause: &dyn std::error::Error| {
        ProviderError::invalid(format!("spec.redfish.tls.caBundleRef must hold PEM certificates: {cause}"))
    };
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        let certificate = certificate.map_err(|error| unusable(&error))?;
        roots.add(certificate).map_err(|error| unusable(&error))?;
    }
    WebPkiServerVerifier::builder_with_provider(roots.into(), CRYPTO.clone()).build().map_err(|error| unusable(&error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn malformed_pins_and_bundles_name_their_field() {
        let garbage = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        for (trust, field) in [
            (Trust::Fingerprint("sha256:abcd".into()), "tls.fingerprint"),
            (Trust::Fingerprint("0".repeat(64)), "tls.fingerprint"),
            (Trust::CaBundle(String::new()), "tls.caBundleRef"),
            (Trust::CaBundle(garbage.into()), "tls.caBundleRef"),
        ] {
            let origin = Origin::parse("https://bmc.test", &trust).unwrap();
            let error = Verifier::new(origin, &trust).unwrap_err();
            assert!(error.message.contains(field), "{error}");
        }
    }
}
