//! Images that go bad, and images in a registry or behind a proxy.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use axum_server::tls_rustls::RustlsConfig;
use base64::Engine;
use machineops_crds::MachineConfiguration;
use sha2::{Digest, Sha256};

use super::*;

fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

impl World {
    async fn set_image(&self, host: serde_json::Value) {
        let edited = self.patch::<MachineConfiguration>("worker", json!({"spec": {"template": {"host": host}}})).await;
        self.wait_for("worker", "has a version", |it: &MachineConfiguration| {
            it.status.as_ref().unwrap().observed_generation == edited.metadata.generation
        })
        .await;
    }

    /// Puts the Host in a Site, with a class of the same name as before.
    async fn move_to_site(&self, site: serde_json::Value) {
        self.create("Site", "edge", site).await;
        self.patch::<Host>(HOST, json!({"metadata": {"labels": {"machineops.dev/site": "edge"}}})).await;
        let mut class = json!(self.get::<MachineClass>("workers").await.unwrap().spec);
        class["siteRef"] = json!({"name": "edge"});
        self.kubectl("delete machineclass workers").await.succeeded();
        self.create("MachineClass", "workers", class).await;
        self.wait_for("workers", "has a free Host", |it: &MachineClass| {
            it.status.as_ref().is_some_and(|status| status.free_hosts == Some(1))
        })
        .await;
    }
}

#[tokio::test]
async fn b6_an_image_that_goes_bad_after_the_preflight_is_never_a_success() {
    let world = World::start(1, &[]).await;
    let data = Watched::added(&world, "DATA");
    world.set_host(json!({"rootDisk": {"serial": ROOT}})).await;
    world.allocate_when_free().await;
    let path = &world.lab.image().path;
    let (good, root) = (fs::read(path).unwrap(), Watched::new(world.sim().disk_path()));

    for (served, reason) in [
        (None, "404"),
        (Some(good[..good.len() / 2].to_vec()), "ImageChecksumMismatch"),
        (Some(machineops_lab::sample_image().unwrap()), "ImageChecksumMismatch"),
    ] {
        fs::write(path, &good).unwrap();
        world.sim().hold_installer(true);
        let boots = world.sim().installer_boots();
        let replace = world.spawn("machine replace web --force");
        crate::support::until("the installer boots", || world.sim().installer_boots() > boots).await;
        served.as_ref().map_or_else(|| fs::remove_file(path), |file| fs::write(path, file)).unwrap();
        world.sim().hold_installer(false);

        replace.await.unwrap().failed_with(&[reason]);
        assert!(if served.is_some() { !world.has_partition_table() } else { root.is_unchanged() }, "{reason}");
    }
    assert!(data.is_unchanged() && !world.is_on());
}

#[tokio::test]
async fn the_preflight_and_the_installer_go_through_the_sites_proxy() {
    let world = World::start(1, &[]).await;
    // The lab's image server answers for any host. This one has nothing.
    let empty = tempfile::tempdir().unwrap();
    let direct = machineops_lab::ImageServer::start(empty.path(), Default::default()).await.unwrap();
    let (proxy, name) = world.lab.image().url.rsplit_once('/').unwrap();
    world.set_image(json!({"image": format!("http://{}/{name}", direct.address())})).await;
    world.move_to_site(json!({"proxy": proxy})).await;
    let node = world.allocate("web").await;

    world.create("Site", "edge", json!({"proxy": proxy, "noProxy": ["127.0.0.0/8"]})).await;
    world.fails_harmlessly(&node, "machine replace web --force", &["ImageNotFound"]).await;
    world.create("Site", "edge", json!({"proxy": proxy, "caBundle": "not PEM"})).await;
    world.fails_harmlessly(&node, "machine replace web --force", &["caBundle"]).await;
}

/// Wants a token for everything, gives one for the right password, and keeps its blobs elsewhere.
struct Registry {
    address: String,
    ca: String,
    manifest: String,
    blob_requests: Arc<AtomicUsize>,
}

impl Registry {
    async fn start(image: &machineops_lab::ServedImage) -> Self {
        let layer = json!({"mediaType": "application/octet-stream", "digest": image.checksum, "size": 1});
        let config = json!({"mediaType": "application/vnd.oci.empty.v1+json", "digest": digest("{}"), "size": 2});
        let kind = "application/vnd.oci.image.manifest.v1+json";
        let manifest = json!({"schemaVersion": 2, "mediaType": kind, "config": config, "layers": [layer]}).to_string();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (address, blob_requests) = (listener.local_addr().unwrap().to_string(), Arc::<AtomicUsize>::default());

        let challenge = format!("Bearer realm=\"https://{address}/token\",service=\"test\"");
        let login = format!("Basic {}", base64::engine::general_purpose::STANDARD.encode("puller:hunter2"));
        let (blob, storage) = (format!("/v2/os/worker/blobs/{}", image.checksum), image.url.clone());
        let (served, count) = (manifest.clone(), blob_requests.clone());
        let answer = move |request: Request| async move {
            let shown = request.headers().get("authorization").map_or("", |value| value.to_str().unwrap());
            match request.uri().path() {
                "/token" if shown == login => axum::Json(json!({"token": "pull-token"})).into_response(),
                _ if shown != "Bearer pull-token" => {
                    (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()
                }
                path if path == blob => {
                    count.fetch_add(1, Ordering::SeqCst);
                    Redirect::temporary(&storage).into_response()
                }
                // Whatever the digest, as a registry that was tampered with would.
                path if path.starts_with("/v2/os/worker/manifests/") => {
                    ([("content-type", kind)], served).into_response()
                }
                _ => StatusCode::NOT_FOUND.into_response(),
            }
        };
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let (ca, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
        let tls = RustlsConfig::from_pem(ca.clone().into(), key.into()).await.unwrap();
        let routes = axum::Router::new().fallback(answer);
        tokio::spawn(axum_server::from_tcp_rustls(listener, tls).unwrap().serve(routes.into_make_service()));
        Self { address, ca, manifest, blob_requests }
    }
}

#[tokio::test]
async fn an_image_is_pulled_from_a_registry_with_a_secret_and_only_as_pinned() {
    let world = World::start(1, &[]).await;
    let registry = Registry::start(world.lab.image()).await;
    let image = |manifest: &str| format!("oci://{}/os/worker@{}", registry.address, digest(manifest));
    for (secret, password) in [("pull", "hunter2"), ("stale", "hunter3")] {
        let login =
            format!("--docker-server={} --docker-username=puller --docker-password={password}", registry.address);
        world
            .kubectl(&format!("create secret docker-registry {secret} -n machineops-system {login}"))
            .await
            .succeeded();
    }
    let pull =
        json!({"image": image(&registry.manifest), "imageChecksum": null, "imagePullSecretRef": {"name": "pull"}});
    world.set_image(pull.clone()).await;
    world.move_to_site(json!({"caBundle": registry.ca})).await;

    let node = world.allocate("web").await;

    assert_eq!(registry.blob_requests.load(Ordering::SeqCst), 2, "the preflight and the installer");
    for (change, words) in [
        (json!({"imagePullSecretRef": {"name": "stale"}}), "ImageAccessDenied"),
        (json!({"imagePullSecretRef": {"name": "bmc"}}), "has no login for"),
        (json!({"imagePullSecretRef": {"name": "pull"}, "image": image("another")}), "ImageChecksumMismatch"),
        (json!({"image": format!("oci://{}/os/worker:latest", registry.address)}), "pinned by its digest"),
    ] {
        world.set_image(change).await;
        world.fails_harmlessly(&node, "machine replace web --force", &[words]).await;
    }
    let stored = world.kubectl("get machineops,events -A -o yaml").await.succeeded();
    let shown = stored + &fs::read_to_string(world.lab.operator_log()).unwrap();
    assert!(!shown.contains("hunter") && !shown.contains("pull-token"));
}
