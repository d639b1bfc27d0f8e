//! A real etcd, kube-apiserver and kube-controller-manager on loopback, set up as kubeadm would.

pub(crate) mod objects;
pub(crate) mod pki;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use kube::Client;
use kube::config::Kubeconfig;
use tokio::net::TcpStream;

use crate::net::{self, Port};
use crate::process::{self, Process};
use pki::Pki;

/// No scheduler runs, so the controllers that create Pods are left out too.
const CONTROLLERS: &[&str] = &[
    "bootstrapsigner",
    "csrapproving",
    "csrsigning",
    "disruption",
    "garbagecollector",
    "namespace",
    "nodelifecycle",
    "podgc",
    "root-ca-cert-publisher",
    "serviceaccount",
    "tokencleaner",
];

pub(crate) struct ControlPlane {
    pub(crate) client: Client,
    pub(crate) kubeconfig: PathBuf,
    pub(crate) api_port: u16,
    dir: PathBuf,
    _controllers: Process,
    /// The API server, then etcd.
    store: [Process; 2],
    ports: [Port; 3],
}

impl ControlPlane {
    /// `advertised` is the address at which the servers reach this machine's loopback.
    pub(crate) async fn start(dir: &Path, advertised: Ipv4Addr, kube_dns: bool) -> anyhow::Result<Self> {
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let api = &ports[0];
        let pki = Pki::create(&dir.join("pki"), advertised)?;
        let kubeconfig = dir.join("kubeconfig");
        pki.write_admin_kubeconfig(&kubeconfig, &format!("https://{}", api.address()))?;
        let client = net::kube_client(Kubeconfig::read_from(&kubeconfig)?).await?;

        let store = start_store(dir, &ports, &client).await?;
        let endpoint = format!("https://{advertised}:{}", api.number);
        objects::create_kubeadm_objects(&client, &endpoint, &pki.ca_base64(), kube_dns).await?;
        objects::install_machineops(&client).await?;

        // After the CRDs: the garbage collector looks for new kinds only every 30 seconds.
        let controllers = start_controller_manager(dir)?;
        controllers.wait_until(|| objects::controllers_have_run(&client)).await?;

        Ok(Self {
            client,
            kubeconfig,
            api_port: api.number,
            dir: dir.to_owned(),
            _controllers: controllers,
            store,
            ports,
        })
    }

    /// Those of the API server and etcd.
    pub(crate) fn store_ids(&self) -> [u32; 2] {
        self.store.each_ref().map(Process::id)
    }

    /// Kills the API server and etcd, and starts both again on the same data.
    pub(crate) async fn restart(&mut self) -> anyhow::Result<()> {
        self.store.iter().for_each(Process::kill);
        self.store = start_store(&self.dir, &self.ports, &self.client).await?;
        Ok(())
    }
}

async fn start_store(
    dir: &Path,
    [api, etcd_clients, etcd_peers]: &[Port; 3],
    client: &Client,
) -> anyhow::Result<[Process; 2]> {
    let etcd = start_etcd(dir, etcd_clients, etcd_peers)?;
    etcd.wait_until(|| async { TcpStream::connect(etcd_clients.address()).await.is_ok() }).await?;
    let api_server = start_api_server(dir, api, etcd_clients)?;
    api_server.wait_until(|| is_ready(client)).await?;
    Ok([api_server, etcd])
}

async fn is_ready(client: &Client) -> bool {
    let Ok(request) = axum::http::Request::get("/readyz").body(Vec::new()) else { return false };
    client.request_text(request).await.is_ok() && objects::system_namespaces_exist(client).await
}

fn start_etcd(dir: &Path, clients: &Port, peers: &Port) -> anyhow::Result<Process> {
    let (clients, peers) = (clients.address(), peers.address());
    let flags = [
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        // A lone member still waits for part of an election timeout before it leads.
        "--heartbeat-interval=20",
        "--election-timeout=100",
        &format!("--listen-client-urls=http://{clients}"),
        &format!("--advertise-client-urls=http://{clients}"),
        &format!("--listen-peer-urls=http://{peers}"),
        &format!("--initial-advertise-peer-urls=http://{peers}"),
        &format!("--initial-cluster=default=http://{peers}"),
    ];
    start("etcd", dir, &flags)
}

fn start_api_server(dir: &Path, port: &Port, etcd: &Port) -> anyhow::Result<Process> {
    let flags = [
        &format!("--etcd-servers=http://{}", etcd.address()),
        &format!("--secure-port={}", port.number),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=pki/apiserver.crt",
        "--tls-private-key-file=pki/apiserver.key",
        "--client-ca-file=pki/ca.crt",
        "--enable-bootstrap-token-auth",
        "--authorization-mode=Node,RBAC",
        "--enable-admission-plugins=NodeRestriction",
        "--allow-privileged",
        "--service-cluster-ip-range=10.96.0.0/12",
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        "--service-account-key-file=pki/sa.pub",
        "--service-account-signing-key-file=pki/sa.key",
    ];
    start("kube-apiserver", dir, &flags)
}

fn start_controller_manager(dir: &Path) -> anyhow::Result<Process> {
    let flags = [
        &format!("--controllers={}", CONTROLLERS.join(",")),
        "--kubeconfig=kubeconfig",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=500",
        "--kube-api-burst=500",
        "--root-ca-file=pki/ca.crt",
        "--cluster-signing-cert-file=pki/ca.crt",
        "--cluster-signing-key-file=pki/ca.key",
    ];
    start("kube-controller-manager", dir, &flags)
}

fn start(name: &'static str, dir: &Path, flags: &[&str]) -> anyhow::Result<Process> {
    let mut command = process::tethered(&std::path::absolute(process::find_program(name)?)?);
    // Collecting garbage less often shortens the start.
    command.current_dir(dir).args(flags).env("GOGC", "300");
    Process::spawn(name, command, dir.join(format!("{name}.log")))
}
