//! The image server, and the firmware's reading of boot images.

use std::time::Duration;

use machineops_lab::ImageServer;
use machineops_lab::boot_image::{read_job, stand_in};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::install::{job, with_job};

async fn job_in(image: &[u8]) -> anyhow::Result<String> {
    let dir = tempfile::tempdir()?;
    std::fs::write(dir.path().join("cd.iso"), image)?;
    let server = ImageServer::start(dir.path(), Duration::ZERO).await?;
    Ok(read_job(&format!("http://{}/cd.iso", server.address())).await?.report_ca)
}

#[tokio::test]
async fn job_laid_over_the_slot_is_read_back_whole() {
    let long_value = "0123456789".repeat(1500);
    let image = with_job(stand_in().unwrap(), &job(String::new(), long_value.clone())).unwrap();
    assert_eq!(job_in(&image).await.unwrap(), long_value);
}

#[tokio::test]
async fn image_without_a_job_says_what_is_missing() {
    let base = stand_in().unwrap();
    for (image, cause) in [
        (&base[..], "holds no job"),
        (&base[..23 * 2048], "not a FAT volume"),
        (&[0; 65536], "no El Torito boot record"),
        (&[], "cannot read sector 17"),
    ] {
        let error = format!("{:#}", job_in(image).await.unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn image_server_answers_as_a_proxy_with_its_own_files() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("image"), "0123456789").unwrap();
    let server = ImageServer::start(dir.path(), Duration::ZERO).await.unwrap();

    let mut connection = tokio::net::TcpStream::connect(server.address()).await.unwrap();
    let request = "GET http://localhost/image HTTP/1.1\r\nHost: localhost\r\n\
        Range: bytes=2-4\r\nConnection: close\r\n\r\n";
    connection.write_all(request.as_bytes()).await.unwrap();
    let mut reply = String::new();
    connection.read_to_string(&mut reply).await.unwrap();

    assert!(reply.starts_with("HTTP/1.1 206") && reply.ends_with("\r\n\r\n234"), "{reply}");
}
