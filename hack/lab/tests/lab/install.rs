//! Stands in for the operator, so that a test chooses the user data.

use std::net::TcpListener;
use std::sync::Arc;

use anyhow::Context;
use axum::routing::post;
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use machineops_install_protocol::{
    ImageSource, Install, JOB_SLOT_BYTES, Job, Order, REDEEM_PATH, REPORT_PATH, Task, empty_job_slot,
};
use machineops_lab::hardware::Boot;
use machineops_lab::{ServedImage, boot_image};

pub fn job(report_url: String, report_ca: String) -> Job {
    Job { operation: "test".into(), ticket: "ticket".into(), report_url, report_ca, network: None, standby_for: None }
}

pub fn with_job(mut image: Vec<u8>, job: &Job) -> anyhow::Result<Vec<u8>> {
    let empty = empty_job_slot();
    let start = image.windows(JOB_SLOT_BYTES).position(|bytes| bytes == empty);
    let start = start.context("the image has no job slot in one piece")?;
    image[start..][..JOB_SLOT_BYTES].copy_from_slice(&job.to_slot()?);
    Ok(image)
}

/// A boot from a CD whose job installs `image` with `user_data`.
pub async fn installer_cd(image: &ServedImage, user_data: &str) -> anyhow::Result<Boot> {
    let install = Install {
        image: ImageSource { url: image.url.clone(), checksum: image.checksum.clone(), ..ImageSource::default() },
        network_config: None,
        kexec: false,
        user_data: user_data.into(),
        meta_data: "instance-id: test\n".into(),
    };
    let order = Arc::new(Order {
        task: Task::Install(install.into()),
        hints: Default::default(),
        recorded_disk: None,
        used_disks: Vec::new(),
        now: 0,
    });
    let routes = Router::new()
        .route(REDEEM_PATH, post(move || async move { Json(Order::clone(&order)) }))
        .route(REPORT_PATH, post(|_report: String| async {}));

    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let (certificate, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
    let tls = RustlsConfig::from_pem(certificate.clone().into(), key.into()).await?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let job = job(format!("https://{}", listener.local_addr()?), certificate);
    tokio::spawn(axum_server::from_tcp_rustls(listener, tls)?.serve(routes.into_make_service()));

    std::fs::write(image.path.with_file_name("cd.iso"), with_job(boot_image::stand_in()?, &job)?)?;
    let url = url::Url::parse(&image.url)?.join("cd.iso")?;
    Ok(Boot { cd: Some(url.into()), cd_first: true })
}
