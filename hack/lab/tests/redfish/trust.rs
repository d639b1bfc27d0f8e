use std::net::TcpListener;

use axum_server::tls_rustls::RustlsConfig;
use machineops_provider_sdk::{Depth, Provider, Trust, reason};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::rig::{Rig, install_crypto, provider, target};
use super::scripted::{Scripted, tree};

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// The URL of a service whose certificate `ca` issued for `name`.
async fn service_certified_by(ca: &CertifiedIssuer<'_, KeyPair>, name: &str) -> String {
    install_crypto();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([name.into()]).unwrap().signed_by(&key, ca).unwrap();
    let tls = RustlsConfig::from_der(vec![certificate.der().to_vec()], key.serialize_der());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let (_, app) = Scripted::app(tree(&["a"]), |_, _| None);
    let server = axum_server::from_tcp_rustls(listener, tls.await.unwrap()).unwrap();
    tokio::spawn(server.serve(app.into_make_service()));
    url
}

#[tokio::test]
async fn an_untrusted_certificate_is_reported_before_any_request() {
    let rig = Rig::start().await;
    let wrong_pin = Trust::Fingerprint(format!("sha256:{}", "0".repeat(64)));
    for trust in [Trust::SystemRoots, wrong_pin, Trust::CaBundle(authority("ca").pem())] {
        let error = rig.observe(&target(&rig.bmc.url(), None, trust)).await.unwrap_err();
        assert_eq!(error.reason, reason::UNTRUSTED, "{error}");
        assert_eq!(error.presented_fingerprint, Some(rig.bmc.fingerprint()));
    }
    assert_eq!(rig.bmc.requests(), 0);
}

#[tokio::test]
async fn a_changed_certificate_is_refused_until_it_is_pinned() {
    let rig = Rig::start().await;
    let old = rig.target();
    rig.observe(&old).await.unwrap();
    let requests = rig.bmc.requests();
    rig.bmc.rotate_certificate();
    let error = rig.observe(&old).await.unwrap_err();
    assert_eq!(error.presented_fingerprint, Some(rig.bmc.fingerprint()), "{error}");
    assert_eq!(rig.bmc.requests(), requests);
    let observed = rig.observe(&rig.target()).await.unwrap();
    assert_eq!(observed.peer_fingerprint, Some(rig.bmc.fingerprint()));
    assert_eq!(rig.bmc.open_sessions(), 1);
}

#[tokio::test]
async fn insecure_accepts_any_certificate_and_reports_the_present_one() {
    let rig = Rig::start().await;
    for _ in 0..2 {
        let observed = rig.observe(&target(&rig.bmc.url(), None, Trust::Insecure)).await.unwrap();
        assert_eq!(observed.peer_fingerprint, Some(rig.bmc.fingerprint()));
        rig.bmc.rotate_certificate();
    }
}

#[tokio::test]
async fn a_ca_bundle_accepts_only_a_certificate_for_the_bmcs_address() {
    let ca = authority("ours");
    let trust = Trust::CaBundle(authority("other").pem() + &ca.pem());
    for (name, failure) in [("127.0.0.1", None), ("bmc.invalid", Some(reason::UNTRUSTED))] {
        let target = target(&service_certified_by(&ca, name).await, None, trust.clone());
        let error = provider().inventory(&target, Depth::State).await.err();
        assert_eq!(error.as_ref().map(|error| error.reason.as_str()), failure, "{error:?}");
    }
}

#[tokio::test]
async fn plain_http_is_not_contacted_without_insecure() {
    let service = Scripted::plain(tree(&["a"])).await;
    let target = target(&service.url, None, Trust::SystemRoots);
    let error = provider().inventory(&target, Depth::State).await.unwrap_err();
    assert!(error.message.contains("spec.redfish.tls.insecure"), "{error}");
    assert!(service.seen().is_empty());
}
