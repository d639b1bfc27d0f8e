//! The operator's side of an install: the boot image, the installer's reports, and the check of the OS image.

mod boot_image;
mod fetches;
mod image_check;
pub mod image_source;
mod installer_calls;
mod kernel_image;
pub mod network;
mod order;
mod ping;
pub mod registry;
mod report_server;
mod server;
mod standby;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use axum_server::tls_rustls::RustlsConfig;
use kube::ResourceExt;
use machineops_crds::MachineOperation;
use machineops_install_protocol::{JOB_PATH_IN_INITRAMFS, JOB_SLOT_BYTES, Job};
use machineops_provider_sdk::BootFiles;
use secrecy::{ExposeSecret, SecretString};
use tokio::task::JoinSet;
use url::Url;

use self::boot_image::BaseImage;
use self::fetches::Fetches;
pub use self::image_check::ImageChecks;
pub use self::installer_calls::load_disk;
pub use self::server::public_part;
use crate::engine::Context;
use crate::engine::key::{Purpose, SharedKey};
use crate::options::Options;

/// The base image, and the two addresses that an install needs.
pub struct Installer {
    base: Arc<BaseImage>,
    media_url: Url,
    report_url: Url,
    fetches: Fetches,
}

impl Installer {
    pub fn from_options(options: &Options) -> Result<Option<Self>> {
        let Some(path) = &options.installer else { return Ok(None) };
        let media_url = options.media_bind_address.public_url(options.media_url.as_ref(), "http");
        let report_url = options.report_bind_address.public_url(options.report_url.as_ref(), "https");
        Ok(Some(Self {
            base: Arc::new(
                BaseImage::open(path).with_context(|| format!("cannot use --installer {}", path.display()))?,
            ),
            media_url: media_url
                .context("--installer needs --media-bind-address, and --media-url: where BMCs reach it")?,
            report_url: report_url
                .context("--installer needs --report-bind-address, and --report-url: where hosts reach it")?,
            fetches: Fetches::default(),
        }))
    }

    pub fn media_base(&self) -> &str {
        self.media_url.as_str()
    }

    pub fn media_url(&self, key: &SharedKey, operation_uid: &str) -> SecretString {
        image_url(&self.media_url, key, operation_uid)
    }

    /// A running system fetches from the report address, which proves that the installer can reach it.
    pub fn boot_files(&self, key: &SharedKey, operation_uid: &str) -> Result<(SecretString, BootFiles)> {
        let image = self.base.kernel_image.clone();
        let image = image.context("--installer holds no kernel: give the ISO that `hack/images installer` builds")?;
        let mut files = BootFiles::default();
        (files.kernel, files.initramfs, files.command_line) = (image.kernel, image.initramfs, image.command_line);
        files.job = self.base.slot_start..self.base.slot_start + JOB_SLOT_BYTES as u64;
        (files.job_path, files.ca) = (JOB_PATH_IN_INITRAMFS.to_owned(), key.ca_certificate.clone());
        Ok((image_url(&self.report_url, key, operation_uid), files))
    }

    fn job(&self, key: &SharedKey, operation: &MachineOperation) -> Option<Job> {
        Some(Job {
            network: operation.target()?.input.network.as_ref().map(network::parse).transpose().ok()?,
            standby_for: operation.target().filter(|it| it.installs_without_bmc()).and_then(|it| it.host_ref.clone()),
            operation: operation.name_any(),
            ticket: key.proof(Purpose::Ticket, &operation.uid().unwrap_or_default()),
            report_url: self.report_url.as_str().trim_end_matches('/').to_owned(),
            report_ca: key.ca_certificate.clone(),
        })
    }
}

/// Some BMCs take only letters and digits, and need the `.iso`.
fn image_url(base: &Url, key: &SharedKey, operation_uid: &str) -> SecretString {
    let (base, proof) = (base.as_str().trim_end_matches('/'), key.proof(Purpose::Media, operation_uid));
    format!("{base}/{}{}.iso", server::public_part(operation_uid), proof.expose_secret()).into()
}

/// Every replica serves, whether it leads or not.
pub fn serve(ctx: &Arc<Context>, parts: &mut JoinSet<Result<()>>) -> Result<()> {
    let (Ok(installer), Ok(key)) = (ctx.installer(), ctx.key()) else { return Ok(()) };

    let mut media = axum_server::from_tcp(listen(ctx.options.media_bind_address.0, "--media-bind-address")?)?;
    media.http_builder().http1().max_buf_size(server::CHUNK_BYTES as usize);
    let routes = server::routes().merge(ping::routes()).with_state(ctx.clone());
    parts.spawn(async move { Ok(media.serve(routes.into_make_service()).await?) });

    let (certificate, private_key) =
        key.issue(installer.report_url.host_str().unwrap_or_default().trim_matches(['[', ']']))?;
    let tls = rustls::ServerConfig::builder_with_provider(crate::tls::provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.der().clone()],
            rustls::pki_types::PrivatePkcs8KeyDer::from(private_key.serialize_der()).into(),
        )?;
    let listener = listen(ctx.options.report_bind_address.0, "--report-bind-address")?;
    let reports = axum_server::from_tcp_rustls(listener, RustlsConfig::from_config(Arc::new(tls)))?;
    let routes = report_server::routes().merge(server::routes()).merge(ping::routes()).with_state(ctx.clone());
    parts.spawn(async move { Ok(reports.serve(routes.into_make_service()).await?) });
    Ok(())
}

fn listen(address: Option<SocketAddr>, flag: &str) -> Result<TcpListener> {
    let address = address.with_context(|| format!("--installer needs {flag}"))?;
    let listener = TcpListener::bind(address).with_context(|| format!("cannot listen on {address} ({flag})"))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}
