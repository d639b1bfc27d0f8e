//! An OS image in an OCI registry: an artifact whose one layer is the disk file, as `oras push` makes it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use machineops_install_protocol::ImageSource;
use machineops_provider_sdk::{ProviderError, reason};
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, linux_amd64_resolver};
use oci_client::errors::{OciDistributionError as Error, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::image_source::{self, CONNECT_TIMEOUT};
use crate::credential;
use crate::engine::Context;
use crate::engine::conditions::cut;
use crate::engine::providers::cluster_error;

pub const ACCESS_DENIED: &str = "ImageAccessDenied";

/// `None` if the image is not in a registry.
pub fn reference(image: &str) -> Option<Result<Reference, String>> {
    let (scheme, rest) = image.trim().split_once("://")?;
    let pinned = || rest.parse().ok().filter(|it: &Reference| it.digest().is_some_and(is_sha256));
    let advice = "host.image must be pinned by its digest, as oci://REGISTRY/REPOSITORY@sha256:DIGEST";
    scheme.eq_ignore_ascii_case("oci").then(|| pinned().ok_or(advice.to_owned()))
}

fn is_sha256(digest: &str) -> bool {
    digest.strip_prefix("sha256:").and_then(|digits| hex::decode(digits).ok()).is_some_and(|bytes| bytes.len() == 32)
}

/// Points `source` at the layer. The library checks the manifest against the pin, and the manifest pins the layer.
pub async fn resolve(
    ctx: &Context,
    reference: &Reference,
    secret: Option<&str>,
    source: ImageSource,
) -> Result<ImageSource, ProviderError> {
    let login = match secret {
        Some(name) => Some(login(ctx, name, reference.registry()).await?),
        None => None,
    };
    let auth = login.clone().map_or(RegistryAuth::Anonymous, |(user, password)| RegistryAuth::Basic(user, password));
    let (client, failed) = (client(&source)?, |error| explain(&source.url, error));
    let token = client.auth(reference, &auth, RegistryOperation::Pull).await.map_err(failed)?;
    let (manifest, _) = client.pull_image_manifest(reference, &auth).await.map_err(failed)?;
    let layer = match &manifest.layers[..] {
        [layer] if is_sha256(&layer.digest) => layer.digest.clone(),
        layers => {
            let (image, count) = (&source.url, layers.len());
            let message = format!("{image} has {count} layers, not one with a SHA-256: push the disk file alone");
            return Err(ProviderError::give_up("ImageUnsupported", message));
        }
    };
    let basic = login.map(|(user, password)| format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))));
    Ok(ImageSource {
        url: format!("https://{}/v2/{}/blobs/{layer}", reference.resolve_registry(), reference.repository()),
        authorization: token.map(|token| format!("Bearer {token}")).or(basic).map(Into::into),
        checksum: if source.checksum.is_empty() { layer } else { source.checksum },
        ..source
    })
}

fn client(source: &ImageSource) -> Result<Client, ProviderError> {
    let roots = image_source::roots(source)?.into_iter();
    let config = ClientConfig {
        tls_certs_only: roots.map(|it| Certificate { encoding: CertificateEncoding::Der, data: it.to_vec() }).collect(),
        platform_resolver: Some(Box::new(linux_amd64_resolver)),
        connect_timeout: Some(CONNECT_TIMEOUT),
        read_timeout: Some(CONNECT_TIMEOUT),
        https_proxy: source.proxy.clone(),
        http_proxy: source.proxy.clone(),
        no_proxy: Some(source.no_proxy.clone()),
        ..ClientConfig::default()
    };
    Client::try_from(config).map_err(image_source::unusable_site)
}

fn explain(image: &str, error: Error) -> ProviderError {
    let message = format!("the image {image} cannot be fetched: {}", cut(&error.to_string(), 512));
    match error {
        Error::RequestError(error) => image_source::unreachable(image, error),
        Error::ServerError { code: 429 | 500.., .. } => ProviderError::retry("ImageUnreachable", message),
        Error::RegistryError { envelope, .. }
            if envelope.errors.iter().any(|error| error.code == OciErrorCode::Toomanyrequests) =>
        {
            ProviderError::retry("ImageUnreachable", message)
        }
        Error::AuthenticationFailure(_) | Error::UnauthorizedError { .. } => {
            let advice = "check host.imagePullSecretRef, and that its token service is up";
            ProviderError::give_up(ACCESS_DENIED, format!("the registry gives no access to {image}: {advice}"))
        }
        Error::DigestError(_) => ProviderError::give_up("ImageChecksumMismatch", message),
        _ => ProviderError::give_up("ImageNotFound", format!("{message}. Correct host.image")),
    }
}

#[derive(Deserialize)]
struct DockerConfig {
    auths: BTreeMap<String, DockerLogin>,
}

#[derive(Deserialize)]
struct DockerLogin {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
}

async fn login(ctx: &Context, secret: &str, registry: &str) -> Result<(String, String), ProviderError> {
    let secret = credential::secret(ctx, secret).await.map_err(cluster_error)?;
    let config = secret.values.get(".dockerconfigjson");
    config.and_then(|config| find_login(config.expose_secret(), registry)).ok_or_else(|| {
        let fix = format!("make it with `kubectl create secret docker-registry --docker-server={registry}`");
        ProviderError::give_up(reason::AUTH_INVALID, format!("{} has no login for {registry}: {fix}", secret.source))
    })
}

/// Only that registry's own, so that no password goes to another.
fn find_login(config: &str, registry: &str) -> Option<(String, String)> {
    let is_it = |server: &str| {
        let host = server.rsplit("://").next().and_then(|rest| rest.split('/').next()).unwrap_or_default();
        host.eq_ignore_ascii_case(registry) || (host, registry) == ("index.docker.io", "docker.io")
    };
    let config: DockerConfig = serde_json::from_str(config).ok()?;
    let (_, login) = config.auths.into_iter().find(|(server, _)| is_it(server))?;
    login.username.zip(login.password).or_else(|| {
        let pair = String::from_utf8(STANDARD.decode(login.auth?).ok()?).ok()?;
        pair.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_digest_pins_an_image() {
        let digest = format!("sha256:{}", "a".repeat(64));
        assert!(reference(&format!("OCI://r.test:5000/os/worker:1.34@{digest}")).unwrap().is_ok());
        for image in ["oci://r.test/os", "oci://r.test/os:1.34", "oci://r.test/os@sha256:abc", "oci://"] {
            assert!(reference(image).unwrap().unwrap_err().contains("pinned"), "{image}");
        }
        assert!(reference("https://r.test/os.raw").is_none());
    }

    #[test]
    fn a_login_is_found_for_its_own_registry_alone() {
        let config = json!({"auths": {
            "https://index.docker.io/v1/": {"auth": STANDARD.encode("hub:a:b")},
            "R.test:5000": {"username": "own", "password": "c"},
        }});
        let find = |registry| find_login(&config.to_string(), registry);
        assert_eq!(find("docker.io"), Some(("hub".into(), "a:b".into())));
        assert_eq!(find("r.test:5000"), Some(("own".into(), "c".into())));
        assert_eq!(find("r.test"), None);
    }
}
