//! Starting and stopping.

use k8s_openapi::api::core::v1::Service;
use kube::Api;
use machineops_lab::{Lab, LabConfig, Servers};

#[tokio::test]
async fn lab_takes_its_own_manifests_and_leaves_nothing_behind() {
    let config = LabConfig { servers: Servers::Simulated(2), kube_dns: false, ..LabConfig::default() };
    let lab = Lab::start(config).await.unwrap();
    let (client, dir) = (lab.client(), lab.dir().to_owned());

    lab.apply(&lab.manifests()).await.unwrap();
    let misspelt = lab.manifests().replace("allowErase", "alowErase");
    let error = lab.apply(&misspelt).await.unwrap_err().to_string();
    assert!(error.contains("alowErase"), "{error}");
    let services = Api::<Service>::namespaced(client.clone(), "kube-system");
    assert_eq!(services.get_opt("kube-dns").await.unwrap(), None);

    drop(lab);
    assert!(client.apiserver_version().await.is_err());
    assert!(!dir.exists());
}

#[tokio::test]
async fn folder_in_use_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("kubeconfig"), "mine").unwrap();
    let started = Lab::start(LabConfig { dir: Some(dir.path().into()), ..Default::default() }).await;
    assert!(started.err().unwrap().to_string().contains("is not empty"));
    assert_eq!(std::fs::read(dir.path().join("kubeconfig")).unwrap(), b"mine");
}
