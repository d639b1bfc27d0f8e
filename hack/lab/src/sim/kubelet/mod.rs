//! What the API server sees of a kubelet, with only the rights that its user data gives it.

mod bootstrap;
mod labels;
mod node;
mod pods;
mod settings;
mod unit;

use std::time::Duration;

use kube::Client;
use secrecy::SecretString;
use tokio::time::sleep;

use super::machine::{Drive, Machine};
use crate::{lock, net};
pub(super) use bootstrap::ClientCertificate;
use node::NodeAgent;
use settings::Settings;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);
/// Long enough for a watcher to see a Node that is not Ready yet.
const RUNTIME_START: Duration = Duration::from_millis(300);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

/// Runs until it is dropped. Fails only if a real kubelet would not start with this user data.
pub(super) async fn run(machine: &Machine, drive: &Drive, user_data: &SecretString) -> anyhow::Result<()> {
    let settings = Settings::from_user_data(user_data)?;
    let client = authenticate(machine, drive, &settings).await?;
    let version =
        retry(machine, "reach the API server", || async { Ok(client.apiserver_version().await?.git_version) });
    let node = NodeAgent::new(&client, &settings, machine.nameplate(), version.await);
    retry(machine, "register", || node.register()).await;
    machine.log(format!("kubelet: registered {}", settings.node_name));
    sleep(RUNTIME_START).await;

    let heartbeats = async {
        loop {
            retry(machine, "send a heartbeat", || node.heartbeat()).await;
            sleep(HEARTBEAT_INTERVAL).await;
        }
    };
    let pods = retry(machine, "serve Pods", || pods::serve(&client, &settings.node_name));
    tokio::join!(heartbeats, pods).0
}

async fn authenticate(machine: &Machine, drive: &Drive, settings: &Settings) -> anyhow::Result<Client> {
    let kept = lock(&drive.kubelet_certificate).clone();
    let certificate = match kept {
        Some(certificate) => certificate,
        None => {
            let client = net::kube_client(settings.bootstrap_kubeconfig.clone()).await?;
            let request = || ClientCertificate::request(&client, &settings.node_name);
            let certificate = retry(machine, "get a certificate", request).await;
            lock(&drive.kubelet_certificate).insert(certificate).clone()
        }
    };
    certificate.client(settings.bootstrap_kubeconfig.clone()).await
}

async fn retry<T, F>(machine: &Machine, action: &str, attempt: impl Fn() -> F) -> T
where
    F: Future<Output = anyhow::Result<T>>,
{
    let mut pause = FIRST_RETRY;
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => machine.log(format!("kubelet: cannot {action}: {error}")),
        }
        sleep(pause).await;
        pause = SLOWEST_RETRY.min(pause * 2);
    }
}
