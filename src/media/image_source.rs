//! Where an operation's OS image is, and how to get there. The preflight and the installer take the same way.

use std::time::Duration;

use machineops_crds::{Input, SiteAccess};
use machineops_install_protocol::ImageSource;
use machineops_provider_sdk::{ProviderError, reason};
use reqwest::header::{AUTHORIZATION, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, NoProxy, Proxy, Response};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::ExposeSecret;

use super::registry;
use crate::engine::Context;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn locate(ctx: &Context, input: &Input) -> Result<ImageSource, ProviderError> {
    let site = input.bootstrap.as_ref().map(|bootstrap| bootstrap.site.clone()).unwrap_or_default();
    let checksum = input.host_image_checksum.as_deref().unwrap_or_default().to_lowercase();
    let source = ImageSource { checksum, ..by_way_of(site, input.host_image.as_deref().unwrap_or_default()) };
    match registry::reference(&source.url) {
        None => Ok(source),
        Some(reference) => {
            let reference = reference.map_err(|why| ProviderError::give_up(reason::INVALID_SPEC, why))?;
            let secret = input.image_pull_secret_ref.as_ref().map(|secret| secret.name.as_str());
            registry::resolve(ctx, &reference, secret, source).await
        }
    }
}

pub fn by_way_of(site: SiteAccess, url: &str) -> ImageSource {
    ImageSource {
        url: url.to_owned(),
        proxy: site.proxy,
        no_proxy: site.no_proxy.iter().map(|entry| plain_exception(entry)).collect::<Vec<_>>().join(","),
        ca_bundle: site.ca_bundle.unwrap_or_default(),
        ..ImageSource::default()
    }
}

/// reqwest matches no entry with a wildcard label or a port.
fn plain_exception(entry: &str) -> &str {
    let host = entry.split_once(':').filter(|(_, port)| !port.contains(':')).map_or(entry, |(host, _)| host);
    host.strip_prefix('*').filter(|domain| domain.starts_with('.')).unwrap_or(host)
}

/// Follows redirects itself, because from the second one on reqwest could send the login to another server.
pub async fn get(source: &ImageSource) -> Result<Response, ProviderError> {
    let (client, failed) = (client(source)?, |error| unreachable(&source.url, error));
    let mut url = client.get(&source.url).build().map_err(failed)?.url().clone();
    let (home, mut redirects) = (url.origin(), 0);
    loop {
        let mut request = client.get(url.clone());
        if let Some(authorization) = source.authorization.as_ref().filter(|_| url.origin() == home) {
            request = request.header(AUTHORIZATION, authorization.expose_secret());
        }
        let reply = request.send().await.map_err(failed)?;
        let location = reply.headers().get(LOCATION).filter(|_| reply.status().is_redirection());
        match location.and_then(|it| url.join(it.to_str().ok()?).ok()) {
            Some(next) if redirects < ImageSource::MOST_REDIRECTS => (url, redirects) = (next, redirects + 1),
            _ => return Ok(reply),
        }
    }
}

/// The installer has only these, so a certificate that just this machine trusts must not pass.
pub fn roots(source: &ImageSource) -> Result<Vec<CertificateDer<'static>>, ProviderError> {
    let own = CertificateDer::pem_slice_iter(source.ca_bundle.as_bytes()).collect::<Result<Vec<_>, _>>();
    let own = own.ok().filter(|own| !own.is_empty() || source.ca_bundle.trim().is_empty());
    let own = own.ok_or_else(|| unusable_site("caBundle holds no PEM certificates"))?;
    Ok([webpki_root_certs::TLS_SERVER_ROOT_CERTS, &own].concat())
}

/// Where the Site has no proxy, the operator's own variables hold.
fn client(source: &ImageSource) -> Result<Client, ProviderError> {
    let roots = roots(source)?;
    let build = || {
        let roots = roots.iter().map(|root| Certificate::from_der(root)).collect::<Result<Vec<_>, _>>()?;
        let builder = Client::builder()
            .redirect(Policy::none())
            .tls_certs_only(roots)
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT);
        match &source.proxy {
            Some(proxy) => builder.proxy(Proxy::all(proxy)?.no_proxy(NoProxy::from_string(&source.no_proxy))).build(),
            None => builder.build(),
        }
    };
    build().map_err(|error| unusable_site(anyhow::Error::new(error).root_cause()))
}

pub fn unusable_site(why: impl std::fmt::Display) -> ProviderError {
    ProviderError::give_up(reason::INVALID_SPEC, format!("correct the Site's proxy or caBundle: {why}"))
}

pub fn unreachable(image: &str, error: reqwest::Error) -> ProviderError {
    let cause = anyhow::Error::new(error);
    ProviderError::retry("ImageUnreachable", format!("the image {image} cannot be fetched: {}", cause.root_cause()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_exception_is_put_as_reqwest_reads_it() {
        for (entry, want) in
            [("*.a.test", ".a.test"), ("a.test:5000", "a.test"), ("*", "*"), ("fd00::/8", "fd00::/8"), ("::1", "::1")]
        {
            assert_eq!(plain_exception(entry), want);
        }
    }
}
